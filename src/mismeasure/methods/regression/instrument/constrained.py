"""The nearest population that the model allows, and profile intervals around it.

Every cell's means lie on the segment from (a, g₀, a·g₀) to (b, g₁, b·g₁), at the share π of true
1s, where a is the false-positive rate and 1 − b the false-negative rate. The parameters are
(g₀, g₁, a, 1 − b, π₁, π₂, …), and the distance Q is the cells' χ² from those points.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.records import Axes
from mismeasure.inference.optimise import Optimum, Point, maximise
from mismeasure.inference.profile import Profile
from mismeasure.methods.regression.instrument.cells import (
    EFFECT,
    FALSE_POSITIVE,
    MEAN_0,
    MEAN_1,
    QUANTITIES,
    RATES,
    ROUNDING,
    CellMeans,
    ClosedForm,
    closed_form,
    in_own_units,
    is_admissible,
    units,
)

# A mean this many standard deviations away has run off to infinity.
FAR = 300.0
# How far the starts put the rates towards the largest that the cells allow.
STARTS = (0.0, 0.6, 0.9)
_TO_QUANTITIES = np.r_[[[-1.0, 1, 0, 0]], np.eye(4)]


class Distance:
    """−Q/2 as an objective."""

    def __init__(self, cells: CellMeans, is_binary: bool) -> None:
        self.cells = cells
        self.size = len(cells.counts)
        self.precision = np.linalg.inv(cells.regular_covariance())
        low, high = (np.array([0, 1]) - cells.origin) / cells.unit if is_binary else (-FAR, FAR)
        self.lower = np.r_[low, low, np.zeros(2 + self.size)]
        self.upper = np.r_[high, high, np.ones(2 + self.size)]
        self._own_cell = np.eye(self.size)[:, None, :]
        # Takes parameters in which the effect stands in for g₁ to the usual ones.
        self._from_effect = np.eye(4 + self.size)
        self._from_effect[1, 0] = 1

    def __call__(self, theta: Floats) -> Point | None:
        g0, g1, a, false_negative = theta[:4].tolist()
        b, shares = 1 - false_negative, theta[4:, None]
        if b <= a:
            return None
        start, along = np.array([[a, g0, a * g0], [b - a, g1 - g0, b * g1 - a * g0]])
        dstart = np.array([[0, 0, 1, 0], [1, 0, 0, 0], [a, 0, g0, 0]])
        dalong = np.array([[0, 0, -1, -1], [-1, 1, 0, 0], [-a, b, -g0, -g1]])
        residuals = (self.cells.means - start - shares * along).ravel()
        blocks = [dstart + shares[:, None] * dalong, along[:, None] * self._own_cell]
        jacobian = np.concatenate(blocks, axis=2).reshape(len(residuals), -1)
        pulls = self.precision @ residuals
        bending = np.zeros((len(theta), len(theta)))
        bending[4:, :4] = pulls.reshape(-1, 3) @ dalong
        bending[3, 1] = -pulls[2::3] @ theta[4:]
        bending[2, 0] = pulls[2::3].sum() + bending[3, 1]
        information = jacobian.T @ self.precision @ jacobian - bending - bending.T
        return Point(-0.5 * residuals @ pulls, pulls @ jacobian, information, residuals)

    def by_effect(self, theta: Floats) -> Point | None:
        change = self._from_effect
        point = self(change @ theta)
        if point is None or not isinstance(point.information, np.ndarray):
            return None
        return Point(point.value, point.gradient @ change, change.T @ point.information @ change)

    def minimise(self, rates: Floats) -> Optimum:
        """Start from given rates, and the effect that they and the cells' covariances imply."""
        p, m, r = self.cells.means.T
        a, scale = rates[0], 1 - rates.sum()
        shares = ((p - a) / scale).clip(0, 1)
        counts = self.cells.counts
        effect = counts @ (r - p * m) / (scale * counts @ (shares * (1 - shares)) + 1)
        g0 = np.average(m - effect * shares, weights=counts)
        start = np.r_[g0, g0 + effect, rates, shares]
        return maximise(self, start, lower=self.lower, upper=self.upper, max_iterations=100)

    def held(self, quantity: int, value: float, start: Floats) -> tuple[float, Floats]:
        """The least Q, and where it is, when one quantity has a given value."""
        lower, upper, start = self.lower.copy(), self.upper.copy(), start.copy()
        index = 1 if quantity == EFFECT else quantity - 1
        if quantity == EFFECT:
            start[0] = (start[0] + start[1] - value) / 2
            lower[0], upper[0] = lower[0] + max(-value, 0), upper[0] - max(value, 0)
        elif quantity >= FALSE_POSITIVE and value + start[5 - index] >= 1:
            start[5 - index] = (1 - value) / 2
        lower[index] = upper[index] = value
        objective = self.by_effect if quantity == EFFECT else self
        best = maximise(
            objective, start, lower=lower, upper=upper, tolerance=1e-6, max_iterations=60
        )
        theta = self._from_effect @ best.theta if quantity == EFFECT else best.theta
        return -2 * best.point.value, theta


@dataclass(frozen=True)
class Correction:
    """The closed form where it is admissible, and otherwise the constrained fit."""

    cells: CellMeans
    is_binary: bool
    raw: ClosedForm
    admissible: bool
    lead: ClosedForm  # NaN if it ran off to infinity
    theta: Floats  # where Q is least
    distance: float  # that Q
    constraints: int  # how many parameters rest on a bound
    residuals: Floats  # the cells' means less those of the leading solution
    # For each quantity, its variance over that which Q implies, and the df of that variance.
    design_effects: Annotated[Floats, Axes(len(QUANTITIES))]
    df: Annotated[Floats, Axes(len(QUANTITIES))]

    @classmethod
    def of(cls, cells: CellMeans, is_binary: bool) -> Self:
        raw, distance = closed_form(cells), Distance(cells, is_binary)
        admissible = bool(is_admissible(raw.values, cells, is_binary))
        largest = np.array([cells.reported.min(), 1 - cells.reported.max()]).clip(0)
        starts = [raw.values[RATES].clip(0)] if admissible else [s * largest for s in STARTS]
        best = max(map(distance.minimise, starts), key=lambda optimum: optimum.point.value)
        lead, values, residuals = raw, raw.values.copy(), best.point.extra
        if admissible:
            residuals = np.zeros(len(residuals))
        else:
            # The errors leave the bounds out, since another sample might not have met them.
            fitted = replace(cells, means=cells.means - residuals.reshape(-1, 3))
            lead = closed_form(fitted) if fitted.is_informative else raw
            values = in_own_units(_TO_QUANTITIES @ best.theta[:4], cells)
            if np.abs(best.theta[:2]).max() > FAR / 10 and not is_binary:
                values[:] = np.nan
        values[RATES] = np.where(values[RATES] < ROUNDING, 0, values[RATES])
        least, constraints = max(-2 * best.point.value, 0), int((~best.free).sum())
        lead = replace(lead, values=values)
        found = best.theta, least, constraints, residuals
        return cls(cells, is_binary, raw, admissible, lead, *found, *_design_effects(cells, lead))

    @property
    def errors(self) -> Floats:
        return self.lead.errors * np.sqrt(self.design_effects)

    def profile(self, quantity: int, is_tested: bool = False) -> Profile:
        """The values that raise Q by less than χ²₁ allows. An end may be infinite."""
        if (quantity, is_tested) not in self._profiles:
            self._profiles[quantity, is_tested] = self._new_profile(quantity, is_tested)
        return self._profiles[quantity, is_tested]

    @cached_property
    def _profiles(self) -> dict[tuple[int, bool], Profile]:
        return {}

    @cached_property
    def _objective(self) -> Distance:
        return Distance(self.cells, self.is_binary)

    def _new_profile(self, quantity: int, is_tested: bool) -> Profile:
        lower = self._objective.lower
        upper = self._objective.upper
        unit = units(self.cells)[quantity]
        origin = self.cells.origin if quantity in (MEAN_0, MEAN_1) else 0.0
        bounds = np.array([lower[quantity - 1], upper[quantity - 1]])
        if quantity == EFFECT:
            bounds = np.array([-1, 1]) * (upper[0] - lower[0])
        step = np.fmin(self.errors[quantity] / unit, 0.1 if quantity >= FALSE_POSITIVE else 0.5)
        return Profile(
            partial(_HeldDistance, self, quantity, origin, unit),
            float(_TO_QUANTITIES[quantity] @ self.theta[:4] * unit + origin),
            (step or 1e-3) * unit,
            tuple(bounds * unit + origin),
            partial(_infinite_if_far, origin, np.inf if self.is_binary else FAR / 10 * unit),
            is_tested,
            self.design_effects[quantity],
            self.df[quantity],
        )


class _HeldDistance:
    """The rise in Q when one quantity is held at a value in the user's units."""

    def __init__(
        self, fit: Correction, quantity: int, origin: float, unit: float, _: float
    ) -> None:
        self.fit, self.quantity, self.origin, self.unit = fit, quantity, origin, unit
        self.estimate = float(_TO_QUANTITIES[quantity] @ fit.theta[:4])
        self.solved = {0.0: fit.theta}  # by distance from the estimate

    def __call__(self, value: float) -> float:
        value = (value - self.origin) / self.unit
        distance = abs(value - self.estimate)
        # Starting from further out can land in a worse basin, so start from the inside.
        start = self.solved[max(at for at in self.solved if at <= distance)]
        try:
            least, self.solved[distance] = self.fit._objective.held(self.quantity, value, start)
        except FloatingPointError:
            return np.inf
        return least - self.fit.distance


def _infinite_if_far(origin: float, far: float, limit: float) -> float:
    return limit if abs(limit - origin) <= far else np.copysign(np.inf, limit - origin)


def _design_effects(cells: CellMeans, lead: ClosedForm) -> tuple[Floats, Floats]:
    """A quantity that has no variance of its own takes the means' average."""
    covariance, df = cells.spread(lead.jacobian)
    if cells.robust is None:
        return np.ones(len(df)), df
    usual = np.trace(cells.spread(np.eye(cells.means.size))[0]) / np.trace(cells.covariance)
    with np.errstate(all="ignore"):
        effects = covariance.diagonal() / lead.covariance.diagonal()
    return np.where(effects > 0, effects, usual), df


def nonnegative_rates(form: ClosedForm) -> Floats:
    """The constrained fit to first order, for many solutions at once: (solutions, QUANTITIES).

    Each moves the least distance, as its covariance measures it, that leaves no rate below 0.
    """
    best, least = form.values.copy(), np.full(len(form.values), np.inf)
    covariance = np.nan_to_num(form.covariance) + 1e-14 * np.eye(5)
    for held in ([], [3], [4], [3, 4]):
        gaps = np.nan_to_num(form.values[:, held, None])
        pulls = np.linalg.pinv(covariance[:, held][:, :, held], hermitian=True) @ gaps
        moved = form.values - (covariance[:, :, held] @ pulls)[..., 0]
        moved[:, held] *= 0
        cost = (gaps * pulls).sum(axis=(1, 2))
        is_better = (moved[:, RATES] >= 0).all(axis=1) & (cost < least)
        best[is_better], least[is_better] = moved[is_better] + 0.0, cost[is_better]
    is_impossible = ~(best[:, RATES].sum(axis=1) < 1)
    best[is_impossible] = form.values[is_impossible]
    best[is_impossible, RATES] = np.nan
    return best
