"""The records under review: their values, weights and domains, and a line for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, quoted
from mismeasure.methods.editing.core.model import ContaminationModel, ScoredFrame, ScoredRows
from mismeasure.methods.editing.core.prediction import P_ERROR, RecordPredictions
from mismeasure.methods.editing.review import ranking
from mismeasure.methods.editing.review.targets import ReviewOptions, ReviewTargets

NO_DOMAIN = "(missing)"
REASONS = (
    "{} is far above its expected value",
    "{} is far below its expected value",
    "{} is plausible, but large enough for an unseen error to matter",
    "{} is above its expected value",
    "{} is below its expected value",
)
FAR_ABOVE, FAR_BELOW, INFLUENTIAL, ABOVE, BELOW = range(len(REASONS))
OTHER_REASONS = ("no sign of error", "nothing reported", "not scored: no prediction")
NO_SIGN, NOTHING_REPORTED, NOT_SCORED = range(len(OTHER_REASONS))
UNLIKELY = 0.1  # below this probability of error, only a record's size can get it selected


@dataclass(frozen=True)
class RecordScores:
    errors: Floats  # (rows, 2p): relative errors, then their variances
    score: Floats
    suspect: NDArray[np.int8]  # the response with the largest local score; −1 if all are 0

    def sums(self, group: Ints, groups: int) -> Floats:
        sums = np.zeros((groups, self.errors.shape[1]))
        ranking.add_errors(self.errors, group, sums)
        return sums

    def take(self, rows: Ints) -> "RecordScores":
        return RecordScores(self.errors[rows], self.score[rows], self.suspect[rows])


@dataclass(frozen=True)
class ReviewRecords:
    responses: Sequence[str]
    predictions: RecordPredictions
    ids: pd.DataFrame  # any columns that identify records
    weights: Floats  # empty if all are 1
    domain: Ints
    domains: Sequence[str]
    model: ContaminationModel | None = None  # if one made the predictions
    has_variances: bool = True

    @classmethod
    def of(cls, scored: ScoredFrame, options: ReviewOptions) -> Self:
        dataset = scored.dataset
        return cls(
            scored.model.transform.responses,
            scored.predictions,
            pd.DataFrame({name: dataset.raw(name) for name in options.ids}, dataset.index),
            weights_of(options.weights, dataset),
            *domains_of(options.by, dataset),
            scored.model,
        )

    @property
    def index(self) -> "pd.Index[Any]":
        return self.predictions.index

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            predictions=self.predictions.take(rows),
            ids=self.ids.iloc[rows],
            weights=self.weights[rows] if len(self.weights) else self.weights,
            domain=self.domain[rows],
        )

    def totals(self) -> Floats:
        """(2, domains, p): the sums of the weighted predictions, and of their absolute values."""
        sums = np.zeros((2, len(self.domains) or 1, len(self.responses)))
        ranking.add_totals(self.predictions.lines, self.weights, self.domain, *sums)
        return sums

    def scores(self, targets: ReviewTargets) -> RecordScores:
        rows, p = len(self.index), len(self.responses)
        scores = RecordScores(np.empty((rows, 2 * p)), np.empty(rows), np.empty(rows, np.int8))
        ranking.relative_errors(
            self.predictions.reported, self.predictions.lines, self.weights, self.domain,
            targets.inverse_totals, targets.urgency, float(targets.is_cautious),
            scores.errors, scores.score, scores.suspect,
        )  # fmt: skip
        return scores

    def error_sums(self, scores: RecordScores, reviewed: Ints) -> Floats:
        """(2, domains, 2p): the errors and variances of the records left, and of those reviewed."""
        group, domains = self.domain.copy(), len(self.domains) or 1
        group[reviewed] += domains
        return scores.sums(group, 2 * domains).reshape(2, domains, -1)

    def table(self, scores: RecordScores, rank: Any, selected: Bools) -> pd.DataFrame:
        columns: dict[str, Any] = {"rank": rank, "selected": selected, "score": scores.score.copy()}
        if self.domains:
            domains = pd.Index(self.domains)
            columns["domain"] = pd.Categorical.from_codes(self.domain.copy(), domains)
        if self.model:
            columns["p_error"] = self.predictions.column(P_ERROR)
        responses = pd.Index(self.responses)
        columns["suspect"] = pd.Categorical.from_codes(scores.suspect.copy(), responses)
        columns["reason"] = self._reasons(scores, selected)
        for j, name in enumerate(self.responses):
            columns[f"reported_{name}"] = self.predictions.reported_column(j)
            columns[f"predicted_{name}"] = self.predictions.column(j)
        # An identifier that is called "rank" or "score" must not hide ours.
        taken = {*columns, "row", "reported", "predicted"}
        ids = {f"{name}_" if name in taken else name: self.ids[name] for name in map(str, self.ids)}
        return pd.DataFrame(ids | columns, self.index, copy=False)

    def _reasons(self, scores: RecordScores, selected: Bools) -> "pd.Categorical[Any]":
        """Few distinct sentences, so that ten million of them cost nothing."""
        reported, expected = self.predictions.reported, self.predictions.expected
        scored = self.model and ScoredRows(self.model, self.predictions)
        labels = [*OTHER_REASONS, *(text.format(y) for y in self.responses for text in REASONS)]
        codes = np.full(len(self.index), NO_SIGN, np.int16)
        blank = np.flatnonzero(scores.suspect < 0)
        is_reported = ~np.isnan(reported[:, blank])
        codes[blank[~is_reported.any(axis=0)]] = NOTHING_REPORTED
        codes[blank[(is_reported & np.isnan(expected[:, blank])).any(axis=0)]] = NOT_SCORED
        is_notable = selected | scored.outlier if scored else True
        rows = np.flatnonzero(is_notable & (scores.suspect >= 0))
        suspect = scores.suspect[rows].astype(np.intp)
        is_below = reported[suspect, rows] < expected[suspect, rows]
        kind = np.where(is_below, BELOW, ABOVE)
        if scored:
            kind[scored.p_error[rows] < UNLIKELY] = INFLUENTIAL
            kind = np.where(scored.outlier[rows], np.where(is_below, FAR_BELOW, FAR_ABOVE), kind)
        codes[rows] = len(OTHER_REASONS) + suspect * len(REASONS) + kind
        if scored:
            unit = scored.unit_classes(rows)
            codes[rows[unit > 0]] = len(labels) + unit[unit > 0] - 1
            labels += [f"wrong unit: {label}" for label in scored.model.unit_labels[1:]]
        return pd.Categorical.from_codes(codes, pd.Index(labels))


def weights_of(weights: Any, dataset: Dataset) -> Floats:
    if weights is None:
        return np.zeros(0)
    if not isinstance(weights, str):
        dataset, weights = _beside(dataset, weights, "weights"), "weights"
    return np.require(dataset.weights(weights), requirements=["C", "W"])


def domains_of(by: Any, dataset: Dataset) -> tuple[Ints, tuple[str, ...]]:
    """From column names, or one value for each row. Rows without a domain form their own."""
    if by is None:
        return np.zeros(len(dataset), np.intp), ()
    names = [by] if isinstance(by, str) else by
    if not (isinstance(names, list | tuple) and 0 < len(names) < len(dataset)):
        dataset, names = _beside(dataset, by, "by"), ["by"]
    groups = dataset.groups(*names)
    if groups.codes.min() >= 0:
        return np.require(groups.codes, requirements=["C", "W"]), groups.labels
    return np.where(groups.codes < 0, len(groups.labels), groups.codes), (*groups.labels, NO_DOMAIN)


def _beside(dataset: Dataset, values: Any, name: str) -> Dataset:
    """Values given apart from the data: matched by index if they have one, else by position."""
    return Dataset.open(pd.DataFrame({name: aligned(values, dataset.index, name)}))


def aligned(values: Any, index: "pd.Index[Any]", name: str) -> Any:
    if not isinstance(values, pd.Series | pd.DataFrame):
        values = np.asarray(values)
        if values.ndim not in (1, 2) or len(values) != len(index):
            raise InputError(f"{name} needs one value for each of the {len(index):,} rows.")
        return pd.Series(values, index) if values.ndim == 1 else pd.DataFrame(values, index)
    if values.index.equals(index):
        return values
    if not values.index.is_unique or not index.isin(values.index).all():
        raise InputError(f"The index of {quoted(name)} does not match that of the data.")
    return values.loc[index]
