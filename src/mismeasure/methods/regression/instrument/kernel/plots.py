"""Curves with their bands."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mismeasure.display.figures import COLOURS, INK, new_figure

SHOWN_STRATA = 4


def curves(
    along: dict[str, pd.DataFrame],
    stratum: str,
    title: str,
    lines: dict[str, str],
    levels: dict[str, float],
) -> Figure:
    """A column of panels for each covariate and a row for each of the first few strata.

    `lines` maps the quantities to draw to their labels; `levels` are drawn flat.
    """
    first = next(iter(along.values()))
    strata = list(first[stratum].unique()) if stratum else [None]
    shown = strata[:SHOWN_STRATA]
    figure = new_figure(max(7, 3.2 * len(along)), max(4.2, 1 + 2 * len(shown)))
    panels = figure.subplots(len(shown), len(along), sharex="col", sharey=True, squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        name, curve = list(along.items())[column]
        if stratum:
            curve = curve[curve[stratum] == shown[row]]
            axes.set_title(f"{stratum} is {shown[row]}", fontsize=9.5)
        for (quantity, label), colour in zip(lines.items(), COLOURS, strict=False):
            band = curve[f"{quantity}_lower"], curve[f"{quantity}_upper"]
            axes.fill_between(curve[name], *band, color=colour, alpha=0.18, linewidth=0)
            axes.plot(curve[name], curve[quantity], color=colour, label=label)
        for (label, level), style in zip(levels.items(), ("--", ":"), strict=False):
            axes.axhline(level, color=INK, linestyle=style, linewidth=1, label=label)
        panels[-1, column].set_xlabel(name)
    some = f" (the first {len(shown)} of {len(strata)} strata)" if strata != shown else ""
    figure.suptitle(f"{title}, with pointwise 95% bands{some}", x=0.01, ha="left")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
