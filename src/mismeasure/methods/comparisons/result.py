"""What the statements say about the objects."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Data
from mismeasure.data.errors import check_choice, check_limit
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Table
from mismeasure.display.summary import Summary
from mismeasure.methods.comparisons import graph
from mismeasure.methods.comparisons.classes import BASES, Ballot, vote_on_depths, vote_on_graph
from mismeasure.methods.comparisons.clusters import find_clusters
from mismeasure.methods.comparisons.counting import Pairs, Triples
from mismeasure.methods.comparisons.depth import Depths, depths_by_class
from mismeasure.methods.comparisons.noise import Repeats, corrected
from mismeasure.methods.comparisons.statements import MAX_CLASSES, Labels, Statements
from mismeasure.methods.comparisons.summary import FORMATS, summarise
from mismeasure.results.legacy import PresentedFit
from mismeasure.results.result import require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

USUAL_NEIGHBOURS = 7
MAX_NEIGHBOURS = 1_000


@dataclass(frozen=True)
class Sample:
    statements: Statements
    triples: Triples

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs.count(self.statements.codes, self.triples.size)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparisons(PresentedFit):
    """The depth of each object, and through the graph its cluster and its class."""

    kind = "comparisons"

    object_labels: tuple[str, ...]
    is_numbered: bool
    central: str
    is_rate_given: bool
    repeats: Repeats
    depths: Depths
    clusters: Ints | None = None
    ballot: Ballot | None = None
    class_labels: tuple[str, ...] = ()
    sample: Sample | None = field(default=None, metadata=NOT_SAVED)

    @cached_property
    def objects(self) -> "pd.Index[Any]":
        """The objects' labels in their own type; once saved, as whole numbers or text."""
        if self.sample is not None:
            values = list(self.sample.statements.objects.values)
        else:
            values = list(map(int if self.is_numbered else str, self.object_labels))
        index: pd.Index[Any] = pd.Index(values, name="object", tupleize_cols=False)
        return index

    @property
    def error_rate(self) -> float:
        """The probability of a wrong answer, given or estimated; NaN if unknown."""
        return float(self.estimates[0])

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
        limits = self._limits(level) if self.is_corrected else (0.0, 0.0)
        lower, upper = self.depths.interval(self._rate, limits, level)
        table = self.depth.to_frame().assign(
            lower=lower,
            upper=upper,
            rank=self.depths.order.argsort() + 1,
            triples=self.depths.triples,
        )
        if self.clusters is not None:
            table["cluster"] = self.clusters
        if self.ballot is not None:
            table = pd.concat([table, self._classes(self.ballot, self.class_labels)], axis=1)
        return table

    def outliers(self, count: int = 5) -> pd.DataFrame:
        """The least deep objects, the most outlying first. These are candidates, not a test."""
        count = whole_number("count", count, 1)
        return self.table().iloc[self.depths.order[::-1][:count]]

    def graph(self, neighbours: int | None = None) -> pd.DataFrame:
        """The edges, each with the estimated number of objects `between` its two ends."""
        pairs, joined = self._pairs, self._edges(neighbours)
        first, second = (self.objects[ends[joined]] for ends in pairs.ends)
        between = corrected(pairs.share[joined], self._rate).clip(0) * (pairs.size - 2)
        columns = {"between": between, "statements": pairs.statements[joined]}
        return pd.DataFrame({"first": first, "second": second, **columns}, copy=False)

    def cluster(self, k: int, *, neighbours: int | None = None) -> "pd.Series[int]":
        """Split the objects into `k` clusters, numbered from 1 by falling size."""
        k = whole_number("The number of clusters", k, 2)
        check_limit("clusters", k, min(MAX_CLASSES, len(self.objects) - 1))
        statements = require_rows(self.sample).statements.codes
        found = find_clusters(statements, self._pairs, self._edges(neighbours), k)
        return pd.Series(found + 1, self.objects, name="cluster")

    def classify(
        self, labels: Data, *, method: str = "graph", neighbours: int | None = None
    ) -> pd.DataFrame:
        """Give each object a class, from `labels`: a dict, Series or table of the known ones.

        `vote` is what the other objects say, for the labelled ones too; `basis` marks ties and
        objects with no labelled neighbour. `method` is "graph" or "depth".
        """
        known = Labels.read(labels, self.object_labels)
        return self._classes(self._vote(known.given, method, neighbours), known.classes.values)

    def class_depths(self, labels: Data) -> pd.DataFrame:
        """Each object's depth within each class, as features for any classifier; 0 if unseen."""
        known = Labels.read(labels, self.object_labels)
        seen = depths_by_class(require_rows(self.sample).triples, known.given)
        depths = np.nan_to_num(corrected(seen, self._rate).clip(0, 1))
        return pd.DataFrame(depths, self.objects, pd.Index(known.classes.values, name="class"))

    @property
    def _rate(self) -> float:
        return self.error_rate if self.is_corrected else 0.0

    @property
    def _pairs(self) -> Pairs:
        return require_rows(self.sample).pairs

    def _edges(self, neighbours: int | None) -> Bools:
        size = len(self.objects)
        return graph.edges(self._pairs, self._rate, _neighbours(neighbours, size) / (size - 2))

    def _vote(self, given: Ints, method: str, neighbours: int | None) -> Ballot:
        check_choice("method", method, ["graph", "depth"])
        labelled = int(np.count_nonzero(given >= 0))
        neighbours = _neighbours(neighbours, labelled)
        if method == "depth":
            return vote_on_depths(require_rows(self.sample).triples, given, neighbours)
        joined = graph.edges(self._pairs, self._rate, neighbours / (labelled - 1))
        return vote_on_graph(self._pairs, joined, given)

    def _with_classes(self, labels: Data, method: str, neighbours: int | None) -> Self:
        known = Labels.read(labels, self.object_labels)
        return replace(
            self,
            ballot=self._vote(known.given, method, neighbours),
            class_labels=known.classes.labels,
            findings=(*self.findings, *known.findings),
        )

    def _classes(self, ballot: Ballot, names: tuple[Any, ...]) -> pd.DataFrame:
        named = partial(pd.Categorical.from_codes, categories=pd.Index(names, tupleize_cols=False))
        basis = pd.Categorical.from_codes(ballot.basis, pd.Index(BASES))
        columns = {"class": named(ballot.classes), "vote": named(ballot.vote), "basis": basis}
        return pd.DataFrame(columns, self.objects)

    def _limits(self, level: float) -> tuple[float, float]:
        return (self._rate, self._rate) if self.is_rate_given else self.repeats.interval(level)

    def _interval(self, level: float) -> tuple[Floats, Floats]:
        lower, upper = self._limits(level)
        return np.array([lower]), np.array([upper])

    def _tested_against_zero(self) -> list[bool]:
        return [False]

    def _content(self) -> dict[str, Any]:
        return {
            "nobs": self.nobs,
            "rows": self.row_count,
            "error_rate": self.error_rate,
            "params": self.tidy(),
            "undetermined": self.undetermined,
            "repeated_triples": self.repeats.triples,
            "agreement": self.repeats.agreement,
            "medoid": self.medoid,
            "outliers": self.outliers().index,
            "objects": self.table(),
        }

    def _summary(self) -> Summary:
        return summarise(self)

    def _listing(self) -> Table:
        table = self.table().sort_values("rank", ascending=False)
        return Table("Objects, the least central first", table, formats=FORMATS)

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        from mismeasure.methods.comparisons import plots

        def outliers(count: int = 20) -> "Figure":
            return plots.outliers(self.outliers(count))

        return {"depth": lambda: plots.depths(self.table()), "outliers": outliers}


def _neighbours(given: int | None, among: int) -> int:
    """Among few objects, the usual number would join nearly all of them."""
    if given is None:
        return max(1, min(USUAL_NEIGHBOURS, among // USUAL_NEIGHBOURS))
    given = whole_number("neighbours", given, 1)
    check_limit("neighbours", given, min(MAX_NEIGHBOURS, among - 1))
    return given
