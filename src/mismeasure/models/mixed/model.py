"""What a cumulative model learnt from its formulas: its designs and its parameters' names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self, TypeAlias

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.formula.design import Design, aliased_columns
from mismeasure.data.formula.parse import Formula, Term
from mismeasure.inference.links import LINKS
from mismeasure.models.error_model import Recording
from mismeasure.models.families.cumulative import Columns

INTERCEPT = "Intercept"
NO_COLUMNS = np.empty((0, 0))
# What a category of a covariate gives if the fit has not seen it.
Unseen: TypeAlias = Literal["raise", "missing"]


class Role(IntEnum):
    THRESHOLD, LOCATION, NOMINAL, TREND, SCALE, DEVIATION, CORRELATION, RATE = range(8)


@dataclass(frozen=True)
class Part:
    """A design, and which of its columns are in the model."""

    design: Design
    kept: tuple[int, ...]

    @classmethod
    def learn(cls, formula: Formula, dataset: Dataset) -> tuple[Self, Floats]:
        """With every column kept."""
        if formula.terms:
            design, matrix = Design.learn(formula, dataset)
        else:
            design = Design(formula, {}, names=(INTERCEPT,), term_of=(-1,))
            matrix = np.ones((len(dataset), 1))
        return cls(design, tuple(range(len(design.names)))), matrix

    def identified(self, matrix: Floats, beside: Floats = NO_COLUMNS) -> tuple[Self, Floats]:
        """Without the intercept, and whatever it, earlier columns and those `beside` span."""
        if not self.design.formula.terms:
            return replace(self, kept=()), matrix[:, :0]
        whole = np.hstack([matrix[:, :1], beside, matrix[:, 1:]]) if beside.size else matrix
        kept = 1 + np.flatnonzero(~aliased_columns(whole)[1 + beside.shape[1] :])
        return replace(self, kept=tuple(kept.tolist())), matrix[:, kept]

    @property
    def names(self) -> list[str]:
        return [self.design.names[at] for at in self.kept]

    @property
    def dropped(self) -> list[str]:
        return [name for at, name in enumerate(self.design.names) if at and at not in self.kept]

    def positions(self, term: Term) -> list[int]:
        """Of a term's columns, among those kept."""
        own = set(self.design.columns_of(term))
        return [position for position, at in enumerate(self.kept) if at in own]

    def names_of(self, term: Term) -> list[str]:
        return [self.names[at] for at in self.positions(term)]

    def matrix(self, dataset: Dataset, unseen: Unseen = "raise") -> Floats:
        if not self.design.formula.terms:
            return np.ones((len(dataset), len(self.kept)))
        return self.design.matrix(dataset, unseen)[:, self.kept]

    def _is_consistent(self) -> bool:
        return all(0 <= at < len(self.design.names) for at in self.kept)


@dataclass(frozen=True)
class RandomPart:
    """One random term, with what was learnt about its clusters."""

    effects: Part
    groups: tuple[str, ...]
    labels: tuple[str, ...]
    modes: Floats  # (clusters, effects)
    variances: Floats
    moments: Floats  # the mean of zz′ over the rows
    within: tuple[str, ...]  # the groupings that its clusters lie in, its own included

    @property
    def name(self) -> str:
        return ":".join(self.groups)

    def _is_consistent(self) -> bool:
        shape = len(self.labels), len(self.effects.kept)
        return self.modes.shape == self.variances.shape == shape and bool(self.groups)


@dataclass(frozen=True)
class Model:
    link: str
    response: str
    levels: tuple[str, ...]
    location: Part
    nominal: Part
    trend: Part
    scale: Part
    trend_scores: Floats
    random: tuple[RandomPart, ...]
    recording: Recording

    @property
    def formula(self) -> Formula:
        return self.location.design.formula

    @property
    def parts(self) -> list[Part]:
        fixed = [self.location, self.nominal, self.trend, self.scale]
        return [*fixed, *(term.effects for term in self.random)]

    @property
    def covariates(self) -> list[str]:
        """The columns that a prediction needs."""
        return covariates_of(self.parts)

    @property
    def widths(self) -> list[int]:
        return [len(term.effects.kept) for term in self.random]

    @cached_property
    def names(self) -> list[str]:
        return [name for name, _ in self._parameters()]

    @cached_property
    def roles(self) -> Ints:
        return np.array([role for _, role in self._parameters()])

    @property
    def is_spread(self) -> Bools:
        """Which parameters are standard deviations or correlations."""
        return np.isin(self.roles, (Role.DEVIATION, Role.CORRELATION))

    def matrix(self, values: Floats) -> Floats:
        """P(recorded | true) at these parameters."""
        return self.recording.matrix(values[self.roles == Role.RATE])

    def columns(self, dataset: Dataset, unseen: Unseen = "raise") -> Columns:
        matrices = (part.matrix(dataset, unseen) for part in self.parts)
        location, nominal, trend, scale, *effects = matrices
        offset = self.location.design.offset(dataset)
        random = stacked(effects, len(dataset))
        return Columns(location, nominal, trend, scale, offset, random, self.trend_scores)

    def _parameters(self) -> Iterator[tuple[str, Role]]:
        cuts = [f"{below}|{above}" for below, above in pairwise(self.levels)]
        yield from ((cut, Role.THRESHOLD) for cut in cuts)
        yield from ((name, Role.LOCATION) for name in self.location.names)
        yield from ((f"{cut}:{name}", Role.NOMINAL) for name in self.nominal.names for cut in cuts)
        yield from ((f"trend({name})", Role.TREND) for name in self.trend.names)
        yield from ((f"log_scale({name})", Role.SCALE) for name in self.scale.names)
        for term in self.random:
            effects = term.effects.names
            for effect in effects:
                inside = term.name if effect == INTERCEPT else f"{term.name}, {effect}"
                yield f"sd({inside})", Role.DEVIATION
            for j, second in enumerate(effects):
                for first in effects[:j]:
                    yield f"cor({term.name}, {first}, {second})", Role.CORRELATION
        yield from ((name, Role.RATE) for name in self.recording.names)

    def _is_consistent(self) -> bool:
        size = len(self.levels)
        shapes = self.trend_scores.shape, self.recording.basis.shape
        return self.link in LINKS and shapes == (
            (size - 1,),
            (size, size, len(self.recording.names)),
        )


def covariates_of(parts: Sequence[Part]) -> list[str]:
    names = (name for part in parts for name in part.design.formula.covariate_columns)
    return list(dict.fromkeys(names))


def stacked(effects: Sequence[Floats], rows: int) -> Floats:
    """The designs of the random terms as one array: (effects, rows)."""
    return np.ascontiguousarray(np.vstack([np.empty((0, rows)), *(matrix.T for matrix in effects)]))
