"""The log-likelihood with its exact gradient and information, in one pass over the rows.

The sums add over any partition of the rows. With τ = P(error), u = 1 − τ + τ/α, s = (d/α − n)/2,
and f a coordinate's product of two entries of (x, e), a row's score is

    D: uf        Φ: uf − P        log α: τs        logit w: τ − w

where P is the cell's projector. The information is that of known errors, less τ(1 − τ)δδ′ with
δ = (−κf, s, 1), less the variance of the score between the classes of unit error.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import in_place, subroutine
from mismeasure.methods.editing.contamination.mixture import posterior
from mismeasure.methods.editing.contamination.mixture.cells import SortedCells
from mismeasure.methods.editing.contamination.mixture.parameters import EditingParameters
from mismeasure.methods.editing.contamination.mixture.posterior import (
    CLASS,
    DISTANCE,
    PROJECTOR,
    RIGHT,
    RUN,
    WRONG,
)


@dataclass(frozen=True)
class BlockSums:
    """For each block, over its k local coordinates and then the shared parameters."""

    loglik: Floats  # (blocks,)
    gradient: Floats  # (blocks, k + shared)
    information: Floats  # (blocks, k + shared, k + shared)

    def __add__(self, other: "BlockSums") -> "BlockSums":
        gradient, information = self.gradient + other.gradient, self.information + other.information
        return BlockSums(self.loglik + other.loglik, gradient, information)


def likelihood_sums(
    cells: SortedCells, block_of_cell: Ints, parameters: EditingParameters, mixed: bool
) -> BlockSums:
    """Cells whose block is −1 are passed over. Without `mixed`, the plain Gaussian model."""
    blocks, q, p = parameters.coef.shape
    size = parameters.pairs.shape[1] + len(parameters.shared)
    sums = BlockSums(np.zeros(blocks), np.zeros((blocks, size)), np.zeros((blocks, size, size)))
    _accumulate(
        cells.x, cells.z, *cells.runs(block_of_cell),
        *parameters.for_kernels(), parameters.pairs, mixed,
        sums.loglik, sums.gradient, sums.information,
        *posterior.work_arrays(len(parameters.shifts), q, p),
        np.empty((2, size, RUN)), np.empty((2, RUN)), np.zeros((1, q + p, q + p)),
    )  # fmt: skip
    return sums


@in_place
def _accumulate(
    x: Floats, z: Floats, starts: Ints, observed: Bools, block_of_cell: Ints,
    coef: Floats, factor: Floats, shared: Floats, shifts: Floats, log_shares: Floats,
    pairs: Ints, mixed: bool,
    loglik: Floats, gradient: Floats, information: Floats,
    matrices: Floats, residual: Floats, v: Floats, state: Floats, terms: Floats, weight: Floats,
    moments: Floats,
) -> None:  # fmt: skip
    shrink = math.exp(-shared[0]) if mixed else 1.0
    zero: Any = np.intp(0)  # Numba would compile the callees again for a literal
    for cell in range(len(block_of_cell)):
        block, count = block_of_cell[cell], starts[cell + 1] - starts[cell]
        if block < 0 or count == 0:
            continue
        half_log_determinant, seen = posterior.whiten(factor, block, observed, cell, matrices)
        loglik[block] -= count * (half_log_determinant + 0.5 * seen * math.log(2 * math.pi))
        for first in range(starts[cell], starts[cell + 1], RUN):
            size = min(RUN, starts[cell + 1] - first)
            posterior.white_residuals(
                x, z, first, size, coef, block, shifts, matrices, residual, v, state
            )
            if mixed:
                loglik[block] += posterior.error_probabilities(
                    state, size, seen, shared, log_shares
                )
                _add_mixture(
                    v, state, size, seen, shrink, pairs, terms, weight, gradient, information, block
                )
            else:
                total = 0.0
                for i in range(size):
                    total += state[0, DISTANCE, i]
                loglik[block] -= 0.5 * total
            for c in range(len(shifts)):
                for i in range(size):
                    precision = state[c, RIGHT, i] + state[c, WRONG, i] * shrink if mixed else 1.0
                    weight[0, i] = state[c, CLASS, i] * precision
                _add_products(v, c, v.shape[1], size, weight, moments, zero)
        _add_gaussian(moments, matrices, count, len(x), pairs, gradient, information, block)
        if mixed:
            _add_shares(
                count, shared[1], log_shares, pairs.shape[1] + 1, gradient, information, block
            )
    for block in range(len(information)):
        for m in range(information.shape[1]):
            for n in range(m):
                information[block, n, m] = information[block, m, n]


@subroutine
def _add_products(
    terms: Floats, layer: int, count: int, size: int, weight: Floats, total: Floats, block: int
) -> None:
    """Add Σ weight[0]·tt′, over the first `count` terms, to the lower triangle of total[block]."""
    for m in range(count):
        for i in range(size):
            weight[1, i] = weight[0, i] * terms[layer, m, i]
        for n in range(m + 1):
            product = 0.0
            for i in range(size):
                product += weight[1, i] * terms[layer, n, i]
            total[block, m, n] += product


@subroutine
def _add_gaussian(
    moments: Floats, matrices: Floats, count: int, q: int, pairs: Ints,
    gradient: Floats, information: Floats, block: int,
) -> None:  # fmt: skip
    """What follows from a cell's weighted moments of (x, e), which are then cleared."""
    moment, projector = moments[0], matrices[PROJECTOR]
    for a in range(len(moment)):
        for b in range(a):
            moment[b, a] = moment[a, b]
    for m in range(pairs.shape[1]):
        a, j = pairs[0, m], pairs[1, m] - q
        score = moment[a, q + j] - (count * projector[a - q, j] if a >= q else 0.0)
        gradient[block, m] += score
        for n in range(m + 1):
            b, k = pairs[0, n], pairs[1, n] - q
            value = moment[a, b] * projector[j, k]
            if a >= q:
                value += moment[q + j, b] * projector[a - q, k]
            if b >= q:
                value += (moment[a, q + k] - count * projector[a - q, k]) * projector[j, b - q]
                value += (moment[q + j, q + k] - count * projector[j, k]) * projector[a - q, b - q]
                # Σ is quadratic in Φ, and its diagonal exponential.
                if a == b:
                    value -= moment[q + j, q + k] - count * projector[j, k]
                if m == n and a == q + j:
                    value -= score
            information[block, m, n] += value
    for a in range(len(moment)):
        for b in range(a + 1):
            moment[a, b] = 0.0


@subroutine
def _add_mixture(
    v: Floats, state: Floats, size: int, seen: int, shrink: float, pairs: Ints,
    terms: Floats, weight: Floats, gradient: Floats, information: Floats, block: int,
) -> None:  # fmt: skip
    """What not knowing the errors adds. terms[0] holds δ and then the score; terms[1] its mean."""
    classes, k, width = len(v), pairs.shape[1], terms.shape[1]
    own: Any = np.intp(0)
    mean = own + 1
    for c in range(classes):
        for m in range(k):
            a, b, cross = pairs[0, m], pairs[1, m], 0.0
            for i in range(size):
                product = v[c, a, i] * v[c, b, i]
                terms[own, m, i] = (shrink - 1) * product
                cross += state[c, CLASS, i] * state[c, WRONG, i] * product
            information[block, k, m] += shrink * cross
        errors = distance = 0.0
        for i in range(size):
            wrong = state[c, CLASS, i] * state[c, WRONG, i]
            errors += wrong
            distance += wrong * state[c, DISTANCE, i] * shrink
            terms[own, k, i] = 0.5 * (state[c, DISTANCE, i] * shrink - seen)
            terms[own, k + 1, i] = 1.0
            weight[0, i] = -wrong * state[c, RIGHT, i]
        _add_products(terms, own, k + 2, size, weight, information, block)
        gradient[block, k] += 0.5 * (distance - seen * errors)
        gradient[block, k + 1] += errors
        information[block, k, k] += 0.5 * distance
        if classes == 1:
            continue
        for m in range(width):
            if m < k:
                a, b = pairs[0, m], pairs[1, m]
                for i in range(size):
                    precision = state[c, RIGHT, i] + state[c, WRONG, i] * shrink
                    terms[own, m, i] = precision * v[c, a, i] * v[c, b, i]
            else:
                for i in range(size):
                    is_class = 1.0 if m == k + 1 + c else 0.0
                    terms[own, m, i] = (
                        terms[own, m, i] * state[c, WRONG, i] if m < k + 2 else is_class
                    )
            for i in range(size):
                so_far = terms[mean, m, i] if c else 0.0
                terms[mean, m, i] = so_far + state[c, CLASS, i] * terms[own, m, i]
        for i in range(size):
            weight[0, i] = -state[c, CLASS, i]
        _add_products(terms, own, width, size, weight, information, block)
    if classes > 1:
        for i in range(size):
            weight[0, i] = 1.0
            for m in range(k + 2, width):
                gradient[block, m] += terms[mean, m, i]
        _add_products(terms, mean, width, size, weight, information, block)


@subroutine
def _add_shares(
    count: int, logit_rate: float, log_shares: Floats, index: int,
    gradient: Floats, information: Floats, block: int,
) -> None:  # fmt: skip
    """The terms of the rate, at position `index`, and of the unit errors' shares after it."""
    rate = 1 / (1 + math.exp(-logit_rate))
    gradient[block, index] -= count * rate
    information[block, index, index] += count * rate * (1 - rate)
    for c in range(1, len(log_shares)):
        expected = count * math.exp(log_shares[c])
        gradient[block, index + c] -= expected
        for other in range(1, c + 1):
            slope = (c == other) - math.exp(log_shares[other])
            information[block, index + c, index + other] += expected * slope
