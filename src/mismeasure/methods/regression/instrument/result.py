"""What the fits with an instrument, and bounds, have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_choice, check_fraction, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.parse import Formula, Term
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Block, Table, number, percent
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.intervals import wald_interval
from mismeasure.inference.resampling import bootstrap_counts, replicate
from mismeasure.methods.regression.instrument import findings as advice
from mismeasure.methods.regression.instrument.cells import QUANTITIES
from mismeasure.methods.regression.instrument.checks import (
    FORMS,
    OTHER_CAUSES,
    TESTED,
    Diagnostics,
)
from mismeasure.methods.regression.instrument.comparison import (
    CORRECTED,
    Approach,
    other_approaches,
)
from mismeasure.methods.regression.instrument.covariates import Unseen
from mismeasure.methods.regression.instrument.forms import in_form
from mismeasure.methods.regression.instrument.frame import Problem
from mismeasure.methods.regression.instrument.rows import Sample
from mismeasure.methods.regression.instrument.settings import resampling
from mismeasure.results.legacy import PresentedFit
from mismeasure.results.result import recorded, require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Beyond this many clusters, Student's t is the normal distribution for our purposes.
MANY_CLUSTERS = 1_000


@dataclass(frozen=True)
class Rows:
    problem: Problem
    # The parameters on reweighted rows, NaN where a resample leaves one undefined.
    estimator: Callable[[Sample], Floats] | None
    # The same call, on the same rows, with another formula.
    refit: Callable[[str], Any] | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InstrumentFit(PresentedFit):
    """A regression on a binary regressor whose true value is known for no row."""

    method: str
    family: str = "linear"
    formula: Formula
    regressor: str
    instrument: str | None
    first_stage_f: float
    reduced_form_f: float
    is_binary: bool  # whether the outcome is
    n_clusters: int
    facts: dict[str, str]
    approaches: tuple[Approach, ...]
    diagnostics: Diagnostics
    draws: Floats | None = None  # (resamples, parameters)
    rows: Rows | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def of(
        cls,
        problem: Problem,
        estimator: Callable[[Sample], Floats] | None,
        findings: Sequence[Finding],
        **own: Any,
    ) -> Self:
        """A fit from its method's own fields."""
        fits, sample = problem.regressions, problem.sample
        first_stage = reduced_form = np.nan
        if problem.instrument:
            first_stage, reduced_form = fits.strength(fits.x), fits.strength(fits.y)
        for_rates = np.nan if own["method"] == "bounds" else reduced_form
        source = f"instrument {quoted(problem.instrument)}"
        weakness = advice.strength(source, problem.regressor, first_stage, for_rates)
        estimates = dict(zip(own["names"], own["estimates"], strict=True))
        if sample.is_binary and own.get("family", "linear") == "linear":
            findings = [*advice.impossible(estimates[problem.regressor]), *findings]
        return cls(
            formula=problem.formula,
            regressor=problem.regressor,
            instrument=problem.instrument,
            first_stage_f=first_stage,
            reduced_form_f=reduced_form,
            is_binary=sample.is_binary,
            n_clusters=sample.n_clusters,
            facts=problem.facts,
            approaches=other_approaches(problem),
            nobs=round(sample.total),
            row_count=problem.row_count,
            undetermined=tuple(name for name, value in estimates.items() if np.isnan(value)),
            findings=(*weakness, *findings, *problem.findings, *problem.whole.findings),
            rows=Rows(problem, estimator),
            **own,
        )

    def comparison(self) -> pd.DataFrame:
        """The effect by each approach: estimate, lower, upper, and what it assumes."""
        estimates = [a for a in self.approaches if not np.isnan(a.estimate)]
        ranges = [a for a in self.approaches if np.isnan(a.estimate)]
        table = pd.DataFrame(map(vars, [*estimates, *self._corrected(), *ranges]))
        columns = ["estimate", "lower", "upper", "assumes"]
        return table.set_index("name").rename_axis("approach")[columns]

    def misclassification_test(
        self, form: str | None = None, rate: str = "both", at: Any = None
    ) -> HypothesisTest:
        """Test that `rate` is 0: "both", "false_positive" or "false_negative".

        `form` is "cell", "kernel" or "parametric"; by default the one that suits the method.
        `at` is the point of the kernel form, by default the middle of the trimmed range.
        """
        check_choice("rate", rate, TESTED)
        form = form or (self.diagnostics.form if at is None else "kernel")
        check_choice("form", form, FORMS)
        if at is not None and form != "kernel":
            raise InputError(f"at belongs to the kernel form, not to the {form} form.")
        tests = self.diagnostics.misclassification
        if self.method != "bounds" and (form != self.diagnostics.form or at is not None):
            tests = in_form(require_rows(self.rows).problem, form, self.family, at)
        test = tests[rate]
        note = "; ".join(filter(None, [test.note, OTHER_CAUSES]))
        return replace(test, note=note) if test.available else test

    def no_effect_test(self) -> HypothesisTest:
        return self.diagnostics.no_effect

    def overidentification_test(self) -> HypothesisTest:
        return self.diagnostics.overidentification

    @recorded
    def bootstrap(self, resamples: int = 1000, seed: int = 0) -> Self:
        """The same fit, with errors and percentile intervals from resampled rows or clusters."""
        rows = require_rows(self.rows)
        resamples, seed = resampling(resamples, seed)
        if rows.estimator is None:
            raise InputError("Bounds have an interval of their own, and take no bootstrap.")
        draws = resampled(rows.estimator, rows.problem.sample, resamples, seed)
        return self._with_draws(draws, seed)

    def _with_draws(self, draws: Floats, seed: int) -> Self:
        is_defined = np.isfinite(draws)
        findings = [f for f in self.findings if f.code != "undefined_resamples"]
        if not is_defined.all():
            message = (
                f"{percent(1 - is_defined.all(axis=1).mean())} of the resamples had no solution. "
                "One with no real root counts as an effect of 0 and says nothing of the rates; "
                "if there are many, the bootstrap is not to be trusted."
            )
            findings.append(Finding("undefined_resamples", message))
        covariance = pd.DataFrame(draws).cov().to_numpy()
        return replace(self, draws=draws, covariance=covariance, findings=tuple(findings))

    def predict(self, data: Data = None) -> pd.DataFrame:
        """For each row: the effect, y's mean if the truth is 0 and if it is 1, and the rates."""
        if data is None:
            dataset = require_rows(self.rows).problem.whole
        else:
            dataset = Dataset.open(data, self._inputs())
        values = self._predicted(dataset, "missing" if data is None else "raise")
        return pd.DataFrame(values, dataset.index, QUANTITIES)

    # What mm.stepwise needs, besides `parameters_of` in the fits that have coefficients.

    @property
    def required_terms(self) -> tuple[Term, ...]:
        is_own = (Formula(terms=(t,)).columns == [self.regressor] for t in self.formula.terms)
        return tuple(compress(self.formula.terms, is_own))

    @property
    def has_likelihood(self) -> bool:
        return False  # even the sieve's series change with the terms, which spoils the ratio

    def refit(self, terms: Sequence[Term]) -> Self:
        fit = require_rows(require_rows(self.rows).refit)(str(self.formula.with_terms(terms)))
        return cast(Self, replace(fit, source=self.source))

    def _predicted(self, dataset: Dataset, unseen: Unseen) -> Floats:
        """(rows, QUANTITIES). `unseen` is as in `Design.matrix`."""
        raise InputError("Bounds give no predictions.")

    def _inputs(self) -> list[str]:
        return [name for name in self.formula.covariate_columns if name != self.regressor]

    def _outcome(self) -> str:
        return self.formula.single_response()

    def _interval(self, level: float) -> tuple[Floats, Floats]:
        if self.draws is None:
            lower, upper = self._limits(self._widened(level))
        else:
            tail = (1 - self._widened(level)) / 2
            lower, upper = pd.DataFrame(self.draws).quantile([tail, 1 - tail]).to_numpy()
        is_rate = np.isin(self.names, RATE_NAMES)
        lower, upper = (np.where(is_rate, limit.clip(0, 1), limit) for limit in (lower, upper))
        return lower, upper

    def _limits(self, level: float) -> tuple[Floats, Floats]:
        return wald_interval(self.estimates, np.sqrt(self._variances()), level)

    def _widened(self, level: float) -> float:
        """The level at which a normal interval is Student's, on clusters − 1 degrees of freedom."""
        check_fraction("level", level)
        if not 0 < self.n_clusters < MANY_CLUSTERS:
            return level
        return min(float(2 * ndtr(stdtrit(self.n_clusters - 1, 0.5 + level / 2)) - 1), 1 - 1e-15)

    def _variances(self) -> Floats:
        return self.covariance.diagonal().clip(0)  # an exact 0 can round to either side

    def _tested_against_zero(self) -> list[bool]:
        return [name not in RATE_NAMES for name in self.names]

    def _effect(self) -> tuple[float, float, float]:
        """The corrected difference in y's mean, with its 95% interval."""
        at = self.names.index(self.regressor)
        lower, upper = self._interval(0.95)
        return float(self.estimates[at]), float(lower[at]), float(upper[at])

    def _corrected(self) -> list[Approach]:
        assumes = "errors unrelated to y; exogenous; valid instrument"
        return [Approach(CORRECTED, assumes, *self._effect())]

    def _effect_sentence(self, scope: str = "") -> str:
        estimate, lower, upper = self._effect()
        noun = "probability" if self.is_binary else "mean"
        subject = f"the effect of {self.regressor} on the {noun} of {self._outcome()}{scope}"
        size = "cannot be estimated" if np.isnan(estimate) else f"is {number(estimate, 3)}"
        interval = f" (95% interval {number(lower, 3)} to {number(upper, 3)})"
        return (
            f"Allowing for misclassification, {subject} {size}"
            f"{'' if np.isnan(lower + upper) else interval}. Taking {self.regressor} as "
            f"reported gives {number(self.approaches[0].estimate, 3)}."
        )

    def _answer(self) -> str:
        raise NotImplementedError

    def _description(self) -> str:
        """The method, in a line."""
        raise NotImplementedError

    def _interval_note(self) -> str:
        return "lower and upper bound a 95% interval, by the delta method."

    def _tables(self) -> list[Block]:
        return []

    def _assumptions(self) -> list[str]:
        x, v = quoted(self.regressor), quoted(self.instrument)
        return [
            f"Given the true value of {x} and the covariates, neither its report nor {v} says "
            "anything more about the mean outcome: the errors are non-differential, the true "
            "regressor is exogenous and the instrument has no effect of its own.",
            f"The error rates do not depend on {v}, and add up to less than 1.",
        ]

    def _summary(self) -> Summary:
        method = {"Formula": str(self.formula), "Method": f"{self.method}: {self._description()}"}
        facts = method | self.facts
        if self.instrument:
            facts["Strength"] = (
                f"F = {number(self.first_stage_f, 3)} for {self.regressor}, "
                f"{number(self.reduced_form_f, 3)} for {self._outcome()}"
            )
        note = self._interval_note()
        if self.draws is not None:
            note = f"Errors and 95% percentile intervals are from {len(self.draws):,} resamples."
        comparison = Table(
            f"The effect of {self.regressor} by each approach",
            self.comparison(),
            "Estimates have 95% intervals; bounds are their two estimated ends. Exogenous: the "
            "true regressor is unrelated to the outcome's noise. Valid instrument: it acts only "
            "through the true regressor, and the error rates do not depend on it.",
        )
        blocks: list[Block] = [self._fit_facts(facts), self._parameter_table(note=note), comparison]
        blocks += [*self._tables(), *self._test_table()]
        title = "Regression on a misclassified regressor"
        return Summary(title, self._answer(), blocks, self._assumptions())

    def _tests(self) -> list[HypothesisTest]:
        found = self.diagnostics
        tests = [*found.misclassification.values(), found.no_effect, found.overidentification]
        return [test for test in tests if test.available]

    def _test_table(self) -> list[Block]:
        if not (tests := self._tests()):
            return []
        frame = pd.DataFrame(map(vars, tests)).set_index("name").rename_axis("test")
        notes = [f"Misclassification: {OTHER_CAUSES}."]
        notes += [f"Each is {note}." for note in set(frame["note"]) if note]
        return [Table("Tests", frame[["statistic", "df", "pvalue", "null"]], " ".join(notes))]

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        return {"comparison": self._comparison_plot}

    def _comparison_plot(self) -> "Figure":
        from mismeasure.methods.regression.instrument import plots

        table = self.comparison().drop(columns="assumes")
        leading = int(table.index.get_indexer(pd.Index([CORRECTED]))[0])
        return plots.intervals(table, self._effect_label, leading)

    @property
    def _effect_label(self) -> str:
        return f"Effect of {self.regressor} on {self._outcome()}"

    def _content(self) -> dict[str, Any]:
        return super()._content() | {
            "formula": str(self.formula),
            "method": self.method,
            "family": self.family,
            "first_stage_f": self.first_stage_f,
            "reduced_form_f": self.reduced_form_f,
            "comparison": self.comparison(),
            "tests": self._tests(),
        }


def rates_sentence(rates: Floats, average: str = "") -> str:
    if np.isnan(rates).any():
        return ""
    return (
        f"The report is wrong for {percent(rates[0])} of true 0s and {percent(rates[1])} of true "
        f"1s{average}."
    )


def resampled(
    estimator: Callable[[Sample], Floats], sample: Sample, resamples: int, seed: int
) -> Floats:
    return np.array(replicate(partial(_redraw, estimator, sample), resamples, seed, "Bootstrap"))


def _redraw(
    estimator: Callable[[Sample], Floats], sample: Sample, random: np.random.Generator
) -> Floats:
    return estimator(sample.reweighted(bootstrap_counts(random, sample.weights, sample.clusters)))
