"""Counts over the scored rows. They add across partitions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mismeasure.data.arrays import Ints
from mismeasure.data.errors import named_rows
from mismeasure.methods.editing.model import Scored
from mismeasure.methods.editing.units import USUAL_FACTOR

NAMED_ROWS = 5
# A value within this factor of a thousand times its prediction, or a thousandth, is suggestive.
UNIT_SLACK = 3.0


@dataclass(frozen=True)
class Some:
    """How many rows are of a kind, and the labels of the first few."""

    count: int
    labels: tuple[Any, ...]

    @classmethod
    def of(cls, rows: Ints, scored: Scored) -> Self:
        return cls(len(rows), tuple(scored.predictions.index[rows[:NAMED_ROWS]].tolist()))

    def __add__(self, other: "Some") -> "Some":
        return Some(self.count + other.count, (self.labels + other.labels)[:NAMED_ROWS])

    def __str__(self) -> str:
        return named_rows(self.labels, self.count)


@dataclass(frozen=True)
class Tally:
    informative: int  # rows with all covariates and some response
    outliers: int
    zeros: Ints  # by response
    unscored: Some
    thousandfold: Some
    evidence: float  # Σ τd, which sets the inflation
    largest_evidence: float
    largest: Some

    @classmethod
    def of(cls, scored: Scored) -> Self:
        predictions, is_lognormal = scored.predictions, scored.model.recipe.is_lognormal
        is_unscored, outliers = np.isnan(scored.p_error), np.flatnonzero(scored.outlier)
        unscored = np.flatnonzero(is_unscored)
        known = ~is_unscored if len(unscored) else slice(None)
        evidence = scored.p_error[outliers] * scored.distance[outliers]
        largest = outliers[evidence == evidence.max(initial=0)][:1]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.log(predictions.reported[:, outliers] / predictions.expected[:, outliers])
        is_near = np.abs(np.abs(ratio) - np.log(USUAL_FACTOR)) < np.log(UNIT_SLACK)
        return cls(
            int(
                np.count_nonzero(scored.has_evidence)
                - np.count_nonzero(scored.has_evidence[unscored])
            ),
            len(outliers),
            np.array(
                [np.count_nonzero(values == 0) * is_lognormal for values in predictions.reported]
            ),
            Some.of(unscored, scored),
            Some.of(outliers[is_near.any(axis=0)], scored),
            float(scored.p_error[known] @ scored.distance[known]),
            float(evidence.max(initial=0)),
            Some.of(largest, scored),
        )

    def __add__(self, other: "Tally") -> "Tally":
        leader = self if self.largest_evidence >= other.largest_evidence else other
        return Tally(
            self.informative + other.informative,
            self.outliers + other.outliers,
            self.zeros + other.zeros,
            self.unscored + other.unscored,
            self.thousandfold + other.thousandfold,
            self.evidence + other.evidence,
            leader.largest_evidence,
            leader.largest,
        )
