"""Least squares and instrumental variables on the reported regressor, net of the covariates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.algebra import invert_information
from mismeasure.inference.estimates import unnamed
from mismeasure.inference.sandwich import total_covariance
from mismeasure.methods.regression.instrument.cells import ROUNDING, CellMeans, moments
from mismeasure.methods.regression.instrument.rows import InstrumentRows


@dataclass(frozen=True)
class Slope:
    estimate: float
    influence: Floats  # of one unit in each row


class Regressions:
    """`x`, `y` and `dummies` hold what a regression on the covariates leaves of each."""

    def __init__(self, rows: InstrumentRows) -> None:
        self.rows = rows
        self.centre = rows.mean(rows.covariates)
        self.z = rows.covariates - self.centre
        self._inverse = self._inverse_gram(self.z)
        self.x, self.y = self.residuals(rows.x), self.residuals(rows.y)

    def coefficients(self, values: Floats) -> Floats:
        return self._inverse @ ((values.T * self.rows.weights) @ self.z).T

    def residuals(self, values: Floats) -> Floats:
        centred = values - self.rows.mean(values)
        return centred - self.z @ self.coefficients(centred) if self.z.size else centred

    @cached_property
    def dummies(self) -> Floats:
        return self.residuals(self.rows.dummies)

    @cached_property
    def instrumented(self) -> Floats:
        """The part of x that the instrument explains and the covariates do not."""
        return self._on_dummies(self.x)

    @cached_property
    def is_informative(self) -> bool:
        return bool(self.rows.mean(self.instrumented**2) > ROUNDING**2)

    @cached_property
    def naive(self) -> Slope:
        return self._slope(self.x)

    @cached_property
    def wald(self) -> Slope:
        """Two-stage least squares."""
        return self._slope(self.instrumented)

    def unexplained(self, residuals: Floats) -> Floats:
        return residuals - self._on_dummies(residuals)

    def strength(self, residuals: Floats) -> float:
        """The robust F statistic for the instrument's having no bearing on x or on y."""
        totals = (residuals * self.rows.weights) @ self.dummies
        noise = self.unexplained(residuals)
        scores = self.dummies * noise[:, None]
        precision = invert_information(total_covariance(scores, self.rows.sampling))
        if np.isnan(precision).any():  # some cells do not vary at all
            precision = self._dummy_inverse / max(float(self.rows.mean(noise**2)), 1e-300)
        return float(totals @ precision @ totals / len(totals))

    def adjusted_cells(self) -> tuple[CellMeans, Floats, Floats]:
        """Two cells for y − z′γ, with z centred; γ; and the working covariance of both.

        The lines of the closed form are those of (x, y, xy) on x̂, the fit of x on z and v. They
        are read off at the lowest and highest share of reports among the instrument's values.
        """
        rows, z, wald = self.rows, self.z, self.wald
        x, unit = rows.x, rows.unit
        gamma = self.coefficients(rows.y - rows.origin - wald.estimate * x)
        noise = self.y - wald.estimate * self.x
        by_gamma = (z * noise[:, None]) @ self._inverse
        by_gamma -= np.outer(wald.influence, self.coefficients(x))
        terms = moments(x, rows.standard - z @ gamma / unit)
        share = rows.mean(x)
        fitted = x - share - self.x + self.instrumented
        scores = fitted / rows.mean(fitted**2)
        level, slope = rows.mean(terms), (scores * rows.weights) @ terms / rows.total
        terms -= level + np.outer(fitted, slope)
        plain = CellMeans.of(rows.reweighted(rows.weights))
        ends = np.argsort(plain.reported)[[0, -1]]
        distances = plain.reported[ends] - share
        influence = []
        for distance in distances:
            shares = (1 + distance * scores) / rows.total
            weighted = shares * rows.weights
            through_gamma = np.stack([np.zeros(len(gamma)), weighted @ z, (weighted * x) @ z], -1)
            influence.append(terms * shares[:, None] - by_gamma @ through_gamma / unit)
        joint, means = np.column_stack([*influence, by_gamma]), level + np.outer(distances, slope)
        covariance, values = rows.working_covariance(joint), np.r_[means.ravel(), gamma]
        cells = CellMeans(means, covariance[:6, :6], plain.counts[ends], rows.origin, unit)
        if not rows.sampling.is_independent:
            cells = replace(cells, robust=rows.estimates(unnamed(len(values)), values, joint))
        return cells, gamma, covariance

    @cached_property
    def _dummy_inverse(self) -> Floats:
        return self._inverse_gram(self.dummies)

    def _inverse_gram(self, columns: Floats) -> Floats:
        gram = (columns.T * self.rows.weights) @ columns
        # A resample may leave a column constant.
        scale = np.outer(*[np.sqrt(gram.diagonal()) + 1e-100] * 2)
        return np.asarray(np.linalg.pinv(gram / scale, 1e-13, hermitian=True) / scale)

    def _on_dummies(self, residuals: Floats) -> Floats:
        totals = (residuals * self.rows.weights) @ self.dummies
        return np.asarray(np.dot(self.dummies, self._dummy_inverse @ totals))

    def _slope(self, instrument: Floats) -> Slope:
        weighted = instrument * self.rows.weights
        moved = weighted @ self.x
        estimate = float(weighted @ self.y / moved)
        return Slope(estimate, instrument * (self.y - estimate * self.x) / moved)
