"""`mm.stepwise`: selection of the terms of any regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.errors import InputError, check_choice, check_fraction, check_limit, listing
from mismeasure.data.findings import Finding
from mismeasure.data.formula.parse import Formula, term_label
from mismeasure.display.blocks import Table
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.progress import with_progress
from mismeasure.results.regression import RegressionFit
from mismeasure.results.result import Plots, Result, recorded
from mismeasure.results.search import DIRECTIONS, Step, search

TESTS = {"wald": "wald", "lr": "lr", "likelihood_ratio": "lr"}
MAX_TERMS = 100
_COLUMNS = ["step", "action", "term", "statistic", "df", "pvalue", "taken"]


@dataclass(frozen=True)
class Trial:
    """One test of one term."""

    number: int  # of the step that was being decided
    term: str
    step: Step
    taken: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Selection(Result):
    model: RegressionFit
    direction: str
    test: str
    enter: float
    remove: float
    trials: tuple[Trial, ...]

    @cached_property
    def fit(self) -> RegressionFit:
        """The chosen model."""
        return replace(self.model, call=f"{self.call}.fit", source=self.source)

    @property
    def selected(self) -> list[str]:
        return list(map(term_label, self.model.formula.terms))

    @property
    def candidates(self) -> pd.DataFrame:
        """Every test that was made, and whether its step was taken."""
        rows = [
            (t.number, t.step.action, t.term, t.step.statistic, t.step.df, t.step.pvalue, t.taken)
            for t in self.trials
        ]
        return pd.DataFrame(rows, columns=_COLUMNS).astype({"taken": bool}).set_index("step")

    @property
    def steps(self) -> pd.DataFrame:
        """The steps that were taken: action, term, statistic, df and pvalue."""
        return self.candidates.query("taken").drop(columns="taken")

    def tidy(self) -> pd.DataFrame:
        return self.steps

    def _content(self) -> dict[str, Any]:
        return {"selected": self.selected, "steps": self.steps, "fit": self.model}

    def _summary(self) -> Summary:
        chosen, steps, tests = self.model.summary(), self.steps, self.candidates
        last = tests[tests.index > len(steps)].drop(columns="taken").set_index("term")
        test = "Wald" if self.test == "wald" else "likelihood-ratio"
        way = "Two-way" if self.direction == "both" else self.direction.capitalize()
        answer = (
            f"{way} selection by {test} tests keeps {listing(self.selected, most=12) or 'no term'}."
        )
        enters, leaves = f"enters at p < {self.enter:g}", f"leaves at p > {self.remove:g}"
        rule = {"forward": enters, "backward": leaves}.get(self.direction, f"{enters} and {leaves}")
        tables = [Table("Steps", steps, f"A term {rule}."), Table("Steps not taken", last)]
        caveat = (
            "P-values and intervals take no account of the selection, so they flatter the model."
        )
        return Summary(
            "Stepwise selection",
            f"{answer} {chosen.answer}",
            [*(table for table in tables if len(table.frame)), *chosen.blocks],
            [caveat, *chosen.assumptions],
        )

    def _plots(self) -> Plots:
        return dict(self.model._plots())


@recorded
def stepwise(
    fit: Any,
    direction: str = "forward",
    test: str = "wald",
    enter: float = 0.05,
    remove: float | None = None,
    keep: str | Sequence[str] | None = (),
) -> Selection:
    """Choose among the terms of a fit, one at a time, on the rows that it used.

    A factor moves as one term, and an interaction is in the model only with its parts.

    Args:
        fit: A result of `mm.ordinal`, `mm.stereotype` or `mm.regress` with every candidate term.
        direction: "forward" and "both" start with no terms, and "backward" with all.
        test: "wald", or "lr" for the likelihood ratio.
        enter: A term enters if its p-value is below this.
        remove: A term leaves if its p-value is above this; by default, `enter`.
        keep: Terms that stay in every model, as "a + b".
    """
    if not (isinstance(fit, RegressionFit) and fit.has_coefficients):
        raise InputError(
            "stepwise takes a result of mm.ordinal, mm.stereotype or mm.regress that has a "
            "coefficient for each term."
        )
    check_choice("direction", direction, DIRECTIONS)
    check_choice("test", test, TESTS)
    remove = enter if remove is None else remove
    check_fraction("enter", enter)
    check_fraction("remove", remove)
    if direction == "both" and remove < enter:
        raise InputError("remove must be at least enter, or a term would leave as it enters.")
    if TESTS[test] == "lr" and not fit.has_likelihood:
        raise InputError("Likelihood ratios do not hold for this fit; use test='wald'.")
    check_limit("terms to select from", len(fit.formula.terms), MAX_TERMS)
    terms = _Terms(fit, TESTS[test], _kept(fit, keep), direction == "backward")
    limit = 4 * len(fit.formula.terms)
    search(terms, direction, lambda s: s.pvalue < enter, lambda s: s.pvalue > remove, limit)
    chosen = terms.fitted(terms.inside)
    return Selection(
        model=chosen,
        direction=direction,
        test=TESTS[test],
        enter=enter,
        remove=remove,
        trials=tuple(terms.trials),
        findings=(*terms.findings, *chosen.findings),
    )


def _kept(fit: RegressionFit, keep: str | Sequence[str] | None) -> frozenset[int]:
    """The terms to keep, and their parts."""
    named = [keep] if isinstance(keep, str) else () if keep is None else keep
    if not np.iterable(named) or not all(isinstance(name, str) for name in named):
        raise InputError("keep names terms, as 'a + b' or ['a', 'b'].")
    text = " + ".join(named)
    terms = fit.formula.terms
    wanted = [*(Formula.parse(text).terms if text else ()), *fit.required_terms]
    for term in wanted:
        if set(term) not in map(set, terms):
            check_choice("keep", term_label(term), list(map(term_label, terms)))
    return frozenset(at for at, t in enumerate(terms) if any(set(t) <= set(w) for w in wanted))


class _Terms:
    def __init__(
        self, fit: RegressionFit, test: str, kept: frozenset[int], start_full: bool
    ) -> None:
        self.full, self.test, self.kept = fit, test, kept
        self.terms = fit.formula.terms
        self.every = frozenset(range(len(self.terms)))
        self.inside = self.every if start_full else kept
        self.trials: list[Trial] = []
        self.findings: list[Finding] = []
        self._taken = 0
        self._fits = {self.every: fit}

    def fitted(self, chosen: frozenset[int]) -> RegressionFit:
        if chosen not in self._fits:
            self._fits[chosen] = self.full.refit([self.terms[at] for at in sorted(chosen)])
        return self._fits[chosen]

    def strongest_outside(self) -> Step | None:
        outside = self.every - self.inside
        ready = [at for at in outside if not any(self._is_part(other, at) for other in outside)]
        return min(self._try("enter", ready), key=_strength, default=None)

    def weakest_inside(self) -> Step | None:
        loose = self.inside - self.kept
        ready = [at for at in loose if not any(self._is_part(at, other) for other in self.inside)]
        return max(self._try("remove", ready), key=_strength, default=None)

    def take(self, step: Step) -> None:
        self._taken += 1
        for at, trial in enumerate(self.trials):
            if (trial.number, trial.step) == (self._taken, step):
                self.trials[at] = replace(trial, taken=True)
        # Each fit holds its rows, so only those that the next tests can use are kept.
        self.inside ^= {step.term}
        self._fits = {key: fit for key, fit in self._fits.items() if len(key ^ self.inside) <= 1}

    def _is_part(self, part: int, whole: int) -> bool:
        return set(self.terms[part]) < set(self.terms[whole])

    def _try(self, action: str, ready: list[int]) -> list[Step]:
        steps = []
        for at in with_progress(sorted(ready), len(ready), f"Step {self._taken + 1}"):
            test = self._test(at)
            step = Step(action, at, test.statistic, test.df, test.pvalue)
            self.trials.append(Trial(self._taken + 1, term_label(self.terms[at]), step))
            if test.available:
                steps.append(step)
        return steps

    def _test(self, at: int) -> HypothesisTest:
        label, null = term_label(self.terms[at]), "the term has no effect"
        try:
            larger = self.fitted(self.inside | {at})
            if not (names := larger.parameters_of(self.terms[at])):
                return HypothesisTest(label, null, 0.0, 0, 1.0)
            if self.test == "wald":
                test = larger.estimates.test_of(names, label, null)
                if test.available:
                    return test
                if not larger.has_likelihood:
                    return self._untested(label, test.note)
                message = f"{label} has no Wald test, so its likelihood ratio was used."
                self._note(Finding("wald_unavailable", message))
            smaller = self.fitted(self.inside - {at})
        except InputError as error:
            return self._untested(label, str(error).rstrip("."))
        df = larger.n_parameters - smaller.n_parameters
        if df <= 0:
            return HypothesisTest(label, null, 0.0, 0, 1.0)
        return HypothesisTest.likelihood_ratio(label, null, larger.loglik, smaller.loglik, df)

    def _untested(self, label: str, reason: str) -> HypothesisTest:
        self._note(Finding("term_untested", f"{label} could not be tested at some step: {reason}."))
        return HypothesisTest(label, "", note=reason)

    def _note(self, finding: Finding) -> None:
        if finding not in self.findings:
            self.findings.append(finding)


def _strength(step: Step) -> tuple[float, float]:
    """Smallest first. P-values that underflow to 0 are told apart by the statistic over its df."""
    return step.pvalue, float(np.sum(step.df)) - step.statistic
