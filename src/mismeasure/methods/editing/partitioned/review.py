"""A review of partitioned data, without sorting it.

Errors are first added in bands of score. Bands from the bottom up in which no ordering could break
a threshold are settled by those sums; only the records above them are fetched and ranked.
"""

from collections.abc import Sequence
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
from mismeasure.methods.editing.core.model import ContaminationModel, ScoredFrame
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
    return PartitionReviewer(scored.model, options).select(scored.partitions)


@dataclass(frozen=True)
class PartitionReviewer:
    """The jobs that run on each partition, and `select`, which runs them."""

    model: ContaminationModel
    options: ReviewOptions
    domains: tuple[str, ...] = ()
    allowance: ModelAllowance | None = None

    @property
    def columns(self) -> list[str]:
        weights = [self.options.weights] if self.options.weights else []
        domains = self.options.by or []
        return [*self.model.transform.columns, *weights, *domains, *self.options.ids]

    def select(self, partitions: Partitions) -> ReviewSelection:
        parts = partitions.map(self._totals, self.columns)
        labels = pd.Series([label for own, _ in parts for label in own], dtype=object)
        domains = Groups.of(labels).labels if self.options.by else ()
        check_limit("domains in partitioned data", len(domains), MAX_DOMAINS)
        totals = np.zeros((2, len(domains) or 1, len(self.model.transform.responses)))
        for own, sums in parts:
            totals[:, _positions(own, domains)] += sums
        targets = ReviewTargets.of(self.options, self.model.transform.responses, domains, totals)
        reviewer = replace(self, domains=domains)
        selection, places = reviewer._ranked(partitions, targets)
        if targets.is_cautious and self.model.steps.size:
            reviewed = map(np.compress, split_like(selection.is_selected, places), places)
            job = partial(reviewer._allowance, targets)
            allowances = partitions.map(job, self.columns, reviewed)
            reviewer = replace(reviewer, allowance=reduce(add, allowances))
            selection, places = reviewer._ranked(partitions, targets)
        table = partial(reviewer._table, targets, selection.count)
        ranks = split_like(selection.ranks(), places)
        lazy_table = partial(partitions.lazy_frame, table, self.columns, places, ranks)
        return replace(selection, lazy_table=lazy_table)

    def _ranked(
        self, partitions: Partitions, targets: ReviewTargets
    ) -> tuple[ReviewSelection, list[Ints]]:
        """The selection, and where in each partition its records come from."""
        bands = reduce(add, partitions.map(partial(self._bands, targets), self.columns))
        budget = self.options.budget
        rising, falling, variance = np.split(bands[..., :-1], 3, axis=-1)
        beneath = np.cumsum(rising + falling, axis=0) - rising - falling
        worst = np.maximum(abs(beneath + rising), abs(beneath + falling))
        is_safe = worst + targets.z * np.sqrt(variance.cumsum(axis=0)) <= targets.thresholds
        at_or_above = bands[::-1, :, -1].sum(axis=1).cumsum()[::-1]
        needed = at_or_above[~is_safe.all(axis=(1, 2))].max(initial=0)
        wanted = max(needed, budget or 0) + RANKED_BEYOND
        cut = max(int(np.count_nonzero(at_or_above >= wanted)) - 1, 0)
        below = np.hstack([beneath[cut], variance[:cut].sum(axis=0)])
        tops = partitions.map(partial(self._top, targets, BAND_FLOORS[cut]), self.columns)
        places, records, scores = zip(*tops, strict=True)
        selection = ReviewSelection.ranked(
            _joined(records), targets, concatenated(scores), budget, below, partitions.size
        )
        return selection, list(places)

    def _records(self, scored: ScoredFrame) -> ReviewRecords:
        records = ReviewRecords.of(scored, self.options)
        if not self.domains:
            return records
        domain = _positions(records.domains, self.domains)[records.domain]
        return replace(records, domain=domain, domains=self.domains)

    def _scored(
        self, targets: ReviewTargets, dataset: Dataset
    ) -> tuple[ReviewRecords, RecordScores]:
        scored = self.model.score(dataset)
        records = self._records(scored)
        if self.allowance is None:
            return records, records.scores(targets)
        scores, _ = averaged_scores(records, scored.alternatives(), targets, np.zeros(0, np.intp))
        self.allowance.widen(scores, records.domain)
        return records, scores

    def _totals(self, dataset: Dataset) -> tuple[tuple[str, ...], Floats]:
        records = self._records(self.model.score(dataset))
        return records.domains, records.totals()

    def _allowance(
        self, targets: ReviewTargets, dataset: Dataset, reviewed: Ints
    ) -> ModelAllowance:
        scored = self.model.score(dataset)
        return averaged_scores(self._records(scored), scored.alternatives(), targets, reviewed)[1]

    def _bands(self, targets: ReviewTargets, dataset: Dataset) -> Floats:
        """(bands, domains, 3p + 1): positive errors, negative errors, variances and the count."""
        records, scores = self._scored(targets, dataset)
        (domains, p), errors = targets.totals.shape, scores.errors
        band = np.searchsorted(BAND_FLOORS, scores.score, side="right") - 1
        rising, falling = errors[:, :p].clip(0), errors[:, :p].clip(None, 0)
        terms = np.hstack([rising, falling, errors[:, p:], np.ones((len(band), 1))])
        group = band * domains + records.domain
        sums = replace(scores, errors=terms).sums(group, len(BAND_FLOORS) * domains)
        return sums.reshape(len(BAND_FLOORS), domains, -1)

    def _top(
        self, targets: ReviewTargets, floor: float, dataset: Dataset
    ) -> tuple[Ints, ReviewRecords, RecordScores]:
        records, scores = self._scored(targets, dataset)
        rows = np.flatnonzero(scores.score >= floor)
        return rows, records.take(rows), scores.take(rows)

    def _table(
        self, targets: ReviewTargets, count: int, dataset: Dataset, rows: Ints, ranks: Ints
    ) -> pd.DataFrame:
        records, scores = self._scored(targets, dataset)
        rank = np.zeros(len(dataset), np.int64)
        rank[rows] = ranks
        is_selected = (rank > 0) & (rank <= count)
        return records.table(scores, pd.arrays.IntegerArray(rank, rank == 0), is_selected)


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
