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
def add_totals(values: Floats, weights: Floats, domains: Ints, sums: Floats) -> None:
    """Add ωy and ω|y| to `sums`, which is (domains, 2, p). Gaps add nothing."""
    for table in range(len(domains)):
        for i in range(len(weights)):
            for j in range(len(values)):
                value = weights[i] * values[j, i] if values[j, i] == values[j, i] else 0.0
                sums[domains[table, i], 0, j] += value
                sums[domains[table, i], 1, j] += abs(value)


@in_place
def weigh_errors(
    reported: Floats, expected: Floats, variance: Floats, weights: Floats, terms: Floats
) -> None:
    for j in range(len(reported)):
        for i in range(len(weights)):
            error = (reported[j, i] - expected[j, i]) * weights[i]
            terms[ERROR, j, i] = error if error == error else 0.0
            terms[VARIANCE, j, i] = variance[j, i] * weights[i] ** 2 if error == error else 0.0


@in_place
def score_records(
    reported: Floats, expected: Floats, variance: Floats, p_cell: Floats, weights: Floats,
    domains: Ints, urgency: Floats, caution: float,
    work: Floats, score: Floats, suspect: NDArray[np.int8],
) -> None:  # fmt: skip
    """Each record's largest score over its totals, and its suspect cell. A gap has no error.

    The suspect has the largest score among the cells that are about the likeliest to be wrong.
    `work`, (p + 2, run), holds each cell's score, the largest probability and the suspect's score.
    """
    p, run = len(reported), work.shape[1]
    for first in range(0, len(weights), run):
        rows, size = slice(first, first + run), min(run, len(weights) - first)
        largest, worst, weight = score[rows], suspect[rows], weights[rows]
        for i in range(size):
            largest[i] = work[p, i] = work[p + 1, i] = 0.0
            worst[i] = -1
        for j in range(p):
            for table in range(len(domains)):
                codes = domains[table, rows]
                for i in range(size):
                    work[j, i] = max(work[j, i] if table else 0.0, urgency[np.uint64(codes[i]), j])
            given, mean, spread = reported[j, rows], expected[j, rows], variance[j, rows]
            for i in range(size):
                square = (given[i] - mean[i]) ** 2 + caution * spread[i]
                work[j, i] *= weight[i] * math.sqrt(square) if square == square else 0.0
                largest[i] = max(largest[i], work[j, i])
            chances = p_cell[j, rows] if len(p_cell) else work[p]
            for i in range(size):
                work[p, i] = max(work[p, i], chances[i] if work[j, i] else 0.0)
        for j in range(p):
            chances = p_cell[j, rows] if len(p_cell) else work[p]
            for i in range(size):
                local = work[j, i] if chances[i] >= 0.9 * work[p, i] else 0.0
                worst[i] = j if local > work[p + 1, i] else worst[i]
                work[p + 1, i] = max(work[p + 1, i], local)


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
