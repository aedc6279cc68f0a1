"""A review of partitioned data, without sorting it.

Errors are first added in bands of score. Bands from the bottom up in which no ordering could break
a threshold are settled by those sums; only the records above them are fetched and ranked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import pandas as pd

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit
from mismeasure.data.partitions import Partitions
from mismeasure.methods.editing.core.model import ContaminationModel
from mismeasure.methods.editing.core.prediction import RecordPredictions
from mismeasure.methods.editing.partitioned.fitting import (
    ScoredPartitions,
    concatenated,
    split_like,
)
from mismeasure.methods.editing.review.allowance import ModelAllowance, averaged_scores
from mismeasure.methods.editing.review.records import RecordScores, ReviewRecords
from mismeasure.methods.editing.review.state import ReviewSelection
from mismeasure.methods.editing.review.targets import ReviewOptions, ReviewTargets

BAND_FLOORS = np.concatenate([[0], 2.0 ** np.arange(-50, 0, 0.5)])
MAX_DOMAINS = 2_000
RANKED_BEYOND = 1_000  # records that get a rank below the last that may be needed


def select_in_partitions(scored: ScoredPartitions, options: ReviewOptions) -> ReviewSelection:
    if not isinstance(options.weights, str | None):
        raise InputError("With partitioned data, weights must name a column.")
    options = replace(options, by=as_names("by", options.by) or None)
    model, partitions = scored.model, scored.partitions
    weights = [options.weights] if options.weights else []
    columns = [*model.transform.columns, *weights, *(options.by or []), *options.ids]
    parts = partitions.map(partial(_totals, model, options), columns)
    labels = pd.Series([label for own, _ in parts for label in own], dtype=object)
    domains = Groups.of(labels).labels if options.by else ()
    check_limit("domains in partitioned data", len(domains), MAX_DOMAINS)
    totals = np.zeros((2, len(domains) or 1, len(model.transform.responses)))
    for own, sums in parts:
        totals[:, _positions(own, domains)] += sums
    targets = ReviewTargets.of(options, model.transform.responses, domains, totals)
    return PartitionReviewer(model, options, targets, columns).select(partitions)


@dataclass(frozen=True)
class PartitionReviewer:
    """The jobs that run on each partition, and `select`, which runs them."""

    model: ContaminationModel
    options: ReviewOptions
    targets: ReviewTargets
    columns: list[str]
    allowance: ModelAllowance | None = None

    def select(self, partitions: Partitions) -> ReviewSelection:
        reviewer = self
        selection, places = self._ranked(partitions)
        if self.targets.is_cautious and self.model.steps.size:
            reviewed = map(np.compress, split_like(selection.is_selected, places), places)
            allowances = partitions.map(self._allowance, self.columns, reviewed)
            reviewer = replace(self, allowance=reduce(add, allowances))
            selection, places = reviewer._ranked(partitions)
        job = partial(reviewer._table, selection.count)
        ranks = split_like(selection.ranks(), places)
        table = partial(partitions.lazy_frame, job, self.columns, places, ranks)
        return replace(selection, lazy_table=table)

    def _ranked(self, partitions: Partitions) -> tuple[ReviewSelection, list[Ints]]:
        """The selection, and where in each partition its records come from."""
        targets, bands = self.targets, reduce(add, partitions.map(self._bands, self.columns))
        rising, falling, variance = np.split(bands[..., :-1], 3, axis=-1)
        beneath = np.cumsum(rising + falling, axis=0) - rising - falling
        worst = np.maximum(abs(beneath + rising), abs(beneath + falling))
        is_safe = worst + targets.z * np.sqrt(variance.cumsum(axis=0)) <= targets.thresholds
        at_or_above = bands[::-1, :, -1].sum(axis=1).cumsum()[::-1]
        needed = at_or_above[~is_safe.all(axis=(1, 2))].max(initial=0)
        wanted = max(needed, targets.budget or 0) + RANKED_BEYOND
        cut = max(int(np.count_nonzero(at_or_above >= wanted)) - 1, 0)
        below = np.hstack([beneath[cut], variance[:cut].sum(axis=0)])
        tops = partitions.map(partial(self._top, BAND_FLOORS[cut]), self.columns)
        places, records, scores = zip(*tops, strict=True)
        selection = ReviewSelection.ranked(_joined(records), targets, concatenated(scores), below)
        return replace(selection, size=partitions.size), list(places)

    def _records(self, dataset: Dataset) -> tuple[ReviewRecords, Iterator[RecordPredictions]]:
        """With domains numbered as in all the data; and the alternatives, not yet computed."""
        scored, domains = self.model.score(dataset), self.targets.domains
        records = ReviewRecords.of(scored, self.options)
        if domains:
            domain = _positions(records.domains, domains)[records.domain]
            records = replace(records, domain=domain, domains=domains)
        return records, scored.alternatives()

    def _scored(self, dataset: Dataset) -> tuple[ReviewRecords, RecordScores]:
        records, alternatives = self._records(dataset)
        if self.allowance is None:
            return records, records.scores(self.targets)
        scores, _ = averaged_scores(records, alternatives, self.targets, np.zeros(0, np.intp))
        self.allowance.widen(scores, records.domain)
        return records, scores

    def _allowance(self, dataset: Dataset, reviewed: Ints) -> ModelAllowance:
        return averaged_scores(*self._records(dataset), self.targets, reviewed)[1]

    def _bands(self, dataset: Dataset) -> Floats:
        """(bands, domains, 3p + 1): positive errors, negative errors, variances and the count."""
        records, scores = self._scored(dataset)
        (domains, p), errors = self.targets.totals.shape, scores.errors
        band = np.searchsorted(BAND_FLOORS, scores.score, side="right") - 1
        rising, falling = errors[:, :p].clip(0), errors[:, :p].clip(None, 0)
        terms = np.hstack([rising, falling, errors[:, p:], np.ones((len(band), 1))])
        group = band * domains + records.domain
        sums = replace(scores, errors=terms).sums(group, len(BAND_FLOORS) * domains)
        return sums.reshape(len(BAND_FLOORS), domains, -1)

    def _top(self, floor: float, dataset: Dataset) -> tuple[Ints, ReviewRecords, RecordScores]:
        records, scores = self._scored(dataset)
        rows = np.flatnonzero(scores.score >= floor)
        return rows, records.take(rows), scores.take(rows)

    def _table(self, count: int, dataset: Dataset, rows: Ints, ranks: Ints) -> pd.DataFrame:
        records, scores = self._scored(dataset)
        rank = np.zeros(len(dataset), np.int64)
        rank[rows] = ranks
        is_selected = (rank > 0) & (rank <= count)
        return records.table(scores, pd.arrays.IntegerArray(rank, rank == 0), is_selected)


def _totals(
    model: ContaminationModel, options: ReviewOptions, dataset: Dataset
) -> tuple[Sequence[str], Floats]:
    records = ReviewRecords.of(model.score(dataset), options)
    return records.domains, records.totals()


def _positions(own: Sequence[str], domains: Sequence[str]) -> Ints:
    return pd.Index(domains).get_indexer(pd.Index(own)) if domains else np.zeros(1, np.intp)


def _joined(parts: Sequence[ReviewRecords]) -> ReviewRecords:
    ids = pd.concat([part.ids for part in parts])
    predictions = RecordPredictions(
        ids.index,
        np.hstack([part.predictions.reported for part in parts]),
        np.hstack([part.predictions.lines for part in parts]),
    )
    weights = np.concatenate([part.weights for part in parts])
    domain = np.concatenate([part.domain for part in parts])
    return replace(parts[0], predictions=predictions, ids=ids, weights=weights, domain=domain)
