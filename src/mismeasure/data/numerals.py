"""Numbers as people write them: a decimal point or comma, with or without thousands marks."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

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
_PLAIN_LINES = re.compile(r"(-?[0-9]++[.,]?[0-9]*+(\n|\Z))*+")


def mostly_numeric(cells: Sequence[str]) -> bool:
    """Whether half the cells or more are meant as numbers, even if they are not quite."""
    if _PLAIN_LINES.fullmatch("\n".join(cells)):
        return True
    return 2 * sum(len(c) < 50 and bool(_DECORATED.fullmatch(c)) for c in cells) >= len(cells)


def marked(cells: Cells) -> Iterable[str]:
    """The cells that hold a point or a comma."""
    for start in range(0, len(cells), _BLOCK):
        block = cells[start : start + _BLOCK].tolist()
        # One search of the block spares a column of whole numbers a test of every cell.
        if "." in (text := "".join(map(str, block))) or "," in text:
            yield from (c.strip() for c in block if isinstance(c, str) and ("." in c or "," in c))


def readings(cell: str) -> list[str]:
    """The decimal marks under which a cell is a number. '1.234' has two."""
    return [mark for mark, number in _NUMBER.items() if number.fullmatch(cell)]


def evident_mark(cells: Cells) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    return next((marks[0] for cell in marked(cells) if len(marks := readings(cell)) == 1), None)


def to_numbers(cells: Cells, mark: str) -> tuple[Floats, Bools]:
    """The values of non-empty text cells, and which cells are not numbers."""
    text = "\0".join(cells.tolist())
    # Without thousands marks Python's own parser applies, and is ten times faster.
    if _THOUSANDS[mark][0] not in text and "_" not in text:
        plain = cells if mark == "." else np.array(text.replace(",", ".").split("\0"), object)
        try:
            return plain.astype(np.float64).reshape(len(cells)), np.zeros(len(cells), bool)
        except ValueError:
            pass
    number, to_python = _NUMBER[mark].fullmatch, _TO_PYTHON[mark]
    values = np.array(
        [float(c.translate(to_python)) if number(c) else np.nan for c in map(str.strip, cells)]
    )
    return values, np.isnan(values)
