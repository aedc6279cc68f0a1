"""What the cautious rule allows for the model's own uncertainty.

Estimated parameters fit their own rows too well, most of all in small strata. Averaging over models
that fit about as well mends each record's error and variance. What their errors have in common
adds to the variance of a sum, and is spread over the records in proportion to their own.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.methods.editing.core.model import ScoredFrame
from mismeasure.methods.editing.core.prediction import RecordPredictions
from mismeasure.methods.editing.review.records import RecordScores, ReviewRecords
from mismeasure.methods.editing.review.state import ReviewSelection
from mismeasure.methods.editing.review.targets import ReviewOptions, ReviewTargets


@dataclass(frozen=True)
class ModelAllowance:
    """Sums over the records that a first selection left unreviewed. They add across partitions."""

    shifts: Floats  # (alternatives, domains, p): how far each alternative moves the relative error
    variances: Floats  # (domains, p)

    def __add__(self, other: "ModelAllowance") -> "ModelAllowance":
        return ModelAllowance(self.shifts + other.shifts, self.variances + other.variances)

    def widen(self, scores: RecordScores, domain: Ints) -> None:
        factor = 1 + self.shifts.var(axis=0) / self.variances.clip(1e-300)
        scores.errors[:, factor.shape[1] :] *= factor[domain]


def averaged_scores(
    records: ReviewRecords,
    alternatives: Iterable[RecordPredictions],
    targets: ReviewTargets,
    reviewed: Ints,
) -> tuple[RecordScores, ModelAllowance]:
    plain, p = records.predictions, len(records.responses)
    weights = records.weights.copy() if len(records.weights) else np.ones(len(records.index))
    weights[reviewed] = 0
    mean = RecordPredictions(plain.index, plain.reported, np.zeros_like(plain.lines))
    shifts = []
    for other in alternatives:
        mean.lines[: 2 * p] += other.lines[: 2 * p]
        other.expected[:] = np.where(np.isnan(plain.reported), 0, other.expected - plain.expected)
        shifts.append(replace(records, predictions=other, weights=weights).totals()[0])
    mean.lines[: 2 * p] /= len(shifts)
    scores = replace(records, predictions=mean).scores(targets)
    left = records.error_sums(scores, reviewed)[0]
    return scores, ModelAllowance(np.array(shifts) * targets.inverse_totals, left[:, p:])


def select_in_memory(scored: ScoredFrame, options: ReviewOptions) -> ReviewSelection:
    """Select by the model alone; then, under the cautious rule, again with the allowance."""
    records = ReviewRecords.of(scored, options)
    plain = ReviewSelection.of(records, options)
    targets = plain.targets
    if not (targets.is_cautious and scored.model.steps.size):
        return plain
    scores, allowance = averaged_scores(records, scored.alternatives(), targets, plain.chosen)
    allowance.widen(scores, records.domain)
    return ReviewSelection.ranked(records, targets, scores, plain.below)
