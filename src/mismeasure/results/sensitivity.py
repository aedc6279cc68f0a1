"""How an estimate moves with the error rates that are assumed, and where its conclusion tips."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mismeasure.data.arguments import real_number
from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_fraction, check_limit, listing
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Table, number
from mismeasure.display.summary import Summary
from mismeasure.inference.progress import with_progress
from mismeasure.results.result import Plots, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_GRID_POINTS = 2_500
PATH_POINTS = 9
BISECTIONS = 10
SHOWN_ROWS = 49
NO_ANSWER = (np.nan, np.nan, np.nan)

# From one value of each rate to (estimate, lower, upper), or to NO_ANSWER.
Refit: TypeAlias = Callable[..., tuple[float, float, float]]


@dataclass(frozen=True)
class Course:
    """A straight line from the lowest rates of the grid, along which one rate or all rise."""

    rising: str
    rates: Floats  # (points, rates)
    results: Floats  # (points, 3)
    tipping: Floats  # the first rates at which the conclusion differs; NaN if it never does
    conclusion: str  # from there on


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sensitivity(Result):
    """One estimate over a grid of assumed error rates."""

    term: str
    threshold: float
    level: float
    rate_names: tuple[str, ...]
    rates: Floats  # (grid points, rates)
    results: Floats  # (grid points, 3)
    paths: tuple[Course, ...]

    @property
    def table(self) -> pd.DataFrame:
        """For each grid point: its rates, estimate, lower, upper and conclusion."""
        columns = [*self.rate_names, "estimate", "lower", "upper"]
        table = pd.DataFrame(np.hstack([self.rates, self.results]), columns=columns)
        return table.assign(conclusion=[_conclusion(r, self.threshold) for r in self.results])

    @property
    def tipping_points(self) -> pd.DataFrame:
        """The rates at which the conclusion first changes, as each rises alone and as all do."""
        index = pd.Index([path.rising for path in self.paths], name="rising")
        table = pd.DataFrame([p.tipping for p in self.paths], index, list(self.rate_names))
        return table.assign(conclusion=[path.conclusion for path in self.paths])

    def tidy(self) -> pd.DataFrame:
        return self.table

    def _content(self) -> dict[str, Any]:
        return {
            "term": self.term,
            "threshold": self.threshold,
            "level": self.level,
            "tipping_points": self.tipping_points,
            "grid": self.table.to_dict("records"),
        }

    def _summary(self) -> Summary:
        table, formats = self.table, dict.fromkeys(self.rate_names, "{:.3g}".format)
        answer = f"With {self._spelt(self.rates[0])}, {self.term} is {table['conclusion'][0]}."
        if table["estimate"].notna().any():
            least, most = (number(value) for value in table["estimate"].agg(["min", "max"]))
            answer += f" Over the grid its estimate runs from {least} to {most}."
        tips = [path for path in self.paths if not np.isnan(path.tipping).any()]
        if tips:
            first = min(tips, key=lambda path: path.tipping.sum())
            answer += f" It becomes {first.conclusion} at {self._spelt(first.tipping)}."
        elif table.dropna()["conclusion"].nunique() == 1:
            answer += " The conclusion holds wherever there is an answer."
        note = (
            f"lower and upper bound a {100 * self.level:g}% interval that takes the rates as known."
        )
        if len(table) > SHOWN_ROWS:
            note += f" These are the first {SHOWN_ROWS} of the {len(table):,} rows of .table."
        blocks = [
            Table("Tipping points", self.tipping_points, formats=formats),
            Table("Grid", table.head(SHOWN_ROWS), note, formats),
        ]
        return Summary(f"Sensitivity of {self.term} to the error rates", answer, blocks)

    def _spelt(self, rates: Floats) -> str:
        return listing(f"{n} = {r:.3g}" for n, r in zip(self.rate_names, rates, strict=True))

    def _plots(self) -> Plots:
        return {"sensitivity": self._plot_paths}

    def _plot_paths(self) -> "Figure":
        from mismeasure.display.figures import BLUE, INK, RED, new_figure

        figure = new_figure(max(5.5, 3.0 * len(self.paths)), 3.6)
        panels = figure.subplots(1, len(self.paths), sharey=True, squeeze=False)[0]
        for axes, path in zip(panels, self.paths, strict=True):
            rises = path.rates[-1] > path.rates[0]
            x, (estimate, lower, upper) = path.rates[:, rises].sum(axis=1), path.results.T
            axes.fill_between(x, lower, upper, color=BLUE, alpha=0.18, linewidth=0)
            axes.plot(x, estimate, color=BLUE)
            axes.axhline(self.threshold, color=INK, linewidth=0.8, linestyle=":")
            if not np.isnan(tip := path.tipping[rises].sum()):
                axes.axvline(tip, color=RED, linewidth=1)
                axes.set_title(f"tips at {tip:.3g}", color=RED, fontsize="medium")
            axes.set_xlabel(" + ".join(np.array(self.rate_names)[rises]))
        panels[0].set_ylabel(f"{self.term}, with {100 * self.level:g}% interval")
        figure.suptitle("The estimate as the assumed error rates rise", x=0.01, ha="left")
        return figure


def sensitivity_analysis(
    refit: Refit,
    grid: Mapping[str, ArrayLike],
    term: str,
    threshold: float,
    level: float,
) -> Sensitivity:
    """Call `refit(*rates)` at every combination of the values in `grid`, which names the rates.

    The conclusion is whether the interval lies above `threshold`, below it or across it.
    """
    check_fraction("level", level)
    threshold = real_number("threshold", threshold)
    axes = [_axis(name, values) for name, values in grid.items()]
    size = int(np.prod([len(axis) for axis in axes]))
    check_limit("points in the grid of rates", size, MAX_GRID_POINTS)
    if size < 2 or not np.isfinite(threshold):
        raise InputError(
            "A sensitivity analysis needs two values of a rate, and a finite threshold."
        )
    refit = cache(refit)
    rates = np.array(list(product(*axes)))
    results = np.array([refit(*point) for point in with_progress(rates, size, "Refitting")])
    low, high = rates[0], rates[-1]
    ends = {n: np.where(np.arange(len(axes)) == at, high, low) for at, n in enumerate(grid)}
    ends = {name: end for name, end in ends.items() if (end > low).any()}
    if len(ends) > 1:
        ends["together"] = high
    findings = []
    if failed := int(np.isnan(results).any(axis=1).sum()):
        message = f"There is no answer at {failed} of the {size} grid points: the data rule out"
        findings.append(Finding("rates_contradicted", f"{message} such rates. Try lower ones."))
    return Sensitivity(
        term=term,
        threshold=threshold,
        level=level,
        rate_names=tuple(grid),
        rates=rates,
        results=results,
        paths=tuple(_follow(refit, name, low, end, threshold) for name, end in ends.items()),
        findings=tuple(findings),
    )


def _axis(name: str, values: ArrayLike) -> Floats:
    try:
        axis = np.unique(np.asarray(values, np.float64))
    except (TypeError, ValueError):
        axis = np.empty(0)
    if not axis.size or not ((axis >= 0) & (axis < 1)).all():
        raise InputError(f"The assumed values of {name} must be numbers from 0 to below 1.")
    return axis


def _conclusion(result: ArrayLike, threshold: float) -> str:
    _, lower, upper = np.asarray(result)
    if np.isnan(lower) or np.isnan(upper):
        return "without an answer"
    side = "above" if lower > threshold else "below" if upper < threshold else "compatible with"
    return f"{side} {threshold:g}"


def _follow(refit: Refit, rising: str, low: Floats, high: Floats, threshold: float) -> Course:
    rates = np.linspace(low, high, PATH_POINTS)
    results = np.array([refit(*point) for point in rates])
    conclusions = [_conclusion(result, threshold) for result in results]
    unchanged = (conclusions[0], _conclusion(NO_ANSWER, threshold))
    at = next((at for at, found in enumerate(conclusions) if found not in unchanged), None)
    if at is None:
        return Course(rising, rates, results, np.full(len(low), np.nan), "unchanged")
    before, after = rates[at - 1], rates[at]
    for _ in range(BISECTIONS):
        middle = (before + after) / 2
        holds = _conclusion(refit(*middle), threshold) in unchanged
        before, after = (middle, after) if holds else (before, middle)
    return Course(rising, rates, results, after, _conclusion(refit(*after), threshold))
