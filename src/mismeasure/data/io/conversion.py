"""Turning stored columns into numbers, without a silent guess."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_complex_dtype, is_numeric_dtype

from mismeasure.data.arrays import Bools, Cells, Floats
from mismeasure.data.columns import MISSING_NUMBER
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.io import numerals
from mismeasure.data.io.source import Source

SAMPLED_CELLS = 1_000
FOOTNOTE_ROWS = 10
CHANCE_TOTALS = 0.05  # the share of very many columns whose last cell may be their sum by chance

_NUMBER_TYPES = (int, float, np.number, Decimal)


class Converter:
    """Reads the numbers of a source, over all its rows and once for each column."""

    def __init__(self, source: Source) -> None:
        self.named: list[str] = []  # columns that may show which decimal mark the source uses
        self.may_hold_total = True
        self._source = source
        self._missing_codes = MISSING_NUMBER.union(source.missing)
        self._converted: dict[int, Floats] = {}
        self._is_numeric: dict[int, bool] = {}

    def is_numeric(self, position: int) -> bool:
        """Whether a column is meant as numbers, even if some cells are not."""
        if position not in self._is_numeric:
            self._is_numeric[position] = self._looks_numeric(position)
        return self._is_numeric[position]

    def _looks_numeric(self, position: int) -> bool:
        series = self._source.column(position)
        if isinstance(series.dtype, pd.CategoricalDtype):
            return False
        if position in self._converted or is_numeric_dtype(series.dtype):
            return True
        sample = self._present(series.array[:: 1 + len(series) // SAMPLED_CELLS])
        # A sample can miss all of a sparse column, such as the truth of a few checked rows.
        return numerals.mostly_numeric(sample or self._present(series.array))

    def numbers(self, name: str) -> Floats:
        position = self._source.header.position(name)
        if position not in self._converted:
            values = self._convert(name, position)
            self._refuse_total([name], values[:, None])
            self._converted[position] = values
        return self._converted[position]

    def matrix(self, names: Sequence[str]) -> Floats:
        positions = [self._source.header.position(name) for name in names]
        if not self._source.missing and all(self._source.typed_as_numbers(positions)):
            values = self._source.columns(positions).to_numpy(np.float64, na_value=np.nan)
            for at in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
                self._convert(names[at], positions[at])  # to name the rows
            columns = {}
        else:
            columns = {
                at: self._convert(name, at) for name, at in zip(names, positions, strict=True)
            }
            values = np.column_stack([columns[at] for at in positions])
        self._refuse_total(names, values)
        self._converted |= columns
        return values

    def missing(self, name: str) -> Bools:
        """The empty cells of a column that is meant as numbers, or as codes that look like them."""
        position = self._source.header.position(name)
        series = self._source.column(position)
        if position in self._converted or is_numeric_dtype(series.dtype):
            return np.isnan(self.numbers(name))
        labels = np.array(list(map(str.strip, map(str, series.to_numpy(object)))), object)
        is_code = np.fromiter(map(self._missing_codes.__contains__, labels), bool, len(labels))
        absent: Bools = series.isna().to_numpy() | is_code
        if self._source.missing:  # -99 may be written -99.0 or -99,0
            for mark in ".,":
                values, _ = numerals.to_numbers(labels, mark)
                absent |= np.isin(values, self._source.missing_numbers)
        return absent

    def _present(self, stored: Any) -> list[str]:
        cells = np.asarray(stored, object)
        labels = map(str.strip, map(str, cells[~pd.isna(cells)].tolist()))
        return list(filterfalse(self._missing_codes.__contains__, labels))

    def _convert(self, name: str, position: int) -> Floats:
        if position in self._converted:
            return self._converted[position]
        series = self._source.codes(position)
        if is_numeric_dtype(series.dtype) and not is_complex_dtype(series.dtype):
            values = series.to_numpy(np.float64, na_value=np.nan)
        else:
            values = self._parse(name, series)
        if self._source.missing:
            values = np.where(np.isin(values, self._source.missing_numbers), np.nan, values)
        if (infinite := np.isinf(values)).any():
            raise InputError(f"{quoted(name)} is infinite in {self._where(infinite)}.")
        values = values.view()
        values.flags.writeable = False
        return values

    def _parse(self, name: str, series: "pd.Series[Any]") -> Floats:
        cells = series.to_numpy(object)
        typed, text = np.zeros(len(cells), bool), cells
        if infer_dtype(cells, skipna=False) != "string":
            typed = np.array([isinstance(cell, _NUMBER_TYPES) for cell in cells], bool)
            text = np.array(list(map(str, np.where(typed | pd.isna(cells), "", cells))), object)
        mark = self._source.decimal or self._decimal_mark(name, text)
        values, stray = numerals.to_numbers(text, mark, self._missing_codes)
        values[typed] = cells[typed]
        if stray.any():
            cell = text[stray.argmax()]
            advice = "mend or empty it, or declare it with --missing (missing= in mm.File)"
            if numerals.readings(cell.strip()):
                advice = f"the decimal mark is {quoted(mark)} elsewhere (see --decimal)"
            raise InputError(
                f"{quoted(name)} holds text such as {quoted(cell)}, not a number, in "
                f"{self._where(stray)}; {advice}."
            )
        return values

    def _decimal_mark(self, name: str, cells: Cells) -> str:
        """The mark that this column shows, or else another."""
        doubtful = []
        for cell in filterfalse(self._missing_codes.__contains__, numerals.marked(cells)):
            if len(marks := numerals.readings(cell)) == 1:
                return marks[0]
            doubtful += [cell] if marks else []
        if not doubtful:
            return "."
        for other in self.named:
            series = self._source.column(self._source.header.position(other))
            if series.dtype.kind == "O" and (mark := numerals.evident_mark(series.to_numpy())):
                # The other column may hold codes such as 47.11, so the guess is not kept quiet.
                return self._assumed(name, mark, f", as in {quoted(other)}")
        # A fixed three decimals is a common format, but it leaves no whole number in the column.
        usual = self._source.usual_decimal
        if usual and len(doubtful) == len(self._present(cells)) and usual in doubtful[0]:
            return self._assumed(name, usual)
        raise InputError(
            f"In {quoted(name)}, {quoted(doubtful[0])} could have a decimal mark or a thousands "
            "mark; give the decimal mark with --decimal (decimal= in mm.File)."
        )

    def _assumed(self, name: str, mark: str, reason: str = "") -> str:
        self._source.note(
            "decimal_mark",
            f"The decimal mark in {quoted(name)} was taken to be {quoted(mark)}{reason}. If that "
            "is wrong, its numbers are off by a factor of 1,000: give --decimal (decimal= in "
            "mm.File).",
        )
        return mark

    def _where(self, mask: Bools) -> str:
        return self._source.where(np.flatnonzero(mask))

    def _refuse_total(self, names: Sequence[str], values: Floats) -> None:
        """Refuse a last row of numbers, even above some footnotes, that sums the others."""
        if not self.may_hold_total:
            return
        start = max(len(values) - FOOTNOTE_ROWS, 0)
        at = start + int(np.flatnonzero(~np.isnan(values[start:]).all(axis=1)).max(initial=0))
        last, others = values[at], values[:at]
        # Nearly every column fails the first test, which spares a pass over it.
        suspects = np.flatnonzero(abs(last) > np.fmax.reduce(abs(others[:100]), initial=0))
        terms = np.nan_to_num(others[:, suspects])
        # The tolerance allows for a total that was rounded for display.
        is_sum = np.isclose(last[suspects], terms.sum(axis=0), rtol=1e-4, atol=0)
        totals = suspects[is_sum & (np.count_nonzero(terms, axis=0) >= 5)]
        if len(totals) > CHANCE_TOTALS * len(names):
            name = quoted(names[totals[0]])
            raise InputError(
                f"The last row ({self._source.where(np.array([at]))}) holds the sum of {name} "
                "over the others; delete it, or move it up if it is data."
            )
