"""A user's table, with each column converted to the type that a method asks for."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from os import PathLike
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import MISSING_NUMBER, NO_AND_YES, Binary, Groups, label_of
from mismeasure.data.errors import InputError, NoRowsError, listing, quoted
from mismeasure.data.findings import RowCount
from mismeasure.data.io import numerals
from mismeasure.data.io.conversion import Converter
from mismeasure.data.io.file import File
from mismeasure.data.io.opening import open_file
from mismeasure.data.io.source import NarwhalsSource, PandasSource, Source
from mismeasure.data.io.writing import TextDialect
from mismeasure.data.names import column_name

# A pandas or polars frame, a mapping of columns, a path, a File or a Dataset.
Data: TypeAlias = Any
Scalar = TypeVar("Scalar", bound=np.generic)


class Dataset:
    """Typed columns by name. Whatever was assumed in reading them collects in `findings`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.header = source.header
        self.index = source.index
        self.findings = source.findings
        self._rows: Ints | None = None
        self._converter = Converter(source)
        self._replaced: dict[int, Floats] = {}  # over all the source's rows
        self._groups: dict[int, Groups] = {}

    @classmethod
    def open(cls, data: Data, names: Iterable[str | None] = (), everything: bool = False) -> Self:
        """Open data that must hold the named columns. `everything` says that all will be read."""
        wanted = list(dict.fromkeys(column_name(name) for name in names if name is not None))
        dataset = data if isinstance(data, cls) else cls(_source_of(data, wanted, everything))
        for name in wanted:
            dataset.header.position(name)
        if not len(dataset):
            raise NoRowsError("The data has no rows.")
        dataset._converter.named += wanted
        return dataset

    def __len__(self) -> int:
        return len(self.index)

    def of_chosen_rows(self) -> Self:
        """Records that were picked from a table: the last is no total, whatever it holds."""
        self._converter.may_hold_total = False
        return self

    def take(self, keep: Bools) -> Self:
        """Some of the rows. Messages still name them as the user knows them."""
        if keep.all():
            return self
        part = copy(self)
        part.index = self.index[keep]
        part._rows = np.flatnonzero(keep) if self._rows is None else self._rows[keep]
        part._groups = {}
        return part

    def replace(self, name: str, values: Floats) -> Self:
        """The same rows with numbers in place of one column."""
        position = self.header.position(name)
        whole = np.full(len(self.source.index), np.nan)
        whole[slice(None) if self._rows is None else self._rows] = values
        changed = copy(self)
        changed._replaced = self._replaced | {position: whole}
        changed._groups = {at: groups for at, groups in self._groups.items() if at != position}
        return changed

    def rows(self, mask: Bools) -> str:
        """'rows 3 and 8', by index label as in per-row output. For findings."""
        return self.source.rows(self._positions(mask))

    def where(self, mask: Bools) -> str:
        """Like `rows`, but by line number if the data is a file to be mended. For errors."""
        return self.source.where(self._positions(mask))

    def refuse(self, mask: Bools, problem: str, advice: str = "") -> None:
        """Raise an error that names the rows, if there are any."""
        if mask.any():
            raise InputError(f"{problem} in {self.where(mask)}{advice and '; ' + advice}.")

    def raw(self, name: str) -> "pd.Series[Any]":
        """A column as it was stored, such as an identifier to carry into the output."""
        position = self.header.position(name)
        replaced = self._replaced.get(position)
        series = self.source.column(position) if replaced is None else pd.Series(replaced)
        return (series if self._rows is None else series.iloc[self._rows]).set_axis(self.index)

    def typed(self, name: str) -> "pd.Series[Any]":
        """Like `raw`, but numbers in a file become numbers where that loses nothing, unlike 007."""
        return self._typed(self.raw(name))

    def table(self) -> pd.DataFrame:
        """The whole source, with each column as from `typed`."""
        table = self.source.table()
        if self.source.lines is not None:
            for at in range(table.shape[1]):
                table.isetitem(at, self._typed(table.iloc[:, at]).array)
        return table

    def _typed(self, column: "pd.Series[Any]") -> "pd.Series[Any]":
        if self.source.lines is None:
            return column
        if self.source.delimiter is not None:
            values = numerals.exact_numbers(column.to_numpy(), self.dialect.decimal, MISSING_NUMBER)
            column = column if values is None else pd.Series(values, column.index)
        return column.mask(column == "").infer_objects()

    @cached_property
    def dialect(self) -> TextDialect:
        """How a text file is written, so that files made from it open in the same programs."""
        if self.source.delimiter is None:
            return TextDialect()
        marks = (numerals.evident_mark(self.raw(name).to_numpy()) for name in self._converter.named)
        return TextDialect(
            self.source.delimiter, self.source.decimal or next(filter(None, marks), ".")
        )

    def is_numeric(self, name: str) -> bool:
        """Whether a column is meant as numbers, even if some cells are not."""
        position = self.header.position(name)
        return position in self._replaced or self._converter.is_numeric(position)

    def numeric(self, names: Sequence[str]) -> Bools:
        """`is_numeric` for many columns. Quick for very wide frames."""
        typed = self.source.typed_as_numbers([self.header.position(name) for name in names])
        return np.array([t or self.is_numeric(n) for t, n in zip(typed, names, strict=True)], bool)

    def numbers(self, name: str) -> Floats:
        """Finite numbers, and NaN where a cell is empty. The array is read-only."""
        replaced = self._replaced.get(self.header.position(name))
        return self._select(self._converter.numbers(name) if replaced is None else replaced)

    def matrix(self, names: Sequence[str]) -> Floats:
        """Numeric columns side by side, (rows, columns). Quick for very wide frames too."""
        if self._replaced:
            return np.column_stack([self.numbers(name) for name in names])
        return self._select(self._converter.matrix(names))

    def weights(self, name: str | None) -> Floats:
        """Weights of 0 or more, present in every row; all 1 without a column."""
        if name is None:
            return np.ones(len(self))
        weights = self.numbers(name)
        self.refuse(np.isnan(weights), f"The weight {quoted(name)} is missing")
        self.refuse(weights < 0, f"The weight {quoted(name)} is negative")
        if not weights.any():
            raise InputError(f"The weight {quoted(name)} is 0 in every row.")
        return weights

    def groups(self, name: str, *others: str) -> Groups:
        """A column read as text, so that 01 is not 1; or the combinations of several."""
        position = self.header.position(name)
        if position not in self._groups:
            self._groups[position] = Groups.of(self.raw(name), self.source.missing)
            self._note_case_variants(name, self._groups[position].labels)
        groups = self._groups[position]
        return groups.crossed(self.groups(*others)) if others else groups

    def ordered(self, name: str, levels: Sequence[object] | None = None) -> Groups:
        """Categories in the order of `levels`, of an ordered type or of their numbers."""
        dtype = self.raw(name).dtype
        groups = self._values(name)
        if isinstance(levels, str):
            raise InputError(f"levels must be a list, lowest first, not the text {quoted(levels)}.")
        if levels is not None:
            labels = list(map(label_of, levels))
            if len(set(labels)) < len(labels):
                raise InputError(
                    f"levels repeats a value: {listing(map(quoted, labels), most=12)}."
                )
            arranged = groups.arranged(labels)
            unlisted = (arranged.codes < 0) & (groups.codes >= 0)
            strays = listing(quoted(label) for label in groups.labels if label not in labels)
            self.refuse(unlisted, f"{quoted(name)} holds {strays}, not among the levels,")
            return arranged
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            return groups.arranged(list(map(label_of, dtype.categories)))
        if all(isinstance(value, int | float) for value in groups.values):
            return groups.arranged([groups.labels[at] for at in np.argsort(groups.values)])
        if len(groups.labels) == 2 and (pair := _no_and_yes(groups.labels)):
            return groups.arranged(sorted(groups.labels, key=lambda x: pair.index(x.casefold())))
        raise InputError(
            f"The order of {listing(map(quoted, groups.labels))} in {quoted(name)} is unknown; "
            "list them from lowest to highest with levels= (--levels)."
        )

    def binary(self, name: str, like: tuple[str, str] | None = None) -> Binary:
        """A two-valued column. The event is 1, true or yes; otherwise the later value.

        `like` gives the labels of a column that this one must agree with.
        """
        groups = self._values(name)
        folded = [label.casefold() for label in groups.labels]
        distinct = list(dict.fromkeys(folded))
        if like and set(distinct) <= {label.casefold() for label in like}:
            labels = like
        elif (pair := _no_and_yes(distinct)) and (like is None or _no_and_yes(like)):
            labels = pair
        elif len(distinct) == 2 and like is None:
            labels = (groups.labels[0], groups.labels[folded.index(distinct[1])])
        else:
            counts = np.bincount(groups.codes + 1, minlength=len(folded) + 1)[1:]
            expected = f"the values {listing(map(quoted, like))}" if like else "two values"
            raise InputError(
                f"{quoted(name)} must hold {expected} but holds "
                f"{listing(map(quoted, groups.labels))}; the rarest is in "
                f"{self.where(groups.codes == counts.argmin())}."
            )
        is_event = [float(label == labels[1].casefold()) for label in folded]
        return Binary(np.array([*is_event, np.nan])[groups.codes], labels)

    def missing(self, name: str) -> Bools:
        if self.header.position(name) in self._replaced:
            return np.isnan(self.numbers(name))
        if self.is_numeric(name):
            return self._select(self._converter.missing(name))
        return self.groups(name).codes < 0

    def complete(
        self, names: Iterable[str | None], others: Mapping[str, Bools] | None = None
    ) -> tuple[Bools, RowCount]:
        """Which rows hold all the named columns and fall under none of the `others` reasons."""
        reasons = {f"missing {name}": self.missing(name) for name in names if name is not None}
        keep = np.ones(len(self), bool)
        left_out = {}
        for reason, mask in (reasons | dict(others or {})).items():
            if count := int(np.count_nonzero(mask & keep)):
                left_out[reason] = count
                keep &= ~mask
        if not keep.any():
            raise InputError(f"No row can be used: {RowCount(len(self), left_out)}.")
        return keep, RowCount(len(self), left_out)

    def _positions(self, mask: Bools) -> Ints:
        return np.flatnonzero(mask) if self._rows is None else self._rows[mask]

    def _select(self, whole: NDArray[Scalar]) -> NDArray[Scalar]:
        return whole if self._rows is None else whole[self._rows]

    def _values(self, name: str) -> Groups:
        """Groups in which "1.0" and "1" agree, for columns of grades and labels."""
        if self.is_numeric(name) and self.raw(name).dtype.kind != "b":
            return Groups.of(pd.Series(self.numbers(name)))
        return Groups.of(self.raw(name), self.source.missing)

    def _note_case_variants(self, name: str, labels: Sequence[str]) -> None:
        if len(set(map(str.casefold, labels))) < len(labels):
            self.source.note(
                "case_variants",
                f"{quoted(name)} has values that differ only in letter case, and they count as "
                "different groups. If they are the same, spell them alike.",
            )


def _source_of(data: Data, wanted: Sequence[str], everything: bool) -> Source:
    if isinstance(data, str | PathLike):
        data = File(data)
    if isinstance(data, File):
        return open_file(data, wanted, everything)
    if isinstance(data, Mapping):
        try:
            data = pd.DataFrame(
                [dict(data)] if all(map(np.isscalar, data.values())) else dict(data)
            )
        except ValueError as error:
            raise InputError(f"The columns do not make a table: {error}.") from error
    return PandasSource(data) if isinstance(data, pd.DataFrame) else NarwhalsSource(data)


def _no_and_yes(labels: Iterable[str]) -> tuple[str, str] | None:
    folded = {label.casefold() for label in labels}
    return next((pair for pair in NO_AND_YES if folded <= set(pair)), None)
