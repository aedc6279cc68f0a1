"""Ranking records, and finding how far down the ranking a review must go.

A record's error is ω(y − ŷ), with variance ω² Var(y*). The error left in a total is R ± zD: R sums
the errors of the records left out, and D² their variances and the squares of their summed doubts.
A review leaves records out from the bottom up for as long as |R| + zD stays within the threshold.
Stopping at the first crossing from the top would be wrong, because errors of opposite sign cancel.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import in_place

# The terms of a record, and of a sum of records. The model's doubts follow.
ERROR, VARIANCE, FIRST_DOUBT = range(3)
ROUNDED_BITS = 16  # dropped from a score, so that equal records tie however their sums were ordered


def squared_deviation(sums: Floats) -> Floats:
    """D², from sums that are (..., terms, p)."""
    return np.asarray(sums[..., VARIANCE, :] + (sums[..., FIRST_DOUBT:, :] ** 2).sum(axis=-2))


@in_place
def score_records(
    reported: Floats, expected: Floats, variance: Floats, p_cell: Floats, weights: Floats,
    domains: Ints, urgency: Floats, caution: float,
    local: Floats, score: Floats, suspect: NDArray[np.int8],
) -> None:  # fmt: skip
    """Each record's largest score over its totals, and its suspect cell. A gap has no error.

    The suspect has the largest score among the cells that are about the likeliest to be wrong.
    """
    p = len(reported)
    for i in range(len(weights)):
        largest = likeliest = 0.0
        for j in range(p):
            scale = 0.0
            for table in range(len(domains)):
                scale = max(scale, urgency[domains[table, i], j] * weights[i])
            square = (reported[j, i] - expected[j, i]) ** 2 + caution * variance[j, i]
            local[j] = scale * math.sqrt(square) if square == square else 0.0
            largest = max(largest, local[j])
            if len(p_cell) and local[j] > 0:
                likeliest = max(likeliest, p_cell[j, i])
        worst, best = -1, 0.0
        for j in range(p):
            if local[j] > best and not (len(p_cell) and p_cell[j, i] < 0.9 * likeliest):
                worst, best = j, local[j]
        score[i], suspect[i] = largest, worst


def falling_order(score: Floats, tie_keys: Callable[[Ints], list[NDArray[Any]]]) -> Ints:
    """Positions by falling score. Scores are 0 or more, and `tie_keys` are as for `np.lexsort`.

    Sorting integers that carry their position in the low bits is several times faster than an
    argsort, and stays so beyond the cache. Only scores that agree in the bits left need more.
    """
    low_bits = (1 << len(score).bit_length()) - 1
    order, is_close = np.empty(len(score), np.intp), np.zeros(len(score), bool)
    _pack(score.view(np.int64), low_bits, order)
    order.sort()
    _unpack(order, low_bits, is_close)
    close = np.flatnonzero(is_close)
    if len(rows := order[close]):
        order[close] = rows[np.lexsort([*tie_keys(rows), -score[rows]])]
    return order


@in_place
def _pack(bits: Ints, low_bits: int, keys: Ints) -> None:
    for i in range(len(bits)):
        keys[i] = ~(bits[i] | low_bits) | i


@in_place
def _unpack(keys: Ints, low_bits: int, is_close: Bools) -> None:
    for i in range(len(keys)):
        if i + 1 < len(keys) and keys[i] ^ keys[i + 1] <= low_bits:
            is_close[i] = is_close[i + 1] = True
        keys[i] &= low_bits


@in_place
def walk_up(
    terms: Floats, domains: Ints, allowed: Floats, caution: Floats,
    left: Floats, is_closed: Bools, is_needed: Bools,
) -> None:  # fmt: skip
    """From the last record to the first: leave it out, or need it and close what it would breach.

    `terms` is (terms, p, rows). `left`, (domains, terms, p), sums the records left out. A record
    in a closed domain is always needed.
    """
    width, p, rows = terms.shape
    for i in range(rows - 1, -1, -1):
        for table in range(len(domains)):
            own = domains[table, i]
            for j in range(0 if is_closed[own] else p):
                square = left[own, VARIANCE, j] + terms[VARIANCE, j, i]
                for term in range(FIRST_DOUBT, width):
                    square += (left[own, term, j] + terms[term, j, i]) ** 2
                slack = allowed[own, j] - abs(left[own, ERROR, j] + terms[ERROR, j, i])
                is_closed[own] |= slack < 0 or caution[own, j] * square > slack * slack
            is_needed[i] |= is_closed[own]
        for table in range(0 if is_needed[i] else len(domains)):
            for term in range(width):
                for j in range(p):
                    left[domains[table, i], term, j] += terms[term, j, i]
