"""A fitted discriminant analysis."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_choice, listing, quoted
from mismeasure.data.findings import RowCount
from mismeasure.data.records import NOT_SAVED, Key
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.discriminant import summary
from mismeasure.methods.discriminant.analysis import Analysis, BoxTest, box_test
from mismeasure.methods.discriminant.bayes import BayesError, bayes_of_training
from mismeasure.methods.discriminant.estimates import ErrorEstimate, Estimator, Tabulate, Training
from mismeasure.methods.discriminant.predictors import Predictors
from mismeasure.methods.discriminant.rule import Rule
from mismeasure.methods.discriminant.selection import Stepwise
from mismeasure.results.result import Result, recorded, require_rows
from mismeasure.results.search import Step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# An option given without a method selects the method that it belongs to.
IMPLIED_METHODS = {"reselect": "loo", "folds": "kfold", "test": "holdout", "resamples": "632+"}


@dataclass(frozen=True, eq=False)
class Assessment:
    """What a summary needs from the rows. It is computed when first wanted, or before saving."""

    error: BayesError | ErrorEstimate
    optimistic: tuple[ErrorEstimate, ...]
    box: BoxTest


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Discriminant(Result):
    kind = "discriminant"

    group: str
    levels: tuple[str, ...]
    level_values: tuple[Any, ...]  # the levels in the data's own type
    row_count: Annotated[RowCount, Key("rows")]
    candidates: tuple[str, ...]
    univariate_ratios: Floats  # between-group over within-group sum of squares
    predictors: Predictors
    classifier: Rule
    analysis: Analysis
    stepwise: Stepwise | None
    path: tuple[Step, ...]
    assessed: Assessment | None = None
    training: Training | None = field(default=None, metadata=NOT_SAVED)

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
        df = np.array([step.df for step in self.path], int).reshape(-1, 2)
        drops = np.log1p(statistic * df[:, 0] / df[:, 1])
        signed = drops * [1 if step.action == "enter" else -1 for step in self.path]
        columns = {
            "action": [step.action for step in self.path],
            "variable": [self.candidates[step.term] for step in self.path],
            "partial_lambda": np.exp(-drops),
            "F": statistic,
            "df1": df[:, 0],
            "df2": df[:, 1],
            "pvalue": [step.pvalue for step in self.path],
            "wilks": np.exp(self.analysis.log_wilks + signed.sum() - signed.cumsum()),
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(df) + 1, name="step"))

    @property
    def univariate(self) -> pd.DataFrame:
        """Wilks' lambda and the analysis of variance of every candidate by itself."""
        df = len(self.levels) - 1, self.analysis.df
        statistic = self.univariate_ratios * df[1] / df[0]
        columns = {"wilks": 1 / (1 + self.univariate_ratios), "F": statistic}
        index = pd.Index(self.candidates, name="variable")
        return pd.DataFrame(columns | {"pvalue": fdtrc(*df, statistic)}, index)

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
    def box_m(self) -> BoxTest:
        return self.assessed.box if self.assessed else self._box

    @cached_property
    def _box(self) -> BoxTest:
        return box_test(require_rows(self.training).trained.sample)

    @property
    def eigenvalues(self) -> Floats:
        return self.analysis.eigenvalues.copy()

    @property
    def canonical(self) -> pd.DataFrame:
        """For each function; `chi_square` is Bartlett's test of it and all later ones."""
        roots, tests = self.eigenvalues, self.analysis.bartlett_tests()
        columns = {
            "eigenvalue": roots,
            "share": roots / (roots.sum() or np.nan),
            "correlation": np.sqrt(roots / (1 + roots)),
            "chi_square": [test.statistic for test in tests],
            "df": [test.df for test in tests],
            "pvalue": [test.pvalue for test in tests],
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
        return pd.DataFrame(
            self.analysis.scores(self.analysis.means), self._groups, self._functions
        )

    @property
    def distances(self) -> pd.DataFrame:
        """For each pair of groups, Mahalanobis' D² and Hotelling's test of it."""
        first, second = np.triu_indices(len(self.levels), 1)
        counts, df, p = self.analysis.counts, self.analysis.df, len(self.selected)
        squares = self.analysis.squared_distances(first, second)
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

    def predict(self, data: Data = None) -> pd.DataFrame:
        """`predicted`, and `p_<group>` for each group. Empty where a needed cell is missing."""
        values, index = self._values(data)
        known = ~np.isnan(values.sum(axis=0))
        values = values if known.all() else values.compress(known, axis=1)
        return self._tabulator(index)(self.classifier.posterior(values), known)

    def scores(self, data: Data = None) -> pd.DataFrame:
        values, index = self._values(data)
        return pd.DataFrame(self.analysis.scores(values.T), index, self._functions)

    @recorded
    def error(self, method: str | None = None, **options: Any) -> ErrorEstimate:
        """How often the rule will be wrong. Every resample repeats the selection.

        The default is "loo", or "kfold" where repeating a selection for each row would be slow.
        Options: loo `reselect`; kfold `folds`, `seed`; holdout `test`, `seed`; 632 and 632+
        `resamples`, `seed`; bolstered `semi`, `seed`; bayes as in `mm.bayes_error`.
        """
        if self.assessed and not options and method in (None, self.assessed.error.method):
            return self.assessed.error
        training = require_rows(self.training)
        if method is None:
            implied = (IMPLIED_METHODS[name] for name in options if name in IMPLIED_METHODS)
            method = next(implied, training.default_method)
        method = str(method).removeprefix(".")
        if method == training.default_method and not options:
            return self._default_error
        return self._estimate(method, **options)

    def with_error(self, method: str | None = None, **options: Any) -> Self:
        """The same fit, whose summary and report lead with this estimate."""
        error = self.error(method, **options)
        optimistic = [self._estimate("loo", reselect=False)] if self.stepwise else []
        assessed = Assessment(error, (*optimistic, self._estimate("apparent")), self.box_m)
        stale = self.assessed.error.findings if self.assessed else ()
        findings = (*(each for each in self.findings if each not in stale), *error.findings)
        return replace(self, assessed=assessed, findings=findings)

    @cached_property
    def assessment(self) -> Assessment:
        return self.assessed or self.with_error().assessment

    @cached_property
    def _default_error(self) -> ErrorEstimate:
        return self._estimate(require_rows(self.training).default_method)

    def _estimate(self, method: str, **options: Any) -> ErrorEstimate:
        training = require_rows(self.training)
        estimator = Estimator(training, self._tabulator(training.prepared.dataset.index))
        methods: dict[str, Callable[..., ErrorEstimate]] = {
            "apparent": estimator.apparent,
            "loo": estimator.loo,
            "kfold": estimator.kfold,
            "holdout": estimator.holdout,
            "632": partial(estimator.bootstrap, "632"),
            "632+": partial(estimator.bootstrap, "632+"),
            "bolstered": estimator.bolstered,
            "bayes": partial(bayes_of_training, training),
        }
        check_choice("method", method, methods)
        known = inspect.signature(methods[method]).parameters
        if method != "bayes" and (strays := [name for name in options if name not in known]):
            offer = f"it takes {listing(known)}" if known else "it takes none"
            raise InputError(f"{quoted(method)} has no option {listing(strays)}; {offer}.")
        return methods[method](**options)

    @property
    def _groups(self) -> "pd.Index[str]":
        return pd.Index(self.levels, name="group")

    @property
    def _functions(self) -> "pd.Index[str]":
        return pd.Index([f"LD{at + 1}" for at in range(len(self.analysis.eigenvalues))])

    def _by_variable(self, table: Floats) -> pd.DataFrame:
        return pd.DataFrame(table, pd.Index(self.selected, name="variable"), self._functions)

    def _values(self, data: Data) -> tuple[Floats, "pd.Index[Any]"]:
        if data is not None:
            dataset = Dataset.open(data, self._inputs())
            return self.predictors.values(dataset), dataset.index
        dataset = require_rows(self.training).prepared.dataset
        # A row left out of the fit may hold a category that the fit never saw.
        return self.predictors.values(dataset, unseen="missing"), dataset.index

    def _tabulator(self, index: "pd.Index[Any]") -> Tabulate:
        # Holding no reference to the fit, it leaves no cycle to keep the rows in memory.
        return partial(_tabulate, self.classifier, self.levels, self.level_values, index)

    def _inputs(self) -> list[str]:
        return self.predictors.inputs

    def _predictions(self, dataset: Dataset) -> pd.DataFrame:
        return pd.concat([self.predict(dataset), self.scores(dataset)], axis=1)

    def _for_saving(self) -> Self:
        return replace(self, assessed=self.assessment)

    def _is_consistent(self) -> bool:
        groups, width, rule = len(self.levels), len(self.predictors.names), self.classifier
        named = [*rule.columns.tolist(), *(step.term for step in self.path)]
        return (
            rule.means.shape == self.analysis.means.shape == (groups, width)
            and rule.whiteners.shape in [(1, width, width), (groups, width, width)]
            and rule.priors.shape == self.analysis.counts.shape == (len(self.level_values),)
            and rule.costs.shape == (groups, len(rule.priors))
            and self.analysis.covariance.shape == (width, len(rule.columns))
            and self.univariate_ratios.shape == (len(self.candidates),)
            and all(0 <= at < len(self.candidates) for at in named)
        )

    def _summary(self) -> Summary:
        return summary.describe(self)

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        def draw(kind: str) -> "Figure":
            from mismeasure.methods.discriminant import plots

            return plots.scores(self) if kind == "scores" else plots.selection_path(self)

        possible = {"scores": self.selected and self.training, "selection": self.path}
        kinds = {kind: partial(draw, kind) for kind, can in possible.items() if can}
        return {**kinds, "confusion": lambda: self.assessment.error.plot()}

    def _content(self) -> dict[str, Any]:
        names = ["group", "levels", "rule", "nobs", "priors", "selected", "wilks", "wilks_test"]
        names += ["eigenvalues", "canonical", "params", "standardised", "structure", "centroids"]
        names += ["distances", "box_m", "univariate"]
        names += ["fisher", "cutoff"] * self.classifier.has_boundary
        return {
            "error": self.assessment.error,
            "optimistic": {error.method: error.rate for error in self.assessment.optimistic},
            "rows": self.row_count,
            "steps": self.steps.to_dict("records"),
            **{name: getattr(self, name) for name in names},
        }


def _tabulate(
    rule: Rule,
    levels: tuple[str, ...],
    values: tuple[Any, ...],
    index: "pd.Index[Any]",
    posterior: Floats,
    known: Bools,
) -> pd.DataFrame:
    calls, filled = np.full(len(index), -1), np.full((len(posterior), len(index)), np.nan)
    calls[known], filled[:, known] = rule.decide(posterior), posterior
    predicted = pd.Categorical.from_codes(calls, pd.Index(values))
    shares = {f"p_{level}": share for level, share in zip(levels, filled, strict=True)}
    return pd.DataFrame({"predicted": predicted, **shares}, index, copy=False)
