"""Ranking records, and finding how far down the ranking a review must go.

A record's relative error is ε = ω(y − ŷ)/T, with variance ω² Var(y*)/T². After the top m are
reviewed, the error left in a total is R(m) ± zD(m): the sum of ε over the rest, and the root of
the sum of their variances. A review stops at the first m from which |R| + zD stays within the
threshold. The first crossing would be wrong, because errors of opposite sign cancel.
"""

import math

import numpy as np
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import in_place

# A row of `errors` holds p relative errors and then p variances; so does a row of `remaining`.

CHUNK = 16_384


@in_place
def add_totals(lines: Floats, weights: Floats, domain: Ints, totals: Floats, sizes: Floats) -> None:
    """Add up ωŷ and ω|ŷ| by domain. `lines` starts with the expected values."""
    for i in range(len(domain)):
        for j in range(totals.shape[1]):
            value = lines[j, i] * (weights[i] if len(weights) else 1.0)
            if value == value:
                totals[domain[i], j] += value
                sizes[domain[i], j] += abs(value)


@in_place
def relative_errors(
    reported: Floats, lines: Floats, weights: Floats, domain: Ints,
    inverse_totals: Floats, urgency: Floats, caution: float,
    errors: Floats, score: Floats, suspect: NDArray[np.int8],
) -> None:  # fmt: skip
    """Fill the errors, each record's largest local score, and the response that has it.

    `lines` starts with p expected values and p variances. A missing value has no error.
    """
    p = len(reported)
    for i in range(len(domain)):
        largest, worst = 0.0, -1
        for j in range(p):
            scale = inverse_totals[domain[i], j] * (weights[i] if len(weights) else 1.0)
            error = scale * (reported[j, i] - lines[j, i])
            variance = scale * scale * lines[p + j, i]
            if error != error:
                error = variance = 0.0
            errors[i, j], errors[i, p + j] = error, variance
            local = (error * error + caution * variance) * urgency[domain[i], j] ** 2
            worst = j if local > largest else worst
            largest = max(largest, local)
        score[i], suspect[i] = math.sqrt(largest), worst


def falling_order(score: Floats) -> Ints:
    """Positions by falling score, ties to the earlier row. Scores are 0 or more.

    Sorting integers that carry their position in the low bits is several times faster than an
    argsort, and stays so beyond the cache. Only scores that agree in the bits left need more.
    """
    low_bits = (1 << len(score).bit_length()) - 1
    order, is_close = np.empty(len(score), np.intp), np.zeros(len(score), bool)
    _pack(score.view(np.int64), low_bits, order)
    order.sort()
    _unpack(order, low_bits, is_close)
    close = np.flatnonzero(is_close)
    order[close] = order[close][np.argsort(-score[order[close]], kind="stable")]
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


def last_needed(
    order: Ints, errors: Floats, domain: Ints, thresholds: Floats, z: float, below: Floats
) -> Ints:
    """The lowest place in `order` that each domain must review, or −1.

    `below` sums the errors of any further records, all ranked below those given.
    """
    remaining, last = below.copy(), np.full(len(below), -1)
    # Fetching scattered rows in bulk lets the memory work ahead, which the scan itself cannot.
    for first in reversed(range(0, len(order), CHUNK)):
        rows = order[first : first + CHUNK]
        domains = domain.take(rows) if len(below) > 1 else np.zeros_like(rows)
        _scan(errors.take(rows, axis=0), domains, first, thresholds, z, remaining, last)
        if last.min() >= 0:
            break
    return last


@in_place
def _scan(
    errors: Floats, domain: Ints, first: int, thresholds: Floats, z: float,
    remaining: Floats, last: Ints,
) -> None:  # fmt: skip
    p = thresholds.shape[1]
    for i in range(len(domain) - 1, -1, -1):
        own = domain[i]
        if last[own] >= 0:
            continue
        for j in range(p):
            remaining[own, j] += errors[i, j]
            remaining[own, p + j] += errors[i, p + j]
            slack = thresholds[own, j] - abs(remaining[own, j])
            if slack < 0 or z * z * remaining[own, p + j] > slack * slack:
                last[own] = first + i


@in_place
def add_errors(errors: Floats, group: Ints, sums: Floats) -> None:
    for i in range(len(group)):
        for j in range(errors.shape[1]):
            sums[group[i], j] += errors[i, j]
