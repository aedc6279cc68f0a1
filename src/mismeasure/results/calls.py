"""Writing a call down as code that would repeat it."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mismeasure.data.dataset import Dataset
from mismeasure.data.io.file import File

LONGEST_LITERAL = 400
# Arguments that hold the user's rows, whatever their type.
DATA = ("data", "triples", "observed", "predicted", "labels", "checked", "audited")


def written_call(name: str, bound: inspect.BoundArguments) -> str:
    """'mm.name(...)', or the owner's call and '.name(...)' for a method. Defaults are left out."""
    owner, words = "mm", []
    for key, value in bound.arguments.items():
        parameter = bound.signature.parameters[key]
        text = _literal(value, key)
        if key == "self":
            owner = value.call or "fit"
        elif parameter.kind is parameter.VAR_POSITIONAL:
            words += [_literal(item, key) for item in value]
        elif parameter.kind is parameter.VAR_KEYWORD:
            words += [f"{option}={_literal(item, option)}" for option, item in value.items()]
        elif parameter.default is parameter.empty and parameter.kind != parameter.KEYWORD_ONLY:
            words.append(text)
        elif text != _literal(parameter.default, key):
            words.append(f"{key}={text}")
    return f"{owner}.{name}({', '.join(words)})"


def _file_of(data: object) -> File | None:
    if isinstance(data, Dataset):
        return data.source.file
    if isinstance(data, str | PathLike):
        return File(data)
    return data if isinstance(data, File) else None


def input_path(arguments: Mapping[str, Any]) -> Path | None:
    """The file that a call read, or that the result which it was given came from."""
    for name, value in arguments.items():
        if name in DATA and (file := _file_of(value)):
            return value.source.path if isinstance(value, Dataset) else file.location
        if isinstance(source := getattr(value, "source", None), Path):
            return source
    return None


def _literal(value: Any, name: str) -> str:
    """A setting as code. Anything that could hold rows of data appears only by its name."""
    if name in DATA and value is not None:
        return _file_literal(_file_of(value), name)
    if isinstance(getattr(value, "call", None), str):
        return value.call or name
    if is_dataclass(value):
        return f"mm.{type(value).__name__}({', '.join(_settings(value))})"
    # A square array is a matrix of rates or costs, where any other may be a column.
    if isinstance(value, np.ndarray) and value.ndim == 2 and len(value) == len(value.T):
        value = value.tolist()
    try:
        text = repr(_plain(value))
    except TypeError:
        return name
    return text if isinstance(value, str) or len(text) <= LONGEST_LITERAL else name


def _file_literal(file: File | None, name: str) -> str:
    if file is None:
        return name
    # The folder is left out: it would tell the reader of a report about the sender's disk.
    settings = list(_settings(replace(file, path=Path(file.path).name)))
    return f"mm.File({', '.join(settings)})" if settings[1:] else settings[0]


def _settings(value: Any) -> Iterator[str]:
    for part in fields(value):
        if part.init:
            text = _literal(getattr(value, part.name), part.name)
            if part.default is MISSING:
                yield f"{part.name}={text}" if part.kw_only else text
            elif text != _literal(part.default, part.name):
                yield f"{part.name}={text}"


def _plain(value: Any) -> Any:
    """Python's own types, whose `repr` is code; a TypeError for a column, frame or model."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | range) and len(value) <= LONGEST_LITERAL:
        return tuple(map(_plain, value)) if isinstance(value, tuple) else list(map(_plain, value))
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError
