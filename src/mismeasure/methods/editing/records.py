"""The records under review: their values, weights and domains, and a line for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, quoted
from mismeasure.methods.editing import ranking
from mismeasure.methods.editing.model import ContaminationModel, Scored
from mismeasure.methods.editing.prediction import Posterior
from mismeasure.methods.editing.targets import Targets

NO_DOMAIN = "(missing)"
REASONS = (
    "{} is far above its expected value",
    "{} is far below its expected value",
    "{} is plausible, but large enough for an unseen error to matter",
    "{} is above its expected value",
    "{} is below its expected value",
)
FAR_ABOVE, FAR_BELOW, INFLUENTIAL, ABOVE, BELOW = range(len(REASONS))
OTHER_REASONS = ("no sign of error", "nothing to check", "not scored: no prediction")
UNLIKELY = 0.1  # below this probability of error, only a record's size can get it selected


@dataclass(frozen=True)
class Scores:
    errors: Floats  # (rows, 2p): relative errors, then their variances
    score: Floats
    suspect: Ints  # the response with the largest local score; −1 if all are 0

    def take(self, rows: Ints) -> "Scores":
        return Scores(self.errors[rows], self.score[rows], self.suspect[rows])


@dataclass(frozen=True)
class Records:
    ids: pd.DataFrame  # indexed like the data, with any columns that identify records
    responses: Sequence[str]
    reported: Floats  # (p, rows)
    posterior: Floats  # (rows, 2p or more): expected values, then their variances
    weights: Floats
    domain: Ints
    domains: tuple[str, ...]
    model: ContaminationModel | None = None  # if one made the predictions
    has_variances: bool = True

    @classmethod
    def of(
        cls, scored: Scored, dataset: Dataset, weights: Any, by: Any, ids: Sequence[str]
    ) -> Self:
        return cls(
            pd.DataFrame({name: dataset.raw(name) for name in ids}, dataset.index),
            scored.model.recipe.responses,
            scored.reported,
            scored.posterior.table,
            weights_of(weights, dataset),
            *domains_of(by, dataset),
            scored.model,
        )

    @property
    def index(self) -> "pd.Index[Any]":
        return self.ids.index

    @cached_property
    def scored(self) -> Scored | None:
        return self.model and Scored(
            self.model, self.index, self.reported, Posterior(self.posterior)
        )

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            ids=self.ids.iloc[rows],
            reported=self.reported.take(rows, axis=1),
            posterior=self.posterior[rows],
            weights=self.weights[rows],
            domain=self.domain[rows],
        )

    def totals(self) -> Floats:
        """(2, domains, p): the sums of the weighted predictions, and of their absolute values."""
        sums = np.zeros((2, len(self.domains) or 1, len(self.responses)))
        ranking.add_totals(self.posterior, self.weights, self.domain, *sums)
        return sums

    def scores(self, targets: Targets) -> Scores:
        rows, p = len(self.index), len(self.responses)
        scores = Scores(np.empty((rows, 2 * p)), np.empty(rows), np.empty(rows, np.intp))
        ranking.relative_errors(
            self.reported, self.posterior, self.weights, self.domain,
            targets.inverse_totals, targets.urgency, float(targets.is_cautious),
            scores.errors, scores.score, scores.suspect,
        )  # fmt: skip
        return scores

    def table(self, scores: Scores, rank: Any, selected: Any) -> pd.DataFrame:
        columns: dict[str, Any] = {"rank": rank, "selected": selected, "score": scores.score.copy()}
        if self.domains:
            columns["domain"] = pd.Categorical.from_codes(self.domain, pd.Index(self.domains))
        if self.scored:
            columns["p_error"] = self.scored.posterior.p_error.copy()
        columns["suspect"] = pd.Categorical.from_codes(scores.suspect, pd.Index(self.responses))
        columns["reason"] = self._reasons(scores, selected)
        for j, name in enumerate(self.responses):
            columns[f"reported_{name}"] = self.reported[j].copy()
            columns[f"predicted_{name}"] = self.posterior[:, j].copy()
        # An identifier that is called "rank" or "score" must not hide ours.
        ids = {name + "_" * (name in columns): self.ids[name].array for name in map(str, self.ids)}
        return pd.DataFrame(ids | columns, self.index, copy=False)

    def _reasons(self, scores: Scores, selected: Any) -> "pd.Categorical[Any]":
        """Few distinct sentences, so that ten million of them cost nothing."""
        labels = [
            *OTHER_REASONS,
            *(text.format(name) for name in self.responses for text in REASONS),
        ]
        codes = np.zeros(len(self.index), np.int16)
        blank = np.flatnonzero(scores.suspect < 0)
        expected = self.posterior[blank, : len(self.responses)].T
        is_reported = ~np.isnan(self.reported[:, blank])
        codes[blank[~is_reported.any(axis=0)]] = 1
        codes[blank[(is_reported & np.isnan(expected)).any(axis=0)]] = 2
        is_notable = selected | self.scored.outlier if self.scored else True
        rows = np.flatnonzero(is_notable & (scores.suspect >= 0))
        suspect = scores.suspect[rows]
        is_below = self.reported[suspect, rows] < self.posterior[rows, suspect]
        kind = np.where(is_below, BELOW, ABOVE)
        if self.scored:
            kind[self.scored.posterior.p_error[rows] < UNLIKELY] = INFLUENTIAL
            kind = np.where(
                self.scored.outlier[rows], np.where(is_below, FAR_BELOW, FAR_ABOVE), kind
            )
        codes[rows] = len(OTHER_REASONS) + suspect * len(REASONS) + kind
        if self.scored and (units := self.scored.model.unit_labels[1:]):
            unit = self.scored.unit_classes(rows)
            codes[rows[unit > 0]] = len(labels) + unit[unit > 0] - 1
            labels += [f"wrong unit: {label}" for label in units]
        return pd.Categorical.from_codes(codes, pd.Index(labels))


def weights_of(weights: Any, dataset: Dataset) -> Floats:
    if weights is not None and not isinstance(weights, str):
        dataset, weights = beside(dataset.index, weights=weights), "weights"
    return np.require(dataset.weights(weights), requirements="CW")


def domains_of(by: Any, dataset: Dataset) -> tuple[Ints, tuple[str, ...]]:
    """From column names, or one value for each row. Rows without a domain form their own."""
    if by is None:
        return np.zeros(len(dataset), np.intp), ()
    names = [by] if isinstance(by, str) else by
    if not (isinstance(names, list | tuple) and 0 < len(names) < len(dataset)):
        dataset, names = beside(dataset.index, by=by), ["by"]
    groups = dataset.groups(*names)
    if groups.codes.min() >= 0:
        return np.require(groups.codes, requirements="CW"), groups.labels
    return np.where(groups.codes < 0, len(groups.labels), groups.codes), (*groups.labels, NO_DOMAIN)


def beside(index: "pd.Index[Any]", **columns: Any) -> Dataset:
    """Values given apart from the data: matched by index if they have one, else by position."""
    return Dataset.open(
        pd.DataFrame({name: aligned(values, index, name) for name, values in columns.items()})
    )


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
