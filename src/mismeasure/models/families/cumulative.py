"""The arrays that a cumulative model is fitted to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.models.error_model import Recording


@dataclass(frozen=True)
class Columns:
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
    """One random term: `width` correlated effects for each of `count` clusters."""

    codes: Ints
    count: int
    width: int

    @property
    def first_rows(self) -> Ints:
        return representatives(self.codes, self.count)

    def determines(self, column: Floats | Ints) -> bool:
        """Whether a column is constant within the clusters."""
        return bool((column[self.first_rows][self.codes] == column).all())


@dataclass(frozen=True)
class Sample:
    link: int
    columns: Columns
    groupings: tuple[Grouping, ...]
    weights: Floats
    recorded: Ints
    truth: Ints  # the true category of a checked row, else −1
    recording: Recording
    clusters: Ints | None = None  # for robust errors

    @property
    def categories(self) -> int:
        return len(self.columns.trend_scores) + 1

    @property
    def kinds(self) -> Ints:
        """Rows are of one kind if their recorded and true categories agree."""
        return (self.truth + 1) * self.categories + self.recorded

    def collapsed(self) -> Self:
        """The same likelihood with equal rows merged into weights."""
        codes = [self.kinds, *(grouping.codes for grouping in self.groupings)]
        codes += [] if self.clusters is None else [self.clusters]
        rows, weights = distinct_rows([*codes, *self.columns.each()], self.weights)
        # The kernel is quickest on long runs of rows of one kind.
        order = np.argsort(self.kinds[rows].astype(np.int16), kind="stable")
        rows = rows[order]
        return replace(
            self,
            columns=self.columns.take(rows),
            groupings=tuple(replace(g, codes=g.codes[rows]) for g in self.groupings),
            weights=weights[order],
            recorded=self.recorded[rows],
            truth=self.truth[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
        )


def representatives(codes: Ints, count: int) -> Ints:
    """One row for each code."""
    rows = np.zeros(count, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def row_codes(columns: Iterable[Floats | Ints], rows: int) -> tuple[Ints, int]:
    """Codes that are equal for equal rows, by a 64-bit hash, and how many there are."""
    key = np.zeros(rows, np.uint64)
    for column in columns:
        key ^= (column + 0.0).view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64
            key ^= key >> np.uint64(30)
            key *= np.uint64(multiplier)
    codes, distinct = pd.factorize(key)
    return codes, len(distinct)


def distinct_rows(columns: Iterable[Floats | Ints], weights: Floats) -> tuple[Ints, Floats]:
    """One row of each set of equal rows, and the set's total weight."""
    codes, count = row_codes(columns, len(weights))
    return representatives(codes, count), np.bincount(codes, weights).astype(np.float64)
