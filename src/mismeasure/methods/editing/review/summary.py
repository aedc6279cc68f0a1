"""A review in sentences and tables."""

from collections.abc import Iterator, Sequence

import numpy as np

from mismeasure.data.errors import counted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Block, Facts, Table, percent
from mismeasure.display.summary import Summary
from mismeasure.methods.editing.review.cycle.audit import Audit
from mismeasure.methods.editing.review.cycle.stage import ReviewStage
from mismeasure.methods.editing.review.records import ReviewRecords
from mismeasure.methods.editing.review.state import ReviewSelection
from mismeasure.methods.editing.review.targets import ReviewTargets, total_name

SHOWN_RECORDS = 10
SHOWN_TOTALS = 24


def summarise(
    stage: ReviewStage, cutoff: float, findings: Sequence[Finding], of_fit: Summary | None
) -> Summary:
    selection, blocks = stage.selection, list[Block]()
    if count := min(selection.count, SHOWN_RECORDS):
        title = "Records to review" if count == selection.count else f"The first {count} to review"
        blocks.append(records_table(selection, title, count))
    is_batch = selection.targets.options.cutoff is not None
    if not (is_batch or (stage.audit and selection.count)):
        blocks.append(_totals_table(stage))
    assumed = ["A checked record ends up right. Missing values add no error."]
    if not stage.audit:
        if not is_batch and np.isfinite(cutoff):
            blocks.append(Facts("For early batches of the next round", {"Cutoff": f"{cutoff:.6g}"}))
        if of_fit:
            blocks, assumed = [*blocks, *of_fit.blocks], [*of_fit.assumptions, *assumed]
    outlook = _audit_answer(stage.audit) if stage.audit else _list_answer(selection, findings)
    answer = " ".join(filter(None, [_progress(selection.records), outlook]))
    return Summary("Selective editing", answer, blocks, assumed, steps=tuple(_steps(stage)))


def records_table(selection: ReviewSelection, title: str, count: int) -> Table:
    """The top of the ranking, showing only each record's suspect cell."""
    table, responses = selection.first(count), selection.targets.responses
    cell = np.arange(len(table)), table["suspect"].cat.codes.clip(0)
    shown = table.iloc[:, : len(selection.records.names.ids)].copy()
    kept = [name for name in ("domain", "p_error", "suspect") if name in table]
    shown[kept] = table[kept]
    for kind in ("reported", "predicted"):
        shown[kind] = table[[f"{kind}_{name}" for name in responses]].to_numpy()[cell]
    shown["reason"] = table["reason"]
    if count > selection.count:
        shown[["rank", "selected"]] = table[["rank", "selected"]]
    shown.index = table.index.to_flat_index().rename("row")
    note = "Values are those of the suspect cell."
    if selection.records.index[:2].tolist() == [0, 1]:
        note += " Rows count from 0."
    return Table(title, shown, note, {"p_error": "{:.2f}".format})


def _progress(records: ReviewRecords) -> str:
    if not (count := len(records.checked)):
        return ""
    changed = np.count_nonzero(records.checked.changed(records.assessed.reported).any(axis=0))
    return (
        f"{counted(count, 'record has', 'records have')} been checked, and {changed:,} corrected."
    )


def _goal(targets: ReviewTargets) -> tuple[str, str]:
    """'each total', '1%'."""
    thresholds = targets.thresholds
    within = percent(thresholds.max()) if np.ptp(thresholds) == 0 else "its threshold"
    return "the total" if thresholds.size == 1 else "each total", within


def _list_answer(selection: ReviewSelection, findings: Sequence[Finding]) -> str:
    codes, targets = {finding.code for finding in findings}, selection.targets
    if "degenerate" in codes:
        return "The model's fit is degenerate, so this ranking means nothing; see the finding."
    count, has_checks, (total, within) = (
        selection.count,
        len(selection.records.checked),
        _goal(targets),
    )
    share = percent(count / selection.size)
    task = f"Review {count:,} of {counted(selection.size, 'record')} ({share})."
    if has_checks:
        task = f"Review {count:,} more."
    if not count:
        task = "No more need a review." if has_checks else "No record needs a review."
    if targets.options.cutoff is not None:
        return f"{task} This batch promises nothing: the review of the full file decides."
    if count < selection.needed:
        task = task if count else "The budget is spent."
        return f"{task} Bringing {total} within {within} would take {selection.needed:,}."
    outlook = "is, with 95% confidence," if targets.is_cautious else "is expected to be"
    if "gaussian_preferred" in codes:
        outlook = "is, as far as these data can show errors at all,"
    start = "Once they are right, the" if count else "The"
    condition = selection.records.assessed.condition
    return f"{task} {start} error left in {total} {outlook} within {within}, {condition}."


def _audit_answer(audit: Audit) -> str:
    sample, errors = f"the audit's sample of {counted(audit.n, 'record')}", audit.errors
    if count := len(audit.pending):
        task = f"Check {sample}" if count == audit.n else f"Check {count:,} more of {sample}"
        return f"{task}. Until all are checked, it says nothing about the totals."
    targets, (total, within) = errors.targets, _goal(errors.targets)
    start = f"The audit of {counted(audit.n, 'record')} is complete"
    if errors.are_within_thresholds:
        return (
            f"{start}: with 95% confidence, {total} of the corrected data is within {within}, "
            "whatever the kind of error."
        )
    at, j = map(
        int, np.unravel_index((errors.reach / targets.thresholds).argmax(), errors.reach.shape)
    )
    return (
        f"{start}, and does not show that {total} is within {within}: at 95% confidence, "
        f"{total_name(targets.responses[j], targets.domains[at])} may be off by "
        f"{percent(errors.reach[at, j])}."
    )


def _steps(stage: ReviewStage) -> Iterator[str]:
    selection, audit = stage.selection, stage.audit
    n_checked = len(selection.records.checked)
    if selection.lazy_table:
        return
    if selection.count:
        yield "Write a worksheet (--worksheet), fill it in and enter it (--checked, or update)."
    if selection.count and audit:
        yield "Check every value of every record, and swap none for another."
        if audit.is_open_ended:
            yield "The sample then grows, if that is needed to meet the threshold."
    elif (
        selection.count > (batch := max(10, n_checked // 3)) and selection.records.assessed.n_doubts
    ):
        yield f"Work from the top, and enter about {batch:,} at a time: the list often shrinks."
    if selection.count:
        return
    if not audit:
        yield "For a bound that holds for errors of any kind, draw an audit (--audit)."
    elif not audit.errors.are_within_thresholds:
        yield "To meet the threshold, go on with this audit without a size (--audit)."
    if n_checked:
        yield "Take the corrected data and the log of its changes (--corrected, --log)."


def _totals_table(stage: ReviewStage) -> Table:
    remaining = stage.errors.table().dropna(axis=1, how="all").reset_index()
    note = (
        "before and after are the expected error as a share of the total, without and with "
        "the review."
    )
    if stage.audit:
        note = (
            "before and after are the estimated error as a share of the corrected total, when the "
            "audit began and now. lower and upper bound after with 95% confidence."
        )
    elif "lower" in remaining:
        note += " lower and upper are the model's own 95% limits, and hold no further than it does."
    if len(remaining) > SHOWN_TOTALS:
        note = f"The {SHOWN_TOTALS} worst of {len(remaining):,}. {note}"
        remaining = remaining.loc[remaining["before"].abs().nlargest(SHOWN_TOTALS).index]
    signed = dict.fromkeys(["before", "after", "lower", "upper"], lambda v: f"{100 * v:+z,.2f}%")
    return Table("Error in the totals", remaining, note, signed | {"threshold": percent})
