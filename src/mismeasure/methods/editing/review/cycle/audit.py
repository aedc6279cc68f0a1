"""The audit: a random sample of the unchecked records, which bounds errors of any kind.

It is a priority sample (Duffield, Lund and Thorup 2007) with a difference estimator (Ilves and
Laitila 2009). A record with exposure a and a uniform u has priority a/u. The sample is the top n;
with τ the next priority, a record was drawn with chance π = min(1, a/τ). Samples are nested.
"""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.intervals import critical_value
from mismeasure.methods.editing.core.assessment import Assessment
from mismeasure.methods.editing.review.records import ReviewRecords
from mismeasure.methods.editing.review.state import ReviewSelection, TotalErrors
from mismeasure.methods.editing.review.targets import LEVEL, ReviewTargets

LEAST_EXPOSURE = 0.1  # of a value's size, however well it fits
MANY_NEGATIVES = 0.05  # in a column with more, any value may have lost its sign
FIRST_PRIORITY = 1 / 3  # of the threshold: an open audit starts with the records above it


@dataclass(frozen=True)
class AuditSample:
    """The records that were unchecked when the audit began, by falling priority."""

    seed: int
    rows: Ints
    exposure: Floats  # (p, rows), weighted
    sizes: Floats  # a
    priorities: Floats  # and a last 0

    @classmethod
    def draw(cls, listed: ReviewSelection, seed: int) -> Self:
        records, urgency = listed.records, listed.targets.urgency
        exposure = _exposure(records.assessed) * records.open_weights
        by_table = ((exposure * urgency[codes].T).max(axis=0) for codes in records.domains.codes)
        sizes = reduce(np.maximum, by_table)
        rows = np.flatnonzero(sizes)
        priorities = sizes[rows] / records.names.uniforms(rows, seed)
        order = np.argsort(-priorities, kind="stable")
        rows = rows[order]
        return cls(seed, rows, exposure[:, rows], sizes[rows], np.append(priorities[order], 0))

    def errors(self, records: ReviewRecords, targets: ReviewTargets, n: int) -> TotalErrors:
        """In the totals of `records`, among whose checks the first n must be."""
        rows, checked, domains = self.rows[:n], records.checked, records.domains
        truth = checked.truth[:, np.searchsorted(checked.rows, rows)]
        found = np.nan_to_num(records.assessed.reported[:, rows] - truth) * records.weights[rows]
        odds = (self.priorities[n] / self.sizes - 1).clip(0)  # 1/π − 1
        # One more error, unseen: as large as any could be, or as any that was found.
        unseen, largest = self.exposure * odds, np.zeros(targets.totals.shape)
        np.maximum(unseen[:, :n], abs(found) * odds[:n], out=unseen[:, :n])
        for codes, (j, line) in product(domains.codes, enumerate(unseen)):
            np.maximum.at(largest[:, j], codes[self.rows], line)
        terms = np.stack([found, found * odds[:n], found**2 * odds[:n] * (1 + odds[:n])])
        corrected, after, variance = domains.sums(terms, rows).swapaxes(0, 1)
        return TotalErrors(targets, corrected + after, after, audit_margin(variance, largest))


def audit_margin(variance: Floats, largest_unseen: Floats) -> Floats:
    """With no error found, 2.96 unseen ones, and with one 4.77. Poisson's are 3.00 and 4.74."""
    return largest_unseen + critical_value(LEVEL) * np.sqrt(variance + largest_unseen**2)


def _exposure(assessed: Assessment) -> Floats:
    """(p, rows): how wrong each cell could be."""
    reported, (ordinary, deviation, p_zero) = assessed.reported, assessed.ordinary()
    size = abs(reported)
    # Where nothing is expected a value may still be due, and so every record gets a chance.
    average = np.nansum(size, axis=1, keepdims=True) / size.shape[1]
    ordinary = np.where(ordinary > 0, ordinary, average)
    larger = np.maximum(size, ordinary)
    exposure = np.hypot(size - ordinary, 2 * deviation).clip(LEAST_EXPOSURE * larger, larger)
    if_false = ordinary * np.maximum(np.sqrt(1 - p_zero), LEAST_EXPOSURE)
    is_negative = reported < 0
    may_flip = is_negative | (is_negative.mean(axis=1, keepdims=True) > MANY_NEGATIVES)
    exposure = np.where(size == 0, if_false, np.maximum(exposure, 2 * size * may_flip))
    return np.asarray(np.nan_to_num(exposure))


@dataclass(frozen=True)
class Audit:
    """Where an audit stands."""

    sample: AuditSample
    is_open_ended: bool
    n: int
    n_before: int  # the checks that were made before it
    pending: Ints  # the records of the sample that are still to check, the most exposed first
    errors: TotalErrors  # NaN until there are none

    @classmethod
    def of(
        cls, sample: AuditSample, size: int | None, listed: ReviewSelection, records: ReviewRecords
    ) -> Self:
        """`records` holds all the checks. Without a size, it grows until its limits are met."""
        targets, n_before = listed.targets, len(listed.records.checked)
        is_pending = ~np.isin(sample.rows, records.checked.rows)
        first = np.count_nonzero(sample.priorities > FIRST_PRIORITY * targets.thresholds.max())
        n = min(int(first) if size is None else size, len(sample.rows))
        corrected = targets
        if targets.options.totals is None:
            corrected = replace(targets, totals=records.totals(records.assessed.reported)[:, 0])
        while not is_pending[:n].any():
            errors = sample.errors(records, corrected, n)
            if size is not None or errors.are_within_thresholds or n == len(sample.rows):
                return cls(sample, size is None, n, n_before, sample.rows[:0], errors)
            n = min(int(1.25 * n) + 5, len(sample.rows))
        pending, unknown = np.flatnonzero(is_pending[:n]), np.full(targets.totals.shape, np.nan)
        pending = pending[np.argsort(-sample.sizes[pending], kind="stable")]
        errors = TotalErrors(targets, unknown, unknown, unknown)
        return cls(sample, size is None, n, n_before, sample.rows[pending], errors)
