"""Estimates in the user's units: uncorrected, and by maximum likelihood with profile limits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import InputError
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.inference.algebra import transformed
from mismeasure.inference.identifiability import Flat, generalised_inverse, without
from mismeasure.inference.intervals import critical_value, profile_interval, wald_interval
from mismeasure.inference.optimise import Optimum, Point
from mismeasure.inference.sandwich import sandwich
from mismeasure.methods.regression.frame import Sample
from mismeasure.models.latent.kernel import LINEAR
from mismeasure.models.latent.likelihood import Mixture, mixture_of
from mismeasure.models.latent.starts import Maximum, find_maximum

BOUNDARY_STEP = 0.01  # stands in for the standard error of a rate at 0


@dataclass(frozen=True)
class Estimate:
    values: Floats
    covariance: Floats
    degrees: Floats  # of freedom of each variance

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def wald(self, level: float) -> Floats:
        return np.array(wald_interval(self.values, self.errors, level, self.degrees))

    def table(self) -> Floats:
        """Estimate, standard error and 95% limits: (parameters, 4)."""
        return np.column_stack([self.values, self.errors, *self.wald(0.95)])

    def without(self, undetermined: Bools) -> "Estimate":
        return Estimate(*without(undetermined, self.values, self.covariance), self.degrees)


def naive_estimate(sample: Sample, is_robust: bool) -> Estimate:
    """The ordinary fit, with every label taken as true."""
    glm, to_original = sample.glm(), sample.basis.to_original
    fit = glm.fit()
    information = np.asarray(fit.information)
    flat = Flat.at(information)
    bread = to_original @ generalised_inverse(information, flat.count)
    covariance, degrees = bread @ to_original.T, np.full(len(bread), np.inf)
    if is_robust:
        covariance, degrees = sandwich(bread, glm.columns * glm.terms(fit.theta)[1], sample)
    elif glm.family == LINEAR:
        size = sample.weights.sum()
        degrees[:] = max(size - len(bread), 1)
        covariance *= (glm.residual_sd(fit.theta) / glm.sigma) ** 2 * size / degrees[0]
    estimate = Estimate(to_original @ fit.theta, covariance, degrees)
    return estimate.without(flat.undetermined(to_original))


class Likelihood:
    """The maximum-likelihood fit to a sample. `kind` is observed, expected or robust."""

    def __init__(self, sample: Sample, kind: str = "observed") -> None:
        self.sample, self.kind = sample, kind
        self.mixture: Mixture = mixture_of(sample)
        if kind == "expected" and (sample.model.error.truth or not sample.model.is_outcome):
            raise InputError("The expected information is for an outcome without checked rows.")
        self.maximum: Maximum = find_maximum(self.mixture)
        self.theta = self.maximum.optimum.theta
        self.loglik = self.maximum.optimum.point.value + self.mixture.constant()

    @property
    def unidentified(self) -> Bools:
        return self.maximum.everywhere.undetermined(self.mixture.jacobian)

    @property
    def infinite(self) -> Bools:
        """The parameters that have no finite estimate, though the design could determine them."""
        maximum = self.maximum
        if maximum.is_step and not maximum.is_local:
            return ~self.unidentified
        found = maximum.here.undetermined(self.mixture.jacobian) & ~self.unidentified
        return found & (maximum.here.count > maximum.everywhere.count)

    @property
    def at_boundary(self) -> Bools:
        on_bound = (self.mixture.jacobian[:, ~self.maximum.free] != 0).any(axis=1)
        return np.asarray(on_bound & ~np.isnan(self.estimate.values))

    @property
    def is_rate(self) -> Bools:
        return np.isin(self.mixture.names, RATE_NAMES)

    @property
    def rates(self) -> Floats:
        """Both rates, known ones too; at the mean covariates if they vary."""
        mixture, maximum = self.mixture, self.maximum
        unknown = maximum.everywhere.undetermined() | (maximum.is_step and not maximum.is_local)
        unknown = (unknown & mixture.estimated)[mixture.rate_positions]
        return np.where(unknown, np.nan, mixture.typical_rates(self.theta))

    @cached_property
    def estimate(self) -> Estimate:
        mixture, jacobian = self.mixture, self.mixture.jacobian
        expected = mixture.expected_information(self.theta) if self.kind == "expected" else None
        inverse = self.maximum.covariance(expected)
        covariance, degrees = transformed(inverse, jacobian), np.full(len(jacobian), np.inf)
        if self.kind == "robust":
            bread = jacobian @ np.nan_to_num(inverse)
            scores = mixture.by_row(self.theta)[1]
            scores[~self.maximum.free] = 0
            robust, degrees = sandwich(bread, scores, self.sample)
            robust += bread @ np.asarray(mixture.counts(self.theta).information) @ bread.T
            covariance = np.where(np.isnan(covariance), np.nan, robust)
        estimate = Estimate(jacobian @ self.theta, covariance, degrees)
        return estimate.without(self.unidentified | self.infinite)

    def profile(self, index: int, level: float) -> tuple[float, float]:
        """One reported parameter's limits. The search needs it to be one of the coordinates."""
        mixture, optimum = self.mixture, self.maximum.optimum
        contrast, scale = mixture.jacobian[index], self._design_effect(index, level)
        at, forward = int(np.abs(contrast).argmax()), np.eye(mixture.size)
        forward[at] = contrast
        back = np.linalg.inv(forward)

        def turned(point: Point) -> Point:
            information = back.T @ np.asarray(point.information) @ back
            return Point(point.value / scale, point.gradient @ back / scale, information / scale)

        def objective(phi: Floats) -> Point | None:
            point = mixture(back @ phi)
            return point and turned(point)

        top: Optimum = replace(optimum, theta=forward @ optimum.theta, point=turned(optimum.point))
        error, (lower, upper) = self.estimate.errors[index], mixture.bounds()
        step = error if error > 0 else BOUNDARY_STEP
        with np.errstate(all="ignore"):
            return profile_interval(objective, top, at, step, level, lower=lower, upper=upper)

    def _design_effect(self, index: int, level: float) -> float:
        """What divides the log-likelihood, so that near its top it gives the sandwich's limits."""
        if self.kind != "robust":
            return 1.0
        model_based = transformed(self.maximum.covariance(), self.mixture.jacobian).diagonal()
        margins = self.estimate.wald(level)[1] - self.estimate.values
        ratios = (margins / critical_value(level)) ** 2 / model_based
        known = ratios[ratios > 0]
        return float(ratios[index] if ratios[index] > 0 else known.mean() if len(known) else 1)
