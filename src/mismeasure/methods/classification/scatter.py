"""Group means and within-group sums of squares, without ever forming candidates × candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.formula.design import aliased_columns
from mismeasure.data.records import Axes

# A spread this small beside a column's own size is rounding error.
FLAT = 1e-12
# The share of a sum of squares that must remain for a column to count as independent.
SINGULAR = 1e-8
CACHED_CELLS = 8_000_000


@dataclass(frozen=True, eq=False)
class GroupMeans:
    counts: Annotated[Ints, Axes("groups")]  # a resample may lack a group
    means: Annotated[Floats, Axes("groups", "variables")]

    @property
    def df(self) -> int:
        return int(self.counts.sum() - np.count_nonzero(self.counts))

    @property
    def centre(self) -> Floats:
        return np.asarray(self.counts @ self.means / self.counts.sum())

    @cached_property
    def between(self) -> Floats:
        """H, (groups, variables), such that HᵀH is the between-group scatter matrix."""
        return np.asarray(np.sqrt(self.counts)[:, None] * (self.means - self.centre))


@dataclass(frozen=True, eq=False)
class Scatter(GroupMeans):
    """What selection needs to know of the rows. W is the within-group scatter matrix."""

    diagonal: Floats  # of W
    row: Callable[[int], Floats]  # of W

    @property
    def is_flat(self) -> Bools:
        """Which columns are constant within every group."""
        return self.is_rounding(self.diagonal)

    @property
    def ratios(self) -> Floats:
        """Between-group over within-group sums of squares; NaN for a constant column."""
        squares = (self.between**2).sum(axis=0)
        with np.errstate(all="ignore"):
            if_flat = np.where(self.is_rounding(squares), np.nan, np.inf)
            return np.where(self.is_flat, if_flat, squares / self.diagonal)

    def is_rounding(self, squares: Floats) -> Bools:
        """Which columns' sums of squares are nothing on the column's own scale."""
        return np.asarray(squares <= FLAT**2 * (self.counts @ self.means**2))


@dataclass(frozen=True, eq=False)
class GroupedRows(GroupMeans):
    """Rows with known groups. Its matrices are (columns, rows), as data frames store them."""

    values: Floats
    codes: Ints
    centred: Floats  # on the group means

    @classmethod
    def of(cls, values: Floats, codes: Ints, groups: int) -> Self:
        counts = np.bincount(codes, minlength=groups)
        members = (codes == np.arange(groups)[:, None]).astype(np.float64)
        means = members @ values.T / counts.clip(1)[:, None]
        centred = means.T @ members
        return cls(counts, means, values, codes, np.subtract(values, centred, out=centred))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Ints) -> Self:
        return self.of(self.values.take(rows, axis=1), self.codes[rows], len(self.counts))

    def group(self, group: int) -> Self:
        own = self.values.compress(self.codes == group, axis=1)
        return self.of(own, np.zeros(own.shape[1], np.intp), 1)

    def columns(self, columns: Ints) -> Self:
        if np.array_equal(columns, np.arange(len(self.values))):
            return self
        values, centred = self.values[columns], self.centred[columns]
        return type(self)(self.counts, self.means[:, columns], values, self.codes, centred)

    @cached_property
    def within(self) -> Floats:
        return self.centred @ self.centred.T

    @property
    def pooled(self) -> Floats:
        """The pooled covariance matrix."""
        return self.within / max(self.df, 1)

    @cached_property
    def scatter(self) -> Scatter:
        diagonal = np.einsum("ji,ji->j", self.centred, self.centred)
        return Scatter(self.counts, self.means, diagonal, partial(_row_of_w, self.centred, {}))

    def scatter_without(self, row: int) -> Scatter:
        """Removing a row with residual e from a group of n turns W into W − n/(n−1)·eeᵀ."""
        group, residual = self.codes[row], self.centred[:, row].copy()
        counts, means = self.counts.copy(), self.means.copy()
        counts[group] -= 1
        lost = residual * (1 + 1 / max(counts[group], 1))
        diagonal = self.scatter.diagonal - lost * residual
        if (diagonal < SINGULAR * self.scatter.diagonal).any():
            return self.take(np.delete(np.arange(len(self)), row)).scatter
        means[group] -= residual / max(counts[group], 1)
        return Scatter(counts, means, diagonal, lambda j: self.scatter.row(j) - lost[j] * residual)


def _row_of_w(centred: Floats, known: dict[int, Floats], column: int) -> Floats:
    # The folds of leave-one-out mostly choose the same few columns.
    row = known.get(column)
    if row is None:
        row = centred @ centred[column]
        if len(known) * len(row) < CACHED_CELLS:
            known[column] = row
    return row


def is_regular(scatter: Floats) -> bool:
    try:
        pivots = np.linalg.cholesky(scatter).diagonal() ** 2
    except np.linalg.LinAlgError:
        return False
    return bool((pivots > SINGULAR * scatter.diagonal()).all())


def independent(grouped: GroupedRows) -> Bools:
    """Which columns vary within groups, and are not combinations of earlier ones."""
    kept = ~grouped.scatter.is_flat
    if not is_regular(grouped.within[np.ix_(kept, kept)]):
        kept[kept] = ~aliased_columns(grouped.centred[kept].T, SINGULAR)
    return kept


def whitener(covariance: Floats) -> Floats:
    """The lower triangular U with UᵀU = the inverse of `covariance`."""
    scale = np.sqrt(covariance.diagonal())
    factor = np.linalg.cholesky(covariance / np.outer(scale, scale))
    return np.asarray(np.tril(np.linalg.inv(factor)) / scale)
