"""Plots of a review."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mismeasure.data.errors import check_choice, printable
from mismeasure.display.figures import BLUE, INK, RED
from mismeasure.inference.intervals import critical_value
from mismeasure.methods.editing.core import plots
from mismeasure.methods.editing.review.state import ReviewSelection
from mismeasure.methods.editing.review.targets import LEVEL
from mismeasure.results.result import Plots


def of_selection(selection: ReviewSelection) -> Plots:
    records, selected = selection.records, selection.is_selected
    reported = dict(zip(records.responses, records.predictions.reported, strict=True))
    expected = dict(zip(records.responses, records.predictions.expected, strict=True))
    return plots.MarkedRecords(reported, expected, True, np.zeros_like(selected), selected).plots()


def remaining_error(selection: ReviewSelection, domain: str | None = None) -> Figure:
    """The error left in each total against the records reviewed; by default in the worst domain."""
    targets, p = selection.targets, len(selection.targets.responses)
    shown = int(np.abs(selection.error_sums.sum(axis=0)[:, :p]).max(axis=1).argmax())
    if domain is not None:
        check_choice("domain", str(domain), targets.domains)
        shown = targets.domains.index(str(domain))
    is_inside = selection.records.domain[selection.order] == shown
    count = int(np.count_nonzero(is_inside[: selection.count]))
    ranked = selection.scores.errors[selection.order[is_inside]]
    errors = np.vstack([ranked, selection.below[shown]])
    left = errors[::-1].cumsum(axis=0)[::-1][: max(2 * count, 20) + 1]
    margins = critical_value(LEVEL) * np.sqrt(left[:, p:])
    reviewed = np.unique(np.linspace(0, len(left) - 1, plots.MOST_POINTS).astype(int))
    figure, panels = plots.new_panels(min(p, plots.MOST_PANELS), 3.4)
    for j, axes in enumerate(panels):
        error, limit = left[reviewed, j], targets.thresholds[shown, j]
        if selection.records.has_variances:
            band = error - margins[reviewed, j], error + margins[reviewed, j]
            axes.fill_between(reviewed, *band, color=BLUE, alpha=0.2, lw=0, label="95% interval")
        axes.plot(reviewed, error, color=BLUE, label="expected error")
        axes.hlines([-limit, limit], 0, reviewed[-1], RED, "dashed", label="threshold", lw=1)
        axes.axvline(count, color=INK, lw=1, label=f"selected ({count:,})")
        reach = 1.1 * max(4 * limit, abs(left[count, j]) + margins[count, j])
        title = printable(targets.responses[j])
        axes.set(title=title, xlabel="records reviewed", ylim=(-reach, reach))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    where = f" of {printable(targets.domains[shown])}" if targets.domains else ""
    figure.suptitle(f"Error left in the totals{where}", x=0.01, ha="left")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
