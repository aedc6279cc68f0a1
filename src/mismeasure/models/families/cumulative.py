"""The arrays that a cumulative model is fitted to."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import is_constant_within, merged_rows, representatives
from mismeasure.data.formula.parse import Formula
from mismeasure.data.frame import ModelFrame
from mismeasure.data.sampling import clusters_of
from mismeasure.inference.links import link_code
from mismeasure.models.error_model import ErrorModel

FIXED_DESIGNS = ("location", "nominal", "trend", "scale")


def random_designs(formula: Formula) -> list[str]:
    """The names of the random terms' designs."""
    return [f"random {at}" for at in range(len(formula.random))]


@dataclass(frozen=True)
class CumulativeDesigns:
    """The designs, none with an intercept, of P(Y ≤ k) = F((cut_k − η − z′b)/s).

    cut_k = θ_k + nominal · γ_k − trend_scores_k trend · κ, η = location · β + offset and
    s = exp(scale · ζ). The fixed parameters are θ, β, γ (column by column), κ and ζ, in that order.
    """

    location: Floats  # (rows, columns), like the next three
    nominal: Floats
    trend: Floats
    scale: Floats
    offset: Floats
    random: Floats  # z: (effects, rows)
    trend_scores: Floats  # (K − 1,)

    @classmethod
    def of(cls, frame: ModelFrame, trend_scores: Floats) -> Self:
        location, nominal, trend, scale = (frame.matrices[name] for name in FIXED_DESIGNS)
        effects = (frame.matrices[name].T for name in random_designs(frame.formula))
        random = np.ascontiguousarray(np.vstack([np.empty((0, len(location))), *effects]))
        return cls(location, nominal, trend, scale, frame.offset, random, trend_scores)

    @property
    def spans(self) -> list[slice]:
        """Where θ, β, γ, κ and ζ lie among the parameters."""
        cuts = len(self.trend_scores)
        widths = [part.shape[1] for part in (self.location, self.nominal, self.trend, self.scale)]
        widths[1] *= cuts
        return [slice(*ends) for ends in pairwise(accumulate([0, cuts, *widths]))]

    def take(self, rows: Ints) -> Self:
        parts = self.location, self.nominal, self.trend, self.scale, self.offset
        location, nominal, trend, scale, offset = (part.take(rows, axis=0) for part in parts)
        random = self.random.take(rows, axis=1)
        return type(self)(location, nominal, trend, scale, offset, random, self.trend_scores)

    def each(self) -> list[Floats]:
        fixed = self.location, self.nominal, self.trend, self.scale
        return [*(column for part in fixed for column in part.T), self.offset, *self.random]

    def predictors(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """The cuts, in one line unless they vary by row; η; and 1/s."""
        theta, beta, gamma, kappa, zeta = (parameters[span] for span in self.spans)
        cuts = np.array([theta])
        if len(gamma):
            cuts = cuts + self.nominal @ gamma.reshape(-1, len(theta))
        if len(kappa):
            cuts = cuts - np.outer(self.trend @ kappa, self.trend_scores)
        precision = np.exp(-(self.scale @ zeta)) if len(zeta) else np.ones(len(self.offset))
        return cuts, self.location.dot(beta) + self.offset, precision

    def meeting(self, parameters: Floats) -> Bools:
        """Where neighbouring cuts leave no room for the category between: (1 or rows, K − 2)."""
        return np.diff(self.predictors(parameters)[0]) <= 0

    def gradient(self, by_cut: Floats, by_eta: Floats, by_log_scale: Floats) -> Floats:
        """Chain derivatives by the predictors to the fixed parameters."""
        parts = [by_cut.sum(axis=0), by_eta.dot(self.location)]
        if self.nominal.size:
            parts.append((self.nominal.T @ by_cut).ravel())
        if self.trend.size:
            parts.append(-(by_cut @ self.trend_scores) @ self.trend)
        return np.concatenate([*parts, by_log_scale @ self.scale])

    def scores(self, by_cut: Floats, by_eta: Floats, by_log_scale: Floats) -> list[Floats]:
        """The parts of `gradient` before they are summed, each (parameters, rows)."""
        return [
            by_cut.T,
            self.location.T * by_eta,
            *(by_cut.T * column for column in self.nominal.T),
            self.trend.T * -(by_cut @ self.trend_scores),
            self.scale.T * by_log_scale,
        ]


@dataclass(frozen=True)
class Grouping:
    """One random term: `width` correlated effects for each of `count` distinct clusters."""

    codes: Ints
    count: int
    width: int

    @property
    def first_rows(self) -> Ints:
        return representatives(self.codes)

    def determines(self, column: Floats | Ints) -> bool:
        return is_constant_within(self.codes, column)


@dataclass(frozen=True)
class CumulativeRows:
    link: int
    designs: CumulativeDesigns
    groupings: tuple[Grouping, ...]
    weights: Floats
    repeats: Floats | None  # how many independent clusters each row's own stands for
    label: Ints
    truth: Ints  # the true category of a checked row, else −1
    error_model: ErrorModel

    @classmethod
    def of(
        cls,
        frame: ModelFrame,
        link: str,
        trend_scores: Floats,
        label: Ints,
        truth: Ints,
        error_model: ErrorModel,
    ) -> Self:
        groupings = []
        for term, name in zip(frame.formula.random, random_designs(frame.formula), strict=True):
            groups = clusters_of(frame.used, *term.groups)
            width = frame.matrices[name].shape[1]
            groupings.append(Grouping(groups.codes, len(groups.labels), width))
        repeats = frame.sampling.repeats if groupings else None
        designs = CumulativeDesigns.of(frame, trend_scores)
        code, weights = link_code(link), frame.weights
        return cls(code, designs, tuple(groupings), weights, repeats, label, truth, error_model)

    @property
    def categories(self) -> int:
        return len(self.designs.trend_scores) + 1

    @property
    def kinds(self) -> Ints:
        """Rows are of one kind if their labels and true categories agree."""
        return (self.truth + 1) * self.categories + self.label

    def n_clusters(self, grouping: Grouping) -> int:
        """With their repeats."""
        if self.repeats is None:
            return grouping.count
        return round(float(self.repeats[grouping.first_rows].sum()))

    def merged(self) -> tuple[Self, Ints]:
        """The same likelihood with equal rows merged into weights, and each row's place in it."""
        codes = [self.kinds, *(grouping.codes for grouping in self.groupings)]
        rows, weights, places = merged_rows([*codes, *self.designs.each()], self.weights)
        # The kernel is quickest on long runs of rows of one kind.
        order = np.argsort(self.kinds[rows].astype(np.int16), kind="stable")
        rows = rows[order]
        merged = replace(
            self,
            designs=self.designs.take(rows),
            groupings=tuple(replace(g, codes=g.codes[rows]) for g in self.groupings),
            weights=weights[order],
            repeats=None if self.repeats is None else self.repeats[rows],
            label=self.label[rows],
            truth=self.truth[rows],
        )
        return merged, representatives(order)[places]
