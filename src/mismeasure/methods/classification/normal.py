"""Quadrature rules, and the covariance of two normal probabilities."""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri, expit

from mismeasure.data.arrays import Floats

_legendre_rule = cache(np.polynomial.legendre.leggauss)


def gauss_legendre(low: float, high: float, count: int) -> tuple[Floats, Floats]:
    """Nodes, and weights that sum to 1."""
    nodes, weights = _legendre_rule(count)
    return low + (high - low) * (nodes + 1) / 2, weights / 2


def normalised(weights: Floats, log_density: Floats) -> Floats:
    weights = weights * np.exp(log_density - log_density.max())
    return np.asarray(weights / weights.sum())


@lru_cache(maxsize=8)
def student_scales(df: float) -> tuple[Floats, Floats]:
    """Nodes and weights for √(χ²/df), the factor that turns a normal into Student's t.

    The tanh-sinh rule on the quantiles is not troubled by their steep ends.
    """
    if np.isinf(df):
        return np.ones(1), np.ones(1)
    steps = np.linspace(-3, 3, 49)
    levels = expit(np.pi * np.sinh(steps))
    weights = np.cosh(steps) * levels * (1 - levels)
    return np.sqrt(chdtri(df, levels) / df), weights / weights.sum()


def orthant_covariance(h: ArrayLike, k: ArrayLike, correlation: ArrayLike) -> Floats:
    """Φ₂(h, k; ρ) − Φ(h)Φ(k), as an integral over asin ρ that is free of cancellation."""
    nodes, weights = gauss_legendre(0, 1, 32)
    end = np.arcsin(np.clip(correlation, -1, 1))
    sine = np.sin(end[..., None] * nodes)
    x, y = np.asarray(h)[..., None], np.asarray(k)[..., None]
    heights = np.exp((x * y * sine - (x * x + y * y) / 2) / (1 - sine * sine))
    return np.asarray(heights @ weights * end / (2 * np.pi))
