"""Writing a table as an Excel workbook, in which text stays text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools
from mismeasure.data.errors import check_limit

MAX_EXCEL_ROWS, MAX_EXCEL_COLUMNS, MAX_EXCEL_CHARACTERS = 1_048_575, 16_384, 32_766
MEASURED_ROWS = 200  # that set the width of a column
LONGEST_PROMPT = 255
MARKED = {"bg_color": "#FFD9B3", "bold": True}
ENTRY = {"bg_color": "#FFFBE0", "border": 1, "border_color": "#B0B5BA"}


@dataclass(frozen=True)
class SheetForm:
    """What makes a workbook a form, by column: cells to highlight, and those to type in."""

    marked: Mapping[str, Bools] = field(default_factory=dict)
    prompts: Mapping[str, str] = field(default_factory=dict)


def write_workbook(frame: pd.DataFrame, path: Path, form: SheetForm) -> None:
    advice = "; write .csv or .parquet"
    check_limit("rows for an Excel sheet", len(frame), MAX_EXCEL_ROWS, advice)
    check_limit("columns for an Excel sheet", frame.shape[1], MAX_EXCEL_COLUMNS, advice)
    import xlsxwriter

    names = list(map(str, frame.columns))
    with TemporaryDirectory() as parts:
        options = {"constant_memory": True, "tmpdir": parts, "default_date_format": "yyyy-mm-dd"}
        book = xlsxwriter.Workbook(path, options)
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 1 if form.prompts else 0)
        sheet.autofilter(0, 0, len(frame), frame.shape[1] - 1)
        bold, marked, entry = map(book.add_format, [{"bold": True}, MARKED, ENTRY])
        for at, name in enumerate(names):
            longest = max(map(len, map(str, frame.iloc[:MEASURED_ROWS, at])), default=0)
            sheet.set_column(at, at, min(max(len(name) + 4, longest, 12), 64))
            sheet.write_string(0, at, _excel_text(name), bold)
            if name in form.prompts:
                prompt = {"validate": "any", "input_message": form.prompts[name][:LONGEST_PROMPT]}
                sheet.data_validation(1, at, max(len(frame), 1), at, prompt)
        for row, cells in enumerate(frame.itertuples(index=False, name=None)):
            for at, (name, cell) in enumerate(zip(names, cells, strict=True)):
                is_marked = name in form.marked and form.marked[name][row]
                look = marked if is_marked else entry if name in form.prompts else None
                _write_excel_cell(sheet, row + 1, at, cell, look)
        try:
            book.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise OSError(str(error)) from error


def _write_excel_cell(sheet: Any, row: int, column: int, cell: Any, look: Any) -> None:
    """By type, since the library's own `write` would make formulas and links of text."""
    if isinstance(cell, bool | np.bool_):
        sheet.write_boolean(row, column, bool(cell), look)
    # Excel keeps 15 digits, which would change a long identifier.
    elif (isinstance(cell, float | np.floating) and isfinite(cell)) or (
        isinstance(cell, int | np.integer) and abs(int(cell)) < 10**15
    ):
        sheet.write_number(row, column, cell, look)
    elif pd.isna(cell):
        sheet.write_blank(row, column, None, look)
    elif isinstance(cell, date) and cell.year >= 1900 and not getattr(cell, "tzinfo", None):
        sheet.write_datetime(row, column, cell, look)
    else:
        sheet.write_string(row, column, _excel_text(str(cell)), look)


def _excel_text(text: str) -> str:
    check_limit("characters for an Excel cell", len(text), MAX_EXCEL_CHARACTERS)
    # The library would copy text between these tags into the sheet as markup.
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
