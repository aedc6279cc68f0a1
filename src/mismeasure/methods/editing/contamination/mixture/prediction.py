"""The expected true value of every cell, observed or missing, with its variance.

Given no error the truth is N(μ + Le, Σ − LPL′); given an error, N(μ + Le/α, Σ − LPL′/α). The
prediction mixes these, on the reported scale, over errors and classes of unit error.
"""

import math

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import in_place, subroutine
from mismeasure.methods.editing.contamination.mixture import posterior
from mismeasure.methods.editing.contamination.mixture.frame import MixtureFrame
from mismeasure.methods.editing.contamination.mixture.parameters import EditingParameters
from mismeasure.methods.editing.contamination.mixture.posterior import (
    CLASS,
    DISTANCE,
    PROJECTOR,
    RIGHT,
    RUN,
    WRONG,
)
from mismeasure.methods.editing.core.transform import MAX_LOG

P_ERROR, MAHALANOBIS, UNIT_CLASS = range(-3, 0)
_MEAN, _VARIANCE = range(2)


def blank_lines(p: int, rows: int) -> Floats:
    """p expected values, p variances, P(error), squared distance and class of unit error."""
    return np.full((2 * p + 3, rows), np.nan)


def fill_lines(
    lines: Floats, frame: MixtureFrame, block_of_cell: Ints, parameters: EditingParameters
) -> None:
    """Predict the cells whose block is not −1."""
    _, q, p = parameters.coef.shape
    classes, cells = len(parameters.shifts), frame.cells
    _predict(
        cells.x, cells.z, *cells.runs(block_of_cell), cells.origin, frame.reported, frame.offset,
        *parameters.for_kernels(), frame.transform.is_lognormal, lines,
        *posterior.work_arrays(classes, q, p), np.empty((2, 2 * classes, RUN)),
    )  # fmt: skip


@in_place
def _predict(
    x: Floats, z: Floats, starts: Ints, observed: Bools, block_of_cell: Ints, origin: Ints,
    reported: Floats, offset: Floats,
    coef: Floats, factor: Floats, shared: Floats, shifts: Floats, log_shares: Floats,
    is_lognormal: bool, lines: Floats,
    matrices: Floats, residual: Floats, v: Floats, state: Floats, parts: Floats,
) -> None:  # fmt: skip
    """Part 2c is class c without an error, and part 2c + 1 the same class with one."""
    q, p, classes, shrink = len(x), len(z), len(shifts), math.exp(-shared[0])
    for cell in range(len(block_of_cell)):
        block = block_of_cell[cell]
        if block < 0:
            continue
        _, seen = posterior.whiten(factor, block, observed, cell, matrices)
        for first in range(starts[cell], starts[cell + 1], RUN):
            size = min(RUN, starts[cell + 1] - first)
            rows = origin[first : first + size]
            posterior.white_residuals(
                x, z, first, size, coef, block, shifts, matrices, residual, v, state
            )
            posterior.error_probabilities(state, size, seen, shared, log_shares)
            _store_probabilities(state, rows, lines)
            for j in range(p):
                whole = explained = 0.0
                for a in range(p):
                    loading = factor[block, j, a]
                    whole += loading * loading
                    for b in range(p):
                        explained += loading * matrices[PROJECTOR, a, b] * factor[block, j, b]
                for part in range(2 * classes):
                    c, kept = part // 2, shrink if part % 2 else 1.0
                    if observed[cell, j] and not part % 2:
                        correction = math.exp(-shifts[c, j])
                        for i in range(size):
                            parts[_MEAN, part, i] = reported[j, rows[i]] * correction
                            parts[_VARIANCE, part, i] = 0.0
                        continue
                    variance = max(whole - kept * explained, 0.0)
                    relative = math.expm1(min(variance, MAX_LOG))
                    for i in range(size):
                        parts[_MEAN, part, i] = offset[rows[i]] if len(offset) else 0.0
                    for a in range(q + p):
                        slope = coef[block, a, j] if a < q else kept * factor[block, j, a - q]
                        for i in range(size):
                            parts[_MEAN, part, i] += slope * v[c, a, i]
                    for i in range(size):
                        mean, spread = parts[_MEAN, part, i], variance
                        if is_lognormal:
                            is_zero = not observed[cell, j] and reported[j, rows[i]] == 0
                            mean = 0.0 if is_zero else math.exp(min(mean + variance / 2, MAX_LOG))
                            spread = mean * mean * relative
                        parts[_MEAN, part, i], parts[_VARIANCE, part, i] = mean, spread
                _store_mixture(state, parts, rows, lines[j], lines[p + j])


@subroutine
def _store_mixture(
    state: Floats, parts: Floats, rows: Ints, means: Floats, variances: Floats
) -> None:
    for i in range(len(rows)):
        mean = variance = 0.0
        for c in range(len(state)):
            right, wrong = state[c, RIGHT, i], state[c, WRONG, i]
            as_reported, as_error = parts[_MEAN, 2 * c, i], parts[_MEAN, 2 * c + 1, i]
            mean += state[c, CLASS, i] * (right * as_reported + wrong * as_error)
        for c in range(len(state)):
            right = parts[_VARIANCE, 2 * c, i] + (parts[_MEAN, 2 * c, i] - mean) ** 2
            wrong = parts[_VARIANCE, 2 * c + 1, i] + (parts[_MEAN, 2 * c + 1, i] - mean) ** 2
            variance += state[c, CLASS, i] * (
                state[c, RIGHT, i] * right + state[c, WRONG, i] * wrong
            )
        means[rows[i]], variances[rows[i]] = mean, variance


@subroutine
def _store_probabilities(state: Floats, rows: Ints, lines: Floats) -> None:
    for i in range(len(rows)):
        likeliest, wrong = 0, state[0, CLASS, i] * state[0, WRONG, i]
        for c in range(1, len(state)):
            wrong += state[c, CLASS, i]
            if state[c, CLASS, i] > state[likeliest, CLASS, i]:
                likeliest = c
        lines[P_ERROR, rows[i]] = min(wrong, 1.0)
        lines[MAHALANOBIS, rows[i]] = state[likeliest, DISTANCE, i]
        lines[UNIT_CLASS, rows[i]] = likeliest
