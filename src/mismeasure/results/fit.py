"""What every fitted model has: estimates, and tables whose p-values and intervals agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Annotated, Any

import numpy as np
import pandas as pd

from mismeasure.data.arguments import as_names
from mismeasure.data.errors import check_choice, check_fraction
from mismeasure.data.findings import RowCount
from mismeasure.data.records import Key
from mismeasure.display.blocks import Facts, Table
from mismeasure.inference.estimates import TESTED_ROLES, Estimates
from mismeasure.inference.intervals import Interval
from mismeasure.inference.optimise import Convergence
from mismeasure.inference.progress import with_progress
from mismeasure.results.result import Result

_MAKETABLES_COLUMNS = {
    "estimate": "b",
    "std_error": "se",
    "statistic": "t",
    "pvalue": "p",
    "lower": "ci95l",
    "upper": "ci95u",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Result):
    """A kind of fit whose intervals are not all Wald's names them in `_intervals`."""

    estimates: Estimates
    nobs: float
    row_count: Annotated[RowCount, Key("rows")]
    loglik: float = np.nan
    n_parameters: int = 0
    convergence: Convergence = field(default_factory=lambda: Convergence("converged"))

    @property
    def names(self) -> tuple[str, ...]:
        return self.estimates.names

    @property
    def params(self) -> "pd.Series[float]":
        values = self.estimates.determined[0]
        return pd.Series(values, index=list(self.names), name="estimate", copy=True)

    @property
    def cov(self) -> pd.DataFrame:
        names = list(self.names)
        return pd.DataFrame(self.estimates.determined[1], names, names, copy=True)

    @property
    def std_errors(self) -> "pd.Series[float]":
        return pd.Series(self.estimates.errors, index=list(self.names), name="std_error")

    @property
    def undetermined(self) -> tuple[str, ...]:
        return tuple(compress(self.names, self.estimates.undetermined))

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(self.n_parameters * np.log(self.nobs) - 2 * self.loglik)

    def conf_int(
        self, level: float = 0.95, method: str | None = None, terms: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Columns lower and upper.

        Args:
            level: The confidence level.
            method: One of those on the method's page; by default the best.
            terms: The parameters that are wanted, which spares profiling the others.
        """
        check_fraction("level", level)
        names = as_names("terms", terms)
        for name in names:
            check_choice("terms", name, self.names)
        chosen = list(map(self.names.index, names)) or list(range(len(self.names)))
        if method not in (None, "auto"):
            check_choice("method", method, self._interval_methods)
        intervals = self._intervals(None if method == "auto" else method)
        limits = self.estimates.wald_limits(level)
        wanted = [at for at in chosen if self.names[at] in intervals]
        for at in with_progress(wanted, len(wanted), "Profiling"):
            limits[:, at] = intervals[self.names[at]].limits(level)
        table = self.estimates.within_bounds(limits).T
        return pd.DataFrame(table, list(self.names), ["lower", "upper"]).iloc[chosen]

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each parameter: estimate, std_error, statistic, pvalue, lower, upper, df.

        The p-value is below 1 − `level` exactly when the interval excludes 0.
        """
        lower, upper = self.conf_int(level).to_numpy().T
        tests, intervals = self.estimates.wald_tests(), self._intervals(None)
        for at, parameter in enumerate(self.estimates.parameters):
            if parameter.name in intervals and parameter.role in TESTED_ROLES:
                tests[:, at] = intervals[parameter.name].test()
        statistic, df, pvalue = tests
        columns = {
            "estimate": self.estimates.determined[0],
            "std_error": self.estimates.errors,
            "statistic": statistic,
            "pvalue": pvalue,
            "lower": lower,
            "upper": upper,
            "df": df,
        }
        return pd.DataFrame(columns, pd.Index(self.names, name="term"))

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        return self.tidy().rename(columns=_MAKETABLES_COLUMNS)

    @property
    def __maketables_depvar__(self) -> str:
        return self._outcome()

    def __maketables_stat__(self, key: str) -> float | None:
        value = {"N": self.nobs, "ll": self.loglik, "aic": self.aic, "bic": self.bic}.get(key)
        return None if value is None or np.isnan(value) else value

    def _outcome(self) -> str:
        """The name of what is modelled, to head a column of estimates."""
        return "estimate"

    @property
    def _interval_methods(self) -> tuple[str, ...]:
        """What `conf_int` takes for `method`."""
        return ()

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        """By name, the intervals that are not Wald's. None asks for the default."""
        return {}

    def _lengths(self) -> dict[str, int]:
        return {"parameters": len(self.names)}

    def _content(self) -> dict[str, Any]:
        return {
            "nobs": self.nobs,
            "rows": self.row_count,
            "loglik": self.loglik,
            "aic": self.aic,
            "bic": self.bic,
            "params": self.tidy(),
            "undetermined": self.undetermined,
            "convergence": self.convergence,
        }

    def _parameter_table(self, title: str = "Estimates", note: str = "") -> Table:
        return estimate_table(title, self.tidy(), note or "lower and upper bound a 95% interval.")

    def _fit_facts(self, model: dict[str, Any]) -> Facts:
        """The method's own facts about its model, then those that every fit has."""
        facts = model | {"Rows": str(self.row_count)}
        if self.n_parameters and not np.isnan(self.loglik):
            facts["Log-likelihood"] = (
                f"{self.loglik:,.2f} (AIC {self.aic:,.1f}, BIC {self.bic:,.1f})"
            )
        if self.convergence.evaluations:
            facts["Search"] = str(self.convergence)
        return Facts("Model", facts)


def estimate_table(title: str, tidy: pd.DataFrame, note: str = "") -> Table:
    """Rows of `tidy()` to show, without the columns that hold nothing."""
    table = tidy.assign(df=tidy["df"].where(np.isfinite(tidy["df"]) & tidy["std_error"].notna()))
    return Table(title, table.dropna(axis=1, how="all"), note, {"df": _shown_df})


def _shown_df(df: float) -> str:
    return f"{df:.3g}" if df < 100 else f"{df:,.0f}"


def sampling_facts(fit: Fit) -> dict[str, str]:
    facts = {"Standard errors": fit.estimates.source} if fit.estimates.is_sandwich else {}
    return (
        facts if fit.nobs == fit.row_count.used else facts | {"With repeats": f"{fit.nobs:,.10g}"}
    )


def independence(fit: Fit) -> str:
    """The assumption behind a fit whose errors are a sandwich's only if its sampling needs that."""
    return f"{'Sampling units' if fit.estimates.is_sandwich else 'Rows'} are independent."
