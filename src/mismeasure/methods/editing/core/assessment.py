"""Reported values, and what is believed of the true ones: all that a review knows of a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.findings import Finding
from mismeasure.data.io.source import MUST_COPY
from mismeasure.data.partitions import Partitions
from mismeasure.methods.editing.core.rows import TableOrParts


class OrdinaryValues(NamedTuple):
    """What records like these usually report, whatever they did report. Each is (p, rows)."""

    size: Floats
    deviation: Floats  # about that size
    p_zero: Floats  # how often a 0 is true of them


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """A user's own predictions, to which a model adds. Arrays are (responses, rows)."""

    dataset: Dataset
    responses: Sequence[str]
    reported: Floats
    expected: Floats
    variance: Floats
    typical: Floats | None = None  # what adds up to the totals, if not the expected values
    # The probability that each cell is wrong; empty where errors hit whole records.
    p_cell: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    has_variances: bool = True
    has_alternatives: bool = False
    p_error: Floats | None = None
    covariate_columns: Sequence[str] = ()

    @property
    def condition(self) -> str:
        """What a promise about the totals rests on, as the end of its sentence."""
        return "if the predictions are right on average. Only an audit can test that"

    @property
    def outlier(self) -> Bools:
        return np.zeros(len(self.dataset), bool)

    @property
    def findings(self) -> Sequence[Finding]:
        """What checks have shown."""
        return ()

    @property
    def n_doubts(self) -> int:
        return 0

    def doubts(self, rows: Ints | slice, weights: Floats, out: Floats) -> None:
        """Fill (n_doubts, p, rows) with the weighted errors of `expected` that all rows share."""

    def alternatives(self) -> Iterator["Assessment"]:
        """By models that fit the data about as well."""
        return iter(())

    def informed(self, rows: Ints, truth: Floats) -> Self:
        """After learning the truth of some rows."""
        return self

    def ordinary(self) -> OrdinaryValues:
        unknown = np.full(self.reported.shape, np.inf)
        return OrdinaryValues(abs(self.expected), unknown, self._share_of_zeros())

    def reasons(self, rows: Ints, suspect: Ints) -> tuple[Ints, list[str]]:
        """What seems wrong with the suspect cells: positions among phrases with {} for a name."""
        is_below = self.reported[suspect, rows] < self.expected[suspect, rows]
        phrases = ["{} is above its expected value", "{} is below its expected value"]
        return is_below.astype(np.intp), phrases

    def table(self, variances: bool = False) -> pd.DataFrame:
        """The expected true values with what is known of each row; or their variances alone."""
        columns = self.columns("variance" if variances else "expected")
        if not variances:
            columns |= self.columns("p_error")
            columns |= {"outlier": self.outlier.copy(), **self._about_rows()}
        return pd.DataFrame(columns, self.dataset.index, copy=False)

    def columns(self, name: str, rows: Ints | None = None) -> dict[str, Any]:
        """An array's lines for the user. pandas copies whole ones only if they are written to."""
        lines = np.atleast_2d(getattr(self, name))
        labels = [name] if name == "p_error" else self.responses
        if rows is not None or MUST_COPY:
            return dict(
                zip(labels, lines.copy() if rows is None else lines.take(rows, 1), strict=True)
            )
        if name not in self._lent:
            self._lent[name] = pd.DataFrame(lines.T, self.dataset.index, copy=False)
        return {label: self._lent[name].iloc[:, at] for at, label in enumerate(labels)}

    @cached_property
    def _lent(self) -> dict[str, pd.DataFrame]:
        return {}

    def _about_rows(self) -> dict[str, Any]:
        """`pattern` has a digit for each response: 1 if it was reported, 0 if it is missing."""
        p = len(self.reported)
        bits = np.zeros(len(self.dataset), np.min_scalar_type(2**p - 1))
        for values in self.reported:
            bits = bits << 1 | ~np.isnan(values)
        codes, kinds = pd.factorize(bits, size_hint=64)
        labels = pd.Index([f"{kind:0{p}b}" for kind in kinds])
        return {"pattern": pd.Categorical.from_codes(codes, labels, validate=False)}

    def _share_of_zeros(self) -> Floats:
        shares = (self.reported == 0).mean(axis=1, keepdims=True)
        return np.broadcast_to(shares, self.reported.shape)


@dataclass(frozen=True)
class AssessedPartitions:
    """Partitions, and how to assess one. Every pass does that again."""

    assess: Callable[[Dataset], Assessment]
    partitions: Partitions
    columns: Sequence[str]

    @property
    def dataset(self) -> Dataset:
        return self.partitions.digest

    def table(self, variances: bool = False) -> Any:
        return self.partitions.lazy_frame(partial(_table, self.assess, variances), self.columns)


AnyAssessment: TypeAlias = Assessment | AssessedPartitions


def assess_rows(
    rows: TableOrParts, assess: Callable[[Dataset], Assessment], columns: Sequence[str]
) -> AnyAssessment:
    return (
        AssessedPartitions(assess, rows, columns) if isinstance(rows, Partitions) else assess(rows)
    )


def rows_of(assessed: AnyAssessment) -> TableOrParts:
    return assessed.dataset if isinstance(assessed, Assessment) else assessed.partitions


def shown_rows(assessed: AnyAssessment) -> Assessment:
    """The rows to plot: all of them, or the digest of partitions."""
    return assessed if isinstance(assessed, Assessment) else assessed.assess(assessed.dataset)


def _table(
    assess: Callable[[Dataset], Assessment], variances: bool, dataset: Dataset
) -> pd.DataFrame:
    return assess(dataset).table(variances)
