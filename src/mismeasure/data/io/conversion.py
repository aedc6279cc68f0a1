"""A stored column as numbers or as labelled values, by one path for every format."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.columns import MISSING_NUMBER, MISSING_TEXT, label_of
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.io import numerals
from mismeasure.data.io.codes import apart_among_labelled, as_categories, is_non_answer
from mismeasure.data.io.numerals import Text
from mismeasure.data.io.source import Source
from mismeasure.data.names import spelt, tidied

DECLARE = "declare it with --missing (missing= in mm.File)"
_NUMBER_TYPES = (int, float, np.number, Decimal)
_DATE = re.compile(
    r"\d{1,4}([-/.])(\d\d?|[A-Z][a-z]{2})\1\d{1,4}([ T].*)?|\d+:\d\d(:\d\d)?(\.\d+)?|\d+ days?,? .*"
)
_WITH_UNIT = re.compile(
    r"[-+]?\d[\d.,]*\s*(?!st$|nd$|rd$|th$)([^\d\s+][^\d]*?)s?|([^\w\s<>≤≥(\[+-])\s*\d[\d.,]*"
)


class ColumnReader:
    """One column over all the rows of its source. Each reading is made once."""

    def __init__(self, source: Source, position: int, listed: Collection[str] | None = ()) -> None:
        """`listed` labels are taken as written, whatever they look like. None lists them all."""
        self.listed, self._source, self._position = listed, source, position
        self.name = source.header.names[position]
        declared = (*source.missing.get(-1, ()), *source.missing.get(position, ()))
        self.declared = {label_of(code).casefold() for code in declared}
        self._readings: dict[str, tuple[Floats, Bools]] = {}
        self._numbers: Floats | None = None

    @cached_property
    def codes(self) -> "pd.Series[Any]":
        """As stored, but without labelled codes that stand for no answer."""
        stored, labels = self._source.stored(self._position), self._source.labels(self._position)
        if not labels:
            return stored
        absent = [code for code, label in labels.items() if self._is_absent(code, tidied(label))]
        codes = stored.mask(stored.isin(absent))
        answers = {code: label for code, label in labels.items() if code not in absent}
        if self.listed is not None and self._position not in self._source.missing:
            for code in apart_among_labelled(codes, answers):
                if (label := tidied(labels[code])) not in self.listed:
                    raise InputError(
                        f"In {quoted(self.name)}, {label_of(code)} ({quoted(label)}) stands apart "
                        f"from the other values. If it means no answer, {DECLARE}; if it is a "
                        f"value, give that column no codes, as in --missing {self.name}=."
                    )
        return codes

    def _is_absent(self, code: Any, label: str) -> bool:
        if {label_of(code).casefold(), label.casefold()} & self.declared:
            return True
        return self.listed is not None and label not in self.listed and is_non_answer(label)

    @cached_property
    def values(self) -> "pd.Series[Any]":
        """With any value labels in place of the codes."""
        labels = self._source.labels(self._position)
        return as_categories(self.codes, labels) if labels else self.codes

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether every cell that is not empty is a number."""
        dtype = self.values.dtype
        if isinstance(dtype, pd.CategoricalDtype) or dtype.kind not in "OU":
            return dtype.kind in "fiub"
        words = {word.lower() for word in self._absent}
        if not all(
            numerals.readings(c) or c.lower() in words or "inf" in c.lower()
            for c in numerals.some_cells(self._text, 3)
        ):
            return False
        first = self.evident_mark or "."
        stray = self._reading(first)[1]
        return not (stray.any() and (stray & self._reading(".,".replace(first, ""))[1]).any())

    def is_numeric(self) -> bool:
        """True for numbers and False for categories. What is neither, plainly, is refused."""
        dtype = self.values.dtype
        if self.holds_numbers or isinstance(dtype, pd.CategoricalDtype) or self.listed != ():
            return self.holds_numbers
        self._refuse_times()
        remedy = f"write C({spelt(self.name)}) if the values are categories"
        distinct = numerals.as_text(pc.unique(self._text))
        cells = [
            c
            for c in numerals.some_cells(distinct, 1_000)
            if c not in self._absent and c.casefold() not in self.declared
        ]
        has_numbers = any(map(numerals.readings, cells)) or (
            len(distinct) > 1_000 and not np.isnan(self._parsed(distinct, ".")[0]).all()
        )
        if has_numbers or not np.isnan(self._cells[1]).all():
            self._refuse_strays(self.evident_mark or ".", f"{DECLARE}, or {remedy}")
        if cells and all(map(_DATE.fullmatch, cells)):
            raise InputError(
                f"{quoted(self.name)} holds dates or times, such as {quoted(cells[0])}; make them "
                f"a number of days, or {remedy}."
            )
        with_unit = [found for cell in cells if (found := _WITH_UNIT.fullmatch(cell))]
        units = {found[1] or found[2] for found in with_unit}
        if 2 * len(with_unit) > len(cells) and 2 * len(units) <= len(with_unit):
            raise InputError(
                f"{quoted(self.name)} holds numbers with a unit, such as "
                f"{quoted(with_unit[0][0])}; take the unit out, or {remedy}."
            )
        return False

    def numbers(self, others: Iterable["ColumnReader"]) -> Floats:
        """`others` may show which decimal mark the source has."""
        if self._numbers is not None:
            return self._numbers
        self._refuse_times()
        if self.codes.dtype.kind in "fiub" or infer_dtype(self.codes) == "boolean":
            values = self._without_declared(self.codes.to_numpy(np.float64, na_value=np.nan))
        else:
            mark = self._source.decimal or self.evident_mark or self._assumed_mark(others)
            self._refuse_strays(mark, f"or {DECLARE}")
            values = self._reading(mark)[0]
        if (infinite := np.isinf(values)).any():
            raise InputError(f"{quoted(self.name)} is infinite in {self._where(infinite)}.")
        self._numbers = values.view()
        self._numbers.flags.writeable = False
        return self._numbers

    def gaps(self) -> Bools:
        """The empty cells of a column that holds numbers, or codes that look like them."""
        if self.codes.dtype.kind in "fiub":
            return np.isnan(self.numbers(()))
        values, stray = self._reading(self._source.decimal or self.evident_mark or ".")
        return np.asarray(np.isnan(values) & ~stray)

    def exact(self, mark: str) -> "pd.Series[Any]":
        """A text file's column as numbers, unless that would lose something, as of 007."""
        stored = self._source.stored(self._position)
        cells = numerals.as_text(stored)
        values, stray = numerals.to_numbers(cells, mark, MISSING_NUMBER)
        if stray.any() or pc.any(pc.match_substring_regex(cells, r"^(0\d|\+|\d{16,}$)")).as_py():
            return stored
        is_whole = not (np.isnan(values).any() or numerals.may_hold(cells, f"{mark}eEiI"))
        return pd.Series(values.astype(np.int64) if is_whole else values, stored.index)

    @cached_property
    def evident_mark(self) -> str | None:
        return numerals.evident_mark(self._text) if self.codes.dtype.kind in "OU" else None

    @property
    def _absent(self) -> frozenset[str]:
        return MISSING_TEXT if self.listed is None else MISSING_NUMBER.difference(self.listed)

    @cached_property
    def _cells(self) -> tuple[Text, Floats]:
        """The cells that are text; and in a column that mixes them, those stored as numbers."""
        codes, no_numbers = self.codes, np.zeros(0)
        if isinstance(codes.dtype, pd.StringDtype) or infer_dtype(codes) == "string":
            return numerals.as_text(codes), no_numbers
        cells = codes.to_numpy(object)
        is_number = np.array(
            [isinstance(c, _NUMBER_TYPES) and type(c) is not bool for c in cells], bool
        )
        is_text = ~(is_number | codes.isna().to_numpy())
        text = [str(cell) if own else None for cell, own in zip(cells, is_text, strict=True)]
        return numerals.as_text(text), np.where(is_number, cells, np.nan).astype(np.float64)

    @cached_property
    def _text(self) -> Text:
        return numerals.without_currency(self._cells[0])

    def _reading(self, mark: str) -> tuple[Floats, Bools]:
        if mark not in self._readings:
            (values, stray), typed = self._parsed(self._text, mark), self._cells[1]
            if len(typed):
                values = np.where(np.isnan(typed), values, self._without_declared(typed))
            self._readings[mark] = values, stray
        return self._readings[mark]

    def _parsed(self, cells: Text, mark: str) -> tuple[Floats, Bools]:
        values, stray = numerals.to_numbers(cells, mark, self._absent | self.declared)
        return self._without_declared(values), stray

    def _without_declared(self, values: Floats) -> Floats:
        if not self.declared:
            return values
        codes = numerals.as_text(list(self.declared))
        declared = numerals.to_numbers(codes, numerals.evident_mark(codes) or ".", ())[0]
        return np.where(np.isin(values, declared), np.nan, values)

    def _refuse_times(self) -> None:
        if self.codes.dtype.kind in "Mm":
            raise InputError(
                f"{quoted(self.name)} holds dates or durations; make them a number of days, or "
                f"write C({spelt(self.name)}) if they are categories."
            )

    def _refuse_strays(self, mark: str, advice: str) -> None:
        if not (stray := self._reading(mark)[1]).any():
            return
        cell, advice = self._cells[0][int(stray.argmax())].as_py(), f"mend or empty it, {advice}"
        if numerals.readings(cell.strip()):
            advice = f"the decimal mark is {quoted(mark)} elsewhere (see --decimal)"
        elif numerals.readings(numerals.CURRENCY.sub("", cell).strip()):
            advice = "a column can have only one currency"
        raise InputError(
            f"{quoted(self.name)} holds text such as {quoted(cell)}, not a number, in "
            f"{self._where(stray)}; {advice}."
        )

    def _assumed_mark(self, others: Iterable["ColumnReader"]) -> str:
        """Where no cell of this column shows it."""
        if not numerals.may_hold(self._text, ".,"):
            return "."
        point, comma = self._reading(".")[0], self._reading(",")[0]
        if not (is_doubtful := abs(point - comma) > 0).any():
            return "."
        cell = self._text[int(is_doubtful.argmax())].as_py()
        for other in others:
            if other.evident_mark:
                # The other column may hold codes such as 47.11, so the guess is not kept quiet.
                return self._assumed(other.evident_mark, f", as in {quoted(other.name)}")
        # A fixed three decimals is a common format, but it leaves no whole number in the column.
        usual = self._source.usual_decimal
        if usual and usual in cell and (is_doubtful | np.isnan(point)).all():
            return self._assumed(usual)
        raise InputError(
            f"In {quoted(self.name)}, {quoted(cell)} could have a decimal mark or a thousands "
            "mark; give the decimal mark with --decimal (decimal= in mm.File)."
        )

    def _assumed(self, mark: str, reason: str = "") -> str:
        self._source.note(
            "decimal_mark",
            f"The decimal mark in {quoted(self.name)} was taken to be {quoted(mark)}{reason}. If "
            "that is wrong, its numbers are off by a factor of 1,000: give --decimal (decimal= in "
            "mm.File).",
        )
        return mark

    def _where(self, mask: Bools) -> str:
        return self._source.where(np.flatnonzero(mask))
