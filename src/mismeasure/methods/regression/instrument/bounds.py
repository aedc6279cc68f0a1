"""The range that the effect must lie in when it cannot be estimated."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.records import Axes
from mismeasure.inference.algebra import central_differences
from mismeasure.methods.regression.instrument.linear import Regressions


@dataclass(frozen=True)
class ReportBounds:
    """From the report alone, for an exogenous regressor (Bollinger's bounds, with caps).

    With p the share of reports, G = p − η₀, H = 1 − p − η₁ and q = p(1 − p) − σx², the effect is
    c(G + H)/(GH − q). The noise in y has a variance of 0 or more only if GH ≥ q + c²/σy².
    """

    # p, the mean of y, and σx², σy² and c net of the covariates
    moments: Annotated[Floats, Axes(5)]
    caps: tuple[float, float]
    is_probability: bool  # whether both means of y must lie from 0 to 1

    @classmethod
    def of(cls, fits: Regressions, caps: tuple[float, float]) -> Self:
        rows = fits.rows
        moments = np.array([rows.mean(term) for term in cls.terms(fits)])
        return cls(moments, caps, rows.is_binary and not rows.covariates.size)

    @staticmethod
    def terms(fits: Regressions) -> list[Floats]:
        return [fits.rows.x, fits.rows.y, fits.x**2, fits.y**2, fits.x * fits.y]

    @classmethod
    def influence(cls, fits: Regressions) -> Floats:
        terms = np.column_stack(cls.terms(fits))
        return (terms - fits.rows.mean(terms)) / fits.rows.total

    @property
    def ends(self) -> tuple[float, float]:
        near, far = self._ends(self.moments)
        return min(near, far), max(near, far)

    def interval(self, covariance: Floats, z: float) -> tuple[float, float]:
        """The ends at moments moved z standard errors in the direction that moves each most.

        Unlike the delta method, this follows the far end as it grows like 1/c.
        """
        errors = np.sqrt(covariance.diagonal())
        gradients = central_differences(self._ends, self.moments, 1e-4 * errors + 1e-14)
        limits = list(self.ends)
        for end, gradient in enumerate(gradients):
            move = covariance @ gradient
            move *= z / (max(gradient @ move, 0) ** 0.5 or 1)
            limits += [self._ends(self.moments + side * move)[end] for side in (-1, 1)]
        if abs(self.moments[4]) <= z * errors[4]:
            # c may have either sign, and be as small as one likes.
            p, _, sx, *_ = self.moments
            g, h = self._floors(p)
            slack = g * h - (p * (1 - p) - sx)
            factor = (g + h) / slack if slack > 1e-9 else np.inf
            limits += [(self.moments[4] + side * z * errors[4]) * factor for side in (-1, 1)]
        return min(limits), max(limits)

    def _floors(self, p: float) -> tuple[float, float]:
        return max(p - self.caps[0], 0.0), max(1 - p - self.caps[1], 0.0)

    def _ends(self, moments: Floats) -> Floats:
        """The end nearer 0, then the other."""
        p, m, sx, sy, c = moments
        if c == 0:
            return np.zeros(2)
        q = 0.0 if self.is_probability else max(p * (1 - p) - sx, 0.0)
        g, h = self._floors(p)
        if self.is_probability:
            g, h = np.maximum([g, h], abs(c) / np.array([1 - m, m] if c > 0 else [m, 1 - m]))
        least = q + c * c / sy
        corners = [(g, h)]
        if g * h < least:
            sides = [max(g, least / (1 - p)), min(p, least / h) if h else p]
            corners = [(side, least / side) for side in sides]
        far = max((g + h) / max(g * h - q, c * c / sy) for g, h in corners)
        return np.array([c / sx, c * far])


@dataclass(frozen=True)
class InstrumentBounds:
    """From an instrument, for a regressor that may be endogenous.

    The effect is the Wald ratio θ times s = 1 − η₀ − η₁, and s is at most 1 and at least the
    range of the share of reports over the instrument's values.
    """

    moments: Annotated[Floats, Axes(3)]  # θ's numerator and denominator, and the least s

    @classmethod
    def of(cls, fits: Regressions, caps: tuple[float, float]) -> Self:
        shares = fits.rows.reported
        least = max(shares.max(), 1 - caps[1]) - min(shares.min(), caps[0])
        parts = [fits.rows.mean(fits.instrumented * column) for column in (fits.y, fits.x)]
        return cls(np.array([*parts, least]))

    @classmethod
    def influence(cls, fits: Regressions, caps: tuple[float, float]) -> Floats:
        rows, shares = fits.rows, fits.rows.reported
        signs = np.zeros(len(shares))
        signs[shares.argmax()] += shares.max() > 1 - caps[1]
        signs[shares.argmin()] -= shares.min() < caps[0]
        signs /= rows.counts.sum(axis=1)
        noises = (fits.unexplained(column) for column in (fits.y, fits.x))
        influence = [fits.instrumented * noise / rows.total for noise in noises]
        influence.append(signs[rows.v] * (rows.x - shares[rows.v]))
        return np.column_stack(influence)

    @property
    def ends(self) -> tuple[float, float]:
        top, bottom, least = self.moments
        return min(top / bottom, top / bottom * least), max(top / bottom, top / bottom * least)

    def interval(self, covariance: Floats, z: float) -> tuple[float, float]:
        """The hull of Fieller's interval for θ and the delta method's for the other end."""
        top, bottom, least = self.moments
        (a, b), (_, c) = np.outer([bottom, top], [bottom, top]) - z * z * covariance[1::-1, 1::-1]
        if a <= 0:
            return -np.inf, np.inf
        theta = top / bottom
        gradient = np.array([least / bottom, -theta * least / bottom, theta])
        sides = np.array([-1, 1])
        limits = np.r_[
            (b + sides * max(b * b - a * c, 0) ** 0.5) / a,
            theta * least + sides * z * max(gradient @ covariance @ gradient, 0) ** 0.5,
        ]
        return float(limits.min()), float(limits.max())


def possible(ends: tuple[float, float], is_binary: bool) -> tuple[float, float]:
    """A difference of two probabilities lies from −1 to 1."""
    lower, upper = np.clip(ends, -1, 1) if is_binary else ends
    return float(lower), float(upper)
