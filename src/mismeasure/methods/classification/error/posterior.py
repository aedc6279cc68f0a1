"""The posterior mean and variance of a linear rule's error, for two normal classes.

After Dalton and Dougherty (2011, 2012). Only the distribution of the rule's score matters: given
the covariance, its class means are normal, and its variances have scaled inverse χ² posteriors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.errors import InputError
from mismeasure.methods.classification.normal import (
    gauss_legendre,
    normalised,
    orthant_covariance,
    student_scales,
)
from mismeasure.methods.classification.scatter import GroupedRows, independent

COVARIANCES = ("common", "separate", "spherical")
SIGNS = np.array([1.0, -1.0])  # the first class errs when the score is above 0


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
    """The rule calls the second class where slopes·x + constant > 0."""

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
        mean_covariance = np.diag(1 / n) - shrinkage * np.outer(loadings, loadings)
        return self._errors(centres, variances, df, mean_covariance)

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
        logs, weights = gauss_legendre(np.log(best) - reach, min(np.log(best) + reach, 0), 32)
        power = p / 2 - min(1, p / 4)
        density = power * logs - (df + k) / 2 * np.log1p(np.exp(logs) * size / df)
        return float(best), np.exp(logs), normalised(weights, density)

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
            spread, df = grouped.pooled * (1 / n).sum(), grouped.scatter.df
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

    def _errors(
        self, centres: Floats, variances: Floats, df: Floats, mean_covariance: Floats
    ) -> ClassErrors:
        """`mean_covariance` is that of the score's class means, in units of its variances."""
        total = 1 + mean_covariance.diagonal()
        h = SIGNS * centres / np.sqrt(variances * total)
        correlation = mean_covariance * np.outer(SIGNS, SIGNS) / np.sqrt(np.outer(total, total))
        means, covariance = np.where(np.isinf(df), ndtr(h), stdtr(df, h)), np.empty((2, 2))
        for i, j in [(0, 0), (1, 1), (0, 1)]:
            scales, weights = student_scales(float(df[i]))
            first, second = h[i] * scales, h[j] * scales
            if i != j and self.kind in ("separate", "spherical"):
                # Independent scales add nothing; normal deviates with the same tails stand in.
                first, second = ndtri(means.clip(1e-300, 1 - 1e-16))[:, None] * np.ones(len(scales))
            products = (ndtr(first) - means[i]) * (ndtr(second) - means[j])
            covariance[i, j] = covariance[j, i] = weights @ (
                orthant_covariance(first, second, correlation[i, j]) + products
            )
        return ClassErrors(means, covariance)

    def _too_few_rows(self) -> InputError:
        p = len(self.slopes)
        rows = {"common": f"{p + 2} rows", "separate": f"{p + 1} rows in each group"}
        return InputError(
            f"A {self.kind} covariance of {p:,} variables needs at least "
            f"{rows.get(self.kind, '2 distinct rows in each group')}; give a prior for it, use a "
            "simpler covariance, or estimate the error by resampling."
        )
