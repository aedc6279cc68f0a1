"""The links of binary and ordinal models: distribution functions with their derivatives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit, ndtri

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import check_choice
from mismeasure.inference.compiled import in_place, inlined

LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")
LOGIT, PROBIT, CLOGLOG, LOGLOG, CAUCHIT = range(len(LINKS))


def link_code(name: str) -> int:
    """The number by which kernels know a link."""
    check_choice("link", name, LINKS)
    return LINKS.index(name)


@inlined
def link_at(link: int, a: float) -> tuple[float, float, float, float, float]:
    """F(a), 1 − F(a), the density f, f′ and f″. Neither tail is found by subtraction."""
    if link == LOGIT:
        t = math.exp(-abs(a))
        large = 1 / (1 + t)
        small = t * large
        below, above = (large, small) if a > 0 else (small, large)
        f = small * large
        return below, above, f, f * (above - below), f * (1 - 6 * f)
    if link == PROBIT:
        a = min(max(a, -40.0), 40.0)
        small = 0.5 * math.erfc(abs(a) / math.sqrt(2))
        below, above = (1 - small, small) if a > 0 else (small, 1 - small)
        f = math.exp(-0.5 * a * a) / math.sqrt(2 * math.pi)
        return below, above, f, -a * f, (a * a - 1) * f
    if link == CAUCHIT:
        below, above = math.atan2(1.0, -a) / math.pi, math.atan2(1.0, a) / math.pi
        a = min(max(a, -1e150), 1e150)
        t = 1 / (1 + a * a)
        f = t / math.pi
        return below, above, f, -2 * a * t * f, (6 * a * a - 2) * t * t * f
    # loglog is the mirror image of cloglog.
    sign = 1.0 if link == CLOGLOG else -1.0
    t = math.exp(min(sign * a, 7.0))
    survives, fails = math.exp(-t), -math.expm1(-t)
    below, above = (fails, survives) if link == CLOGLOG else (survives, fails)
    f = t * survives
    return below, above, f, sign * (1 - t) * f, ((1 - t) ** 2 - t) * f


@in_place
def fill_link(link: int, a: Floats, out: Floats) -> None:
    """`link_at` for each of `a`, into the first columns of `out`."""
    for i in range(len(a)):
        out[0, i], out[1, i], out[2, i], out[3, i], out[4, i] = link_at(link, a[i])


def link_values(link: int, a: ArrayLike) -> Floats:
    """`link_at` over an array: (5, *a.shape)."""
    points = np.array(a, np.float64, order="C")
    out = np.empty((5, points.size))
    fill_link(link, points.reshape(-1), out)
    out[:, np.isnan(points).reshape(-1)] = np.nan
    return out.reshape(5, *points.shape)


def link_quantile(link: int, probability: ArrayLike) -> Floats:
    """The inverse of F."""
    p = np.asarray(probability, np.float64)
    inverses: tuple[Callable[[Floats], Any], ...] = (
        logit,
        ndtri,
        lambda p: np.log(-np.log1p(-p)),
        lambda p: -np.log(-np.log(p)),
        lambda p: np.tan(np.pi * (p - 0.5)),
    )
    return np.asarray(inverses[link](p))
