"""Plots of how well the contamination model fits, and of the search for it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import chdtrc, expit

from mismeasure.data.arrays import Floats
from mismeasure.display.figures import INK, new_figure, plain_ticks
from mismeasure.methods.editing.contamination.mixture.model import MixtureAssessment
from mismeasure.methods.editing.contamination.mixture.parameters import LOG_ALPHA, LOGIT_RATE
from mismeasure.methods.editing.core.plots import MOST_POINTS, MarkedRecords, new_panels


def distances(scored: MixtureAssessment) -> Figure:
    """Squared Mahalanobis distances against their quantiles, (1 − w)χ²(d) + wχ²(d/α)."""
    rate, alpha = scored.model.main.rate, 1 + scored.model.main.inflation
    distance, seen = scored.distance, scored.modelled.sum(axis=0)
    rows = np.flatnonzero((seen > 0) & (distance > 0))
    rows = rows[np.argsort(-distance[rows])]
    # The far tail is the point of the plot, so places are spaced geometrically from the top.
    places = np.unique(np.geomspace(1, len(rows), MOST_POINTS).astype(int))
    shares = np.bincount(seen[rows]) / len(rows)
    grid = np.geomspace(1e-8, 200 * alpha, 3_000)
    beyond = sum(
        share * ((1 - rate) * chdtrc(df, grid) + rate * chdtrc(df, grid / alpha))
        for df, share in enumerate(shares[1:], 1)
    )
    expected = np.interp(-(places - 0.5) / len(rows), -np.asarray(beyond), grid)
    drawn = rows[places - 1]
    figure = new_figure(5.6, 4.6)
    axes = figure.subplots()
    axes.plot(expected[[0, -1]], expected[[0, -1]], color=INK, lw=0.8)
    marked = MarkedRecords({}, {}, True, scored.outlier[drawn], *np.zeros((2, len(drawn)), bool))
    marked.scatter(axes, expected, distance[drawn])
    axes.set(xlabel="squared distance expected under the model", ylabel="squared distance observed")
    axes.set(xlim=(0.05, None), ylim=(0.05, None), title="Points follow the line if the model fits")
    axes.legend(axes.collections, ["other", "flagged"][: len(axes.collections)], loc="upper left")
    return figure


def search_path(loglik: Sequence[float], trace: Floats) -> Figure:
    figure, panels = new_panels(3, 2.8)
    lines = {
        "Log-likelihood": np.array(loglik),
        "Rate": expit(trace[:, LOGIT_RATE]),
        "Inflation": np.expm1(trace[:, LOG_ALPHA]),
    }
    for axes, (title, values) in zip(panels, lines.items(), strict=True):
        axes.plot(values, marker="o", markersize=3.5)
        axes.set(title=title, xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.ticklabel_format(axis="y", useOffset=False)
    if lines["Inflation"].max() > 100 * lines["Inflation"].min():
        panels[-1].set_yscale("log")
        plain_ticks(panels[-1].yaxis)
    figure.suptitle("The path of the fit", x=0.01, ha="left")
    return figure
