"""A review in sentences and tables."""

from collections.abc import Sequence

import numpy as np

from mismeasure.data.errors import counted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Block, Table, percent
from mismeasure.display.summary import Summary
from mismeasure.methods.editing.review.state import ReviewSelection

SHOWN_RECORDS = 10
SHOWN_TOTALS = 24


def summarise(
    selection: ReviewSelection, findings: Sequence[Finding], of_fit: Summary | None
) -> Summary:
    blocks: list[Block] = [_totals_table(selection)]
    if count := min(selection.count, SHOWN_RECORDS):
        title = "Records to review" if count == selection.count else f"The first {count} to review"
        blocks.insert(0, records_table(selection, title, count))
    assumed = ["A reviewed record ends up right. Missing values add no error."]
    if of_fit:
        blocks, assumed = [*blocks, *of_fit.blocks], [*of_fit.assumptions, *assumed]
    return Summary("Selective editing", _answer(selection, findings), blocks, assumed)


def records_table(selection: ReviewSelection, title: str, count: int) -> Table:
    """The top of the ranking, showing only each record's suspect cell."""
    table, responses = selection.first(count), selection.targets.responses
    cell = np.arange(len(table)), table["suspect"].cat.codes.clip(0)
    shown = table.iloc[:, : selection.records.ids.shape[1]].copy()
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


def _answer(selection: ReviewSelection, findings: Sequence[Finding]) -> str:
    codes, thresholds = {finding.code for finding in findings}, selection.targets.thresholds
    if "degenerate" in codes:
        return "The model's fit is degenerate, so this ranking means nothing; see the finding."
    within = percent(thresholds.max()) if np.ptp(thresholds) == 0 else "its threshold"
    outlook = "is, with 95% confidence," if selection.targets.is_cautious else "is expected to be"
    if "gaussian_preferred" in codes:
        outlook = "is, as far as these data can show errors at all,"
    total = "the total" if thresholds.size == 1 else "each total"
    if not selection.count and not selection.needed:
        return f"No record needs a review: the error in {total} {outlook} within {within}."
    share = percent(selection.count / selection.size)
    answer = f"Review {selection.count:,} of {counted(selection.size, 'record')} ({share})."
    if selection.count < selection.needed:
        return f"{answer} Bringing {total} within {within} would take {selection.needed:,}."
    return f"{answer} Once they are right, the error left in {total} {outlook} within {within}."


def _totals_table(selection: ReviewSelection) -> Table:
    remaining = selection.remaining().dropna(axis=1, how="all").reset_index()
    limits = "; lower and upper bound after with 95% confidence" if "lower" in remaining else ""
    note = (
        "before and after are the expected error as a share of the total, without and with "
        f"the review{limits}."
    )
    if len(remaining) > SHOWN_TOTALS:
        note = f"The {SHOWN_TOTALS} worst of {len(remaining):,}. {note}"
        remaining = remaining.loc[remaining["before"].abs().nlargest(SHOWN_TOTALS).index]
    signed = dict.fromkeys(["before", "after", "lower", "upper"], lambda v: f"{100 * v:+z,.2f}%")
    return Table("Error in the totals", remaining, note, signed | {"threshold": percent})
