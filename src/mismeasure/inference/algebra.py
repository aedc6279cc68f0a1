"""The algebra of covariances: inverse information, the delta method and numerical derivatives."""

from collections.abc import Callable

import numpy as np

from mismeasure.data.arrays import Bools, Floats


def invert_information(information: Floats, free: Bools | None = None) -> Floats:
    """The inverse over the free parameters, NaN elsewhere; all NaN if not positive definite."""
    free = np.ones(len(information), bool) if free is None else free
    covariance = np.full(information.shape, np.nan)
    block = information[free][:, free]
    if free.any() and np.isfinite(block).all() and (block.diagonal() > 0).all():
        scale = np.outer(*[np.sqrt(block.diagonal())] * 2)
        curvatures, axes = np.linalg.eigh(block / scale)
        if curvatures[0] > 1e-13:
            covariance[np.ix_(free, free)] = (axes / curvatures) @ axes.T / scale
    return covariance


def transformed(covariance: Floats, jacobian: Floats) -> Floats:
    """J V J′. A result is NaN only if it depends on a parameter whose variance is NaN."""
    unknown = np.isnan(covariance.diagonal())
    result = jacobian @ np.nan_to_num(covariance) @ jacobian.T
    affected = (jacobian[:, unknown] != 0).any(axis=1)
    result[affected] = result[:, affected] = np.nan
    return result


def central_differences(
    function: Callable[[Floats], Floats | float], theta: Floats, step: Floats | float = 1e-5
) -> Floats:
    """The Jacobian, (outputs, parameters); for a scalar function, the gradient."""
    columns = [
        (np.asarray(function(theta + move)) - function(theta - move)) / (2 * move.sum())
        for move in np.diag(np.broadcast_to(step, theta.shape))
    ]
    return np.stack(columns, axis=-1)
