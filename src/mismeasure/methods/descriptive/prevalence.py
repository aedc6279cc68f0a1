"""`mm.prevalence`: the share that is truly 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice, counted, listing
from mismeasure.data.findings import Finding
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.labels import check_binary
from mismeasure.data.names import fold
from mismeasure.display.blocks import Block, Table, number
from mismeasure.display.summary import Summary
from mismeasure.inference.intervals import wilson_interval
from mismeasure.methods.descriptive.adjustment import FromChecks, FromRates, apparent
from mismeasure.methods.descriptive.cells import Cells
from mismeasure.results.legacy import PresentedFit
from mismeasure.results.result import recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prevalence(PresentedFit):
    """`params` holds `prevalence`, then `prevalence[group]` for each group."""

    kind = "prevalence"

    error: Misclassified
    cells: Cells
    by: str

    @property
    def estimate(self) -> float:
        return float(self.estimates[0])

    @property
    def raw(self) -> "pd.Series[float]":
        """The estimates before they were cut to [0, 1]."""
        return pd.Series(self._own(self._adjustment.estimates()), list(self.names), name="raw")

    @property
    def naive(self) -> pd.DataFrame:
        """The share labelled 1, with Wilson's 95% limits."""
        share, rows = map(self._own, apparent(self.cells))
        lower, upper = wilson_interval(share * rows, rows, 0.95)
        return pd.DataFrame({"estimate": share, "lower": lower, "upper": upper}, list(self.names))

    @property
    def sensitivity(self) -> float:
        return float(1 - self._adjustment.rates[1])

    @property
    def specificity(self) -> float:
        return float(1 - self._adjustment.rates[0])

    def conf_int(self, level: float = 0.95, method: str | None = None) -> pd.DataFrame:
        """With given rates, `method` may be "profile". NaN if the data contradict the rates."""
        adjustment = self._adjustment
        method = method or adjustment.methods[0]
        check_choice("method", method, adjustment.methods)
        limits = np.where(
            _contradicted(adjustment, level), np.nan, adjustment.limits(level, method)
        )
        return pd.DataFrame(self._own(limits.T).clip(0, 1), list(self.names), ["lower", "upper"])

    @property
    def _adjustment(self) -> FromRates | FromChecks:
        return _adjustment(self.cells, self.error)

    def _own(self, values: Floats) -> Floats:
        """Without `by`, the one group repeats the whole."""
        return values[: len(self.names)]

    def _tested_against_zero(self) -> list[bool]:
        return [False] * len(self.names)

    def _outcome(self) -> str:
        return self.error.column

    def _is_consistent(self) -> bool:
        return super()._is_consistent() and len(self.names) in (1, 1 + len(self.cells.groups))

    def _content(self) -> dict[str, Any]:
        return super()._content() | {
            "estimate": self.estimate,
            "raw": self.raw,
            "naive": self.naive,
            "sensitivity": self.sensitivity,
            "specificity": self.specificity,
        }

    def _summary(self) -> Summary:
        table = self.tidy().drop(columns=["statistic", "pvalue"])
        table = table.assign(
            labelled=self.naive["estimate"], rows=self._own(apparent(self.cells)[1])
        )
        first, error = table.iloc[0], self.error
        estimate, lower, upper, labelled = (
            f"{number(100 * first[name], 3)}%" if not np.isnan(first[name]) else ""
            for name in ("estimate", "lower", "upper", "labelled")
        )
        found = f"the true prevalence is {estimate} (95% interval {lower} to {upper})"
        answer = f"{labelled} of rows have {error.column} = {self.cells.labels[1]}"
        answer += (
            f". Allowing for errors, {found}." if lower else ", which the rates cannot produce."
        )
        method = self._adjustment.methods[0].replace("_", "-").title()
        note = (
            f"lower and upper bound a 95% interval ({method}); labelled is the uncorrected share."
        )
        facts: dict[str, Any] = {"Sensitivity": self.sensitivity, "Specificity": self.specificity}
        assumed = "The rates that were given apply to these rows, and to every group alike."
        if self.by:
            facts["Groups"] = self.by
        if error.truth:
            facts["Checked"] = counted(self.cells.n_checked, "row")
            how = "with the given probabilities" if error.probability else "at random"
            assumed = f"Within each label and group, rows were chosen for checking {how}."
        blocks: list[Block] = [
            Table("Prevalence", table, note, {"rows": "{:,.0f}".format}),
            self._fit_facts(facts),
        ]
        return Summary("True prevalence", answer, blocks, [assumed, "Rows are independent."])

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        def prevalence() -> "Figure":
            from mismeasure.display.intervals import plot_intervals

            names = ["overall", *(f"{self.by} = {group}" for group in self.cells.groups)][
                : len(self.names)
            ]
            tables = {"corrected": self.tidy().set_axis(names), "naive": self.naive.set_axis(names)}
            title = "Prevalence before and after correction, with 95% intervals"
            return plot_intervals(
                tables, title, f"share with {self.error.column} = {self.cells.labels[1]}"
            )

        return {"prevalence": prevalence}


@recorded
def prevalence(
    data: Data,
    error: Misclassified,
    *,
    by: str | Sequence[str] | None = None,
    weights: str | None = None,
) -> Prevalence:
    """The share of rows that are truly 1, overall and by group.

    Args:
        data: A pandas or polars frame, or a path.
        error: The label, with both rates (known, or as counts) or with checked rows.
        by: A column of groups, or several.
        weights: A column of frequency weights, or of sampling weights if not whole numbers.
    """
    _check_knowledge(error)
    columns = as_names("by", by)
    if not error.truth and fold(error.column) in map(fold, columns):
        raise InputError("The rates do not hold within one value of the label; take it out of by.")
    cells, findings = Cells.read(data, error, columns, weights)
    names = ("prevalence", *(f"prevalence[{group}]" for group in cells.groups if columns))
    adjustment, size = _adjustment(cells, error), len(names)
    raw, contradicted = adjustment.estimates()[:size], _contradicted(adjustment, 0.95)[:size]
    if found := list(compress(names, contradicted)):
        message = (
            f"The data contradict the rates for {listing(found)}: errors alone would give more of "
            "one label than was seen, so there is no interval. Check that the rates apply here."
        )
        findings.append(Finding("rates_contradicted", message))
    if found := list(compress(names, ((raw < 0) | (raw > 1 + 1e-12)) & ~contradicted)):
        message = f"The estimate of {listing(found)} fell outside 0 to 1 and was cut; see .raw."
        findings.append(Finding("prevalence_at_boundary", f"{message} Go by the interval."))
    return Prevalence(
        names=names,
        estimates=raw.clip(0, 1),
        covariance=adjustment.covariance()[:size, :size],
        nobs=round(cells.weight.sum()),
        row_count=cells.row_count,
        error=error,
        cells=cells,
        by=":".join(columns),
        findings=tuple(findings),
    )


def _check_knowledge(error: Misclassified) -> None:
    check_binary(error)
    if error.equal or error.rates_vary or error.instrument:
        raise InputError("equal, rates and instrument are for mm.regress, not for a prevalence.")
    if error.truth and error.error_rates != (None, None):
        raise InputError("For a prevalence give checked rows or the rates, not both.")
    if not error.truth and None in error.error_rates:
        raise InputError(
            "Labels alone cannot determine a prevalence: give both sensitivity and specificity, "
            "known or as counts, or checked rows with truth."
        )


def _adjustment(cells: Cells, error: Misclassified) -> FromRates | FromChecks:
    first, second = error.error_rates
    return (
        FromChecks(cells) if first is None or second is None else FromRates(cells, (first, second))
    )


def _contradicted(adjustment: FromRates | FromChecks, level: float) -> Any:
    lower, upper = adjustment.limits(level, adjustment.methods[0])
    return (upper <= 0) | (lower >= 1)
