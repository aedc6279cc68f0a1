"""Values to JSON and back. Reading follows annotations, so a file can only fill known fields."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum, EnumType
from functools import cache
from math import isfinite
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from mismeasure.data.errors import quoted
from mismeasure.data.records import Key


class Damaged(ValueError):
    """A value that does not suit its place."""


class SavedField(NamedTuple):
    name: str
    key: str
    annotation: Any
    marks: tuple[object, ...]


_ELEMENT_TYPES: dict[str, set[type]] = {"f": {float, int}, "i": {int}, "b": {bool}}
_LONGEST_AXIS = 10**9


@cache
def saved_fields(record: Any) -> list[SavedField]:
    annotations = get_type_hints(record, include_extras=True)
    found = []
    for part in fields(record):
        if part.init and part.metadata.get("saved", True):
            annotation, marks = annotations[part.name], []
            if get_origin(annotation) is Annotated:
                annotation, *marks = get_args(annotation)
            key = next((mark.key for mark in marks if isinstance(mark, Key)), part.name)
            found.append(SavedField(part.name, key, annotation, tuple(marks)))
    return found


def encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float) and not isfinite(value):
        return {"$float": repr(value)}
    if isinstance(value, np.ndarray):
        # The layout decides the order of a sum, and so a prediction's last digit.
        order: Literal["F", "C"] = "F" if np.isfortran(value) else "C"
        values = encode(value.ravel(order).tolist())
        return {"shape": list(value.shape), "order": order, "values": values}
    if is_dataclass(value):
        record: Any = type(value)
        return {part.key: encode(getattr(value, part.name)) for part in saved_fields(record)}
    if isinstance(value, Mapping):
        return {decode(key, str): encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(encode, value))
    # What is left, such as a date that labels a class, is kept as its text.
    return value if value is None or isinstance(value, str | int | float) else str(value)


def decode(data: Any, annotation: Any) -> Any:
    """A union takes the first of its members that the data suits."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        for member in parts:
            with suppress(Damaged):
                return decode(data, member)
    elif kind is Any:
        return _decode_plain(data)
    elif kind is Literal:
        if data in parts:
            return data
    elif isinstance(kind, EnumType):
        with suppress(ValueError):
            return kind(data)
    elif kind is float:
        if type(number := _decode_plain(data)) in (int, float):
            return number
    elif kind in (str, int, bool, NoneType):
        if type(data) is kind:
            return data
    elif isinstance(data, list):
        if kind in (list, Sequence) or (kind is tuple and parts[-1] is ...):
            items = [decode(item, parts[0]) for item in data]
            return items if kind is list else tuple(items)
        if kind is tuple and len(parts) == len(data):
            return tuple(map(decode, data, parts))
    elif isinstance(data, dict):
        if kind in (dict, Mapping):
            return {key: decode(item, parts[1]) for key, item in data.items()}
        if kind is np.ndarray:
            return decode_array(data, get_args(parts[1])[0])
        if is_dataclass(kind):
            return _decode_record(data, kind)
    raise Damaged(f"{quoted(data, 30)} is not of the type that belongs there")


def _decode_plain(data: Any) -> Any:
    if isinstance(data, list):
        return list(map(_decode_plain, data))
    if not isinstance(data, dict):
        return data
    if len(data) == 1 and data.get("$float") in ("nan", "inf", "-inf"):
        return float(data["$float"])
    return {key: _decode_plain(item) for key, item in data.items()}


def decode_array(data: dict[str, Any], dtype: Any) -> Any:
    shape = decode(data.get("shape"), list[int])
    order = decode(data.get("order"), Literal["C", "F"])
    values = decode(data.get("values"), list[Any])
    allowed = _ELEMENT_TYPES[np.dtype(dtype).kind]
    if set(map(type, values)) <= allowed and all(0 <= size <= _LONGEST_AXIS for size in shape):
        with suppress(ValueError, OverflowError):
            return np.array(values, dtype).reshape(shape, order=order)
    raise Damaged("an array's values do not suit its shape or its type")


def _decode_record(data: dict[str, Any], record: Any) -> Any:
    known = {part.key: part for part in saved_fields(record)}
    given = {}
    for key, item in data.items():
        if key not in known:
            raise Damaged(f"the key {quoted(key)} is unknown")
        try:
            given[known[key].name] = decode(item, known[key].annotation)
        except Damaged as error:
            raise Damaged(f"in {key}, {error}") from None
    with suppress(ValueError, TypeError, LookupError, ArithmeticError):
        return record(**given)
    raise Damaged("its parts do not agree")
