"""What a discriminant analysis keeps, and the tables that follow from it."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from mismeasure.data.arrays import Floats
from mismeasure.data.findings import RowCount
from mismeasure.data.records import Axes, Key
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.classification.discriminant.canonical import BoxTest, CanonicalAnalysis
from mismeasure.methods.classification.discriminant.frame import PredictorColumns
from mismeasure.methods.classification.discriminant.rule import NormalRule
from mismeasure.methods.classification.discriminant.selection import Stepwise
from mismeasure.methods.classification.error.result import BayesError, ErrorEstimate
from mismeasure.results.result import Result
from mismeasure.results.search import Step


@dataclass(frozen=True, eq=False)
class ErrorAssessment:
    """What a summary needs from the rows. It is computed when first wanted, or before saving."""

    error: BayesError | ErrorEstimate
    optimistic: tuple[ErrorEstimate, ...]
    box: BoxTest


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DiscriminantState(Result):
    group: str
    levels: Annotated[tuple[str, ...], Axes("groups")]
    level_values: Annotated[tuple[Any, ...], Axes("groups")]  # in the data's own type
    row_count: Annotated[RowCount, Key("rows")]
    candidates: Annotated[tuple[str, ...], Axes("candidates")]
    # Between-group over within-group sum of squares.
    univariate_ratios: Annotated[Floats, Axes("candidates")]
    predictors: PredictorColumns
    classifier: NormalRule
    analysis: CanonicalAnalysis
    stepwise: Stepwise | None
    path: tuple[Step, ...]
    assessed: ErrorAssessment | None = None

    @property
    def nobs(self) -> int:
        return self.row_count.used

    @property
    def rule(self) -> str:
        return "linear" if self.classifier.is_linear else "quadratic"

    @property
    def selected(self) -> list[str]:
        """The variables in the rule, in order of entry."""
        return list(self.predictors.names)

    @property
    def priors(self) -> "pd.Series[float]":
        return pd.Series(self.classifier.priors, self._groups, name="prior", copy=True)

    @property
    def means(self) -> pd.DataFrame:
        return pd.DataFrame(self.analysis.means, self._groups, self.selected, copy=True)

    @property
    def steps(self) -> pd.DataFrame:
        """The selection. Its F and p-values are criteria, not tests; `wilks` is the overall Λ."""
        statistic = np.array([step.statistic for step in self.path])
        df1, df2 = np.array([step.df for step in self.path], int).reshape(-1, 2).T
        drops = np.log1p(statistic * df1 / df2)
        signed = drops * [1 if step.action == "enter" else -1 for step in self.path]
        columns = {
            "action": [step.action for step in self.path],
            "variable": [self.candidates[step.term] for step in self.path],
            "partial_lambda": np.exp(-drops),
            "F": statistic,
            "df1": df1,
            "df2": df2,
            "pvalue": [step.pvalue for step in self.path],
            "wilks": np.exp(self.analysis.log_wilks + signed.sum() - signed.cumsum()),
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(self.path) + 1, name="step"))

    @property
    def univariate(self) -> pd.DataFrame:
        """Wilks' lambda and the analysis of variance of every candidate by itself."""
        df1, df2 = len(self.levels) - 1, self.analysis.df
        statistic = self.univariate_ratios * df2 / df1
        columns = {"wilks": 1 / (1 + self.univariate_ratios), "F": statistic}
        index = pd.Index(self.candidates, name="variable")
        return pd.DataFrame(columns | {"pvalue": fdtrc(df1, df2, statistic)}, index)

    @property
    def wilks(self) -> float:
        return float(np.exp(self.analysis.log_wilks))

    @property
    def wilks_test(self) -> HypothesisTest:
        test = self.analysis.rao_test()
        if self.stepwise and test.available:
            return replace(test, note="the p-value ignores the selection, and is too small")
        return test

    @property
    def eigenvalues(self) -> Floats:
        return self.analysis.eigenvalues.copy()

    @property
    def canonical(self) -> pd.DataFrame:
        """For each function; `chi_square` is Bartlett's test of it and all later ones."""
        roots = self.eigenvalues
        columns = {
            "eigenvalue": roots,
            "share": roots / (roots.sum() or np.nan),
            "correlation": np.sqrt(roots / (1 + roots)),
            **self.analysis.bartlett_tests(),
        }
        return pd.DataFrame(columns, self._functions.rename("function"))

    @property
    def params(self) -> pd.DataFrame:
        """Raw canonical coefficients, with the constant that centres the scores."""
        raw = self.analysis.coefficients
        index = pd.Index(["Intercept", *self.selected], name="term")
        return pd.DataFrame(np.vstack([-self.analysis.centre @ raw, raw]), index, self._functions)

    @property
    def standardised(self) -> pd.DataFrame:
        return self._by_variable(self.analysis.coefficients * self.analysis.deviations[:, None])

    @property
    def structure(self) -> pd.DataFrame:
        """Within-group correlations of the variables with the functions."""
        covariances = self.analysis.covariance @ self.analysis.coefficients
        return self._by_variable(covariances / self.analysis.deviations[:, None])

    @property
    def centroids(self) -> pd.DataFrame:
        scores = self.analysis.scores(self.analysis.means)
        return pd.DataFrame(scores, self._groups, self._functions)

    @property
    def distances(self) -> pd.DataFrame:
        """For each pair of groups, Mahalanobis' D² and Hotelling's test of it."""
        first, second = np.triu_indices(len(self.levels), 1)
        counts, df, p = self.analysis.counts, self.analysis.df, len(self.selected)
        centroids = self.centroids.to_numpy()  # the functions span every difference of means
        squares = ((centroids[first] - centroids[second]) ** 2).sum(axis=1)
        noise = 1 / counts[first] + 1 / counts[second]
        statistic = squares / noise * (df - p + 1) / (p * df or np.nan)
        columns = {
            "D2": squares,
            "D2_unbiased": (df - p - 1) / df * squares - p * noise if df > p + 1 else np.nan,
            "T2": squares / noise,
            "F": statistic,
            "df1": p,
            "df2": df - p + 1,
            "pvalue": fdtrc(p, df - p + 1, statistic),
        }
        pairs = map("{} | {}".format, self._groups[first], self._groups[second])
        return pd.DataFrame(columns, pd.Index(list(pairs), name="groups"))

    @property
    def fisher(self) -> "pd.Series[float]":
        """Fisher's coefficients: a row goes to the first group if its sum reaches `cutoff`."""
        return pd.Series(-self.classifier.boundary()[0], self.selected, name="coefficient")

    @property
    def cutoff(self) -> float:
        return self.classifier.boundary()[1]

    @property
    def score_cutoff(self) -> float | None:
        """The cut-off on the scale of the canonical score, where there is one."""
        if not (self.classifier.has_boundary and self.eigenvalues.any()):
            return None
        slopes, constant = self.classifier.boundary()
        first, second = self.centroids["LD1"]
        return float((constant + slopes @ self.analysis.centre) / (first - second))

    def tidy(self) -> pd.DataFrame:
        """One row for each variable in the rule: its own test, and its coefficients."""
        tables = {
            "raw": self._by_variable(self.analysis.coefficients),
            "standardised": self.standardised,
            "structure": self.structure,
        }
        named = (table.add_prefix(f"{name}_") for name, table in tables.items())
        return pd.concat([self.univariate.iloc[self.classifier.columns], *named], axis=1)

    @property
    def _groups(self) -> "pd.Index[str]":
        return pd.Index(self.levels, name="group")

    @property
    def _functions(self) -> "pd.Index[str]":
        return pd.Index([f"LD{index + 1}" for index in range(len(self.analysis.eigenvalues))])

    def _by_variable(self, table: Floats) -> pd.DataFrame:
        return pd.DataFrame(table, pd.Index(self.selected, name="variable"), self._functions)

    def _lengths(self) -> dict[str, int]:
        if not all(0 <= step.term < len(self.candidates) for step in self.path):
            raise IndexError("A step names no candidate.")
        return {"variables": len(self.selected)}
