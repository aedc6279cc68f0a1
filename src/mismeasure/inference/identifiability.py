"""What a likelihood cannot determine: flat directions, and maxima that lie at infinity.

Parameters are taken to be standardised, so that a change of 1 in any of them matters.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.inference.algebra import invert_information
from mismeasure.inference.optimise import Point

NO_FINITE_MAXIMUM = "no_finite_maximum"
NULL_CURVATURE = 1e-10  # relative to the largest, at unit diagonal
FLAT_CURVATURE = 1e-4  # a standard error above 100
LOADING = 1e-5
# An error rate with a standard error above these is weakly, or hardly, identified.
WEAK, VERY_WEAK = 0.15, 0.5


@dataclass(frozen=True)
class Flat:
    """The directions in which a likelihood does not change: orthonormal, (parameters, count)."""

    directions: Floats

    @classmethod
    def everywhere(cls, informations: Iterable[Floats]) -> Self:
        """From the expected information, or Σ ss′, at generic interior points.

        The estimate will not do, since a bound or a zero slope lowers the rank there. Points are
        tried only until one has full rank.
        """
        found = []
        for information in informations:
            scale = np.sqrt(information.diagonal())
            scale = np.where(scale > 1e-12 * scale.max(initial=0), scale, 1.0)
            curvatures, axes = np.linalg.eigh(information / scale / scale[:, None])
            null = axes[:, curvatures <= NULL_CURVATURE * curvatures.max(initial=0)]
            found.append(np.linalg.qr(null / scale[:, None])[0])
            if not null.size:
                break
        return cls(min(found, key=np.size))

    @classmethod
    def at(cls, information: Floats, free: Bools | None = None) -> Self:
        """From the information where a search ended: the directions in which it was running off."""
        free = np.ones(len(information), bool) if free is None else free
        curvatures, axes = np.linalg.eigh(information[free][:, free])
        return cls(np.eye(len(free))[:, free] @ axes[:, np.abs(curvatures) < FLAT_CURVATURE])

    @property
    def count(self) -> int:
        return int(self.directions.shape[1])

    @property
    def rank(self) -> int:
        return len(self.directions) - self.count

    def undetermined(self, jacobian: Floats | None = None) -> Bools:
        """Which parameters move along a flat direction; or which functions with these gradients."""
        rows = np.eye(len(self.directions)) if jacobian is None else jacobian
        moves = np.linalg.norm(rows @ self.directions, axis=1)
        return np.asarray(moves > LOADING * np.linalg.norm(rows, axis=1))


def generalised_inverse(information: Floats, flat: int, free: Bools | None = None) -> Floats:
    """Like `invert_information`, leaving out the `flat` directions of least curvature.

    It gives valid variances for whatever is determined, and meaningless ones for the rest.
    """
    if not flat:
        return invert_information(information, free)
    free = np.ones(len(information), bool) if free is None else free
    curvatures, axes = np.linalg.eigh(information[free][:, free])
    kept = np.argsort(np.abs(curvatures))[flat:]
    covariance = np.full(information.shape, np.nan)
    if (curvatures[kept] > 0).all():
        covariance[np.ix_(free, free)] = (axes[:, kept] / curvatures[kept]) @ axes[:, kept].T
    return covariance


def without(undetermined: Bools, estimates: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Estimates and their covariance, with NaN for what is undetermined."""
    hidden = undetermined | undetermined[:, None]
    return np.where(undetermined, np.nan, estimates), np.where(hidden, np.nan, covariance)


class Runaway:
    """A `watch` for one `maximise`: it ends a search that keeps moving while gaining nothing."""

    def __init__(self) -> None:
        self._last: tuple[Floats, Point] | None = None

    def __call__(self, theta: Floats, point: Point) -> str | None:
        last, self._last = self._last, (theta, point)
        if last is None:
            return None
        move = theta - last[0]
        gain = float(last[1].gradient @ move)
        is_flat = gain < 1e-6 and gain < 0.01 * FLAT_CURVATURE * (move @ move)
        return NO_FINITE_MAXIMUM if is_flat else None


def not_identified(names: Sequence[str], rank: int, size: int, advice: str) -> Finding:
    return Finding(
        "not_identified",
        f"The data determine only {rank} combinations of the {size} parameters, so there is no "
        f"estimate of {listing(map(quoted, names), most=8)}; any others are valid. {advice}",
    )


def no_finite_maximum(names: Sequence[str], advice: str) -> Finding:
    return Finding(
        NO_FINITE_MAXIMUM,
        f"The likelihood has no finite maximum: it is highest at infinite values of "
        f"{listing(map(quoted, names), most=8)}. {advice}",
    )


def weak_identification(rate_error: float, advice: str) -> list[Finding]:
    """`rate_error` is the largest standard error of an error rate, at the uncorrected fit."""
    if rate_error <= WEAK:
        return []
    harm = "Standard errors are unreliable, so go by the profile intervals."
    if not rate_error <= VERY_WEAK:
        harm = "The estimates and even their profile intervals are unreliable."
    message = f"The data say little about the error rates (standard error {rate_error:.2g})."
    return [Finding("weakly_identified", f"{message} {harm} {advice}")]
