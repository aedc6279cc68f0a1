"""`mm.prevalence`: the share that is truly 1."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, counted, listing
from mismeasure.data.findings import Finding
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.labels import check_binary
from mismeasure.data.names import fold
from mismeasure.data.survey import SamplingOptions, Survey
from mismeasure.display.blocks import Block, number
from mismeasure.display.summary import Summary
from mismeasure.inference.estimates import Estimates, Parameter, Role
from mismeasure.inference.intervals import Interval, Untested, wilson_interval
from mismeasure.inference.variance import variance_findings
from mismeasure.methods.descriptive.adjustment import FromChecks, FromRates, apparent, robust_shares
from mismeasure.methods.descriptive.cells import Inflation, LabelCounts, LabelledRows, inflation
from mismeasure.results.fit import Fit, estimate_table, independence, sampling_facts
from mismeasure.results.result import Plots, recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prevalence(Fit):
    """`params` holds `prevalence`, then `prevalence[group]` for each group."""

    kind = "prevalence"

    error: Misclassified
    cells: LabelCounts
    by: str
    inflation: Inflation | None = None  # None for independent rows

    @property
    def estimate(self) -> float:
        return float(self.estimates.values[0])

    @property
    def raw(self) -> "pd.Series[float]":
        """The estimates before they were cut to [0, 1]."""
        return pd.Series(self._own(self._adjustment.estimates()), list(self.names), name="raw")

    @property
    def naive(self) -> pd.DataFrame:
        """The share labelled 1, with Wilson's 95% limits."""
        share, rows = apparent(self.cells)
        share, rows = self._own(share), self._own(rows * self._factors(0.95))
        lower, upper = wilson_interval(share * rows, rows, 0.95)
        return pd.DataFrame({"estimate": share, "lower": lower, "upper": upper}, list(self.names))

    @property
    def sensitivity(self) -> float:
        return float(1 - self._adjustment.rates[1])

    @property
    def specificity(self) -> float:
        return float(1 - self._adjustment.rates[0])

    @property
    def _interval_methods(self) -> tuple[str, ...]:
        return self._adjustment.methods(self.inflation is None)

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        @cache
        def limits(level: float) -> Floats:
            found = self._uncut_limits(level, method)
            return np.where(self._contradicted(level), np.nan, found)

        return {name: Untested(limits, at) for at, name in enumerate(self.names)}

    def _uncut_limits(self, level: float, method: str | None) -> Floats:
        method = method or self._interval_methods[0]
        limits = self._adjustment.limits(level, method, self._factors(level))
        return self._own(limits.T).T

    def _factors(self, level: float) -> Floats:
        """On the rows behind the whole, and behind each group."""
        own = self.inflation.factors(level, self.estimates.df) if self.inflation else 1.0
        return np.full(1 + len(self.cells.groups), own)

    def _contradicted(self, level: float) -> Bools:
        """Where the whole interval lies outside 0 to 1."""
        lower, upper = self._uncut_limits(level, None)
        return np.asarray((upper <= 0) | (lower >= 1))

    @property
    def _adjustment(self) -> FromRates | FromChecks:
        return _adjustment(self.cells, self.error)

    def _own(self, values: Floats) -> Floats:
        """Without `by`, the one group repeats the whole."""
        return values[: len(self.names)]

    def _outcome(self) -> str:
        return self.error.column

    def _lengths(self) -> dict[str, int]:
        return {"parameters": 1 + len(self.cells.groups) if self.by else 1}

    def _content(self) -> dict[str, Any]:
        return super()._content() | {
            "estimate": self.estimate,
            "raw": self.raw,
            "naive": self.naive,
            "sensitivity": self.sensitivity,
            "specificity": self.specificity,
        }

    def _summary(self) -> Summary:
        n_rows = self.inflation.n_rows if self.inflation else self._own(apparent(self.cells)[1])
        table = self.tidy().assign(labelled=self.naive["estimate"], rows=n_rows.round().astype(int))
        first, error = table.iloc[0], self.error
        estimate, lower, upper, labelled = (
            f"{number(100 * first[name], 3)}%" if not np.isnan(first[name]) else ""
            for name in ("estimate", "lower", "upper", "labelled")
        )
        found = f"the true prevalence is {estimate} (95% interval {lower} to {upper})"
        answer = f"{labelled} of rows have {error.column} = {self.cells.labels[1]}"
        if np.isnan(first["df"]):
            answer += f". The true prevalence is {estimate}, but one cluster gives no interval."
        elif lower:
            answer += f". Allowing for errors, {found}."
        else:
            answer += ", which the rates cannot produce."
        method = self._interval_methods[0].replace("_", "-").title()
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
            estimate_table("Prevalence", table, note),
            self._fit_facts(facts | sampling_facts(self)),
        ]
        return Summary("True prevalence", answer, blocks, [assumed, independence(self)])

    def _plots(self) -> Plots:
        def prevalence() -> "Figure":
            from mismeasure.display.intervals import plot_intervals

            names = ["overall", *(f"{self.by} = {group}" for group in self.cells.groups if self.by)]
            tables = {"corrected": self.tidy().set_axis(names), "naive": self.naive.set_axis(names)}
            title = "Prevalence before and after correction, with 95% intervals"
            scale = f"share with {self.error.column} = {self.cells.labels[1]}"
            return plot_intervals(tables, title, scale)

        return {"prevalence": prevalence}


@recorded
def prevalence(
    data: Data,
    error: Misclassified,
    *,
    by: str | Sequence[str] | None = None,
    counts: str | None = None,
    repeats: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    survey: Survey | None = None,
) -> Prevalence:
    """The share of rows that are truly 1, overall and by group.

    Args:
        data: A pandas or polars frame, or a path.
        error: The label, with both rates (known, or as counts) or with checked rows.
        by: A column of groups, or several.
        counts, repeats, weights, cluster, survey: How the rows were sampled: a column that counts
            repeated rows, the grouping that it repeats, a column of sampling weights, a column of
            clusters, or a `mm.Survey`.
    """
    _check_knowledge(error)
    columns = as_names("by", by)
    if not error.truth and fold(error.column) in map(fold, columns):
        raise InputError("The rates do not hold within one value of the label; take it out of by.")
    sampling = SamplingOptions(counts, repeats, weights, cluster, survey)
    rows = LabelledRows.read(data, error, columns, sampling)
    estimates, inflated = _estimates(rows, _adjustment(rows.counts, error), bool(columns))
    fit = Prevalence(
        estimates=estimates,
        nobs=rows.frame.sampling.nobs,
        row_count=rows.frame.row_count,
        error=error,
        cells=rows.counts,
        by=":".join(columns),
        inflation=inflated,
    )
    of_variance = variance_findings(estimates, rows.frame.sampling)
    findings = *rows.frame.findings, *rows.findings, *_findings(fit), *of_variance
    return replace(fit, findings=findings)


def _estimates(
    rows: LabelledRows, adjustment: FromRates | FromChecks, has_groups: bool
) -> tuple[Estimates, Inflation | None]:
    names = ["prevalence", *(f"prevalence[{group}]" for group in rows.counts.groups if has_groups)]
    own, sampling = slice(len(names)), rows.frame.sampling
    raw, plain, outside = adjustment.estimates(), adjustment.covariance(), adjustment.outside()
    parameters = [Parameter(name, Role.QUANTITY, bounds=(0, 1)) for name in names]
    estimates = Estimates.normal(parameters, raw[own].clip(0, 1), (plain + outside)[own, own])
    if sampling.is_independent:
        return estimates, None
    covariance, df = robust_shares(rows, adjustment.contributions(rows), raw)
    n_rows = np.r_[sampling.nobs, np.bincount(rows.group, sampling.counts)]
    sizes = covariance.diagonal(), plain.diagonal(), n_rows, apparent(rows.counts)[1]
    estimates = replace(
        estimates,
        covariance=(covariance + outside)[own, own],
        df=df[own],
        source=f"sandwich over {sampling}",
        is_sandwich=True,
    )
    return estimates, inflation(*(part[own] for part in sizes))


def _findings(fit: Prevalence) -> Iterator[Finding]:
    names, raw, contradicted = fit.names, fit.raw.to_numpy(), fit._contradicted(0.95)
    if found := list(compress(names, contradicted)):
        message = (
            f"The data contradict the rates for {listing(found)}: errors alone would give more of "
            "one label than was seen, so there is no interval. Check that the rates apply here."
        )
        yield Finding("rates_contradicted", message)
    if found := list(compress(names, ((raw < 0) | (raw > 1 + 1e-12)) & ~contradicted)):
        message = f"The estimate of {listing(found)} fell outside 0 to 1 and was cut; see .raw."
        yield Finding("prevalence_at_boundary", f"{message} Go by the interval.")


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


def _adjustment(cells: LabelCounts, error: Misclassified) -> FromRates | FromChecks:
    first, second = error.error_rates
    if first is None or second is None:
        return FromChecks(cells)
    return FromRates(cells, (first, second))
