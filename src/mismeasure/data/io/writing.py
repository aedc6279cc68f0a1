"""Writing a table as CSV, Excel or Parquet, with exact numbers and with text kept as text."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import orjson
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from mismeasure.data.arrays import Cells
from mismeasure.data.errors import check_choice, check_limit, quoted
from mismeasure.data.io.extras import import_extra
from mismeasure.data.io.output import AnyPath, whole_file

MAX_EXCEL_ROWS, MAX_EXCEL_COLUMNS, MAX_EXCEL_CHARACTERS = 1_048_575, 16_384, 32_766
CELLS_AT_ONCE = 10_000

# A spreadsheet runs a cell that starts like this as a formula, unless it is a number.
_FORMULA = re.compile(r"(?=\s*[=+\-@]|[\t\r])(?![-+]?[\d.,]+\Z)")
_QUOTED = re.compile(r'[",;\t\r\n]')
_SPECIAL = '",;\t\r\n=+-@'


def check_table_format(path: AnyPath) -> str:
    """The path's ending, if a table can be written in that format."""
    suffix = Path(path).suffix.lower()
    check_choice(f"The ending of {quoted(path, 200)}", suffix, _WRITERS)
    if extra := {".xlsx": "xlsxwriter", ".parquet": "pyarrow"}.get(suffix):
        import_extra(extra)
    return suffix


def write_table(frame: pd.DataFrame, path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> None:
    """Write a frame, without its index, in the format that the path's ending names."""
    write = _WRITERS[check_table_format(path)]
    with whole_file(path, inputs) as scratch:
        write(frame, scratch)


def _write_delimited(delimiter: str, frame: pd.DataFrame, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(text.encode(errors="replace") for text in as_csv(frame, delimiter))


def as_csv(frame: pd.DataFrame, delimiter: str = ",") -> Iterator[str]:
    """Blocks of lines, without the time that `to_csv` takes to spell floats."""
    names = _escaped(list(map(str, frame.columns)))
    columns, labels = zip(*(_coded(column) for _, column in frame.items()), strict=True)
    # Excel needs a byte-order mark to see UTF-8, but other readers are better off without one.
    is_ascii = all(map(str.isascii, chain(names, *labels)))
    yield ("" if is_ascii else "\ufeff") + delimiter.join(names) + "\n"
    step = 100 + CELLS_AT_ONCE // len(columns)
    for start in range(0, len(frame), step):
        parts = (column[start : start + step] for column in columns)
        cells = (
            text[part].tolist() if len(text) else _spelt(part)
            for part, text in zip(parts, labels, strict=True)
        )
        yield "\n".join(map(delimiter.join, zip(*cells, strict=True))) + "\n"


def _coded(column: "pd.Series[Any]") -> tuple[NDArray[Any], Cells]:
    """A column's numbers and no labels; or its positions among labels that are ready to write."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return column.to_numpy(), np.empty(0, object)
    # Identifiers are all different, and looking for repeats among them is slow.
    if infer_dtype(column) == "string":
        codes, labels = np.arange(len(column)), column.to_numpy(object, na_value="").tolist()
    else:
        codes, values = pd.factorize(column)
        labels = [*map(str, values.tolist()), ""]
    return codes, np.array(_escaped(labels), object)


def _escaped(cells: list[str]) -> list[str]:
    if not any(map("".join(cells).__contains__, _SPECIAL)):
        return cells
    inert = ("'" + cell if _FORMULA.match(cell) else cell for cell in cells)
    return ['"' + cell.replace('"', '""') + '"' if _QUOTED.search(cell) else cell for cell in inert]


def _spelt(values: NDArray[Any]) -> list[str]:
    """Numbers in the fewest digits that read back exactly, and NaN as an empty cell."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    cells = text[1:-1].replace(b"null", b"").decode().split(",")
    for at in np.flatnonzero(np.isinf(values)):
        cells[at] = str(values[at])
    return cells


def _write_excel(frame: pd.DataFrame, path: Path) -> None:
    advice = "; write .csv or .parquet"
    check_limit("rows for an Excel sheet", len(frame), MAX_EXCEL_ROWS, advice)
    check_limit("columns for an Excel sheet", frame.shape[1], MAX_EXCEL_COLUMNS, advice)
    library = import_extra("xlsxwriter")
    with TemporaryDirectory() as parts:
        book = library.Workbook(path, {"constant_memory": True, "tmpdir": parts})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(frame), frame.shape[1] - 1)
        bold = book.add_format({"bold": True})
        for at, name in enumerate(map(str, frame.columns)):
            sheet.set_column(at, at, min(max(len(name) + 4, 12), 40))
            sheet.write_string(0, at, _excel_text(name), bold)
        for row, cells in enumerate(frame.itertuples(index=False, name=None), 1):
            for at, cell in enumerate(cells):
                _write_excel_cell(sheet, row, at, cell)
        try:
            book.close()
        except library.exceptions.XlsxFileError as error:
            raise OSError(str(error)) from error


def _write_excel_cell(sheet: Any, row: int, column: int, cell: Any) -> None:
    """By type, since the library's own `write` would make formulas and links of text."""
    if isinstance(cell, bool | np.bool_):
        sheet.write_boolean(row, column, bool(cell))
    # Excel keeps 15 digits, which would change a long identifier.
    elif (isinstance(cell, float | np.floating) and isfinite(cell)) or (
        isinstance(cell, int | np.integer) and abs(int(cell)) < 10**15
    ):
        sheet.write_number(row, column, cell)
    elif not pd.isna(cell):
        sheet.write_string(row, column, _excel_text(str(cell)))


def _excel_text(text: str) -> str:
    check_limit("characters for an Excel cell", len(text), MAX_EXCEL_CHARACTERS)
    # The library would copy text between these tags into the sheet as markup.
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    # A spreadsheet's column may mix numbers and text, which Parquet cannot.
    mixed = {name: "str" for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)}
    frame.astype(mixed).to_parquet(path, index=False)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": partial(_write_delimited, ","),
    ".tsv": partial(_write_delimited, "\t"),
    ".txt": partial(_write_delimited, "\t"),
    ".xlsx": _write_excel,
    ".parquet": _write_parquet,
}
