"""The Bayesian estimate: the posterior of a linear rule's error, for two normal classes.

After Dalton and Dougherty (2011, 2012). Only the distribution of the rule's score matters: given
the covariance, its class means are normal, and its variances have scaled inverse χ² posteriors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.errors import InputError, check_choice, check_fraction
from mismeasure.data.findings import Finding
from mismeasure.methods.classification import normal
from mismeasure.methods.classification.arguments import covariance_matrix, finite_array, pair
from mismeasure.methods.classification.error.result import BayesError
from mismeasure.methods.classification.scatter import GroupedRows, independent

COVARIANCES = ("common", "separate", "spherical")
SIGNS = np.array([1.0, -1.0])  # the first class errs when the score is above 0
AFTER_SELECTION = (
    "The Bayesian estimate is invalid for variables chosen on the same data: it would be far too "
    "low. Use fit.error('loo') or cross-validation, which repeat the selection."
)


@dataclass(frozen=True)
class LinearRule:
    """It calls the second group where slopes·x + constant > 0."""

    slopes: Floats
    constant: float
    columns: Sequence[str] | None = None
    levels: Sequence[object] | None = None
    first_probability: float | None = None  # of the first group, if the rule takes it as known


@dataclass(frozen=True)
class ClassErrors:
    """The posterior of the two classes' error rates."""

    means: Floats
    covariance: Floats  # (2, 2)

    def overall(self, first: float, variance: float) -> tuple[float, float]:
        """The mean and variance of the error, given those of the first class's probability."""
        shares = np.array([first, 1 - first])
        spread = SIGNS @ self.covariance @ SIGNS + (SIGNS @ self.means) ** 2
        total = shares @ self.covariance @ shares + variance * spread
        return float(shares @ self.means), max(float(total), 0.0)


@dataclass(frozen=True)
class ConjugatePrior:
    """μᵢ ~ N(mᵢ, Σᵢ/νᵢ), and Σᵢ ~ inverse Wishart(scale, df), or Jeffreys' without a df."""

    nu: Floats
    means: Floats  # (2, p)
    df: float | None = None
    scale: Floats | None = None  # (p, p), or one number for a spherical covariance


@dataclass(frozen=True, eq=False)
class ErrorPosterior:
    grouped: GroupedRows
    slopes: Floats
    constant: float
    kind: str  # known, or one of COVARIANCES
    known: Floats | None = None

    def given(self, prior: ConjugatePrior) -> ClassErrors:
        n, nu = self.grouped.counts, prior.nu
        offsets = self.grouped.means - prior.means
        means = self.grouped.means - (nu / (nu + n))[:, None] * offsets
        squares = self._squares + n * nu / (nu + n) * self._size(offsets)
        if prior.scale is not None:
            scale = self.slopes @ np.dot(prior.scale, self.slopes)
            squares = squares + (scale / 2 if self.kind == "common" else scale)
        # Under Jeffreys' prior, each mean with a flat prior uses up one row.
        df = self._df(n - (nu == 0), None) if prior.df is None else self._df(n, prior.df)
        centres = means @ self.slopes + self.constant
        return self._errors(centres, self._variances(squares, df), df, np.diag(1 / (nu + n)))

    def shrunk(self, shrinkage: float) -> ClassErrors:
        """Given that the class means lie about one unknown centre, such that the difference d of
        the sample means is expected to overstate theirs by `shrinkage`·d."""
        n, difference = self.grouped.counts, self.grouped.means[0] - self.grouped.means[1]
        squares, df = self._squares, self._df(n - 1, None)
        if self.kind == "common":
            squares = squares + shrinkage * self._size(difference) / (2 * (1 / n).sum())
            df = df + 1
        variances = self._variances(squares, df)
        shares = variances / n / (variances / n).sum()
        centres = self.grouped.means @ self.slopes + self.constant
        centres = centres - shrinkage * SIGNS * shares * (difference @ self.slopes)
        loadings = SIGNS * np.sqrt(shares / n)
        noise = np.diag(1 / n) - shrinkage * np.outer(loadings, loadings)
        return self._errors(centres, variances, df, noise)

    def shrinkage(self) -> tuple[float, Floats, Floats]:
        """The most likely shrinkage B, then nodes and weights for its posterior.

        With X = dᵀV⁻¹d for the estimated covariance V of d, the likelihood of B is that of an F
        statistic: B^(p/2) (1 + BX/df)^(−(df + k)/2). Its prior is Stein's, flat in the variance
        1/B of the means; below four variables that leaves too heavy a tail, and is tempered.
        """
        p = len(self.slopes)
        size, df = self._separation()
        k = p if self.kind == "spherical" else 1
        if df + k <= p:
            raise self._too_few_rows()
        best = min(1, p * df / ((df + k - p) * size)) if size else 1.0
        reach = 10 * np.sqrt(2 / p + 2 / (df + k - p))
        low, high = np.log(best) - reach, min(np.log(best) + reach, 0)
        logs, weights = normal.gauss_legendre(low, high, 32)
        power = p / 2 - min(1, p / 4)
        density = power * logs - (df + k) / 2 * np.log1p(np.exp(logs) * size / df)
        return float(best), np.exp(logs), normal.normalised(weights, density)

    def is_fishers(self) -> bool:
        """Whether the rule separates the sample about as well as Fisher's direction does."""
        grouped, d = self.grouped, self.grouped.means[0] - self.grouped.means[1]
        best = d @ np.linalg.solve(grouped.within, d)
        return bool(self._size(d) >= 0.95 * best * self._squares.sum())

    def _separation(self) -> tuple[float, float]:
        """X, and the degrees of freedom of V: Satterthwaite's if the classes have their own."""
        grouped, n = self.grouped, self.grouped.counts
        d, p = grouped.means[0] - grouped.means[1], len(self.slopes)
        if self.known is not None:
            return float(d @ np.linalg.solve(self.known, d) / (1 / n).sum()), 1e15
        parts = self._squares / (n * (n - 1).clip(1))
        df = float(parts.sum() ** 2 / (parts**2 / (n - 1).clip(1)).sum()) if parts.any() else 0
        if self.kind == "spherical":
            size = float(p * self._size(d) / parts.sum()) if df else 0
            return size, p * df
        if p >= len(grouped) - 1:
            raise self._too_few_rows()
        if not independent(grouped).all():
            raise InputError(
                "The empirical prior needs variables that vary within groups and are independent; "
                "leave out the others."
            )
        if self.kind == "common":
            spread, df = grouped.pooled * (1 / n).sum(), grouped.df
        else:
            spread = sum(grouped.group(k).pooled / n[k] for k in (0, 1))
        return float(d @ np.linalg.solve(spread, d)), df

    def _size(self, offsets: Floats) -> Floats:
        """What offsets from a mean add to the sum of squares behind the score's variance."""
        if self.kind == "spherical":
            return np.asarray((self.slopes @ self.slopes) * (offsets**2).sum(axis=-1))
        return (offsets @ self.slopes) ** 2

    @cached_property
    def _squares(self) -> Floats:
        sums = np.bincount(self.grouped.codes, self._size(self.grouped.centred.T), 2)
        return sums.astype(np.float64)

    def _df(self, rows: Ints, prior_df: float | None) -> Floats:
        p = len(self.slopes)
        if self.kind == "known":
            return np.full(2, np.inf)
        rows = np.full(2, rows.sum()) if self.kind == "common" else rows
        df = (prior_df or 0) + (rows * p if self.kind == "spherical" else rows - p + 1)
        if (df <= 0).any():
            raise self._too_few_rows()
        return np.asarray(df, np.float64)

    def _variances(self, squares: Floats, df: Floats) -> Floats:
        """Of the score in each class."""
        if self.known is not None:
            return np.full(2, self.slopes @ self.known @ self.slopes)
        variances = (squares.sum() if self.kind == "common" else squares) / df
        if not variances.all():
            raise InputError("The rule's score does not vary within a group, so it has no scale.")
        return np.asarray(variances)

    def _errors(self, centres: Floats, variances: Floats, df: Floats, noise: Floats) -> ClassErrors:
        """`noise` is the covariance of the score's class means, in units of its variances."""
        total = 1 + noise.diagonal()
        h = SIGNS * centres / np.sqrt(variances * total)
        correlation = noise * np.outer(SIGNS, SIGNS) / np.sqrt(np.outer(total, total))
        means, covariance = np.where(np.isinf(df), ndtr(h), stdtr(df, h)), np.empty((2, 2))
        for i, j in [(0, 0), (1, 1), (0, 1)]:
            scales, weights = normal.student_scales(float(df[i]))
            first, second = h[i] * scales, h[j] * scales
            if i != j and self.kind in ("separate", "spherical"):
                # Independent scales add nothing; normal deviates with the same tails stand in.
                first, second = ndtri(means.clip(1e-300, 1 - 1e-16))[:, None] * np.ones(len(scales))
            products = (ndtr(first) - means[i]) * (ndtr(second) - means[j])
            within = normal.orthant_covariance(first, second, correlation[i, j])
            covariance[i, j] = covariance[j, i] = weights @ (within + products)
        return ClassErrors(means, covariance)

    def _too_few_rows(self) -> InputError:
        p = len(self.slopes)
        rows = {"common": f"{p + 2} rows", "separate": f"{p + 1} rows in each group"}
        return InputError(
            f"A {self.kind} covariance of {p:,} variables needs at least "
            f"{rows.get(self.kind, '2 distinct rows in each group')}; give a prior for it, use a "
            "simpler covariance, or estimate the error by resampling."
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
            matrix = covariance_matrix("prior_scale", self.prior_scale, p)
            return ConjugatePrior(nu, means, df, matrix)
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


def estimate(
    rule: LinearRule, grouped: GroupedRows, levels: tuple[str, ...], keywords: dict[str, Any]
) -> BayesError:
    """`keywords` are the user's options."""
    known_options = [option.name for option in fields(BayesOptions)]
    for name in keywords:
        check_choice("An option of the Bayesian estimate", name, known_options)
    options, slopes, constant = BayesOptions(**keywords), rule.slopes, rule.constant
    kind, prior, p = options.kind, options.prior_kind, len(slopes)
    first, first_variance = options.first_class(grouped, rule.first_probability)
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
        costs=1 - np.eye(2),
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
