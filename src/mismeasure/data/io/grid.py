"""Rows of cells as a spreadsheet holds them: perhaps a title, a header, records, perhaps notes."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.data.errors import InputError, NoRowsError, listing, quoted, suggestion
from mismeasure.data.io import numerals
from mismeasure.data.io.source import TEXT, Lines, Source
from mismeasure.data.names import Header, fold

HEADER_SEARCH_ROWS = 200
Row: TypeAlias = Sequence[Any]
_PROSE = re.compile(r"^[#*(\[]|:(\s|$)")


class Grid(Source):
    """Columns of Arrow text, or of a sheet's cells, with the line that each row came from."""

    usual_decimal: str | None = None
    lines: Lines

    def __init__(self, names: Row, columns: Sequence[Any], lines: Lines, header_line: int) -> None:
        if not len(lines):
            raise NoRowsError(f"There are no rows below the header on line {header_line}.")
        self.header, self.lines, self.index = Header(names), lines, pd.RangeIndex(len(lines))
        self._columns = columns
        named = [at for at, name in enumerate(self.header.names) if name][:3]
        repeats = np.flatnonzero(self.stored(named[0]) == names[named[0]])
        for at in named[1:] if len(repeats) else ():
            repeats = repeats[(self.stored(at).iloc[repeats] == names[at]).to_numpy()]
        if len(repeats) and len(named) > 1:
            raise InputError(
                f"The header comes again in {self.where(repeats)}; delete it there. But if line "
                f"{header_line} is a record, the file has no header: add one."
            )

    def stored(self, position: int) -> "pd.Series[Any]":
        column = self._columns[position]
        if isinstance(column, np.ndarray):
            return pd.Series(column, self.index, object, copy=False).infer_objects()
        return pd.Series(pd.array(column, TEXT), self.index, copy=False)

    def typed_as_numbers(self, positions: Sequence[int]) -> list[bool]:
        return [False] * len(positions)


def sheet_grid(rows: list[Row], wanted: Collection[str]) -> Grid:
    """Nothing shifts in a workbook, so what stands beside the table is only a remark."""
    line, names = find_header(rows.__iter__, wanted)
    numbered = enumerate(rows[line:], line + 1)
    lines = [at for at, row in numbered if any(map(is_filled, row[: len(names)]))]
    indent = next(at for at, name in enumerate(names) if is_filled(name))
    upward = ((at, rows[at - 1][indent : len(names)]) for at in reversed(lines))
    firsts = (rows[at - 1][indent] for at in lines[:HEADER_SEARCH_ROWS])
    end = first_note(upward, firsts, len(names) - indent)
    lines = [at for at in lines if at < end]
    cells = np.array([rows[at - 1][: len(names)] for at in lines], object).reshape(-1, len(names))
    cells[cells == ""] = None
    return Grid(names, list(cells.T), pd.Index(lines), line)


def is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def most_names(rows: Iterable[Row], wanted: Collection[str]) -> tuple[int, int]:
    """The most of the wanted names that any row holds, or -1, and the first such row's position."""
    names = set(map(fold, wanted))
    most, first = -1, 0
    for position, row in enumerate(rows):
        if (found := len(names.intersection(map(fold, row)))) > most:
            most, first = found, position
        if most == len(names):
            break
    return most, first


def find_header(rows: Callable[[], Iterator[Row]], wanted: Collection[str]) -> tuple[int, Row]:
    """The first line that holds the wanted names. Failing that the likeliest, to suggest from."""
    found, position = most_names(islice(rows(), HEADER_SEARCH_ROWS), wanted)
    if found <= 0:
        widths = [sum(map(is_filled, row)) for row in islice(rows(), HEADER_SEARCH_ROWS)]
        if not any(widths):
            raise InputError("The file is empty.")
        position = next(at for at, width in enumerate(widths) if 2 * width > max(widths))
    names = next(islice(rows(), position, None))
    filled = [at for at, name in enumerate(names) if is_filled(name)]
    if not found and 2 * sum(_is_number(names[at]) for at in filled) >= len(filled):
        raise InputError(
            f"The file seems to have no header: line {position + 1} holds numbers, where a row "
            f"naming {listing(map(quoted, wanted)) or 'the columns'} is needed."
        )
    return position + 1, names[: filled[-1] + 1]


def first_note(upward: Iterable[tuple[int, Row]], firsts: Iterable[Any], width: int) -> float:
    """The line from which only notes follow. `upward` has the filled lines, from the last.

    A note is one piece of text in the first column. Below an empty line any such is one. Right
    below the records it must read as prose, unlike the `firsts` of that column, since it could be
    a record with nothing but its name.
    """
    words = sorted(len(str(cell).split()) for cell in firsts)
    usual_words = words[9 * len(words) // 10 - 1] if words else 0
    first, previous, is_prose_so_far = np.inf, None, True
    for line, row in islice(upward, HEADER_SEARCH_ROWS):
        if previous is not None and line < previous - 1:
            first = previous
        text, *rest = (cell for cell in row if is_filled(cell))
        is_prose = bool(_PROSE.search(str(text))) or len(str(text).split()) > usual_words + 1
        # A delimiter may have cut the text, but not into a record's numbers.
        is_cut = len(row) != width or all(str(cell).startswith(" ") for cell in rest)
        is_one_piece = is_cut and (is_prose or 3 * sum(map(_is_number, rest)) <= len(rest))
        is_text = isinstance(text, str) and text is row[0] and not _is_number(text)
        if not (is_text and is_one_piece and (width > 1 or is_prose)):
            break
        if is_prose_so_far := is_prose_so_far and is_prose:
            first = line
        previous = line
    return first


def _is_number(cell: Any) -> bool:
    return bool(numerals.readings(str(cell).strip()))


def choose_sheet(
    names: list[str],
    chosen: str | int | None,
    first_rows: Callable[[str], Sequence[Row]],
    wanted: Collection[str],
) -> list[str]:
    """The sheet asked for, by name or by number from 1; or those with most of the wanted names."""
    if chosen is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {fold(name): name for name in names}
        if fold(chosen) not in known:
            raise InputError(
                f"There is no sheet {quoted(chosen)}; {suggestion(str(chosen), names)}"
            )
        return [known[fold(chosen)]]
    if len(names) == 1:
        return names
    found = {name: most_names(first_rows(name), wanted)[0] for name in names}
    return [name for name in names if found[name] == max(found.values())]


def noting_rivals(source: Source, name: str, rivals: list[str]) -> Source:
    if rivals:
        source.note(
            "several_sheets",
            f"{quoted(name)} was read, but {listing(map(quoted, rivals))} would fit too. Choose "
            "with --sheet (sheet= in mm.File).",
        )
    return source
