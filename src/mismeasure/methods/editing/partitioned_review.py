"""A review of partitioned data, without sorting it.

Errors are first added in bands of score. Bands from the bottom up in which no ordering could break
a threshold are settled by those sums; only the records above them are fetched and ranked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import check_limit
from mismeasure.data.partitions import Partitions
from mismeasure.methods.editing.allowance import Allowance, averaged_scores
from mismeasure.methods.editing.model import ContaminationModel
from mismeasure.methods.editing.prediction import Predictions
from mismeasure.methods.editing.records import Records, Scores
from mismeasure.methods.editing.sample import LocalSample
from mismeasure.methods.editing.selection import Selection
from mismeasure.methods.editing.targets import Request, Targets

BAND_FLOORS = np.concatenate([[0], 2.0 ** np.arange(-50, 0, 0.5)])
MAX_DOMAINS = 2_000
RANKED_BEYOND = 1_000  # records that get a rank below the last that may be needed


@dataclass(frozen=True)
class PartitionedSelection(Selection):
    """Holds only the top of the ranking."""

    lazy_table: Callable[[], Any] = pd.DataFrame

    def table(self) -> Any:
        return self.lazy_table()


@dataclass(frozen=True)
class Reviewer:
    """The jobs that run on each partition, and `select`, which runs them."""

    model: ContaminationModel
    weights: str | None
    by: Sequence[str]
    ids: Sequence[str]
    domains: tuple[str, ...] = ()
    allowance: Allowance | None = None

    @property
    def columns(self) -> list[str]:
        return [*self.model.recipe.columns, *filter(None, [self.weights]), *self.by, *self.ids]

    def select(self, partitions: Partitions, request: Request) -> Selection:
        parts = partitions.map(self._totals, self.columns)
        labels = pd.Series([label for own, _ in parts for label in own], dtype=object)
        domains = Groups.of(labels).labels if self.by else ()
        check_limit("domains in partitioned data", len(domains), MAX_DOMAINS)
        totals = np.zeros((2, len(domains) or 1, len(self.model.recipe.responses)))
        for own, sums in parts:
            totals[:, _positions(own, domains)] += sums
        targets = Targets.of(request, self.model.recipe.responses, domains, *totals)
        reviewer = replace(self, domains=domains)
        selection, places = reviewer._ranked(partitions, targets, request.budget)
        if request.is_cautious and self.model.steps.size:
            reviewed = map(np.compress, _split(selection.is_selected, places), places)
            allowances = partitions.map(
                partial(reviewer._allowance, targets), self.columns, reviewed
            )
            reviewer = replace(reviewer, allowance=reduce(add, allowances))
            selection, places = reviewer._ranked(partitions, targets, request.budget)
        job, ranks = (
            partial(reviewer._table, targets, selection.count),
            _split(selection.ranks(), places),
        )
        table = partial(partitions.lazy_frame, job, self.columns, places, ranks)
        return PartitionedSelection(
            **{f.name: getattr(selection, f.name) for f in fields(selection)}, lazy_table=table
        )

    def _ranked(
        self, partitions: Partitions, targets: Targets, budget: int | None
    ) -> tuple[Selection, list[Ints]]:
        """The selection, and where in each partition its records come from."""
        bands = reduce(add, partitions.map(partial(self._bands, targets), self.columns))
        p = len(targets.responses)
        rising, falling, variance = (bands[..., at : at + p] for at in range(0, 3 * p, p))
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
        selection = Selection.ranked(
            _joined(records), targets, _joined_scores(scores), budget, below, partitions.size
        )
        return selection, list(places)

    def _records(self, sample: LocalSample) -> Records:
        records = Records.of(sample.scored, sample.dataset, self.weights, self.by or None, self.ids)
        if not self.domains:
            return records
        domain = _positions(records.domains, self.domains)[records.domain]
        return replace(records, domain=domain, domains=self.domains)

    def _scored(self, targets: Targets, dataset: Dataset) -> tuple[Records, Scores]:
        sample = LocalSample.of(self.model, dataset)
        records = self._records(sample)
        if self.allowance is None:
            return records, records.scores(targets)
        scores, _ = averaged_scores(records, sample.alternatives(), targets, np.zeros(0, np.intp))
        self.allowance.widen(scores, records.domain)
        return records, scores

    def _totals(self, dataset: Dataset) -> tuple[tuple[str, ...], Floats]:
        records = self._records(LocalSample.of(self.model, dataset))
        return records.domains, records.totals()

    def _allowance(self, targets: Targets, dataset: Dataset, reviewed: Ints) -> Allowance:
        sample = LocalSample.of(self.model, dataset)
        return averaged_scores(self._records(sample), sample.alternatives(), targets, reviewed)[1]

    def _bands(self, targets: Targets, dataset: Dataset) -> Floats:
        """(bands, domains, 3p + 1): positive errors, negative errors, variances and the count."""
        records, scores = self._scored(targets, dataset)
        (domains, p), errors = targets.totals.shape, scores.errors
        band = np.searchsorted(BAND_FLOORS, scores.score, side="right") - 1
        terms = [
            errors[:, :p].clip(0),
            errors[:, :p].clip(None, 0),
            errors[:, p:],
            np.ones((len(band), 1)),
        ]
        sums = replace(scores, errors=np.hstack(terms)).sums(
            band * domains + records.domain, len(BAND_FLOORS) * domains
        )
        return sums.reshape(len(BAND_FLOORS), domains, -1)

    def _top(
        self, targets: Targets, floor: float, dataset: Dataset
    ) -> tuple[Ints, Records, Scores]:
        records, scores = self._scored(targets, dataset)
        rows = np.flatnonzero(scores.score >= floor)
        return rows, records.take(rows), scores.take(rows)

    def _table(
        self, targets: Targets, count: int, dataset: Dataset, rows: Ints, ranks: Ints
    ) -> pd.DataFrame:
        records, scores = self._scored(targets, dataset)
        rank = np.zeros(len(dataset), np.int64)
        rank[rows] = ranks
        return records.table(
            scores, pd.arrays.IntegerArray(rank, rank == 0), (rank > 0) & (rank <= count)
        )


def _positions(own: Sequence[str], domains: Sequence[str]) -> Ints:
    return pd.Index(domains).get_indexer(pd.Index(own)) if domains else np.zeros(1, np.intp)


def _split(values: Any, places: list[Ints]) -> list[Any]:
    return np.split(values, np.cumsum([len(rows) for rows in places])[:-1])


def _joined(parts: Sequence[Records]) -> Records:
    ids = pd.concat([part.ids for part in parts])
    predictions = Predictions(
        ids.index,
        np.hstack([part.predictions.reported for part in parts]),
        np.hstack([part.predictions.lines for part in parts]),
    )
    weights = np.concatenate([part.weights for part in parts])
    domain = np.concatenate([part.domain for part in parts])
    return replace(parts[0], predictions=predictions, ids=ids, weights=weights, domain=domain)


def _joined_scores(parts: Sequence[Scores]) -> Scores:
    return Scores(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
