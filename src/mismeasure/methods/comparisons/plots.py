"""Plots of depth. Matplotlib loads only when one is drawn."""

from typing import TYPE_CHECKING

import numpy as np

from mismeasure.data.errors import check_limit, quoted
from mismeasure.methods.comparisons.state import ComparisonsState

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_POINTS = 400
MOST_NAMED = 100
DEPTH = "Lens depth, with 95% interval"


def plot_depths(fit: ComparisonsState) -> "Figure":
    """All the depths in order. Of many, those drawn are closest together at the two ends."""
    from mismeasure.display.figures import BLUE, SKY, new_figure

    table = fit.table().sort_values(["depth", "rank"], ascending=[True, False])
    spread = (1 - np.cos(np.linspace(0, np.pi, MOST_POINTS))) / 2
    places = np.arange(len(table))
    if len(table) > MOST_POINTS:
        places = np.unique(np.round(spread * (len(table) - 1)).astype(int))
    shown = table.iloc[places]
    figure = new_figure()
    axes = figure.add_subplot(
        title=f"Depth of the {len(table):,} objects",
        xlabel="Objects, from the least to the most central",
        ylabel=DEPTH,
    )
    axes.vlines(places + 1, shown["lower"], shown["upper"], color=SKY, alpha=0.6, linewidth=1)
    axes.plot(places + 1, shown["depth"], "o", color=BLUE, markersize=3)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return figure


def plot_outliers(fit: ComparisonsState, count: int = 20) -> "Figure":
    from mismeasure.display.figures import BLUE, SKY, new_figure

    table = fit.outliers(count)
    check_limit("objects to name in a plot", len(table), MOST_NAMED)
    figure = new_figure(height=1.2 + 0.2 * len(table))
    axes = figure.add_subplot(title="The least central objects: look for a gap", xlabel=DEPTH)
    places = -np.arange(len(table))
    axes.hlines(places, table["lower"], table["upper"], color=SKY)
    axes.plot(table["depth"], places, "o", color=BLUE, markersize=4)
    axes.set_yticks(places, [quoted(label, 30)[1:-1] for label in table.index])
    return figure
