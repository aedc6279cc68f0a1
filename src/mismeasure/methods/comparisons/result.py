"""What the statements say about the objects."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Bools, Ints
from mismeasure.data.dataset import Data
from mismeasure.data.errors import check_choice, check_limit
from mismeasure.display.blocks import Table
from mismeasure.display.summary import Summary
from mismeasure.inference.intervals import Interval, Untested
from mismeasure.methods.comparisons.classes import ClassVotes, vote_on_depths, vote_on_graph
from mismeasure.methods.comparisons.clusters import find_clusters
from mismeasure.methods.comparisons.depth import depths_by_class
from mismeasure.methods.comparisons.graph import edges
from mismeasure.methods.comparisons.noise import corrected
from mismeasure.methods.comparisons.plots import plot_depths, plot_outliers
from mismeasure.methods.comparisons.state import ComparisonsState
from mismeasure.methods.comparisons.statements import MAX_CLASSES, KnownClasses, Statements
from mismeasure.methods.comparisons.summary import FORMATS, summarise
from mismeasure.results.result import Plots, require_rows

USUAL_NEIGHBOURS = 7
MAX_NEIGHBOURS = 1_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparisons(ComparisonsState):
    """The depth of each object, and through the graph its cluster and its class."""

    kind = "comparisons"

    def graph(self, neighbours: int | None = None) -> pd.DataFrame:
        """The edges, each with the estimated number of objects `between` its two ends."""
        pairs, joined = self._statements.pairs, self._edges(neighbours)
        first, second = (self.objects[ends[joined]] for ends in pairs.ends)
        between = corrected(pairs.share[joined], self._rate).clip(0) * (pairs.size - 2)
        columns = {"between": between, "statements": pairs.statements[joined]}
        return pd.DataFrame({"first": first, "second": second, **columns}, copy=False)

    def cluster(self, k: int, *, neighbours: int | None = None) -> "pd.Series[int]":
        """Split the objects into `k` clusters, numbered from 1 by falling size."""
        k = whole_number("The number of clusters", k, 2)
        check_limit("clusters", k, min(MAX_CLASSES, len(self.objects) - 1))
        statements = self._statements
        found = find_clusters(statements.codes, statements.pairs, self._edges(neighbours), k)
        return pd.Series(found + 1, self.objects, name="cluster")

    def classify(
        self, labels: Data, *, method: str = "graph", neighbours: int | None = None
    ) -> pd.DataFrame:
        """Give each object a class, from `labels`: a dict, Series or table of the known ones.

        `vote` is what the other objects say, for the labelled ones too; `basis` marks ties and
        objects with no labelled neighbour. `method` is "graph" or "depth".
        """
        known = KnownClasses.read(labels, self.object_labels)
        return self._classes(self._vote(known.given, method, neighbours), known.classes.values)

    def class_depths(self, labels: Data) -> pd.DataFrame:
        """Each object's depth within each class, as features for any classifier; 0 if unseen."""
        known = KnownClasses.read(labels, self.object_labels)
        seen = depths_by_class(self._statements.triples, known.given)
        depths = np.nan_to_num(corrected(seen, self._rate).clip(0, 1))
        return pd.DataFrame(depths, self.objects, pd.Index(known.classes.values, name="class"))

    @property
    def _statements(self) -> Statements:
        return require_rows(self.statements)

    def _edges(self, neighbours: int | None) -> Bools:
        pairs, size = self._statements.pairs, len(self.objects)
        return edges(pairs, self._rate, _neighbours(neighbours, size) / (size - 2))

    def _vote(self, given: Ints, method: str, neighbours: int | None) -> ClassVotes:
        check_choice("method", method, ["graph", "depth"])
        labelled = int(np.count_nonzero(given >= 0))
        neighbours = _neighbours(neighbours, labelled)
        if method == "depth":
            return vote_on_depths(self._statements.triples, given, neighbours)
        pairs = self._statements.pairs
        return vote_on_graph(pairs, edges(pairs, self._rate, neighbours / (labelled - 1)), given)

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        return {"error_rate": Untested(lambda level: np.vstack(self._rate_limits(level)), 0)}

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

    def _plots(self) -> Plots:
        return {"depth": partial(plot_depths, self), "outliers": partial(plot_outliers, self)}


def _neighbours(given: int | None, among: int) -> int:
    """Among few objects, the usual number would join nearly all of them."""
    if given is None:
        return max(1, min(USUAL_NEIGHBOURS, among // USUAL_NEIGHBOURS))
    given = whole_number("neighbours", given, 1)
    check_limit("neighbours", given, min(MAX_NEIGHBOURS, among - 1))
    return given
