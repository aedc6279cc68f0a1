"""`mm.error_moments` and `mm.sample_size`: how good the error estimate will be, before any data."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.data.arguments import real_number, whole_number
from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_choice, check_limit, counted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Facts, Table, number, percent
from mismeasure.display.summary import Summary
from mismeasure.methods.discriminant.arguments import (
    covariance_matrix,
    finite_array,
    generator,
    pair,
)
from mismeasure.methods.discriminant.moments import Moments, Setting
from mismeasure.methods.discriminant.scatter import whitener
from mismeasure.results.result import Result, recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("exact", "raudys", "asymptotic", "monte_carlo")
MAX_DIMENSIONS = 1_000_000
MAX_ROWS = 1e15
MAX_DRAWS = 20_000_000
SMALLEST_RMS = 1e-4
ASSUMPTIONS = (
    "Two normal groups share a known covariance matrix, and the rule is linear discriminant "
    "analysis on variables fixed in advance.",
    "The error is estimated by mm.bayes_error, with the prior described above.",
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ErrorMoments(Result):
    """Moments of the true error and of its Bayesian estimate, over repeated samples."""

    setting: Setting
    method: str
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
    std_errors: dict[str, float]  # of Monte Carlo

    def _summary(self) -> Summary:
        answer = (
            f"With {counted(self.setting.n.sum(), 'row')} and {counted(self.setting.p, 'variable')}"
            f", the rule errs {percent(self.mean_true)} of the time on average. Its Bayesian "
            f"estimate averages {percent(self.mean_estimate)}, and misses by {_points(self.rms)}."
        )
        values = pd.Series({name: getattr(self, name) for name in _MOMENTS}, name="value")
        table = values.rename_axis("quantity").to_frame()
        if self.std_errors:
            table["std_error"] = pd.Series(self.std_errors)
        blocks = (Table("Moments", table), Facts("Setting", _facts(self.setting, self.method)))
        return Summary("Accuracy of the error estimate", answer, blocks, ASSUMPTIONS)

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        def rms(p: int, total: float) -> float:
            n = self.setting.n * total / self.setting.n.sum()
            setting = replace(self.setting, p=p, n=n)
            if self.method == "monte_carlo" and setting.axis is None:
                return setting.monte_carlo(10_000, generator(0)).rms
            return _evaluate(setting, self.method).rms

        return _rms_plots(rms, self.setting)

    def _content(self) -> dict[str, Any]:
        setting = ["p", "n", "nu", "conditional", "class_probability"]
        content = {name: getattr(self.setting, name) for name in setting}
        return content | {name: getattr(self, name) for name in ["method", *_MOMENTS, "std_errors"]}


_MOMENTS = ["mean_true", "mean_estimate", "sd_true", "sd_estimate", "second_true"]
_MOMENTS += ["second_estimate", "cross", "bias", "deviation_variance", "rms"]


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
    check_choice("method", method, METHODS)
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
    setting = Setting(
        p,
        sizes,
        _nu("nu", nu, conditional),
        spanned[0],
        spanned[1:],
        conditional,
        class_probability,
    )
    findings = []
    if method == "exact" and setting.axis is None:
        method = "monte_carlo"
        message = "The prior means lie off the line of the true ones, so Monte Carlo was used."
        findings.append(Finding("monte_carlo", message))
    if method != "monte_carlo":
        return _described(setting, method, _evaluate(setting, method))
    check_limit("draws", whole_number("draws", draws, 100), MAX_DRAWS)
    result = _described(setting, method, setting.monte_carlo(int(draws), generator(seed)))
    return replace(result, findings=tuple(findings))


def _evaluate(setting: Setting, method: str) -> Moments:
    if method in ("raudys", "asymptotic"):
        return setting.raudys(in_the_limit=method == "asymptotic")
    return setting.exact()


def _described(setting: Setting, method: str, moments: Moments) -> ErrorMoments:
    means = moments.means.tolist()
    deviations = np.sqrt(moments.covariance.diagonal().clip(0)).tolist()
    second = (moments.covariance + np.outer(means, means)).tolist()
    estimated = ["mean_true", "mean_estimate", "bias", "rms"]
    return ErrorMoments(
        setting=setting,
        method=method,
        mean_true=means[0],
        mean_estimate=means[1],
        sd_true=deviations[0],
        sd_estimate=deviations[1],
        second_true=second[0][0],
        second_estimate=second[1][1],
        cross=second[0][1],
        bias=moments.bias,
        deviation_variance=moments.deviation_variance,
        rms=moments.rms,
        std_errors=dict(zip(estimated, moments.std_errors, strict=False)),
    )


@dataclass(frozen=True)
class Study:
    """Equal groups, with a prior centred on the truth."""

    prior_weight: float
    nu: float | None
    distance: float | None
    class_probability: float
    conditional: bool
    method: str

    def setting(self, p: int, total: float, distance: float) -> Setting:
        n = np.full(2, total / 2)
        nu = self.prior_weight * n if self.nu is None else np.full(2, self.nu)
        difference, misses = np.array([distance]), np.zeros((2, 1))
        return Setting(p, n, nu, difference, misses, self.conditional, self.class_probability)

    def worst_distance(self, p: int, total: float) -> float:
        """With equally likely groups the RMS is largest where they coincide."""
        if self.distance is not None or self.class_probability == 0.5:
            return self.distance or 0.0
        from scipy.optimize import minimize_scalar

        def loss(distance: float) -> float:
            return -_evaluate(self.setting(p, total, distance), self.method).rms

        start = min(np.arange(0, 5, 0.5).tolist(), key=loss)
        bounds = (max(start - 0.5, 0), start + 0.5)
        found = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-3})
        return float(found.x) if found.fun < loss(start) else float(start)

    def at(self, p: int, total: float) -> Setting:
        return self.setting(p, total, self.worst_distance(p, total))

    def rms(self, p: int, total: float) -> float:
        return _evaluate(self.at(p, total), self.method).rms


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SampleSize(Result):
    """`n` rows, in both groups together, and any more, keep the RMS within `target`."""

    n: int
    target: float
    study: Study
    moments: ErrorMoments  # at n

    @property
    def rms(self) -> float:
        return self.moments.rms

    def _summary(self) -> Summary:
        setting = self.moments.setting
        answer = (
            f"Collect {counted(self.n, 'row')}, {self.n // 2:,} in each group. With "
            f"{counted(setting.p, 'variable')}, that many or more keep the error estimate within "
            f"{_points(self.target)} of the true error."
        )
        if setting.conditional and setting.nu.any():
            answer += (
                f" That relies on a correct prior for the means, worth {setting.nu[0]:,g} rows a "
                "group; for none, set prior_weight=0 (--prior-weight 0)."
            )
        facts = _facts(setting, self.study.method) | {"RMS": number(self.rms)}
        if self.study.distance is None:
            facts["Distance"] += ", the worst case"
        if self.study.nu is None:
            facts["Prior"] += f", {self.study.prior_weight:g} for each row collected"
        return Summary("Sample size", answer, [Facts("Setting", facts)], ASSUMPTIONS)

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        return _rms_plots(self.study.rms, self.moments.setting, self.target)

    def _content(self) -> dict[str, Any]:
        distance = abs(self.moments.setting.difference[0])
        names = ["n", "rms", "target", "moments"]
        return {name: getattr(self, name) for name in names} | {"distance": distance}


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
    check_choice("method", method, METHODS[:3])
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
    study = Study(prior_weight, nu, distance, class_probability, conditional, method)
    # Even under a flat prior, the squared RMS is well below (p + 1)/n.
    half = _last_failure(lambda half: study.rms(p, 2 * half) - rms, int((p + 1) / rms**2) + 2) + 1
    setting = study.at(p, 2 * half)
    moments = _described(setting, method, _evaluate(setting, method))
    message = (
        "Every sample size meets this RMS: the groups lie so far apart, the prior is so strong or "
        "the bound so loose that little is left to learn. Check that these are realistic."
    )
    findings = (Finding("any_size", message),) * (half == 1)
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
    peak = max(range(len(grid)), key=lambda at: excess(grid[at]))
    low, high = grid[min(peak + 1, len(grid) - 1)], grid[max(peak - 1, 0)]
    if excess(low) <= 0:
        low += bisect_left(range(low, high), True, key=lambda at: excess(at + 1) < excess(at))
    if excess(low) <= 0:
        return 0
    return low + bisect_left(range(low, high), True, key=lambda at: excess(at) <= 0) - 1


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
    return finite_array(
        option, padded, (2, p), "a row for each group; short rows are padded with 0"
    )


def _points(rms: float) -> str:
    return f"{number(100 * rms, 2)} points (RMS)"


def _facts(setting: Setting, method: str) -> dict[str, str]:
    average = "samples at fixed true means" if setting.conditional else "samples and the prior"
    return {
        "Rows": "{:,g} and {:,g}".format(*setting.n),
        "Distance": f"{np.linalg.norm(setting.difference):.3g} (Mahalanobis)",
        "Prior": "worth {:,g} and {:,g} rows".format(*setting.nu),
        "Class probability": f"{setting.class_probability:g}",
        "Averaged over": average,
        "Method": method,
    }


def _rms_plots(
    rms: Callable[[int, float], float], setting: Setting, target: float | None = None
) -> dict[str, Callable[..., "Figure"]]:
    def draw(kind: str) -> "Figure":
        from mismeasure.methods.discriminant import plots

        return plots.rms_curves(kind, rms, setting, target)

    return {kind: partial(draw, kind) for kind in ("sample_size", "dimension")}
