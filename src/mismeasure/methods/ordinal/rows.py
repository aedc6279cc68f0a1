"""The row kernel: one row's likelihood and its derivatives, for every cumulative model.

A row has probability p = Σ_k mix_k P(Y = k) = mix_K + Σ_k δ_k F(a_k), where δ_k = mix_k − mix_k+1
and a_k = (cut_k − η)/s. `mix` is an indicator for a category that is known, and a column of the
misclassification matrix for one that is only recorded. With ℓ = log p, g = ∂ℓ/∂η and w = −∂g/∂η.
"""

from typing import NamedTuple

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.compiled import kernel
from mismeasure.inference.links import link_at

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


class Rows(NamedTuple):
    """The rows of a model at one value of its parameters."""

    link: int
    weights: Floats
    kind: Ints  # each row's line in `window` and `mix`
    window: Ints  # (kinds, 2): the range of k outside which δ_k is 0
    mix: Floats  # (kinds, K)
    cuts: Floats  # (1 or rows, K − 1)
    precision: Floats  # 1/s

    def at(self, eta: Floats) -> Derivatives:
        unused = np.empty((0, 0))
        out = _evaluate(*self, eta, unused, unused, np.empty(0), unused, False)
        np.log(out[0], out=out[0])
        return Derivatives(*out)

    def adjoint(self, with_mix: bool, by_row: bool = False) -> Adjoint:
        """Zeros for `pull` to add to."""
        rows, (kinds, categories) = len(self.kind), self.mix.shape
        cuts = np.zeros((rows if by_row else len(self.cuts), categories - 1))
        mix = np.zeros(((rows if by_row else kinds) * with_mix, categories))
        return Adjoint(cuts, np.zeros(rows), mix, by_row)

    def pull(self, eta: Floats, seeds: Floats, adjoint: Adjoint) -> tuple[Floats, Floats]:
        """Differentiate Σ weight · (seeds[0] ℓ + seeds[1] g + seeds[2] w), or its first part alone.

        Returns p and the derivative by each η, and adds the other derivatives to `adjoint`.
        """
        p, by_eta = _evaluate(*self, eta, seeds, *adjoint)
        return p, by_eta


@kernel
def _evaluate(
    link: int,
    weights: Floats,
    kind: Ints,
    window: Ints,
    mix: Floats,
    cuts: Floats,
    precision: Floats,
    eta: Floats,
    seeds: Floats,
    by_cut: Floats,
    by_log_scale: Floats,
    by_mix: Floats,
    by_row: bool,
) -> Floats:
    out = np.empty((2 if len(seeds) else 4, len(eta)))
    at_cut = np.empty((mix.shape[1], 6))
    for i in range(len(eta)):
        own, h, line = kind[i], precision[i], i if len(cuts) > 1 else 0
        first, last = window[own, 0], window[own, 1]
        # Each F enters by its smaller tail, so that nothing cancels far from the cuts.
        whole, tails, r0, r1, r2 = mix[own, last], 0.0, 0.0, 0.0, 0.0
        for k in range(first, last):
            a, delta = (cuts[line, k] - eta[i]) * h, mix[own, k] - mix[own, k + 1]
            below, above, f, f1, f2 = link_at(link, a)
            whole += delta if a > 0 else 0.0
            tails += delta * (-above if a > 0 else below)
            r0 += delta * f
            r1 += delta * f1
            r2 += delta * f2
            at_cut[k, 0], at_cut[k, 1], at_cut[k, 2] = a, delta, below
            at_cut[k, 3], at_cut[k, 4], at_cut[k, 5] = f, f1, f2
        p = whole + tails
        out[0, i] = p if p > SMALLEST else 0.0
        inverse = 1 / p if p > SMALLEST else 0.0
        r0, r1, r2 = r0 * inverse, r1 * inverse, r2 * inverse
        g, w = -weights[i] * r0 * h, weights[i] * (r0 * r0 - r1) * h * h
        if len(seeds) == 0:
            out[1, i], out[2, i] = g, w
            out[3, i] = weights[i] * (r2 + r0 * (2 * r0 * r0 - 3 * r1)) * h * h * h
            continue

        # b, b0 and b1 are the derivatives by Σδ F, Σδ f and Σδ f′.
        on_g, on_w = (seeds[1, i], seeds[2, i]) if len(seeds) > 1 else (0.0, 0.0)
        inverse *= weights[i]
        b0, b1 = (2 * on_w * h * r0 - on_g) * h * inverse, -on_w * h * h * inverse
        b = seeds[0, i] * inverse - b0 * r0 - b1 * r1
        line, mixed = (i, i) if by_row else (line, own)
        by_eta, by_scale = 0.0, -on_g * g - 2 * on_w * w
        for k in range(first, last):
            by_a = at_cut[k, 1] * (b * at_cut[k, 3] + b0 * at_cut[k, 4] + b1 * at_cut[k, 5])
            by_cut[line, k] += by_a * h
            by_eta -= by_a * h
            by_scale -= by_a * at_cut[k, 0]
            if len(by_mix):
                by_delta = b * at_cut[k, 2] + b0 * at_cut[k, 3] + b1 * at_cut[k, 4]
                by_mix[mixed, k] += by_delta
                by_mix[mixed, k + 1] -= by_delta
        if len(by_mix):
            by_mix[mixed, last] += b
        out[1, i] = by_eta
        by_log_scale[i] += by_scale
    return out
