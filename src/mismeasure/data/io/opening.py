"""Opening a user's file as a source of columns."""

import bz2
import gzip
import lzma
import re
import sys
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np

from mismeasure.data.errors import InputError, check_choice, check_limit, listing, quoted
from mismeasure.data.io.delimited import open_delimited
from mismeasure.data.io.file import EVERY_COLUMN, File
from mismeasure.data.io.formats import naming_the_file, open_json, open_readstat, open_workbook
from mismeasure.data.io.output import STANDARD_INPUT
from mismeasure.data.io.parquet import PARQUET_ENDINGS, open_feather, open_parquet
from mismeasure.data.io.r import open_r
from mismeasure.data.io.source import Source
from mismeasure.data.names import Header

MAX_UNPACKED_BYTES = 2_000_000_000
Reader: TypeAlias = Callable[[Path, File, Collection[str], bool], Source]
WORKBOOKS, R_FILES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".rdata", ".rda", ".rds")
READERS: dict[str, Reader] = {
    **dict.fromkeys(WORKBOOKS, open_workbook),
    **dict.fromkeys([".sav", ".zsav"], partial(open_readstat, "read_sav")),
    ".dta": partial(open_readstat, "read_dta"),
    ".sas7bdat": partial(open_readstat, "read_sas7bdat"),
    ".xpt": partial(open_readstat, "read_xport"),
    **dict.fromkeys(R_FILES, open_r),
    **dict.fromkeys(PARQUET_ENDINGS, open_parquet),
    **dict.fromkeys([".feather", ".arrow"], open_feather),
    ".json": partial(open_json, False),
    **dict.fromkeys([".jsonl", ".ndjson"], partial(open_json, True)),
}
# R packs its files in any of these ways, which their first bytes tell.
_R_PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


def open_file(file: File, wanted: Collection[str], everything: bool) -> Source:
    if file.decimal is not None:
        check_choice("decimal", file.decimal, [".", ","])
    path = file.location
    try:
        if path != STANDARD_INPUT:
            path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {quoted(file.path, 200)}: {error.strerror}.") from error
    with naming_the_file(file.path), _unpacked(path) as plain:
        ending = ".parquet" if plain.is_dir() else plain.suffix.lower()
        if file.sheet is not None and ending not in WORKBOOKS + R_FILES:
            raise InputError(f"{quoted(file.path, 200)} has no sheets; leave out --sheet (sheet=).")
        if ending in READERS:
            source = READERS[ending](plain, file, wanted, everything or plain != path)
        else:
            content = sys.stdin.buffer.read() if path == STANDARD_INPUT else plain.read_bytes()
            source = open_delimited(content, file, wanted)
    source.file, source.path, source.decimal = file, path, file.decimal
    source.missing = dict(_missing_codes(file.missing, source.header))
    return source


def _missing_codes(given: Any, header: Header) -> Iterator[tuple[int, tuple[str, ...]]]:
    for name, codes in (given if isinstance(given, Mapping) else {EVERY_COLUMN: given}).items():
        listed = tuple(map(str, [codes] if np.isscalar(codes) else codes))
        if name != EVERY_COLUMN:
            yield header.position(name), listed
        elif listed:
            yield -1, listed


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """The file itself, or for the time being a copy of the one table that it packs."""
    ending = path.suffix.lower() if path.is_file() else ""
    if ending == ".zip" or (ending in WORKBOOKS and zipfile.is_zipfile(path)):
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
            if ending == ".zip":
                name = _only_table(archive.namelist(), path)
                with _copied(archive.open(name), Path(name).name) as copy:
                    yield copy
                return
    with path.open("rb") if ending in R_FILES else nullcontext() as file:
        opener = gzip.open if ending == ".gz" else file and _R_PACKERS.get(file.read(2))
    if not opener:
        yield path
        return
    with _copied(opener(path), path.stem if ending == ".gz" else path.name) as copy:
        yield copy


def _only_table(names: Iterable[str], path: Path) -> str:
    """Besides folders, and what a Mac adds to every archive."""
    files = [name for name in names if not re.search(r"/$|(^|/)(\.|__MACOSX/)", name)]
    if len(files) != 1:
        held = listing(map(quoted, files)) or "nothing"
        raise InputError(f"{quoted(path, 200)} must hold one table, but holds {held}; unpack it.")
    return files[0]


@contextmanager
def _copied(stream: Any, name: str) -> Iterator[Path]:
    with stream, TemporaryDirectory() as folder:
        with Path(folder, name).open("wb") as copy:
            while block := stream.read(2**24):
                copy.write(block)
                _check_size(copy.tell())
        yield Path(folder, name)


def _check_size(size: int) -> None:
    check_limit("bytes in an archive when unpacked", size, MAX_UNPACKED_BYTES, "; unpack it first")
