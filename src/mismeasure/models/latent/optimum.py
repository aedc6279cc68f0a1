"""The highest point of a latent-class likelihood, and what it leaves undetermined."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.inference.identifiability import NO_FINITE_MAXIMUM, Flat, generalised_inverse
from mismeasure.inference.optimise import Optimum, Point
from mismeasure.inference.profile import HeldSearch, Profile
from mismeasure.inference.variance import Solution
from mismeasure.models.latent.likelihood import LatentClass
from mismeasure.models.solve import Curvature

BOUNDARY_STEP = 0.01  # stands in for the standard error of a rate at 0


@dataclass(frozen=True)
class LatentOptimum:
    """If the supremum is a step, `optimum` is the best finite mode, where there is one."""

    likelihood: LatentClass
    optimum: Optimum
    supremum: float
    is_step: bool  # whether the likelihood is highest as all coefficients grow without limit
    is_local: bool
    everywhere: Flat  # directions that no sample of this design could determine
    here: Flat  # those, and the directions in which this sample's maximum lies at infinity
    free: Bools
    rate_error: float  # how little the data say about rates that have no validation

    @property
    def unidentified(self) -> Bools:
        return self.everywhere.undetermined(self.likelihood.jacobian)

    @property
    def infinite(self) -> Bools:
        """The parameters that have no finite estimate, though the design could determine them."""
        if self.is_step and not self.is_local:
            return ~self.unidentified
        found = self.here.undetermined(self.likelihood.jacobian) & ~self.unidentified
        return found & (self.here.count > self.everywhere.count)

    @property
    def at_boundary(self) -> Bools:
        on_bound = (self.likelihood.jacobian[:, ~self.free] != 0).any(axis=1)
        return np.asarray(on_bound & ~self.unidentified & ~self.infinite)

    @property
    def rates(self) -> Floats:
        """Both rates, known ones too; at the mean covariates if they vary."""
        likelihood = self.likelihood
        unknown = self.everywhere.undetermined() | (self.is_step and not self.is_local)
        unknown = (unknown & likelihood.estimated)[likelihood.rate_positions]
        return np.where(unknown, np.nan, likelihood.typical_rates(self.optimum.theta))

    def solution(self, expected: bool = False) -> Solution:
        """With the observed information, or the `expected`."""
        likelihood = self.likelihood
        theta = self.optimum.theta
        convergence = self.optimum.convergence
        information = self.optimum.information
        if expected:
            information = likelihood.expected_information(theta)
        n_flat = max(self.everywhere.count, self.here.count)
        curvature = Curvature(
            likelihood.jacobian,
            generalised_inverse(np.asarray(information), n_flat, self.free),
            likelihood,
            theta,
            likelihood.outside_information(theta),
        )
        if self.is_step or self.infinite.any():
            convergence = replace(convergence, status=NO_FINITE_MAXIMUM)
        elif convergence.status == NO_FINITE_MAXIMUM:  # it was moving along a ridge
            convergence = replace(convergence, status="converged")
        return curvature.solution(
            likelihood.parameters,
            values=likelihood.jacobian @ theta,
            undetermined=self.unidentified | self.infinite,
            convergence=convergence,
            loglik=self.optimum.point.value + likelihood.constant(),
            profile=self._profile,
        )

    def _profile(self, index: int, error: float) -> Profile:
        contrast, (lower, upper) = self.likelihood.jacobian[index], self.likelihood.bounds()
        at, step = int(np.abs(contrast).argmax()), error if error > 0 else BOUNDARY_STEP
        search = partial(self._search, contrast, at)
        return Profile(search, contrast @ self.optimum.theta, step, (lower[at], upper[at]))

    def _search(self, contrast: Floats, at: int, sought: float) -> HeldSearch:
        """In coordinates of which the one `at` is the reported parameter."""
        optimum, forward = self.optimum, np.eye(len(contrast))
        forward[at] = contrast
        back = np.linalg.inv(forward).astype(np.float64)
        top = replace(optimum, theta=forward @ optimum.theta, point=_turned(optimum.point, back))
        objective = partial(_in_coordinates, self.likelihood, back)
        return HeldSearch(objective, top, at, self.likelihood.bounds(), sought)


def _in_coordinates(likelihood: LatentClass, back: Floats, phi: Floats) -> Point | None:
    point = likelihood(back @ phi)
    return point and _turned(point, back)


def _turned(point: Point, back: Floats) -> Point:
    return Point(point.value, point.gradient @ back, back.T @ np.asarray(point.information) @ back)
