"""What every result has, and what every fitted model has."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mismeasure.data.arrays import Floats
from mismeasure.data.findings import RowCount
from mismeasure.data.records import Key
from mismeasure.display.blocks import Facts, Table
from mismeasure.inference.intervals import wald_interval
from mismeasure.inference.optimise import Convergence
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
class PresentedFit(Result):
    """Named estimates with their covariance."""

    names: tuple[str, ...]
    estimates: Floats
    covariance: Floats
    nobs: float
    row_count: Annotated[RowCount, Key("rows")]
    loglik: float = np.nan
    n_parameters: int = 0
    convergence: Convergence = field(default_factory=lambda: Convergence("converged"))
    undetermined: tuple[str, ...] = ()

    @property
    def params(self) -> "pd.Series[float]":
        return pd.Series(self.estimates, index=list(self.names), name="estimate", copy=True)

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(self.covariance, list(self.names), list(self.names), copy=True)

    @property
    def std_errors(self) -> "pd.Series[float]":
        return pd.Series(np.sqrt(self._variances()), index=list(self.names), name="std_error")

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(self.n_parameters * np.log(self.nobs) - 2 * self.loglik)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        lower, upper = self._interval(level)
        return pd.DataFrame({"lower": lower, "upper": upper}, index=list(self.names))

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row for each parameter: estimate, std_error, statistic, pvalue, lower, upper."""
        table = pd.concat([self.params, self.std_errors], axis=1)
        is_tested = np.array(self._tested_against_zero(), bool)
        statistic = (table["estimate"] / table["std_error"]).where(is_tested)
        table = table.assign(statistic=statistic, pvalue=2 * ndtr(-np.abs(statistic)))
        return pd.concat([table, self.conf_int(level)], axis=1).rename_axis("term")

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

    def _is_consistent(self) -> bool:
        """Whether the parts of a loaded fit agree."""
        size = len(self.names)
        return self.estimates.shape == (size,) and self.covariance.shape == (size, size)

    def _variances(self) -> Floats:
        return self.covariance.diagonal()

    def _interval(self, level: float) -> tuple[Floats, Floats]:
        """The method's default limits. Wald's, unless it knows better."""
        return wald_interval(self.estimates, np.sqrt(self._variances()), level)

    def _tested_against_zero(self) -> list[bool]:
        """False for a parameter, such as a variance, for which Wald's test of 0 is invalid."""
        return [True] * len(self.names)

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
        table = self.tidy().dropna(axis=1, how="all")
        return Table(title, table, note or "lower and upper bound a 95% interval.")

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
