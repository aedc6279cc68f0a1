"""Ordinary linear, logit, probit and Poisson fits, in coordinates that have no units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.formula.design import refuse_aliased
from mismeasure.inference.identifiability import Runaway
from mismeasure.inference.links import link_quantile, link_values
from mismeasure.inference.optimise import Objective, Optimum, Point, maximise
from mismeasure.models.latent.kernel import LINEAR, POISSON, Terms, glm_rows
from mismeasure.models.predictors import Predictors

WHITENED_ROWS = 4_096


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
        # Some rows do, unless they miss a rare level.
        for part in (matrix[:: 1 + len(matrix) // WHITENED_ROWS], matrix):
            centre = np.r_[0, part[:, 1:].mean(axis=0)] * (matrix[:, 0] == 1).all()
            centred = part - centre
            gram = centred.T @ centred / len(part)
            size = np.sqrt(gram.diagonal()).clip(1e-150)
            curvatures, axes = np.linalg.eigh(gram / size / size[:, None])
            if curvatures[0] > 1e-9:
                break
        else:
            refuse_aliased(matrix, names)
        root = (axes / np.sqrt(curvatures.clip(1e-15))) @ axes.T
        return cls(centre, scale * root / size[:, None])

    @property
    def to_original(self) -> Floats:
        shifted = self.rotation.copy()
        shifted[0] -= self.centre @ self.rotation
        return shifted

    def columns(self, matrix: Floats) -> Floats:
        """A design in this basis: (columns, rows)."""
        return self.rotation.T @ np.subtract(matrix.T, self.centre[:, None], order="C")


@dataclass(frozen=True)
class Glm:
    """A log-likelihood, less its constant."""

    family: int
    columns: Floats  # (columns, rows), in a whitening basis
    y: Floats
    weights: Floats
    offset: Floats
    sigma: float = 1.0

    def __call__(self, theta: Floats) -> Point:
        size = len(theta)
        predictors = Predictors((self.columns.T,), (np.zeros(size),), np.eye(size))
        return predictors.sweep(self._rows_at, theta, self.weights)

    def _rows_at(self, rows: slice, eta: list[Floats], s: Floats, h: Floats) -> Floats:
        logs, s[0], h[0, 0] = glm_rows(
            self.family, eta[0] + self.offset[rows], self.y[rows], self.sigma
        )
        return logs

    def terms(self, theta: Floats) -> Terms:
        return glm_rows(self.family, theta @ self.columns + self.offset, self.y, self.sigma)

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
