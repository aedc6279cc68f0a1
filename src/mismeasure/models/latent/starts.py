"""Finding the highest point of the mixture likelihood, and what kind of point it is."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import logit

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import InputError
from mismeasure.data.knowledge import share
from mismeasure.inference.algebra import invert_information
from mismeasure.inference.identifiability import WEAK, Flat, Runaway, generalised_inverse
from mismeasure.inference.optimise import Optimum, maximise
from mismeasure.models.families.glm import Glm
from mismeasure.models.latent.kernel import IF_0, IF_1, LINEAR, LOG_SIGMA, TRUTH
from mismeasure.models.latent.likelihood import Mixture

# Large data is climbed on subsamples first, with so many rows of each label, checked and unchecked.
PILOT_ROWS = (2_500, 40_000)
# On all its rows, the search then ends within a thousandth of a standard error of the top.
LARGE_TOLERANCE = 1e-6
STEP_SIZE = 30.0  # a predictor with this root mean square has turned the link into a step
# Multiples of the uncorrected coefficients, of the share of 1s and of the share of 0s.
STARTS = ((1.2, 0.1, 0.1), (3, 0.5, 0.5), (1, 0, 0), (2, 0.6, 0.05), (2, 0.05, 0.6), (8, 0.8, 0.8))


@dataclass(frozen=True)
class Maximum:
    """If the supremum is a step, `optimum` is the best finite mode, where there is one."""

    optimum: Optimum
    supremum: float
    is_step: bool  # whether the likelihood is highest as all coefficients grow without limit
    is_local: bool
    everywhere: Flat  # directions that no sample of this design could determine
    here: Flat  # those, and the directions in which this sample's maximum lies at infinity
    free: Bools
    rate_error: float  # how little the data say about rates that have no validation

    def covariance(self, information: Floats | None = None) -> Floats:
        observed = np.asarray(self.optimum.information)
        flat = max(self.everywhere.count, self.here.count)
        return generalised_inverse(
            observed if information is None else information, flat, self.free
        )


def find_maximum(mixture: Mixture) -> Maximum:
    pilot, *stages = [*_pilots(mixture), mixture]
    plain = plain_fit(pilot)
    everywhere = _flat_everywhere(pilot, plain)
    if everywhere.count and stages:
        pilot, stages, plain = mixture, [], plain_fit(mixture)
        everywhere = _flat_everywhere(mixture, plain)
    is_simple = mixture.is_outcome and not any(mixture.varies)
    rate_error = _rate_error(pilot, plain) if is_simple else np.inf
    # Further starts find a higher mode only where the rates are weakly identified.
    is_easy = rate_error <= WEAK or not mixture.unknown_rates
    runs = list(islice(_climbs(pilot, plain), 1 if is_easy and stages else 0))
    for stage in stages:
        tolerance = LARGE_TOLERANCE if stage is mixture else 1.0
        runs = [_climb(stage, run.theta, tolerance) for run in runs if _is_finite(stage, run)]
    if not (runs and _is_finite(mixture, runs[0])):
        climbs = _climbs(mixture, plain_fit(mixture) if stages else plain)
        runs = list(islice(climbs, 2))
        if not (is_easy and all(_is_finite(mixture, run) for run in runs)):
            runs += climbs
    if not runs:
        raise InputError("The data are impossible under these error rates; check the rates.")
    runs.sort(key=lambda run: -run.point.value)
    best, is_step = runs[0], _is_step(mixture, runs[0])
    local = next((run for run in runs if _is_finite(mixture, run)), None) if is_step else None
    optimum = local or best
    # On a ridge, resting on a bound is an accident of the search.
    free = optimum.free | (everywhere.undetermined() & mixture.estimated)
    return Maximum(
        optimum,
        best.point.value,
        is_step,
        local is not None,
        everywhere,
        Flat.at(np.asarray(optimum.information), free),
        free,
        rate_error if is_simple else _rate_error(mixture, optimum.theta),
    )


def plain_fit(mixture: Mixture) -> Floats:
    """θ with every label taken as true."""
    theta, weights = np.zeros(mixture.size), mixture.weights
    columns = mixture.predictors.columns
    offset = mixture.offset * mixture.is_outcome
    labels = Glm(mixture.link, columns(TRUTH), mixture.label, weights, offset)
    theta[mixture.block(TRUTH)] = labels.fit().theta
    if not mixture.is_outcome:
        recorded = np.where(mixture.label == 1, columns(IF_1), columns(IF_0))
        scale = float(np.sqrt(np.mean(recorded**2)))
        outcome = Glm(mixture.family, recorded, mixture.y, weights, mixture.offset, scale)
        theta[mixture.block(IF_0)] = fitted = outcome.fit().theta
        if mixture.family == LINEAR:
            theta[mixture.block(LOG_SIGMA)] = np.log(max(outcome.residual_sd(fitted), 1e-8 * scale))
    return theta


def _pilots(mixture: Mixture) -> Iterator[Mixture]:
    """Ever larger subsamples, weighted to stand for all the rows."""
    sizes = [size for size in PILOT_ROWS if 8 * size < len(mixture.label)]
    if not sizes:
        return
    is_one, unchecked = mixture.label == 1, np.isnan(mixture.truth)
    kinds = (label & check for label in (is_one, ~is_one) for check in (unchecked, ~unchecked))
    members = [np.flatnonzero(kind) for kind in kinds if kind.any()]
    for size in sizes:
        parts = [
            rows[np.linspace(0, len(rows) - 1, min(len(rows), size), dtype=np.intp)]
            for rows in members
        ]
        lifts = [len(rows) / len(part) for rows, part in zip(members, parts, strict=True)]
        chosen = np.concatenate(parts)
        yield mixture.take(
            chosen, mixture.weights[chosen] * np.repeat(lifts, list(map(len, parts)))
        )


def _with_rates(mixture: Mixture, theta: Floats, guesses: Floats) -> Floats:
    """θ with a guess for each rate, unless something better is known."""
    theta = theta.copy()
    parts = zip(mixture.rate_positions, mixture.knowledge, mixture.varies, guesses, strict=True)
    room = 1 - sum(share(known) for known in mixture.knowledge if known is not None)
    for at, known, varies, guess in parts:
        rate = room * guess if known is None else share(known)
        if isinstance(known, tuple):
            rate = max(rate, 0.2 * room / (known[1] + 1))
        theta[at] = logit(max(rate, 0.02)) if varies else rate
    return theta


def _climbs(mixture: Mixture, plain: Floats) -> Iterator[Optimum]:
    ones = np.average(mixture.label, weights=mixture.weights)
    for steepness, of_ones, of_zeros in STARTS:
        start = _with_rates(mixture, plain, np.array([of_ones * ones, of_zeros * (1 - ones)]))
        start[mixture.block(TRUTH)] *= steepness
        with suppress(FloatingPointError):
            yield _climb(mixture, start)


def _climb(mixture: Mixture, start: Floats, tolerance: float = 1e-10) -> Optimum:
    (lower, upper), truth = mixture.bounds(), mixture.block(TRUTH)
    with np.errstate(all="ignore"):
        return maximise(
            mixture,
            start,
            lower=lower,
            upper=upper,
            tolerance=tolerance,
            max_step=lambda theta: 2 + np.abs(theta[truth]).max() / 2,
            watch=Runaway(),
        )


def _is_step(mixture: Mixture, run: Optimum) -> bool:
    """Unlike a separated group, a step leaves no coefficient determined."""
    if not mixture.is_outcome or np.linalg.norm(run.theta[mixture.block(TRUTH)]) < STEP_SIZE:
        return False
    flat = Flat.at(np.asarray(run.information), run.free)
    return not flat.count or bool(flat.undetermined(mixture.jacobian)[mixture.block(TRUTH)].all())


def _is_finite(mixture: Mixture, run: Optimum) -> bool:
    flat = Flat.at(np.asarray(run.information), run.free)
    return run.convergence.converged and not (flat.count or _is_step(mixture, run))


def _flat_everywhere(mixture: Mixture, plain: Floats) -> Flat:
    random, estimated, predictors = np.random.default_rng(0), mixture.estimated, mixture.predictors
    # No row's predictor may be pushed so far that the row stops counting.
    reach = np.ones(mixture.size)
    for slot, matrix in enumerate(predictors.matrices):
        if matrix is not None:
            columns = predictors.columns(slot)
            sizes = np.abs(columns).max(axis=1) / np.sqrt(np.mean(columns**2))
            reach[predictors.positions(slot)] = 2 / np.maximum(sizes, 2)

    def informations() -> Iterator[Floats]:
        for kept in (1, 0, 0):
            theta = plain.copy()
            theta[mixture.block(TRUTH)] *= kept
            theta += reach * random.uniform(0.3, 1, len(theta)) * random.choice([-1, 1], len(theta))
            theta = _with_rates(mixture, theta, random.uniform(0.1, 0.3, 2))
            yield mixture.expected_information(theta)[estimated][:, estimated]

    return Flat(np.eye(mixture.size)[:, estimated] @ Flat.everywhere(informations()).directions)


def _rate_error(mixture: Mixture, theta: Floats) -> float:
    """The largest standard error at θ of a rate that has no validation; 0 if there is none."""
    if not mixture.unknown_rates:
        return 0.0
    if mixture.is_outcome and not any(mixture.varies):
        theta = _with_rates(mixture, theta, np.zeros(2))
    covariance = invert_information(mixture.expected_information(theta), mixture.estimated)
    rates, positions = mixture.typical_rates(theta), mixture.rate_positions
    # A logit far below 0 says little, however small its error looks on the scale of the rate.
    slopes = np.where(mixture.varies, np.maximum(rates * (1 - rates), 0.1), 1)
    errors = (slopes * np.sqrt(covariance.diagonal()[positions]))[
        np.isin(positions, mixture.unknown_rates)
    ]
    return float(np.nan_to_num(errors, nan=np.inf).max())
