"""`mm.accuracy`: how well a label agrees with the truth."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.columns import NO_AND_YES, indicators
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_fraction, counted, listing
from mismeasure.data.findings import Finding
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.survey import SamplingOptions, Survey
from mismeasure.display.blocks import Block, Table, number
from mismeasure.display.summary import Summary
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.estimates import Estimates, Parameter, Role
from mismeasure.inference.intervals import (
    Interval,
    Untested,
    propagated_interval,
    wald_interval,
    wilson_interval,
)
from mismeasure.inference.sandwich import Influence
from mismeasure.inference.variance import Solution, variance, variance_findings
from mismeasure.methods.descriptive.cells import Inflation, LabelCounts, LabelledRows, inflation
from mismeasure.results.fit import Fit, estimate_table, independence, sampling_facts
from mismeasure.results.result import Plots, recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHARES = ("sensitivity", "specificity", "ppv", "npv", "accuracy")
RATIOS = ("lr_positive", "lr_negative", "odds_ratio")
NAMES = (*SHARES, *RATIOS, "youden", "f1")
_IS_RATIO = np.isin(NAMES, RATIOS)
_BOUNDS = dict.fromkeys(RATIOS, (0.0, np.inf)) | {"youden": (-1.0, 1.0)}
PARAMETERS = [Parameter(name, Role.QUANTITY, bounds=_BOUNDS.get(name, (0, 1))) for name in NAMES]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Accuracy(Fit):
    kind = "accuracy"

    label: str
    truth: str
    cells: LabelCounts
    is_complete: bool  # whether every row is checked
    inflation: Inflation | None = None  # None for independent rows
    prevalence: float | None = None  # another one, at which to show the predictive values

    @property
    def confusion(self) -> pd.DataFrame:
        """True values by labels. If only some rows are checked, they are weighted up to all."""
        labels = list(self.cells.labels)
        index, columns = pd.Index(labels, name=self.truth), pd.Index(labels, name=self.label)
        return pd.DataFrame(self.cells.table, index, columns)

    def predictive_values(self, prevalence: float, level: float = 0.95) -> pd.DataFrame:
        """ppv and npv, with limits, where the true prevalence is another."""
        check_fraction("prevalence", prevalence)
        ratios = self.tidy(level).loc[list(RATIOS[:2]), ["estimate", "lower", "upper"]]
        with np.errstate(divide="ignore"):
            positive, negative = logit(prevalence) + np.log(ratios.to_numpy())
        values = [expit(positive), expit(-negative[[0, 2, 1]])]
        return pd.DataFrame(values, pd.Index(["ppv", "npv"], name="term"), ratios.columns)

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        limits = cache(self._limits)
        return {name: Untested(limits, at) for at, name in enumerate(NAMES)}

    @np.errstate(all="ignore")
    def _limits(self, level: float) -> Floats:
        of_cells = _table_limits if self.is_complete else _weighted_limits
        limits = of_cells(self.cells, level)
        if self.inflation:
            for at, factor in enumerate(self.inflation.factors(level, self.estimates.df)):
                limits[:, at] = of_cells(self.cells.scaled(factor), level)[:, at]
        limits[:, _IS_RATIO] = np.exp(limits[:, _IS_RATIO])
        limits[:, np.isnan(self.estimates.errors)] = np.nan
        return limits

    def _outcome(self) -> str:
        return self.label

    def _lengths(self) -> dict[str, int]:
        return {"parameters": len(NAMES), "groups": 1}

    def _content(self) -> dict[str, Any]:
        content = super()._content() | {"confusion": self.confusion}
        if self.prevalence is not None:
            content["predictive_values"] = self.predictive_values(self.prevalence)
        return content

    def _summary(self) -> Summary:
        table = self.tidy()
        found = table.loc[list(SHARES[:2]), ["estimate", "lower", "upper"]].dropna()
        phrases = (
            "{} {}% (95% interval {}% to {}%)".format(name, *(number(100 * x, 3) for x in row))
            for name, row in zip(found.index, found.to_numpy(), strict=True)
        )
        answer = f"Against {self.truth}, {self.label} has {listing(phrases)}."
        if self.cells.labels not in NO_AND_YES:
            answer += f" Here {self.cells.labels[1]} is positive."
        note = "lower and upper bound a 95% interval. ppv and npv are the predictive values."
        blocks: list[Block] = [estimate_table("Indices", table, note)]
        if self.prevalence is not None:
            title = f"At a prevalence of {100 * self.prevalence:g}%"
            blocks.append(Table(title, self.predictive_values(self.prevalence)))
        counts = self.confusion.rename(columns=lambda value: f"{self.label} = {value}")
        note = "" if self.is_complete else "The checked rows are weighted up to all rows."
        formats = dict.fromkeys(counts.columns, "{:,.0f}".format)
        blocks.append(Table("Counts", counts, note, formats))
        facts = {"Positive": self.cells.labels[1], "Checked": counted(self.cells.n_checked, "row")}
        assumed = [f"{self.truth} is right wherever it is given.", independence(self)]
        if not self.is_complete:
            assumed.append("Checking depended only on the label, or on the given probabilities.")
        blocks.append(self._fit_facts(facts | sampling_facts(self)))
        return Summary("Accuracy of a label", answer, blocks, assumed)

    def _plots(self) -> Plots:
        def indices() -> "Figure":
            from mismeasure.display.intervals import plot_intervals

            title = f"{self.label} against {self.truth}, with 95% intervals"
            return plot_intervals({"": self.tidy()[~_IS_RATIO]}, title, "index", reference=1)

        return {"indices": indices}


@recorded
def accuracy(
    data: Data,
    label: str,
    truth: str,
    *,
    positive: object = None,
    prevalence: float | None = None,
    probability: str | float | None = None,
    counts: str | None = None,
    repeats: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    survey: Survey | None = None,
) -> Accuracy:
    """Sensitivity, specificity, predictive values, likelihood ratios and more, with intervals.

    Args:
        data: A pandas or polars frame, or a path.
        label: The fallible column.
        truth: The true value. If it is empty in some rows, the indices allow for one label having
            been checked more often than the other.
        positive: Which value is the event, unless the two are such as no and yes.
        prevalence: Also give the predictive values at this prevalence.
        probability: Each row's chance of being checked, if that depended on more than the label.
        counts, repeats, weights, cluster, survey: How the rows were sampled: a column that counts
            repeated rows, the grouping that it repeats, a column of sampling weights, a column of
            clusters, or a `mm.Survey`.
    """
    if prevalence is not None:
        check_fraction("prevalence", prevalence)
    if not (isinstance(label, str) and isinstance(truth, str)):
        raise InputError(
            'label and truth name columns, as in mm.accuracy(data, "test", "disease").'
        )
    error = Misclassified(label, positive=positive, truth=truth, probability=probability)
    sampling = SamplingOptions(counts, repeats, weights, cluster, survey)
    rows = LabelledRows.read(data, error, [], sampling)
    estimates, inflated = _estimates(rows)
    of_variance = variance_findings(estimates, rows.frame.sampling)
    return Accuracy(
        estimates=estimates,
        nobs=rows.frame.sampling.nobs,
        row_count=rows.frame.row_count,
        label=label,
        truth=truth,
        cells=rows.counts,
        is_complete=bool(rows.raised.all()),
        inflation=inflated,
        prevalence=prevalence,
        findings=(*rows.frame.findings, *rows.findings, *_findings(estimates), *of_variance),
    )


@np.errstate(all="ignore")
def _estimates(rows: LabelledRows) -> tuple[Estimates, Inflation | None]:
    cells, sampling = rows.counts, rows.frame.sampling
    (shares, sizes), values = _shares(cells), _indices(cells.table)
    slopes = central_differences(lambda x: _indices(_table_of(x)), shares, 1e-4 / sizes)
    slopes[_is_extreme(values) | np.isnan(values)] = np.nan

    def influence() -> Influence:
        residuals, totals = rows.true_residuals(), cells.weight[0].clip(1e-300)
        by_label = indicators(rows.label, 2) * residuals / totals[:, None]
        of_label = (rows.label - shares[0]) / totals.sum()
        return Influence(np.column_stack([of_label, *by_label]), slopes)

    plain = (slopes * shares * (1 - shares) / sizes) @ slopes.T
    solution = Solution(
        parameters=tuple(PARAMETERS),
        values=values,
        undetermined=np.isnan(values),
        influence=influence,
        model_covariance=plain,
    )
    estimates = replace(variance(solution, sampling), df_from_rows=None)
    if sampling.is_independent:
        return estimates, None
    n_rows, effective = np.outer([sampling.nobs, cells.total_rows], np.ones(len(NAMES)))
    variances = estimates.covariance.diagonal()
    return estimates, inflation(variances, plain.diagonal(), n_rows, effective)


def _is_extreme(values: Floats) -> Bools:
    return _IS_RATIO & np.isin(values, (0, np.inf))


def _findings(estimates: Estimates) -> Iterator[Finding]:
    if undetermined := list(compress(NAMES, estimates.undetermined)):
        message = f"A class or a label never occurs, which leaves {listing(undetermined, most=9)}"
        yield Finding("undefined_index", f"{message} undefined. Add such rows.")
    if extreme := list(compress(NAMES, _is_extreme(estimates.values))):
        message = f"A count is 0, so there is no interval for {listing(extreme)}."
        yield Finding("empty_cell", f"{message} Go by sensitivity and specificity.")


def _fractions(table: Floats) -> Floats:
    """Counts and totals of the five shares, and of the Jaccard index behind F1: (2, 6)."""
    (tn, fp), (fn, tp) = table
    counts = np.array([tp, tn, tp, tn, tp + tn, tp])
    return np.array([counts, counts + np.array([fn, fp, fp, fn, fp + fn, fp + fn])])


def _indices(table: Floats) -> Floats:
    *shares, jaccard = np.divide(*_fractions(table))
    found, cleared = shares[:2]
    positive, negative = found / (1 - cleared), (1 - found) / cleared
    rest = [positive / negative, found + cleared - 1, 2 * jaccard / (1 + jaccard)]
    return np.array([*shares, positive, negative, *rest])


def _shares(cells: LabelCounts) -> tuple[Floats, Floats]:
    """Three independent shares with their rows: labelled 1, and truly 1 given each label."""
    shares = np.r_[cells.weight[0, 1] / cells.weight.sum(), cells.truly_one[0]]
    return shares, np.r_[cells.total_rows, cells.checked[0].clip(1)]


def _table_of(shares: Floats) -> Floats:
    return np.asarray(np.array([1 - shares[1:], shares[1:]]) * [1 - shares[0], shares[0]])


def _table_limits(cells: LabelCounts, level: float) -> Floats:
    """When every row is checked. The limits of the ratios are logarithms."""
    table = cells.table * cells.total_rows / cells.table.sum()
    counts, totals = _fractions(table)
    wilson = np.array(wilson_interval(counts, totals, level))
    by_label = (1 / table - 1 / table.sum(axis=1, keepdims=True)).sum(axis=0)
    errors = np.sqrt([by_label[1], by_label[0], (1 / table).sum()])
    ratios = wald_interval(np.log(_indices(table)[_IS_RATIO]), errors, level)
    youden = propagated_interval(lambda x: x.sum() - 1, (counts / totals)[:2], *wilson[:, :2])
    return np.column_stack([wilson[:, :5], ratios, youden, 2 * wilson[:, 5] / (1 + wilson[:, 5])])


def _weighted_limits(cells: LabelCounts, level: float) -> Floats:
    """When only some are: Begg and Greenes's estimates, with Wilson's limits carried through."""

    def indices(shares: Floats) -> Floats:
        values = _indices(_table_of(shares))
        return np.where(_IS_RATIO, np.log(values), values)

    shares, rows = _shares(cells)
    lower, upper = wilson_interval(shares * rows, rows, level)
    return np.array(propagated_interval(indices, shares, lower, upper))
