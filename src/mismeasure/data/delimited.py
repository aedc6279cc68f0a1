"""CSV and its relatives. Decoding, finding the delimiter and parsing are one library call each."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from mismeasure.data.errors import InputError, quoted
from mismeasure.data.grid import HEADER_SEARCH_ROWS, Grid
from mismeasure.data.names import fold

if TYPE_CHECKING:
    from mismeasure.data.files import File

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = [",", ";", "\t", "|", " "]
SNIFFED_CHARACTERS = 20_000


def open_delimited(content: bytes, file: "File", wanted: Collection[str], everything: bool) -> Grid:
    encoding = _find_encoding(content, file.encoding)

    def lines() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")

    first_lines = list(islice(lines(), HEADER_SEARCH_ROWS))
    if "\0" in "".join(first_lines[:5]):
        raise InputError(
            "The file is not plain text; give it the ending of its format, such as .xlsx, or "
            "name its encoding with --encoding."
        )
    delimiter = {"\\t": "\t", "tab": "\t"}.get(file.delimiter or "", file.delimiter)
    delimiter = delimiter or _find_delimiter(first_lines, wanted)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(f"The delimiter must be one character, not {quoted(delimiter)}.")

    def rows() -> Iterator[list[str]]:
        reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield from reader
        except csv.Error as error:
            raise InputError(
                f"Line {reader.line_num} cannot be read ({error}); look for a stray quotation "
                "mark on or above it."
            ) from error

    grid = Grid(rows, wanted, everything)
    grid.usual_decimal = "." if delimiter == "," else None
    return grid


def _find_encoding(content: bytes, given: str | None) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=[given] if given else ENCODINGS, threshold=1).best()
    if match is None:
        expected = given or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(f"The file is not text in {expected}; name its encoding with --encoding.")
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def _find_delimiter(lines: list[str], wanted: Collection[str]) -> str:
    from clevercsv import Detector

    # A title says nothing about the table's delimiter, so start where the names appear.
    found = [sum(fold(name) in line for name in wanted) for line in map(fold, lines)]
    start = found.index(max(found)) if found else 0
    sample = "".join(lines[start:])[:SNIFFED_CHARACTERS]
    dialect = Detector().detect(sample.rpartition("\n")[0] or sample, delimiters=DELIMITERS)
    return dialect.delimiter if dialect and dialect.delimiter else ","
