"""Where columns come from: the interface, and data frames."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Ints
from mismeasure.data.errors import InputError, listing, named_rows
from mismeasure.data.findings import Finding
from mismeasure.data.io.file import File
from mismeasure.data.names import Header

# Before pandas 3, a change to a frame also reaches whatever shares its arrays.
MUST_COPY = pd.__version__.startswith("2.")
TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
Lines: TypeAlias = Any  # a pandas index, which takes no memory if it has no holes


class Source:
    """A table whose columns are fetched by position, as they were stored."""

    header: Header
    index: "pd.Index[Any]"
    file: "File | None" = None
    path: Path | None = None
    lines: Lines | None = None  # each row's number in its file, for messages
    delimiter: str | None = None  # of a text file
    decimal: str | None = None  # the decimal mark, if the user gave it
    usual_decimal: str | None = "."  # the mark that this kind of source nearly always has
    # The user's own codes for a missing value, by a column's position; under -1, for all columns.
    missing: Mapping[int, tuple[str, ...]] = MappingProxyType({})

    @cached_property
    def findings(self) -> list[Finding]:
        """Whatever has been assumed in reading it."""
        return []

    def note(self, code: str, message: str) -> None:
        if (finding := Finding(code, message)) not in self.findings:
            self.findings.append(finding)

    def rows(self, positions: Ints) -> str:
        """'rows 3 and 8', by index label."""
        return named_rows(self.index[positions[:5]].tolist(), len(positions))

    def where(self, positions: Ints) -> str:
        """Like `rows`, but by line number if this is a file that the user can mend."""
        if self.lines is None:
            return self.rows(positions)
        lines = listing(self.lines[positions[:5]], len(positions))
        return f"{'line' if len(positions) == 1 else 'lines'} {lines}"

    def stored(self, position: int) -> "pd.Series[Any]":
        raise NotImplementedError

    def labels(self, position: int) -> Mapping[Any, str]:
        """A column's value labels, by code."""
        return {}

    def table(self) -> pd.DataFrame:
        """Every column as it was stored."""
        table = pd.concat(map(self.stored, range(len(self.header.names))), axis=1)
        return table.set_axis(self.header.as_written, axis=1)

    def columns(self, positions: Sequence[int]) -> pd.DataFrame:
        return pd.DataFrame({at: self.stored(at).array for at in positions}, copy=False)

    def typed_as_numbers(self, positions: Sequence[int]) -> list[bool]:
        return [not self.labels(at) and self.stored(at).dtype.kind in "fiub" for at in positions]


class PandasSource(Source):
    def __init__(self, frame: pd.DataFrame) -> None:
        # This shields a fit from later changes to the user's frame.
        self._frame = frame.copy(deep=MUST_COPY)
        self.header = Header(frame.columns.tolist())
        self.index = frame.index
        self._columns: dict[int, pd.Series[Any]] = {}

    def stored(self, position: int) -> "pd.Series[Any]":
        if position not in self._columns:
            self._columns[position] = self._frame.iloc[:, position]
        return self._columns[position]

    def table(self) -> pd.DataFrame:
        return self._frame.copy(deep=MUST_COPY)

    def columns(self, positions: Sequence[int]) -> pd.DataFrame:
        return self._frame.iloc[:, list(positions)]

    def typed_as_numbers(self, positions: Sequence[int]) -> list[bool]:
        return [dtype.kind in "fiub" for dtype in self._frame.dtypes.to_numpy()[list(positions)]]


class NarwhalsSource(Source):
    """A polars or Arrow frame."""

    def __init__(self, data: Any) -> None:
        import narwhals as nw

        frame = nw.from_native(data, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        if not isinstance(frame, nw.DataFrame):
            raise InputError(
                f"data must be a pandas or polars frame or a path, not {type(data).__name__}."
            )
        self._native = frame.clone().to_native()  # which, unlike its wrapper, always pickles
        self._names = frame.columns
        self.header = Header(self._names)
        self.index = pd.RangeIndex(len(frame))

    @property
    def _frame(self) -> Any:
        import narwhals as nw

        return nw.from_native(self._native)

    @cached_property
    def _holds_numbers(self) -> list[bool]:
        return [dtype.is_float() or dtype.is_integer() for dtype in self._frame.schema.dtypes()]

    def typed_as_numbers(self, positions: Sequence[int]) -> list[bool]:
        return [self._holds_numbers[at] for at in positions]

    def columns(self, positions: Sequence[int]) -> pd.DataFrame:
        distinct, places = np.unique(positions, return_inverse=True)
        return pd.DataFrame(self._frame[:, distinct.tolist()].to_numpy()[:, places], copy=False)

    def stored(self, position: int) -> "pd.Series[Any]":
        import narwhals as nw

        series = self._frame.get_column(self._names[position])
        if series.dtype.is_integer() and series.null_count():  # floats would lose digits
            gaps = series.is_null().to_numpy()
            return pd.Series(pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), gaps))
        if series.dtype not in (nw.Enum, nw.Categorical, nw.String):
            return pd.Series(series.to_numpy(), copy=False)
        # Coding the text in its own library avoids one Python string for each row.
        text = series.cast(nw.String)
        order = series.dtype.categories if isinstance(series.dtype, nw.Enum) else ()
        labels = list(order) or text.drop_nulls().unique().to_list()
        codes = np.full(len(text), -1)
        if labels:
            coded = text.replace_strict(labels, range(len(labels)), return_dtype=nw.Int64)
            codes = coded.fill_null(-1).to_numpy()
        if order:
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels), ordered=True))
        return pd.Series(np.array([*labels, None], object)[codes], dtype=object)
