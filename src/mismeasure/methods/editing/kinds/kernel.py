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
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.inference.compiled import in_place, inlined, subroutine
from mismeasure.methods.editing.core.chunks import scratch
from mismeasure.methods.editing.kinds.catalogue import (
    SEVERAL,
    SEVERAL_VARIANCE,
    ErrorClasses,
    ErrorShares,
    error_classes,
)
from mismeasure.methods.editing.kinds.sweep import SweptRows, swept_product

DF = 4.0
# The lines of `work`: of a row, of a set of cells, of a class, and sums over a set's classes.
_INVERSE, _BEST, _PULL, _STIFFNESS, _RATIO, _SHIFT, _SPREAD, _CHANGE, _SUMS = range(9)
# The planes of `cells`, each a sum over the classes that touch a cell.
CHANCE, SQUARE, SHIFT, _PLANES = range(4)


class Detail(IntEnum):
    """How much of `ClassSums` is filled."""

    RATIOS = 0
    CHANGES = 1
    ALL = 2


class ClassSums(NamedTuple):
    ratios: Floats  # (kinds, rows): L
    changes: Floats  # (kinds, p, rows): θL (E f − 1)
    cells: Floats  # (planes, p, rows): θL, θL E(f − 1)² and θ̄L m
    likeliest: Floats  # the class, or −1 for "several"
    product: Floats  # and the distance, as from `swept_product`
    distance: Floats


def class_sums(
    swept: SweptRows, residuals: Floats, shares: ErrorShares, detail: Detail
) -> ClassSums:
    (p, rows), kinds = residuals.shape, len(shares.kinds)
    sums = ClassSums(
        scratch("ratios", kinds, rows),
        scratch("changes", kinds if detail else 0, p, rows),
        scratch("cells", _PLANES if detail == Detail.ALL else 0, p, rows),
        np.full(rows, -1.0),
        *swept_product(swept, residuals),
    )
    classes, work = error_classes(shares.kinds, p), scratch("work", _SUMS + _PLANES, rows)
    _weigh(swept, residuals, classes, shares.odds, sums, work)
    return sums


@inlined
def exp(x: float) -> float:
    """The library's would stop a loop from vectorising. Right to 1e-10, and capped at e^±300."""
    x = min(max(x, -300.0), 300.0)
    twos = np.rint(x / math.log(2))
    return _small_exp(x - twos * math.log(2)) * float(
        np.int64((np.int64(twos) + 1023) << 52).view(np.float64)
    )


@inlined
def _small_exp(x: float) -> float:
    square = x * x
    low = 1 + x + square * (1 / 2 + x / 6)
    high = 1 / 24 + x / 120 + square * (1 / 720 + x / 5040 + square * (1 / 40320 + x / 362880))
    return low + square * square * high


@inlined
def _t_ratio(ratio: float, count: float) -> float:
    """ratio^((4 + count)/2), for a count below 32."""
    power, base, bits = ratio * ratio, math.sqrt(ratio), np.int64(count)
    for bit in range(5):
        power *= base if bits >> bit & 1 else 1.0
        base *= base
    return power


@in_place
def _weigh(
    swept: SweptRows,
    residuals: Floats,
    classes: ErrorClasses,
    shares: Floats,
    sums: ClassSums,
    work: Floats,
) -> None:
    """`shares` holds θ and θ̄ for each kind."""
    p, rows = residuals.shape
    _several(swept, residuals, sums.distance, sums.ratios[SEVERAL], work)
    for i in range(rows):
        work[_BEST, i] = shares[SEVERAL, 0] * work[_RATIO, i]
        work[_INVERSE, i] = 1 / max(swept.n_observed[i], 1.0)
    for j in range(p if len(sums.changes) else 0):
        variances = swept.variances[j]
        for i in range(rows):
            kept = SEVERAL_VARIANCE / (variances[i] + SEVERAL_VARIANCE)
            work[_SHIFT, i] = kept * residuals[j, i]
            work[_SPREAD, i] = min(kept * variances[i] * work[_PULL, i], 1.0)
        _moments(shares[SEVERAL], len(sums.cells) > 0, work)
        _add(work[_CHANGE], swept.observed[j], sums.changes[SEVERAL, j])
        _hand_over(work, swept.observed[j], sums.cells, j)
        _clear(work)
    for s in range(len(classes.cells)):
        cells = classes.cells[s]
        _direction(swept, sums.product, cells, work)
        for c in range(classes.starts[s], classes.starts[s + 1]):
            k = classes.kind[c]
            _one_class(classes.laws[c], swept.n_observed, sums.distance, sums.ratios[k], work)
            if len(sums.cells):
                _keep_likeliest(c, shares[k, 0], work, sums.likeliest)
            if len(sums.changes):
                _moments(shares[k], len(sums.cells) > 0, work)
                for j in range(p):
                    if cells[j]:
                        _add(work[_CHANGE], swept.observed[j], sums.changes[k, j])
        for j in range(p):
            if cells[j]:
                _hand_over(work, swept.observed[j], sums.cells, j)
        _clear(work)


@subroutine
def _several(
    swept: SweptRows, residuals: Floats, distance: Floats, ratio: Floats, work: Floats
) -> None:
    """Unrelated errors in all cells: a t density with a diagonal scale. Leaves (4 + d*)/(n + 2)."""
    (p, rows), count = residuals.shape, swept.n_observed
    for i in range(rows):
        ratio[i] = swept.determinant[i]
    for j in range(p):
        variances, observed = swept.variances[j], swept.observed[j]
        for i in range(rows):
            precision = 1 / (variances[i] + SEVERAL_VARIANCE)
            work[_PULL, i] += residuals[j, i] * residuals[j, i] * precision
            ratio[i] *= precision if observed[i] else 1.0
    for i in range(rows):
        gain = _t_ratio((DF + distance[i]) / (DF + work[_PULL, i]), count[i])
        ratio[i] = math.sqrt(ratio[i]) * gain if count[i] > 1 else 0.0
    for i in range(rows):
        work[_RATIO, i] = ratio[i]
        work[_PULL, i] = (DF + work[_PULL, i]) / (count[i] + DF - 2)


@subroutine
def _direction(swept: SweptRows, product: Floats, a: Bools, work: Floats) -> None:
    """a′e and a′Ka."""
    (p, rows), observed = product.shape, swept.observed
    for i in range(rows):
        work[_PULL, i] = work[_STIFFNESS, i] = 0.0
    for j in range(p):
        if not a[j]:
            continue
        for i in range(rows):
            work[_PULL, i] -= observed[j, i] * product[j, i]
        for k in range(j + 1):
            line, times = swept.matrix[j, k], 2.0 if k < j else 1.0
            for i in range(rows if a[k] else 0):
                work[_STIFFNESS, i] -= times * observed[j, i] * observed[k, i] * line[i]


@subroutine
def _one_class(law: Floats, count: Floats, distance: Floats, ratios: Floats, work: Floats) -> None:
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
    for i in range(len(count)):
        ratios[i] += work[_RATIO, i]


@subroutine
def _keep_likeliest(c: int, share: float, work: Floats, likeliest: Floats) -> None:
    for i in range(len(likeliest)):
        odds = share * work[_RATIO, i]
        likeliest[i] = c if odds > work[_BEST, i] else likeliest[i]
        work[_BEST, i] = max(odds, work[_BEST, i])


@subroutine
def _moments(shares: Floats, has_planes: bool, work: Floats) -> None:
    """θL (E f − 1); and the class's part of each plane."""
    share, undiscounted, rows = shares[0], shares[1], work.shape[1]
    for i in range(rows):
        work[_CHANGE, i] = exp(work[_SPREAD, i] / 2 - work[_SHIFT, i]) - 1
    for i in range(rows if has_planes else 0):
        ratio, change = work[_RATIO, i], work[_CHANGE, i]
        square = change**2 + (change + 1) ** 2 * (_small_exp(work[_SPREAD, i] / 2) ** 2 - 1)
        work[_SUMS + CHANCE, i] += share * ratio
        work[_SUMS + SQUARE, i] += share * ratio * square
        work[_SUMS + SHIFT, i] += undiscounted * ratio * work[_SHIFT, i]
    for i in range(rows):
        work[_CHANGE, i] *= share * work[_RATIO, i]


@subroutine
def _add(values: Floats, observed: Floats, total: Floats) -> None:
    for i in range(len(total)):
        total[i] += values[i] * observed[i]


@subroutine
def _hand_over(work: Floats, observed: Floats, cells: Floats, j: int) -> None:
    for plane in range(len(cells)):
        _add(work[_SUMS + plane], observed, cells[plane, j])


@subroutine
def _clear(work: Floats) -> None:
    for plane in range(_PLANES):
        for i in range(work.shape[1]):
            work[_SUMS + plane, i] = 0.0
