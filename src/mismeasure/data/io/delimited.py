"""CSV and its relatives. Decoding, finding the delimiter and parsing are one library call each."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import islice
from math import inf
from operator import itemgetter

from mismeasure.data.errors import InputError, quoted
from mismeasure.data.io.file import File
from mismeasure.data.io.grid import HEADER_SEARCH_ROWS, Grid, most_names
from mismeasure.data.names import fold

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
DELIMITERS = [",", ";", "\t", "|", " "]
ONE_COLUMN = "\x1f"  # a delimiter that splits nothing
SNIFFED_CHARACTERS = 20_000


def open_delimited(content: bytes, file: File, wanted: Collection[str], everything: bool) -> Grid:
    encoding = _find_encoding(content, file.encoding)

    def lines() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")

    first_lines = list(islice(lines(), HEADER_SEARCH_ROWS)) or [""]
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
    grid.delimiter = delimiter
    grid.usual_decimal = "." if delimiter in (",", ONE_COLUMN) else None
    return grid


def _find_encoding(content: bytes, given: str | None) -> str:
    from charset_normalizer import from_bytes

    # The library scores prose, and by that score a column of "€ 5" is best read as "â‚¬ 5".
    matches = from_bytes(content, cp_isolation=[given] if given else ENCODINGS, threshold=inf)
    possible = [encoding for match in matches for encoding in match.could_be_from_charset]
    if not possible:
        expected = given or "UTF-8, UTF-16 or Windows-1252"
        raise InputError(f"The file is not text in {expected}; name its encoding with --encoding.")
    return "utf_8_sig" if "utf_8" in possible else possible[0]


def _find_delimiter(lines: list[str], wanted: Collection[str]) -> str:
    """Among the delimiters that set the wanted names apart, the one that suits the rows below."""
    from clevercsv import Detector

    unquoted = [line.replace('"', "") for line in lines]
    found = {d: most_names((line.split(d) for line in unquoted), wanted) for d in DELIMITERS}
    # A title says nothing about the table's delimiter, so start where the names appear.
    most, start = max(found.values(), key=itemgetter(0))
    candidates = [delimiter for delimiter in DELIMITERS if found[delimiter][0] == most]
    if most == 1 and fold(unquoted[start]) in map(fold, wanted):
        return ONE_COLUMN
    sample = "".join(lines[start:])[:SNIFFED_CHARACTERS]
    dialect = Detector().detect(sample.rpartition("\n")[0] or sample, delimiters=candidates)
    return (dialect and dialect.delimiter) or candidates[0]
