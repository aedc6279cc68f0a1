"""Solving an equation, and finding what it leaves undetermined."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.algebra import transformed
from mismeasure.inference.estimates import Parameter
from mismeasure.inference.identifiability import Flat, Runaway, generalised_inverse
from mismeasure.inference.optimise import Optimum, Point, maximise
from mismeasure.inference.sandwich import Influence
from mismeasure.inference.variance import Solution
from mismeasure.models.family import Equation, HasScores


def solve(equation: Equation, weights: Floats, start: Floats) -> Optimum:
    def objective(theta: Floats) -> Point | None:
        return equation(theta, weights)

    return maximise(objective, start, watch=Runaway(), max_iterations=60)


def flat_at(optimum: Optimum) -> Flat:
    return Flat.at(np.asarray(optimum.information), optimum.free)


def inverse_at(optimum: Optimum) -> Floats:
    """The inverse information, but for the flat directions; NaN for a parameter on a bound."""
    information = np.asarray(optimum.information)
    return generalised_inverse(information, flat_at(optimum).count, optimum.free)


def is_root(optimum: Optimum) -> bool:
    """Whether a search with weights of either sign ended at a proper solution."""
    is_peak = np.linalg.eigvalsh(np.asarray(optimum.information))[0] > 0
    return optimum.convergence.converged and bool(is_peak) and not flat_at(optimum).count


@dataclass(frozen=True)
class Curvature:
    """What a likelihood's covariances need, at its maximum, in the coordinates of the search."""

    jacobian: Floats  # of the values that users see
    inverse: Floats  # of the information; NaN for a coordinate on a bound
    equation: HasScores
    theta: Floats
    outside: Floats | None = None  # the part of the information that other studies give
    places: Ints | None = None  # of each row among the equation's, if equal ones are merged

    def solution(self, parameters: Iterable[Parameter], **known: Any) -> Solution:
        covariance = transformed(self.inverse, self.jacobian)
        return Solution(
            parameters=tuple(parameters),
            model_covariance=covariance,
            influence=self.influence,
            **known,
        )

    def influence(self) -> Influence:
        is_free = ~np.isnan(self.inverse.diagonal())
        bread = self.jacobian @ np.nan_to_num(self.inverse)
        scores = self.equation.by_row(self.theta)[1]
        scores[~is_free] = 0
        scores = scores if self.places is None else scores.take(self.places, axis=1)
        outside = 0.0 if self.outside is None else bread @ self.outside @ bread.T
        return Influence(scores.T, bread, outside)
