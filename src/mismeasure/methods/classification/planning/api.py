"""`mm.error_moments` and `mm.sample_size`."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from mismeasure.data.arguments import real_number, whole_number
from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_choice, check_limit
from mismeasure.data.findings import Finding
from mismeasure.methods.classification.arguments import covariance_matrix, finite_array, pair
from mismeasure.methods.classification.planning.moments import BalancedStudy, PlanSetting
from mismeasure.methods.classification.planning.result import ErrorMoments, SampleSize
from mismeasure.methods.classification.scatter import whitener
from mismeasure.results.result import recorded

FORMULAS = ("exact", "raudys", "asymptotic")
MAX_DIMENSIONS = 1_000_000
MAX_ROWS = 1e15
MAX_DRAWS = 20_000_000
SMALLEST_RMS = 1e-4
ANY_SIZE = Finding(
    "any_size",
    "Every sample size meets this RMS: the groups lie so far apart, the prior is so strong or the "
    "bound so loose that little is left to learn. Check that these are realistic.",
)


@recorded
def error_moments(
    p: int,
    n: Any,
    nu: Any = 0,
    prior_means: Any = None,
    true_means: Any = None,
    class_probability: float = 0.5,
    method: str = "exact",
    *,
    covariance: Any = None,
    draws: int = 1_000_000,
    seed: int = 0,
) -> ErrorMoments:
    """Moments for `n` rows in each group and a prior on each mean that is worth `nu` rows.

    They are conditional on `true_means`; without these, they also average over the prior. Means
    are two vectors, padded with zeros to length `p`, in standard deviations unless a `covariance`
    is given. `prior_means` defaults to `true_means`.
    """
    check_choice("method", method, (*FORMULAS, "monte_carlo"))
    p = _dimensions(p)
    if prior_means is None and true_means is None:
        raise InputError("Give true_means, prior_means or both.")
    given = {"prior_means": prior_means, "true_means": true_means}
    means = [_means(option, value, p) for option, value in given.items() if value is not None]
    prior, true = means[0], means[-1]
    vectors = np.vstack([true[0] - true[1], prior - true]).T
    if covariance is not None:
        vectors = whitener(covariance_matrix("covariance", covariance, p)) @ vectors
    spanned = np.linalg.qr(vectors).R.T
    sizes, conditional = pair("n", n), true_means is not None
    if not ((sizes >= 1) & (sizes <= MAX_ROWS)).all():
        raise InputError(f"n must be at least 1 in each group, and at most {MAX_ROWS:g}.")
    nu, difference, misses = _nu("nu", nu, conditional), spanned[0], spanned[1:]
    setting = PlanSetting(p, sizes, nu, difference, misses, conditional, class_probability)
    findings = []
    if method == "exact" and setting.axis is None:
        method = "monte_carlo"
        message = "The prior means lie off the line of the true ones, so Monte Carlo was used."
        findings.append(Finding("monte_carlo", message))
    if method == "monte_carlo":
        check_limit("draws", whole_number("draws", draws, 100), MAX_DRAWS)
        moments = setting.monte_carlo(int(draws), seed)
    else:
        moments = setting.moments(method)
    return ErrorMoments(setting=setting, method=method, findings=tuple(findings), **vars(moments))


@recorded
def sample_size(
    p: int,
    rms: float,
    prior_weight: float = 1,
    conditional: bool = True,
    method: str = "exact",
    *,
    distance: float | None = None,
    class_probability: float = 0.5,
    nu: float | None = None,
) -> SampleSize:
    """The smallest even total from which the estimate's RMS stays at or below `rms`.

    The prior on each mean is worth `prior_weight` times the group's rows, or else `nu` rows.
    `distance` is the Mahalanobis distance between the means; by default, the worst one.
    """
    check_choice("method", method, FORMULAS)
    if not SMALLEST_RMS <= real_number("rms", rms) < 1:
        raise InputError(f"rms must be at least {SMALLEST_RMS:g} and below 1, such as 0.05.")
    if distance is not None and not 0 <= real_number("distance", distance) < np.inf:
        raise InputError("distance must be 0 or more.")
    if method == "asymptotic" and not conditional:
        raise InputError("The unconditional RMS is 0 in the limit; use 'exact' or 'raudys'.")
    p = _dimensions(p)
    if nu is None:
        prior_weight = real_number("prior_weight", prior_weight)
        prior_weight = float(_nu("prior_weight", prior_weight, conditional)[0])
    else:
        nu = float(_nu("nu", real_number("nu", nu), conditional)[0])
    study = BalancedStudy(prior_weight, nu, distance, class_probability, conditional, method)
    # Even under a flat prior, the squared RMS is well below (p + 1)/n.
    half = _last_failure(lambda half: study.rms(p, 2 * half) - rms, int((p + 1) / rms**2) + 2) + 1
    setting = study.worst_setting(p, 2 * half)
    moments = ErrorMoments(setting=setting, method=method, **vars(setting.moments(method)))
    findings = (ANY_SIZE,) if half == 1 else ()
    return SampleSize(n=2 * half, target=rms, study=study, moments=moments, findings=findings)


def _last_failure(excess: Callable[[int], float], start: int) -> int:
    """The largest whole number with an excess above 0, or 0. The excess rises and then falls."""
    excess = cache(excess)
    if excess(start) > 0:
        raise InputError(f"Even {2 * start:,} rows do not reach that RMS.")
    grid = [start]
    while grid[-1] > 1 and excess(grid[-1]) <= 0:
        grid.append(int(grid[-1] / 1.5))
    # The only failures may lie around a peak between two points of the grid.
    peak = max(range(len(grid)), key=lambda index: excess(grid[index]))
    low, high = grid[min(peak + 1, len(grid) - 1)], grid[max(peak - 1, 0)]
    if excess(low) <= 0:
        low += bisect_left(range(low, high), True, key=lambda n: excess(n + 1) < excess(n))
    if excess(low) <= 0:
        return 0
    return low + bisect_left(range(low, high), True, key=lambda n: excess(n) <= 0) - 1


def _dimensions(p: int) -> int:
    check_limit("variables", whole_number("p", p, 1), MAX_DIMENSIONS)
    return int(p)


def _nu(option: str, value: Any, conditional: bool) -> Floats:
    nu = pair(option, value).clip(max=MAX_ROWS)  # as good as certain, and it cannot overflow
    if (nu < 0).any() or not (conditional or (nu > 1 / MAX_ROWS).all()):
        limit = "0 or more" if conditional else "above 0 for moments that average over the prior"
        raise InputError(f"{option} must be {limit}.")
    return nu


def _means(option: str, value: Any, p: int) -> Floats:
    rows = [np.atleast_1d(row).tolist() for row in value] if np.iterable(value) else []
    padded = [[*row, *[0] * (p - len(row))] for row in rows]
    meaning = "a row for each group; short rows are padded with 0"
    return finite_array(option, padded, (2, p), meaning)
