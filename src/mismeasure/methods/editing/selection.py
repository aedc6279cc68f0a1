"""Choosing the records to review, from reported values and predictions of the true ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.methods.editing import ranking
from mismeasure.methods.editing.records import Records, Scores
from mismeasure.methods.editing.targets import Request, Targets


@dataclass(frozen=True)
class Selection:
    records: Records
    targets: Targets
    scores: Scores
    order: Ints  # the records that the thresholds need, worst first, and then the rest
    needed: int
    count: int  # how many are selected: `needed`, or the budget
    below: Floats  # (domains, 2p): the errors and variances of records that are not held here
    size: int  # how many records there are, those included

    @classmethod
    def of(cls, records: Records, request: Request) -> Self:
        targets = Targets.of(request, records.responses, records.domains, *records.totals())
        scores = records.scores(targets)
        below = np.zeros((len(targets.totals), scores.errors.shape[1]))
        return cls.ranked(records, targets, scores, request.budget, below, len(records.index))

    @classmethod
    def ranked(
        cls,
        records: Records,
        targets: Targets,
        scores: Scores,
        budget: int | None,
        below: Floats,
        size: int,
    ) -> Self:
        order = ranking.falling_order(scores.score)
        last = ranking.last_needed(
            order, scores.errors, records.domain, targets.thresholds, targets.z, below
        )
        head = order[: last.max() + 1]
        is_needed = np.arange(len(head)) <= last[records.domain[head]]
        head[:] = np.concatenate([head[is_needed], head[~is_needed]])
        needed = int(np.count_nonzero(is_needed))
        count = needed if budget is None else min(int(budget), len(order))
        return cls(records, targets, scores, order, needed, count, below, size)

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

    def ranks(self) -> NDArray[np.int32]:
        rank = np.empty(len(self.order), np.int32)
        rank[self.order] = np.arange(1, len(rank) + 1, dtype=np.int32)
        return rank

    def table(self) -> Any:
        rank = self.ranks()
        return self.records.table(self.scores, rank, rank <= self.count)

    def first(self, count: int) -> pd.DataFrame:
        """The top of the table, in the order of review."""
        rows = self.order[:count]
        rank = np.arange(1, len(rows) + 1)
        return self.records.take(rows).table(self.scores.take(rows), rank, rank <= self.count)
