import numpy as np
import pytest

from mismeasure.inference.identifiability import (
    NO_FINITE_MAXIMUM,
    Flat,
    Runaway,
    generalised_inverse,
)
from mismeasure.inference.optimise import Point, maximise

# Only θ₀ and θ₁ + 100 θ₂ enter this model.
SLOPES = np.array([[1.0, 0, 0], [1, 1, 100]])
INFORMATION = SLOPES.T @ SLOPES


def test_a_ridge_names_its_parameters_and_spares_functions_across_it():
    flat = Flat.everywhere([np.diag([1.0, 0, 0]), INFORMATION])
    assert (flat.rank, list(flat.undetermined())) == (2, [False, True, True])
    assert list(flat.undetermined(np.array([[0, 1, 100], [0, 1, 1.0]]))) == [False, True]


def test_what_is_determined_keeps_its_variance():
    covariance = generalised_inverse(INFORMATION, 1)
    np.testing.assert_allclose(SLOPES @ covariance @ SLOPES.T, np.eye(2), atol=1e-9)


def test_a_maximum_at_infinity_ends_the_search_and_is_named():
    def objective(theta):
        tail = np.exp(-theta[1])
        gradient = np.array([1 - theta[0], tail])
        return Point(-((theta[0] - 1) ** 2) / 2 - tail, gradient, np.diag([1, tail]))

    end = maximise(objective, np.zeros(2), watch=Runaway())
    assert end.convergence.status == NO_FINITE_MAXIMUM
    assert end.theta[0] == pytest.approx(1)
    assert list(Flat.at(end.information).undetermined()) == [False, True]
