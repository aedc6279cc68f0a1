"""Writing a table as CSV, Excel or Parquet, with exact numbers and with text kept as text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from mismeasure.data.arrays import Cells
from mismeasure.data.errors import check_choice, quoted
from mismeasure.data.io.extras import import_extra
from mismeasure.data.io.output import AnyPath, whole_file
from mismeasure.data.io.workbook import SheetForm, write_workbook

# By ending, the delimiters that a text file may have, the usual one first.
DELIMITERS_OF = {".csv": ",;|	", ".tsv": "	", ".txt": "	;|"}
_EXTRA_OF = {".xlsx": "xlsxwriter", ".parquet": "pyarrow"}
CELLS_AT_ONCE = 10_000

# A spreadsheet runs a cell that starts like this as a formula, unless it is a number.
_FORMULA = re.compile(r"(?=\s*[=+\-@]|[\t\r])(?![-+]?[\d.,]+\Z)")
_SPECIAL = '",;|\t\r\n=+-@'


@dataclass(frozen=True)
class TextDialect:
    delimiter: str = ","
    decimal: str = "."
    is_verbatim: bool = False  # whether the cells come from a text file, and go back as they were


def check_table_format(path: AnyPath) -> str:
    """The path's ending, if a table can be written in that format."""
    suffix = Path(path).suffix.lower()
    check_choice(f"The ending of {quoted(path, 200)}", suffix, [*DELIMITERS_OF, *_EXTRA_OF])
    if suffix in _EXTRA_OF:
        import_extra(_EXTRA_OF[suffix])
    return suffix


def write_table(
    frame: pd.DataFrame,
    path: AnyPath,
    inputs: Iterable[AnyPath | None] = (),
    dialect: TextDialect | None = None,
    form: SheetForm | None = None,
) -> None:
    """Write a frame, without its index, in the format that the path's ending names."""
    suffix, dialect = check_table_format(path), dialect or TextDialect()
    with whole_file(path, inputs) as scratch:
        if suffix == ".xlsx":
            write_workbook(frame, scratch, form or SheetForm())
        elif suffix == ".parquet":
            _write_parquet(frame, scratch)
        else:
            if dialect.delimiter not in DELIMITERS_OF[suffix]:
                dialect = replace(dialect, delimiter=DELIMITERS_OF[suffix][0])
            with scratch.open("wb") as file:
                file.writelines(text.encode(errors="replace") for text in as_csv(frame, dialect))


def as_csv(frame: pd.DataFrame, dialect: TextDialect | None = None) -> Iterator[str]:
    """Blocks of lines, without the time that `to_csv` takes to spell floats."""
    dialect = dialect or TextDialect()
    names, delimiter = _escaped(list(map(str, frame.columns)), dialect), dialect.delimiter
    columns, labels = zip(*(_coded(column, dialect) for _, column in frame.items()), strict=True)
    # Excel needs a byte-order mark to see UTF-8, but other readers are better off without one.
    is_ascii = all(map(str.isascii, chain(names, *labels)))
    yield ("" if is_ascii else "\ufeff") + delimiter.join(names) + "\n"
    step = 100 + CELLS_AT_ONCE // len(columns)
    for start in range(0, len(frame), step):
        parts = (column[start : start + step] for column in columns)
        cells = (
            text[part].tolist() if len(text) else _spelt(part, dialect)
            for part, text in zip(parts, labels, strict=True)
        )
        yield "\n".join(map(delimiter.join, zip(*cells, strict=True))) + "\n"


def _coded(column: "pd.Series[Any]", dialect: TextDialect) -> tuple[NDArray[Any], Cells]:
    """A column's numbers and no labels; or its positions among labels that are ready to write."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return column.to_numpy(), np.empty(0, object)
    # Identifiers are all different, and looking for repeats among them is slow.
    if infer_dtype(column) == "string":
        codes, labels = np.arange(len(column)), column.to_numpy(object, na_value="").tolist()
    else:
        codes, values = pd.factorize(column)
        labels = [*map(str, values.tolist()), ""]
    return codes, np.array(_escaped(labels, dialect), object)


def _escaped(cells: list[str], dialect: TextDialect) -> list[str]:
    if not any(map("".join(cells).__contains__, _SPECIAL)):
        return cells
    if not dialect.is_verbatim:
        cells = ["'" + cell if _FORMULA.match(cell) else cell for cell in cells]
    # A spreadsheet may split at another delimiter than ours, and start a formula there.
    splitting = dialect.delimiter if dialect.is_verbatim else f",;\t{dialect.delimiter}"
    needs_quotes = re.compile(f'["\r\n{splitting}]').search
    return ['"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells]


def _spelt(values: NDArray[Any], dialect: TextDialect) -> list[str]:
    """Numbers in the fewest digits that read back exactly, and NaN as an empty cell."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    cells = text[1:-1].replace(b"null", b"").decode().split(",")
    if dialect.decimal not in (".", dialect.delimiter):
        cells = [cell.replace(".", dialect.decimal) for cell in cells]
    for at in np.flatnonzero(np.isinf(values)):
        cells[at] = str(values[at])
    return cells


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    # A spreadsheet's column may mix numbers and text, which Parquet cannot.
    mixed = {name: "str" for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)}
    frame.astype(mixed).to_parquet(path, index=False)
