"""Estimates and their covariance on the user's scale, from the coordinates of the fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.algebra import transformed
from mismeasure.methods.editing.climb import Settings
from mismeasure.methods.editing.estimation import Estimation
from mismeasure.methods.editing.model import ContaminationModel
from mismeasure.methods.editing.parameters import FIRST_UNIT, LOG_ALPHA, LOGIT_RATE, Parameters

DRAW_PAIRS, POOLED_PAIRS = 8, 500
AMPLE_ROWS = 300


@dataclass(frozen=True)
class Estimates:
    """With strata, only the shared parameters are named; each block's errors are kept apart."""

    names: tuple[str, ...]
    values: Floats
    covariance: Floats
    block_errors: Floats  # (blocks, k): of the coefficients by response, then of Σ's lower triangle

    @classmethod
    def of(cls, estimation: Estimation, model: ContaminationModel, settings: Settings) -> Self:
        summit, recipe = estimation.main.mixture, model.recipe
        at, k = summit.parameters, summit.parameters.pairs.shape[1]
        joint = summit.information.covariance(at.jacobian(recipe.uncentre), summit.free)
        if summit.collapsed.any():
            joint[:] = np.nan
        shared_names = ["inflation", "rate", *(f"unit({label})" for label in model.unit_labels[1:])]
        shares = at.shares[1:]
        rate = np.nan if estimation.main.rate_undetermined else at.rate
        values = np.concatenate([_block_values(at, recipe.uncentre), [at.inflation, rate], shares])
        # A share that rests on 0 has no error of its own, and none to pass to the others.
        of_shares = (np.diag(shares) - np.outer(shares, shares)) * summit.free[FIRST_UNIT:]
        jacobian = np.diag(np.r_[np.ones(k), 1 + at.inflation, at.rate * (1 - at.rate), shares])
        jacobian[k + FIRST_UNIT :, k + FIRST_UNIT :] = of_shares + np.diag(
            ~summit.free[FIRST_UNIT:]
        )
        shown = [
            *(range(k) if estimation.stratified is None else ()),
            *([] if settings.fixed_rate else [k + LOGIT_RATE]),
            *([] if settings.fixed_inflation else [k + LOG_ALPHA]),
            *range(k + FIRST_UNIT, len(values)),
        ]
        names = [*_block_names(recipe.design.names, recipe.responses), *shared_names]
        return cls(
            tuple(names[position] for position in shown),
            values[shown],
            transformed(joint[0], jacobian[shown]),
            np.sqrt(joint.diagonal(axis1=1, axis2=2)[:, :k]),
        )

    @property
    def has_errors(self) -> bool:
        return not np.isnan(self.block_errors).any()


def plausible_steps(estimation: Estimation) -> Floats:
    """(draws, parameters): local steps as large as the estimates' errors, or none.

    With many rows for each parameter the errors are too small to change a review.
    """
    summit = estimation.main.mixture
    blocks, k = len(summit.parameters.coef), summit.parameters.pairs.shape[1]
    size = blocks * k + len(summit.free)
    if estimation.main.problem.counts.sum() > AMPLE_ROWS * size or summit.collapsed.any():
        return np.zeros((0, size))
    # Many strata average one another's draws, so that each needs fewer.
    pairs = int(np.clip(POOLED_PAIRS // blocks, 1, DRAW_PAIRS))
    # Each coordinate gets exactly its variance, whatever the few draws happen to be.
    normal = np.random.default_rng(0).normal(size=(pairs, size))
    return summit.information.steps(normal / np.sqrt((normal**2).mean(axis=0)), summit.free)


def _block_values(at: Parameters, uncentre: Floats) -> Floats:
    lower = at.factor[0] @ at.factor[0].T
    return np.concatenate([(uncentre @ at.coef[0]).T.ravel(), lower[np.tril_indices(len(lower))]])


def _block_names(terms: tuple[str, ...], responses: list[str]) -> list[str]:
    prefixes = [f"{name}:" for name in responses] if len(responses) > 1 else [""]
    covariances = [
        f"var({second})" if j == k else f"cov({first}, {second})"
        for j, second in enumerate(responses)
        for k, first in enumerate(responses[: j + 1])
    ]
    return [*(prefix + term for prefix in prefixes for term in terms), *covariances]
