"""A user's table, with each column converted to the type that a method asks for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, islice
from os import PathLike
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import (
    MISSING_TEXT,
    Binary,
    Groups,
    known_pair,
    label_of,
)
from mismeasure.data.errors import InputError, NoRowsError, listing, quoted
from mismeasure.data.findings import RowCount
from mismeasure.data.io.conversion import ColumnReader
from mismeasure.data.io.file import File
from mismeasure.data.io.source import NarwhalsSource, PandasSource, Source
from mismeasure.data.io.totals import MOST_COLUMNS, find_total
from mismeasure.data.io.writing import TextDialect
from mismeasure.data.names import column_name, fold, spelt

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
        # Shared with every part that is taken of it.
        self._readers: dict[int, ColumnReader] = {}
        self._named: list[str] = []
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
        dataset._named += wanted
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
        series = self._reader(name).values if replaced is None else pd.Series(replaced)
        return (series if self._rows is None else series.iloc[self._rows]).set_axis(self.index)

    def typed(self, name: str) -> "pd.Series[Any]":
        """Like `raw`, but a file's numbers are numbers where that loses nothing, unlike 007."""
        is_text = self.source.delimiter is not None
        return self._reader(name).exact(self.dialect.decimal) if is_text else self.raw(name)

    def table(self) -> pd.DataFrame:
        """The whole source, with each column as from `typed`."""
        table = self.source.table()
        for at in range(0 if self.source.delimiter is None else table.shape[1]):
            table.isetitem(at, ColumnReader(self.source, at).exact(self.dialect.decimal).array)
        return table

    @cached_property
    def dialect(self) -> TextDialect:
        """How a text file is written, so that files made from it open in the same programs."""
        if self.source.delimiter is None:
            return TextDialect()
        marks = (self._reader(name).evident_mark for name in self._named)
        return TextDialect(
            self.source.delimiter, self.source.decimal or next(filter(None, marks), ".")
        )

    def take_as_written(self, name: str, levels: Sequence[object] | None = None) -> None:
        """These levels, or without any all its values, are categories whatever they look like."""
        if isinstance(levels, str):
            raise InputError(f"levels must be a list, lowest first, not the text {quoted(levels)}.")
        position = self.header.position(name)
        listed = None if levels is None else frozenset(map(label_of, levels))
        if self._reader(name).listed not in (listed, None):
            self._readers[position] = ColumnReader(self.source, position, listed)
            self._groups.pop(position, None)

    def holds_numbers(self, name: str) -> bool:
        """Whether every cell that is not empty is a number."""
        return self.header.position(name) in self._replaced or self._reader(name).holds_numbers

    def is_numeric(self, name: str) -> bool:
        """True for numbers, False for categories. Dates, or numbers among words, are refused."""
        return self.header.position(name) in self._replaced or self._reader(name).is_numeric()

    def numeric(self, names: Sequence[str]) -> Bools:
        """`is_numeric` for many columns. Quick for very wide frames."""
        typed = self.source.typed_as_numbers([self.header.position(name) for name in names])
        return np.array([t or self.is_numeric(n) for t, n in zip(typed, names, strict=True)], bool)

    def numbers(self, name: str) -> Floats:
        """Finite numbers, and NaN where a cell is empty. The array is read-only."""
        values = self._replaced.get(self.header.position(name))
        if values is None:
            values = self._reader(name).numbers(map(self._reader, self._named))
        return self._select(values)

    def matrix(self, names: Sequence[str]) -> Floats:
        """Numeric columns side by side, (rows, columns). Quick for very wide frames too."""
        positions, source = [self.header.position(name) for name in names], self.source
        if not (self._replaced or source.missing) and all(source.typed_as_numbers(positions)):
            values = source.columns(positions).to_numpy(np.float64, na_value=np.nan)
            if not np.isinf(values).any():
                return self._select(values)
        return np.column_stack([self.numbers(name) for name in names])

    def refuse_totals(self, names: Iterable[str]) -> None:
        """A row that sums others up would pass for the largest record."""
        amounts = list(islice(filter(self.holds_numbers, names), MOST_COLUMNS))
        if total := find_total([self.numbers(name) for name in amounts]):
            rows = np.arange(len(self))
            raise InputError(
                f"{self.where(rows == total.row).capitalize()} is a total: it holds the sum or "
                f"mean of {listing(map(quoted, amounts))} over other rows. Delete it and any like "
                "it, or move it if it is a record."
            )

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

    def groups(self, name: str, *others: str, are_names: bool = False) -> Groups:
        """A column read as text, so that 01 is not 1; or the combinations of several.

        With `are_names`, codes such as aB3 and Ab3 identify different things.
        """
        groups = self._as_groups(name)
        is_listed = self._reader(name).listed != () or getattr(
            self._reader(name).values.dtype, "ordered", False
        )
        if (
            not is_listed
            and isinstance(next(iter(groups.values), 0), str)
            and (variants := groups.case_variants())
        ):
            if known_pair(groups.labels):
                groups = groups.in_one_case()
            elif not are_names or all(map(_is_a_word, chain(*variants))):
                apart = f", or if they do differ write C({spelt(name)}) or list them in levels="
                raise InputError(
                    f"{quoted(name)} holds {listing(map(quoted, variants[0]))}, which differ only "
                    f"in letter case; spell them alike{'' if are_names else apart}."
                )
        return groups.crossed(self.groups(*others, are_names=are_names)) if others else groups

    def as_found(self, name: str, *others: str) -> Groups:
        """Like `groups`, to be matched with labels that a fit has already."""
        groups = self._as_groups(name)
        return groups.crossed(self.as_found(*others)) if others else groups

    def codes_among(self, names: Sequence[str], known: Sequence[str]) -> Ints:
        """Each row's position among a fit's strata or clusters, or -1 if it is missing or new."""
        groups = self.as_found(*names)
        codes = groups.recode(known)
        if new := np.unique(groups.codes[(codes < 0) & (groups.codes >= 0)]).tolist():
            similar = {_loosely(label): label for label in known}
            for label in (groups.labels[code] for code in new):
                if (twin := similar.get(_loosely(label))) is not None:
                    raise InputError(
                        f"{listing(map(quoted, names))} holds {quoted(label)}, where the fit has "
                        f"{quoted(twin)}; write them alike, as text if they have leading zeros."
                    )
        return codes

    def ordered(self, name: str, levels: Sequence[object] | None = None) -> Groups:
        """Categories in the order of `levels`, of an ordered type or of their numbers."""
        if levels is not None:
            self.take_as_written(name, levels)
        groups = self._values(name, levels)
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
        if isinstance(dtype := self.raw(name).dtype, pd.CategoricalDtype) and dtype.ordered:
            labels = list(dict.fromkeys(map(label_of, dtype.categories)))
            return groups.arranged(
                [x for x in labels if x in groups.labels or x not in MISSING_TEXT]
            )
        # The numbers are still text if the column has a word in a row that was left out.
        numbers = pd.to_numeric(pd.Series(groups.values, dtype=object), errors="coerce")
        if numbers.nunique() == len(numbers):
            return groups.arranged([groups.labels[at] for at in np.argsort(numbers.to_numpy())])
        if pair := len(set(map(str.casefold, groups.labels))) == 2 and known_pair(groups.labels):
            groups = groups.in_one_case()
            return groups.arranged(sorted(groups.labels, key=lambda x: pair.index(x.casefold())))
        raise InputError(
            f"The order of {listing(map(quoted, groups.labels))} in {quoted(name)} is unknown; "
            "list them from lowest to highest with levels= (--levels), and declare any that means "
            "no answer with --missing."
        )

    def binary(
        self,
        name: str,
        like: tuple[str, str] | None = None,
        positive: object = None,
        has_rates: bool = False,
    ) -> Binary:
        """A two-valued column. Its event is `positive`, or else known: 1, true, yes or the larger.

        `like` gives the labels of a column that this one must agree with. Stated rates are about
        one of the values, so with `has_rates` the larger is no safe choice.
        """
        groups = self._values(name)
        spellings = {label.casefold(): label for label in reversed(groups.labels)}
        distinct, pair = (
            list(dict.fromkeys(map(str.casefold, groups.labels))),
            known_pair(groups.labels),
        )
        if like and set(distinct) <= {label.casefold() for label in like}:
            labels = like
        elif like and pair and (usual := known_pair(like)):
            labels = pair if usual[1] == like[1].casefold() else (pair[1], pair[0])
        elif like is None and (pair or len(distinct) == 2):
            labels = pair or (spellings[distinct[0]], spellings[distinct[1]])
            is_known = pair or (self.holds_numbers(name) and not has_rates)
            labels = self._with_event(name, labels, positive, bool(is_known))
        else:
            counts = np.bincount(groups.codes + 1, minlength=len(groups.labels) + 1)[1:]
            expected = f"the values {listing(map(quoted, like))}" if like else "two values"
            raise InputError(
                f"{quoted(name)} must hold {expected} but holds "
                f"{listing(map(quoted, groups.labels))}; the rarest is in "
                f"{self.where(groups.codes == counts.argmin())}."
            )
        is_event = [float(label.casefold() == labels[1].casefold()) for label in groups.labels]
        return Binary(np.array([*is_event, np.nan])[groups.codes], labels)

    def _with_event(
        self, name: str, labels: tuple[str, str], positive: object, is_known: bool
    ) -> tuple[str, str]:
        held = f"{quoted(name)} holds {listing(map(quoted, labels))}"
        if positive is None and not is_known:
            raise InputError(f"{held}; say which is the event with positive= (--positive).")
        if positive is None:
            return labels
        event = label_of(positive)
        value_labels = self.source.labels(self.header.position(name))
        named = {label_of(code): label for code, label in value_labels.items()}
        for spelling in (event, named.get(event), {"True": "1", "False": "0"}.get(event)):
            if fold(spelling) in map(fold, labels):
                return labels if fold(spelling) == fold(labels[1]) else (labels[1], labels[0])
        raise InputError(f"{held}, so positive cannot be {quoted(event)}.")

    def missing(self, name: str) -> Bools:
        if self.header.position(name) in self._replaced:
            return np.isnan(self.numbers(name))
        if self.holds_numbers(name):
            return self._select(self._reader(name).gaps())
        return self._as_groups(name).codes < 0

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

    def _reader(self, name: str) -> ColumnReader:
        position = self.header.position(name)
        if position not in self._readers:
            self._readers[position] = ColumnReader(self.source, position)
        return self._readers[position]

    def _as_groups(self, name: str) -> Groups:
        position, reader = self.header.position(name), self._reader(name)
        if position not in self._groups:
            self._groups[position] = Groups.of(self.raw(name), reader.declared, reader.listed or ())
        return self._groups[position]

    def _values(self, name: str, levels: Sequence[object] | None = None) -> Groups:
        """Groups in which "1,5" and 1.5 agree, unless `levels` has them as they are written."""
        if self.holds_numbers(name) and self.raw(name).dtype.kind != "b":
            is_text = levels is not None and self.raw(name).dtype.kind in "OU"
            if not (
                is_text and set(self._as_groups(name).labels) <= set(map(label_of, levels or ()))
            ):
                return Groups.of(pd.Series(self.numbers(name)))
        return self._as_groups(name)


def _is_a_word(label: str) -> bool:
    """As people type one, unlike a code."""
    is_code = len(label) < 3 or (" " not in label and any(map(str.isdigit, label)))
    return not is_code and label in (
        label.lower(),
        label.upper(),
        label.title(),
        label.capitalize(),
    )


def _loosely(label: str) -> tuple[Any, ...]:
    """The same for 7 and 007, and for North and north."""
    parts = label.split(":")
    return tuple(
        float(p) if re.fullmatch(r"\d{1,15}(\.\d+)?", p) else p.casefold() if _is_a_word(p) else p
        for p in parts
    )


def _source_of(data: Data, wanted: Sequence[str], everything: bool) -> Source:
    if isinstance(data, str | PathLike):
        data = File(data)
    if isinstance(data, File):
        from mismeasure.data.io.opening import open_file

        return open_file(data, wanted, everything)
    if isinstance(data, Mapping):
        try:
            data = pd.DataFrame(
                [dict(data)] if all(map(np.isscalar, data.values())) else dict(data)
            )
        except ValueError as error:
            raise InputError(f"The columns do not make a table: {error}.") from error
    return PandasSource(data) if isinstance(data, pd.DataFrame) else NarwhalsSource(data)
