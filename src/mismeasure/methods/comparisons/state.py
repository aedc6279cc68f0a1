"""What a fit to comparisons keeps, and the table of objects that follows from it."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Annotated, Any

import pandas as pd

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Ints
from mismeasure.data.records import NOT_SAVED, Among, Axes
from mismeasure.methods.comparisons.classes import BASES, ClassVotes
from mismeasure.methods.comparisons.depth import Depths
from mismeasure.methods.comparisons.noise import Repeats
from mismeasure.methods.comparisons.statements import Statements
from mismeasure.results.fit import Fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ComparisonsState(Fit):
    """Its one parameter is the error rate."""

    object_labels: Annotated[tuple[str, ...], Axes("objects")]
    is_numbered: bool
    central: str
    is_rate_given: bool
    repeats: Repeats
    depths: Depths
    clusters: Annotated[Ints | None, Axes("objects"), Among("objects", least=1)] = None
    votes: ClassVotes | None = None
    class_labels: Annotated[tuple[str, ...], Axes("classes")] = ()
    statements: Statements | None = field(default=None, metadata=NOT_SAVED)

    @cached_property
    def objects(self) -> "pd.Index[Any]":
        """The objects' labels in their own type; once saved, as whole numbers or text."""
        if self.statements is not None:
            values = list(self.statements.objects.values)
        else:
            values = list(map(int if self.is_numbered else str, self.object_labels))
        index: pd.Index[Any] = pd.Index(values, name="object", tupleize_cols=False)
        return index

    @property
    def error_rate(self) -> float:
        """The probability of a wrong answer, given or estimated; NaN if unknown."""
        return self.estimates.values.item()

    @property
    def is_corrected(self) -> bool:
        return self.is_rate_given or self.repeats.beat_guessing

    @property
    def depth(self) -> "pd.Series[float]":
        """For each object, the share of the pairs of others that it lies between."""
        return pd.Series(self.depths.estimate(self._rate), self.objects, name="depth")

    @property
    def medoid(self) -> Any:
        return self.objects[self.depths.order[:1]].item()

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each object, with its cluster and class if the fit was asked for them."""
        limits = self._rate_limits(level) if self.is_corrected else (0.0, 0.0)
        lower, upper = self.depths.interval(self._rate, limits, level)
        table = self.depth.to_frame().assign(
            lower=lower,
            upper=upper,
            rank=self.depths.order.argsort() + 1,
            triples=self.depths.triples,
        )
        if self.clusters is not None:
            table["cluster"] = self.clusters
        if self.votes is not None:
            table = pd.concat([table, self._classes(self.votes, self.class_labels)], axis=1)
        return table

    def outliers(self, count: int = 5) -> pd.DataFrame:
        """The least deep objects, the most outlying first. These are candidates, not a test."""
        count = whole_number("count", count, 1)
        return self.table().iloc[self.depths.order[::-1][:count]]

    @property
    def _rate(self) -> float:
        return self.error_rate if self.is_corrected else 0.0

    def _rate_limits(self, level: float) -> tuple[float, float]:
        return (self._rate, self._rate) if self.is_rate_given else self.repeats.interval(level)

    def _classes(self, votes: ClassVotes, names: tuple[Any, ...]) -> pd.DataFrame:
        named = partial(pd.Categorical.from_codes, categories=pd.Index(names, tupleize_cols=False))
        basis = pd.Categorical.from_codes(votes.basis, pd.Index(BASES))
        columns = {"class": named(votes.classes), "vote": named(votes.vote), "basis": basis}
        return pd.DataFrame(columns, self.objects)

    def _lengths(self) -> dict[str, int]:
        return {"parameters": 1}
