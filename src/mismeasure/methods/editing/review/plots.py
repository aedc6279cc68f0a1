"""The error that is left in the totals, against the number of records checked."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.errors import check_choice, printable
from mismeasure.display.figures import BLUE, GREEN, INK, RED
from mismeasure.methods.editing.core import plots
from mismeasure.methods.editing.review.cycle.stage import ReviewStage
from mismeasure.methods.editing.review.domains import EVERYONE
from mismeasure.methods.editing.review.ranking import ERROR
from mismeasure.methods.editing.review.records import ReviewRecords
from mismeasure.methods.editing.review.state import ReviewSelection, TotalErrors

MOST_STEPS = 150


class ErrorPath(NamedTuple):
    """In one domain. Errors and margins are (steps, p), in the responses' own units."""

    counts: Ints
    errors: Floats
    margins: Floats
    reached: int  # the step at which the review stops


def remaining_error(stage: ReviewStage, domain: str | tuple[str, str] | None = None) -> Figure:
    """By default for the overall totals, or else in the worst domain."""
    audit, listed = stage.audit, stage.listed
    is_audited = audit is not None and audit.n > 0 and not len(audit.pending)
    errors = stage.errors if is_audited else listed.errors
    targets, shown = errors.targets, _position(domain, errors)
    path = _audit_path(stage, shown) if is_audited else _list_path(listed, shown)
    past = _checks_so_far(stage, shown)
    counts, stop = len(past) + path.counts, len(past) + path.counts[path.reached]
    figure, panels = plots.new_panels(min(len(targets.responses), plots.MOST_PANELS), 3.4)
    for j, axes in enumerate(panels):
        inverse, limit = targets.inverse_totals[shown, j], targets.thresholds[shown, j]
        error, margin = path.errors[:, j] * inverse, path.margins[:, j] * abs(inverse)
        label = "error, by the audit" if is_audited else "expected error"
        axes.plot(counts, error, color=BLUE, label=label)
        if not np.isnan(margin).all():
            label = "95% limits" if is_audited else "the model's 95% limits"
            axes.fill_between(
                counts, error - margin, error + margin, color=BLUE, alpha=0.2, lw=0, label=label
            )
        if len(past):
            earlier = errors.before[shown, j] + np.append(past[::-1, j].cumsum()[::-1], 0)
            axes.plot(
                earlier * inverse, color=GREEN, drawstyle="steps-post", label="as checks found it"
            )
        axes.hlines([-limit, limit], 0, counts[-1], RED, "dashed", label="threshold", lw=1)
        end = "checked" if is_audited or not listed.count else "end of the list"
        axes.axvline(stop, color=INK, lw=1, label=f"{end} ({stop:,})")
        reach = 1.1 * max(4 * limit, abs(error[path.reached]) + np.nan_to_num(margin[path.reached]))
        axes.set(
            title=printable(targets.responses[j]), xlabel="records checked", ylim=(-reach, reach)
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    own = targets.domains[shown]
    where = f" of {printable(' '.join(own))}" if own and own[0] != EVERYONE else ""
    figure.suptitle(f"Error left in the totals{where}", x=0.01, ha="left")
    across = 5 if figure.get_figwidth() > 8 else 3
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=across)
    return figure


def _position(domain: str | tuple[str, str] | None, errors: TotalErrors) -> int:
    labels = errors.targets.domains
    if domain is None:
        relative = abs(errors.before * errors.targets.inverse_totals)
        return int(relative.max(axis=1).argmax()) if len(labels[0]) == 1 else 0
    if isinstance(domain, tuple):
        name, names = ":".join(map(str, domain)), list(map(":".join, labels))
    else:
        name, names = str(domain), [label[-1] for label in labels if label]
    check_choice("domain", name, names)
    return names.index(name)


def _is_inside(records: ReviewRecords, rows: Ints, domain: int) -> Bools:
    return np.asarray((records.domains.codes[:, rows] == domain).any(axis=0))


def _checks_so_far(stage: ReviewStage, domain: int) -> Floats:
    """(checks, p): the errors found before any audit, in the order of the first ranking."""
    records = stage.listed.records
    rows, truth = records.checked.rows, records.checked.truth
    found = np.nan_to_num(records.assessed.reported[:, rows] - truth) * records.weights[rows]
    order = np.argsort(-stage.first.scores.score[rows], kind="stable")
    return np.asarray(found.T[order[_is_inside(records, rows[order], domain)]])


def _steps(last: int, reached: int) -> Ints:
    return np.union1d(np.linspace(0, last, MOST_STEPS).astype(np.intp), [reached])


def _list_path(listed: ReviewSelection, domain: int) -> ErrorPath:
    records = listed.records
    is_inside = _is_inside(records, listed.head, domain)
    rows, count = listed.head[is_inside], int(np.count_nonzero(is_inside[: listed.count]))
    counts = _steps(min(max(2 * count, len(records.checked) // 3, 20), len(rows)), count)
    parts = np.array([records.sums(part)[domain] for part in np.split(rows, counts[1:])])
    left = listed.below[domain] + parts[::-1].cumsum(axis=0)[::-1]
    return ErrorPath(
        counts, left[:, ERROR], listed.margin(left, domain), int(counts.searchsorted(count))
    )


def _audit_path(stage: ReviewStage, domain: int) -> ErrorPath:
    """Samples are nested, so a finished audit holds every smaller one."""
    audit, records = stage.audit, stage.selection.records
    assert audit is not None
    sizes = _steps(audit.n, audit.n)
    steps = [audit.sample.errors(records, audit.errors.targets, n) for n in sizes]
    counts = np.r_[0, _is_inside(records, audit.sample.rows[: audit.n], domain).cumsum()][sizes]
    errors, margins = np.array(
        [(step.after[domain], step.margin[domain]) for step in steps]
    ).swapaxes(0, 1)
    return ErrorPath(counts, errors, margins, len(sizes) - 1)
