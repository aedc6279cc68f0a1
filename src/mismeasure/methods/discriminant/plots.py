"""Canonical scores, the selection path, the confusion matrix, and curves for planning."""

from collections.abc import Callable
from itertools import cycle
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.errors import counted
from mismeasure.display.blocks import percent
from mismeasure.display.figures import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MARKERS,
    RED,
    new_figure,
    plain_ticks,
)
from mismeasure.methods.discriminant.moments import Setting
from mismeasure.results.result import require_rows

if TYPE_CHECKING:
    from mismeasure.methods.discriminant.result import Discriminant

MOST_POINTS = 4_000
MOST_LABELS = 40
MOST_NUMBERED_GROUPS = 15


def scores(fit: "Discriminant") -> Figure:
    sample = require_rows(fit.training).trained.sample
    values, figure = fit.analysis.scores(sample.values.T), new_figure(height=4.6)
    axes = figure.subplots()
    labels = [
        f"{name} ({percent(x)} of the separation)" for name, x in fit.canonical["share"].items()
    ]
    if len(labels) > 1:
        _points(axes, fit, values, sample.codes)
        axes.set(xlabel=labels[0], ylabel=labels[1])
    else:
        _histograms(axes, fit, values, sample.codes)
    warning = ", which flatter variables chosen on them" if fit.stepwise else ""
    axes.set_title(f"Canonical scores of the fitted rows{warning}")
    if len(fit.levels) <= len(COLOURS):
        figure.legend(loc="outside lower center", ncols=4)
    return figure


def _histograms(axes: Axes, fit: "Discriminant", values: Floats, codes: Ints) -> None:
    bins = np.histogram_bin_edges(values, min(int(2 * len(values) ** 0.5), 60)).tolist()
    for group, (level, colour) in enumerate(zip(fit.levels, cycle(COLOURS))):
        own = values[codes == group, 0]
        axes.hist(own, bins, histtype="stepfilled", alpha=0.5, color=colour, label=level)
    if fit.score_cutoff is not None:
        axes.axvline(fit.score_cutoff, color=INK, linestyle="--", linewidth=1, label="cut-off")
    axes.set(xlabel="LD1", ylabel="Rows")


def _points(axes: Axes, fit: "Discriminant", values: Floats, codes: Ints) -> None:
    most = max(MOST_POINTS // len(fit.levels), 1)
    looks = zip(fit.levels, fit.centroids.to_numpy(), cycle(COLOURS), cycle(MARKERS[:-1]))
    for group, (level, (x, y, *_), colour, marker) in enumerate(looks):
        own = values[codes == group, :2]
        shown = own[:: -(-len(own) // most)]
        size = 18 if len(values) < 1000 else 6
        axes.scatter(
            shown[:, 0],
            shown[:, 1],
            size,
            color=colour,
            marker=marker,
            alpha=0.6,
            lw=0,
            label=level,
        )
        axes.scatter(x, y, 110, color=colour, marker="X", edgecolor="white", zorder=3)
        if len(COLOURS) < len(fit.levels) <= MOST_LABELS:
            axes.annotate(level, (x, y), xytext=(6, 6), textcoords="offset points")
    axes.set_aspect("equal", "datalim")


def selection_path(fit: "Discriminant") -> Figure:
    steps, figure = fit.steps, new_figure()
    axes, entered = figure.subplots(), steps["action"] == "enter"
    first = steps["partial_lambda"].iloc[0] ** (-1 if entered.iloc[0] else 1)
    axes.plot([steps["wilks"].iloc[0] * first, *steps["wilks"]], color=GREY, marker=".", zorder=1)
    for chosen, label, colour, marker in [
        (entered, "entered", BLUE, "o"),
        (~entered, "removed", RED, "X"),
    ]:
        if chosen.any():
            wilks = steps["wilks"][chosen]
            axes.scatter(wilks.index, wilks, color=colour, marker=marker, label=label)
    if len(steps) <= MOST_LABELS:
        names = [
            sign + name[:24]
            for sign, name in zip(np.where(entered, "+ ", "− "), steps["variable"], strict=True)
        ]
        axes.set_xticks(range(len(steps) + 1), ["start", *names], rotation=45, ha="right")
    else:
        axes.set_xlabel("Step")
    axes.set(ylabel="Wilks' lambda", ylim=(0, 1.05), title="Selection path")
    axes.legend()
    return figure


def confusion(table: pd.DataFrame, size: str, description: str) -> Figure:
    counts, figure = table.to_numpy(), new_figure(6, 4.8)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1e-300)
    axes = figure.subplots()
    image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(image, label="Percent of the true group")
    if len(table) <= MOST_LABELS:
        names = [name[:24] for name in table.index]
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
        axes.set_yticks(range(len(names)), names)
    for (row, column), count in np.ndenumerate(
        counts if len(table) <= MOST_NUMBERED_GROUPS else []
    ):
        colour = "white" if shares[row, column] > 0.55 else INK
        text = f"{count:,.1f}".removesuffix(".0")
        axes.text(column, row, text, ha="center", va="center", color=colour)
    axes.set(xlabel="Called", ylabel="True", title=fill(f"Error {size}, by {description}", 48))
    return figure


def rms_curves(
    kind: str, rms: Callable[[int, float], float], setting: Setting, target: float | None
) -> Figure:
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
