"""Zeros and signs, of which logarithms say nothing. Each is judged by how usual it is.

How often a response is 0, or negative, is a logistic regression on its expected size, its stratum
and which covariates are unknown.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy.special import expit, logit

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.records import Axes
from mismeasure.inference.compiled import in_place, inlined
from mismeasure.methods.editing.kinds.catalogue import SIGN, USUAL_KINDS, ZERO
from mismeasure.methods.editing.kinds.kernel import exp

COMMON_ZEROS = 0.15  # above this share, by size, a zero is little evidence of an error
COMMON_DISCOUNT = 20.0
LEAST_TRUE = 0.1  # the part of the zeros or negative values that is always taken to be real
INTERCEPT_RIDGE = 0.01  # keeps the odds finite where there are none at all
NEWTON_STEPS = 30
_FALSE_ZEROS, _WRONG_SIGNS = USUAL_KINDS[ZERO].prior, USUAL_KINDS[SIGN].prior


@dataclass(frozen=True)
class ZerosAndSigns:
    # Of the log odds of a zero and of a negative value: on the size, and then on the flags.
    slopes: Annotated[Floats, Axes(2, "responses", "size and flags")]
    intercepts: Annotated[Floats, Axes(2, "responses", "blocks")]
    are_common: Annotated[Bools, Axes("responses", "blocks")]  # zeros: overall, or there

    @classmethod
    def fit(
        cls, reported: Floats, centre: Floats, flags: Bools, block: Ints, counts: Floats
    ) -> Self:
        """Block 0 stands for all rows together."""
        p, blocks = len(reported), block.max() + 1
        fit = cls(
            np.zeros((2, p, 1 + len(flags))), np.zeros((2, p, blocks)), np.zeros((p, blocks), bool)
        )
        for j, (values, size) in enumerate(zip(reported, centre, strict=True)):
            middle = np.average(size, weights=counts)
            x = np.vstack([size - middle, flags])
            cases = {ZERO: (values == 0, ~np.isnan(values)), SIGN: (values < 0, abs(values) > 0)}
            for kind, (is_event, is_case) in cases.items():
                slopes, intercepts = _logistic(x, block, is_event, counts * is_case)
                fit.slopes[kind, j], fit.intercepts[kind, j] = (
                    slopes,
                    intercepts - middle * slopes[0],
                )
        sizes = counts * np.exp(centre - centre.max(axis=1, keepdims=True))
        for j, excess in enumerate(sizes * (fit.usual(ZERO, centre, flags, block) - COMMON_ZEROS)):
            fit.are_common[j] = (
                np.maximum(excess.sum(), np.r_[0, np.bincount(block, excess)[1:]]) > 0
            )
        return fit

    def usual(self, kind: int, centre: Floats, flags: Bools, block: Ints) -> Floats:
        """(p, rows): how often such a cell is 0, for ZERO, or negative, for SIGN."""
        shares = np.empty(centre.shape)
        _fill_shares(self.slopes[kind], self.intercepts[kind], centre, flags, block, shares)
        return shares


@in_place
def _fill_shares(
    slopes: Floats, intercepts: Floats, centre: Floats, flags: Bools, block: Ints, shares: Floats
) -> None:
    p, rows = centre.shape
    for j in range(p):
        slope = slopes[j, 0]
        for i in range(rows):
            shares[j, i] = intercepts[j, np.uint64(block[i])] + slope * centre[j, i]
        for flag in range(len(flags)):
            slope = slopes[j, 1 + flag]
            for i in range(rows):
                shares[j, i] += slope * flags[flag, i]
        for i in range(rows):
            shares[j, i] = 1 / (1 + exp(-min(shares[j, i], 30.0)))


@inlined
def zero_ratio(usual: float, is_common: bool) -> float:
    """The likelihood of a zero if it is false, over that if it is true."""
    true = max(usual - _FALSE_ZEROS, LEAST_TRUE * usual)
    return (1 - usual) / (true * (COMMON_DISCOUNT if is_common else 1.0))


@inlined
def sign_ratio(usual: float, value: float) -> float:
    true = max(usual - _WRONG_SIGNS, LEAST_TRUE * usual)
    return (true if value > 0 else 1 - true) / (1 - true if value > 0 else true)


def _logistic(x: Floats, block: Ints, is_event: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """Slopes and each block's intercept, with a ridge of 1 on slopes and blocks' differences."""
    x, events = np.vstack([np.ones(len(block)), x]), weights @ is_event
    coef, differences = np.zeros(len(x)), np.zeros(block.max() + 1)
    coef[0] = logit((events + 0.1) / (weights.sum() + 0.2))
    ridge = np.r_[INTERCEPT_RIDGE, np.ones(len(x) - 1)]
    is_free = np.arange(len(differences)) > 0
    for _ in range(NEWTON_STEPS if events else 0):
        chance = expit(coef @ x + differences[block])
        residuals, variances = weights * (is_event - chance), weights * chance * (1 - chance)
        # The blocks' own information is diagonal, so they are eliminated first.
        inverse = is_free / (np.bincount(block, variances) + 1)
        cross = np.array([np.bincount(block, line) for line in x * variances])
        own = inverse * (np.bincount(block, residuals) - differences)
        information = (x * variances) @ x.T + np.diag(ridge) - (cross * inverse) @ cross.T
        step = np.linalg.solve(information, x @ residuals - ridge * coef - cross @ own)
        own -= inverse * (step @ cross)
        length = max(abs(step).max(), abs(own).max())
        coef, differences = coef + step / max(1, length / 2), differences + own / max(1, length / 2)
        if length < 1e-6:
            break
    return coef[1:], coef[0] + differences
