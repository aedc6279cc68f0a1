"""Zeros and signs, of which logarithms say nothing. Each is judged by how usual it is.

How often a response is 0, or negative, is a logistic regression on its expected size and on which
covariates are 0 or less.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy.special import expit, logit

from mismeasure.data.arrays import Bools, Floats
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
    # Of the log odds of a zero and of a negative value: the intercept, size, and then the flags.
    coef: Annotated[Floats, Axes(2, "responses", "flag coefficients")]
    are_common: Annotated[Bools, Axes("responses")]  # zeros

    @classmethod
    def fit(cls, reported: Floats, centre: Floats, flags: Bools, counts: Floats) -> Self:
        coef, are_common = np.zeros((2, len(reported), 2 + len(flags))), []
        for j, (values, size) in enumerate(zip(reported, centre, strict=True)):
            middle = np.average(size, weights=counts)
            x = np.vstack([np.ones(len(size)), size - middle, flags])
            coef[0, j] = _logistic(x, values == 0, counts * ~np.isnan(values))
            coef[1, j] = _logistic(x, values < 0, counts * (abs(values) > 0))
            by_size = counts * np.exp(size - size.max())
            are_common.append(np.average(expit(coef[0, j] @ x), weights=by_size) > COMMON_ZEROS)
            coef[:, j, 0] -= middle * coef[:, j, 1]
        return cls(coef, np.array(are_common))

    def usual(self, kind: int, centre: Floats, flags: Bools) -> Floats:
        """(p, rows): how often such a cell is 0, for ZERO, or negative, for SIGN."""
        shares = np.empty(centre.shape)
        _fill_shares(self.coef[kind], centre, flags, shares)
        return shares


@in_place
def _fill_shares(coef: Floats, centre: Floats, flags: Bools, shares: Floats) -> None:
    p, rows = centre.shape
    for j in range(p):
        intercept, slope = coef[j, 0], coef[j, 1]
        for i in range(rows):
            shares[j, i] = intercept + slope * centre[j, i]
        for flag in range(len(flags)):
            slope = coef[j, 2 + flag]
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


def _logistic(x: Floats, is_event: Bools, weights: Floats) -> Floats:
    """With a ridge of 1 on the slopes."""
    events, coef = weights @ is_event, np.zeros(len(x))
    coef[0] = logit((events + 0.1) / (weights.sum() + 0.2))
    if not events:
        return coef
    ridge = np.r_[INTERCEPT_RIDGE, np.ones(len(x) - 1)]
    for _ in range(NEWTON_STEPS):
        chance = expit(coef @ x)
        information = (x * weights * chance * (1 - chance)) @ x.T + np.diag(ridge)
        step = np.linalg.solve(information, x @ (weights * (is_event - chance)) - ridge * coef)
        coef += step / max(1.0, abs(step).max() / 2)
        if abs(step).max() < 1e-6:
            break
    return coef
