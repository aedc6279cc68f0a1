"""Plots of a contamination fit and of a review."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.special import chdtrc, expit

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import check_choice, printable
from mismeasure.display.figures import BLUE, GREY, INK, ORANGE, RED, new_figure, plain_ticks
from mismeasure.inference.intervals import critical_value
from mismeasure.methods.editing.model import Scored
from mismeasure.methods.editing.parameters import LOG_ALPHA, LOGIT_RATE
from mismeasure.methods.editing.sample import LocalSample
from mismeasure.methods.editing.selection import Selection
from mismeasure.methods.editing.targets import LEVEL

MOST_POINTS = 4_000  # of each kind; more would only hide one another
MOST_PANELS = 6


@dataclass(frozen=True)
class Marked:
    """Records to draw: columns by name, and which records stand out."""

    columns: dict[str, Floats]
    predictions: dict[str, Floats]
    is_log: bool
    outlier: Bools
    selected: Bools

    def plots(self) -> dict[str, Callable[..., Figure]]:
        return {"records": partial(flagged_records, self), "matrix": partial(scatter_matrix, self)}

    def scatter(self, axes: Axes, x: Floats, y: Floats) -> None:
        kinds = [
            ("other", ~self.outlier & ~self.selected, GREY, ".", 14),
            ("flagged only", self.outlier & ~self.selected, ORANGE, "^", 16),
            ("selected only", ~self.outlier & self.selected, BLUE, "s", 13),
            ("flagged and selected", self.outlier & self.selected, RED, "D", 14),
        ]
        x, y = self._placed(axes, "x", x), self._placed(axes, "y", y)
        for label, mask, colour, marker, size in kinds:
            if len(rows := np.flatnonzero(mask)):
                label = (
                    label
                    if self.selected.any() and self.outlier.any()
                    else label.removesuffix(" only")
                )
                drawn = rows[:: 1 + len(rows) // MOST_POINTS]
                style: dict[str, Any] = {"color": colour, "marker": marker, "linewidths": 0}
                axes.scatter(x[drawn], y[drawn], size, label=f"{label} ({len(rows):,})", **style)

    def _placed(self, axes: Axes, direction: str, values: Floats) -> Floats:
        """On a log axis, zeros go in a margin behind a dotted line."""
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
        has_zeros = any(self._is_log(v) and (v == 0).any() for v in self.columns.values())
        figure.suptitle(
            title + " (zeros lie beyond the dotted line)" * has_zeros, x=0.01, ha="left"
        )
        figure.legend(
            *axes.get_legend_handles_labels(),
            loc="outside lower center",
            ncols=4 if figure.get_figwidth() > 8 else 2,
        )
        return figure


def of_sample(
    sample: LocalSample, selected: Bools | None = None
) -> dict[str, Callable[..., Figure]]:
    scored, recipe = sample.scored, sample.scored.model.recipe
    marked = Marked(
        dict(zip(recipe.responses, scored.predictions.reported, strict=True)) | sample.covariates(),
        dict(zip(recipe.responses, scored.predictions.expected, strict=True)),
        recipe.is_lognormal,
        scored.outlier,
        np.zeros_like(scored.outlier) if selected is None else selected,
    )
    has_distances = (scored.distance > 0).any()
    return marked.plots() | ({"qq": partial(distances, scored)} if has_distances else {})


def of_selection(selection: Selection) -> dict[str, Callable[..., Figure]]:
    records, selected = selection.records, selection.is_selected
    columns = dict(zip(records.responses, records.predictions.reported, strict=True))
    predictions = dict(zip(records.responses, records.predictions.expected, strict=True))
    return Marked(columns, predictions, True, np.zeros_like(selected), selected).plots()


def flagged_records(marked: Marked, x: str | None = None, y: str | None = None) -> Figure:
    """Each response against its prediction; or the column `y` against the column `x`."""
    pairs = [(f"predicted {name}", name) for name in marked.predictions][:MOST_PANELS]
    columns = marked.columns | {f"predicted {name}": v for name, v in marked.predictions.items()}
    if x or y:
        y = y or pairs[0][1]
        pairs = [(x or f"predicted {y}", y)]
        check_choice("y", y, marked.columns)
        check_choice("x", pairs[0][0], columns)
    figure, panels = _panels(len(pairs), 3.6)
    for axes, (across, up) in zip(panels, pairs, strict=True):
        marked.scatter(axes, columns[across], columns[up])
        axes.set(xlabel=printable(across), ylabel=f"reported {printable(up)}")
    return marked.finish(figure, panels[0], "Records that stand out")


def scatter_matrix(marked: Marked, columns: Sequence[str] = ()) -> Figure:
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
        axes.set(
            xlabel=printable(names[column]) * (row == len(names) - 1),
            ylabel=printable(names[row]) * (column == 0),
        )
    return marked.finish(figure, grid[-1, 0], "Reported values")


def _box(marked: Marked, axes: Axes, values: Floats) -> None:
    """Quartiles and range, with the records that stand out above them."""
    marked.scatter(
        axes, np.where(marked.outlier | marked.selected, values, np.nan), np.full(len(values), -0.5)
    )
    shown = values[values > 0] if axes.get_xscale() == "log" else values[~np.isnan(values)]
    line = {"color": INK}
    axes.boxplot(
        shown,
        whis=(0, 100),
        orientation="horizontal",
        positions=[-1],
        widths=0.35,
        medianprops=line,
        manage_ticks=False,
    )
    axes.set(yticks=[], ylim=(-1.5, -0.1))
    axes.spines["left"].set_visible(False)


def remaining_error(selection: Selection, domain: str | None = None) -> Figure:
    """The error left in each total against the records reviewed; by default in the worst domain."""
    targets, p = selection.targets, len(selection.targets.responses)
    at = int(np.abs(selection.error_sums.sum(axis=0)[:, :p]).max(axis=1).argmax())
    if domain is not None:
        check_choice("domain", str(domain), targets.domains)
        at = targets.domains.index(str(domain))
    is_inside = selection.records.domain[selection.order] == at
    count = int(np.count_nonzero(is_inside[: selection.count]))
    errors = np.vstack([selection.scores.errors[selection.order[is_inside]], selection.below[at]])
    left = errors[::-1].cumsum(axis=0)[::-1][: max(2 * count, 20) + 1]
    reviewed = np.unique(np.linspace(0, len(left) - 1, MOST_POINTS).astype(int))
    figure, panels = _panels(min(p, MOST_PANELS), 3.4)
    for j, axes in enumerate(panels):
        error, limit = left[reviewed, j], targets.thresholds[at, j]
        margin = critical_value(LEVEL) * np.sqrt(left[reviewed, p + j])
        if selection.records.has_variances:
            axes.fill_between(
                reviewed,
                error - margin,
                error + margin,
                color=BLUE,
                alpha=0.2,
                lw=0,
                label="95% interval",
            )
        axes.plot(reviewed, error, color=BLUE, label="expected error")
        axes.hlines([-limit, limit], 0, reviewed[-1], RED, "dashed", label="threshold", lw=1)
        axes.axvline(count, color=INK, lw=1, label=f"selected ({count:,})")
        reach = 1.1 * max(
            4 * limit, abs(left[count, j]) + critical_value(LEVEL) * left[count, p + j] ** 0.5
        )
        axes.set(
            title=printable(targets.responses[j]), xlabel="records reviewed", ylim=(-reach, reach)
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    where = f" of {printable(targets.domains[at])}" if targets.domains else ""
    figure.suptitle(f"Error left in the totals{where}", x=0.01, ha="left")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def distances(scored: Scored) -> Figure:
    """Squared Mahalanobis distances against their quantiles, (1 − w)χ²(d) + wχ²(d/α)."""
    at, distance = scored.model.main, scored.distance
    seen = scored.modelled.sum(axis=0)
    rows = np.flatnonzero((seen > 0) & (distance > 0))
    rows = rows[np.argsort(-distance[rows])]
    # The far tail is the point of the plot, so places are spaced geometrically from the top.
    places = np.unique(np.geomspace(1, len(rows), MOST_POINTS).astype(int))
    shares = np.bincount(seen[rows]) / len(rows)
    grid = np.geomspace(1e-8, 200 * (1 + at.inflation), 3_000)
    beyond = sum(
        share * ((1 - at.rate) * chdtrc(df, grid) + at.rate * chdtrc(df, grid / (1 + at.inflation)))
        for df, share in enumerate(shares[1:], 1)
    )
    expected, drawn = (
        np.interp(-(places - 0.5) / len(rows), -np.asarray(beyond), grid),
        rows[places - 1],
    )
    figure = new_figure(5.6, 4.6)
    axes = figure.subplots()
    axes.plot(expected[[0, -1]], expected[[0, -1]], color=INK, lw=0.8)
    marked = Marked({}, {}, True, scored.outlier[drawn], np.zeros(len(drawn), bool))
    marked.scatter(axes, expected, distance[drawn])
    axes.set(xlabel="squared distance expected under the model", ylabel="squared distance observed")
    axes.set(xlim=(0.05, None), ylim=(0.05, None), title="Points follow the line if the model fits")
    axes.legend(axes.collections, ["other", "flagged"][: len(axes.collections)], loc="upper left")
    return figure


def search_path(loglik: Sequence[float], trace: Floats) -> Figure:
    figure, panels = _panels(3, 2.8)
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


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    across = min(count, 3) if count != 4 else 2
    down = -(-count // across)
    figure = new_figure(max(3.3 * across, 6.8), height * down + 0.5)
    return figure, [figure.add_subplot(down, across, at + 1) for at in range(count)]
