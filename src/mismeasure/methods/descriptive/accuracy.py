"""`mm.accuracy`: how well a label agrees with the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_fraction, counted, listing
from mismeasure.data.findings import Finding
from mismeasure.data.knowledge import Misclassified
from mismeasure.display.blocks import Block, Table, number
from mismeasure.display.summary import Summary
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.identifiability import without
from mismeasure.inference.intervals import propagated_interval, wald_interval, wilson_interval
from mismeasure.methods.descriptive.cells import Cells
from mismeasure.results.legacy import PresentedFit
from mismeasure.results.result import recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHARES = ("sensitivity", "specificity", "ppv", "npv", "accuracy")
RATIOS = ("lr_positive", "lr_negative", "odds_ratio")
NAMES = (*SHARES, *RATIOS, "youden", "f1")
_IS_RATIO = np.isin(NAMES, RATIOS)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Accuracy(PresentedFit):
    kind = "accuracy"

    label: str
    truth: str
    cells: Cells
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

    @property
    def _is_complete(self) -> bool:
        return self.cells.n_checked == self.row_count.used

    def _interval(self, level: float) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            limits = np.array(
                (_table_limits if self._is_complete else _weighted_limits)(self.cells, level)
            )
            limits[:, _IS_RATIO] = np.exp(limits[:, _IS_RATIO])
        limits[:, np.isnan(self.estimates) | _IS_RATIO & np.isin(self.estimates, (0, np.inf))] = (
            np.nan
        )
        floor, ceiling = -1.0 * np.equal(NAMES, "youden"), np.where(_IS_RATIO, np.inf, 1)
        lower, upper = limits.clip(floor, ceiling)
        return lower, upper

    def _tested_against_zero(self) -> list[bool]:
        return [False] * len(self.names)

    def _outcome(self) -> str:
        return self.label

    def _is_consistent(self) -> bool:
        return super()._is_consistent() and self.names == NAMES and len(self.cells.groups) == 1

    def _content(self) -> dict[str, Any]:
        content = super()._content() | {"confusion": self.confusion}
        if self.prevalence is not None:
            content["predictive_values"] = self.predictive_values(self.prevalence)
        return content

    def _summary(self) -> Summary:
        table = self.tidy().drop(columns=["statistic", "pvalue"])
        found = table.loc[list(SHARES[:2]), ["estimate", "lower", "upper"]].dropna()
        phrases = (
            "{} {}% (95% interval {}% to {}%)".format(name, *(number(100 * x, 3) for x in row))
            for name, row in zip(found.index, found.to_numpy(), strict=True)
        )
        answer = f"Against {self.truth}, {self.label} has {listing(phrases)}."
        note = "lower and upper bound a 95% interval. ppv and npv are the predictive values."
        blocks: list[Block] = [Table("Indices", table, note)]
        if self.prevalence is not None:
            title = f"At a prevalence of {100 * self.prevalence:g}%"
            blocks.append(Table(title, self.predictive_values(self.prevalence)))
        counts = self.confusion.rename(columns=lambda value: f"{self.label} = {value}")
        note = "" if self._is_complete else "The checked rows are weighted up to all rows."
        blocks.append(
            Table("Counts", counts, note, dict.fromkeys(counts.columns, "{:,.0f}".format))
        )
        facts = {"Positive": self.cells.labels[1], "Checked": counted(self.cells.n_checked, "row")}
        assumed = [f"{self.truth} is right wherever it is given, and rows are independent."]
        if not self._is_complete:
            assumed.append("Checking depended only on the label, or on the given probabilities.")
        return Summary("Accuracy of a label", answer, [*blocks, self._fit_facts(facts)], assumed)

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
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
    prevalence: float | None = None,
    probability: str | float | None = None,
    weights: str | None = None,
) -> Accuracy:
    """Sensitivity, specificity, predictive values, likelihood ratios and more, with intervals.

    Args:
        data: A pandas or polars frame, or a path.
        label: The fallible column.
        truth: The true value. If it is empty in some rows, the indices allow for one label having
            been checked more often than the other.
        prevalence: Also give the predictive values at this prevalence.
        probability: Each row's chance of being checked, if that depended on more than the label.
        weights: A column of frequency weights, or of sampling weights if not whole numbers.
    """
    if prevalence is not None:
        check_fraction("prevalence", prevalence)
    if not (isinstance(label, str) and isinstance(truth, str)):
        raise InputError(
            'label and truth name columns, as in mm.accuracy(data, "test", "disease").'
        )
    error = Misclassified(label, truth=truth, probability=probability)
    cells, findings = Cells.read(data, error, [], weights)
    shares, rows = _shares(cells)
    with np.errstate(all="ignore"):
        estimates = _indices(cells.table)
        slopes = central_differences(lambda x: _indices(_table_of(x)), shares, 1e-4 / rows)
        covariance = (slopes * shares * (1 - shares) / rows) @ slopes.T
    is_extreme = _IS_RATIO & np.isin(estimates, (0, np.inf))
    undetermined = tuple(compress(NAMES, np.isnan(estimates)))
    if undetermined:
        message = f"A class or a label never occurs, which leaves {listing(undetermined, most=9)}"
        findings.append(Finding("undefined_index", f"{message} undefined. Add such rows."))
    if extreme := list(compress(NAMES, is_extreme)):
        message = f"A count is 0, so there is no interval for {listing(extreme)}."
        findings.append(Finding("empty_cell", f"{message} Go by sensitivity and specificity."))
    return Accuracy(
        names=NAMES,
        estimates=estimates,
        covariance=without(is_extreme | np.isnan(estimates), estimates, covariance)[1],
        nobs=round(cells.weight.sum()),
        row_count=cells.row_count,
        undetermined=undetermined,
        label=label,
        truth=truth,
        cells=cells,
        prevalence=prevalence,
        findings=tuple(findings),
    )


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


def _shares(cells: Cells) -> tuple[Floats, Floats]:
    """Three independent shares with their rows: labelled 1, and truly 1 given each label."""
    shares = np.r_[cells.weight[0, 1] / cells.weight.sum(), cells.truly_one[0]]
    return shares, np.r_[cells.total_rows, cells.checked[0].clip(1)]


def _table_of(shares: Floats) -> Floats:
    return np.asarray(np.array([1 - shares[1:], shares[1:]]) * [1 - shares[0], shares[0]])


def _table_limits(cells: Cells, level: float) -> Floats:
    """When every row is checked. The limits of the ratios are logarithms."""
    table = cells.table * cells.total_rows / cells.table.sum()
    counts, totals = _fractions(table)
    wilson = np.array(wilson_interval(counts, totals, level))
    by_label = (1 / table - 1 / table.sum(axis=1, keepdims=True)).sum(axis=0)
    errors = np.sqrt([by_label[1], by_label[0], (1 / table).sum()])
    ratios = wald_interval(np.log(_indices(table)[_IS_RATIO]), errors, level)
    youden = propagated_interval(lambda x: x.sum() - 1, (counts / totals)[:2], *wilson[:, :2])
    return np.column_stack([wilson[:, :5], ratios, youden, 2 * wilson[:, 5] / (1 + wilson[:, 5])])


def _weighted_limits(cells: Cells, level: float) -> Floats:
    """When only some are: Begg and Greenes's estimates, with Wilson's limits carried through."""

    def indices(shares: Floats) -> Floats:
        values = _indices(_table_of(shares))
        return np.where(_IS_RATIO, np.log(values), values)

    shares, rows = _shares(cells)
    return np.array(
        propagated_interval(indices, shares, *wilson_interval(shares * rows, rows, level))
    )
