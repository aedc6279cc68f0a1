"""Delimited text. Decoding, finding the delimiter and splitting are one library call each."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from heapq import merge
from itertools import islice
from math import inf
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mismeasure.data.arrays import Bools
from mismeasure.data.errors import InputError, counted, quoted
from mismeasure.data.io import numerals
from mismeasure.data.io.file import File
from mismeasure.data.io.grid import (
    HEADER_SEARCH_ROWS,
    Grid,
    Row,
    find_header,
    first_note,
    is_filled,
    most_names,
)
from mismeasure.data.io.numerals import Text
from mismeasure.data.io.source import Lines
from mismeasure.data.names import fold

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = [",", ";", "\t", "|", " "]
ONE_COLUMN = "\x1f"  # a delimiter that splits nothing
SNIFFED_CHARACTERS, SNIFFED_BYTES, SNIFFED_ROWS = 20_000, 2**16, 20
_IDENTIFIER = re.compile(r"(?i)(^|[\W_])(no|nr|row|key|obs|case|code)$|(id|num(ber)?|index)$")


def open_delimited(content: bytes, file: File, wanted: Collection[str]) -> Grid:
    content = _in_utf8(content, file.encoding)
    if b"\0" in content[:SNIFFED_BYTES]:
        raise InputError(
            "The file is not plain text; give it the ending of its format, such as .xlsx, or "
            "name its encoding with --encoding."
        )
    delimiter = {"\\t": "\t", "tab": "\t"}.get(file.delimiter or "", file.delimiter)
    delimiter = delimiter or _find_delimiter(content, wanted)
    if len(delimiter) != 1 or delimiter in '"\r\n' or not delimiter.isascii():
        raise InputError(f"The delimiter must be one ASCII character, not {quoted(delimiter)}.")
    # Spaces that align the columns, or stand before a quoted cell, belong to no cell.
    if delimiter == " ":
        content = re.sub(rb"(?m)^ +| +(?= |\r|$)", b"", content)
    elif re.search(rb'%b +"[^"]' % re.escape(delimiter.encode()), content[:SNIFFED_BYTES]):
        content = re.sub(rb'(%b) +(?="[^"])' % re.escape(delimiter.encode()), rb"\1", content)
    rows = partial(_rows, content, delimiter)
    line, names = find_header(rows, wanted)
    sample = [row for row in islice(rows(), line, line + SNIFFED_ROWS) if any(map(is_filled, row))]
    if len(next(islice(rows(), line - 1, None))) == len(names):
        names = [*_row_names(names, sample, content, delimiter), *names]
    columns, lines = _records(content, delimiter, line, len(names), sample)
    grid = Grid(names, columns, lines, line)
    grid.delimiter, grid.usual_decimal = delimiter, "." if delimiter in (",", ONE_COLUMN) else None
    return grid


def _in_utf8(content: bytes, encoding: str | None) -> bytes:
    if encoding is None and content.isascii():
        return content
    if encoding is None:
        from charset_normalizer import from_bytes

        # The library scores prose, and by that score a column of "€ 5" is best read as "â‚¬ 5".
        matches = from_bytes(_telling_part(content), cp_isolation=ENCODINGS, threshold=inf)
        possible = [name for match in matches for name in match.could_be_from_charset]
        encoding = "utf_8" if "utf_8" in possible or not possible else possible[0]
    try:
        converted = content if encoding == "utf_8" else content.decode(encoding).encode()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"The file is not text in {encoding}; name its encoding with --encoding."
        ) from error
    return converted.removeprefix("\ufeff".encode())


def _telling_part(content: bytes) -> bytes:
    """Whole lines around the first byte that is not ASCII. UTF-16 has no lines in bytes."""
    starts = range(0, len(content), SNIFFED_BYTES)
    first = next(at for at in starts if not content[at : at + SNIFFED_BYTES].isascii())
    part = content[
        content.rfind(b"\n", 0, first) + 1 : content.find(b"\n", first + SNIFFED_BYTES) + 1 or None
    ]
    return content if b"\0" in part else part


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", "replace", newline="")


def _rows(content: bytes, delimiter: str) -> Iterator[list[str]]:
    """Slow but strict: for the first rows, and for those that the fast reader sets aside."""
    reader = csv.reader(_lines(content), delimiter=delimiter, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(
            f"Line {reader.line_num} cannot be read ({error}); look for a stray quotation mark on "
            "or above it."
        ) from error


def _find_delimiter(content: bytes, wanted: Collection[str]) -> str:
    """Among the delimiters that set the wanted names apart, the one that suits the rows below."""
    lines = list(islice(_lines(content), HEADER_SEARCH_ROWS)) or [""]
    unquoted = [line.replace('"', "") for line in lines]
    found = {d: most_names((line.split(d) for line in unquoted), wanted) for d in DELIMITERS}
    # A title says nothing about the table's delimiter, so start where the names appear.
    most, start = max(found.values(), key=itemgetter(0))
    candidates = [delimiter for delimiter in DELIMITERS if found[delimiter][0] == most]
    if most == 1 and fold(unquoted[start]) in map(fold, wanted):
        return ONE_COLUMN
    if len(candidates) == 1:
        return candidates[0]
    from clevercsv import Detector

    sample = "".join(lines[start:])[:SNIFFED_CHARACTERS]
    dialect = Detector().detect(sample.rpartition("\n")[0] or sample, delimiters=candidates)
    return (dialect and dialect.delimiter) or candidates[0]


def _row_names(names: Row, sample: Sequence[Row], content: bytes, delimiter: str) -> list[str]:
    """R's write.table starts each row with its name, for which the header has no cell."""
    longer = [row for row in sample if len(row) == len(names) + 1]
    firsts = [row[0] for row in longer]
    if len(set(firsts)) < max(len(firsts), 2) or 2 * len(longer) <= len(sample) or not names[0]:
        return []
    is_quoted = f'\n"{firsts[0]}"{delimiter}'.encode() in content[:SNIFFED_BYTES]
    is_counting = all(map(str.isdecimal, firsts)) and firsts == sorted(firsts, key=int)
    could_be_names = is_counting and not _IDENTIFIER.search(names[0])
    has_last = any(is_filled(row[-1]) for row in longer)
    # Elsewhere, a decimal comma in every row would look the same.
    is_plain = (is_quoted or could_be_names) if delimiter in " \t" else is_quoted and is_counting
    if has_last and is_plain:
        return [""]
    if has_last or could_be_names:
        raise InputError(
            f"The rows have {len(names) + 1} cells but the header has {len(names)}. If the first "
            "holds row names, give it a name in the header; if not, end the header with a name or "
            "a separator too."
        )
    return []


def _records(
    content: bytes, delimiter: str, header_line: int, width: int, sample: Sequence[Row]
) -> tuple[list[Any], Lines]:
    """The columns and their lines, without empty rows and the notes below."""
    usual = Counter(len(row) for row in sample if len(row) >= width).most_common(1)
    table, lines, ragged = _split(content, delimiter, header_line, usual[0][0] if usual else width)
    blank = np.flatnonzero(_is_blank(table.column(0)))
    for column in table.columns[1:]:
        blank = blank[_is_blank(column.take(blank))] if len(blank) else blank
    if len(blank):
        is_kept = np.ones(len(lines), bool)
        is_kept[blank] = False
        table, lines = table.filter(is_kept), lines[is_kept]

    def row_at(at: int) -> tuple[int, Row]:
        return int(lines[at]), [column[at].as_py() or "" for column in table.columns]

    upward = merge(map(row_at, reversed(range(len(lines)))), reversed(ragged.items()), reverse=True)
    end = first_note(upward, (row[0] for row in sample), table.num_columns)
    lines = lines[: lines.searchsorted(end)] if end < inf else lines
    table = table[: len(lines)]
    # Cells beyond the header mean that a delimiter inside a value has shifted the others.
    for column in table.columns[width:]:
        ragged |= map(row_at, np.flatnonzero(~_is_blank(column))[:1].tolist())
    ragged = {line: ragged[line] for line in sorted(ragged) if line < end}
    if wrong := {
        n: r for n, r in ragged.items() if len(r) < width or any(map(is_filled, r[width:]))
    }:
        raise InputError(_describe_ragged(wrong, width))
    table = table.select(range(width))
    if ragged:  # these differ only in separators at their ends
        cells = zip(*(row[:width] for row in ragged.values()), strict=True)
        extra = pa.table([[cell or None for cell in own] for own in cells], schema=table.schema)
        order = (lines := lines.append(pd.Index(list(ragged)))).argsort()
        table, lines = pa.concat_tables([table, extra]).take(order), lines[order]
    return table.columns, lines


def _split(
    content: bytes, delimiter: str, header_line: int, width: int, use_threads: bool = True
) -> tuple[Any, Lines, dict[int, Row]]:
    """The rows of this width as text, with their lines; and by line, the other filled rows."""
    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = row.text
        return "skip"

    reader = csv.reader(_lines(content), delimiter=delimiter)
    n_lines = next(reader.line_num for _ in islice(reader, header_line - 1, None))
    start = sum(len(line.encode()) for line in islice(_lines(content), n_lines))
    names, has_quotes = list(map(str, range(width))), content.find(b'"', start) >= 0
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content)[start:] if start < len(content) else pa.py_buffer(b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=use_threads, block_size=max(2**20, 2**11 * width), column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        deque(_rows(content, delimiter), 0)  # names the line of a quotation mark or a huge cell
        raise InputError(
            "The file is not text in one encoding, or has a row of megabytes "
            f"({quoted(error, 80)}); name its encoding with --encoding."
        ) from error
    if odd and use_threads:  # threads do not number the rows
        return _split(content, delimiter, header_line, width, use_threads=False)
    n_rows = table.num_rows + len(odd)
    if _has_long_cell(content, delimiter) or (has_quotes and n_rows < _n_lines(content, start)):
        # The fast reader would let a stray quotation mark swallow the lines below it.
        deque(_rows(content, delimiter), 0)
    lines: Lines = pd.RangeIndex(header_line + 1, header_line + 1 + n_rows)
    others = {
        header_line + n: next(csv.reader([text], delimiter=delimiter)) for n, text in odd.items()
    }
    lines = lines.delete([number - 1 for number in odd]) if odd else lines
    return table, lines, {line: row for line, row in others.items() if any(map(is_filled, row))}


def _n_lines(content: bytes, start: int) -> int:
    ends = content.count(b"\n", start) or content.count(b"\r", start)
    return ends + (content[-1:] not in b"\r\n")


def _has_long_cell(content: bytes, delimiter: str) -> bool:
    """Perhaps beyond the limit of the strict reader, which is twice this stride."""
    starts, is_end = (
        range(0, len(content) - 2**16, 2**16),
        re.compile(b"[\r\n%b]" % re.escape(delimiter.encode())),
    )
    return any(not is_end.search(content, at, at + 2**16) for at in starts)


def _is_blank(cells: Text) -> Bools:
    is_blank = (
        pc.utf8_is_space(cells).fill_null(True)
        if numerals.may_hold(cells, " \t")
        else cells.is_null()
    )
    return np.asarray(is_blank.to_numpy())


def _describe_ragged(ragged: dict[int, Row], width: int) -> str:
    line, row = next(iter(ragged.items()))
    others = f", and {counted(len(ragged) - 1, 'more line')} differ too" if len(ragged) > 1 else ""
    return (
        f"Line {line} (starting {quoted(row[0], 30)}) has {counted(len(row), 'cell')} but the "
        f"header has {width}{others}; mend or delete what is not a record, or give the "
        "separator with --delimiter."
    )
