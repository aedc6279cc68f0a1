"""The input with what the checks found, and a log of each change. No prediction ever enters."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import label_of
from mismeasure.data.io.output import AnyPath
from mismeasure.data.io.source import TEXT
from mismeasure.data.io.writing import DELIMITERS_OF, check_table_format, write_table
from mismeasure.methods.editing.review.records import ReviewRecords


def change_log(records: ReviewRecords) -> pd.DataFrame:
    assessed, checked = records.assessed, records.checked
    at, j = np.nonzero(checked.changed(assessed.reported).T)
    rows = checked.rows[at]
    columns = {
        "row": records.index.to_flat_index()[rows],
        "column": pd.Index(assessed.responses)[j],
        "old": assessed.reported[j, rows],
        "new": checked.truth[j, at],
        "reason": pd.Index(["checked"] * len(rows), dtype=TEXT),
    }
    return pd.DataFrame(columns)


def corrected_table(records: ReviewRecords, as_text: bool = False) -> pd.DataFrame:
    """`as_text` leaves the cells of a text file as they were written."""
    assessed, checked, dataset = records.assessed, records.checked, records.assessed.dataset
    table = dataset.source.table() if as_text else dataset.table()
    changes = zip(
        assessed.responses, checked.changed(assessed.reported), checked.truth, strict=True
    )
    for name, is_changed, truth in changes:
        if is_changed.any():
            at, rows = dataset.header.position(name), checked.rows[is_changed]
            table.isetitem(
                at,
                _with_values(table.iloc[:, at], rows, truth[is_changed], dataset.dialect.decimal),
            )
    return table


def write_corrected(
    records: ReviewRecords, path: AnyPath, inputs: Iterable[AnyPath | None]
) -> None:
    dataset = records.assessed.dataset
    as_text = dataset.source.delimiter is not None and check_table_format(path) in DELIMITERS_OF
    dialect = replace(dataset.dialect, is_verbatim=as_text)
    write_table(corrected_table(records, as_text), path, inputs, dialect)


def _with_values(column: "pd.Series[Any]", rows: Ints, values: Floats, decimal: str) -> Any:
    """In the column's own type, if that can hold them exactly."""
    new: Any = values
    if infer_dtype(column) == "string":
        new = [label_of(value).replace(".", decimal) for value in values.tolist()]
    elif column.dtype.kind not in "fiu":
        column = column.astype(object)
    else:
        stored: Any = column.dtype
        with np.errstate(all="ignore"):
            fits = (values.astype(getattr(stored, "numpy_dtype", stored)) == values).all()
        column = column if fits else column.astype("float64")
        new = pd.Series(values).astype(column.dtype).array
    changed = column.array.copy()
    changed[rows] = new
    return pd.Series(changed, column.index, column.dtype)
