"""Writing files: whole or not at all, never over the input, and with text kept as text."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias
from uuid import uuid4

from mismeasure.data.errors import InputError, check_choice, quoted

if TYPE_CHECKING:
    import pandas as pd

AnyPath: TypeAlias = str | PathLike[str]

DELIMITER_OF = {".csv": ",", ".txt": "\t", ".tsv": "\t"}
TABLE_FORMATS = list(DELIMITER_OF)
# A spreadsheet runs a cell that starts with one of these as a formula, unless it is a number.
_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])(?![-+]?\d+\.?\d*$)"


def check_target(path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> Path:
    """Refuse a path that cannot be written, or that is one of the inputs."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"Cannot write {quoted(target, 200)}: it is a folder.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {quoted(target, 200)}: its folder does not exist.")
    for source in filter(None, inputs):
        if target.exists() and Path(source).exists() and target.samefile(source):
            raise InputError(f"{quoted(target, 200)} is the input; choose another name to write.")
    return target


@contextmanager
def whole_file(path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> Iterator[Path]:
    """A scratch path to write, which takes the place of `path` only if all goes well."""
    target = check_target(path, inputs).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {quoted(path, 200)}: it is not a regular file.")
    scratch = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        # Confidential output must not become readable by more people than the file it replaces.
        scratch.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {quoted(path, 200)}: {error.strerror}.") from error
    finally:
        scratch.unlink(missing_ok=True)


def check_table_format(path: AnyPath) -> str:
    suffix = Path(path).suffix.lower()
    check_choice(f"The ending of {quoted(path, 200)}", suffix, TABLE_FORMATS)
    return suffix


def write_table(
    frame: "pd.DataFrame", path: AnyPath, inputs: Iterable[AnyPath | None] = ()
) -> None:
    """Write a frame, without its index, in the format that the path's ending names."""
    delimiter = DELIMITER_OF[check_table_format(path)]
    safe = frame.apply(
        lambda column: (
            column
            if column.dtype.kind in "fiub"
            else column.astype("string[python]").str.replace(_FORMULA, "'", regex=True)
        )
    )
    safe.columns = frame.columns.astype("string[python]").str.replace(_FORMULA, "'", regex=True)
    with whole_file(path, inputs) as scratch:
        # The byte-order mark makes Excel read the file as UTF-8.
        safe.to_csv(scratch, sep=delimiter, index=False, encoding="utf-8-sig")
