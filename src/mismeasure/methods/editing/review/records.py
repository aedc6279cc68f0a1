"""The records under review: their values, weights and domains, and a line for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.methods.editing.core.assessment import Assessment
from mismeasure.methods.editing.core.chunks import chunks, scratch
from mismeasure.methods.editing.review import ranking
from mismeasure.methods.editing.review.domains import Domains, weights_of
from mismeasure.methods.editing.review.names import ROW, RecordNames
from mismeasure.methods.editing.review.ranking import FIRST_DOUBT, ROUNDED_BITS
from mismeasure.methods.editing.review.targets import ReviewOptions, ReviewTargets

OTHER_REASONS = (
    "no sign of error",
    "nothing reported",
    "not scored: no prediction",
    "checked and confirmed",
    "checked and corrected",
)
NO_SIGN, NOTHING_REPORTED, NOT_SCORED, CONFIRMED, CORRECTED = range(len(OTHER_REASONS))
INFLUENTIAL = "{} is plausible, but large enough for an unseen error to matter"
UNLIKELY = 0.1  # below this probability of error, only a record's size can get it selected


@dataclass(frozen=True)
class CheckedRecords:
    rows: Ints  # rising
    truth: Floats  # (p, rows): NaN only where a gap stays one

    @classmethod
    def none(cls, p: int) -> Self:
        return cls(np.zeros(0, np.intp), np.zeros((p, 0)))

    def __len__(self) -> int:
        return len(self.rows)

    def __or__(self, other: "CheckedRecords") -> "CheckedRecords":
        rows, first = np.unique(np.r_[self.rows, other.rows], return_index=True)
        return CheckedRecords(rows, np.hstack([self.truth, other.truth])[:, first])

    def changed(self, reported: Floats) -> Bools:
        """(p, rows), from the reports of all the records."""
        return np.asarray((self.truth != reported[:, self.rows]) & ~np.isnan(self.truth))


@dataclass(frozen=True)
class RecordScores:
    score: Floats
    suspect: NDArray[np.int8]  # a response, or −1 if the score is 0


@dataclass(frozen=True)
class ReviewRecords:
    assessed: Assessment
    names: RecordNames
    weights: Floats
    domains: Domains
    checked: CheckedRecords
    averaged: Floats | None = None  # expected values and variances to score by, if not the model's

    @classmethod
    def of(cls, assessed: Assessment, options: ReviewOptions) -> Self:
        dataset = assessed.dataset
        return cls(
            assessed,
            RecordNames(dataset, options.ids),
            weights_of(options.weights, dataset),
            Domains.of(dataset, options.by, options.tables),
            CheckedRecords.none(len(assessed.responses)),
        )

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def index(self) -> "pd.Index[Any]":
        return self.assessed.dataset.index

    @property
    def term_shape(self) -> tuple[int, int]:
        return FIRST_DOUBT + self.assessed.n_doubts, len(self.assessed.responses)

    @cached_property
    def open_weights(self) -> Floats:
        """0 for a checked record, which has no error left."""
        if not len(self.checked):
            return self.weights
        weights = self.weights.copy()
        weights[self.checked.rows] = 0
        return weights

    def totals(self, values: Floats | None = None) -> Floats:
        """(domains, 2, p): weighted sums of the typical `values`, and of their sizes.

        What checks have found takes their place.
        """
        assessed, rows, truth = self.assessed, self.checked.rows, self.checked.truth
        if values is None:
            values = assessed.expected if assessed.typical is None else assessed.typical
        sums, codes = np.zeros((len(self.domains.labels), 2, len(values))), self.domains.codes
        found = np.ascontiguousarray(np.where(np.isnan(truth), values[:, rows], truth))
        ranking.add_totals(found, self.weights[rows], codes.take(rows, 1), sums)
        ranking.add_totals(values, self.open_weights, codes, sums)
        return sums

    @property
    def _beliefs(self) -> Iterable[Floats]:
        return (
            (self.assessed.expected, self.assessed.variance)
            if self.averaged is None
            else self.averaged
        )

    def scores(self, targets: ReviewTargets) -> RecordScores:
        scores = RecordScores(np.empty(len(self)), np.empty(len(self), np.int8))
        urgency = targets.urgency if targets.is_cautious else abs(targets.inverse_totals)
        expected, variance = self._beliefs
        ranking.score_records(
            self.assessed.reported, expected, variance, self.assessed.p_cell, self.open_weights,
            self.domains.codes, urgency, float(targets.is_cautious),
            np.empty((len(expected) + 2, 1024)), scores.score, scores.suspect,
        )  # fmt: skip
        scores.score.view(np.int64)[:] &= -1 << ROUNDED_BITS
        return scores

    def terms(self, rows: Ints | slice) -> Floats:
        """(terms, p, rows): weighted errors, variances and doubts. Valid until the next call."""
        expected, variance = self._beliefs
        weights = self.open_weights[rows]
        terms = scratch("terms", *self.term_shape, len(weights), fill=None)
        reported, mean, spread = (
            lines[:, rows].copy() for lines in (self.assessed.reported, expected, variance)
        )
        ranking.weigh_errors(reported, mean, spread, weights, terms)
        self.assessed.doubts(rows, weights, terms[FIRST_DOUBT:])
        return terms

    def sums(self, rows: Ints) -> Floats:
        """(domains, terms, p)."""
        sums = np.zeros((len(self.domains.labels), *self.term_shape))
        for chunk in chunks(len(rows), prod(self.term_shape)):
            self.domains.add(self.terms(rows[chunk]), rows[chunk], sums)
        return sums

    def table(
        self, scores: RecordScores, rank: Any, selected: Bools, rows: Ints | None = None
    ) -> pd.DataFrame:
        """Of all the records, which shares the model's arrays; or of these `rows`."""
        assessed, labels = self.assessed, self.domains.labels
        own: Any = slice(None) if rows is None else rows
        columns: dict[str, Any] = {
            "rank": rank,
            "selected": selected,
            "score": scores.score[own].copy(),
        }
        if len(labels[0]) == 1:
            domains = pd.Index([domain for (domain,) in labels])
            columns["domain"] = pd.Categorical.from_codes(
                self.domains.codes[0, own].copy(), domains
            )
        if assessed.p_error is not None:
            columns |= assessed.columns("p_error", rows)
        responses = pd.Index(assessed.responses)
        columns["suspect"] = pd.Categorical.from_codes(scores.suspect[own].copy(), responses)
        columns["reason"] = self._reasons(scores.suspect[own], selected, rows)
        reported, predicted = assessed.columns("reported", rows), assessed.columns("expected", rows)
        for name in assessed.responses:
            columns |= {f"reported_{name}": reported[name], f"predicted_{name}": predicted[name]}
        # An identifier that is called "rank" or "score" must not hide ours.
        taken = {*columns, ROW, "reported", "predicted"}
        ids = {
            f"{name}_" if name in taken else name: self.names.columns[name].array[own]
            for name in self.names.ids
        }
        ids = {name: values.copy() for name, values in ids.items()} if rows is None else ids
        return pd.DataFrame(ids | columns, self.index[own], copy=False)

    def _reasons(
        self, suspect: NDArray[np.int8], selected: Bools, rows: Ints | None
    ) -> "pd.Categorical[Any]":
        """Few distinct sentences, so that ten million of them cost nothing."""
        assessed, own = self.assessed, slice(None) if rows is None else rows
        rows, codes = np.arange(len(self))[own], np.full(len(suspect), NO_SIGN, np.int16)
        blank = np.flatnonzero(suspect < 0)
        is_reported = ~np.isnan(assessed.reported[:, rows[blank]])
        codes[blank[~is_reported.any(axis=0)]] = NOTHING_REPORTED
        is_unscored = is_reported & np.isnan(assessed.expected[:, rows[blank]])
        codes[blank[is_unscored.any(axis=0)]] = NOT_SCORED
        is_changed = self.checked.changed(assessed.reported).any(axis=0)
        codes[blank[np.isin(rows[blank], self.checked.rows)]] = CONFIRMED
        codes[blank[np.isin(rows[blank], self.checked.rows[is_changed])]] = CORRECTED

        is_notable = True if assessed.p_error is None else selected | assessed.outlier[own]
        notable = np.flatnonzero(is_notable & (suspect >= 0))
        cells = suspect[notable].astype(np.intp)
        kinds, phrases = assessed.reasons(rows[notable], cells)
        if assessed.p_error is not None:
            kinds[assessed.p_error[rows[notable]] < UNLIKELY] = len(phrases)
        phrases, p = [*phrases, INFLUENTIAL], len(assessed.responses)
        own, pairs = pd.factorize(kinds * p + cells, sort=True)
        worded = [phrases[at // p].replace("{}", assessed.responses[at % p], 1) for at in pairs]
        distinct, labels = pd.factorize(pd.Index([*OTHER_REASONS, *worded]))
        codes[notable] = distinct[len(OTHER_REASONS) + own]
        return pd.Categorical.from_codes(codes, labels, validate=False)
