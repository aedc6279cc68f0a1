"""How well each class of error explains a row's residuals. Rows are innermost, so loops vectorise.

True residuals r are multivariate t with 4 degrees of freedom and scale Σ. With K the inverse of Σ
over the row's n observed cells, e = Kr and d = r′e, a class that adds s ~ (δ, σ²) to the cells
marked by a is one rank-one update:

    g = 1/(1 + σ² a′Ka),   u = a′e − δ a′Ka,   d* = d − δ(a′e + u) − σ²u²g
    L = √g ((4 + d)/(4 + d*))^((4 + n)/2)             its likelihood over that of "right"
    m = δ + σ²ug,   v = min(σ²g (4 + d*)/(n + 2), 1)  the mean and variance of s
    E f = exp(v/2 − m),   E f² = (E f)² exp(v)        of f = truth/report

A log-t has no mean, hence the cap on v.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import in_place, inlined, subroutine
from mismeasure.methods.editing.core.covariates import RowRegression
from mismeasure.methods.editing.kinds.catalogue import (
    SEVERAL,
    SEVERAL_VARIANCE,
    ErrorShares,
    error_classes,
)

DF = 4.0
# The lines of `work`.
_INVERSE, _PULL, _STIFFNESS, _RATIO, _SHIFT, _SPREAD, _MEAN, _SQUARE, _BEST, _LINES = range(10)
# The planes of `cells`, each a sum over the classes that touch a cell.
CHANCE, SQUARE, SHIFT, _PLANES = range(4)


@dataclass(frozen=True)
class SweptRows:
    """Each row's Σ, swept on its observed cells.

    That leaves −K between observed cells, the slopes of each gap on them, and between gaps their
    conditional covariance.
    """

    matrix: Floats  # (p, p, rows)
    variances: Floats  # (p, rows): Σ's own diagonal
    observed: Floats  # (p, rows): 1 or 0
    count: Floats  # of observed cells
    determinant: Floats  # of Σ over them

    @classmethod
    def of(cls, regression: RowRegression, is_observed: Bools) -> Self:
        p, rows = is_observed.shape
        observed = is_observed.astype(np.float64, "C")
        matrix = regression.sigma.transpose(1, 2, 0).take(regression.which, 2)
        swept = cls(matrix, matrix.diagonal().T.copy(), observed, observed.sum(0), np.ones(rows))
        _sweep(matrix, observed, swept.determinant, np.empty((p + 1, rows)))
        return swept

    def times(self, residuals: Floats) -> Floats:
        """For a gap, its conditional mean; for an observed cell, −e. Gaps must hold 0."""
        return np.asarray(np.einsum("jki,ki->ji", self.matrix, residuals))

    def distance(self, residuals: Floats, product: Floats) -> Floats:
        return np.asarray(-np.einsum("ji,ji->i", residuals, product).clip(None, 0))


@in_place
def _sweep(matrix: Floats, observed: Floats, determinant: Floats, column: Floats) -> None:
    p, _, rows = matrix.shape
    for j in range(p):
        for i in range(rows):
            column[p, i] = observed[j, i] / matrix[j, j, i]
            determinant[i] *= matrix[j, j, i] if observed[j, i] else 1.0
        for a in range(p):
            high, low = max(a, j), min(a, j)
            for i in range(rows):
                column[a, i] = matrix[high, low, i]
        # With this entry, one formula serves the pivot's own row and column too.
        for i in range(rows):
            column[j, i] -= 1.0
        for a in range(p):
            for b in range(a + 1):
                for i in range(rows):
                    matrix[a, b, i] -= column[a, i] * column[b, i] * column[p, i]
        for i in range(rows):
            matrix[j, j, i] -= 2.0 * observed[j, i]
    for a in range(p):
        for b in range(a):
            for i in range(rows):
                matrix[b, a, i] = matrix[a, b, i]


@dataclass(frozen=True)
class ClassSums:
    """Sums over the classes. Without `moments`, only the ratios are filled."""

    ratios: Floats  # (kinds, rows): L
    change: Floats  # (kinds, p, rows): θL (E f − 1)
    cells: Floats  # (planes, p, rows): θL, θL E(f − 1)² and θ̄L m
    likeliest: Floats  # the class, or −1 for "several"
    distance: Floats
    product: Floats  # as from `SweptRows.times`

    @classmethod
    def of(cls, swept: SweptRows, residuals: Floats, shares: ErrorShares, moments: bool) -> Self:
        (p, rows), kinds = residuals.shape, len(shares.kinds)
        product, held = swept.times(residuals), p if moments else 0
        sums = cls(
            np.zeros((kinds, rows)),
            np.zeros((kinds, held, rows)),
            np.zeros((_PLANES, held, rows)),
            np.full(rows, -1.0),
            swept.distance(residuals, product),
            product,
        )
        _weigh(
            swept.matrix, swept.variances, swept.observed, swept.count, swept.determinant,
            residuals, product, sums.distance,
            *error_classes(shares.kinds, p), shares.shares, shares.undiscounted,
            sums.ratios, sums.change, sums.cells, sums.likeliest, np.zeros((_LINES, rows)),
        )  # fmt: skip
        return sums


@inlined
def _exp(x: float) -> float:
    """The library's exp would stop a loop from vectorising. Exact to 1e-12 up to ±30."""
    y = min(max(x, -300.0), 300.0) / 1024
    e = 1 + y * (1 + y / 2 * (1 + y / 3 * (1 + y / 4 * (1 + y / 5 * (1 + y / 6 * (1 + y / 7))))))
    for _ in range(10):
        e *= e
    return e


@inlined
def _t_ratio(ratio: float, count: float) -> float:
    """ratio^((4 + count)/2), for a count below 32."""
    power, base, bits = ratio * ratio, math.sqrt(ratio), np.int32(count)
    for bit in range(5):
        power *= base if bits >> bit & 1 else 1.0
        base *= base
    return power


@in_place
def _weigh(
    matrix: Floats, variances: Floats, observed: Floats, count: Floats, determinant: Floats,
    residuals: Floats, product: Floats, distance: Floats,
    sets: Bools, starts: Ints, kind: Ints, laws: Floats, shares: Floats, undiscounted: Floats,
    ratios: Floats, change: Floats, cells: Floats, likeliest: Floats, work: Floats,
) -> None:  # fmt: skip
    p, rows = residuals.shape
    held = cells.shape[1]
    _several(variances, observed, count, determinant, residuals, distance, ratios[SEVERAL], work)
    for i in range(rows):
        work[_BEST, i] = shares[SEVERAL] * ratios[SEVERAL, i]
        work[_INVERSE, i] = 1 / max(count[i], 1.0)
    for j in range(held):
        for i in range(rows):
            kept = SEVERAL_VARIANCE / (variances[j, i] + SEVERAL_VARIANCE)
            work[_SHIFT, i] = kept * residuals[j, i]
            work[_SPREAD, i] = min(kept * variances[j, i] * work[_PULL, i], 1.0)
        _factor_moments(work)
        _add(
            work, observed[j], shares[SEVERAL], undiscounted[SEVERAL], change[SEVERAL, j], cells, j
        )
    for s in range(len(sets)):
        _direction(matrix, observed, product, sets[s], work)
        for c in range(starts[s], starts[s + 1]):
            k = kind[c]
            _one_class(laws[c], count, distance, work)
            for i in range(rows):
                ratios[k, i] += work[_RATIO, i]
            if not held:
                continue
            share = shares[k]
            for i in range(rows):
                odds = share * work[_RATIO, i]
                likeliest[i] = c if odds > work[_BEST, i] else likeliest[i]
                work[_BEST, i] = max(odds, work[_BEST, i])
            _factor_moments(work)
            for j in range(p):
                if sets[s, j]:
                    _add(work, observed[j], share, undiscounted[k], change[k, j], cells, j)


@subroutine
def _several(
    variances: Floats, observed: Floats, count: Floats, determinant: Floats, residuals: Floats,
    distance: Floats, ratio: Floats, work: Floats,
) -> None:  # fmt: skip
    """Unrelated errors in all cells: a t density with a diagonal scale. Leaves (4 + d*)/(n + 2)."""
    p, rows = residuals.shape
    for i in range(rows):
        ratio[i] = determinant[i]
    for j in range(p):
        for i in range(rows):
            precision = 1 / (variances[j, i] + SEVERAL_VARIANCE)
            work[_PULL, i] += residuals[j, i] * residuals[j, i] * precision
            ratio[i] *= precision if observed[j, i] else 1.0
    for i in range(rows):
        gain = _t_ratio((DF + distance[i]) / (DF + work[_PULL, i]), count[i])
        ratio[i] = math.sqrt(ratio[i]) * gain if count[i] > 1 else 0.0
    for i in range(rows):
        work[_RATIO, i] = ratio[i]
        work[_PULL, i] = (DF + work[_PULL, i]) / (count[i] + DF - 2)


@subroutine
def _direction(matrix: Floats, observed: Floats, product: Floats, a: Bools, work: Floats) -> None:
    """a′e and a′Ka."""
    p, rows = product.shape
    for i in range(rows):
        work[_PULL, i] = work[_STIFFNESS, i] = 0.0
    for j in range(p):
        if not a[j]:
            continue
        for i in range(rows):
            work[_PULL, i] -= observed[j, i] * product[j, i]
        for k in range(j + 1):
            if a[k]:
                times = 2.0 if k < j else 1.0
                for i in range(rows):
                    work[_STIFFNESS, i] -= times * observed[j, i] * observed[k, i] * matrix[j, k, i]


@subroutine
def _one_class(law: Floats, count: Floats, distance: Floats, work: Floats) -> None:
    """L, with its part of the kind's share; m; and v."""
    shift, variance, outright, divided = law[0], law[1], law[2], law[3]
    for i in range(len(count)):
        pull, stiffness, n = work[_PULL, i], work[_STIFFNESS, i], count[i]
        g, u = 1 / (1 + variance * stiffness), pull - shift * stiffness
        left = DF + max(distance[i] - shift * (pull + u) - variance * u * u * g, 0.0)
        part = outright + divided * work[_INVERSE, i] if stiffness > 0 else 0.0
        work[_RATIO, i] = part * math.sqrt(g) * _t_ratio((DF + distance[i]) / left, n)
        work[_SHIFT, i] = shift + variance * u * g
        work[_SPREAD, i] = min(variance * g * left / (n + DF - 2), 1.0)


@subroutine
def _factor_moments(work: Floats) -> None:
    """E f − 1 and E(f − 1)²."""
    for i in range(work.shape[1]):
        mean = _exp(work[_SPREAD, i] / 2 - work[_SHIFT, i])
        work[_MEAN, i] = mean - 1
        work[_SQUARE, i] = (mean - 1) ** 2 + mean * mean * (_exp(work[_SPREAD, i]) - 1)


@subroutine
def _add(
    work: Floats, observed: Floats, share: float, undiscounted: float,
    change: Floats, cells: Floats, j: int,
) -> None:  # fmt: skip
    for i in range(len(observed)):
        odds = share * work[_RATIO, i] * observed[i]
        change[i] += odds * work[_MEAN, i]
        cells[CHANCE, j, i] += odds
    for i in range(len(observed)):
        ratio = work[_RATIO, i] * observed[i]
        cells[SQUARE, j, i] += share * ratio * work[_SQUARE, i]
        cells[SHIFT, j, i] += undiscounted * ratio * work[_SHIFT, i]
