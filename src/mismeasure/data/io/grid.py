"""Rows of cells as a spreadsheet holds them: perhaps a title, then a header, then the records."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Cells
from mismeasure.data.errors import InputError, NoRowsError, counted, listing, quoted
from mismeasure.data.io import numerals
from mismeasure.data.io.source import Source
from mismeasure.data.names import Header, fold

HEADER_SEARCH_ROWS = 200

Row = Sequence[Any]


class Grid(Source):
    """Only the wanted columns are kept. Asking for another goes through the rows again."""

    usual_decimal: str | None = None

    def __init__(
        self, rows: Callable[[], Iterator[Row]], wanted: Collection[str], everything: bool = False
    ) -> None:
        self._rows = rows
        self._header_line, names = _find_header(list(islice(rows(), HEADER_SEARCH_ROWS)), wanted)
        self.header = Header(names)
        self._width = max(at for at, name in enumerate(self.header.names, 1) if name)
        self._cells: dict[int, Cells] = {}
        positions = {self.header.position(name) for name in wanted}
        self._load(range(self._width) if everything or not wanted else sorted(positions))

    def column(self, position: int) -> "pd.Series[Any]":
        if position not in self._cells:
            self._load([position])
        return pd.Series(self._cells[position], self.index, object, copy=False)

    def table(self) -> pd.DataFrame:
        if len(self._cells) < self._width:
            self._load(range(self._width))
        return self._table_of(range(self._width))

    def typed_as_numbers(self, positions: Sequence[int]) -> list[bool]:
        return [False] * len(positions)

    def _load(self, positions: Sequence[int]) -> None:
        # With a repeated position, itemgetter returns a tuple even for a single column.
        pick = itemgetter(*positions, *positions[: len(positions) == 1])
        width, start = self._width, self._header_line
        cells: list[Any] = []
        empty, ragged = [], {}
        line = start
        for line, row in enumerate(islice(self._rows(), start, None), start + 1):
            if len(row) == width and row[0]:  # nearly every row, so the test is kept short
                cells += pick(row)
            elif not any(map(_is_filled, row)):
                empty.append(line - start - 1)
            elif len(row) >= width and not self._has_stray_cells(row):
                cells += pick(row)
            else:
                ragged[line] = row
        if ragged:
            raise InputError(_describe_ragged(ragged, width))
        if not cells:
            raise NoRowsError(f"There are no rows below the header on line {start}.")
        self.lines = np.delete(np.arange(start + 1, line + 1), empty)
        self.index = pd.RangeIndex(len(self.lines))
        table = np.fromiter(cells, object, len(cells)).reshape(len(self.lines), -1)
        self._cells |= dict(zip(positions, table.T, strict=False))
        if len(positions) > 1:
            names = np.array([self.header.names[at] for at in positions], object)
            suspects = np.flatnonzero(table[:, 0] == names[0])
            if len(repeats := suspects[(table[suspects] == names).all(axis=1)]):
                raise InputError(
                    f"The header comes again in {self.where(repeats)}; delete it there. But if "
                    f"line {start} is a record, the file has no header: add one."
                )

    def _has_stray_cells(self, row: Row) -> bool:
        """Cells beyond the header mean that a delimiter inside a value has shifted the others."""
        return any(map(_is_filled, row[self._width :]))


class Sheet(Grid):
    def _has_stray_cells(self, row: Row) -> bool:
        """Nothing shifts in a workbook, so what stands beside the table is only a remark."""
        return False


def _is_filled(cell: Any) -> bool:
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


def _find_header(rows: list[Row], wanted: Collection[str]) -> tuple[int, Row]:
    """The first row that holds the wanted names. Failing that the likeliest, to suggest from."""
    filled = {line: row for line, row in enumerate(rows, 1) if any(map(_is_filled, row))}
    if not filled:
        raise InputError("The file is empty.")
    found, position = most_names(rows, wanted)
    line = position + 1
    if not found:
        widths = {line: sum(map(_is_filled, row)) for line, row in filled.items()}
        line = next(line for line in widths if 2 * widths[line] > max(widths.values()))
        cells = [str(cell).strip() for cell in filled[line] if _is_filled(cell)]
        if numerals.mostly_numeric(cells):
            raise InputError(
                f"The file seems to have no header: line {line} holds numbers, where a row "
                f"naming {listing(map(quoted, wanted)) or 'the columns'} is needed."
            )
    return line, filled[line]


def _describe_ragged(ragged: dict[int, Row], width: int) -> str:
    line, row = next(iter(ragged.items()))
    others = f", and {counted(len(ragged) - 1, 'more line')} differ too" if len(ragged) > 1 else ""
    return (
        f"Line {line} (starting {quoted(row[0], 30)}) has {counted(len(row), 'cell')} but the "
        f"header has {width}{others}; mend or delete what is not a record, or give the "
        "separator with --delimiter."
    )
