"""Numbers as people write them: a decimal point or comma, with or without thousands marks."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Cells, Floats

_BLOCK = 1_000
_SPACES_AND_APOSTROPHES = " \u00a0\u202f\u2009'’"
_THOUSANDS = {".": "," + _SPACES_AND_APOSTROPHES, ",": "." + _SPACES_AND_APOSTROPHES}
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)(\d*|(?!0)\d{{1,3}}([{thousands}]\d{{3}})+)"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, thousands in _THOUSANDS.items()
}
_TO_PYTHON = {
    mark: str.maketrans(mark + "−", ".-", thousands) for mark, thousands in _THOUSANDS.items()
}
# Digits with only symbols or a spaced unit around them: "$1,200", "12%", "(3.5)", "40 kg".
_DECORATED = re.compile(r"\W*\d[\d\s.,'’]*([eE][-+]?\d+)?(\W*|(?<=\s)[^\W\d]{1,3})")
_CODE = re.compile(r"^(0\d|\+|\d{16,}$)", re.MULTILINE)
_PLAIN_LINES = re.compile(r"(-?[0-9]++[.,]?[0-9]*+(\n|\Z))*+")


def mostly_numeric(cells: Sequence[str]) -> bool:
    """Whether half the cells or more are meant as numbers, even if they are not quite."""
    if _PLAIN_LINES.fullmatch("\n".join(cells)):
        return True
    counts = Counter(cells).items()
    return 2 * sum(n for c, n in counts if len(c) < 50 and _DECORATED.fullmatch(c)) >= len(cells)


def marked(cells: Cells) -> Iterator[str]:
    """The cells that hold a point or a comma."""
    for _, block in _blocks(cells):
        # One search of the block spares a column of whole numbers a test of every cell.
        if "." in (text := "".join(map(str, block))) or "," in text:
            yield from (c.strip() for c in block if isinstance(c, str) and ("." in c or "," in c))


def readings(cell: str) -> list[str]:
    """The decimal marks under which a cell is a number. '1.234' has two."""
    return [mark for mark, number in _NUMBER.items() if number.fullmatch(cell)]


def evident_mark(cells: Cells) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    return next((marks[0] for cell in marked(cells) if len(marks := readings(cell)) == 1), None)


def to_numbers(cells: Cells, mark: str, absent: Collection[str] = ()) -> tuple[Floats, Bools]:
    """The values of text cells, with NaN for the `absent` ones, and which others are no numbers."""
    values, stray = np.empty(len(cells)), np.zeros(len(cells), bool)
    as_nan = dict.fromkeys(absent, "nan")
    number, to_python = _NUMBER[mark].fullmatch, _TO_PYTHON[mark]
    for rows, block in _blocks(cells):
        try:
            values[rows] = _plain_numbers(list(map(as_nan.get, block, block)), mark)
        except ValueError:
            for at, cell in enumerate(map(str.strip, block), rows.start):
                is_number = cell not in as_nan and number(cell)
                values[at] = float(cell.translate(to_python)) if is_number else np.nan
                stray[at] = not is_number and cell not in as_nan
    return values, stray


def exact_numbers(cells: Cells, mark: str, absent: Collection[str]) -> NDArray[Any] | None:
    """The column as numbers, unless some cell is none, or is a code that would lose something."""
    if _CODE.search("\n".join(cells)):
        return None
    values, stray = to_numbers(cells, mark, absent)
    if stray.any() or np.isnan(values).all():
        return None
    is_whole = not np.isnan(values).any() and next(marked(cells), None) is None
    return (
        values.astype(np.int64)
        if is_whole and (values == values.round()).all() and abs(values).max() < 1e15
        else values
    )


def _plain_numbers(cells: list[str], mark: str) -> Floats:
    """Without thousands marks Python's own parser applies, and is ten times faster."""
    text = "\0".join(cells)
    if _THOUSANDS[mark][0] in text or "_" in text or text.count("\0") >= len(cells):
        raise ValueError
    return np.array(cells if mark == "." else text.replace(",", ".").split("\0"), np.float64)


def _blocks(cells: Cells) -> Iterator[tuple[slice, list[Any]]]:
    """Pieces small enough to stay in the processor's cache through several passes."""
    for start in range(0, len(cells), _BLOCK):
        rows = slice(start, start + _BLOCK)
        yield rows, cells[rows].tolist()
