"""A review of partitioned data. Each pass runs the code for rows in memory, and adds up.

Only the head of the ranking is fetched, and that is reviewed as a table of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from operator import add

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit
from mismeasure.data.partitions import Partitions
from mismeasure.methods.editing.core.assessment import AssessedPartitions, Assessment, shown_rows
from mismeasure.methods.editing.core.rows import split_like
from mismeasure.methods.editing.review.allowance import ModelAllowance, averaged
from mismeasure.methods.editing.review.bands import ScoreBands
from mismeasure.methods.editing.review.domains import DomainLabel, all_labels
from mismeasure.methods.editing.review.records import ReviewRecords
from mismeasure.methods.editing.review.state import ReviewSelection
from mismeasure.methods.editing.review.targets import ReviewOptions, ReviewTargets

MAX_DOMAINS = 2_000


def select_in_partitions(assessed: AssessedPartitions, options: ReviewOptions) -> ReviewSelection:
    if not isinstance(options.weights, str | None):
        raise InputError("With partitioned data, weights must name a column.")
    options = replace(options, by=as_names("by", options.by) or None)
    named = [*as_names("weights", options.weights), *(options.by or []), *options.ids]
    columns = [*assessed.columns, *named, *chain(*options.tables or [])]
    parts = assessed.partitions.map(partial(_totals, assessed.assess, options), columns)
    labels = all_labels(own for own, _ in parts)
    check_limit("domains in partitioned data", len(labels), MAX_DOMAINS)
    position = {label: at for at, label in enumerate(labels)}
    totals = np.zeros((len(labels), *parts[0][1].shape[1:]))
    for own, sums in parts:
        totals[[position[label] for label in own]] += sums
    targets = ReviewTargets.of(options, shown_rows(assessed).responses, labels, totals)
    return PartitionReviewer(assessed.assess, targets, columns).select(assessed.partitions)


@dataclass(frozen=True)
class PartitionReviewer:
    """The jobs that run on each partition, and `select`, which runs them."""

    assess: Callable[[Dataset], Assessment]
    targets: ReviewTargets
    columns: list[str]
    is_averaged: bool = False

    def select(self, partitions: Partitions) -> ReviewSelection:
        reviewer = self
        selection, places = self._ranked(partitions)
        if self.targets.is_cautious and selection.records.assessed.has_alternatives:
            reviewed = map(np.compress, split_like(selection.is_selected, places), places)
            allowance = reduce(add, partitions.map(self._allowance, self.columns, reviewed))
            reviewer = replace(self, targets=allowance.widened(self.targets), is_averaged=True)
            selection, places = reviewer._ranked(partitions)
        job = partial(reviewer._table, selection.count)
        ranks = split_like(selection.ranks(), places)
        return replace(
            selection, lazy_table=partial(partitions.lazy_frame, job, self.columns, places, ranks)
        )

    def _ranked(self, partitions: Partitions) -> tuple[ReviewSelection, list[Ints]]:
        """The selection, and where in each partition its records come from."""
        job = partial(self._bands, partitions.size)
        sums, bands = zip(*partitions.map(job, self.columns), strict=True)
        cut, below = reduce(add, sums).settle(self.targets)
        places = [np.flatnonzero(own >= cut) for own in bands]
        tops = partitions.map(_rows_at, self.columns, places)
        records = self._records(Dataset.open(pd.concat(tops), self.columns))
        scores, rows = records.scores(self.targets), np.arange(len(records))
        selection = ReviewSelection.ranked(records, self.targets, scores, rows, below)
        return replace(selection, size=partitions.size), places

    def _records(self, dataset: Dataset) -> ReviewRecords:
        records = ReviewRecords.of(self.assess(dataset), self.targets.options)
        records = replace(records, domains=records.domains.renumbered(self.targets.domains))
        return averaged(records, np.zeros(0, np.intp))[0] if self.is_averaged else records

    def _allowance(self, dataset: Dataset, reviewed: Ints) -> ModelAllowance:
        return averaged(self._records(dataset), reviewed)[1]

    def _bands(self, n_records: int, dataset: Dataset) -> tuple[ScoreBands, NDArray[np.uint8]]:
        """Also each row's band: a byte for each spares scoring them again."""
        records = self._records(dataset)
        scores = records.scores(self.targets)
        bands = ScoreBands.of(records, scores, n_records)
        return bands, bands.band_of(scores.score).astype(np.uint8)

    def _table(self, count: int, dataset: Dataset, rows: Ints, ranks: Ints) -> pd.DataFrame:
        records, rank = self._records(dataset), np.zeros(len(dataset), np.int64)
        rank[rows] = ranks
        ranked = pd.arrays.IntegerArray(rank, rank == 0)
        return records.table(records.scores(self.targets), ranked, (rank > 0) & (rank <= count))


def _totals(
    assess: Callable[[Dataset], Assessment], options: ReviewOptions, dataset: Dataset
) -> tuple[Sequence[DomainLabel], Floats]:
    records = ReviewRecords.of(assess(dataset), options)
    return records.domains.labels, records.totals()


def _rows_at(dataset: Dataset, rows: Ints) -> pd.DataFrame:
    return dataset.source.table().iloc[rows]
