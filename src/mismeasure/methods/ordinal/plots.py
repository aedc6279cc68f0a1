"""Plots of ordinal models."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.errors import check_choice
from mismeasure.data.formula.design import INTERCEPT
from mismeasure.data.frame import ModelFrame
from mismeasure.methods.ordinal.state import CategoryState
from mismeasure.models.family import Family
from mismeasure.models.mixed.model import CumulativeModel
from mismeasure.results.grid import Covariates, made_up
from mismeasure.results.result import require_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


MOST_PANELS = 6
MOST_CLUSTERS = 400
MOST_LABELS = 30


def probabilities(
    fit: CategoryState, family: Family, values: Floats, against: str | None = None
) -> "Figure":
    """Category probabilities against one covariate, or the first few, with the others typical."""
    covariates, outcome = Covariates.of(require_rows(fit.frame)), fit._outcome()
    names = list(covariates.in_terms or covariates.table.columns)
    if against is not None:
        check_choice("against", against, names)
    names = names[:MOST_PANELS] if against is None else [against]
    typical = {name: covariates.typical(name) for name in covariates.table.columns}
    figure, panels = _panels(len(names), sharey=True)
    for axes, name in zip(panels, names, strict=True):
        levels, column = covariates.values(name), covariates.table[name]
        grid = levels or np.linspace(column.min(), column.max(), 100)
        rows = made_up(pd.DataFrame(typical | {name: grid}))
        curves = family.mean(values, ModelFrame.of_new_rows(fit.designs, rows, "raise")).T
        x = np.arange(len(levels)) if levels else grid
        style: dict[str, Any] = {"marker": "o", "linewidth": 0.7} if levels else {"linewidth": 2}
        for label, curve, colour in zip(fit.levels, curves, _shades(len(curves)), strict=True):
            axes.plot(x, curve, color=colour, label=label, **style)
        if levels:
            _name_ticks(axes, list(map(str, levels)))
            axes.set_xlim(-0.4, len(levels) - 0.6)
        axes.set_xlabel(name)
    for axes in panels[::3]:
        axes.set(ylabel="probability", ylim=(0, None))
    handles = panels[0].lines[:: ceil(len(panels[0].lines) / 12)]
    figure.legend(handles=handles, title=outcome, loc="outside right center", reverse=True)
    others = ", other covariates typical" if len(typical) > 1 else ""
    figure.suptitle(f"Probability of each {outcome}{others}", x=0.01, ha="left")
    return figure


def clusters(model: CumulativeModel) -> "Figure":
    """Each cluster's effect in order of size, with two standard errors on either side."""
    from mismeasure.display.figures import BLUE, GREY, INK

    effects = [(term, at) for term in model.random for at in range(len(term.effects))]
    figure, panels = _panels(min(len(effects), MOST_PANELS))
    for axes, (term, at) in zip(panels, effects, strict=False):
        count, effect = len(term.labels), term.effects[at]
        ranks = np.linspace(0, count - 1, min(count, MOST_CLUSTERS)).round().astype(int)
        shown = np.argsort(term.modes[:, at], kind="stable")[ranks]
        mode, margin = term.modes[shown, at], 1.96 * np.sqrt(term.variances[shown, at].clip(0))
        width = min(1.5, 150 / len(ranks))
        axes.vlines(ranks, mode - margin, mode + margin, color=GREY, linewidth=width)
        axes.plot(ranks, mode, "o", color=BLUE, markersize=4 if count <= MOST_LABELS else 2)
        axes.axhline(0, color=INK, linewidth=0.8, linestyle=":")
        if count <= MOST_LABELS:
            _name_ticks(axes, [term.labels[cluster] for cluster in shown])
        sampled = f" ({MOST_CLUSTERS} of {count:,} shown)" if count > MOST_CLUSTERS else ""
        axes.set_xlabel(f"{term.name}, by rank{sampled}")
        axes.set_ylabel("intercept" if effect == INTERCEPT else f"effect of {effect}")
    figure.suptitle("Cluster effects, with 95% intervals", x=0.01, ha="left")
    return figure


def observed_and_expected(
    levels: Sequence[str], numbers: Ints, observed: Floats, counts: Floats, within: str | None
) -> "Figure":
    """Each category's observed share of every group, beside the `counts` that are expected."""
    from mismeasure.display.figures import BLUE, INK

    totals, shown = observed.sum(axis=1), levels[: 2 * MOST_PANELS]
    figure, panels = _panels(len(shown), sharex=True)
    for k, (axes, level) in enumerate(zip(panels, shown, strict=True)):
        expected = counts[:, k] / totals
        margin = 1.96 * np.sqrt((expected * (1 - expected)).clip(0) / totals)
        band = (expected - margin).clip(0), (expected + margin).clip(max=1)
        axes.fill_between(numbers, *band, color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(numbers, expected, color=BLUE, label="expected, 95% range if independent")
        axes.plot(numbers, observed[:, k] / totals, "o", color=INK, ms=4, label="observed")
        axes.set_title(f"category {level}")
        axes.locator_params("x", integer=True)
    for axes in panels[::3]:
        axes.set_ylabel("share of the group")
    for axes in panels[-3:]:
        axes.set_xlabel("group")
        axes.tick_params(labelbottom=True)
    figure.legend(handles=list(panels[0].lines), loc="outside lower center", ncols=2)
    title = "Observed and expected, by groups of predicted score"
    figure.suptitle(f"{title} within {within}" if within else title, x=0.01, ha="left")
    return figure


def _panels(count: int, **shared: Any) -> tuple["Figure", list["Axes"]]:
    from mismeasure.display.figures import new_figure

    across, down = min(count, 3), ceil(count / 3)
    figure = new_figure(max(6.5, 3.2 * across), 1.2 + 2.6 * down)
    panels = list(figure.subplots(down, across, squeeze=False, **shared).flat)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _name_ticks(axes: "Axes", labels: list[str]) -> None:
    step = ceil(len(labels) / MOST_LABELS)
    shown = [label[:16] for label in labels[::step]]
    is_crowded = len(shown) * max(map(len, shown)) > 30
    axes.set_xticks(range(0, len(labels), step), shown, rotation=90 if is_crowded else 0)


def _shades(count: int) -> Any:
    """Colours that keep the order of the categories, also in grey."""
    from matplotlib import colormaps

    return colormaps["viridis"](np.linspace(0, 0.88, count))
