"""Counts over the scored rows. They add across partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Self

import numpy as np

from mismeasure.data.arrays import Ints
from mismeasure.data.dataset import Dataset
from mismeasure.methods.editing.contamination.mixture.components import USUAL_FACTOR
from mismeasure.methods.editing.contamination.mixture.model import MixtureAssessment
from mismeasure.methods.editing.core.assessment import AnyAssessment, AssessedPartitions, Assessment
from mismeasure.methods.editing.core.wording import NamedRows

# A value within this factor of a thousand times its prediction, or a thousandth, is suggestive.
UNIT_SLACK = 3.0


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
    def of(cls, scored: MixtureAssessment) -> Self:
        dataset, has_evidence = scored.dataset, scored.has_evidence
        is_unscored, outliers = np.isnan(scored.p_error), np.flatnonzero(scored.outlier)
        unscored = np.flatnonzero(is_unscored)
        known = ~is_unscored if len(unscored) else slice(None)
        evidence = scored.p_error[outliers] * scored.distance[outliers]
        largest = outliers[evidence == evidence.max(initial=0)][:1]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.log(scored.reported[:, outliers] / scored.expected[:, outliers])
        is_near = np.abs(np.abs(ratio) - np.log(USUAL_FACTOR)) < np.log(UNIT_SLACK)
        zeros = np.zeros(len(scored.reported), np.intp)
        if scored.model.transform.is_lognormal:
            zeros[:] = [np.count_nonzero(values == 0) for values in scored.reported]
        return cls(
            informative=int(np.count_nonzero(has_evidence[known])),
            outliers=len(outliers),
            zeros=zeros,
            unscored=NamedRows.of(unscored, dataset),
            thousandfold=NamedRows.of(outliers[is_near.any(axis=0)], dataset),
            evidence=float(scored.p_error[known] @ scored.distance[known]),
            largest_evidence=float(evidence.max(initial=0)),
            largest=NamedRows.of(largest, dataset),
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


def tally_of(scored: AnyAssessment) -> EditingTally:
    if isinstance(scored, AssessedPartitions):
        return reduce(add, scored.partitions.map(partial(_tally, scored.assess), scored.columns))
    assert isinstance(scored, MixtureAssessment)
    return EditingTally.of(scored)


def _tally(assess: Callable[[Dataset], Assessment], dataset: Dataset) -> EditingTally:
    return tally_of(assess(dataset))
