"""The three estimators, each with what its result adds: likelihood, two-phase and score."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import indicators
from mismeasure.data.errors import InputError, counted
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Block, Table
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.intervals import NO_INTERVAL, Interval
from mismeasure.methods.regression import checks, findings, fitting, summary
from mismeasure.methods.regression.options import RegressionOptions, TwoPhaseOptions
from mismeasure.methods.regression.result import Regression
from mismeasure.methods.regression.summary import Description
from mismeasure.models.corrected_score import corrected_score, unbiased_shares
from mismeasure.models.labelled import LabelledFrame
from mismeasure.models.latent.identification import Identification, identify
from mismeasure.models.latent.likelihood import latent_class
from mismeasure.models.latent.optimum import LatentOptimum
from mismeasure.models.latent.starts import solve_latent
from mismeasure.models.two_phase.equation import TwoPhase
from mismeasure.models.two_phase.guess import (
    guess_at,
    guess_features,
    guess_from_checks,
    guess_from_rates,
)
from mismeasure.results.result import require_rows

# Past this many rows × columns² × coefficients, coefficients get Wald limits by default.
PROFILE_WORK = 1e8
OTHER_LINK = {"logit": "probit", "probit": "logit"}
TITLE = "Corrected estimates"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LikelihoodRegression(Regression):
    kind = "regression.likelihood"

    identification: Identification
    at_boundary: tuple[str, ...]
    is_local: bool  # whether a step beats the maximum that was found, which then has no intervals
    rates_by_link: dict[str, tuple[float, float]] = field(default_factory=dict)  # filled when asked
    optimum: LatentOptimum | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def fit(cls, rows: LabelledFrame, options: RegressionOptions) -> Self:
        fitting.refuse_impossible(rows)
        covariance = options.settings.covariance
        found, solution = fitting.maximise_likelihood(rows, covariance)
        identification = identify(found, rows.frame)
        fit = cls._of(
            rows,
            options,
            solution,
            findings.of_likelihood(found, identification, rows.frame),
            method="likelihood",
            error_rates=found.rates,
            n_parameters=identification.rank,
            identification=identification,
            at_boundary=tuple(compress(found.likelihood.names, found.at_boundary)),
            is_local=bool(identification.supremum > solution.loglik + 1e-6),
            profiled=_profiled(found),
            optimum=found,
        )
        if covariance == "expected" and not fit.estimates.is_sandwich:
            return replace(fit, estimates=replace(fit.estimates, source="expected information"))
        return fit

    def no_error_test(self) -> HypothesisTest:
        """The boundary test that the estimated rates are 0."""
        is_robust = self.estimates.is_sandwich
        return self._test(
            "no_error", lambda: checks.no_error_test(require_rows(self.optimum), is_robust)
        )

    def differential_test(self) -> HypothesisTest:
        """That the rates do not depend on the outcome or, if the label is the outcome, on x."""

        def make() -> HypothesisTest:
            rows, options = require_rows(self.labelled), require_rows(self.options)
            solution = require_rows(self.solution)
            return checks.differential_test(rows, options, solution, self.n_parameters)

        return self._test("differential", make)

    def link_check(self) -> pd.DataFrame:
        """The rates under this link and under the other."""
        if self.family not in OTHER_LINK:
            raise InputError(f"A {self.family} model has no other link to compare with.")
        other = OTHER_LINK[self.family]
        if other not in self.rates_by_link and self.labelled:
            family = replace(self.labelled.family, name=other)
            found = solve_latent(latent_class(self.labelled.assuming(self.error, family)))
            self.rates_by_link[other] = found.rates[0], found.rates[1]
        rates = {self.family: self.error_rates, other: self.rates_by_link.get(other, np.nan)}
        return pd.DataFrame(rates, pd.Index(RATE_NAMES, name="rate"))

    @property
    def _rests_on_link(self) -> bool:
        from_shape = any(finding.code == "rates_from_shape" for finding in self.findings)
        return from_shape and self.family in OTHER_LINK

    @property
    def _interval_methods(self) -> tuple[str, ...]:
        return "profile", "wald"

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        if self.is_local:
            return dict.fromkeys(self.names, NO_INTERVAL)
        return super()._intervals(method)

    def _all_tests(self) -> list[HypothesisTest]:
        return [self.no_error_test(), self.differential_test()]

    def _p_true(self, rows: LabelledFrame) -> Floats:
        if not self.identification.identified or np.isnan(self.error_rates).any():
            return rows.truth
        likelihood = latent_class(rows, whiten=False)
        if tuple(likelihood.names) != self.names:
            raise InputError("The saved fit's parameters do not belong to its model.")
        theta = likelihood.bounds()[0]
        theta[likelihood.jacobian.argmax(axis=1)] = self.estimates.values
        return likelihood.posterior(theta)

    def _content(self) -> dict[str, Any]:
        content = {"at_boundary": self.at_boundary, "identification": self.identification}
        other = {"link_check": self.link_check()} if self._rests_on_link else {}
        return super()._content() | content | other

    def _describe(self) -> Description:
        kind, found = "95% profile-likelihood limits", self.identification
        if len(self.profiled) < len(self.names):
            of_rates = ", and profile limits for the rates" if self.profiled else ""
            kind = f"95% Wald limits{of_rates}"
        tables: list[Block] = [self._parameter_table(TITLE, f"lower and upper are {kind}.")]
        if ranges := found.identified_set:
            table = pd.DataFrame(ranges.values(), pd.Index(ranges, name="term"), ["lower", "upper"])
            note = "Every value in these ranges fits equally well. Sampling error comes on top."
            tables.append(Table("Identified set", table, note))
        if self._rests_on_link:
            note = "The gap shows how much the rates owe to the choice of link."
            tables.append(Table("Rates under each link", self.link_check(), note))
        caveat = "The data say little about the rates, so treat this with care."
        return Description(
            {"Method": "maximum likelihood"} | summary.rate_facts(self),
            tables,
            list(summary.likelihood_assumptions(self)),
            caveat if found.weak and found.identified else "",
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EquationRegression(Regression):
    """It solves an estimating equation, and has the likelihood beside it."""

    guess: Floats  # the coefficients of `guess_features` in the logit of being truly 1

    @cached_property
    def likelihood(self) -> LikelihoodRegression:
        """The maximum-likelihood fit to the same rows."""
        return LikelihoodRegression.fit(require_rows(self.labelled), require_rows(self.options))

    def differential_test(self) -> HypothesisTest:
        """That the rates are constant, as the likelihood assumes and this estimate does not."""
        return self._test("differential", lambda: self.likelihood.differential_test())

    def _beside(self) -> dict[str, pd.DataFrame]:
        tables = super()._beside()
        with suppress(InputError):  # there is no likelihood for this family, or for these rates
            if "likelihood" not in self.beside:
                self.beside["likelihood"] = self._wald_table(self.likelihood.estimates)
            tables["likelihood"] = self._coefficients(self.beside["likelihood"])
        return tables

    def _all_tests(self) -> list[HypothesisTest]:
        return [self.differential_test()] if "likelihood" in self._beside() else []

    def _p_true(self, rows: LabelledFrame) -> Floats:
        if self.guess.shape != guess_features(rows, slice(1)).shape[:1]:
            raise InputError("The saved fit's parameters do not belong to its model.")
        return np.where(np.isnan(rows.truth), guess_at(rows, self.guess)[1], rows.truth)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TwoPhaseRegression(EquationRegression):
    """It rests on how rows were chosen for checking, not on a model of the errors."""

    kind = "regression.design"

    tuning: float  # λ: 0 uses the checked rows alone
    n_checked: int
    checking: str  # how rows are taken to have been chosen, in words

    @classmethod
    def fit(cls, rows: LabelledFrame, options: RegressionOptions) -> Self:
        settings = options.settings
        assert isinstance(settings, TwoPhaseOptions)
        checking = fitting.how_checked(rows, settings)
        coefficients, guess = guess_from_checks(rows)
        if settings.guess == "label":
            guess = indicators(rows.label.values, 2)
        equation = TwoPhase(rows, guess, checking.probabilities, checking.strata)
        solution, tuning, fell_back = equation.solve(settings.tuning)
        rates = fitting.rates_found(rows, checking.probabilities)
        return cls._of(
            rows,
            options,
            solution,
            checking.findings + findings.of_two_phase(solution, fell_back, rates),
            method="design",
            error_rates=rates,
            tuning=tuning,
            n_checked=round(rows.frame.sampling.counts[rows.checked_rows].sum()),
            checking=checking.words,
            guess=coefficients,
        )

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"n_checked": self.n_checked, "tuning": self.tuning}

    def _describe(self) -> Description:
        facts = {
            "Method": f"design-based, with weight {self.tuning:.2f} on the unchecked rows",
            "Checked": counted(self.n_checked, "row"),
        }
        assumptions = [
            f"Rows were chosen for checking {self.checking}, not for looking wrong.",
            f"{self.error.truth} is right wherever it is given.",
            "Nothing about the errors: they may follow any pattern.",
        ]
        return Description(facts, [self._parameter_table(TITLE)], assumptions)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ScoreRegression(EquationRegression):
    kind = "regression.score"

    @classmethod
    def fit(cls, rows: LabelledFrame, options: RegressionOptions) -> Self:
        if None in rows.error.error_rates or rows.error.truth:
            raise InputError("The score method needs both rates, and takes no checked rows.")
        solution, (rates, shares) = corrected_score(rows), unbiased_shares(rows)
        return cls._of(
            rows,
            options,
            solution,
            [findings.NO_ROOT] if solution.undetermined.any() else [],
            method="score",
            error_rates=rates,
            guess=guess_from_rates(rows, shares[1], rates),
        )

    def _describe(self) -> Description:
        facts = {"Method": "corrected score"} | summary.rate_facts(self)
        assumptions = [summary.CONSTANT_RATES, summary.GIVEN_RATES]
        return Description(facts, [self._parameter_table(TITLE)], assumptions)


def _profiled(found: LatentOptimum) -> tuple[str, ...]:
    names, predictors = found.likelihood.names, found.likelihood.predictors
    is_regular = not (found.everywhere.count or found.here.count)
    if is_regular and predictors.size * len(predictors.slots) ** 2 * len(names) <= PROFILE_WORK:
        return tuple(names)
    return tuple(name for name in names if name in RATE_NAMES)
