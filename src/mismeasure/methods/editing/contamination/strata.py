"""What can be fitted, which strata stand alone, and what falls back."""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.errors import InputError, check_limit, counted, quoted
from mismeasure.methods.editing.contamination.mixture.parameters import block_size
from mismeasure.methods.editing.contamination.mixture.solve import (
    MIN_INFLATION,
    BlockSolution,
    BlockSolver,
    CellSource,
    ContaminationOptions,
)
from mismeasure.methods.editing.core.transform import EditingTransform

MAX_BLOCK_PARAMETERS = 2_000
MAX_INFORMATION_ENTRIES = 50_000_000
# Without evidence of any errors, a larger rate is only another way to describe the spread.
MAX_UNSUPPORTED_RATE = 0.25
STATUSES = ("own", "too_small", "collinear", "exact_fit")
OWN, TOO_SMALL, COLLINEAR, EXACT_FIT = range(len(STATUSES))


@dataclass(frozen=True)
class SolutionPair:
    """The Gaussian and the contaminated fit of the same rows."""

    solver: BlockSolver
    gaussian: BlockSolution
    mixture: BlockSolution
    rate_undetermined: bool = False  # then it was held at its starting value


@dataclass(frozen=True)
class ContaminationSolution:
    pooled: SolutionPair
    stratified: SolutionPair | None
    status: Ints  # of each stratum
    stratum_counts: Ints
    loglik: float
    loglik_gaussian: float
    n_parameters: int
    n_parameters_gaussian: int

    @property
    def main(self) -> SolutionPair:
        return self.stratified or self.pooled


def solve(frame: CellSource, used: Bools, options: ContaminationOptions) -> ContaminationSolution:
    """Fit the cells marked `used`."""
    transform = frame.transform
    q, strata = len(transform.centre), len(transform.strata)
    k = block_size(q, len(transform.responses))
    everyone = BlockSolver(frame, np.where(used, 0, -1), 1, q, frame.spread())
    _refuse_unfit(everyone, k + options.free_count)
    pooled = _solve_pair(everyone, _gaussian(everyone), options)
    status = counts = np.zeros(0, np.intp)
    stratified = None
    if strata:
        stratum = np.where(used & (frame.census.stratum < strata), frame.census.stratum, -1)
        each = replace(everyone, block_of_cell=stratum, blocks=strata)
        stratified, status = _solve_strata(each, options)
        counts = each.counts
    parts = [stratified or pooled]
    loglik, gaussian = parts[0].mixture.loglik, parts[0].gaussian.loglik
    falls_back = used & (parts[0].solver.block_of_cell < 0)
    if falls_back.any():
        parts.append(pooled)
        block = np.where(falls_back, 0, -1)
        loglik += frame.sums(block, pooled.mixture.parameters, mixed=True).loglik[0]
        gaussian += frame.sums(block, pooled.gaussian.parameters, mixed=False).loglik[0]
    size = k * sum(part.solver.blocks for part in parts)
    full_size = size + options.free_count * len(parts)
    return ContaminationSolution(
        pooled, stratified, status, counts, float(loglik), float(gaussian), full_size, size
    )


def check_size(transform: EditingTransform, classes: int) -> None:
    k = block_size(len(transform.centre), len(transform.responses))
    check_limit("coefficients and covariances", k, MAX_BLOCK_PARAMETERS)
    most_strata = MAX_INFORMATION_ENTRIES // (k + classes + 1) ** 2
    check_limit("strata for a model of this size", len(transform.strata), most_strata)


def smallest_stratum(q: int, p: int) -> int:
    """Fewer rows than this would fit their own errors too well to show them."""
    return 2 * block_size(q, p) + 4


def _solve_pair(
    solver: BlockSolver, gaussian: BlockSolution, options: ContaminationOptions
) -> SolutionPair:
    mixture = solver.contaminated(gaussian.parameters, options)
    gain, found = mixture.loglik - gaussian.loglik, mixture.parameters
    is_unsupported = 2 * gain < options.free_count * np.log(solver.counts.sum())
    # At λ = 0 every rate fits alike, and at w = 0 every inflation.
    is_gaussian = gain < 1e-4 or found.inflation < 1e3 * MIN_INFLATION
    is_flat = is_gaussian and not options.fixed_inflation
    is_unclear = is_flat or (is_unsupported and found.rate > MAX_UNSUPPORTED_RATE)
    if options.fixed_rate or mixture.collapsed.any() or not is_unclear:
        return SolutionPair(solver, gaussian, mixture)
    held = solver.contaminated(gaussian.parameters, replace(options, fixed_rate=True))
    return SolutionPair(solver, gaussian, held, rate_undetermined=True)


def _solve_strata(
    each: BlockSolver, options: ContaminationOptions
) -> tuple[SolutionPair | None, Ints]:
    q, p = each.q, len(each.spread)
    is_small = (each.counts < smallest_stratum(q, p)) | (each.together.min(axis=(1, 2)) < q + p + 2)
    is_collinear = _dependent(each.normal_equations[0]).any(axis=1)
    status = np.select([is_small, is_collinear], [TOO_SMALL, COLLINEAR], OWN)
    while (status == OWN).any():
        own, solver = np.flatnonzero(status == OWN), each
        if len(own) < each.blocks:
            block = np.full(each.blocks + 1, -1)
            block[own] = np.arange(len(own))
            solver = replace(each, block_of_cell=block[each.block_of_cell], blocks=len(own))
        gaussian = solver.gaussian()
        collapsed = gaussian.collapsed
        if not collapsed.any():
            pair = _solve_pair(solver, gaussian, options)
            collapsed = pair.mixture.collapsed
            if not collapsed.any():
                return pair, status
        status[own[collapsed]] = EXACT_FIT
    return None, status


def _dependent(gram: Floats) -> Bools:
    """Whether the columns behind each cross-product matrix are collinear."""
    scale = np.sqrt(gram.diagonal(axis1=-1, axis2=-2)).clip(1e-300)
    scaled = gram / scale[..., None] / scale[..., None, :]
    return np.asarray(np.linalg.eigvalsh(scaled).min(axis=-1, initial=1) < 1e-11)


def _refuse_unfit(solver: BlockSolver, parameters: int) -> None:
    transform = solver.frame.transform
    names, together = list(map(quoted, transform.responses)), solver.together[0]
    for j, name in enumerate(names):
        if not together[j, j]:
            raise InputError(f"{name} has no usable value in the rows that can be fitted.")
    for j, k in np.argwhere(together == 0):
        raise InputError(
            f"{names[j]} and {names[k]} are never observed together; model them separately."
        )
    if solver.counts[0] <= parameters:
        raise InputError(
            f"The model has {parameters} parameters but only {counted(solver.counts[0], 'row')} "
            "to fit them on; use fewer responses or covariates."
        )
    for name, gram in zip(names, solver.normal_equations[0][0], strict=True):
        if _dependent(gram):
            term = next(a for a in range(len(gram)) if _dependent(gram[: a + 1, : a + 1]))
            raise InputError(
                f"The covariates are collinear: where {name} is observed, "
                f"{quoted(transform.design.names[term])} is constant or follows from the terms "
                "before it; take it out of the formula."
            )


def _gaussian(solver: BlockSolver) -> BlockSolution:
    gaussian = solver.gaussian()
    if gaussian.collapsed.any():
        exact = np.argmin(gaussian.parameters.factor[0].diagonal() / solver.spread)
        name = solver.frame.transform.responses[exact]
        raise InputError(
            f"{quoted(name)} follows exactly from the other columns of the "
            "formula, so it can show no errors; take it out."
        )
    return gaussian
