"""Finding the highest point of the latent-class likelihood, and what kind of point it is."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
from scipy.special import logit

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError
from mismeasure.data.knowledge import share
from mismeasure.inference.algebra import invert_information
from mismeasure.inference.basis import Basis
from mismeasure.inference.identifiability import WEAK, Flat, Runaway
from mismeasure.inference.optimise import Optimum, maximise
from mismeasure.models.families.glm import LINEAR, GlmEquation
from mismeasure.models.latent.kernel import IF_0, IF_1, LOG_SIGMA, TRUTH
from mismeasure.models.latent.likelihood import LatentClass
from mismeasure.models.latent.optimum import LatentOptimum
from mismeasure.models.solve import flat_at, solve

# Large data is first searched in subsamples of so many rows of each label, checked and unchecked.
PILOT_ROWS = (2_500, 40_000)
# On all its rows, the search then ends within a thousandth of a standard error of the top.
LARGE_TOLERANCE = 1e-6
STEP_SIZE = 30.0  # a predictor with this root mean square has turned the link into a step
# Multiples of the uncorrected coefficients, of the share of 1s and of the share of 0s.
STARTS = ((1.2, 0.1, 0.1), (3, 0.5, 0.5), (1, 0, 0), (2, 0.6, 0.05), (2, 0.05, 0.6), (8, 0.8, 0.8))


def solve_latent(likelihood: LatentClass) -> LatentOptimum:
    pilot, *stages = [*_pilots(likelihood), likelihood]
    plain = plain_fit(pilot)
    everywhere = _flat_everywhere(pilot, plain)
    if everywhere.count and stages:
        pilot, stages, plain = likelihood, [], plain_fit(likelihood)
        everywhere = _flat_everywhere(likelihood, plain)
    is_simple = likelihood.is_outcome and not any(likelihood.varies)
    rate_error = _rate_error(pilot, plain) if is_simple else np.inf
    # Further starts find a higher mode only where the rates are weakly identified.
    is_easy = rate_error <= WEAK or not likelihood.unknown_rates
    runs = list(islice(_searches(pilot, plain), 1)) if is_easy and stages else []
    for stage in stages:
        tolerance = LARGE_TOLERANCE if stage is likelihood else 1.0
        runs = [_search(stage, run.theta, tolerance) for run in runs if _is_finite(stage, run)]
    if not (runs and _is_finite(likelihood, runs[0])):
        searches = _searches(likelihood, plain_fit(likelihood) if stages else plain)
        runs = list(islice(searches, 2))
        if not (is_easy and all(_is_finite(likelihood, run) for run in runs)):
            runs += searches
    if not runs:
        raise InputError("The data are impossible under these error rates; check the rates.")
    runs.sort(key=lambda run: -run.point.value)
    best, is_step = runs[0], _is_step(likelihood, runs[0])
    local = next((run for run in runs if _is_finite(likelihood, run)), None) if is_step else None
    optimum = local or best
    # On a ridge, resting on a bound is an accident of the search.
    free = optimum.free | (everywhere.undetermined() & likelihood.estimated)
    return LatentOptimum(
        likelihood,
        optimum,
        best.point.value,
        is_step,
        local is not None,
        everywhere,
        Flat.at(np.asarray(optimum.information), free),
        free,
        rate_error if is_simple else _rate_error(likelihood, optimum.theta),
    )


def plain_fit(likelihood: LatentClass) -> Floats:
    """θ with every label taken as true."""
    theta, weights = np.zeros(likelihood.size), likelihood.weights

    def fit(slot: int, equation: GlmEquation) -> None:
        theta[likelihood.block(slot)] = solve(equation, weights, equation.start(weights)).theta

    columns, label = likelihood.predictors.columns(TRUTH), likelihood.label
    offset = likelihood.offset if likelihood.is_outcome else np.zeros(len(label))
    fit(TRUTH, GlmEquation(likelihood.link, columns.T, Basis.identity(len(columns)), label, offset))
    if not likelihood.is_outcome:
        columns = np.where(label == 1, *map(likelihood.predictors.columns, (IF_1, IF_0)))
        unit, basis = float(np.sqrt(np.mean(columns**2))), Basis.identity(len(columns))
        outcome = GlmEquation(
            likelihood.family, columns.T, basis, likelihood.y, likelihood.offset, unit
        )
        fit(IF_0, outcome)
        if likelihood.family == LINEAR:
            sigma = outcome.residual_sd(theta[likelihood.block(IF_0)], weights)
            theta[likelihood.block(LOG_SIGMA)] = np.log(max(sigma, 1e-8 * unit))
    return theta


def _pilots(likelihood: LatentClass) -> Iterator[LatentClass]:
    """Ever larger subsamples, weighted to stand for all the rows."""
    sizes = [size for size in PILOT_ROWS if 8 * size < len(likelihood.label)]
    if not sizes:
        return
    is_one, unchecked = likelihood.label == 1, np.isnan(likelihood.truth)
    kinds = (label & check for label in (is_one, ~is_one) for check in (unchecked, ~unchecked))
    members = [np.flatnonzero(kind) for kind in kinds if kind.any()]
    for size in sizes:
        parts = [
            rows[np.linspace(0, len(rows) - 1, min(len(rows), size), dtype=np.intp)]
            for rows in members
        ]
        raised = [len(rows) / len(part) for rows, part in zip(members, parts, strict=True)]
        chosen = np.concatenate(parts)
        weights = likelihood.weights[chosen] * np.repeat(raised, list(map(len, parts)))
        yield likelihood.take(chosen, weights)


def _with_rates(likelihood: LatentClass, theta: Floats, guesses: Floats) -> Floats:
    """θ with a guess for each rate, unless something better is known."""
    theta = theta.copy()
    parts = zip(
        likelihood.rate_positions, likelihood.knowledge, likelihood.varies, guesses, strict=True
    )
    room = 1 - sum(share(known) for known in likelihood.knowledge if known is not None)
    for at, known, varies, guess in parts:
        rate = room * guess if known is None else share(known)
        if isinstance(known, tuple):
            rate = max(rate, 0.2 * room / (known[1] + 1))
        theta[at] = logit(max(rate, 0.02)) if varies else rate
    return theta


def _searches(likelihood: LatentClass, plain: Floats) -> Iterator[Optimum]:
    ones = np.average(likelihood.label, weights=likelihood.weights)
    for steepness, of_ones, of_zeros in STARTS:
        start = _with_rates(likelihood, plain, np.array([of_ones * ones, of_zeros * (1 - ones)]))
        start[likelihood.block(TRUTH)] *= steepness
        with suppress(FloatingPointError):
            yield _search(likelihood, start)


def _search(likelihood: LatentClass, start: Floats, tolerance: float = 1e-10) -> Optimum:
    (lower, upper), truth = likelihood.bounds(), likelihood.block(TRUTH)
    with np.errstate(all="ignore"):
        return maximise(
            likelihood,
            start,
            lower=lower,
            upper=upper,
            tolerance=tolerance,
            max_step=lambda theta: 2 + np.abs(theta[truth]).max() / 2,
            watch=Runaway(),
        )


def _is_step(likelihood: LatentClass, run: Optimum) -> bool:
    """Unlike a separated group, a step leaves no coefficient determined."""
    if not likelihood.is_outcome or np.linalg.norm(run.theta[likelihood.block(TRUTH)]) < STEP_SIZE:
        return False
    flat = flat_at(run)
    undetermined = flat.undetermined(likelihood.jacobian)[likelihood.block(TRUTH)]
    return not flat.count or bool(undetermined.all())


def _is_finite(likelihood: LatentClass, run: Optimum) -> bool:
    flat = flat_at(run)
    return run.convergence.converged and not (flat.count or _is_step(likelihood, run))


def _flat_everywhere(likelihood: LatentClass, plain: Floats) -> Flat:
    random = np.random.default_rng(0)
    estimated = likelihood.estimated
    predictors = likelihood.predictors
    # No row's predictor may be pushed so far that the row stops counting.
    reach = np.ones(likelihood.size)
    for slot, matrix in enumerate(predictors.matrices):
        if matrix is not None:
            columns = predictors.columns(slot)
            sizes = np.abs(columns).max(axis=1) / np.sqrt(np.mean(columns**2))
            reach[predictors.positions(slot)] = 2 / np.maximum(sizes, 2)

    def informations() -> Iterator[Floats]:
        for kept in (1, 0, 0):
            theta = plain.copy()
            theta[likelihood.block(TRUTH)] *= kept
            theta += reach * random.uniform(0.3, 1, len(theta)) * random.choice([-1, 1], len(theta))
            theta = _with_rates(likelihood, theta, random.uniform(0.1, 0.3, 2))
            yield likelihood.expected_information(theta)[estimated][:, estimated]

    return Flat(np.eye(likelihood.size)[:, estimated] @ Flat.everywhere(informations()).directions)


def _rate_error(likelihood: LatentClass, theta: Floats) -> float:
    """The largest standard error at θ of a rate that has no validation; 0 if there is none."""
    if not likelihood.unknown_rates:
        return 0.0
    if likelihood.is_outcome and not any(likelihood.varies):
        theta = _with_rates(likelihood, theta, np.zeros(2))
    covariance = invert_information(likelihood.expected_information(theta), likelihood.estimated)
    rates, positions = likelihood.typical_rates(theta), likelihood.rate_positions
    # A logit far below 0 says little, however small its error looks on the scale of the rate.
    slopes = np.where(likelihood.varies, np.maximum(rates * (1 - rates), 0.1), 1)
    errors = np.nan_to_num(slopes * np.sqrt(covariance.diagonal()[positions]), nan=np.inf)
    return float(errors[np.isin(positions, likelihood.unknown_rates)].max())
