"""Canonical scores and the selection path. Importing this loads Matplotlib."""

from itertools import cycle
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mismeasure.data.arrays import Floats, Ints
from mismeasure.display.blocks import percent
from mismeasure.display.figures import BLUE, COLOURS, GREY, INK, MARKERS, RED, new_figure
from mismeasure.methods.classification.discriminant.state import DiscriminantState
from mismeasure.methods.classification.scatter import GroupedRows

MOST_POINTS = 4_000
MOST_LABELS = 40


def scores(fit: DiscriminantState, grouped: GroupedRows) -> Figure:
    values, figure = fit.analysis.scores(grouped.values.T), new_figure(height=4.6)
    axes = figure.subplots()
    shares = fit.canonical["share"]
    labels = [f"{name} ({percent(share)} of the separation)" for name, share in shares.items()]
    if len(labels) > 1:
        _points(axes, fit, values, grouped.codes)
        axes.set(xlabel=labels[0], ylabel=labels[1])
    else:
        _histograms(axes, fit, values, grouped.codes)
    warning = ", which flatter variables chosen on them" if fit.stepwise else ""
    axes.set_title(f"Canonical scores of the fitted rows{warning}")
    if len(fit.levels) <= len(COLOURS):
        figure.legend(loc="outside lower center", ncols=4)
    return figure


def _histograms(axes: Axes, fit: DiscriminantState, values: Floats, codes: Ints) -> None:
    bins = np.histogram_bin_edges(values, min(int(2 * len(values) ** 0.5), 60)).tolist()
    for group, (level, colour) in enumerate(zip(fit.levels, cycle(COLOURS))):
        own = values[codes == group, 0]
        axes.hist(own, bins, histtype="stepfilled", alpha=0.5, color=colour, label=level)
    if fit.score_cutoff is not None:
        axes.axvline(fit.score_cutoff, color=INK, linestyle="--", linewidth=1, label="cut-off")
    axes.set(xlabel="LD1", ylabel="Rows")


def _points(axes: Axes, fit: DiscriminantState, values: Floats, codes: Ints) -> None:
    most = max(MOST_POINTS // len(fit.levels), 1)
    looks = zip(fit.levels, fit.centroids.to_numpy(), cycle(COLOURS), cycle(MARKERS[:-1]))
    for group, (level, (x, y, *_), colour, marker) in enumerate(looks):
        own = values[codes == group, :2]
        xs, ys = own[:: ceil(len(own) / most)].T
        size = 18 if len(values) < 1000 else 6
        axes.scatter(xs, ys, size, color=colour, marker=marker, alpha=0.6, lw=0, label=level)
        axes.scatter(x, y, 110, color=colour, marker="X", edgecolor="white", zorder=3)
        if len(COLOURS) < len(fit.levels) <= MOST_LABELS:
            axes.annotate(level, (x, y), xytext=(6, 6), textcoords="offset points")
    axes.set_aspect("equal", "datalim")


def selection_path(fit: DiscriminantState) -> Figure:
    steps, figure = fit.steps, new_figure()
    axes, entered = figure.subplots(), steps["action"] == "enter"
    first = steps.iloc[0]
    undone = 1 / first["partial_lambda"] if entered.iloc[0] else first["partial_lambda"]
    axes.plot([first["wilks"] * undone, *steps["wilks"]], color=GREY, marker=".", zorder=1)
    looks = [(entered, "entered", BLUE, "o"), (~entered, "removed", RED, "X")]
    for chosen, label, colour, marker in looks:
        if chosen.any():
            wilks = steps["wilks"][chosen]
            axes.scatter(wilks.index, wilks, color=colour, marker=marker, label=label)
    if len(steps) <= MOST_LABELS:
        signs = np.where(entered, "+ ", "− ")
        names = [sign + name[:24] for sign, name in zip(signs, steps["variable"], strict=True)]
        axes.set_xticks(range(len(steps) + 1), ["start", *names], rotation=45, ha="right")
    else:
        axes.set_xlabel("Step")
    axes.set(ylabel="Wilks' lambda", ylim=(0, 1.05), title="Selection path")
    axes.legend()
    return figure
