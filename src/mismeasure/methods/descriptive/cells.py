"""Rows counted by group and label, with what checking found in each cell."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from scipy.special import stdtrit

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_limit, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.parse import Formula
from mismeasure.data.frame import ModelFrame
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.labels import read_labels, read_probabilities
from mismeasure.data.records import Axes
from mismeasure.data.survey import SamplingOptions
from mismeasure.inference.intervals import wilson_interval

MAX_GROUPS = 1_000


@dataclass(frozen=True)
class LabelCounts:
    """Under unequal weights, numbers of rows are Kish's effective ones."""

    labels: tuple[str, str]
    groups: Annotated[tuple[str, ...], Axes("groups")]
    weight: Annotated[Floats, Axes("groups", 2)]
    rows: Annotated[Floats, Axes("groups")]
    checked: Annotated[Floats, Axes("groups", 2)]
    truly_one: Annotated[Floats, Axes("groups", 2)]  # the share of the checked rows; 0 if none are
    n_checked: int

    @property
    def total_rows(self) -> float:
        sizes = self.weight.sum(axis=1)
        return float(sizes.sum() ** 2 / (sizes**2 / self.rows).sum())

    @property
    def table(self) -> Floats:
        """The estimated weight of each true value (rows) with each label (columns)."""
        ones = (self.weight * self.truly_one).sum(axis=0)
        return np.array([self.weight.sum(axis=0) - ones, ones])

    def scaled(self, factors: Floats | float) -> Self:
        """As if there were so many times the rows, in all or in each group."""
        by_cell = np.reshape(factors, (-1, 1))
        return replace(self, rows=self.rows * factors, checked=self.checked * by_cell)

    def truly_one_limits(self, level: float) -> Floats:
        rows = np.where(self.checked > 0, self.checked, 1)
        return np.array(wilson_interval(self.truly_one * rows, rows, level))


@dataclass(frozen=True)
class Inflation:
    """What weights, clusters or a survey do to each estimate, beyond Kish's effective size."""

    design_effects: Annotated[Floats, Axes("parameters")]
    n_rows: Annotated[Floats, Axes("parameters")]  # behind each
    most: Annotated[Floats, Axes("parameters")]  # the factor that would give back all those rows

    def factors(self, level: float, df: Floats) -> Floats:
        """Korn and Graubard's: what multiplies the rows in an interval for independent ones."""
        of_rows, of_design = stdtrit([(self.n_rows - 1).clip(1), df], 0.5 + level / 2)
        return np.asarray(np.minimum((of_rows / of_design) ** 2 / self.design_effects, self.most))


@dataclass(frozen=True, eq=False)
class LabelledRows:
    frame: ModelFrame
    label: Floats
    truth: Floats  # NaN where unchecked
    group: Ints
    raised: Floats  # 1 over a checked row's given probability, or else 1; 0 if it is unchecked
    counts: LabelCounts
    findings: list[Finding]

    @classmethod
    def read(
        cls, data: Data, error: Misclassified, by: list[str], options: SamplingOptions
    ) -> Self:
        dataset = Dataset.open(data, [*error.columns, *by, *options.columns])
        frame = ModelFrame.read(Formula(), dataset, options, [error.column, *by], error)
        used, sampling, findings = frame.used, frame.sampling, list[Finding]()
        label, truth = read_labels(used, error)
        groups = used.groups(*by) if by else Groups(np.zeros(len(used), np.intp), ("",), ("",))
        check_limit("groups", len(groups.labels), MAX_GROUPS)
        is_checked = ~np.isnan(truth)
        raised = is_checked.astype(np.float64)
        if error.probability is not None:
            given, findings = read_probabilities(used, error.probability, is_checked, sampling)
            raised /= given
        codes = 2 * groups.codes + label.values.astype(np.intp)

        def total(values: Floats) -> Floats:
            sums = np.bincount(codes, values, 2 * len(groups.labels))
            return np.asarray(sums, np.float64).reshape(-1, 2)

        weights, squares = sampling.weights, sampling.squared_weights
        sizes, seen = total(weights), total(weights * raised)
        counts = LabelCounts(
            label.labels,
            groups.labels,
            sizes,
            sizes.sum(axis=1) ** 2 / total(squares).sum(axis=1),
            seen**2 / total(squares * raised**2).clip(1e-300),
            (total(weights * raised * (truth == 1)) / seen.clip(1e-300)).clip(0, 1),
            int(sampling.counts @ is_checked),
        )
        if error.truth:
            _refuse_unchecked(counts, error.column, ":".join(by))
        return cls(frame, label.values, truth, groups.codes, raised, counts, findings)

    def true_residuals(self) -> Floats:
        """Each checked row's true value less its cell's mean, weighted up to stand for the cell."""
        cell, counts = 2 * self.group + self.label.astype(np.intp), self.counts
        seen = np.bincount(cell, self.frame.weights * self.raised, counts.weight.size)
        residuals = np.nan_to_num(self.truth - counts.truly_one.ravel()[cell])
        factors = counts.weight.ravel() / seen.clip(1e-300)
        return np.asarray(self.raised * factors[cell] * residuals)


def inflation(variances: Floats, plain: Floats, n_rows: Floats, effective: Floats) -> Inflation:
    """`plain` are the variances of so many `effective` independent rows, which stand in for 0."""
    with np.errstate(all="ignore"):
        effects = variances / plain
    is_known = (effects > 1e-8) & np.isfinite(effects)
    return Inflation(np.where(is_known, effects, 1.0), n_rows, n_rows / effective)


def _refuse_unchecked(counts: LabelCounts, column: str, by: str) -> None:
    for group, label in np.argwhere((counts.checked == 0) & (counts.weight > 0)):
        where, advice = f"{column} = {counts.labels[label]}", "check some"
        if by:
            where += f" and {by} = {quoted(counts.groups[group])}"
            advice += ", or merge groups"
        raise InputError(
            f"No row with {where} is checked (0 of {counts.weight[group, label]:,.0f}), "
            f"so nothing shows their true values; {advice}."
        )
