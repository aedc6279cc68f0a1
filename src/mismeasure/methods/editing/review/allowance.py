"""What the cautious rule allows for the model's own uncertainty.

Estimated parameters fit their own rows too well, most of all in small strata. Averaging over models
that fit about as well mends each record's error and variance. What their errors have in common
adds to the variance of a sum, and is spread over the records in proportion to their own.
"""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.methods.editing.review.records import ReviewRecords
from mismeasure.methods.editing.review.state import ReviewSelection
from mismeasure.methods.editing.review.targets import ReviewOptions, ReviewTargets


@dataclass(frozen=True)
class ModelAllowance:
    """Sums over the records that a first selection left unreviewed. They add across partitions."""

    shifts: Floats  # (alternatives, domains, p): how far each alternative moves the error
    variances: Floats  # (domains, p)

    def __add__(self, other: "ModelAllowance") -> "ModelAllowance":
        return ModelAllowance(self.shifts + other.shifts, self.variances + other.variances)

    def widened(self, targets: ReviewTargets) -> ReviewTargets:
        return replace(targets, widening=1 + self.shifts.var(axis=0) / self.variances.clip(1e-300))


def averaged(records: ReviewRecords, reviewed: Ints) -> tuple[ReviewRecords, ModelAllowance]:
    plain, everyone = records.assessed, slice(None)
    weights = np.where(np.isnan(plain.reported - plain.expected), 0, records.open_weights)
    weights[:, reviewed] = 0
    mean, shifts = np.zeros((2, *weights.shape)), []
    for other in plain.alternatives():
        mean[0] += other.expected
        mean[1] += other.variance
        shift = np.where(weights, (other.expected - plain.expected) * weights, 0)
        shifts.append(records.domains.sums(shift, everyone))
    mean /= len(shifts)
    variances = records.domains.sums(np.where(weights, mean[1] * weights**2, 0), everyone)
    return replace(records, averaged=mean), ModelAllowance(np.array(shifts), variances)


def select_in_memory(records: ReviewRecords, options: ReviewOptions) -> ReviewSelection:
    """Select by the model alone; then, under the cautious rule, again with the allowance."""
    assessed = records.assessed
    targets = ReviewTargets.of(
        options, assessed.responses, records.domains.labels, records.totals()
    )
    plain = ReviewSelection.of(records, targets)
    if not (targets.is_cautious and assessed.has_alternatives):
        return plain
    records, allowance = averaged(records, plain.chosen)
    return ReviewSelection.of(records, allowance.widened(targets))
