"""The row kernel: one row's likelihood and its derivatives, for every cumulative model.

A row has probability p = Σ_k mix_k P(Y = k) = mix_K + Σ_k δ_k F(a_k), where δ_k = mix_k − mix_k+1
and a_k = (cut_k − η)/s. `mix` is an indicator for a category that is known, and a column of the
misclassification matrix for one that is only recorded. With ℓ = log p, g = ∂ℓ/∂η and w = −∂g/∂η.
"""

from typing import NamedTuple

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.compiled import in_place, subroutine
from mismeasure.inference.links import fill_link

RUN = 256  # the most rows that are evaluated together
SMALLEST = 1e-280  # a probability below this counts as 0


class Derivatives(NamedTuple):
    """ℓ, and the weight times g, w and ∂w/∂η, for each row."""

    log_p: Floats
    g: Floats
    w: Floats
    w_slope: Floats


class Adjoint(NamedTuple):
    """The derivatives of a sum over rows. `cuts` and `mix` are totals, or have a line per row."""

    cuts: Floats
    log_scale: Floats
    mix: Floats
    by_row: bool


class _Scratch(NamedTuple):
    """Room for one run of rows, which is the last axis."""

    a: Floats  # for each cut
    at_cut: Floats  # the link's five values there
    sums: Floats  # p, 1/p, and r_m = Σ δ_k f⁽ᵐ⁾(a_k)/p for m = 0, 1, 2
    spare: Floats


class KernelRows(NamedTuple):
    """The rows of a model at one value of its parameters."""

    link: int
    weights: Floats
    kind: Ints  # each row's line in `window` and `mix`
    window: Ints  # (kinds, 2): the range of k outside which δ_k is 0
    mix: Floats  # (kinds, K)
    cuts: Floats  # (1 or rows, K − 1)
    precision: Floats  # 1/s

    def at(self, eta: Floats) -> Derivatives:
        out = np.empty((4, len(eta)))
        _derivatives(self, eta, self._scratch(), out)
        np.log(out[0], out=out[0])
        return Derivatives(*out)

    def adjoint(self, with_mix: bool, by_row: bool = False) -> Adjoint:
        """Zeros for `pull` to add to."""
        rows, (kinds, categories) = len(self.kind), self.mix.shape
        cuts = np.zeros((rows if by_row else len(self.cuts), categories - 1))
        mix = np.zeros(((rows if by_row else kinds) * with_mix, categories))
        return Adjoint(cuts, np.zeros(rows), mix, by_row)

    def pull(self, eta: Floats, seeds: Floats, adjoint: Adjoint) -> tuple[Floats, Floats]:
        """Differentiate Σ weight · (seeds[0] ℓ + seeds[1] g + seeds[2] w).

        Returns p and the derivative by each η, and adds the other derivatives to `adjoint`.
        """
        out = np.empty((2, len(eta)))
        _pull(self, eta, seeds, self._scratch(), out, adjoint)
        return out[0], out[1]

    def _scratch(self) -> _Scratch:
        cuts = self.cuts.shape[1]
        return _Scratch(*(np.empty((*shape, RUN)) for shape in [(cuts,), (cuts, 5), (5,), (4,)]))


# The kernels work on runs of rows of one kind, in short loops that the compiler can vectorise.


@subroutine
def _run(rows: KernelRows, eta: Floats, start: int, scratch: _Scratch) -> int:
    """Evaluate the run that begins at `start` into `scratch`, and return its end."""
    link, _, kind, window, mix, cuts, precision = rows
    a, at_cut, sums, _ = scratch
    own, end = kind[start], start + 1
    while end < min(len(eta), start + RUN) and kind[end] == own:
        end += 1
    count, h, shift = end - start, precision[start:end], eta[start:end]
    for m in range(5):
        initial = mix[own, window[own, 1]] if m == 0 else 0.0
        for i in range(count):
            sums[m, i] = initial
    for k in range(window[own, 0], window[own, 1]):
        delta, cut, argument, values = mix[own, k] - mix[own, k + 1], cuts[0, k], a[k], at_cut[k]
        for i in range(count):
            argument[i] = ((cuts[start + i, k] if len(cuts) > 1 else cut) - shift[i]) * h[i]
        fill_link(link, argument[:count], values)
        # Each F enters by its smaller tail, so that nothing cancels far from the cuts.
        for i in range(count):
            below, above = values[0, i], values[1, i]
            sums[0, i] += delta if argument[i] > 0 else 0.0
            sums[1, i] += delta * (-above if argument[i] > 0 else below)
        for m in range(2, 5):
            for i in range(count):
                sums[m, i] += delta * values[m, i]
    for i in range(count):
        p = sums[0, i] + sums[1, i]
        sums[0, i], sums[1, i] = (p, 1 / p) if p > SMALLEST else (0.0, 0.0)
    for m in range(2, 5):
        for i in range(count):
            sums[m, i] *= sums[1, i]
    return end


@in_place
def _derivatives(rows: KernelRows, eta: Floats, scratch: _Scratch, out: Floats) -> None:
    weights, precision, sums = rows.weights, rows.precision, scratch.sums
    end = min(0, len(eta))  # a literal 0 would compile `_run` twice
    while (start := end) < len(eta):
        end = _run(rows, eta, start, scratch)
        c, h, r0, r1, r2 = weights[start:end], precision[start:end], sums[2], sums[3], sums[4]
        p, g, w, slope = out[0, start:], out[1, start:], out[2, start:], out[3, start:]
        for i in range(end - start):
            p[i], g[i] = sums[0, i], -c[i] * r0[i] * h[i]
        for i in range(end - start):
            w[i] = c[i] * (r0[i] * r0[i] - r1[i]) * h[i] * h[i]
            slope[i] = c[i] * (r2[i] + r0[i] * (2 * r0[i] * r0[i] - 3 * r1[i])) * h[i] * h[i] * h[i]


@in_place
def _pull(
    rows: KernelRows, eta: Floats, seeds: Floats, scratch: _Scratch, out: Floats, adjoint: Adjoint
) -> None:
    _, weights, kind, window, mix, _, precision = rows
    a, at_cut, sums, spare = scratch
    by_cut, by_log_scale, by_mix, by_row = adjoint
    # b, b0 and b1 are the derivatives by Σδ F, Σδ f and Σδ f′.
    b, b0, b1, part = spare[0], spare[1], spare[2], spare[3]
    end = min(0, len(eta))  # a literal 0 would compile `_run` twice
    while (start := end) < len(eta):
        end = _run(rows, eta, start, scratch)
        count, own, c, h = end - start, kind[start], weights[start:end], precision[start:end]
        p, by_eta, by_scale = out[0, start:], out[1, start:], by_log_scale[start:]
        on_log, on_g, on_w = seeds[0, start:], seeds[1, start:], seeds[2, start:]
        for i in range(count):
            r0, r1, inverse = sums[2, i], sums[3, i], c[i] * sums[1, i]
            b0[i] = (2 * on_w[i] * h[i] * r0 - on_g[i]) * h[i] * inverse
            b1[i] = -on_w[i] * h[i] * h[i] * inverse
            b[i] = on_log[i] * inverse - b0[i] * r0 - b1[i] * r1
        for i in range(count):
            r0, r1 = sums[2, i], sums[3, i]
            by_scale[i] += c[i] * h[i] * (on_g[i] * r0 - 2 * on_w[i] * h[i] * (r0 * r0 - r1))
        for i in range(count):
            p[i], by_eta[i] = sums[0, i], 0.0
        mixed = start if by_row else own
        for k in range(window[own, 0], window[own, 1]):
            delta, values, argument = mix[own, k] - mix[own, k + 1], at_cut[k], a[k]
            for i in range(count):
                part[i] = delta * (
                    b[i] * values[2, i] + b0[i] * values[3, i] + b1[i] * values[4, i]
                )
            for i in range(count):
                by_scale[i] -= part[i] * argument[i]
                part[i] *= h[i]
                by_eta[i] -= part[i]
            _add(by_cut, start * (len(by_cut) > 1), k, 1.0, part[:count], len(by_cut) > 1)
            if len(by_mix):
                for i in range(count):
                    part[i] = b[i] * values[0, i] + b0[i] * values[2, i] + b1[i] * values[3, i]
                _add(by_mix, mixed, k, 1.0, part[:count], by_row)
                _add(by_mix, mixed, k + 1, -1.0, part[:count], by_row)
        if len(by_mix):
            _add(by_mix, mixed, window[own, 1], 1.0, b[:count], by_row)


@subroutine
def _add(target: Floats, line: int, column: int, sign: float, part: Floats, by_row: bool) -> None:
    """Add to one column: row by row from `line` on, or all to that line."""
    if by_row:
        for i in range(len(part)):
            target[line + i, column] += sign * part[i]
    else:
        total = 0.0
        for i in range(len(part)):
            total += part[i]
        target[line, column] += sign * total
