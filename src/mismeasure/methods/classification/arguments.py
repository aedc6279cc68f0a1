"""Checks on the seeds, vectors and matrices that users pass."""

from typing import Any

import numpy as np

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError
from mismeasure.methods.classification.scatter import is_regular


def generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed, 0))


def finite_array(option: str, values: Any, shape: tuple[int, ...], meaning: str) -> Floats:
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.shape != shape or not np.isfinite(array).all():
        size = " by ".join(map(str, shape)) + " numbers" if shape else "a number"
        raise InputError(f"{option} must be {size}, {meaning}.")
    return array


def pair(option: str, value: Any) -> Floats:
    values = [value, value] if np.isscalar(value) else value
    return finite_array(option, values, (2,), "or one for both groups")


def covariance_matrix(option: str, value: Any, p: int) -> Floats:
    matrix = finite_array(option, value, (p, p), "in the order of the variables")
    if not (is_regular(matrix) and np.allclose(matrix, matrix.T, atol=1e-9 * matrix.trace() / p)):
        raise InputError(f"{option} must be symmetric and positive definite.")
    return matrix
