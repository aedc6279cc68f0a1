"""Opening a user's file as a source of columns."""

import gzip
import sys
import zlib
from collections.abc import Collection
from pathlib import Path
from stat import S_ISDIR

from mismeasure.data.errors import InputError, check_choice, quoted
from mismeasure.data.io.delimited import open_delimited
from mismeasure.data.io.file import File
from mismeasure.data.io.formats import READERS
from mismeasure.data.io.output import STANDARD_INPUT
from mismeasure.data.io.source import Source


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
