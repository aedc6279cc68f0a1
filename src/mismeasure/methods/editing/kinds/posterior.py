"""What is believed of the true values of a run of rows, given how common each kind of error is.

A record has at most one error of size. Its zeros and signs are judged apart, cell by cell.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.methods.editing.core.covariates import RowRegression
from mismeasure.methods.editing.core.sums import chunks
from mismeasure.methods.editing.core.transform import MAX_LOG
from mismeasure.methods.editing.kinds.catalogue import SEVERAL, SIGN, ZERO, ErrorShares
from mismeasure.methods.editing.kinds.kernel import CHANCE, DF, SHIFT, SQUARE, ClassSums, SweptRows
from mismeasure.methods.editing.kinds.zeros import ZerosAndSigns


@dataclass(frozen=True)
class PlacedRows:
    """Reports, (p, rows), beside where they should lie."""

    reported: Floats
    regression: RowRegression
    flags: Bools  # (logged covariates, rows): those that are 0 or less

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.reported[:, rows], self.regression.take(rows), self.flags[:, rows])


class RowPosterior:
    """Arrays are (p, rows) unless they say otherwise."""

    def __init__(self, rows: PlacedRows, zeros: ZerosAndSigns, shares: ErrorShares) -> None:
        self._shares, self._centre = shares, rows.regression.centre
        self._reported = np.nan_to_num(rows.reported)
        self._is_gap, self._is_observed = np.isnan(rows.reported), self._reported != 0
        self._residuals = log_residuals(self._reported, self._centre)
        self._swept = SweptRows.of(rows.regression, self._is_observed)
        self._sums = ClassSums.of(self._swept, self._residuals, shares, moments=True)
        # P(kind) is θL times this.
        self._scale = 1 / (1 + shares.undiscounted @ self._sums.ratios)
        self._change = self._sums.change.sum(axis=0) * self._scale  # E f − 1, but for the sign

        self._p_negative = zeros.probability(SIGN, self._centre, rows.flags)
        self._sign_evidence = self._evidence(
            SIGN, zeros.sign_ratios(self._reported, self._p_negative)
        )
        self._p_sign = shares.shares[SIGN] * self._sign_evidence
        self.p_zero = self._zero_evidence = np.zeros_like(self._reported)
        if not self._is_observed.all():
            self.p_zero = zeros.probability(ZERO, self._centre, rows.flags)
            self._zero_evidence = self._evidence(
                ZERO, zeros.zero_ratios(rows.reported, self.p_zero)
            )
        self._p_false_zero = shares.shares[ZERO] * self._zero_evidence

    def _evidence(self, kind: int, ratios: Floats) -> Floats:
        return np.asarray(ratios / (1 + self._shares.undiscounted[kind] * ratios))

    @property
    def evidence(self) -> Floats:
        """(kinds, rows): the expected number of errors of each kind, for each unit of its share."""
        evidence = self._sums.ratios * self._scale
        evidence[ZERO], evidence[SIGN] = self._zero_evidence.sum(0), self._sign_evidence.sum(0)
        return evidence

    @cached_property
    def _shift(self) -> Floats:
        return np.asarray(self._sums.cells[SHIFT] * self._scale)

    @cached_property
    def unreported(self) -> tuple[Floats, Floats]:
        """The median size of a value in place of a zero or a gap, and the variance of its log."""
        if self._is_observed.all():
            return np.zeros_like(self._reported), np.zeros_like(self._reported)
        # The other cells count as they would be without their own errors.
        mended = self._residuals - self._shift
        product = self._swept.times(mended)
        widening = (DF + self._swept.distance(mended, product)) / (self._swept.count + DF - 2)
        median = np.exp(np.minimum(self._centre + product, MAX_LOG)) * ~self._is_observed
        return median, (self._swept.matrix.diagonal().T * widening).clip(0, 1)

    @cached_property
    def _unreported_moments(self) -> tuple[Floats, Floats]:
        """The mean and the mean square of the truth behind zeros and gaps."""
        if self._is_observed.all():
            return self.unreported
        median, variance = self.unreported
        p_value = np.where(self._is_gap, 1 - self.p_zero, self._p_false_zero)
        widening = np.exp(variance)
        mean = p_value * (1 - 2 * self._p_negative) * median * np.sqrt(widening)
        return mean, p_value * (median * widening) ** 2

    @property
    def expected(self) -> Floats:
        factor = (1 - 2 * self._p_sign) * (1 + self._change)
        return np.asarray(self._reported * factor + self._unreported_moments[0])

    @property
    def variance(self) -> Floats:
        of_size = self._sums.cells[SQUARE] * self._scale - self._change**2
        of_sign = 4 * self._p_sign * (1 - self._p_sign) * (1 + self._change) ** 2
        mean, square = self._unreported_moments
        return np.asarray((self._reported**2 * (of_size + of_sign) + square - mean**2).clip(0))

    @property
    def typical(self) -> Floats:
        """For totals: a small chance that a wild value is right would swamp the mean."""
        in_place_of_zero = self.unreported[0] * (self._p_false_zero > 0.5)
        return np.asarray(self._reported * np.exp(-self._shift) + in_place_of_zero)

    @cached_property
    def _p_size(self) -> Floats:
        return np.asarray(self._sums.cells[CHANCE] * self._scale)

    @property
    def p_cell(self) -> Floats:
        return np.asarray(self._p_size + (1 - self._p_size) * self._p_sign + self._p_false_zero)

    @cached_property
    def _p_kind(self) -> Floats:
        """(kinds, rows), of the errors of size."""
        return np.asarray(self._shares.shares[:, None] * self._sums.ratios * self._scale)

    @property
    def p_error(self) -> Floats:
        """(rows,)."""
        cells_are_right = (1 - self._p_sign - self._p_false_zero).prod(axis=0)
        return np.asarray(1 - (1 - self._p_kind.sum(axis=0)) * cells_are_right)

    @property
    def likeliest(self) -> Ints:
        """Each cell's likeliest error: ZERO, SIGN, SEVERAL, or a class counted on from there."""
        of_size = self._sums.likeliest.astype(np.intp) + SEVERAL + 1
        of_values = np.where(self._p_sign > self._p_size, SIGN, of_size)
        return np.where(self._is_observed, of_values, ZERO)

    @property
    def doubts(self) -> Floats:
        """(kinds, p, rows): ∂ expected/∂ log θ, times the standard deviation of log θ."""
        slopes = self._sums.change * self._scale
        slopes -= self._p_kind[:, None] * self._change
        slopes[SIGN] = -2 * self._p_sign * (1 - self._p_sign) * (1 + self._change)
        slopes *= self._reported
        slopes[ZERO] = self._unreported_moments[0] * (1 - self._p_false_zero)
        slopes *= (1 + self._shares.found[:, None, None]) ** -0.5
        return slopes


def log_residuals(reported: Floats, centre: Floats) -> Floats:
    """With 0 for zeros and gaps."""
    size = abs(reported)
    is_observed = size > 0
    return np.ascontiguousarray((np.log(np.where(is_observed, size, 1)) - centre) * is_observed)


def in_chunks(
    rows: PlacedRows, zeros: ZerosAndSigns, shares: ErrorShares
) -> Iterator[tuple[slice, RowPosterior]]:
    p, count = rows.reported.shape
    for chunk in chunks(count, p * max(p, len(shares.kinds))):
        yield chunk, RowPosterior(rows.take(chunk), zeros, shares)
