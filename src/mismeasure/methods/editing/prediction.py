"""The expected true value of every cell, observed or missing, with its variance.

Given no error the truth is N(μ + Le, Σ − LPL′); given an error, N(μ + Le/α, Σ − LPL′/α). The
prediction mixes these, on the reported scale, over errors and classes of unit error.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import kernel
from mismeasure.methods.editing.parameters import Parameters
from mismeasure.methods.editing.posterior import (
    CLASS,
    DISTANCE,
    MATRICES,
    PROJECTOR,
    RIGHT,
    RUN,
    STATES,
    WRONG,
    error_probabilities,
    white_residuals,
    whiten,
)
from mismeasure.methods.editing.recipe import Arrays

MAX_LOG = 340.0  # the square of its exponential is still finite
_SHARE, _MEAN, _VARIANCE = range(3)


@dataclass(frozen=True)
class Posterior:
    """A row of `table` holds p expected values, p variances, P(error), d and the likeliest class.

    They lie side by side because rows are filled, and later ranked, in scattered order.
    """

    table: Floats

    @classmethod
    def unknown(cls, rows: int, p: int) -> Self:
        return cls(np.full((rows, 2 * p + 3), np.nan))

    @property
    def expected(self) -> Floats:
        return self.table[:, : self.table.shape[1] // 2 - 1]

    @property
    def variance(self) -> Floats:
        return self.table[:, self.table.shape[1] // 2 - 1 : -3]

    @property
    def p_error(self) -> Floats:
        return self.table[:, -3]

    @property
    def distance(self) -> Floats:
        """The squared Mahalanobis distance, after the likeliest unit error is put right."""
        return self.table[:, -2]

    @property
    def unit_class(self) -> Floats:
        return self.table[:, -1]

    def fill(self, arrays: Arrays, block_of_cell: Ints, at: Parameters, is_lognormal: bool) -> None:
        """Predict the cells whose block is not −1."""
        (_, q, p), classes, cells = at.coef.shape, len(at.shifts), arrays.cells
        _predict(
            cells.x, cells.z, *cells.runs(block_of_cell), cells.origin,
            arrays.reported, arrays.offset,
            at.coef, at.factor, at.shared, at.shifts, at.log_shares, is_lognormal, self.table,
            np.empty((MATRICES, p, p)), np.empty((p, RUN)), np.empty((classes, q + p, RUN)),
            np.empty((classes, STATES, RUN)), np.empty((3, 2 * classes, RUN)),
        )  # fmt: skip


@kernel
def _predict(
    x: Floats, z: Floats, starts: Ints, observed: Bools, block_of_cell: Ints,
    origin: Ints, reported: Floats, offset: Floats,
    coef: Floats, factor: Floats, shared: Floats, shifts: Floats, log_shares: Floats,
    is_lognormal: bool, table: Floats,
    matrices: Floats, residual: Floats, v: Floats, state: Floats, parts: Floats,
) -> None:  # fmt: skip
    q, p, classes, shrink = len(x), len(z), len(shifts), math.exp(-shared[0])
    for cell in range(len(block_of_cell)):
        block = block_of_cell[cell]
        if block < 0:
            continue
        _, seen = whiten(factor, block, observed, cell, matrices)
        for first in range(starts[cell], starts[cell + 1], RUN):
            size = min(RUN, starts[cell + 1] - first)
            white_residuals(x, z, first, size, coef, block, shifts, matrices, residual, v, state)
            error_probabilities(state, size, seen, shared, log_shares)
            for j in range(p):
                whole = explained = 0.0
                for a in range(p):
                    whole += factor[block, j, a] ** 2
                    for b in range(p):
                        explained += (
                            factor[block, j, a] * matrices[PROJECTOR, a, b] * factor[block, j, b]
                        )
                for part in range(2 * classes):
                    c, is_wrong = part // 2, part % 2 == 1
                    kept = shrink if is_wrong else 1.0
                    for i in range(size):
                        parts[_SHARE, part, i] = (
                            state[c, CLASS, i] * state[c, WRONG if is_wrong else RIGHT, i]
                        )
                    if observed[cell, j] and not is_wrong:
                        correction = math.exp(-shifts[c, j])
                        for i in range(size):
                            parts[_MEAN, part, i] = reported[j, origin[first + i]] * correction
                            parts[_VARIANCE, part, i] = 0.0
                        continue
                    variance = max(whole - kept * explained, 0.0)
                    for i in range(size):
                        parts[_MEAN, part, i] = offset[origin[first + i]] if len(offset) else 0.0
                        parts[_VARIANCE, part, i] = variance
                    for a in range(q + p):
                        slope = coef[block, a, j] if a < q else kept * factor[block, j, a - q]
                        for i in range(size):
                            parts[_MEAN, part, i] += slope * v[c, a, i]
                    if is_lognormal:
                        relative = math.expm1(min(variance, MAX_LOG))
                        for i in range(size):
                            mean = math.exp(min(parts[_MEAN, part, i] + variance / 2, MAX_LOG))
                            parts[_MEAN, part, i], parts[_VARIANCE, part, i] = (
                                mean,
                                mean * mean * relative,
                            )
                for i in range(size):
                    row, mean, spread = origin[first + i], 0.0, 0.0
                    for part in range(2 * classes):
                        mean += parts[_SHARE, part, i] * parts[_MEAN, part, i]
                    for part in range(2 * classes):
                        gap = parts[_MEAN, part, i] - mean
                        spread += parts[_SHARE, part, i] * (parts[_VARIANCE, part, i] + gap * gap)
                    if is_lognormal and not observed[cell, j] and reported[j, row] == 0:
                        mean = spread = 0.0
                    table[row, j], table[row, p + j] = mean, spread
            for i in range(size):
                row, likeliest, wrong = (
                    origin[first + i],
                    0,
                    state[0, CLASS, i] * state[0, WRONG, i],
                )
                for c in range(1, classes):
                    wrong += state[c, CLASS, i]
                    if state[c, CLASS, i] > state[likeliest, CLASS, i]:
                        likeliest = c
                table[row, 2 * p] = min(wrong, 1.0)
                table[row, 2 * p + 1] = state[likeliest, DISTANCE, i]
                table[row, 2 * p + 2] = likeliest
