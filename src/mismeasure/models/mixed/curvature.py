"""The covariance of the estimates, and the directions in which they have none."""

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.algebra import central_differences, score_spread
from mismeasure.inference.identifiability import Flat, generalised_inverse
from mismeasure.inference.optimise import Optimum
from mismeasure.models.mixed.likelihood import Likelihood

DIFFERENCE_STEP = 1e-6
USUAL_REACH = 30  # standard deviations, beyond which a column's extremes count as rare


def covariance_at(
    likelihood: Likelihood, optimum: Optimum, start: Floats
) -> tuple[Floats, Flat, bool]:
    """The covariance; the flat directions; and whether they are flat everywhere."""
    theta, free, sample = optimum.theta, optimum.free, likelihood.sample
    # A step in a rare dummy moves its few rows far, and flatness is judged by those rows.
    units, reach = np.ones(len(theta)), np.abs(sample.columns.location).max(axis=0)
    units[sample.columns.spans[1]] = np.maximum(reach / USUAL_REACH, 1)
    scale, structural = np.outer(units, units), _flat_everywhere(likelihood, theta, start)
    information = _information(likelihood, theta, free) / scale
    flat = Flat.at(information, free)
    if flat.count or structural.count:
        information = _information(likelihood, theta, free, central=True) / scale
        flat = Flat(np.linalg.qr(Flat.at(information, free).directions / units[:, None])[0])
    left_out = flat.count
    if is_structural := 0 < structural.count >= flat.count:
        # A rate that rests on its bound has already taken one flat direction away.
        flat, left_out = structural, structural.count - (structural.undetermined() & ~free).sum()
    covariance = generalised_inverse(information, max(left_out, 0), free) / scale
    if sample.clusters is not None:
        spread = _spread(likelihood, theta, likelihood.scores(theta, None)[0], sample.clusters)
        bread = np.nan_to_num(covariance)
        covariance = np.where(np.isnan(covariance), np.nan, bread @ spread @ bread)
    return covariance, flat, is_structural


def _information(
    likelihood: Likelihood, theta: Floats, free: Bools, central: bool = False
) -> Floats:
    """Minus the Hessian, by differences of the exact gradient."""
    held = likelihood.sample.columns.meeting(theta)

    def gradient(part: Floats) -> Floats:
        moved = theta.copy()
        moved[free] = part
        point = likelihood(moved, held)
        return np.full(len(part), np.nan) if point is None else point.gradient[free]

    if central:
        hessian = central_differences(gradient, theta[free])
    else:
        base, moves = gradient(theta[free]), DIFFERENCE_STEP * np.eye(free.sum())
        hessian = (
            np.array([gradient(theta[free] + move) - base for move in moves]) / DIFFERENCE_STEP
        )
    information = np.zeros((len(theta),) * 2)
    information[np.ix_(free, free)] = -(hessian + hessian.T) / 2
    return np.nan_to_num(information)


def _spread(
    likelihood: Likelihood, theta: Floats, scores: Floats, clusters: Ints | None = None
) -> Floats:
    """The variance of the total score, that of outside studies included."""
    spread, rates = score_spread(scores.T, clusters), likelihood.rates
    spread[rates, rates] += likelihood.sample.recording.evidence(theta[rates])[2]
    return spread


def _flat_everywhere(likelihood: Likelihood, theta: Floats, start: Floats) -> Flat:
    """Beyond aliased columns, this takes scale effects, or errors that are not pinned down."""
    sample, rates = likelihood.sample, likelihood.rates
    is_invertible = (
        np.linalg.svd(sample.recording.matrix(theta[rates]), compute_uv=False)[-1] > 1e-6
    )
    if is_invertible and not (sample.recording.is_unvalidated or sample.columns.scale.size):
        return Flat(np.empty((len(theta), 0)))
    # A point with nothing special about it: no effect is 0, and no rate is on its bound.
    generic, effects = start.copy(), np.arange(sample.categories - 1, likelihood.random.start)
    generic[effects] += 0.02 * np.cos(effects)
    generic[sample.columns.spans[1]] += 0.5 / np.sqrt(1 + sample.columns.location.shape[1])
    generic[rates] = generic[rates].clip(1e-3)
    point = likelihood(generic)
    scores = likelihood.scores(generic, point.extra if point else None)[0]
    spread = _spread(likelihood, generic, scores / np.sqrt(sample.weights))
    spread[likelihood.random, likelihood.random] = np.eye(len(likelihood.entries[0]))
    return Flat.everywhere([spread])
