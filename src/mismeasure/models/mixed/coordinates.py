"""The well-scaled coordinates of the search, and their map to the parameters that users see.

Inside, every design is orthonormal and a random term is a free Cholesky factor. Outside, the
designs are the user's and a random term is its standard deviations, then its correlations.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from mismeasure.data.arrays import Bools, Floats
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.basis import Basis
from mismeasure.models.families.cumulative import CumulativeRows


class Coordinates:
    def __init__(self, rows: CumulativeRows) -> None:
        designs, shares = rows.designs, rows.weights / rows.weights.sum()
        self.widths = [grouping.width for grouping in rows.groupings]
        effects = [designs.random[span].T for span, _ in term_spans(self.widths)]
        centred = [designs.location, designs.nominal, designs.trend]
        bases = [Basis.whitening(matrix, shares) for matrix in centred]
        bases += [Basis.whitening(matrix, shares, False) for matrix in (designs.scale, *effects)]
        matrices = map(Basis.whitened, bases, [*centred, designs.scale, *effects])
        location, nominal, trend, scale, *effects = matrices
        random = np.ascontiguousarray(np.vstack([designs.random[:0], *(z.T for z in effects)]))
        inner = replace(
            designs, location=location, nominal=nominal, trend=trend, scale=scale, random=random
        )
        self.rows = replace(rows, designs=inner)
        to_beta, to_gamma, to_kappa, to_zeta, *self.to_effects = (b.rotation for b in bases)
        x_shift, n_shift, t_shift = (basis.centre @ basis.rotation for basis in bases[:3])
        cuts = np.eye(len(designs.trend_scores))
        self.linear = block_diag(cuts, to_beta, np.kron(to_gamma, cuts), to_kappa, to_zeta)
        theta, beta, gamma, kappa, zeta = designs.spans
        self.linear[theta, beta] = x_shift
        self.linear[theta, gamma] = -np.kron(n_shift, cuts)
        self.linear[theta, kappa] = np.outer(designs.trend_scores, t_shift)
        self.fixed = slice(zeta.stop)
        self.random = slice(zeta.stop, zeta.stop + sum(w * (w + 1) // 2 for w in self.widths))
        self.inverse = np.linalg.inv(self.linear)

    def outer(self, theta: Floats) -> Floats:
        return self.mapped(theta, self.linear, self._spreads)

    def inner(self, values: Floats) -> Floats:
        return self.mapped(values, self.inverse, self.factors)

    def outer_jacobian(self, theta: Floats) -> Floats:
        return self.jacobian(theta, self.linear, self._spreads)

    def degenerate(self, values: Floats) -> Bools:
        """Standard deviations of 0, their correlations, and correlations of a singular matrix."""
        degenerate = np.zeros(len(values), bool)
        spreads, marks = values[self.random], degenerate[self.random]
        for width, (_, span) in zip(self.widths, term_spans(self.widths), strict=True):
            deviations, correlations = np.split(spreads[span], [width])
            matrix = correlation_matrix(correlations, width)
            marks[span] = not deviations.all() or np.linalg.eigvalsh(matrix)[0] < 1e-10
            marks[span][:width] = deviations == 0
        return degenerate

    def mapped(self, point: Floats, linear: Floats, random: Callable[[Floats], Floats]) -> Floats:
        """A point with its fixed part and its random part each changed by a map."""
        rates = point[self.random.stop :]
        return np.concatenate([linear @ point[self.fixed], random(point[self.random]), rates])

    def jacobian(self, point: Floats, linear: Floats, random: Callable[[Floats], Floats]) -> Floats:
        """Of `mapped`."""
        jacobian = np.eye(len(point))
        jacobian[self.fixed, self.fixed] = linear
        if len(part := point[self.random]):
            step = np.where(part == 0, 1e-12, 1e-6 * np.abs(part))
            jacobian[self.random, self.random] = central_differences(random, part, step)
        return jacobian

    def _spreads(self, factors: Floats) -> Floats:
        values = np.empty(len(factors))
        for to_effects, (_, span) in zip(self.to_effects, term_spans(self.widths), strict=True):
            lower = np.zeros_like(to_effects)
            lower[np.tri(len(lower), dtype=bool)] = factors[span]
            loadings = to_effects @ lower
            deviations = np.sqrt((loadings**2).sum(axis=1))
            directions = loadings / deviations.clip(1e-300)[:, None]
            correlations = (directions @ directions.T)[np.tri(len(lower), k=-1, dtype=bool)]
            values[span] = np.concatenate([deviations, correlations.clip(-1, 1)])
        return values

    def factors(self, spreads: Floats) -> Floats:
        """From standard deviations and correlations to Cholesky factors."""
        factors = np.empty(len(spreads))
        for to_effects, (_, span) in zip(self.to_effects, term_spans(self.widths), strict=True):
            back, width = np.linalg.inv(to_effects), len(to_effects)
            covariance = back @ effect_covariance(spreads[span], [width]) @ back.T
            lower = np.linalg.cholesky(covariance + 1e-12 * np.eye(width))
            factors[span] = lower[np.tri(width, dtype=bool)]
        return factors


def term_spans(widths: Sequence[int]) -> Iterator[tuple[slice, slice]]:
    """For each random term, where its effects lie among all, and likewise its parameters."""
    effect = parameter = 0
    for width in widths:
        count = width * (width + 1) // 2
        yield slice(effect, effect + width), slice(parameter, parameter + count)
        effect, parameter = effect + width, parameter + count


def effect_covariance(spreads: Floats, widths: Sequence[int]) -> Floats:
    """The covariance matrix of one row's effects, from standard deviations and correlations."""
    covariance = np.zeros((sum(widths),) * 2)
    for width, (effects, span) in zip(widths, term_spans(widths), strict=True):
        deviations = spreads[span][:width]
        correlations = correlation_matrix(spreads[span][width:], width)
        covariance[effects, effects] = correlations * np.outer(deviations, deviations)
    return covariance


def correlation_matrix(correlations: Floats, width: int) -> Floats:
    lower = np.zeros((width, width))
    lower[np.tri(width, k=-1, dtype=bool)] = correlations
    return lower + lower.T + np.eye(width)
