"""Reading what was checked: a worksheet, or any table of identifiers and true values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import representatives
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, NoRowsError, counted, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.io.file import File
from mismeasure.methods.editing.core.transform import LARGEST_VALUE
from mismeasure.methods.editing.review.cycle.layout import LIST_STAGE, AuditStamp, WorksheetLayout
from mismeasure.methods.editing.review.names import (
    ROW,
    RecordNames,
    as_a_spreadsheet_keeps,
    is_blank,
    keys_of,
    shown_key,
)
from mismeasure.methods.editing.review.records import CheckedRecords, ReviewRecords

CONFIRMING = frozenset(["x", "1", "y", "yes", "true", "ok", "confirmed", "✓", "✔"])
NOT_CONFIRMING = frozenset(["", "0", "n", "no", "false"])


@dataclass(frozen=True)
class CheckedLines:
    """The lines of one table that name a record."""

    title: str  # of the table, for messages
    dataset: Dataset
    rows: Ints  # each line's record
    truth: Floats  # (p, lines), with the report where a cell was left empty
    is_check: Bools
    stamps: Sequence[AuditStamp | None]
    is_audited: Bools  # by its own stage, or by that of the other lines

    def findings(self, checked: CheckedRecords) -> Iterator[Finding]:
        yield from self.dataset.findings
        if count := len(np.setdiff1d(self.rows, checked.rows)):
            yield Finding(
                "not_checked",
                f"In {self.title}, {counted(count, 'record')} with neither a true value nor a "
                "confirmation did not count as checked.",
            )


def read_checks(checked: Any, records: ReviewRecords) -> Iterator[CheckedLines]:
    """From a frame, a file, or a list of them."""
    for table in checked if isinstance(checked, list | tuple) else [checked]:
        path = table.path if isinstance(table, File) else table
        title = quoted(path, 200) if isinstance(path, str | PathLike) else "the checks"
        try:
            yield _read(table, title, records)
        except NoRowsError:
            continue
        except InputError as error:
            raise InputError(f"In {title}: {error}") from error


def _read(table: Data, title: str, records: ReviewRecords) -> CheckedLines:
    assessed = records.assessed
    layout = WorksheetLayout(assessed.responses, records.names.ids)
    dataset = Dataset.open(table, [*layout.ids, *layout.responses], everything=True)
    is_worksheet = all(name in dataset.header for name in [layout.stage, *layout.reported])
    if is_worksheet:
        Dataset.open(dataset, layout.reported)  # these show which decimal mark the file has
    keys = _keys(dataset, layout, has_index=isinstance(table, pd.DataFrame) and not is_worksheet)
    typed = np.stack([dataset.numbers(name) for name in layout.responses])
    dataset.refuse(np.asarray((abs(typed) > LARGEST_VALUE).any(axis=0)), "A value is beyond 1e100")
    is_check = np.asarray(~np.isnan(typed).all(axis=0))
    if layout.confirmed in dataset.header and (
        is_worksheet or layout.confirmed not in assessed.dataset.header
    ):
        is_check |= _is_confirmed(dataset, layout.confirmed)
    is_named = np.array([not is_blank(key) for key in keys])
    dataset.refuse(is_check & ~is_named, "The identifier is missing")
    dataset, typed = dataset.take(is_named), typed[:, is_named]
    rows = _records_named(keys[is_named], dataset, records.names, is_worksheet)
    reported = assessed.reported[:, rows]
    truth = np.where(np.isnan(typed), reported, typed)
    stages = [""] * len(rows)
    if is_worksheet:
        _refuse_other_reports(dataset, layout, reported, typed)
        stages = [stage.casefold() for stage in keys_of([dataset.raw(layout.stage)])]
    stamps = list(map(AuditStamp.read, stages))
    is_stamped, is_listed = np.array(list(map(bool, stamps)), bool), np.equal(stages, LIST_STAGE)
    is_altered = ~is_stamped & ~is_listed & np.not_equal(stages, "")
    dataset.refuse(is_altered, f"{quoted(layout.stage)} was changed", "write it as it was")
    is_audited = is_stamped | (is_stamped.any() and not is_listed.any())
    return CheckedLines(title, dataset, rows, truth, is_check[is_named], stamps, is_audited)


def _keys(dataset: Dataset, layout: WorksheetLayout, has_index: bool) -> "pd.Index[Any]":
    if not layout.ids and has_index:
        return RecordNames(dataset, ()).keys
    if layout.identifiers[0] not in dataset.header:
        raise InputError(
            f"There is no column {quoted(ROW)} to say which records these are. Add it, or review "
            "with ids= (--id)."
        )
    return keys_of(map(dataset.raw, layout.identifiers))


def _is_confirmed(dataset: Dataset, name: str) -> Bools:
    marks = keys_of([dataset.raw(name)]).str.casefold()
    is_confirmed = marks.isin(CONFIRMING)
    if (is_unclear := ~is_confirmed & ~marks.isin(NOT_CONFIRMING)).any():
        problem = f"{quoted(name)} holds {quoted(marks[is_unclear][0])}"
        dataset.refuse(is_unclear, problem, "type x if the record is right, or leave it empty")
    return is_confirmed


def _records_named(
    keys: "pd.Index[Any]", dataset: Dataset, names: RecordNames, is_worksheet: bool
) -> Ints:
    """A worksheet's reported values will show a false match, so its 7 may stand for 007."""
    rows, matches = _matches(names.keys, keys)
    advice = "mend or delete it"
    if (is_unknown := matches == 0).any():
        loose = (index.map(as_a_spreadsheet_keeps) for index in (names.keys, keys[is_unknown]))
        near_rows, near_matches = _matches(*loose)
        if is_worksheet or all(column.dtype.kind in "fiu" for column in names.columns.values()):
            rows[is_unknown], matches[is_unknown] = near_rows, near_matches
        elif near_matches[0]:
            advice = f"the data has {names.shown(near_rows[0])}, so keep that column as text"
    if (matches == 0).any():
        key = shown_key(keys[matches == 0][0])
        dataset.refuse(matches == 0, f"No record is called {key},", advice)
    if (matches > 1).any():
        problem = f"{matches[matches > 1][0]} records are called {shown_key(keys[matches > 1][0])},"
        dataset.refuse(matches > 1, problem, "add a column that tells them apart to ids= (--id)")
    return rows


def _matches(known: "pd.Index[Any]", keys: "pd.Index[Any]") -> tuple[Ints, Ints]:
    """For each key, a position among the known and how many have that key."""
    if known.is_unique:
        rows = known.get_indexer(keys)
        return rows, (rows >= 0).astype(np.intp)
    codes, distinct = pd.factorize(known)
    own = distinct.get_indexer(keys)
    return representatives(codes)[own], np.bincount(codes)[own] * (own >= 0)


def _refuse_other_reports(
    dataset: Dataset, layout: WorksheetLayout, reported: Floats, typed: Floats
) -> None:
    """A spreadsheet may round what it shows, and the data may hold the true values by now."""
    for name, in_data, true in zip(layout.reported, reported, typed, strict=True):
        agrees = np.isclose(dataset.numbers(name), in_data, 1e-4, 0.005, equal_nan=True)
        dataset.refuse(
            ~agrees & (in_data != true),
            f"{quoted(name)} is not what the data holds",
            "type true values in the empty columns, and use the data that the worksheet came from",
        )
