"""What a review keeps: the ranking, how far down it must go, and the error that stays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.intervals import critical_value
from mismeasure.methods.editing.core.chunks import chunks
from mismeasure.methods.editing.review import ranking
from mismeasure.methods.editing.review.bands import ScoreBands
from mismeasure.methods.editing.review.domains import label_index
from mismeasure.methods.editing.review.ranking import ERROR, falling_order, squared_deviation
from mismeasure.methods.editing.review.records import RecordScores, ReviewRecords
from mismeasure.methods.editing.review.targets import LEVEL, ReviewTargets


@dataclass(frozen=True)
class ReviewSelection:
    records: ReviewRecords
    targets: ReviewTargets
    scores: RecordScores
    head: Ints  # unchecked records: those that the thresholds need, worst first, and then some more
    needed: int
    count: int  # how many are selected: `needed`, or what a budget or a cutoff sets
    below: Floats  # (domains, terms, p): the sums of the records that are not in the head
    size: int  # how many records there are
    # With partitions only the head is held here, and this gives the whole table.
    lazy_table: Callable[[], Any] | None = None

    @classmethod
    def of(cls, records: ReviewRecords, targets: ReviewTargets) -> Self:
        scores = records.scores(targets)
        bands = ScoreBands.of(records, scores, len(records))
        cut, below = bands.settle(targets)
        is_ranked = bands.band_of(scores.score) >= cut
        is_ranked[records.checked.rows] = False
        return cls.ranked(records, targets, scores, np.flatnonzero(is_ranked), below)

    @classmethod
    def ranked(
        cls,
        records: ReviewRecords,
        targets: ReviewTargets,
        scores: RecordScores,
        rows: Ints,
        below: Floats,
    ) -> Self:
        """`below` sums the records other than `rows`, all of which have lower scores."""
        head = rows[falling_order(scores.score[rows], lambda at: records.names.sort_keys(rows[at]))]
        is_needed, options = _needed(records, targets, head, below), targets.options
        count = needed = int(np.count_nonzero(is_needed))
        if options.cutoff is not None:
            count = int(np.count_nonzero(scores.score[head] >= options.cutoff))
        else:
            head = np.concatenate([head[is_needed], head[~is_needed]])
        if options.budget is not None:
            count = int(np.clip(options.budget - len(records.checked), 0, len(head)))
        return cls(records, targets, scores, head, needed, count, below, size=len(records))

    @property
    def chosen(self) -> Ints:
        return self.head[: self.count]

    @cached_property
    def order(self) -> Ints:
        """The head, and then every other record by its score."""
        order = falling_order(self.scores.score, self.records.names.sort_keys)
        is_other = np.ones(len(order), bool)
        is_other[self.head] = False
        return np.concatenate([self.head, order[is_other[order]]])

    @property
    def is_selected(self) -> Bools:
        mask = np.zeros(len(self.records), bool)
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
        rows = (self.head if count <= len(self.head) else self.order)[:count]
        rank = np.arange(1, len(rows) + 1)
        return self.records.table(self.scores, rank, rank <= self.count, rows)

    @cached_property
    def left(self) -> Floats:
        """The sums of the records that are neither checked nor selected."""
        return self.below + self.records.sums(self.head[self.count :])

    @cached_property
    def errors(self) -> "TotalErrors":
        before = (self.left + self.records.sums(self.chosen))[:, ERROR]
        return TotalErrors(self.targets, before, self.left[:, ERROR], self.margin(self.left))

    def margin(self, sums: Floats, domains: int | slice = slice(None)) -> Floats:
        """Half of the 95% interval around the errors in `sums`."""
        variance = self.targets.widening[domains] * squared_deviation(sums)
        return critical_value(LEVEL) * np.sqrt(
            variance if self.records.assessed.has_variances else variance * np.nan
        )


@dataclass(frozen=True)
class TotalErrors:
    """(domains, p), in the responses' own units."""

    targets: ReviewTargets
    before: Floats
    after: Floats
    margin: Floats

    @property
    def reach(self) -> Floats:
        """How far off each total may be, as a share of it."""
        return np.asarray((abs(self.after) + self.margin) * abs(self.targets.inverse_totals))

    @property
    def are_within_thresholds(self) -> bool:
        return bool((self.reach <= self.targets.thresholds).all())

    def table(self) -> pd.DataFrame:
        targets, inverse = self.targets, self.targets.inverse_totals
        after, margin = self.after * inverse, self.margin * abs(inverse)
        columns = {
            "total": targets.totals,
            "before": self.before * inverse,
            "after": after,
            "lower": after - margin,
            "upper": after + margin,
            "threshold": targets.thresholds,
        }
        index = label_index(targets.domains, targets.responses)
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)


def _needed(records: ReviewRecords, targets: ReviewTargets, head: Ints, below: Floats) -> Bools:
    left, is_closed = below.copy(), np.zeros(len(below), bool)
    is_needed, allowed, caution = np.ones(len(head), bool), targets.allowed, targets.caution
    for chunk in reversed(list(chunks(len(head), below[0].size))):
        domains = records.domains.codes.take(head[chunk], 1)
        if not is_closed[domains].any(axis=0).all():
            is_needed[chunk] = False
            terms = records.terms(head[chunk])
            ranking.walk_up(terms, domains, allowed, caution, left, is_closed, is_needed[chunk])
    return is_needed
