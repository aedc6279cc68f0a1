"""Rows as arrays, and the few of them that are enough to fit the model.

The sample goes by a hash of each row's values, so that it is the same in any order of rows and
under any partition. Equal rows count as one, with their number as its weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import merged_rows, scrambled
from mismeasure.data.dataset import Dataset
from mismeasure.data.findings import RowCount
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula
from mismeasure.methods.editing.core.chunks import chunks
from mismeasure.methods.editing.core.rows import concatenated
from mismeasure.methods.editing.core.transform import EditingTransform, logged_columns
from mismeasure.methods.editing.core.wording import NamedRows

FITTED_ROWS = 10_000
FITTED_ROWS_IN_STRATA = 20_000
LEAST_OF_A_STRATUM, LEAST_OF_A_LEVEL = 100, 30
_KEY_BITS = 40


@dataclass(frozen=True)
class ReportedRows:
    """Rows are the last axis of every array."""

    reported: Floats
    x: Floats  # NaN where a covariate is unknown
    flags: Bools  # why: each logged covariate that is 0 or less, and last any that is missing
    stratum: Ints

    @classmethod
    def of(cls, transform: EditingTransform, dataset: Dataset, x: Floats | None = None) -> Self:
        known, flags = without_unloggable(transform.design.formula, dataset)
        covariates = transform.covariates(known, x)
        flags = np.vstack([flags, np.isnan(covariates).any(axis=0) & ~flags.any(axis=0)])
        return cls(transform.reported(dataset), covariates, flags, transform.stratum(dataset))

    def take(self, rows: Ints) -> Self:
        return type(self)(*(values.take(rows, -1) for values in vars(self).values()))

    @property
    def has_covariates(self) -> Bools:
        return np.asarray(~self.flags.any(axis=0))

    @property
    def has_values(self) -> Bools:
        return np.asarray((abs(self.reported) > 0).any(axis=0))


def without_unloggable(formula: Formula, dataset: Dataset) -> tuple[Dataset, Bools]:
    """A covariate of 0 or less has no logarithm, and so is unknown. Also where that was so."""
    names = logged_columns(formula)
    flags = np.array([dataset.numbers(name) <= 0 for name in names]).reshape(-1, len(dataset))
    for name, is_unloggable in zip(names, flags, strict=True):
        if is_unloggable.any():
            dataset = dataset.replace(name, np.where(is_unloggable, np.nan, dataset.numbers(name)))
    return dataset, flags.astype(bool)


@dataclass(frozen=True)
class RowCensus:
    """Counts over all the rows. They add across partitions."""

    total: int
    unknown: NamedRows  # with an unknown covariate
    blank: int  # with its covariates, but only zeros and gaps
    by_stratum: Ints  # the rest; last come those with no stratum

    @classmethod
    def of(cls, rows: ReportedRows, dataset: Dataset, n_strata: int) -> Self:
        has_covariates = rows.has_covariates
        is_usable = has_covariates & rows.has_values
        unknown = NamedRows.of(np.flatnonzero(~has_covariates), dataset)
        by_stratum = np.bincount(rows.stratum, is_usable, n_strata + 1).astype(np.intp)
        return cls(
            len(dataset), unknown, len(dataset) - unknown.count - by_stratum.sum(), by_stratum
        )

    def __add__(self, other: "RowCensus") -> "RowCensus":
        return RowCensus(*map(add, vars(self).values(), vars(other).values()))

    @property
    def row_count(self) -> RowCount:
        reasons = {
            "with an unknown covariate": self.unknown.count,
            "with no response but zeros or gaps": int(self.blank),
        }
        return RowCount(self.total, {why: count for why, count in reasons.items() if count})


@dataclass(frozen=True)
class FittedSample:
    rows: ReportedRows
    levels: Ints  # (factors, rows), counted from 1; 0 where missing
    keys: Ints
    counts: Floats

    @classmethod
    def of(cls, transform: EditingTransform, dataset: Dataset, rows: ReportedRows) -> Self:
        design = transform.design
        groups = {f: dataset.as_found(expression(f).columns[0]) for f in design.levels}
        levels = np.array([groups[f].recode(design.levels[f]) + 1 for f in groups], np.intp)
        factors = {expression(factor).columns[0] for factor in groups}
        names = set(filter(dataset.holds_numbers, design.formula.covariate_columns)) - factors
        keys = _keys([*rows.reported, *map(dataset.numbers, names)])
        counts = np.broadcast_to(1.0, len(keys))
        return cls(rows, levels.reshape(-1, len(keys)), keys, counts)._thinned(transform)

    @classmethod
    def joined(cls, parts: Sequence[Self], transform: EditingTransform) -> Self:
        return cls(
            concatenated([part.rows for part in parts], axis=-1),
            np.hstack([part.levels for part in parts]),
            np.hstack([part.keys for part in parts]),
            np.hstack([part.counts for part in parts]),
        )._thinned(transform)

    def _thinned(self, transform: EditingTransform) -> Self:
        """The lowest keys of each stratum and each level of a factor, with equal rows merged."""
        n_strata = len(transform.strata)
        each = (
            max(FITTED_ROWS_IN_STRATA // n_strata, LEAST_OF_A_STRATUM) if n_strata else FITTED_ROWS
        )
        is_kept = _is_among_lowest(self.keys, self.rows.stratum, each)
        for level in self.levels:
            is_kept |= _is_among_lowest(self.keys, level, LEAST_OF_A_LEVEL)
        kept = np.flatnonzero(is_kept)
        rows = self.rows.take(kept)
        columns = [*rows.reported, *rows.x, *rows.flags, rows.stratum]
        first, counts, _ = merged_rows(columns, self.counts[kept])
        kept = kept[first]
        return type(self)(rows.take(first), self.levels[:, kept], self.keys[kept], counts)


def _keys(columns: Sequence[Floats]) -> Ints:
    """A hash of each row that does not depend on the order of the columns."""
    total = np.zeros(len(columns[0]), np.uint64)
    for chunk in chunks(len(total), 4):
        for column in columns:
            bits = np.fmax(column[chunk], -np.inf).view(np.uint64)  # every NaN alike
            total[chunk] += scrambled(bits)
        total[chunk] = scrambled(total[chunk]) >> np.uint64(64 - _KEY_BITS)
    return total.view(np.intp)


def _is_among_lowest(keys: Ints, group: Ints, count: int) -> Bools:
    """Whether each key is one of the `count` lowest distinct keys in its group."""
    keys = group << _KEY_BITS | keys
    distinct = np.sort(keys)
    distinct = distinct[np.r_[True, distinct[1:] != distinct[:-1]]]
    starts = np.searchsorted(distinct, np.arange(group.max() + 2) << _KEY_BITS)
    highest = distinct[np.minimum(starts[:-1] + count, starts[1:]) - 1]
    return np.asarray(keys <= highest[group])
