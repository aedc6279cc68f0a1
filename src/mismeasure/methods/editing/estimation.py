"""From rows to estimates: what can be fitted, which strata stand alone, and what falls back."""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.errors import InputError, check_limit, counted, quoted
from mismeasure.methods.editing.climb import MIN_INFLATION, Problem, Rows, Settings, Summit
from mismeasure.methods.editing.parameters import block_size
from mismeasure.methods.editing.recipe import Recipe

MAX_BLOCK_PARAMETERS = 2_000
MAX_INFORMATION_ENTRIES = 50_000_000
# Without evidence of any errors, a larger rate is only another way to describe the spread.
MAX_UNSUPPORTED_RATE = 0.25
STATUSES = ("own", "too_small", "collinear", "exact_fit")
OWN, TOO_SMALL, COLLINEAR, EXACT_FIT = range(len(STATUSES))


@dataclass(frozen=True)
class Pair:
    """The Gaussian and the contaminated fit of the same rows."""

    problem: Problem
    gaussian: Summit
    mixture: Summit
    rate_undetermined: bool = False  # then it was held at its starting value


@dataclass(frozen=True)
class Estimation:
    pooled: Pair
    stratified: Pair | None
    status: Ints  # of each stratum
    stratum_counts: Ints
    loglik: float
    loglik_gaussian: float
    n_parameters: int
    n_parameters_gaussian: int

    @property
    def main(self) -> Pair:
        return self.stratified or self.pooled


def estimate(
    rows: Rows, used: Bools, recipe: Recipe, spread: Floats, settings: Settings
) -> Estimation:
    """Fit the cells marked `used`."""
    q, strata = len(recipe.centre), len(recipe.strata)
    k = block_size(q, len(spread))
    everyone = Problem(rows, np.where(used, 0, -1), 1, q, spread)
    _refuse_unfit(everyone, recipe, k + settings.free_count)
    pooled = _fit_pair(everyone, _gaussian(everyone, recipe), settings)
    status = counts = np.zeros(0, np.intp)
    stratified = None
    if strata:
        stratum = np.where(used & (rows.census.stratum < strata), rows.census.stratum, -1)
        each = replace(everyone, block_of_cell=stratum, blocks=strata)
        stratified, status = _fit_strata(each, settings)
        counts = each.counts
    parts = [stratified or pooled]
    loglik, gaussian = parts[0].mixture.loglik, parts[0].gaussian.loglik
    if stratified and (rest := used & (stratified.problem.block_of_cell < 0)).any():
        parts.append(pooled)
        loglik += rows.sums(rest - 1, pooled.mixture.parameters, True).loglik[0]
        gaussian += rows.sums(rest - 1, pooled.gaussian.parameters, False).loglik[0]
    size = k * sum(part.problem.blocks for part in parts)
    full_size = size + settings.free_count * len(parts)
    return Estimation(
        pooled, stratified, status, counts, float(loglik), float(gaussian), full_size, size
    )


def check_size(q: int, p: int, strata: int, classes: int) -> None:
    k = block_size(q, p)
    check_limit("coefficients and covariances", k, MAX_BLOCK_PARAMETERS)
    size = (k + classes + 1) ** 2
    check_limit("strata for a model of this size", strata, MAX_INFORMATION_ENTRIES // size)


def smallest_stratum(q: int, p: int) -> int:
    """Fewer rows than this would fit their own errors too well to show them."""
    return 2 * block_size(q, p) + 4


def _fit_pair(problem: Problem, gaussian: Summit, settings: Settings) -> Pair:
    mixture = problem.contaminated(gaussian.parameters, settings)
    gain, at = mixture.loglik - gaussian.loglik, mixture.parameters
    is_unsupported = 2 * gain < settings.free_count * np.log(problem.counts.sum())
    # At λ = 0 every rate fits alike, and at w = 0 every inflation.
    is_flat = not settings.fixed_inflation and (gain < 1e-4 or at.inflation < 1e3 * MIN_INFLATION)
    is_unclear = is_flat or (is_unsupported and at.rate > MAX_UNSUPPORTED_RATE)
    if settings.fixed_rate or mixture.collapsed.any() or not is_unclear:
        return Pair(problem, gaussian, mixture)
    held = problem.contaminated(gaussian.parameters, replace(settings, fixed_rate=True))
    return Pair(problem, gaussian, held, rate_undetermined=True)


def _fit_strata(each: Problem, settings: Settings) -> tuple[Pair | None, Ints]:
    q, p = each.q, len(each.spread)
    is_small = (each.counts < smallest_stratum(q, p)) | (each.together.min(axis=(1, 2)) < q + p + 2)
    is_collinear = _dependent(each.normal_equations[0]).any(axis=1)
    status = np.select([is_small, is_collinear], [TOO_SMALL, COLLINEAR], OWN)
    while len(own := np.flatnonzero(status == OWN)):
        problem = each
        if len(own) < each.blocks:
            block = np.full(each.blocks + 1, -1)
            block[own] = np.arange(len(own))
            problem = replace(each, block_of_cell=block[each.block_of_cell], blocks=len(own))
        gaussian = problem.gaussian()
        collapsed = gaussian.collapsed
        if not collapsed.any():
            pair = _fit_pair(problem, gaussian, settings)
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


def _refuse_unfit(problem: Problem, recipe: Recipe, parameters: int) -> None:
    names, together = list(map(quoted, recipe.responses)), problem.together[0]
    for j, name in enumerate(names):
        if not together[j, j]:
            raise InputError(f"{name} has no usable value in the rows that can be fitted.")
    for j, k in np.argwhere(together == 0):
        raise InputError(
            f"{names[j]} and {names[k]} are never observed together; model them separately."
        )
    if problem.counts[0] <= parameters:
        raise InputError(
            f"The model has {parameters} parameters but only {counted(problem.counts[0], 'row')} "
            "to fit them on; use fewer responses or covariates."
        )
    for name, gram in zip(names, problem.normal_equations[0][0], strict=True):
        if _dependent(gram):
            term = next(a for a in range(len(gram)) if _dependent(gram[: a + 1, : a + 1]))
            raise InputError(
                f"The covariates are collinear: where {name} is observed, "
                f"{quoted(recipe.design.names[term])} is constant or follows from the terms "
                "before it; take it out of the formula."
            )


def _gaussian(problem: Problem, recipe: Recipe) -> Summit:
    gaussian = problem.gaussian()
    if gaussian.collapsed.any():
        exact = np.argmin(gaussian.parameters.factor[0].diagonal() / problem.spread)
        raise InputError(
            f"{quoted(recipe.responses[exact])} follows exactly from the other columns of the "
            "formula, so it can show no errors; take it out."
        )
    return gaussian
