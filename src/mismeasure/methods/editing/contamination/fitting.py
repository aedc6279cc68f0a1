"""From a frame to the model, and to estimates on the user's scale."""

from typing import TypeAlias

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.dataset import Data
from mismeasure.data.errors import quoted
from mismeasure.data.findings import RowCount
from mismeasure.data.names import spelt
from mismeasure.data.partitions import Partitions
from mismeasure.inference.algebra import transformed
from mismeasure.inference.estimates import Estimates, Parameter, Role
from mismeasure.methods.editing.contamination.mixture.cells import CellCensus
from mismeasure.methods.editing.contamination.mixture.frame import MixtureFrame
from mismeasure.methods.editing.contamination.mixture.model import ContaminationModel
from mismeasure.methods.editing.contamination.mixture.parameters import (
    FIRST_UNIT,
    LOG_ALPHA,
    LOGIT_RATE,
)
from mismeasure.methods.editing.contamination.mixture.partitioned import PartitionedFrame
from mismeasure.methods.editing.contamination.mixture.solve import ContaminationOptions
from mismeasure.methods.editing.contamination.strata import OWN, ContaminationSolution, SolutionPair
from mismeasure.methods.editing.core.assessment import AnyAssessment, AssessedPartitions
from mismeasure.methods.editing.core.rows import check_partitionable, in_memory, open_for_fit
from mismeasure.methods.editing.core.transform import EditingTransform, as_fitted, logged_columns

AnyFrame: TypeAlias = MixtureFrame | PartitionedFrame

DRAW_PAIRS, POOLED_PAIRS = 8, 500
AMPLE_ROWS = 300


def read_frame(formula: str, data: Data, family: str, by: tuple[str, ...]) -> AnyFrame:
    parsed, rows = open_for_fit(formula, data, by)
    dataset = in_memory(rows)
    fitted = as_fitted(parsed, family, dataset)
    for name in logged_columns(fitted):
        if name not in logged_columns(parsed):
            dataset.refuse(
                dataset.numbers(name) <= 0,
                f"The lognormal family logs {quoted(name)}, which is 0 or less",
                f"write log1p({spelt(name)}), or I({spelt(name)}) to use it as it is",
            )
    transform, x = EditingTransform.learn(fitted, dataset, family, by)
    if isinstance(rows, Partitions):
        check_partitionable(transform)
        return PartitionedFrame(transform, rows)
    return MixtureFrame.of(transform, dataset, x)


def used_cells(census: CellCensus, incomplete: str) -> tuple[Bools, RowCount]:
    used = census.informative
    reasons = {
        "missing a covariate": ~census.has_covariates,
        "with no response but zeros or gaps": census.has_covariates & ~used,
    }
    if incomplete == "drop":
        reasons["incomplete"] = used & ~census.observed.all(axis=1)
        used = used & ~reasons["incomplete"]
    left_out = {
        why: int(census.count[cells].sum()) for why, cells in reasons.items() if cells.any()
    }
    return used, RowCount(int(census.count.sum()), left_out)


def model_of(
    solution: ContaminationSolution, transform: EditingTransform, outlier_threshold: float
) -> ContaminationModel:
    return ContaminationModel(
        transform,
        solution.pooled.mixture.parameters,
        _plausible_steps(solution.main),
        outlier_threshold,
        solution.stratified.mixture.parameters if solution.stratified else None,
        tuple(np.flatnonzero(solution.status == OWN).tolist()),
    )


def assess(model: ContaminationModel, frame: AnyFrame) -> AnyAssessment:
    if isinstance(frame, PartitionedFrame):
        return AssessedPartitions(model.assess, frame.partitions, model.transform.columns)
    return model.assess(frame.dataset, frame)


def estimates_of(
    pair: SolutionPair, model: ContaminationModel, options: ContaminationOptions
) -> tuple[Estimates, Floats]:
    """The named estimates, which with strata are only the shared ones; and each block's errors."""
    mixture, found, uncentre = pair.mixture, model.main, model.transform.uncentre
    k, shares = found.pairs.shape[1], found.shares[1:]
    joint = mixture.information.covariance(found.jacobian(uncentre), mixture.free)
    if mixture.collapsed.any():
        joint[:] = np.nan
    coefficients = (uncentre @ found.coef[0]).T.ravel()
    sigma = found.factor[0] @ found.factor[0].T
    rate = np.nan if pair.rate_undetermined else found.rate
    values = np.r_[coefficients, sigma[np.tril_indices_from(sigma)], found.inflation, rate, shares]
    slopes = 1 + found.inflation, found.rate * (1 - found.rate)  # by log α and by logit w
    jacobian = np.diag(np.r_[np.ones(k), slopes, shares])
    # A share that rests on 0 has no error of its own, and none to pass to the others.
    is_free = mixture.free[FIRST_UNIT:]
    of_shares = (np.diag(shares) - np.outer(shares, shares)) * is_free
    jacobian[k + FIRST_UNIT :, k + FIRST_UNIT :] = of_shares + np.diag(~is_free)
    shown = [] if model.stratified else list(range(k))
    if not options.fixed_rate:
        shown.append(k + LOGIT_RATE)
    if not options.fixed_inflation:
        shown.append(k + LOG_ALPHA)
    shown.extend(range(k + FIRST_UNIT, len(values)))
    parameters = _parameters(model)
    covariance = transformed(joint[0], jacobian[shown])
    estimates = Estimates.normal([parameters[index] for index in shown], values[shown], covariance)
    return estimates, np.sqrt(joint.diagonal(axis1=1, axis2=2)[:, :k])


def _parameters(model: ContaminationModel) -> list[Parameter]:
    """A block's coefficients by response, the lower triangle of its Σ, then the shared ones."""
    responses, terms = model.transform.responses, model.transform.design.names
    prefixes = [f"{name}:" for name in responses] if len(responses) > 1 else [""]
    parameters = [Parameter(prefix + term) for prefix in prefixes for term in terms]
    for j, name in enumerate(responses):
        # Unlike a variance, a covariance is tested against 0.
        parameters += [Parameter(f"cov({y}, {name})", Role.AUXILIARY) for y in responses[:j]]
        parameters.append(Parameter(f"var({name})", Role.QUANTITY, "log"))
    parameters.append(Parameter("inflation", Role.QUANTITY, "log"))
    rates = ["rate", *(f"unit({label})" for label in model.unit_labels[1:])]
    return parameters + [Parameter(name, Role.RATE, "logit") for name in rates]


def _plausible_steps(pair: SolutionPair) -> Floats:
    """(draws, parameters): local steps as large as the estimates' errors, or none.

    With many rows for each parameter the errors are too small to change a review.
    """
    mixture, blocks = pair.mixture, pair.solver.blocks
    size = blocks * mixture.parameters.pairs.shape[1] + len(mixture.free)
    if pair.solver.counts.sum() > AMPLE_ROWS * size or mixture.collapsed.any():
        return np.zeros((0, size))
    # Many strata average one another's draws, so that each needs fewer.
    draws = int(np.clip(POOLED_PAIRS // blocks, 1, DRAW_PAIRS))
    # Each coordinate gets exactly its variance, whatever the few draws happen to be.
    normal = np.random.default_rng(0).normal(size=(draws, size))
    normal /= np.sqrt((normal**2).mean(axis=0))
    return mixture.information.steps(normal, mixture.free, mixture.parameters.pairs)
