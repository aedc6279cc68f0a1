"""The Bayesian minimum mean-square-error estimate: its options and its result."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_choice, check_fraction
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Facts, number, percent
from mismeasure.display.summary import Summary
from mismeasure.methods.discriminant.arguments import covariance_matrix, finite_array, pair
from mismeasure.methods.discriminant.estimates import ErrorEstimate, Training
from mismeasure.methods.discriminant.posterior import (
    COVARIANCES,
    ClassErrors,
    Prior,
    Problem,
    overall,
)
from mismeasure.methods.discriminant.scatter import Sample

AFTER_SELECTION = (
    "The Bayesian estimate is invalid for variables chosen on the same data: it would be far too "
    "low. Use fit.error('loo') or cross-validation, which repeat the selection."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BayesError(ErrorEstimate):
    """`rms` is the root mean square distance of `rate` from the true error, given the sample."""

    covariance: str
    prior: str
    class_covariance: Floats  # of the two groups' error rates, given the prior
    rms_given_prior: float  # treats an empirical prior as known, and so is too small
    shrinkage: float = np.nan
    nu: float = np.nan

    def _summary(self) -> Summary:
        answer = (
            f"The rule's error rate is estimated at {percent(self.rate)}, give or take "
            f"{number(100 * self.rms, 2)} points (RMS)."
        )
        facts = {
            "Covariance": self.covariance,
            "Prior": self.prior,
            "Class probabilities": ", ".join(map("{} {:.3g}".format, self.levels, self.priors)),
        }
        if self.prior == "empirical":
            facts["Shrinkage"] = f"{percent(self.shrinkage)} of the difference between the means"
        assumptions = [
            "Both groups are normal.",
            "The variables were not chosen by looking at these rows.",
        ]
        blocks = (self.table(), Facts("Model", facts))
        return Summary("Bayesian error estimate", answer, blocks, assumptions)

    def _content(self) -> dict[str, Any]:
        names = ["covariance", "prior", "class_covariance", "rms_given_prior", "shrinkage", "nu"]
        return super()._content() | {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True)
class BayesOptions:
    """As `mm.bayes_error` describes them."""

    covariance: Any = "common"
    prior: str | None = None
    class_probability: Any = None
    nu: Any = None
    prior_means: Any = None
    prior_df: float | None = None
    prior_scale: Any = None

    @classmethod
    def of(cls, options: dict[str, Any]) -> "BayesOptions":
        for name in options:
            check_choice("An option of the Bayesian estimate", name, [f.name for f in fields(cls)])
        return cls(**options)

    @property
    def kind(self) -> str:
        if not isinstance(self.covariance, str):
            return "known"
        if self.covariance == "known":
            raise InputError("For a known covariance, pass the matrix itself as covariance=.")
        check_choice("covariance", self.covariance, COVARIANCES)
        return self.covariance

    @property
    def prior_kind(self) -> str:
        parts = (self.nu, self.prior_means, self.prior_df, self.prior_scale)
        is_given = any(part is not None for part in parts)
        kind = self.prior or ("given" if is_given else "empirical")
        check_choice("prior", kind, ("empirical", "flat", "given"))
        if is_given != (kind == "given"):
            raise InputError("nu, prior_means, prior_df and prior_scale make up a 'given' prior.")
        return kind

    def conjugate(self, p: int) -> Prior:
        nu = pair("nu", 0 if self.nu is None else self.nu)
        if (nu < 0).any():
            raise InputError("nu must be 0 or more.")
        if nu.any() != (self.prior_means is not None):
            raise InputError("prior_means and a nu above 0, its worth in rows, go together.")
        means = self.prior_means if nu.any() else np.zeros((2, p))
        means = finite_array("prior_means", means, (2, p), "a row for each group")
        if self.prior_df is None and self.prior_scale is None:
            return Prior(nu, means)
        if self.kind == "known" or self.prior_df is None:
            raise InputError("prior_scale needs prior_df, and both need an unknown covariance.")
        df = float(finite_array("prior_df", self.prior_df, (), "its worth in rows"))
        if self.prior_scale is None:
            return Prior(nu, means, df)
        if self.kind != "spherical":
            return Prior(nu, means, df, covariance_matrix("prior_scale", self.prior_scale, p))
        scale = finite_array("prior_scale", self.prior_scale, (), "for a spherical covariance")
        if scale < 0:
            raise InputError("prior_scale must be 0 or more.")
        return Prior(nu, means, df, scale)

    def first_class(self, sample: Sample, default: float | None) -> tuple[float, float]:
        """The posterior mean and variance of the first class's probability."""
        given = default if self.class_probability is None else self.class_probability
        if given is not None and np.ndim(given) == 0:
            known = float(finite_array("class_probability", given, (), "that of the first group"))
            check_fraction("class_probability", known)
            return known, 0.0
        beta = pair("class_probability", 1 if given is None else given)
        if (beta < 0).any() or (np.isclose(beta.sum(), 1) and beta[0] != beta[1]):
            raise InputError(
                "class_probability is the first group's probability, or the two counts of a beta "
                "prior for it, such as (1, 1)."
            )
        total = beta.sum() + len(sample)
        mean = float((beta[0] + sample.counts[0]) / total)
        return mean, float(mean * (1 - mean) / (total + 1))


def bayes_of_training(training: Training, **options: Any) -> BayesError:
    rule = training.trained.rule
    if training.procedure.stepwise:
        raise InputError(AFTER_SELECTION)
    default = None if training.is_proportional else float(rule.priors[0])
    levels, sample = training.prepared.groups.labels, training.trained.sample
    return estimate(sample, rule.boundary(), levels, BayesOptions.of(options), default, rule.costs)


def estimate(
    sample: Sample,
    boundary: tuple[Floats, float],
    levels: tuple[str, ...],
    options: BayesOptions,
    class_probability: float | None = None,
    costs: Floats | None = None,
) -> BayesError:
    (slopes, constant), kind, prior = boundary, options.kind, options.prior_kind
    p, first = len(slopes), options.first_class(sample, class_probability)
    known = covariance_matrix("covariance", options.covariance, p) if kind == "known" else None
    problem = Problem(sample, slopes, constant, kind, known)
    shrinkage, rivals, weights = np.nan, [], np.ones(1)
    if not slopes.any():
        errors = ClassErrors(np.array([constant > 0, constant <= 0], float), np.zeros((2, 2)))
    elif prior == "empirical":
        shrinkage, nodes, weights = problem.shrinkage()
        errors, rivals = problem.shrunk(shrinkage), list(map(problem.shrunk, nodes))
    else:
        errors = problem.given(options.conjugate(p))
    rate, variance = overall(errors, *first)
    # The fitted prior is itself uncertain, so the squared error is averaged over its rivals.
    means, variances = np.array([overall(rival, *first) for rival in rivals or [errors]]).T
    wrong = sample.counts * errors.means
    right = sample.counts - wrong
    noise = float((1 / sample.counts).sum())
    return BayesError(
        method="bayes",
        description="the Bayesian estimate",
        levels=levels,
        calls=np.array([[right[0], wrong[0]], [wrong[1], right[1]]]),
        priors=np.array([first[0], 1 - first[0]]),
        costs=1 - np.eye(2) if costs is None else costs,
        rate=rate,
        rms=float(np.sqrt(weights @ (variances + (means - rate) ** 2))),
        rms_given_prior=variance**0.5,
        class_covariance=errors.covariance,
        covariance=kind,
        prior=prior,
        shrinkage=shrinkage,
        nu=np.inf if shrinkage == 1 else 2 * shrinkage / (noise * (1 - shrinkage)),
        findings=_findings(problem, prior),
    )


def _findings(problem: Problem, prior: str) -> tuple[Finding, ...]:
    if 10 * len(problem.slopes) <= len(problem.sample) or not problem.slopes.any():
        return ()
    if problem.kind in ("common", "separate") and prior == "empirical" and not problem.is_fishers():
        message = (
            "With this many variables for so few rows, an unknown covariance matrix makes the "
            "estimate too high for a rule that is not discriminant analysis. Compare it with "
            "cross-validation, or use covariance='spherical' if that describes the data."
        )
        return (Finding("pessimistic", message),)
    message = (
        "With this many variables for so few rows, a flat prior makes the estimate too low; the "
        "default, prior='empirical', does not."
    )
    return (Finding("optimistic", message),) * (prior == "flat")
