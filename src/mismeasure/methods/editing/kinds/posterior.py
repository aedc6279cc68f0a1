"""What is believed of the true values of a run of rows, given how common each kind of error is.

A record has at most one error of size. Its zeros and signs are judged apart, cell by cell.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import in_place
from mismeasure.methods.editing.core.chunks import chunks, scratch
from mismeasure.methods.editing.core.covariates import RowRegression
from mismeasure.methods.editing.kinds.catalogue import SEVERAL, SIGN, ZERO, ErrorShares
from mismeasure.methods.editing.kinds.kernel import (
    CHANCE,
    DF,
    SHIFT,
    SQUARE,
    ClassSums,
    Detail,
    class_sums,
    exp,
)
from mismeasure.methods.editing.kinds.sweep import SweptRows, swept_product, swept_rows
from mismeasure.methods.editing.kinds.zeros import ZerosAndSigns, sign_ratio, zero_ratio


@dataclass(frozen=True)
class PlacedRows:
    """Reports, (p, rows), beside where they should lie."""

    reported: Floats
    regression: RowRegression
    flags: Bools  # as in `ReportedRows`
    block: Ints

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(
            self.reported[:, rows],
            self.regression.take(rows),
            self.flags[:, rows],
            self.block[rows],
        )


class CellBeliefs(NamedTuple):
    """Each is (p, rows). A cell's own error is a false zero or a wrong sign."""

    expected: Floats
    variance: Floats
    typical: Floats  # for totals: a small chance that a wild value is right would swamp the mean
    p_cell: Floats
    p_own: Floats
    own_slope: Floats  # of `expected`, by the log of that error's share
    unreported: Floats  # for a zero or a gap, the expected size of a value in its place


class RowPosterior:
    """The next one overwrites it. Below `Detail.ALL`, only `evidence` and `doubts` hold."""

    def __init__(
        self, rows: PlacedRows, zeros: ZerosAndSigns, shares: ErrorShares, detail: Detail
    ) -> None:
        reported, centre = rows.reported.copy(), rows.regression.centre.copy()
        flags = rows.flags.copy()
        self._shares, self._is_observed = shares, abs(reported) > 0
        self._values = np.fmax(reported, 0) + np.fmin(reported, 0)  # with 0 for a gap
        if not (is_whole := self._is_observed.all()) and (reported == 0).any():
            detail = Detail.ALL
        swept, residuals = (
            swept_rows(rows.regression, self._is_observed),
            log_residuals(reported, centre),
        )
        self._sums = sums = class_sums(swept, residuals, shares, detail)
        self._scale = 1 / (1 + shares.undiscounted @ sums.ratios)  # P(kind) is θL times this
        self._change = sums.changes.sum(axis=0) * self._scale  # E f − 1, but for the sign
        self._planes = np.multiply(sums.cells, self._scale, out=sums.cells)
        self.cells = CellBeliefs(*scratch("beliefs", len(CellBeliefs._fields), *reported.shape))
        p_negative = zeros.usual(SIGN, centre, flags, rows.block)
        odds = shares.odds
        _believe_values(
            self._values, p_negative, odds[SIGN], self._change, self._planes, self.cells
        )
        self.p_zero = np.zeros(reported.shape)
        if detail == Detail.ALL and not is_whole:
            self.p_zero = zeros.usual(ZERO, centre, flags, rows.block)
            # A value in place of a zero or a gap goes by the others, less their own errors.
            product, distance = swept_product(swept, residuals - self._planes[SHIFT])
            _believe_blanks(
                reported, self.p_zero, p_negative, zeros.are_common.take(rows.block, 1), odds[ZERO],
                swept, centre + product, distance, self.cells,
            )  # fmt: skip

    @property
    def evidence(self) -> Floats:
        """(kinds,): the expected number of errors, for each unit of a kind's share."""
        evidence, shares = self._sums.ratios @ self._scale, self._shares.shares
        evidence[ZERO] = self.cells.p_own[~self._is_observed].sum() / shares[ZERO]
        evidence[SIGN] = self.cells.p_own[self._is_observed].sum() / shares[SIGN]
        return evidence

    @property
    def p_error(self) -> Floats:
        of_size = self._shares.shares @ self._sums.ratios * self._scale
        return np.asarray(1 - (1 - of_size) * (1 - self.cells.p_own).prod(axis=0))

    @property
    def likeliest(self) -> NDArray[np.int16]:
        """Each cell's likeliest error: ZERO (0), SIGN, SEVERAL, or a class counted from there."""
        of_size = self._sums.likeliest.astype(np.int16) + SEVERAL + 1
        is_sign = self.cells.p_own > self._planes[CHANCE]
        return np.asarray((of_size * ~is_sign + is_sign * np.int16(SIGN)) * self._is_observed)

    def doubts(self, weights: Floats, out: Floats) -> None:
        """Fill (kinds, p, rows): ω ∂expected/∂log θ, times the standard deviation of log θ."""
        values = self._values * (weights * self._scale)
        deviations = 1 / np.sqrt(1 + self._shares.found)
        _doubts(self._sums, self._change, values, self._shares.shares, deviations, out)
        own = self.cells.own_slope * weights
        np.multiply(own, self._is_observed * deviations[SIGN], out=out[SIGN])
        np.multiply(own, ~self._is_observed * deviations[ZERO], out=out[ZERO])


@in_place
def _believe_values(
    values: Floats,
    p_negative: Floats,
    odds: Floats,
    change: Floats,
    planes: Floats,
    out: CellBeliefs,
) -> None:
    """`odds` holds θ and θ̄ of a wrong sign. Only loops over few arrays vectorise."""
    (p, rows), share, undiscounted = values.shape, odds[0], odds[1]
    for j in range(p):
        value, own = values[j], out.p_own[j]
        for i in range(rows):
            ratio = sign_ratio(p_negative[j, i], value[i]) if value[i] else 0.0
            own[i] = share * ratio / (1 + undiscounted * ratio)
        for i in range(rows):
            size = value[i] * (1 + change[j, i])
            out.expected[j, i] = size * (1 - 2 * own[i])
            out.own_slope[j, i] = -2 * size * own[i] * (1 - own[i])
        if not len(planes):
            continue
        chance, square, shift = planes[CHANCE, j], planes[SQUARE, j], planes[SHIFT, j]
        for i in range(rows):
            of_sign = 4 * own[i] * (1 - own[i]) * (1 + change[j, i]) ** 2
            out.variance[j, i] = value[i] ** 2 * (max(square[i] - change[j, i] ** 2, 0.0) + of_sign)
        for i in range(rows):
            out.typical[j, i] = value[i] * exp(-shift[i])
        for i in range(rows):
            out.p_cell[j, i] = chance[i] + (1 - chance[i]) * own[i]


@in_place
def _believe_blanks(
    reported: Floats, p_zero: Floats, p_negative: Floats, are_common: Bools, odds: Floats,
    swept: SweptRows, centre: Floats, distance: Floats, out: CellBeliefs,
) -> None:  # fmt: skip
    """Zeros and gaps, given the other cells. `odds` holds θ and θ̄ of a false zero."""
    p, rows = reported.shape
    for j in range(p):
        for i in range(rows):
            if swept.observed[j, i]:
                continue
            is_zero = reported[j, i] == 0
            ratio = zero_ratio(p_zero[j, i], are_common[j, i]) if is_zero else 0.0
            own = odds[0] * ratio / (1 + odds[1] * ratio)
            spread = (DF + distance[i]) / (swept.n_observed[i] + DF - 2)
            median, widening = exp(centre[j, i]), exp(min(swept.matrix[j, j, i] * spread, 1.0) / 2)
            p_value = own if is_zero else 1 - p_zero[j, i]
            mean = p_value * (1 - 2 * p_negative[j, i]) * median * widening
            out.expected[j, i], out.unreported[j, i] = mean, median * widening
            out.variance[j, i] = p_value * (median * widening**2) ** 2 - mean**2
            out.typical[j, i] = median if own > 0.5 else 0.0
            out.own_slope[j, i] = mean * (1 - own) if is_zero else 0.0
            out.p_cell[j, i] = out.p_own[j, i] = own


@in_place
def _doubts(
    sums: ClassSums, change: Floats, values: Floats, shares: Floats, deviations: Floats, out: Floats
) -> None:
    for k in range(SEVERAL, len(shares)):
        share, deviation, ratios = shares[k], deviations[k], sums.ratios[k]
        for j in range(len(values)):
            own = sums.changes[k, j]
            for i in range(len(ratios)):
                out[k, j, i] = (
                    deviation * values[j, i] * (own[i] - share * ratios[i] * change[j, i])
                )


def log_residuals(reported: Floats, centre: Floats) -> Floats:
    """With 0 for zeros and gaps."""
    size = np.abs(reported, order="C")
    is_observed = size > 0
    residuals = np.log(np.fmax(size, np.finfo(float).tiny, out=size), out=size)
    residuals -= centre
    residuals *= is_observed
    return np.asarray(residuals)


def in_chunks(
    rows: PlacedRows, zeros: ZerosAndSigns, shares: ErrorShares
) -> Iterator[tuple[slice, RowPosterior]]:
    p, count = rows.reported.shape
    for chunk in chunks(count, p * max(p, len(shares.kinds))):
        yield chunk, RowPosterior(rows.take(chunk), zeros, shares, Detail.ALL)
