"""Ordinary linear, logit, probit and Poisson fits, in coordinates that have no units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.design import refuse_aliased
from mismeasure.inference.identifiability import Runaway
from mismeasure.inference.links import link_quantile, link_values
from mismeasure.inference.optimise import Objective, Optimum, Point, maximise
from mismeasure.methods.misclassification.kernels import LINEAR, POISSON, Predictors, glm_rows


@dataclass(frozen=True)
class Basis:
    """Coordinates θ for the coefficients of a design: β = `to_original` θ."""

    centre: Floats
    rotation: Floats

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(np.zeros(size), np.eye(size))

    @classmethod
    def whitening(cls, matrix: Floats, names: Sequence[str], scale: float = 1.0) -> Self:
        """The basis in which the columns are uncorrelated, with root mean square `scale`.

        A step of 1 then means the same in every direction, whatever the user's units.
        """
        has_intercept = (matrix[:, 0] == 1).all()
        centre = np.r_[0, matrix[:, 1:].mean(axis=0)] * has_intercept
        centred = matrix - centre
        gram = centred.T @ centred / len(matrix)
        size = np.sqrt(gram.diagonal()).clip(1e-150)
        curvatures, axes = np.linalg.eigh(gram / size / size[:, None])
        if curvatures[0] < 1e-9:
            refuse_aliased(matrix, names)
        root = (axes / np.sqrt(curvatures.clip(1e-15))) @ axes.T
        return cls(centre, scale * root / size[:, None])

    @property
    def to_original(self) -> Floats:
        shifted = self.rotation.copy()
        shifted[0] -= self.centre @ self.rotation
        return shifted

    def columns(self, matrix: Floats, out: Floats | None = None) -> Floats:
        """A design in this basis: (columns, rows)."""
        return np.matmul(self.rotation.T, (matrix - self.centre).T, out=out)


@dataclass(frozen=True)
class Glm:
    """A log-likelihood, less its constant. Weights may be negative."""

    family: int
    columns: Floats  # (columns, rows), in a whitening basis
    y: Floats
    weights: Floats
    offset: Floats
    sigma: float = 1.0

    def __call__(self, theta: Floats) -> Point:
        positions = np.arange(len(theta))
        predictors = Predictors(self.columns, 0 * positions, positions)
        return predictors.sweep(self._rows_at, theta, self.weights)

    def _rows_at(self, rows: slice, eta: Floats, scores: Floats, curvatures: Floats) -> Floats:
        terms = glm_rows(self.family, eta[0], self.offset[rows], self.y[rows], self.sigma)
        logs, scores[0], curvatures[0, 0] = terms
        return np.asarray(logs)

    def terms(self, theta: Floats) -> Floats:
        """Each row's log-density, slope and curvature: (3, rows)."""
        return glm_rows(self.family, theta @ self.columns, self.offset, self.y, self.sigma)

    def take(self, rows: Ints) -> Self:
        columns, weights = self.columns.take(rows, axis=1), self.weights[rows]
        return replace(
            self, columns=columns, y=self.y[rows], weights=weights, offset=self.offset[rows]
        )

    def start(self) -> Floats:
        """The same mean in every row, as nearly as the columns allow."""
        if self.family == LINEAR:
            return np.zeros(len(self.columns))
        total = self.weights.sum()
        mean = (self.weights @ self.y + 0.5) / (total + 1)
        level = np.log(mean) if self.family == POISSON else link_quantile(self.family, mean)
        level -= self.weights @ self.offset / total
        return np.asarray(level * self.columns.mean(axis=1)).clip(-30, 30)

    def fit(self) -> Optimum:
        return climb(self, self.start())

    def residual_sd(self, theta: Floats) -> float:
        """The maximum-likelihood σ of a linear model."""
        residuals = self.y - self.offset - theta @ self.columns
        return float(np.sqrt(np.average(residuals**2, weights=self.weights)))


def climb(objective: Objective, start: Floats) -> Optimum:
    return maximise(objective, start, watch=Runaway(), max_iterations=60)


def mean_at(family: int, eta: Floats) -> Floats:
    if family == LINEAR:
        return eta
    return np.exp(eta) if family == POISSON else np.asarray(link_values(family, eta)[0])
