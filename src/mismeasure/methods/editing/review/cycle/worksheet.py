"""The clerk's worksheet: the records to check, with empty cells for what is found."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, listing, quoted
from mismeasure.data.io.output import AnyPath, check_target
from mismeasure.data.io.workbook import SheetForm
from mismeasure.data.io.writing import write_table
from mismeasure.data.names import fold
from mismeasure.methods.editing.review.cycle.audit import Audit
from mismeasure.methods.editing.review.cycle.layout import LIST_STAGE, AuditStamp, WorksheetLayout
from mismeasure.methods.editing.review.names import RecordNames, is_blank, keys_of
from mismeasure.methods.editing.review.state import ReviewSelection

DRAWN = "drawn at random for the audit"


def write_worksheet(selection: ReviewSelection, audit: Audit | None, path: AnyPath) -> None:
    records, rows = selection.records, selection.chosen
    assessed, dataset = records.assessed, records.assessed.dataset
    layout = WorksheetLayout(assessed.responses, records.names.ids)
    _refuse_unnamed(records.names, rows)
    refuse_filled_in(check_target(path, [dataset.source.path]), layout)

    table = selection.first(selection.count)
    named = zip(layout.identifiers, records.names.columns.values(), strict=True)
    columns: dict[str, Any] = {name: _as_shown(column.iloc[rows]) for name, column in named}
    ours: dict[str, Any] = {}
    for j, name in enumerate(assessed.responses):
        reported = assessed.reported[j, rows]
        ours[layout.reported[j]] = _as_shown(pd.Series(reported))
        ours[layout.own(f"expected_{name}")] = _as_shown(
            pd.Series(_rounded(assessed.expected[j, rows], reported))
        )
    suspect, reason = table["suspect"].array, table["reason"].to_numpy(object)
    marked = table["suspect"].cat.codes.to_numpy()
    stage = LIST_STAGE
    if audit:
        stage = str(AuditStamp(audit.sample.seed, audit.n, audit.is_open_ended, audit.n_before))
        is_plain = ~assessed.outlier[rows]
        reason, marked = np.where(is_plain, DRAWN, reason), np.where(is_plain, -1, marked)
        suspect = pd.Categorical.from_codes(marked, pd.Index(assessed.responses))
    ours |= {layout.own("suspect"): suspect, layout.own("reason"): reason}
    ours |= dict.fromkeys([*layout.responses, layout.confirmed], np.full(len(rows), np.nan))
    ours[layout.stage] = np.full(len(rows), stage, object)
    taken = set(map(fold, ours))
    for name in assessed.covariate_columns:
        if name not in layout.ids:
            values = dataset.typed(name)
            columns[f"{name}_" if fold(name) in taken else name] = _as_shown(
                pd.Series(values).iloc[rows]
            )

    prompts = {
        name: f"The true {name}. Leave it empty if the reported value is right."
        for name in layout.responses
    }
    form = SheetForm(
        marked={name: marked == j for j, name in enumerate(layout.reported)},
        prompts=prompts | {layout.confirmed: "Type x if the record is right as it stands."},
    )
    write_table(pd.DataFrame(columns | ours), path, [dataset.source.path], dataset.dialect, form)


def _rounded(expected: Floats, reported: Floats) -> Floats:
    """To four digits, since more would claim what no model knows; and whole if the reports are."""
    rounded = np.array([float(f"{value:.4g}") for value in expected])
    return rounded if np.nan_to_num(reported % 1).any() else rounded.round()


def _as_shown(column: "pd.Series[Any]") -> Any:
    """Whole numbers without their .0."""
    if (
        column.dtype.kind == "f"
        and ((column % 1 == 0) & (column.abs() < 1e15) | column.isna()).all()
    ):
        column = column.astype("Int64")
    return column.array


def _refuse_unnamed(names: RecordNames, rows: Ints) -> None:
    """What is typed for these could not be entered again."""
    is_listed = np.zeros(len(names.keys), bool)
    is_listed[rows] = True
    is_unnamed = names.keys.duplicated(keep=False)
    is_unnamed[rows] |= np.array(list(map(is_blank, names.keys[rows])), bool)
    names.dataset.refuse(
        is_listed & is_unnamed,
        f"{listing(map(quoted, names.columns))} does not tell the records apart",
        "give columns that do with ids= (--id)",
    )


def refuse_filled_in(path: Path, layout: WorksheetLayout) -> None:
    """A clerk's work is never written over."""
    entries = [*layout.responses, layout.confirmed]
    try:
        sheet = Dataset.open(path, [*entries, layout.stage])
    except InputError:
        return
    if any(keys_of([sheet.raw(name)]).str.len().any() for name in entries):
        raise InputError(
            f"{quoted(path, 200)} is a worksheet that has been filled in; choose another name."
        )
