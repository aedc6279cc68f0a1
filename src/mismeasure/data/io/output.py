"""Writing files: whole or not at all, and never over the input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias
from uuid import uuid4

from mismeasure.data.errors import InputError, quoted

AnyPath: TypeAlias = str | os.PathLike[str]

STANDARD_INPUT = Path("-")


def check_target(path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> Path:
    """Refuse a path that cannot be written, or that is one of the inputs."""
    target = Path(path).expanduser()
    try:
        if target.is_dir():
            raise InputError(f"Cannot write {quoted(target, 200)}: it is a folder.")
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {quoted(target, 200)}: it is not a regular file.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {quoted(target, 200)}: its folder does not exist.")
    except OSError as error:
        raise InputError(f"Cannot write {quoted(target, 200)}: {error.strerror}.") from error
    if any(_is_input(target, Path(source)) for source in filter(None, inputs)):
        raise InputError(f"{quoted(target, 200)} is the input; choose another name to write.")
    return target


def _is_input(target: Path, source: Path) -> bool:
    """Under any name: through a link, as redirected standard input, or in an input folder."""
    with suppress(OSError):
        status = os.fstat(0) if source == STANDARD_INPUT else source.expanduser().stat()
        places = [target, *target.resolve().parents]
        return any(place.exists() and os.path.samestat(place.stat(), status) for place in places)
    return False


@contextmanager
def whole_file(path: AnyPath, inputs: Iterable[AnyPath | None] = ()) -> Iterator[Path]:
    """A scratch path to write, which takes the place of `path` only if all goes well."""
    target = check_target(path, inputs).resolve()
    scratch = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        # Confidential output must not become readable by more people than the file it replaces.
        scratch.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {quoted(path, 200)}: {error.strerror or error}.") from error
    finally:
        scratch.unlink(missing_ok=True)
