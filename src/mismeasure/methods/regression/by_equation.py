"""Regressions that solve an estimating equation, with the likelihood beside them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Block
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.intervals import wald_interval
from mismeasure.methods.regression.by_likelihood import LikelihoodRegression, rate_facts
from mismeasure.methods.regression.frame import Sample
from mismeasure.methods.regression.options import Problem
from mismeasure.methods.regression.result import Extras, Regression
from mismeasure.models.corrected_score import corrected_score
from mismeasure.models.two_phase.guess import guess_at, guess_features, guess_from_rates
from mismeasure.results.result import require_rows


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EquationRegression(Regression):
    guess: Floats  # the coefficients of `guess_features` in the logit of being truly 1

    @cached_property
    def likelihood(self) -> LikelihoodRegression:
        """The maximum-likelihood fit to the same rows."""
        return LikelihoodRegression.of(require_rows(self.problem))

    def differential_test(self) -> HypothesisTest:
        """That the rates are constant, as the likelihood assumes and this estimate does not."""
        if self.saved_extras and self.saved_extras.tests:
            return self.saved_extras.tests[0]
        return self.likelihood.differential_test()

    def _interval(self, level: float) -> tuple[Floats, Floats]:
        return wald_interval(self.estimates, np.sqrt(self._variances()), level, self.degrees)

    def _compute_extras(self) -> Extras:
        limits, beside = np.array(self._interval(0.95)), {"naive": self._naive}
        with suppress(InputError):  # there is no likelihood for this family, or for these rates
            table = require_rows(self.likelihood.fitted).estimate.table()[: len(self.names)]
            return Extras(limits, beside | {"likelihood": table}, (self.differential_test(),))
        return Extras(limits, beside)

    def _p_true(self, sample: Sample) -> Floats:
        if self.guess.shape != guess_features(sample, slice(1)).shape[:1]:
            raise InputError("The saved fit's parameters do not belong to its model.")
        return np.where(np.isnan(sample.truth), guess_at(sample, self.guess), sample.truth)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ScoreRegression(EquationRegression):
    kind = "regression.score"

    @classmethod
    def of(cls, problem: Problem) -> Self:
        sample, findings = problem.sample, []
        if None in problem.error.error_rates or problem.error.truth:
            raise InputError("The score method needs both rates, and takes no checked rows.")
        fit = corrected_score(sample)
        names, estimate = sample.model.design.names, fit.estimate
        if failed := bool(np.isnan(estimate.values).any()):
            message = (
                "The corrected equation has no solution: somewhere the errors alone would give "
                "more of one label than was seen. Check the rates, or merge small groups."
            )
            findings.append(Finding("rates_contradicted", message))
        return cls._made(
            problem,
            names,
            estimate,
            findings,
            method="score",
            error_rates=fit.rates,
            convergence=replace(fit.convergence, status="no_solution")
            if failed
            else fit.convergence,
            guess=guess_from_rates(sample, fit.unbiased, fit.rates),
        )

    def because_of(self, test: HypothesisTest) -> Self:
        """With a finding on why this estimate took the likelihood's place."""
        message = (
            f"The likelihood assumes that {test.null}, which the data deny, so the corrected "
            'score is used: it assumes no such thing. Give method="likelihood" to insist.'
        )
        return replace(self, findings=(*self.findings, Finding("outcome_shape", message)))

    def _describe(self) -> tuple[dict[str, str], list[Block], list[str]]:
        assumptions = [
            "Given the true value, errors are unrelated to the other columns.",
            "The rates that were given apply to these rows.",
        ]
        facts = {"Method": "corrected score"} | rate_facts(self.model)
        return facts, [self._parameter_table("Corrected estimates")], assumptions
