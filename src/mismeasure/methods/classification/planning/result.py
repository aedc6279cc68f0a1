"""The results of planning: their sentences, tables and plots."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.data.errors import counted
from mismeasure.display.blocks import Facts, Table, number, percent
from mismeasure.display.summary import Summary
from mismeasure.methods.classification.planning.moments import (
    BalancedStudy,
    JointMoments,
    PlanSetting,
)
from mismeasure.results.result import Plots, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ASSUMPTIONS = (
    "Two normal groups share a known covariance matrix, and the rule is linear discriminant "
    "analysis on variables fixed in advance.",
    "The error is estimated by mm.bayes_error, with the prior described above.",
)
_MOMENTS = [part.name for part in fields(JointMoments) if part.name != "std_errors"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ErrorMoments(Result, JointMoments):
    """Moments of the true error and of its Bayesian estimate, over repeated samples."""

    setting: PlanSetting
    method: str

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

    def _plots(self) -> Plots:
        def rms(p: int, total: float) -> float:
            n = self.setting.n * total / self.setting.n.sum()
            setting = replace(self.setting, p=p, n=n)
            if self.method == "monte_carlo" and setting.axis is None:
                return setting.monte_carlo(10_000, seed=0).rms
            return setting.moments(self.method).rms

        return _rms_plots(rms, self.setting)

    def _content(self) -> dict[str, Any]:
        setting = ["p", "n", "nu", "conditional", "class_probability"]
        content = {name: getattr(self.setting, name) for name in setting}
        return content | {name: getattr(self, name) for name in ["method", *_MOMENTS, "std_errors"]}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SampleSize(Result):
    """`n` rows, in both groups together, and any more, keep the RMS within `target`."""

    n: int
    target: float
    study: BalancedStudy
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

    def _plots(self) -> Plots:
        return _rms_plots(self.study.rms, self.moments.setting, self.target)

    def _content(self) -> dict[str, Any]:
        distance = abs(self.moments.setting.difference[0])
        names = ["n", "rms", "target", "moments"]
        return {name: getattr(self, name) for name in names} | {"distance": distance}


def _points(rms: float) -> str:
    return f"{number(100 * rms, 2)} points (RMS)"


def _facts(setting: PlanSetting, method: str) -> dict[str, str]:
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
    rms: Callable[[int, float], float], setting: PlanSetting, target: float | None = None
) -> Plots:
    def draw(kind: str) -> "Figure":
        from mismeasure.display.figures import GREY, INK, new_figure, plain_ticks

        p, total, figure = setting.p, float(setting.n.sum()), new_figure()
        axes, fewest = figure.subplots(), len(setting.difference) if setting.axis is None else 1
        if kind == "sample_size":
            totals = np.geomspace(max(total / 30, 2), max(total * 10, 200), 25)
            for size in sorted({max(p // 4, fewest), p, 4 * p}):
                axes.plot(totals, [rms(size, n) for n in totals], label=counted(size, "variable"))
        else:
            sizes = np.unique(np.geomspace(max(p // 16, fewest), 16 * p, 20).round().astype(int))
            for n in sorted({max(2 * (total // 8), 2), total, 4 * total}):
                axes.plot(sizes, [rms(int(size), n) for size in sizes], label=counted(n, "row"))
        here = total if kind == "sample_size" else p
        axes.scatter(here, rms(p, total), color=INK, zorder=3, label="this study")
        if target is not None:
            axes.axhline(target, color=GREY, linestyle="--", linewidth=1, label="wanted")
        label = "Rows, both groups together" if kind == "sample_size" else "Variables"
        axes.set(xscale="log", xlabel=label, ylabel="RMS", ylim=(0, None))
        axes.set_title("How far the error estimate lies from the true error")
        plain_ticks(axes.xaxis)
        axes.legend()
        return figure

    return {kind: partial(draw, kind) for kind in ("sample_size", "dimension")}
