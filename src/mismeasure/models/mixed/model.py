"""The cumulative family: its parameters, and its probabilities at any random effects."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.formula.design import INTERCEPT, Design
from mismeasure.data.frame import ModelFrame
from mismeasure.data.records import Axes
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.compiled import in_place
from mismeasure.inference.estimates import Parameter, Role, error_rate
from mismeasure.inference.links import link_at, link_code
from mismeasure.models.error_model import ErrorModel
from mismeasure.models.families.cumulative import CumulativeDesigns, CumulativeRows
from mismeasure.models.family import coefficients
from mismeasure.models.mixed.coordinates import effect_covariance, term_spans
from mismeasure.models.mixed.likelihood import CumulativeLikelihood

REACH = 7.0  # standard deviations of the random effect that an average covers
MAX_HALF_NODES = 1_000


@dataclass(frozen=True)
class RandomEffects:
    """One random term, with what was learnt about its clusters."""

    effects: Annotated[tuple[str, ...], Axes("effects")]
    groups: tuple[str, ...]
    labels: Annotated[tuple[str, ...], Axes("clusters")]
    n_clusters: int  # with their repeats
    modes: Annotated[Floats, Axes("clusters", "effects")]
    variances: Annotated[Floats, Axes("clusters", "effects")]
    moments: Annotated[Floats, Axes("effects", "effects")]  # the mean of zz′ over the rows
    within: tuple[str, ...]  # the groupings that its clusters lie in, its own included

    @property
    def name(self) -> str:
        return ":".join(self.groups)

    def parameters(self) -> Iterator[Parameter]:
        for effect in self.effects:
            inside = self.name if effect == INTERCEPT else f"{self.name}, {effect}"
            yield Parameter(f"sd({inside})", Role.DEVIATION)
        for at, second in enumerate(self.effects):
            for first in self.effects[:at]:
                yield Parameter(f"cor({self.name}, {first}, {second})", Role.CORRELATION, "atanh")


class Curves(NamedTuple):
    """Means over the random effects at each row's cuts: (rows, K − 1)."""

    below: Floats  # F
    above: Floats  # 1 − F
    density: Floats
    slope: Floats  # of the density
    arguments: Floats
    variance: Floats  # of the arguments: (rows,)


@dataclass(frozen=True)
class CumulativeModel:
    link: str
    levels: tuple[str, ...]
    designs: Mapping[str, Design]
    trend_scores: Floats
    random: tuple[RandomEffects, ...]
    error_model: ErrorModel

    def columns(self, design: str) -> list[str]:
        """The names of those that have a parameter."""
        return self.designs[design].kept_names

    @property
    def widths(self) -> list[int]:
        return [len(term.effects) for term in self.random]

    @cached_property
    def parameters(self) -> list[Parameter]:
        cuts = [f"{below}|{above}" for below, above in pairwise(self.levels)]
        return [
            *(Parameter(cut, Role.THRESHOLD) for cut in cuts),
            *coefficients(self.designs["location"]),
            *(
                Parameter(f"{cut}:{n}", Role.NOMINAL)
                for n in self.columns("nominal")
                for cut in cuts
            ),
            *(Parameter(f"trend({name})", Role.TREND) for name in self.columns("trend")),
            *(Parameter(f"log_scale({name})", Role.SCALE) for name in self.columns("scale")),
            *chain.from_iterable(term.parameters() for term in self.random),
            *map(error_rate, self.error_model.names),
        ]

    @cached_property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def roles(self) -> NDArray[np.str_]:
        return np.array([parameter.role for parameter in self.parameters])

    @property
    def is_spread(self) -> Bools:
        """Which parameters are standard deviations or correlations."""
        return np.isin(self.roles, (Role.DEVIATION, Role.CORRELATION))

    def equation(self, frame: ModelFrame, outcome: Ints) -> CumulativeLikelihood:
        unchecked = np.full(len(outcome), -1)
        return CumulativeLikelihood(
            CumulativeRows.of(
                frame, self.link, self.trend_scores, outcome, unchecked, self.error_model
            )
        )

    def mean(self, values: Floats, frame: ModelFrame) -> Floats:
        """Of the true categories, averaged over the random effects."""
        designs = CumulativeDesigns.of(frame, self.trend_scores)
        return self.probabilities(values, designs, self.unknown_clusters(len(frame.used)))

    def matrix(self, values: Floats) -> Floats:
        """P(label | true) at these parameters."""
        return self.error_model.matrix(values[self.roles == Role.RATE])

    def unknown_clusters(self, n_rows: int) -> list[Ints]:
        return [np.full(n_rows, -1) for _ in self.random]

    def probabilities(
        self, values: Floats, designs: CumulativeDesigns, codes: Sequence[Ints] | None
    ) -> Floats:
        """(rows, K). `codes` gives each row's cluster in each term, −1 to average; None is zero."""
        below, above, *_ = self._curves(values, designs, codes)
        edge = np.zeros((len(below), 1))
        from_below = np.diff(below, prepend=edge, append=edge + 1)
        from_above = -np.diff(above, prepend=edge + 1, append=edge)
        return np.where(np.hstack([edge, below]) > 0.5, from_above, from_below).clip(0)

    def average(self, values: Floats, frame: ModelFrame, shares: Floats, marginal: bool) -> Floats:
        """Each category's mean probability, followed by its gradient: (K, 1 + parameters)."""
        designs = CumulativeDesigns.of(frame, self.trend_scores)
        at = self._curves(values, designs, self.unknown_clusters(len(shares)) if marginal else None)
        cuts, _, precision = designs.predictors(values)
        by_spread = central_differences(
            lambda spreads: effect_covariance(spreads, self.widths).ravel(),
            np.r_[values[self.is_spread], 0],
        )[:, :-1]
        cumulative = np.zeros((len(self.levels) + 1, 1 + len(values)))
        cumulative[1:, 0] = [*shares @ at.below, 1]
        z = designs.random * precision
        for k, row in enumerate(cumulative[1:-1, 1:]):
            by_argument, by_cut = shares * at.density[:, k], np.zeros(cuts.shape)
            by_cut[:, k] = by_argument * precision if len(cuts) > 1 else by_argument @ precision
            # By Stein's lemma, the mean of F changes with the variance by half the mean of f′.
            by_variance = shares * at.slope[:, k] / 2 if marginal else np.zeros(len(shares))
            by_log_scale = -by_argument * at.arguments[:, k] - 2 * by_variance * at.variance
            fixed = designs.gradient(by_cut, -by_argument * precision, by_log_scale)
            row[self.roles != Role.RATE] = np.r_[
                fixed, ((z * by_variance) @ z.T).ravel() @ by_spread
            ]
        return np.diff(cumulative, axis=0)

    def _curves(
        self, values: Floats, designs: CumulativeDesigns, codes: Sequence[Ints] | None
    ) -> Curves:
        cuts, eta, precision = designs.predictors(values)
        variance = np.zeros(len(eta))
        covariance = effect_covariance(values[self.is_spread], self.widths)
        for term, own, (effects, _) in zip(
            self.random, codes or (), term_spans(self.widths), strict=False
        ):
            z = designs.random[effects]
            eta = eta + (own >= 0) * np.einsum("ji,ij->i", z, term.modes[own])
            variance += (own < 0) * (z * (covariance[effects, effects] @ z)).sum(axis=0)
        # Cuts that cross are held together, so that no probability is negative.
        a = (np.maximum.accumulate(cuts, axis=1) - eta[:, None]) * precision[:, None]
        variance = variance.clip(0) * precision**2
        means = np.zeros((4, *a.shape))
        _average(link_code(self.link), np.ascontiguousarray(a), np.sqrt(variance), means)
        means[:, np.isnan(a[:, -1] + variance)] = np.nan
        return Curves(means[0], means[1], means[2], means[3], a, variance)


@in_place
def _average(link: int, a: Floats, spread: Floats, out: Floats) -> None:
    """Means over a + spread · Z by the trapezoid rule, whose error is below 1e-6 at this step."""
    for i in range(len(a)):
        step = max(0.4 / spread[i], REACH / MAX_HALF_NODES) if spread[i] > 0.6 else 0.7
        half = int(REACH / step) if spread[i] > 0 else 0
        for node in range(-half, half + 1):
            z = node * step
            weight = step * math.exp(-z * z / 2) / math.sqrt(2 * math.pi) if half else 1.0
            for k in range(a.shape[1]):
                values = link_at(link, a[i, k] + spread[i] * z)
                for part in range(4):
                    out[part, i, k] += weight * values[part]
