"""R's data frames. A column means what its class says, and one that is not used does no harm."""

from collections.abc import Callable, Collection, Mapping
from math import prod
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.data.errors import InputError, quoted
from mismeasure.data.io.file import File
from mismeasure.data.io.grid import choose_sheet, noting_rivals
from mismeasure.data.io.source import Source
from mismeasure.data.names import Header

_SECONDS_IN = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
Convert: TypeAlias = Callable[[Any], Any]


class RFrame(Source):
    def __init__(self, frame: Any, convert: Convert) -> None:
        attributes = _members(frame.attributes, convert)
        self.header = Header(_vector(attributes["names"], convert).tolist())
        row_names = _vector(attributes["row.names"], convert)
        self._labels: dict[int, dict[Any, str]] = {}
        self._columns: list[Any] = []  # in place of a column that cannot be used, the reason
        for position, column in enumerate(frame.value):
            try:
                values, self._labels[position] = _column(column, convert)
                self._columns.append(values)
            except (ValueError, TypeError, KeyError, NotImplementedError) as error:
                self._columns.append(str(error))
        # Row numbers are stored as a gap and their count.
        n_rows = abs(int(row_names[1])) if row_names.hasnans else len(row_names)
        is_numbered = row_names.dtype.kind in "fiu"
        self.index = (
            pd.RangeIndex(n_rows) if is_numbered else pd.Index(row_names.tolist(), dtype=object)
        )

    def stored(self, position: int) -> "pd.Series[Any]":
        if isinstance(column := self._columns[position], str):
            name = quoted(self.header.names[position])
            raise InputError(f"{name} cannot be used: {column}. Save it as plain columns in R.")
        return pd.Series(column.array, self.index, copy=False)

    def labels(self, position: int) -> Mapping[Any, str]:
        return self._labels.get(position, {})


def open_r(path: Path, file: File, wanted: Collection[str], everything: bool) -> Source:
    import rdata

    parsed = rdata.parser.parse_file(path, extension=path.suffix.lower())
    convert = rdata.conversion.SimpleConverter(default_encoding=file.encoding or "utf-8").convert
    objects = _members(parsed.object, convert) or {path.stem: parsed.object}
    # A workspace may also hold functions and models.
    frames = {
        name: RFrame(item, convert)
        for name, item in objects.items()
        if item.info.type.name == "VEC" and "data.frame" in _classes(item, convert)
    }
    if not frames:
        raise InputError(f"{quoted(file.path, 200)} holds no data frame.")
    name, *rivals = choose_sheet(
        list(frames), file.sheet, lambda n: [frames[n].header.names], wanted
    )
    return noting_rivals(frames[name], name, rivals)


def _members(link: Any, convert: Convert) -> dict[str, Any]:
    """The named members of one of R's linked lists."""
    members = {}
    while link is not None and link.info.type.name == "LIST":
        name = str(convert(link.tag))
        members[name], link = link.value
    return members


def _classes(item: Any, convert: Convert) -> list[str]:
    classes = _members(item.attributes, convert).get("class")
    return [] if classes is None else _vector(classes, convert).tolist()


def _vector(item: Any, convert: Convert) -> "pd.Series[Any]":
    """The bare values, whatever their class."""
    if item.info.type.name == "STR":
        return pd.Series(
            [None if cell.value is None else str(convert(cell)) for cell in item.value],
            dtype=object,
        )
    if item.info.type.name not in ("LGL", "INT", "REAL"):
        raise ValueError("it holds lists or a table")
    # R's NA is a masked whole number, or a NaN of its own that would make arithmetic warn.
    is_missing = np.ma.getmaskarray(item.value) | pd.isna(np.asarray(item.value))
    values = np.asarray(item.value)
    return pd.Series(np.where(is_missing, np.nan, values) if is_missing.any() else values)


def _column(item: Any, convert: Convert) -> tuple["pd.Series[Any]", dict[Any, str]]:
    """The values, and their labels by code."""
    values, classes = _vector(item, convert), _classes(item, convert)
    attributes = _members(item.attributes, convert)

    def given(name: str) -> "pd.Series[Any]":
        return _vector(attributes[name], convert) if name in attributes else values[:0]

    if (width := prod(given("dim").tolist()[1:])) > 1:
        raise ValueError(f"it is a matrix of {width} columns")
    if "factor" in classes:
        codes, levels = pd.factorize(given("levels"))  # a level may be NA
        positions = np.append(codes, -1)[values.fillna(0).to_numpy(np.intp) - 1]
        return pd.Series(pd.Categorical.from_codes(positions, levels, "ordered" in classes)), {}
    if "integer64" in classes:
        whole = np.ascontiguousarray(item.value, np.float64).view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)), {}
    if "Date" in classes or "POSIXct" in classes:
        return pd.to_datetime(values * (86_400 if "Date" in classes else 1), unit="s"), {}
    if "difftime" in classes:
        return pd.to_timedelta(values * _SECONDS_IN[given("units")[0]], unit="s"), {}
    if "labels" not in attributes:
        return _answered(values, given), {}
    texts = _vector(_members(attributes["labels"].attributes, convert)["names"], convert)
    return _answered(values, given), dict(zip(given("labels"), texts, strict=True))


def _answered(values: "pd.Series[Any]", given: Callable[[str], Any]) -> "pd.Series[Any]":
    """Without the codes that SPSS declared as missing."""
    is_missing = values.isin(given("na_values"))
    if len(limits := given("na_range")):
        is_missing |= values.between(*limits)
    return values.mask(is_missing)
