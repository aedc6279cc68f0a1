"""Numbers as people write them: a decimal point or comma, thousands marks, a currency."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mismeasure.data.arrays import Bools, Floats

Text: TypeAlias = Any  # a chunked Arrow array of strings

_SPACES_AND_APOSTROPHES = " \u00a0\u202f\u2009'’"
_THOUSANDS = {".": "," + _SPACES_AND_APOSTROPHES, ",": "." + _SPACES_AND_APOSTROPHES}
_NUMBER = {
    mark: rf"^[-+−]?(([0-9]+|[1-9][0-9]{{0,2}}([{thousands}][0-9]{{3}})+)([{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"
    for mark, thousands in _THOUSANDS.items()
}
_IS_NUMBER = {mark: re.compile(pattern).match for mark, pattern in _NUMBER.items()}
CURRENCY = re.compile(
    r"[A-Z]{0,2}[$]|[£¥€₩₪₹₺₽]|(?<![^\W\d])(kr|Kč|zł|Fr|Ft|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HKD"
    r"|HUF|IDR|ILS|INR|ISK|JPY|KRW|MXN|NOK|NZD|PLN|RON|RUB|SEK|SGD|THB|TRY|USD|ZAR)\.?(?![^\W\d])"
)


def as_text(cells: Any) -> Text:
    array = pa.array(cells, pa.large_string(), from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def may_hold(cells: Text, characters: str) -> bool:
    """Whether any of these ASCII characters is in the column's bytes, which is quick to see."""
    contents = (bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)
    return any(code in content for content in contents for code in characters.encode())


def some_cells(cells: Text, count: int) -> list[str]:
    """The first that are not empty."""
    first = [cell for cell in cells[:count].to_pylist() if cell is not None]
    return list(map(str.strip, first or cells.drop_null()[:count].to_pylist()))


def readings(cell: str) -> list[str]:
    """The decimal marks under which a cell is a number. '1.234' has two, and so has '12'."""
    return [mark for mark, is_number in _IS_NUMBER.items() if is_number(cell)]


def without_currency(cells: Text) -> Text:
    """Without the first currency that stands beside a number. Any other makes a stray cell."""
    for cell in some_cells(cells, 5):
        if (found := CURRENCY.search(cell)) and readings(cell.replace(found[0], "").strip()):
            sign = rf"[\s\pZ]*\Q{found[0]}\E[\s\pZ]*"
            return pc.replace_substring_regex(cells, rf"^\s*([-+−]?){sign}|{sign}$", r"\1")
    return cells


def evident_mark(cells: Text) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    if not may_hold(cells, ".,"):
        return None
    for cell in chain.from_iterable(some_cells(cells, count) for count in (3, 300)):
        if len(marks := readings(cell)) == 1:
            return marks[0]
    trimmed = pc.utf8_trim_whitespace(cells)
    point, comma = (pc.match_substring_regex(trimmed, pattern) for pattern in _NUMBER.values())
    first = pc.index(pc.xor(point, comma), True).as_py()
    return None if first < 0 else "." if point[first].as_py() else ","


def to_numbers(cells: Text, mark: str, absent: Collection[str]) -> tuple[Floats, Bools]:
    """The values, with NaN for `absent` words in any case; and which other cells are no numbers."""
    no_strays = np.zeros(len(cells), bool)
    is_plain = not may_hold(cells, _THOUSANDS[mark][0])
    with suppress(pa.ArrowInvalid):
        if is_plain:
            return _cast(cells, mark), no_strays
    cells = pc.utf8_trim_whitespace(cells)
    is_absent = pc.is_in(pc.utf8_lower(cells), pa.array(list(map(str.lower, absent)), cells.type))
    cells = pc.if_else(is_absent, None, cells)
    with suppress(pa.ArrowInvalid):
        if is_plain:
            return _cast(cells, mark), no_strays
    is_number = pc.match_substring_regex(cells, _NUMBER[mark])
    digits = pc.replace_substring_regex(
        pc.if_else(is_number, cells, None), f"^[+]|[{_THOUSANDS[mark]}]", ""
    )
    return _cast(pc.replace_substring(digits, "−", "-"), mark), ~is_number.fill_null(
        True
    ).to_numpy()


def _cast(cells: Text, mark: str) -> Floats:
    def cast(chunk: Any) -> Any:
        return (_with_points(chunk) if mark == "," else chunk).cast(pa.float64())

    chunks = cells.chunks
    numbers = map(cast, chunks) if len(chunks) < 4 else in_threads(cast, chunks)
    return np.asarray(pa.chunked_array(numbers, pa.float64()).to_numpy())


def in_threads(job: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like `map`, on as many threads as Arrow may use, and only a few items ahead."""
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        started: deque[Any] = deque()
        for item in items:
            started.append(pool.submit(job, item))
            if len(started) > 2 * pa.cpu_count():
                yield started.popleft().result()
        yield from (future.result() for future in started)


def _with_points(chunk: Any) -> Any:
    """One byte for another moves no cell, and so is ten times as fast as a replacement in each."""
    *layout, content = chunk.buffers()
    buffers = [*layout, pa.py_buffer(bytes(content or b"").replace(b",", b"."))]
    return pa.Array.from_buffers(chunk.type, len(chunk), buffers, offset=chunk.offset)
