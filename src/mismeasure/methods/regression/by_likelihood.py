"""The regression that maximises the likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_choice, check_fraction, quoted
from mismeasure.data.formula.parse import Formula
from mismeasure.data.knowledge import RATE_NAMES, Rate
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Block, Table
from mismeasure.inference.algebra import invert_information, transformed
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.identifiability import NO_FINITE_MAXIMUM
from mismeasure.inference.progress import with_progress
from mismeasure.methods.regression.frame import Model, Sample
from mismeasure.methods.regression.options import Problem
from mismeasure.methods.regression.result import Extras, Regression
from mismeasure.models.latent.identification import (
    Identification,
    diagnose,
    identify,
    no_error_test,
)
from mismeasure.models.latent.likelihood import mixture_of
from mismeasure.models.latent.solution import Estimate, Likelihood
from mismeasure.results.result import require_rows

# Past this many rows × columns² × coefficients, coefficients get Wald limits by default.
PROFILE_WORK = 1e8
OTHER_LINK = {"logit": "probit", "probit": "logit"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LikelihoodRegression(Regression):
    kind = "regression.likelihood"

    identification: Identification
    at_boundary: tuple[str, ...]
    profiled: tuple[str, ...]  # the parameters whose default limits are profile limits
    end: Floats  # the estimates, with large values for infinite ones, as posteriors need them
    fitted: Likelihood | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        sample = problem.sample
        _refuse_impossible(problem)
        fit = Likelihood(sample, problem.covariance)
        found, names, estimate = identify(fit), fit.mixture.names, fit.estimate
        convergence = fit.maximum.optimum.convergence
        if not found.finite_maximum:
            convergence = replace(convergence, status=NO_FINITE_MAXIMUM)
        elif convergence.status == NO_FINITE_MAXIMUM:  # it was moving along a ridge
            convergence = replace(convergence, status="converged")
        return cls._made(
            problem,
            names,
            estimate,
            diagnose(fit, found),
            is_robust=fit.kind == "robust",
            method="likelihood",
            error_rates=fit.rates,
            loglik=float(fit.loglik),
            n_parameters=found.rank,
            convergence=convergence,
            identification=found,
            at_boundary=tuple(compress(names, fit.at_boundary)),
            profiled=_profiled(fit),
            end=fit.mixture.jacobian @ fit.theta,
            fitted=fit,
        )

    def conf_int(
        self, level: float = 0.95, method: str | None = None, terms: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """`method` is "profile" or "wald". `terms` spares the work of profiling the others."""
        check_fraction("level", level)
        names = as_names("terms", terms) or list(self.names)
        for name in names:
            check_choice("terms", name, self.names)
        if method is not None:
            check_choice("method", method, ("profile", "wald"))
        if method is None and level == 0.95 and self.saved_extras:
            limits = self.saved_extras.limits
        else:
            profiled = {None: self.profiled, "profile": self.names, "wald": ()}[method]
            limits = self._limits(level, [name for name in names if name in profiled])
        return pd.DataFrame(limits.T, list(self.names), ["lower", "upper"]).loc[names]

    @property
    def has_likelihood(self) -> bool:
        # The model for a regressor's true value changes with the terms, which spoils the ratio.
        return self.model.is_outcome and not self.is_robust

    def no_error_test(self) -> HypothesisTest:
        """The boundary test that the estimated rates are 0."""
        saved = self.saved_extras
        return saved.tests[0] if saved else no_error_test(require_rows(self.fitted))

    def differential_test(self) -> HypothesisTest:
        """That the rates do not depend on the outcome or, if the label is the outcome, on x."""
        return self.saved_extras.tests[1] if self.saved_extras else self._differential_test

    def link_check(self) -> pd.DataFrame:
        """The rates under this link and under the other."""
        family = self.model.family
        if not self.model.is_binary:
            raise InputError(f"A {family} model has no other link to compare with.")
        other = self.saved_extras.other_link if self.saved_extras else self._other_link
        rates = {family: self.error_rates, OTHER_LINK[family]: other or np.nan}
        return pd.DataFrame(rates, pd.Index(RATE_NAMES, name="rate"))

    @property
    def _is_local(self) -> bool:
        return self.identification.supremum > self.loglik + 1e-6

    def _tested_against_zero(self) -> list[bool]:
        return [
            name not in (*RATE_NAMES, "log_sigma") and not self._is_local for name in self.names
        ]

    @cached_property
    def _profiles(self) -> dict[tuple[int, float], tuple[float, float]]:
        return {}

    def _limits(self, level: float, profiled: Sequence[str]) -> Floats:
        limits = Estimate(self.estimates, self.covariance, self.degrees).wald(level)
        is_rate = np.isin(self.names, RATE_NAMES)
        limits[:, is_rate] = limits[:, is_rate].clip(0, 1)
        if self._is_local:
            return np.full(limits.shape, np.nan)
        wanted = [self.names.index(name) for name in profiled if name not in self.undetermined]
        for at in with_progress(wanted, len(wanted), "Profiling"):
            if (at, level) not in self._profiles:
                self._profiles[at, level] = require_rows(self.fitted).profile(at, level)
            limits[:, at] = self._profiles[at, level]
        return limits

    @cached_property
    def _other_link(self) -> tuple[float, ...]:
        sample, family = require_rows(self.problem).sample, self.model.family
        other = Likelihood(sample.assuming(self.model.error, OTHER_LINK[family]))
        return tuple(other.rates.tolist())

    @cached_property
    def _differential_test(self) -> HypothesisTest:
        problem, model = require_rows(self.problem), self.model
        terms = self.formula.terms if model.is_outcome else (self.formula.responses,)
        what = "the covariates" if model.is_outcome else self._outcome()
        name, null = "Constant rates", f"the error rates are unrelated to {what}"
        if not model.error.truth or model.error.rates_vary or any(model.error.error_rates):
            return HypothesisTest(name, null, note="it needs checked rows and constant, free rates")
        if not terms or None not in model.error.error_rates:
            return HypothesisTest(name, null, note="there is nothing for the rates to depend on")
        error = replace(model.error, rates=str(Formula(terms=terms)))
        wider = Likelihood(replace(problem, error=error).sample, problem.covariance)
        if wider.kind == "robust":
            return _slopes_test(name, null, wider, self.loglik)
        df = identify(wider).rank - self.n_parameters
        return HypothesisTest.likelihood_ratio(name, null, wider.loglik, self.loglik, df)

    def _compute_extras(self) -> Extras:
        rests_on_link = self.model.is_binary and "rates_from_shape" in [
            finding.code for finding in self.findings
        ]
        return Extras(
            self._limits(0.95, self.profiled),
            {"naive": self._naive},
            (self.no_error_test(), self.differential_test()),
            self._other_link if rests_on_link else (),
        )

    def _p_true(self, sample: Sample) -> Floats:
        if not self.identification.identified or np.isnan(self.error_rates).any():
            return sample.truth
        mixture = mixture_of(sample, whiten=False)
        if mixture.names != self.names or self.end.shape != self.estimates.shape:
            raise InputError("The saved fit's parameters do not belong to its model.")
        theta = mixture.bounds()[0]
        theta[mixture.jacobian.argmax(axis=1)] = self.end
        return mixture.posterior(theta)

    def _is_consistent(self) -> bool:
        extras = self.saved_extras
        is_whole = (
            extras is not None and len(extras.tests) == 2 and len(extras.other_link) in (0, 2)
        )
        return is_whole and super()._is_consistent() and set(self.profiled) <= set(self.names)

    def _content(self) -> dict[str, Any]:
        content = {"at_boundary": self.at_boundary, "identification": self.identification}
        other = {"link_check": self.link_check()} if self._extras.other_link else {}
        return super()._content() | content | other

    def _answer(self) -> str:
        doubt = self.identification.weak and self.identification.identified
        return (
            super()._answer()
            + " The data say little about the rates, so treat this with care." * doubt
        )

    def _describe(self) -> tuple[dict[str, str], list[Block], list[str]]:
        kind = "95% profile-likelihood limits"
        if len(self.profiled) < len(self.names):
            kind = "95% Wald limits" + ", and profile limits for the rates" * bool(self.profiled)
        tables: list[Block] = [
            self._parameter_table("Corrected estimates", f"lower and upper are {kind}.")
        ]
        if found := self.identification.identified_set:
            frame = pd.DataFrame(found.values(), list(found), ["lower", "upper"]).rename_axis(
                "term"
            )
            note = "Every value in these ranges fits equally well. Sampling error comes on top."
            tables.append(Table("Identified set", frame, note))
        if self._extras.other_link:
            note = "The gap shows how much the rates owe to the choice of link."
            tables.append(Table("Rates under each link", self.link_check(), note))
        facts = {"Method": "maximum likelihood"} | rate_facts(self.model)
        return facts, tables, _assumptions(self.model)


def rate_facts(model: Model) -> dict[str, str]:
    known = zip(("False positives", "False negatives"), model.error.error_rates, strict=True)
    return {name: _knowledge(rate, model) for name, rate in known}


def _refuse_impossible(problem: Problem) -> None:
    sample, error = problem.sample, problem.error
    if sample.model.is_outcome and not sample.model.is_binary:
        raise InputError(
            f"A misclassified outcome has a likelihood only under logit or probit; family "
            f"{quoted(sample.model.family)} needs checked rows, or both rates."
        )
    if not error.truth and (at := sample.contradicted_rate()) is not None:
        seen = np.average(sample.label != at, weights=sample.weights)
        raise InputError(
            f"Only {seen:.1%} of rows have {error.column} = {sample.model.labels[1 - at]}, but "
            f"with {RATE_NAMES[at]} = {error.error_rates[at]:g} errors alone would give more. "
            "Check that the rates apply to these rows, and that they are not swapped."
        )
    for value, (name, rate) in enumerate(zip(RATE_NAMES, error.error_rates, strict=True)):
        if rate == 0:
            found = (sample.truth == value) & (sample.label != value)
            problem.used.refuse(found, f"{name} is given as 0, but checking found such errors")


def _slopes_test(name: str, null: str, fit: Likelihood, nested: float) -> HypothesisTest:
    """The likelihood ratio over the slopes' mean design effect, as F (Rao and Scott).

    Wald's test with a sandwich rejects too often, since a few errors carry the rates.
    """
    slopes = [n.startswith("logit_f") and not n.endswith(":Intercept") for n in fit.mixture.names]
    plain = transformed(fit.maximum.covariance(None), fit.mixture.jacobian[slopes])
    robust, clusters = fit.estimate.covariance[slopes][:, slopes], fit.sample.clusters
    units, df = len(fit.sample.y) if clusters is None else int(clusters.max()) + 1, sum(slopes)
    total_effect = np.trace(invert_information(plain) @ robust)
    if not total_effect > 0 or units <= df:
        return HypothesisTest(name, null, note="the rates' slopes have no covariance matrix")
    statistic = 2 * max(fit.loglik - nested, 0) / total_effect
    return HypothesisTest.f(name, null, statistic, (df, units - df))


def _profiled(fit: Likelihood) -> tuple[str, ...]:
    names, predictors = fit.mixture.names, fit.mixture.predictors
    is_regular = not (fit.maximum.everywhere.count or fit.maximum.here.count)
    if is_regular and predictors.size * len(predictors.slots) ** 2 * len(names) <= PROFILE_WORK:
        return names
    return tuple(name for name in names if name in RATE_NAMES)


def _knowledge(rate: Rate | None, model: Model) -> str:
    if isinstance(rate, tuple):
        return f"estimated, with {rate[0]:,} of {rate[1]:,} in a validation study"
    if rate is not None:
        return f"known to be {rate:g}"
    how = "with the checked rows" if model.error.truth else "without validation"
    varies = f", as {model.rate_design.formula}" * model.error.rates_vary
    return f"estimated {how}{varies}" + ", and equal" * model.error.equal


def _assumptions(model: Model) -> list[str]:
    error = model.error
    sentences = ["Given the true value, errors are unrelated to the other columns."]
    if error.rates_vary:
        sentences = [
            f"Given the true value, errors depend only on {model.rate_design.formula.right_side}."
        ]
    if error.truth:
        sentences.append("Which rows were checked depends only on columns in the model.")
    if any(rate is not None for rate in error.error_rates):
        sentences.append("The rates that were given apply to these rows.")
    if model.truth_design:
        right = model.truth_design.formula.right_side
        sentences.append(f"The true value of {error.column} follows a logit model on {right}.")
    shapes = {"linear": "Residuals are normal with one variance.", "poisson": "Counts are Poisson."}
    return [*sentences, shapes.get(model.family, f"The {model.family} link is right.")]
