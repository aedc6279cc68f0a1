"""The JSON format of saved fits, which docs/saved-fits.md describes.

Reading follows the type annotations of the result's dataclasses, so a file can only fill their
fields. Nothing that it names is imported or called.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import Field, fields, is_dataclass
from hashlib import sha256
from math import isfinite
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from mismeasure import __version__
from mismeasure.data.errors import InputError, check_limit, quoted
from mismeasure.data.output import AnyPath, whole_file

FORMAT = "mismeasure fit"
VERSION = 1
MAX_SAVED_BYTES = 250_000_000

_ELEMENT_TYPES: dict[str, set[type]] = {"f": {float, int}, "i": {int}, "b": {bool}}


class Damaged(ValueError):
    """A value that does not suit its place."""


def write_fit(fit: Any, path: AnyPath, source: Path | None) -> None:
    content = _encode(fit)
    # A field that could not be read back must fail now, not on the day that the file is needed.
    _decode(content, type(fit))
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
        content = _content(Path(path).expanduser(), name)
        kind = class_of(content["$type"])
        if kind is None:
            raise Damaged(f"{quoted(content['$type'])} is no kind of fit in version {__version__}")
        return _decode(content, kind)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        reason = error if isinstance(error, Damaged) else "it is cut short, or not valid JSON"
        raise InputError(f"{name} is not a whole saved fit: {reason}.") from error


def checksum(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return sha256(text.encode()).hexdigest()


def _content(path: Path, name: str) -> Any:
    check_limit("bytes in a saved fit", path.stat().st_size, MAX_SAVED_BYTES)
    with path.open("rb") as file:
        document = json.loads(file.read(MAX_SAVED_BYTES))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name} is not a saved fit; write one with --save or fit.save(path).")
    version, content = _decode(document.get("version"), int), document.get("fit")
    if version > VERSION:
        raise InputError(
            f"{name} is in version {version} of the format, newer than this mismeasure reads "
            f"({VERSION}); open it with a later release."
        )
    if version < 1 or document.get("sha256") != checksum(content):
        raise Damaged("it was changed after it was saved, and its checksum is wrong")
    return content


def _saved_fields(kind: Any) -> list[Field[Any]]:
    return [part for part in fields(kind) if part.init and part.metadata.get("saved", True)]


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not isfinite(value):
        return {"$float": repr(value)}
    if isinstance(value, np.ndarray):
        # The layout decides the order of a sum, and so a prediction's last digit.
        order: Literal["F", "C"] = "F" if np.isfortran(value) else "C"
        values = _encode(value.ravel(order).tolist())
        return {"shape": list(value.shape), "order": order, "values": values}
    if is_dataclass(value):
        parts = {part.name: _encode(getattr(value, part.name)) for part in _saved_fields(value)}
        return {"$type": type(value).__name__, **parts}
    if isinstance(value, Mapping):
        return {_decode(key, str): _encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encode, value))
    # What is left, such as a date that labels a class, is kept as its text.
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _decode(data: Any, annotation: Any) -> Any:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        for member in parts:
            with suppress(Damaged):
                return _decode(data, member)
    elif kind is Any:
        return _decode_plain(data)
    elif kind is Literal:
        if data in parts:
            return data
    elif kind is float:
        if type(number := _decode_plain(data)) in (int, float):
            return number
    elif kind in (str, int, bool, NoneType):
        if type(data) is kind:
            return data
    elif isinstance(data, list):
        if kind in (list, Sequence) or (kind is tuple and parts[-1] is ...):
            items = [_decode(item, parts[0]) for item in data]
            return items if kind is list else tuple(items)
        if kind is tuple and len(parts) == len(data):
            return tuple(map(_decode, data, parts))
    elif isinstance(data, dict):
        if kind in (dict, Mapping):
            return {key: _decode(item, parts[1]) for key, item in data.items()}
        if kind is np.ndarray:
            return _decode_array(data, get_args(parts[1])[0])
        if is_dataclass(kind):
            return _decode_dataclass(data, kind)
    raise Damaged(f"{quoted(data, 30)} is not of the type {getattr(kind, '__name__', kind)}")


def _decode_plain(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(_decode_plain, data))
    if not isinstance(data, dict):
        return data
    if len(data) == 1 and data.get("$float") in ("nan", "inf", "-inf"):
        return float(data["$float"])
    return {key: _decode_plain(item) for key, item in data.items()}


def _decode_array(data: dict[str, Any], dtype: Any) -> Any:
    shape = _decode(data.get("shape"), list[int])
    order = _decode(data.get("order"), Literal["C", "F"])
    values = _decode(data.get("values"), list[Any])
    allowed = _ELEMENT_TYPES[np.dtype(dtype).kind]
    if set(map(type, values)) <= allowed and all(0 <= size <= MAX_SAVED_BYTES for size in shape):
        with suppress(ValueError, OverflowError):
            return np.array(values, dtype).reshape(shape, order=order)
    raise Damaged("an array's values do not suit its shape or its type")


def _decode_dataclass(data: dict[str, Any], base: Any) -> Any:
    kind = next((kind for kind in _family(base) if kind.__name__ == data.get("$type")), None)
    if kind is None:
        raise Damaged(f"{quoted(data.get('$type'))} stands in the place of {base.__name__}")
    annotations = get_type_hints(kind)
    known = {part.name for part in _saved_fields(kind)}
    given = {}
    for name in data.keys() - {"$type"}:
        if name not in known:
            raise Damaged(f"{kind.__name__} has no field {quoted(name)}")
        try:
            given[name] = _decode(data[name], annotations[name])
        except Damaged as error:
            raise Damaged(f"in {name}, {error}") from None
    with suppress(ValueError, TypeError, LookupError, ArithmeticError):
        value = kind(**given)
        # Kernels do not check their bounds, so arrays that disagree must never reach them.
        if not hasattr(value, "_is_consistent") or value._is_consistent():
            return value
    raise Damaged(f"the parts of {kind.__name__} do not agree")


def _family(base: Any) -> Iterator[Any]:
    yield base
    for child in base.__subclasses__():
        if child.__module__.startswith("mismeasure."):
            yield from _family(child)
