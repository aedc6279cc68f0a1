"""Writing a table as CSV, Excel or Parquet, with exact numbers and with text kept as text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mismeasure.data.errors import check_choice, quoted
from mismeasure.data.io.numerals import as_text, in_threads, may_hold
from mismeasure.data.io.output import AnyPath, whole_file
from mismeasure.data.io.source import TEXT
from mismeasure.data.io.workbook import SheetForm, write_workbook

# By ending, the delimiters that a text file may have, the usual one first.
DELIMITERS_OF = {".csv": ",;|	", ".tsv": "	", ".txt": "	;|"}
CELLS_AT_ONCE = 60_000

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
    check_choice(
        f"The ending of {quoted(path, 200)}", suffix, [*DELIMITERS_OF, ".xlsx", ".parquet"]
    )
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
                file.writelines(as_csv(frame, dialect))


def as_csv(frame: pd.DataFrame, dialect: TextDialect | None = None) -> Iterator[bytes]:
    """Blocks of lines in UTF-8, without the time that `to_csv` takes to spell floats."""
    dialect = dialect or TextDialect()
    header = dialect.delimiter.join(_escaped(list(map(str, frame.columns)), dialect))
    columns = [_coded(column, dialect) for _, column in frame.items()]
    # Excel needs a byte-order mark to see UTF-8, but other readers are better off without one.
    texts = (labels for _, labels in columns if labels is not None)
    is_ascii = header.isascii() and all(
        pc.all(pc.string_is_ascii(own), min_count=0).as_py() for own in texts
    )
    yield (("" if is_ascii else "\ufeff") + header + "\n").encode(errors="replace")
    step = 100 + CELLS_AT_ONCE // len(columns)
    delimiter, newline, nothing = pa.array([dialect.delimiter, "\n", ""], pa.large_string())

    def block(start: int) -> bytes:
        parts = ((values[start : start + step], labels) for values, labels in columns)
        cells = [
            _spelt(part, dialect) if labels is None else labels.take(part) for part, labels in parts
        ]
        cells[-1] = pc.binary_join_element_wise(
            cells[-1], nothing, newline, null_handling="replace"
        )
        lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
        return bytes(lines.buffers()[2][: np.frombuffer(lines.buffers()[1], np.int64)[len(lines)]])

    yield from in_threads(block, range(0, len(frame), step))


def _coded(column: "pd.Series[Any]", dialect: TextDialect) -> tuple[Any, Any]:
    """A column's numbers and no labels; or its positions among labels that are ready to write."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return column.to_numpy(), None
    # Identifiers are all different, and looking for repeats among them is slow.
    if isinstance(column.dtype, pd.StringDtype) and not may_hold(text := as_text(column), _SPECIAL):
        return np.arange(len(column), dtype=np.uint32), text.combine_chunks()
    coded = column.array if isinstance(column.array, pd.Categorical) else None
    codes, values = pd.factorize(column) if coded is None else (coded.codes, coded.categories)
    labels = _escaped(list(map(str, values.tolist())), dialect)
    valid = pa.array([label.encode(errors="replace") for label in labels], pa.large_string())
    return pa.array(codes, mask=codes < 0), valid


def _spelt(values: NDArray[Any], dialect: TextDialect) -> Any:
    """Numbers in the fewest digits that read back exactly, and NaN as an empty cell."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    cells = pc.split_pattern(pa.array([text], pa.large_string()), ",").values
    if dialect.decimal not in (".", dialect.delimiter):
        cells = pc.replace_substring(cells, ".", dialect.decimal)
    if (is_beyond_json := ~np.isfinite(values)).any():
        others = pa.array(values[is_beyond_json], from_pandas=True).cast(cells.type)
        cells = pc.replace_with_mask(cells, is_beyond_json, others)
    return cells


def _escaped(cells: list[str], dialect: TextDialect) -> list[str]:
    if not any(map("".join(cells).__contains__, _SPECIAL)):
        return cells
    if not dialect.is_verbatim:
        cells = ["'" + cell if _FORMULA.match(cell) else cell for cell in cells]
    # A spreadsheet may split at another delimiter than ours, and start a formula there.
    splitting = dialect.delimiter if dialect.is_verbatim else f",;\t{dialect.delimiter}"
    needs_quotes = re.compile(f'["\r\n{splitting}]').search
    return ['"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells]


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    # A spreadsheet's column may mix numbers and text, which Parquet cannot.
    mixed = {name: TEXT for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)}
    frame.astype(mixed).to_parquet(path, index=False)
