"""A user's table, with each column converted to the type that a method asks for."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from os import PathLike
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import infer_dtype, is_complex_dtype, is_numeric_dtype

from mismeasure.data import numerals
from mismeasure.data.arrays import Bools, Cells, Floats, Ints
from mismeasure.data.columns import MISSING_NUMBER, NO_AND_YES, Binary, Groups, label_of
from mismeasure.data.errors import InputError, listing, quoted
from mismeasure.data.files import File, open_file
from mismeasure.data.findings import Finding, RowCount
from mismeasure.data.sources import NarwhalsSource, PandasSource, Source

# A pandas or polars frame, a mapping of columns, a path, a File or a Dataset.
Data: TypeAlias = Any
Scalar = TypeVar("Scalar", bound=np.generic)

SAMPLED_CELLS = 2_000


class Dataset:
    """Typed columns by name. Whatever was assumed in reading them collects in `findings`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.header = source.header
        self.index = source.index
        self.findings: list[Finding] = []
        self._rows: Ints | None = None
        self._replaced: dict[int, pd.Series[Any]] = {}
        self._numbers: dict[int, Floats] = {}  # over all the source's rows
        self._groups: dict[int, Groups] = {}
        self._wanted: list[str] = []

    @classmethod
    def open(cls, data: Data, names: Iterable[str | None] = (), everything: bool = False) -> Self:
        """Open data that must hold the named columns. `everything` says that all will be read."""
        wanted = list(dict.fromkeys(name for name in names if name is not None))
        dataset = data if isinstance(data, cls) else cls(_source_of(data, wanted, everything))
        for name in wanted:
            dataset.header.position(name)
        if not len(dataset):
            raise InputError("The data has no rows.")
        dataset._wanted += wanted
        return dataset

    def __len__(self) -> int:
        return len(self.index)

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
        changed._replaced = self._replaced | {position: pd.Series(whole)}
        changed._numbers = self._numbers | {position: whole}
        changed._groups = {at: groups for at, groups in self._groups.items() if at != position}
        return changed

    def rows(self, mask: Bools) -> str:
        """'rows 3 and 8', by index label as in per-row output. For findings."""
        count = int(np.count_nonzero(mask))
        labels = self.index[np.flatnonzero(mask)[:5]].tolist()
        shown = (quoted(label) if isinstance(label, str) else label for label in labels)
        return f"{'row' if count == 1 else 'rows'} {listing(shown, count)}"

    def where(self, mask: Bools) -> str:
        """Like `rows`, but by line number if the data is a file to be mended. For errors."""
        if self.source.lines is None:
            return self.rows(mask)
        lines = self._select(self.source.lines)[mask]
        return f"{'line' if len(lines) == 1 else 'lines'} {listing(lines[:5], len(lines))}"

    def refuse(self, mask: Bools, problem: str, advice: str = "") -> None:
        """Raise an error that names the rows, if there are any."""
        if mask.any():
            raise InputError(f"{problem} in {self.where(mask)}{advice and '; ' + advice}.")

    def raw(self, name: str) -> "pd.Series[Any]":
        """A column as it was stored, such as an identifier to carry into the output."""
        series = self._stored(self.header.position(name))
        return (series if self._rows is None else series.iloc[self._rows]).set_axis(self.index)

    def is_numeric(self, name: str) -> bool:
        """Whether a column is meant as numbers, even if some cells are not."""
        position = self.header.position(name)
        series = self._stored(position)
        if position in self._numbers or is_numeric_dtype(series.dtype):
            return not isinstance(series.dtype, pd.CategoricalDtype)
        if isinstance(series.dtype, pd.CategoricalDtype):
            return False
        cells = series.iloc[:: 1 + len(series) // SAMPLED_CELLS].dropna().tolist()
        present = [cell for cell in map(label_of, cells) if cell not in self._missing_codes]
        return 2 * sum(map(numerals.looks_numeric, present)) >= len(present)

    def numbers(self, name: str) -> Floats:
        """Finite numbers, and NaN where a cell is empty. The array is read-only."""
        position = self.header.position(name)
        if position not in self._numbers:
            self._numbers[position] = self._whole()._convert(name, self._stored(position))
        return self._select(self._numbers[position])

    def matrix(self, names: Sequence[str]) -> Floats:
        """Numeric columns side by side, (rows, columns). Quick for very wide frames too."""
        frame = self.source.columns([self.header.position(name) for name in names])
        plain = not self._replaced and not self.source.missing
        if plain and all(dtype.kind in "fiub" for dtype in set(frame.dtypes)):
            values = frame.to_numpy(np.float64, na_value=np.nan)
            totals = values[:-1].sum(axis=0)
            for at in np.flatnonzero(~np.isfinite(totals + values[-1]) | _near(values[-1], totals)):
                self.numbers(names[int(at)])
            return self._select(values)
        return np.column_stack([self.numbers(name) for name in names])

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
        series = self._stored(self.header.position(name))
        if is_numeric_dtype(series.dtype) or self.header.position(name) in self._numbers:
            return np.isnan(self.numbers(name))
        if self.is_numeric(name):
            return self._select(self._empty_cells(series))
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

    def _stored(self, position: int) -> "pd.Series[Any]":
        if position in self._replaced:
            return self._replaced[position]
        return self.source.column(position)

    def _select(self, whole: NDArray[Scalar]) -> NDArray[Scalar]:
        return whole if self._rows is None else whole[self._rows]

    def _whole(self) -> Self:
        whole = copy(self)
        whole._rows, whole.index = None, self.source.index
        return whole

    def _values(self, name: str) -> Groups:
        """Groups in which "1.0" and "1" agree, for columns of grades and labels."""
        if self.is_numeric(name) and self.raw(name).dtype.kind != "b":
            return Groups.of(pd.Series(self.numbers(name)))
        return Groups.of(self.raw(name), self.source.missing)

    @property
    def _missing_codes(self) -> frozenset[str]:
        return MISSING_NUMBER.union(self.source.missing)

    def _empty_cells(self, series: "pd.Series[Any]") -> Bools:
        return (series.isna() | series.isin(self._missing_codes)).to_numpy()

    def _convert(self, name: str, series: "pd.Series[Any]") -> Floats:
        if is_numeric_dtype(series.dtype) and not is_complex_dtype(series.dtype):
            values = series.to_numpy(np.float64, na_value=np.nan)
        else:
            values = self._parse(name, series)
        if self.source.missing:
            codes, _ = numerals.to_numbers(np.array(self.source.missing, object), ".")
            values = np.where(np.isin(values, codes), np.nan, values)
        self.refuse(np.isinf(values), f"{quoted(name)} is infinite")
        if _ends_in_total(values):
            raise InputError(
                f"The last row ({self.where(np.arange(len(self)) == len(self) - 1)}) holds the "
                f"sum of {quoted(name)} over the others; delete it, or move it up if it is data."
            )
        values = values.view()
        values.flags.writeable = False
        return values

    def _parse(self, name: str, series: "pd.Series[Any]") -> Floats:
        cells = series.to_numpy(object)
        values = np.full(len(cells), np.nan)
        written = ~self._empty_cells(series)
        if infer_dtype(cells[written]) != "string":
            typed = written & np.array(
                [isinstance(cell, int | float | np.number) for cell in cells]
            )
            values[typed] = cells[typed]
            written &= ~typed
            cells = np.array(list(map(str, cells)), object)
        text = cells[written]
        mark = self.source.decimal or self._decimal_mark(name, text)
        stray = np.zeros(len(cells), bool)
        values[written], stray[written] = numerals.to_numbers(text, mark)
        stray[stray] = [cell.strip() not in self._missing_codes for cell in cells[stray]]
        if stray.any():
            cell = cells[stray][0]
            advice = "mend or empty it, or declare it with --missing"
            if numerals.readings(cell.strip()):
                advice = f"the decimal mark is {quoted(mark)} elsewhere (see --decimal)"
            self.refuse(
                stray, f"{quoted(name)} holds text such as {quoted(cell)}, not a number,", advice
            )
        return values

    def _decimal_mark(self, name: str, cells: Cells) -> str:
        """The mark that this column shows, or else another; never a silent guess."""
        if mark := numerals.evident_mark(cells):
            return mark
        doubtful = [cell for cell in numerals.marked(cells) if numerals.readings(cell)]
        if not doubtful:
            return "."
        others = (self._stored(self.header.position(other)) for other in self._wanted)
        if mark := next(filter(None, (numerals.evident_mark(o.to_numpy()) for o in others)), None):
            return mark
        # A fixed three decimals is a common format, but it leaves no whole number in the column.
        usual = self.source.usual_decimal
        if usual and len(doubtful) == len(cells) and usual in doubtful[0]:
            self._note(
                "decimal_mark",
                f"The point in {quoted(name)} was read as a decimal point. If it marks "
                "thousands, give --decimal ',' (decimal= in mm.File).",
            )
            return usual
        raise InputError(
            f"In {quoted(name)}, {quoted(doubtful[0])} could have a decimal mark or a thousands "
            "mark; give the decimal mark with --decimal (decimal= in mm.File)."
        )

    def _note_case_variants(self, name: str, labels: Sequence[str]) -> None:
        if len(set(map(str.casefold, labels))) < len(labels):
            self._note(
                "case_variants",
                f"{quoted(name)} has values that differ only in letter case, and they count as "
                "different groups. If they are the same, spell them alike.",
            )

    def _note(self, code: str, message: str) -> None:
        if (finding := Finding(code, message)) not in self.findings:
            self.findings.append(finding)


def _source_of(data: Data, wanted: Sequence[str], everything: bool) -> Source:
    if isinstance(data, str | PathLike):
        data = File(data)
    if isinstance(data, File):
        return open_file(data, wanted, everything)
    if isinstance(data, Mapping):
        try:
            data = pd.DataFrame(dict(data))
        except ValueError as error:
            raise InputError(f"The columns do not make a table: {error}.") from error
    return PandasSource(data) if isinstance(data, pd.DataFrame) else NarwhalsSource(data)


def _no_and_yes(labels: Iterable[str]) -> tuple[str, str] | None:
    folded = {label.casefold() for label in labels}
    return next((pair for pair in NO_AND_YES if folded <= set(pair)), None)


def _near(last: ArrayLike, total: ArrayLike) -> Any:
    # The tolerance allows for a total that was rounded for display.
    return np.abs(np.subtract(last, total)) <= 1e-4 * np.abs(total)


def _ends_in_total(values: Floats) -> bool:
    last, others = abs(values[-1]), values[:-1]
    # Nearly every column fails the first test, which spares a pass over it.
    if not last > 0 or (np.abs(others[:100]) >= last).any():
        return False
    terms = np.count_nonzero(np.nan_to_num(others))
    return bool(terms >= 5 and _near(values[-1], np.nansum(others)))
