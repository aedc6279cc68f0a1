"""What a corrected regression offers, whichever estimator made it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr

from mismeasure.data.arguments import real_number
from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import check_choice, check_fraction, listing
from mismeasure.data.findings import Finding
from mismeasure.data.formula.parse import Formula, Term
from mismeasure.data.io.output import AnyPath
from mismeasure.data.knowledge import RATE_NAMES, Misclassified
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Block, Table, number, percent
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.regression.frame import Model, Sample, involves
from mismeasure.methods.regression.options import Problem
from mismeasure.models.corrected_score import corrected_score
from mismeasure.models.families.glm import mean_at
from mismeasure.models.latent.solution import Estimate, Likelihood, naive_estimate
from mismeasure.results.legacy import PresentedFit
from mismeasure.results.result import recorded, require_rows
from mismeasure.results.sensitivity import NO_ANSWER, Sensitivity, sensitivity_analysis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = ["estimate", "std_error", "lower", "upper"]
LARGEST_ASSUMED_RATE = 0.2


@dataclass(frozen=True)
class Extras:
    """What a summary shows beyond the fit. It is computed when first wanted, and saved."""

    limits: Floats  # (2, parameters), at 95%
    beside: dict[str, Floats]  # other estimators' coefficients: (coefficients, COLUMNS)
    tests: tuple[HypothesisTest, ...] = ()
    other_link: tuple[float, ...] = ()  # the two rates under it


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Regression(PresentedFit):
    """A regression on, or of, the true value behind a fallible label."""

    method: str
    model: Model
    degrees: Floats  # of freedom of each variance
    error_rates: Floats
    errors_from: str  # where the standard errors come from, in words
    is_robust: bool
    saved_extras: Extras | None = None
    problem: Problem | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        raise NotImplementedError

    @classmethod
    def _made(
        cls,
        problem: Problem,
        names: tuple[str, ...],
        estimate: Estimate,
        findings: Sequence[Finding],
        is_robust: bool = True,
        **own: Any,
    ) -> Self:
        """With the fields that every estimator fills alike."""
        return cls(
            model=problem.sample.model,
            names=names,
            estimates=estimate.values,
            covariance=estimate.covariance,
            degrees=estimate.degrees,
            undetermined=tuple(compress(names, np.isnan(estimate.values))),
            is_robust=is_robust,
            errors_from=problem.sandwich if is_robust else f"{problem.covariance} information",
            nobs=problem.nobs,
            row_count=problem.row_count,
            findings=(*problem.findings, *findings),
            problem=problem,
            **own,
        )

    def _compute_extras(self) -> Extras:
        raise NotImplementedError

    def _p_true(self, sample: Sample) -> Floats:
        raise NotImplementedError

    def _describe(self) -> tuple[dict[str, str], list[Block], list[str]]:
        """The method's own facts, tables and assumptions."""
        raise NotImplementedError

    @property
    def rates(self) -> "pd.Series[float]":
        """Both error rates, known or estimated."""
        return pd.Series(self.error_rates, list(RATE_NAMES), name="rate", copy=True)

    @property
    def naive(self) -> pd.DataFrame:
        """The ordinary fit, with every label taken as true."""
        saved = self.saved_extras
        return self._coefficients(saved.beside["naive"] if saved else self._naive)

    def compare(self) -> pd.DataFrame:
        """Each coefficient by each estimator, the corrected one first."""
        own = np.column_stack([self.estimates, self.std_errors, *self._extras.limits])
        tables = {"corrected": own, **self._extras.beside}
        frames = {name: self._coefficients(table) for name, table in tables.items()}
        return pd.concat(frames, names=["estimator"])

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        table = super().tidy(level)
        return table.assign(pvalue=2 * stdtr(self.degrees, -np.abs(table["statistic"].to_numpy())))

    def predict(self, data: Data = None) -> pd.DataFrame:
        """For each row, NaN where something that is needed is missing:

        `prediction`, the mean of the true outcome, taking a misclassified regressor at its word;
        `p_true`, the probability that the label's true value is 1, given all that is known.
        """
        model = self.model
        unseen: Literal["raise", "missing"] = "missing" if data is None else "raise"
        source = require_rows(self.problem).everything if data is None else data
        dataset = Dataset.open(source, self._inputs())
        numeric = model.with_label_as_number(dataset)
        matrix = model.design.matrix(numeric, unseen)
        beta = self.estimates[: matrix.shape[1]]
        eta = matrix @ np.nan_to_num(beta) + model.design.offset(numeric)
        eta[(matrix[:, np.isnan(beta)] != 0).any(axis=1)] = np.nan
        p_true = np.full(len(dataset), np.nan)
        if all(name in dataset.header for name in model.columns):
            complete = ~np.any([dataset.missing(name) for name in model.columns], axis=0)
            if complete.any():
                p_true[complete] = self._p_true(model.read(dataset.take(complete), unseen))
        columns = {"prediction": mean_at(model.code, eta), "p_true": p_true}
        return pd.DataFrame(columns, dataset.index)

    @recorded
    def sensitivity(
        self,
        term: str | None = None,
        *,
        false_positive: ArrayLike | None = None,
        false_negative: ArrayLike | None = None,
        threshold: float = 0.0,
        level: float = 0.95,
    ) -> Sensitivity:
        """Refit with each pair of rates taken as known, and nothing else known of the errors."""
        problem, names = require_rows(self.problem), self.model.design.names
        sample, term = problem.sample, term or self._focus
        check_choice("term", term, names)
        check_fraction("level", level)
        at, threshold = names.index(term), real_number("threshold", threshold)

        def refit(false_positive: float, false_negative: float) -> tuple[float, float, float]:
            if false_positive + false_negative >= 1:
                return NO_ANSWER
            rates: Any = dict(zip(RATE_NAMES, (false_positive, false_negative), strict=True))
            assumed = sample.assuming(Misclassified(problem.error.column, **rates))
            if assumed.contradicted_rate() is not None:
                return NO_ANSWER
            estimate = _under_known_rates(assumed, problem.covariance)
            lower, upper = estimate.wald(level)[:, at]
            return estimate.values[at], lower, upper

        # A rate cannot exceed the share of the label that it produces.
        ones = np.average(sample.label, weights=sample.weights)
        tops = (min(LARGEST_ASSUMED_RATE, float(f"{share / 2:.1g}")) for share in (ones, 1 - ones))
        grid = {
            name: np.linspace(0, top, 5) if given is None else given
            for name, given, top in zip(
                RATE_NAMES, (false_positive, false_negative), tops, strict=True
            )
        }
        result = sensitivity_analysis(refit, grid, term, threshold=threshold, level=level)
        return replace(result, source=self.source)

    def save(self, path: AnyPath) -> None:
        PresentedFit.save(replace(self, saved_extras=self._extras), path)

    # What mm.stepwise needs.

    @property
    def formula(self) -> Formula:
        return self.model.design.formula

    @property
    def required_terms(self) -> tuple[Term, ...]:
        held = [term for term in self.formula.terms if involves(term, self.model.error.column)]
        return tuple(held[:1])

    @property
    def has_likelihood(self) -> bool:
        return False

    def parameters_of(self, term: Term) -> list[str]:
        return [self.names[column] for column in self.model.design.columns_of(term)]

    def refit(self, terms: Sequence[Term]) -> Self:
        problem = replace(require_rows(self.problem), formula=self.formula.with_terms(terms))
        return replace(self.of(problem), source=self.source)

    @cached_property
    def _extras(self) -> Extras:
        return self.saved_extras or self._compute_extras()

    @cached_property
    def _naive(self) -> Floats:
        problem = require_rows(self.problem)
        return naive_estimate(problem.sample, self.is_robust).table()

    def _coefficients(self, table: Floats) -> pd.DataFrame:
        index = pd.Index(self.model.design.names, name="term")
        return pd.DataFrame(table[: len(index)], index, COLUMNS, copy=True)

    @property
    def _focus(self) -> str:
        """The coefficient that a reader looks at first."""
        terms = self.required_terms or self.formula.terms
        return self.parameters_of(terms[0])[0] if terms else self.names[0]

    def _inputs(self) -> list[str]:
        return self.formula.covariate_columns

    def _outcome(self) -> str:
        return self.formula.response_columns[0]

    def _is_consistent(self) -> bool:
        terms, size = self.model.design.names, len(self.names)
        return (
            super()._is_consistent()
            and self.names[: len(terms)] == terms
            and (self.degrees.shape, self.error_rates.shape) == ((size,), (2,))
            and self.saved_extras is not None
            and self.saved_extras.limits.shape == (2, size)
            and "naive" in self.saved_extras.beside
            and all(t.shape == (len(terms), 4) for t in self.saved_extras.beside.values())
        )

    def _content(self) -> dict[str, Any]:
        beside = {name: self._coefficients(t) for name, t in self._extras.beside.items()}
        head = {"method": self.method, "family": self.model.family, "formula": str(self.formula)}
        tail = {"rates": self.rates, "tests": self._extras.tests}
        return head | super()._content() | beside | tail

    def _summary(self) -> Summary:
        model, (facts, tables, assumptions) = self.model, self._describe()
        column = model.error.column
        role = "outcome" if model.is_outcome else "regressor"
        about = {
            "Formula": str(self.formula),
            "Misclassified": f"{column} (1 is {model.labels[1]})",
        }
        if model.labels == ("0", "1"):
            about["Misclassified"] = column
        if model.outcome_labels:
            about["Event"] = f"{self._outcome()} = {model.outcome_labels[1]}"
        about |= facts | {"Standard errors": self.errors_from}
        title = f"{model.family.capitalize()} regression with a misclassified {role}"
        blocks = [
            *tables[:1],
            self._comparison(),
            *tables[1:],
            *self._tests(),
            self._fit_facts(about),
        ]
        return Summary(title, self._answer(), blocks, assumptions)

    def _answer(self) -> str:
        term = self._focus
        at = self.names.index(term)
        estimate, (lower, upper), naive = (
            self.estimates[at],
            self._extras.limits[:, at],
            self._extras.beside["naive"][at, 0],
        )
        answer = f"The data do not determine the coefficient of {term} once errors are allowed for"
        if np.isfinite(estimate) and not np.isnan([lower, upper]).any():
            answer = (
                f"Allowing for the errors in {self.model.error.column}, the coefficient of {term} "
                f"is {number(estimate, 3)} (95% interval {number(lower, 3)} to {number(upper, 3)})"
            )
            if np.isfinite(self.error_rates).all() and not self.model.error.rates_vary:
                zeros, ones = map(percent, self.error_rates)
                answer = f"{zeros} of true 0s and {ones} of true 1s are labelled wrongly. {answer}"
        if np.isfinite(naive):
            return f"{answer}; taking the labels as true gives {number(naive, 3)}."
        return f"{answer}."

    def _comparison(self) -> Table:
        compared = self.compare()
        columns = {
            heading: compared.loc[name][column]
            for name in compared.index.unique("estimator")
            for heading, column in [(name, "estimate"), (f"{name}_se", "std_error")]
        }
        note = "naive takes every label as true."
        if "likelihood" in columns:
            note += " likelihood is more precise, but only if its model of the errors is right."
        return Table("Beside other estimates", pd.DataFrame(columns), note)

    def _tests(self) -> list[Table]:
        tests = [test for test in self._extras.tests if test.available]
        rows = {
            test.name: (test.statistic, listing(np.atleast_1d(test.df)), test.pvalue)
            for test in tests
        }
        frame = pd.DataFrame(rows.values(), list(rows), ["statistic", "df", "pvalue"])
        note = " ".join(f"A small p-value denies that {test.null}." for test in tests)
        return [Table("Tests", frame.rename_axis("test"), note)] if tests else []

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        def coefficients() -> "Figure":
            from mismeasure.display.intervals import plot_coefficients

            return plot_coefficients(self.compare(), self._focus)

        return {"coefficients": coefficients}


def _under_known_rates(sample: Sample, covariance: str) -> Estimate:
    """By the likelihood if the outcome is binary; otherwise without trusting its shape."""
    if not sample.model.is_binary:
        return corrected_score(sample).estimate
    fit = Likelihood(sample, covariance)
    return fit.estimate.without(np.full(len(fit.mixture.names), fit.maximum.is_step))
