"""The Bayesian minimum mean-square-error estimate, from its options to its result."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_choice, check_fraction
from mismeasure.data.findings import Finding
from mismeasure.methods.classification.arguments import covariance_matrix, finite_array, pair
from mismeasure.methods.classification.error.posterior import (
    COVARIANCES,
    ClassErrors,
    ConjugatePrior,
    ErrorPosterior,
)
from mismeasure.methods.classification.error.result import BayesError
from mismeasure.methods.classification.scatter import GroupedRows

AFTER_SELECTION = (
    "The Bayesian estimate is invalid for variables chosen on the same data: it would be far too "
    "low. Use fit.error('loo') or cross-validation, which repeat the selection."
)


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

    def conjugate(self, p: int) -> ConjugatePrior:
        nu = pair("nu", 0 if self.nu is None else self.nu)
        if (nu < 0).any():
            raise InputError("nu must be 0 or more.")
        if nu.any() != (self.prior_means is not None):
            raise InputError("prior_means and a nu above 0, its worth in rows, go together.")
        means = self.prior_means if nu.any() else np.zeros((2, p))
        means = finite_array("prior_means", means, (2, p), "a row for each group")
        if self.prior_df is None and self.prior_scale is None:
            return ConjugatePrior(nu, means)
        if self.kind == "known" or self.prior_df is None:
            raise InputError("prior_scale needs prior_df, and both need an unknown covariance.")
        df = float(finite_array("prior_df", self.prior_df, (), "its worth in rows"))
        if self.prior_scale is None:
            return ConjugatePrior(nu, means, df)
        if self.kind != "spherical":
            return ConjugatePrior(
                nu, means, df, covariance_matrix("prior_scale", self.prior_scale, p)
            )
        scale = finite_array("prior_scale", self.prior_scale, (), "for a spherical covariance")
        if scale < 0:
            raise InputError("prior_scale must be 0 or more.")
        return ConjugatePrior(nu, means, df, scale)

    def first_class(self, grouped: GroupedRows, default: float | None) -> tuple[float, float]:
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
        total = beta.sum() + len(grouped)
        mean = float((beta[0] + grouped.counts[0]) / total)
        return mean, float(mean * (1 - mean) / (total + 1))


def bayes_estimate(
    grouped: GroupedRows,
    boundary: tuple[Floats, float],
    levels: tuple[str, ...],
    keywords: dict[str, Any],
    class_probability: float | None,
    costs: Floats,
) -> BayesError:
    """`keywords` are the user's options, which overrule `class_probability`."""
    known_options = [option.name for option in fields(BayesOptions)]
    for name in keywords:
        check_choice("An option of the Bayesian estimate", name, known_options)
    options, (slopes, constant) = BayesOptions(**keywords), boundary
    kind, prior, p = options.kind, options.prior_kind, len(slopes)
    first, first_variance = options.first_class(grouped, class_probability)
    known = covariance_matrix("covariance", options.covariance, p) if kind == "known" else None
    posterior = ErrorPosterior(grouped, slopes, constant, kind, known)
    shrinkage, alternatives, weights = np.nan, [], np.ones(1)
    if not slopes.any():
        errors = ClassErrors(np.array([constant > 0, constant <= 0], float), np.zeros((2, 2)))
    elif prior == "empirical":
        shrinkage, nodes, weights = posterior.shrinkage()
        errors, alternatives = posterior.shrunk(shrinkage), list(map(posterior.shrunk, nodes))
    else:
        errors = posterior.given(options.conjugate(p))
    rate, variance = errors.overall(first, first_variance)
    # The fitted prior is itself uncertain, so the squared error is averaged over its posterior.
    moments = [each.overall(first, first_variance) for each in alternatives or [errors]]
    means, variances = np.transpose(moments)
    wrong = grouped.counts * errors.means
    right = grouped.counts - wrong
    noise = float((1 / grouped.counts).sum())
    return BayesError(
        method="bayes",
        description="the Bayesian estimate",
        levels=levels,
        calls=np.array([[right[0], wrong[0]], [wrong[1], right[1]]]),
        priors=np.array([first, 1 - first]),
        costs=costs,
        rate=rate,
        rms=float(np.sqrt(weights @ (variances + (means - rate) ** 2))),
        rms_given_prior=variance**0.5,
        class_covariance=errors.covariance,
        covariance=kind,
        prior=prior,
        shrinkage=shrinkage,
        nu=np.inf if shrinkage == 1 else 2 * shrinkage / (noise * (1 - shrinkage)),
        findings=tuple(_findings(posterior, prior)),
    )


def _findings(posterior: ErrorPosterior, prior: str) -> Iterator[Finding]:
    if 10 * len(posterior.slopes) <= len(posterior.grouped) or not posterior.slopes.any():
        return
    if prior == "flat":
        yield Finding(
            "optimistic",
            "With this many variables for so few rows, a flat prior makes the estimate too low; "
            "the default, prior='empirical', does not.",
        )
    is_matrix_unknown = posterior.kind in ("common", "separate")
    if prior == "empirical" and is_matrix_unknown and not posterior.is_fishers():
        yield Finding(
            "pessimistic",
            "With this many variables for so few rows, an unknown covariance matrix makes the "
            "estimate too high for a rule that is not discriminant analysis. Compare it with "
            "cross-validation, or use covariance='spherical' if that describes the data.",
        )
