"""Counts over the scored rows. They add across partitions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mismeasure.data.arrays import Ints
from mismeasure.data.errors import named_rows
from mismeasure.methods.editing.core.components import USUAL_FACTOR
from mismeasure.methods.editing.core.model import ScoredRows

NAMED_ROWS = 5
# A value within this factor of a thousand times its prediction, or a thousandth, is suggestive.
UNIT_SLACK = 3.0


@dataclass(frozen=True)
class NamedRows:
    """How many rows are of a kind, and the labels of the first few."""

    count: int
    labels: tuple[Any, ...]

    @classmethod
    def of(cls, rows: Ints, scored: ScoredRows) -> Self:
        return cls(len(rows), tuple(scored.predictions.index[rows[:NAMED_ROWS]].tolist()))

    def __add__(self, other: "NamedRows") -> "NamedRows":
        return NamedRows(self.count + other.count, (self.labels + other.labels)[:NAMED_ROWS])

    def __str__(self) -> str:
        return named_rows(self.labels, self.count)


@dataclass(frozen=True)
class EditingTally:
    informative: int  # rows with all covariates and some response
    outliers: int
    zeros: Ints  # by response
    unscored: NamedRows
    thousandfold: NamedRows
    evidence: float  # Σ τd, which sets the inflation
    largest_evidence: float
    largest: NamedRows

    @classmethod
    def of(cls, scored: ScoredRows) -> Self:
        predictions, has_evidence = scored.predictions, scored.has_evidence
        is_unscored, outliers = np.isnan(scored.p_error), np.flatnonzero(scored.outlier)
        unscored = np.flatnonzero(is_unscored)
        known = ~is_unscored if len(unscored) else slice(None)
        evidence = scored.p_error[outliers] * scored.distance[outliers]
        largest = outliers[evidence == evidence.max(initial=0)][:1]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.log(predictions.reported[:, outliers] / predictions.expected[:, outliers])
        is_near = np.abs(np.abs(ratio) - np.log(USUAL_FACTOR)) < np.log(UNIT_SLACK)
        zeros = np.zeros(len(predictions.reported), np.intp)
        if scored.model.transform.is_lognormal:
            zeros[:] = [np.count_nonzero(values == 0) for values in predictions.reported]
        return cls(
            informative=int(np.count_nonzero(has_evidence[known])),
            outliers=len(outliers),
            zeros=zeros,
            unscored=NamedRows.of(unscored, scored),
            thousandfold=NamedRows.of(outliers[is_near.any(axis=0)], scored),
            evidence=float(scored.p_error[known] @ scored.distance[known]),
            largest_evidence=float(evidence.max(initial=0)),
            largest=NamedRows.of(largest, scored),
        )

    def __add__(self, other: "EditingTally") -> "EditingTally":
        leader = self if self.largest_evidence >= other.largest_evidence else other
        return EditingTally(
            self.informative + other.informative,
            self.outliers + other.outliers,
            self.zeros + other.zeros,
            self.unscored + other.unscored,
            self.thousandfold + other.thousandfold,
            self.evidence + other.evidence,
            leader.largest_evidence,
            leader.largest,
        )
