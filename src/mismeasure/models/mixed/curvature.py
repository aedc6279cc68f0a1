"""The information of a cumulative model, and the directions in which it is flat."""

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.identifiability import Flat, generalised_inverse
from mismeasure.inference.optimise import Optimum
from mismeasure.models.mixed.likelihood import CumulativeLikelihood

DIFFERENCE_STEP = 1e-6
USUAL_REACH = 30  # standard deviations, beyond which a column's extremes count as rare


def inverse_information(
    likelihood: CumulativeLikelihood, optimum: Optimum, start: Floats
) -> tuple[Floats, Flat, bool]:
    """The inverse; the flat directions; and whether they are flat everywhere."""
    theta, free, rows = optimum.theta, optimum.free, likelihood.rows
    # A step in a rare dummy moves its few rows far, and flatness is judged by those rows.
    units, reach = np.ones(len(theta)), np.abs(rows.designs.location).max(axis=0)
    units[rows.designs.spans[1]] = np.maximum(reach / USUAL_REACH, 1)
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
    return generalised_inverse(information, max(left_out, 0), free) / scale, flat, is_structural


def _information(
    likelihood: CumulativeLikelihood, theta: Floats, free: Bools, central: bool = False
) -> Floats:
    """Minus the Hessian, by differences of the exact gradient."""
    held = likelihood.rows.designs.meeting(theta)

    def gradient(part: Floats) -> Floats:
        moved = theta.copy()
        moved[free] = part
        point = likelihood(moved, held=held)
        return np.full(len(part), np.nan) if point is None else point.gradient[free]

    if central:
        hessian = central_differences(gradient, theta[free])
    else:
        base, moves = gradient(theta[free]), DIFFERENCE_STEP * np.eye(free.sum())
        changes = [gradient(theta[free] + move) - base for move in moves]
        hessian = np.array(changes) / DIFFERENCE_STEP
    information = np.zeros((len(theta),) * 2)
    information[np.ix_(free, free)] = -(hessian + hessian.T) / 2
    return np.nan_to_num(information)


def _flat_everywhere(likelihood: CumulativeLikelihood, theta: Floats, start: Floats) -> Flat:
    """Beyond aliased columns, this takes scale effects, or errors that are not pinned down."""
    rows, rates = likelihood.rows, likelihood.rates
    matrix = rows.error_model.matrix(theta[rates])
    is_invertible = np.linalg.svd(matrix, compute_uv=False)[-1] > 1e-6
    if is_invertible and not (rows.error_model.is_unvalidated or rows.designs.scale.size):
        return Flat(np.empty((len(theta), 0)))
    # A point with nothing special about it: no effect is 0, and no rate is on its bound.
    generic, effects = start.copy(), np.arange(rows.categories - 1, likelihood.random.start)
    generic[effects] += 0.02 * np.cos(effects)
    generic[rows.designs.spans[1]] += 0.5 / np.sqrt(1 + rows.designs.location.shape[1])
    generic[rates] = generic[rates].clip(1e-3)
    point = likelihood(generic)
    scores = likelihood.scores(generic, point.extra if point else None)[0]
    spread = (scores / rows.weights) @ scores.T + likelihood.outside_information(generic)
    spread[likelihood.random, likelihood.random] = np.eye(len(likelihood.entries[0]))
    return Flat.everywhere([spread])
