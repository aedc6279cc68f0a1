"""Ranking records, and finding how far down the ranking a review must go.

A record's relative error is ε = ω(y − ŷ)/T, with variance ω² Var(y*)/T². After the top m are
reviewed, the error left in a total is R(m) ± zD(m): the sum of ε over the rest, and the root of
the sum of their variances. A review stops at the first m from which |R| + zD stays within the
threshold. The first crossing would be wrong, because errors of opposite sign cancel.
"""

import math

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.compiled import kernel

# A row of `errors` holds p relative errors and then p variances; so does a row of `remaining`.


@kernel
def add_totals(
    expected: Floats, weights: Floats, domain: Ints, totals: Floats, sizes: Floats
) -> None:
    """Add up ωŷ and ω|ŷ| by domain. `expected` may have further columns."""
    for i in range(len(domain)):
        for j in range(totals.shape[1]):
            value = weights[i] * expected[i, j]
            if value == value:
                totals[domain[i], j] += value
                sizes[domain[i], j] += abs(value)


@kernel
def relative_errors(
    reported: Floats, posterior: Floats, weights: Floats, domain: Ints, inverse_totals: Floats,
    urgency: Floats, caution: float, errors: Floats, score: Floats, suspect: Ints,
) -> None:  # fmt: skip
    """Fill the errors, each record's largest local score, and the response that has it.

    `posterior` starts with p expected values and p variances. A missing value has no error.
    """
    p = len(reported)
    for i in range(len(domain)):
        largest, suspect[i] = 0.0, -1
        for j in range(p):
            scale = weights[i] * inverse_totals[domain[i], j]
            error = scale * (reported[j, i] - posterior[i, j])
            variance = scale * scale * posterior[i, p + j]
            if error != error:
                error = variance = 0.0
            errors[i, j], errors[i, p + j] = error, variance
            local = (error * error + caution * variance) * urgency[domain[i], j] ** 2
            if local > largest:
                largest, suspect[i] = local, j
        score[i] = math.sqrt(largest)


def falling_order(score: Floats) -> Ints:
    """Positions by falling score, ties to the earlier row. Scores are 0 or more.

    Sorting integers that carry their position in the low bits is several times faster than an
    argsort, and stays so beyond the cache. Only scores that agree in the bits left need more.
    """
    low_bits = (1 << len(score).bit_length()) - 1
    keys = ~(score.view(np.int64) | low_bits)
    keys |= np.arange(len(score))
    keys.sort()
    is_close = (keys[1:] ^ keys[:-1]) <= low_bits
    order = np.bitwise_and(keys, low_bits, out=keys)
    close = np.flatnonzero(np.r_[is_close, False] | np.r_[False, is_close])
    order[close] = order[close][np.argsort(-score[order[close]], kind="stable")]
    return order


@kernel
def last_needed(
    order: Ints,
    errors: Floats,
    domain: Ints,
    thresholds: Floats,
    z: float,
    remaining: Floats,
    last: Ints,
) -> None:
    """Set `last`, which starts at −1, to the lowest place in `order` that each domain must review.

    `remaining` starts as the sums over any records ranked below those given.
    """
    p, open_domains = thresholds.shape[1], len(last)
    for place in range(len(order) - 1, -1, -1):
        i = order[place]
        own = domain[i] if len(last) > 1 else 0
        if last[own] >= 0:
            continue
        is_within = True
        for j in range(p):
            remaining[own, j] += errors[i, j]
            remaining[own, p + j] += errors[i, p + j]
            slack = thresholds[own, j] - abs(remaining[own, j])
            is_within &= slack >= 0 and z * z * remaining[own, p + j] <= slack * slack
        if not is_within:
            last[own] = place
            open_domains -= 1
            if not open_domains:
                return


@kernel
def add_errors(errors: Floats, group: Ints, sums: Floats) -> None:
    for i in range(len(group)):
        for j in range(errors.shape[1]):
            sums[group[i], j] += errors[i, j]
