"""Sampling moments of linear discriminant analysis's error and of its Bayesian estimate.

The set-up is that of Zollanvari and Dougherty (2014): a known covariance, here the identity. Four
quantities q matter: the two classes' true errors, then their estimates. Each is
Φ(s(uᵀd − c)/(|d|√k)), where d is the difference of the sample means, and u is a normal vector
that loads, as d does, on four sources: the noise in each sample mean and in each true mean.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy.special import ndtr

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_fraction
from mismeasure.methods.classification.arguments import generator
from mismeasure.methods.classification.normal import gauss_legendre, normalised, orthant_covariance

SIGNS = np.array([-1.0, 1.0, -1.0, 1.0])
MAX_DISTANCE = 1_000
NODES = 48
DRAWS_AT_ONCE = 50_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JointMoments:
    """Of the true error and of its estimate."""

    mean_true: float
    mean_estimate: float
    sd_true: float
    sd_estimate: float
    second_true: float
    second_estimate: float
    cross: float
    bias: float
    deviation_variance: float
    rms: float
    std_errors: dict[str, float] = field(default_factory=dict)  # of Monte Carlo

    @classmethod
    def of(cls, means: Floats, covariance: Floats, deviation_variance: float) -> Self:
        mean_true, mean_estimate = means.tolist()
        sd_true, sd_estimate = np.sqrt(covariance.diagonal().clip(0)).tolist()
        second, bias = (covariance + np.outer(means, means)).tolist(), mean_estimate - mean_true
        return cls(
            mean_true=mean_true,
            mean_estimate=mean_estimate,
            sd_true=sd_true,
            sd_estimate=sd_estimate,
            second_true=second[0][0],
            second_estimate=second[1][1],
            cross=second[0][1],
            bias=bias,
            deviation_variance=deviation_variance,
            rms=float(np.sqrt(bias**2 + deviation_variance)),
        )


@dataclass(frozen=True, eq=False)
class PlanSetting:
    """Vectors are given in an orthonormal basis of at most p dimensions."""

    p: int
    n: Floats
    nu: Floats
    difference: Floats  # of the true means if conditional, else of the prior means
    misses: Floats  # (2, dimensions): prior mean minus true mean; 0 if unconditional
    conditional: bool
    class_probability: float

    def __post_init__(self) -> None:
        check_fraction("class_probability", self.class_probability)
        if np.abs([self.difference, *self.misses]).max() > MAX_DISTANCE:
            raise InputError(f"Means must lie within {MAX_DISTANCE:,} standard deviations.")

    @cached_property
    def _weights(self) -> Floats:
        return self.nu / (self.nu + self.n)

    @cached_property
    def _centres(self) -> Floats:
        """The mean of u, (4, dimensions)."""
        shifts = np.vstack([np.zeros_like(self.misses), self._weights[:, None] * self.misses])
        return np.asarray(shifts - SIGNS[:, None] * self.difference / 2)

    @cached_property
    def _sigma(self) -> tuple[Floats, Floats, float]:
        """For each dimension, the covariances of u with u, of u with d, and of d."""
        a, b = 0.5 - self._weights
        loadings = np.array(
            [
                [-0.5, -0.5, 0.5, -0.5],
                [-0.5, -0.5, -0.5, 0.5],
                [a, -0.5, a, -0.5],
                [-0.5, b, -0.5, b],
                [1, -1, 1, -1],
            ]
        )
        variances = np.r_[1 / self.n, np.zeros(2) if self.conditional else 1 / self.nu]
        sigma = loadings * variances @ loadings.T
        return sigma[:4, :4], sigma[:4, 4], float(sigma[4, 4])

    @property
    def _k(self) -> Floats:
        return np.asarray(np.r_[1, 1, 1 + 1 / (self.nu + self.n)])

    @property
    def _threshold(self) -> float:
        return float(np.log((1 - self.class_probability) / self.class_probability))

    @cached_property
    def _mixing(self) -> Floats:
        """From the four quantities to the overall error and its estimate, (2, 4)."""
        first = self.class_probability
        return np.array([[first, 1 - first, 0, 0], [0, 0, first, 1 - first]])

    @cached_property
    def _regression(self) -> tuple[Floats, Floats, Floats]:
        """u given d: intercepts (4, dimensions), slopes and residual covariance."""
        uu, ud, dd = self._sigma
        slopes = ud / dd
        return self._centres - np.outer(slopes, self.difference), slopes, uu - np.outer(ud, ud) / dd

    @cached_property
    def axis(self) -> Floats | None:
        """The direction that the difference and the prior's misses share, if there is one."""
        vectors = np.vstack([self.difference, self._weights[:, None] * self.misses])
        _, sizes, directions = np.linalg.svd(vectors)
        if (sizes[1:] > 1e-9 * sizes[0]).any():
            return None
        return np.asarray(directions[0] * (-1 if directions[0] @ self.difference < 0 else 1))

    def _overall(self, means: Floats, covariance: Floats) -> JointMoments:
        mixing = self._mixing
        deviation = mixing[1] - mixing[0]
        variance = max(float(deviation @ covariance @ deviation), 0.0)
        return JointMoments.of(mixing @ means, mixing @ covariance @ mixing.T, variance)

    def moments(self, method: str) -> JointMoments:
        """By a formula. The exact one stands in for Monte Carlo."""
        if method in ("raudys", "asymptotic"):
            return self._raudys(in_the_limit=method == "asymptotic")
        return self._exact()

    def _raudys(self, in_the_limit: bool) -> JointMoments:
        """Treat uᵀd as normal. In the Bayesian–Kolmogorov limit its variance is 0 as well."""
        (uu, ud, dd), centres = self._sigma, self._centres
        squared, along = self.difference @ self.difference, centres @ self.difference
        if in_the_limit:
            spread, k = np.zeros((4, 4)), np.ones(4)
        else:
            cross, k = np.outer(ud, along), self._k
            spread = uu * squared + cross + cross.T + dd * centres @ centres.T
            spread += self.p * (uu * dd + np.outer(ud, ud))
        scale = np.sqrt(spread.diagonal() + (squared + self.p * dd) * k)
        h = SIGNS * (along + self.p * ud - self._threshold) / scale
        correlation = spread * np.outer(SIGNS / scale, SIGNS / scale)
        return self._overall(ndtr(h), orthant_covariance(h[:, None], h, correlation))

    def _exact(self) -> JointMoments:
        """Integrate over the length of d and its angle to the axis."""
        assert self.axis is not None
        intercepts, slopes, residual = self._regression
        noise = self._sigma[2] ** 0.5
        radius, cosine, weights = _polar_rule(self.p, float(self.difference @ self.axis) / noise)
        length, scale = noise * radius, SIGNS / np.sqrt(self._k + residual.diagonal())
        z = np.outer(intercepts @ self.axis, cosine) + np.outer(slopes, length)
        z = scale[:, None] * (z - self._threshold / length)
        errors = ndtr(z)
        means = errors @ weights
        covariance = (errors - means[:, None]) * weights @ (errors - means[:, None]).T
        for q, r in combinations_with_replacement(range(4), 2):
            correlation = residual[q, r] * scale[q] * scale[r]
            covariance[q, r] += orthant_covariance(z[q], z[r], correlation) @ weights
            covariance[r, q] = covariance[q, r]
        return self._overall(means, covariance)

    def monte_carlo(self, draws: int, seed: int) -> JointMoments:
        """A draw needs only |d| and the part of d in the span of the means, whatever n and p."""
        intercepts, slopes, residual = self._regression
        noise, spanned = self._sigma[2], len(self.difference)
        roots, vectors = np.linalg.eigh(residual)
        factor, scale = vectors * np.sqrt(roots.clip(0)), SIGNS / np.sqrt(self._k)
        pairs, random = np.empty((2, draws)), generator(seed)
        for start in range(0, draws, DRAWS_AT_ONCE):
            size = min(DRAWS_AT_ONCE, draws - start)
            d = self.difference[:, None] + noise**0.5 * random.standard_normal((spanned, size))
            rest = 2 * random.standard_gamma((self.p - spanned) / 2, size)
            length = np.sqrt((d * d).sum(axis=0) + noise * rest)
            z = (intercepts @ d - self._threshold) / length + np.outer(slopes, length)
            z += factor @ random.standard_normal((4, size))
            pairs[:, start : start + size] = self._mixing @ ndtr(scale[:, None] * z)
        deviations = pairs[1] - pairs[0]
        rms = np.sqrt(np.mean(deviations**2))
        spreads = {
            "mean_true": pairs[0].std(),
            "mean_estimate": pairs[1].std(),
            "bias": deviations.std(),
            "rms": np.std(deviations**2) / (2 * rms or 1),
        }
        std_errors = {name: float(spread) / draws**0.5 for name, spread in spreads.items()}
        moments = JointMoments.of(pairs.mean(axis=1), np.cov(pairs), float(deviations.var()))
        return replace(moments, std_errors=std_errors)


def _polar_rule(p: int, shift: float) -> tuple[Floats, Floats, Floats]:
    """Nodes (R, cos θ) and weights for a standard normal in p dimensions, shifted along θ = 0."""
    middle = np.sqrt(p + shift**2)
    radius, radial = gauss_legendre(max(middle - 8, 0), middle + 8, NODES)
    angle, angular, log_sine = np.array([0, np.pi]), np.ones(2), np.zeros(2)
    if p > 1:
        centre = np.arctan2(np.sqrt(p - 1), shift)
        reach = np.arcsin(8 / middle) if middle > 8 else np.pi
        angle, angular = gauss_legendre(max(centre - reach, 0), min(centre + reach, np.pi), NODES)
        log_sine = (p - 2) * np.log(np.sin(angle))
    density = ((p - 1) * np.log(radius) - (radius - shift) ** 2 / 2)[:, None] + log_sine
    density -= 2 * shift * np.outer(radius, np.sin(angle / 2) ** 2)
    weights = normalised(np.outer(radial, angular), density)
    rows, columns = np.nonzero(weights > 1e-16)
    return radius[rows], np.cos(angle[columns]), weights[rows, columns]


@dataclass(frozen=True)
class BalancedStudy:
    """Equal groups, with a prior centred on the truth."""

    prior_weight: float
    nu: float | None
    distance: float | None
    class_probability: float
    conditional: bool
    method: str

    def setting(self, p: int, total: float, distance: float) -> PlanSetting:
        n = np.full(2, total / 2)
        nu = self.prior_weight * n if self.nu is None else np.full(2, self.nu)
        difference, misses = np.array([distance]), np.zeros((2, 1))
        return PlanSetting(p, n, nu, difference, misses, self.conditional, self.class_probability)

    def worst_distance(self, p: int, total: float) -> float:
        """With equally likely groups the RMS is largest where they coincide."""
        if self.distance is not None or self.class_probability == 0.5:
            return self.distance or 0.0
        from scipy.optimize import minimize_scalar

        def loss(distance: float) -> float:
            return -self.setting(p, total, distance).moments(self.method).rms

        start = min(np.arange(0, 5, 0.5).tolist(), key=loss)
        bounds = (max(start - 0.5, 0), start + 0.5)
        found = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-3})
        return float(found.x) if found.fun < loss(start) else float(start)

    def worst_setting(self, p: int, total: float) -> PlanSetting:
        return self.setting(p, total, self.worst_distance(p, total))

    def rms(self, p: int, total: float) -> float:
        return self.worst_setting(p, total).moments(self.method).rms
