"""Estimates with their intervals, one to a line."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mismeasure.display.figures import BLUE, GREEN, GREY, INK, MARKERS, RED, new_figure

MOST_LINES = 31
_COLOURS = (BLUE, RED, GREEN)


def plot_coefficients(compared: pd.DataFrame, focus: str) -> Figure:
    """`compared` is indexed by estimator and term. A few terms get a scale each."""
    tables = {name: compared.xs(name) for name in compared.index.unique("estimator")}
    names = list(compared.index.unique("term"))
    terms = [name for name in names if name != "Intercept" or name == focus]
    title = "Coefficients before and after correction, with 95% intervals"
    if len(terms) > 8:
        shown = {name: pd.DataFrame(table.loc[terms]) for name, table in tables.items()}
        return plot_intervals(shown, title, "coefficient", reference=0)
    figure = new_figure(7.0, 1.1 + 0.85 * len(terms))
    for axes, term in zip(figure.subplots(len(terms), squeeze=False)[:, 0], terms, strict=True):
        _draw(axes, {name: pd.DataFrame(table.loc[[term]]) for name, table in tables.items()}, 0)
    return _finish(figure, title)


def plot_intervals(
    tables: Mapping[str, pd.DataFrame],
    title: str,
    scale: str,
    reference: float | None = None,
    leading: int | None = None,
) -> Figure:
    """Each table has estimate, lower and upper for the same terms. Only a `leading` line is blue.

    Limits without an estimate are bounds, and are drawn as a bar.
    """
    count = len(next(iter(tables.values())))
    shown = min(count, MOST_LINES)
    figure = new_figure(7.0, 1.5 + (0.16 + 0.1 * len(tables)) * shown)
    axes = figure.subplots()
    _draw(axes, {name: table.head(shown) for name, table in tables.items()}, reference, leading)
    axes.set_xlabel(f"{scale} (the first {shown} of {count:,})" if count > shown else scale)
    return _finish(figure, title)


def _draw(
    axes: Axes,
    tables: Mapping[str, pd.DataFrame],
    reference: float | None,
    leading: int | None = None,
) -> None:
    values = np.concatenate([t[["estimate", "lower", "upper"]].to_numpy() for t in tables.values()])
    finite = np.r_[values[np.isfinite(values)], [] if reference is None else [reference]]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    margin = 0.05 * (high - low) or 0.5
    edges = (low - margin, high + margin)
    for at, (name, table) in enumerate(tables.items()):
        y = np.arange(len(table)) + 0.24 * (at - (len(tables) - 1) / 2)
        estimates, *limits = table[["estimate", "lower", "upper"]].to_numpy(np.float64).T
        colours = [_COLOURS[at] if leading in (None, line) else INK for line in range(len(y))]
        is_bar, ends = np.isnan(estimates), np.clip(limits, *edges)
        widths, shades = np.where(is_bar, 9, 1.5), np.where(is_bar, GREY, colours).tolist()
        axes.hlines(y, ends[0], ends[1], shades, linewidths=widths)
        axes.scatter(estimates, y, 25, colours, marker=MARKERS[at], label=name, zorder=3)
        for limit, end, arrow in zip(limits, ends, "<>", strict=True):
            if (is_open := np.isinf(limit)).any():
                axes.plot(end[is_open], y[is_open], arrow, color=_COLOURS[at], clip_on=False)
    if reference is not None:
        axes.axvline(reference, color=INK, linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(table)), list(map(str, table.index)))
    axes.set(xlim=edges, ylim=(len(table) - 0.5, -0.5))
    axes.grid(axis="x", color=GREY, alpha=0.3, linewidth=0.6)


def _finish(figure: Figure, title: str) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if len(labels) > 1:
        figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))
    figure.suptitle(title, x=0.01, ha="left")
    return figure
