"""The file of a saved fit: its envelope, its checksum and the keys that all kinds share."""

import json
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

from mismeasure import __version__
from mismeasure.data.errors import InputError, check_limit, quoted
from mismeasure.data.io.output import AnyPath, whole_file
from mismeasure.saving.shapes import check_shapes
from mismeasure.saving.values import Damaged, decode, encode

FORMAT = "mismeasure fit"
VERSION = 2
MAX_SAVED_BYTES = 250_000_000
# Whatever else a fit holds is its kind's own, and stands under "state".
SHARED_KEYS = (
    "call",
    "findings",
    "rows",
    "convergence",
    "tests",
    "estimates",
    "designs",
    "nobs",
    "loglik",
    "n_parameters",
    "intervals",
)


def write_fit(fit: Any, path: AnyPath, source: Path | None) -> None:
    parts = encode(fit)
    # A field that could not be read back must fail now, not on the day that the file is needed.
    check_shapes(decode(parts, type(fit)), {})
    shared = {key: parts.pop(key) for key in SHARED_KEYS if key in parts}
    content = {"kind": fit.kind, **shared, "state": parts}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "sha256": checksum(content),
        "fit": content,
    }
    text = json.dumps(document, allow_nan=False)
    check_limit("bytes in a saved fit", len(text), MAX_SAVED_BYTES)
    with whole_file(path, [source]) as scratch:
        scratch.write_text(text + "\n")


def read_fit(path: AnyPath, class_of: Callable[[str], type | None]) -> Any:
    """`class_of` knows the kinds of fit that a file may hold."""
    name = quoted(path, 200)
    try:
        content = dict(_content(Path(path).expanduser(), name))
        kind, state = content.pop("kind"), content.pop("state")
        record = class_of(kind)
        if record is None:
            raise Damaged(f"{quoted(kind)} is no kind of fit in version {__version__}")
        fit = decode(content | state, record)
        check_shapes(fit, {})
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        reason = error if isinstance(error, Damaged) else "it is cut short, or not valid JSON"
        raise InputError(f"{name} is not a whole saved fit: {reason}.") from error
    return fit


def checksum(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return sha256(text.encode()).hexdigest()


def _content(path: Path, name: str) -> Any:
    check_limit("bytes in a saved fit", path.stat().st_size, MAX_SAVED_BYTES)
    with path.open("rb") as file:
        document = json.loads(file.read(MAX_SAVED_BYTES))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name} is not a saved fit; write one with --save or fit.save(path).")
    version, content = decode(document.get("version"), int), document.get("fit")
    if version > VERSION:
        raise InputError(
            f"{name} is in version {version} of the format, newer than this mismeasure reads "
            f"({VERSION}); open it with a later release."
        )
    if version < 1 or document.get("sha256") != checksum(content):
        raise Damaged("it was changed after it was saved, and its checksum is wrong")
    if version == 1:
        from mismeasure.saving.v1 import migrated

        return migrated(content)
    return content
