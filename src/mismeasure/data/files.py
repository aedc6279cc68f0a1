"""Opening a user's file as a source of columns."""

import gzip
import sys
import zlib
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from stat import S_ISDIR

from mismeasure.data.delimited import open_delimited
from mismeasure.data.errors import InputError, check_choice, quoted
from mismeasure.data.formats import READERS
from mismeasure.data.output import STANDARD_INPUT
from mismeasure.data.sources import Source


@dataclass(frozen=True)
class File:
    """A path, with what the file cannot say for itself. Pass it wherever data is wanted.

    `missing` lists extra codes for a missing value, such as "-99". `sheet` names a sheet of a
    workbook or a data frame of an RData file.
    """

    path: str | PathLike[str]
    _: KW_ONLY
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    missing: Collection[str | float] = ()
    sheet: str | int | None = None

    @property
    def location(self) -> Path:
        """The path, in a form that holds wherever the working directory goes."""
        path = Path(self.path)
        return path if path == STANDARD_INPUT else path.expanduser().absolute()


def open_file(file: File, wanted: Collection[str], everything: bool) -> Source:
    if file.decimal is not None:
        check_choice("decimal", file.decimal, [".", ","])
    path = file.location
    try:
        is_folder = path != STANDARD_INPUT and S_ISDIR(path.stat().st_mode)
        reader = READERS.get(".parquet" if is_folder else path.suffix.lower())
        if file.sheet is not None and not (reader and reader.has_sheets):
            raise InputError(f"{quoted(file.path, 200)} has no sheets; leave out --sheet (sheet=).")
        if reader:
            source = reader.open(file, wanted, everything)
        else:
            source = open_delimited(_content(path), file, wanted, everything)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {quoted(file.path, 200)}: {reason}.") from error
    source.file, source.path, source.decimal = file, path, file.decimal
    codes = [file.missing] if isinstance(file.missing, str | int | float) else file.missing
    source.missing = tuple(map(str, codes))
    return source


def _content(path: Path) -> bytes:
    if path == STANDARD_INPUT:
        return sys.stdin.buffer.read()
    content = path.read_bytes()
    return gzip.decompress(content) if path.suffix.lower() == ".gz" else content
