"""Plots of records against their predictions, and against one another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import check_choice, printable
from mismeasure.display.figures import BLUE, GREEN, GREY, INK, ORANGE, RED, new_figure, plain_ticks
from mismeasure.methods.editing.core.assessment import Assessment
from mismeasure.results.result import Plots

MOST_POINTS = 4_000  # of each kind; more would only hide one another
MOST_PANELS = 6


@dataclass(frozen=True)
class MarkedRecords:
    """Records to draw: columns by name, and which records stand out."""

    columns: dict[str, Floats]
    predictions: dict[str, Floats]
    is_log: bool
    outlier: Bools
    selected: Bools
    checked: Bools

    def plots(self) -> Plots:
        return {"records": partial(flagged_records, self), "matrix": partial(scatter_matrix, self)}

    def scatter(self, axes: Axes, x: Floats, y: Floats) -> None:
        kinds = [
            ("other", ~self.outlier & ~self.selected & ~self.checked, GREY, ".", 14),
            ("flagged only", self.outlier & ~self.selected & ~self.checked, ORANGE, "^", 16),
            ("selected only", ~self.outlier & self.selected, BLUE, "s", 13),
            ("flagged and selected", self.outlier & self.selected, RED, "D", 14),
            ("checked", self.checked, GREEN, "o", 12),
        ]
        x, y = self._placed(axes, "x", x), self._placed(axes, "y", y)
        for label, mask, colour, marker, size in kinds:
            rows = np.flatnonzero(mask)
            if len(rows):
                if not (self.selected.any() and self.outlier.any()):
                    label = label.removesuffix(" only")
                drawn = rows[:: 1 + len(rows) // MOST_POINTS]
                style: dict[str, Any] = {"color": colour, "marker": marker, "linewidths": 0}
                axes.scatter(x[drawn], y[drawn], size, label=f"{label} ({len(rows):,})", **style)

    def _placed(self, axes: Axes, direction: str, values: Floats) -> Floats:
        """On a log axis, zeros go in a margin behind a dotted line."""
        if self.is_log and (values < 0).any():
            axis = getattr(axes, f"{direction}axis")
            typical, largest = np.quantile(abs(values[abs(values) > 0]), [0.5, 1])
            getattr(axes, f"set_{direction}scale")("asinh", linear_width=typical)
            # At most two powers on each side of zero leave room for their labels.
            outer = np.floor(np.log10(largest))
            inner = np.round((outer + np.log10(typical)) / 2)
            powers = 10 ** np.array([inner, outer] if outer - inner > 1 else [outer])
            axis.set_major_locator(FixedLocator([*-powers, 0, *powers]))
            axis.set_minor_locator(FixedLocator([]))
            plain_ticks(axis)
        if not self._is_log(values):
            return values
        axes.set(**{f"{direction}scale": "log"})
        plain_ticks(getattr(axes, f"{direction}axis"))
        if not (values == 0).any():
            return values
        least = values[values > 0].min()
        (axes.axvline if direction == "x" else axes.axhline)(least / 2, color=GREY, ls=":", lw=0.8)
        return np.where(values == 0, least / 4, values)

    def _is_log(self, values: Floats) -> bool:
        return bool(self.is_log and (values > 0).any() and not (values < 0).any())

    def finish(self, figure: Figure, axes: Axes, title: str) -> Figure:
        if any(self._is_log(values) and (values == 0).any() for values in self.columns.values()):
            title += " (zeros lie beyond the dotted line)"
        figure.suptitle(title, x=0.01, ha="left")
        across = 4 if figure.get_figwidth() > 8 else 2
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=across)
        return figure


def of_rows(
    assessed: Assessment, marks: tuple[Bools, Bools] | None = None, is_log: bool = True
) -> Plots:
    """`marks` says which records are selected, and which checked."""
    dataset, responses = assessed.dataset, assessed.responses
    columns = dict(zip(responses, assessed.reported, strict=True))
    columns |= {
        name: dataset.numbers(name)
        for name in assessed.covariate_columns
        if dataset.holds_numbers(name)
    }
    expected = dict(zip(responses, assessed.expected, strict=True))
    marks = marks or (np.zeros_like(assessed.outlier), np.zeros_like(assessed.outlier))
    return MarkedRecords(columns, expected, is_log, assessed.outlier, *marks).plots()


def flagged_records(marked: MarkedRecords, x: str | None = None, y: str | None = None) -> Figure:
    """Each response against its prediction; or the column `y` against the column `x`."""
    pairs = [(f"predicted {name}", name) for name in marked.predictions][:MOST_PANELS]
    columns = marked.columns | {f"predicted {name}": v for name, v in marked.predictions.items()}
    if x or y:
        y = y or pairs[0][1]
        pairs = [(x or f"predicted {y}", y)]
        check_choice("y", y, marked.columns)
        check_choice("x", pairs[0][0], columns)
    figure, panels = new_panels(len(pairs), 3.6)
    for axes, (across, up) in zip(panels, pairs, strict=True):
        marked.scatter(axes, columns[across], columns[up])
        axes.set(xlabel=printable(across), ylabel=f"reported {printable(up)}")
    return marked.finish(figure, panels[0], "Records that stand out")


def scatter_matrix(marked: MarkedRecords, columns: Sequence[str] = ()) -> Figure:
    """Every pair of columns, with a box plot of each on the diagonal."""
    names = as_names("columns", columns) or list(marked.columns)[:MOST_PANELS]
    for name in names:
        check_choice("columns", name, marked.columns)
    side = max(1.9 * len(names), 6.5)
    figure = new_figure(side, side if len(names) > 1 else 2.5)
    grid = figure.subplots(len(names), len(names), sharex="col", squeeze=False)
    for (row, column), axes in np.ndenumerate(grid):
        values = marked.columns[names[column]]
        if row == column:
            _box(marked, axes, values)
        else:
            marked.scatter(axes, values, marked.columns[names[row]])
        axes.tick_params(labelsize=7.5)
        if row == len(names) - 1:
            axes.set_xlabel(printable(names[column]))
        if column == 0:
            axes.set_ylabel(printable(names[row]))
    return marked.finish(figure, grid[-1, 0], "Reported values")


def _box(marked: MarkedRecords, axes: Axes, values: Floats) -> None:
    """Quartiles and range, with the records that stand out above them."""
    standing_out = np.where(marked.outlier | marked.selected, values, np.nan)
    marked.scatter(axes, standing_out, np.full(len(values), -0.5))
    shown = values[values > 0] if axes.get_xscale() == "log" else values[~np.isnan(values)]
    axes.boxplot(
        shown,
        whis=(0, 100),
        orientation="horizontal",
        positions=[-1],
        widths=0.35,
        medianprops={"color": INK},
        manage_ticks=False,
    )
    axes.set(yticks=[], ylim=(-1.5, -0.1))
    axes.spines["left"].set_visible(False)


def new_panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    across = min(count, 3) if count != 4 else 2
    down = -(-count // across)
    figure = new_figure(max(3.3 * across, 6.8), height * down + 0.5)
    return figure, [figure.add_subplot(down, across, index + 1) for index in range(count)]
