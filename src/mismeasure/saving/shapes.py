"""Checking that the parts of a loaded fit agree, because kernels check nothing."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from mismeasure.data.records import Among, Axes
from mismeasure.saving.values import Damaged, saved_fields


def check_shapes(value: Any, lengths: Mapping[str, int]) -> None:
    """Hold every record within `value` to its `Axes` and `Among`. `lengths` are known already."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            check_shapes(item, lengths)
    elif is_dataclass(value):
        _check_record(value, dict(lengths))


def _check_record(record: Any, lengths: dict[str, int]) -> None:
    parts = [(part, getattr(record, part.name)) for part in saved_fields(record.__class__)]
    try:
        implied = record._lengths() if hasattr(record, "_lengths") else {}
    except (ValueError, LookupError, TypeError):
        raise Damaged("its parts do not agree") from None
    for axis, length in implied.items():
        if lengths.setdefault(axis, length) != length:
            raise Damaged(f"its parts do not agree on the number of {axis}")
    marks = [(part.key, mark, item) for part, item in parts for mark in part.marks]
    for key, mark, item in marks:
        if isinstance(mark, Axes) and item is not None and not _has_axes(item, mark, lengths):
            raise Damaged(f"its parts do not agree on the shape of {key}")
    for key, mark, item in marks:
        if isinstance(mark, Among) and item is not None and not _is_among(item, mark, lengths):
            raise Damaged(f"{key} holds a value that is not allowed")
    check_shapes([item for _, item in parts], lengths)


def _has_axes(item: Any, mark: Axes, lengths: dict[str, int]) -> bool:
    """An axis that is met for the first time gets its length here."""
    shape = item.shape if isinstance(item, np.ndarray) else (len(item),)
    return len(shape) == len(mark.axes) and all(
        length == (lengths.setdefault(axis, length) if isinstance(axis, str) else axis)
        for axis, length in zip(mark.axes, shape, strict=True)
    )


def _is_among(item: Any, mark: Among, lengths: dict[str, int]) -> bool:
    allowed = mark.allowed
    if isinstance(allowed, str):
        allowed = range(mark.least, lengths[allowed])
    return all(value in allowed for value in np.ravel(item).tolist())
