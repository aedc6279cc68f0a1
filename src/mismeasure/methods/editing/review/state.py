"""What a review keeps: the ranking, how far down it must go, and the error that stays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.intervals import wald_interval
from mismeasure.methods.editing.review import ranking
from mismeasure.methods.editing.review.records import RecordScores, ReviewRecords
from mismeasure.methods.editing.review.targets import LEVEL, ReviewOptions, ReviewTargets


@dataclass(frozen=True)
class ReviewSelection:
    records: ReviewRecords
    targets: ReviewTargets
    scores: RecordScores
    order: Ints  # the records that the thresholds need, worst first, and then the rest
    needed: int
    count: int  # how many are selected: `needed`, or the budget
    below: Floats  # (domains, 2p): the errors and variances of records that are not held here
    size: int  # how many records there are, those included
    # With partitions only the top of the ranking is held here, and this gives the whole table.
    lazy_table: Callable[[], Any] | None = None

    @classmethod
    def of(cls, records: ReviewRecords, options: ReviewOptions) -> Self:
        targets = ReviewTargets.of(options, records.responses, records.domains, records.totals())
        scores = records.scores(targets)
        below = np.zeros((len(targets.totals), scores.errors.shape[1]))
        return cls.ranked(records, targets, scores, below)

    @classmethod
    def ranked(
        cls, records: ReviewRecords, targets: ReviewTargets, scores: RecordScores, below: Floats
    ) -> Self:
        order = ranking.falling_order(scores.score)
        last = ranking.last_needed(
            order, scores.errors, records.domain, targets.thresholds, targets.z, below
        )
        head = order[: last.max() + 1]
        is_needed = np.arange(len(head)) <= last[records.domain[head]]
        head[:] = np.concatenate([head[is_needed], head[~is_needed]])
        needed = int(np.count_nonzero(is_needed))
        count = needed if targets.budget is None else min(int(targets.budget), len(order))
        return cls(records, targets, scores, order, needed, count, below, size=len(order))

    @property
    def chosen(self) -> Ints:
        return self.order[: self.count]

    @cached_property
    def error_sums(self) -> Floats:
        """(2, domains, 2p): the errors and variances of the records left, and of those selected."""
        sums = self.records.error_sums(self.scores, self.chosen)
        sums[0] += self.below
        return sums

    @property
    def is_selected(self) -> Bools:
        mask = np.zeros(len(self.order), bool)
        mask[self.chosen] = True
        return mask

    def is_selected_in(self, index: "pd.Index[Any]") -> Bools:
        """For the rows that plots show: all of them, or the digest of partitions."""
        return index.isin(self.records.index[self.chosen]) if self.lazy_table else self.is_selected

    def ranks(self) -> NDArray[np.int32]:
        rank = np.empty(len(self.order), np.int32)
        rank[self.order] = np.arange(1, len(rank) + 1, dtype=np.int32)
        return rank

    def table(self) -> Any:
        if self.lazy_table:
            return self.lazy_table()
        rank = self.ranks()
        return self.records.table(self.scores, rank, rank <= self.count)

    def first(self, count: int) -> pd.DataFrame:
        """The top of the table, in the order of review."""
        rows = self.order[:count]
        rank = np.arange(1, len(rows) + 1)
        return self.records.take(rows).table(self.scores.take(rows), rank, rank <= self.count)

    def remaining(self) -> pd.DataFrame:
        targets, p = self.targets, len(self.targets.responses)
        left, selected = self.error_sums
        spread = np.sqrt(left[:, p:]) if self.records.has_variances else np.nan
        lower, upper = wald_interval(left[:, :p], spread, LEVEL)
        columns = {
            "total": targets.totals,
            "before": (left + selected)[:, :p],
            "after": left[:, :p],
            "lower": lower,
            "upper": upper,
            "threshold": targets.thresholds,
        }
        index: pd.Index[Any] = pd.Index(targets.responses, name="response")
        if targets.domains:
            index = pd.MultiIndex.from_product([pd.Index(targets.domains, name="domain"), index])
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
