"""Linear, logit, probit and Poisson models."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.formula.design import Design
from mismeasure.data.frame import ModelFrame
from mismeasure.inference.basis import Basis
from mismeasure.inference.compiled import in_place
from mismeasure.inference.estimates import Parameter
from mismeasure.inference.links import LOGIT, link_quantile, link_values
from mismeasure.inference.optimise import Point
from mismeasure.inference.variance import Solution
from mismeasure.models.family import coefficients
from mismeasure.models.predictors import Predictors
from mismeasure.models.solve import Curvature, flat_at, inverse_at, solve

# The first two share their codes with the links.
FAMILIES = ("logit", "probit", "linear", "poisson")
LINEAR, POISSON = 2, 3
# A log-density less its constant, its slope in η, and minus its curvature.
Terms: TypeAlias = tuple[Floats, Floats, Floats]


@dataclass(frozen=True)
class GlmEquation:
    """The log-likelihood, less its constant. A linear model's σ is fixed, and only sets units."""

    family: int
    matrix: Floats
    basis: Basis
    y: Floats
    offset: Floats
    sigma: float = 1.0

    def __call__(self, theta: Floats, weights: Floats) -> Point:
        return self._predictors.sweep(self._rows_at, theta, weights)

    def by_row(self, theta: Floats) -> tuple[Floats, Floats]:
        return self._predictors.by_row(self._rows_at, theta)

    def take(self, rows: Ints | slice) -> Self:
        matrix = self.matrix[rows] if isinstance(rows, slice) else self.matrix.take(rows, axis=0)
        return replace(self, matrix=matrix, y=self.y[rows], offset=self.offset[rows])

    def start(self, weights: Floats) -> Floats:
        """The same mean in every row, as nearly as the columns allow."""
        if self.family == LINEAR:
            return np.zeros(self.matrix.shape[1])
        shares = weights / weights.sum()
        mean = (weights @ self.y + 0.5) / (weights.sum() + 1)
        level = np.log(mean) if self.family == POISSON else link_quantile(self.family, mean)
        column_means = (shares @ self.matrix - self.basis.centre) @ self.basis.rotation
        return np.asarray((level - shares @ self.offset) * column_means).clip(-30, 30)

    def eta(self, theta: Floats) -> Floats:
        coefficients = self.basis.rotation @ theta
        return np.asarray(
            self.matrix @ coefficients - self.basis.centre @ coefficients + self.offset
        )

    def residual_sd(self, theta: Floats, weights: Floats) -> float:
        """The maximum-likelihood σ of a linear model."""
        return float(np.sqrt(np.average((self.y - self.eta(theta)) ** 2, weights=weights)))

    def solution(self, weights: Floats, parameters: Iterable[Parameter]) -> Solution:
        """The ordinary fit."""
        optimum, to_original = solve(self, weights, self.start(weights)), self.basis.to_original
        inverse, theta = inverse_at(optimum), optimum.theta
        solution = Curvature(to_original, inverse, self, theta).solution(
            parameters,
            values=to_original @ theta,
            undetermined=flat_at(optimum).undetermined(to_original),
            loglik=optimum.point.value,
        )
        if self.family != LINEAR:
            return solution
        df = max(weights.sum() - len(theta), 1)
        dispersion = (self.residual_sd(theta, weights) / self.sigma) ** 2 * weights.sum() / df
        return replace(
            solution, model_covariance=dispersion * solution.model_covariance, model_df=df
        )

    @property
    def _predictors(self) -> Predictors:
        return Predictors((self.matrix,), (self.basis.centre,), self.basis.rotation)

    def _rows_at(self, rows: slice, eta: list[Floats], s: Floats, h: Floats) -> Floats:
        terms = glm_rows(self.family, eta[0] + self.offset[rows], self.y[rows], self.sigma)
        logs, s[0], h[0, 0] = terms
        return logs


@dataclass(frozen=True)
class Glm:
    name: str
    design: Design

    @property
    def code(self) -> int:
        return FAMILIES.index(self.name)

    @property
    def is_binary(self) -> bool:
        return self.code < LINEAR

    @property
    def parameters(self) -> list[Parameter]:
        return coefficients(self.design)

    def equation(self, frame: ModelFrame, outcome: Floats) -> GlmEquation:
        matrix, names = frame.matrices["location"], self.design.names
        unit = float(np.std(outcome - frame.offset)) or 1.0 if self.code == LINEAR else 1.0
        basis = Basis.of_design(matrix, names, unit)
        return GlmEquation(self.code, matrix, basis, outcome, frame.offset, unit)

    def mean(self, values: Floats, frame: ModelFrame) -> Floats:
        """NaN in a row that needs a coefficient that is NaN."""
        matrix = frame.matrices["location"]
        eta = matrix @ np.nan_to_num(values) + frame.offset
        eta[(matrix[:, np.isnan(values)] != 0).any(axis=1)] = np.nan
        if self.is_binary:
            return link_values(self.code, eta)[:1].T
        return np.asarray(np.exp(eta) if self.code == POISSON else eta)[:, None]


def link_rows(link: int, eta: Floats) -> Floats:
    """A probability, its complement and two derivatives: (4, rows)."""
    if link != LOGIT:
        return link_values(link, eta)[:4]
    # NumPy's exp takes several rows at once, which a kernel's cannot.
    values = np.empty((4, len(eta)))
    _logistic(np.exp(eta.clip(-700, 700)), values)
    return values


@in_place
def _logistic(odds: Floats, values: Floats) -> None:
    for i in range(len(odds)):
        q = 1 / (1 + odds[i])
        p = odds[i] / (1 + odds[i])
        values[0, i], values[1, i], values[2, i], values[3, i] = p, q, p * q, p * q * (q - p)


def glm_rows(family: int, eta: Floats, y: Floats, sigma: float) -> Terms:
    """A binary y may be any number: the terms are linear in it."""
    if family == LINEAR:
        e = (y - eta) / sigma
        return -0.5 * e * e, e / sigma, np.full(len(e), 1 / sigma**2)
    if family == POISSON:
        mean = np.exp(eta)
        return y * eta - mean, y - mean, mean
    p, q, f, bend = link_rows(family, eta)
    if family == LOGIT:
        return y * eta - eta.clip(0, np.inf) + np.log(np.maximum(p, q)), y - p, f
    p, q, n = np.maximum(p, 1e-300), np.maximum(q, 1e-300), 1 - y
    up, down = f / p, f / q
    curvature = y * (up * up - bend / p) + n * (down * down + bend / q)
    return y * np.log(p) + n * np.log(q), y * up - n * down, curvature
