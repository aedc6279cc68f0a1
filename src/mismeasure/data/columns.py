"""Columns that are not numbers: groups, two-valued columns, and codes for equal rows."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.errors import InputError
from mismeasure.data.names import tidied

MISSING_TEXT = frozenset(
    ["", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"]
)
# "None" is a fair category, but in a column of numbers it can only mean missing.
MISSING_NUMBER = MISSING_TEXT | {"None", "na", "Null", "NAN", "n.a."}
NO_AND_YES = [("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("negative", "positive")]
# Three zeros may be thousands.
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,](?:00?|0{4,})")


def label_of(value: object) -> str:
    """A value as text, such that 1, 1.0, "1" and "1.0" agree. "01" stays apart, as does "1.10"."""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    text = tidied(value)
    return whole[1] if text[-1:] == "0" and (whole := _WHOLE.fullmatch(text)) else text


def known_pair(labels: Iterable[str]) -> tuple[str, str] | None:
    """No and yes, in whichever words these labels have them."""
    folded = set(map(str.casefold, labels))
    return next((pair for pair in NO_AND_YES if folded <= set(pair)), None)


@dataclass(frozen=True)
class Groups:
    """Each row's position among `labels`, or -1 where it is missing."""

    codes: Ints
    labels: tuple[str, ...]
    values: tuple[Any, ...]  # the labels in the data's own type

    @classmethod
    def of(
        cls, series: "pd.Series[Any]", missing: Collection[str] = (), listed: Collection[str] = ()
    ) -> Self:
        """The values that occur, in their categorical, numeric or else alphabetical order.

        `missing` holds the user's own codes, folded. What is `listed` is never taken as missing.
        """
        is_text = series.dtype.kind in "OU" and not isinstance(series.dtype, pd.CategoricalDtype)
        try:
            codes, uniques = _counted(series) or pd.factorize(series, sort=not is_text)
        except (TypeError, NotImplementedError) as error:
            raise InputError("A column holds lists or records, not single values.") from error
        values = uniques.tolist()
        labels = list(map(label_of, values))
        groups = cls(codes, tuple(labels), tuple(values))
        if series.dtype.kind not in "OU" and not missing:
            return groups
        absent = set(MISSING_TEXT.difference(listed))
        countries = [label for label in labels if label not in absent]
        if countries and all(len(label) == 2 and label.isupper() for label in countries):
            absent -= {"NA"}  # Namibia or North America, among such company
        value_of = {
            label: label if isinstance(value, str) else value
            for label, value in zip(labels, values, strict=True)
            if label not in absent and label.casefold() not in missing
        }
        order = _sorted_labels(value_of) if is_text else list(value_of)
        return cls(groups.recode(order), tuple(order), tuple(value_of[label] for label in order))

    def recode(self, labels: Sequence[str]) -> Ints:
        """Each row's position among other labels, or -1 where it is missing or not among them."""
        position = {label: at for at, label in enumerate(labels)}
        if not position.keys() >= set(self.labels):
            # A saved fit may spell "7.0", and a known pair comes in any case.
            position = {label_of(label): at for label, at in position.items()} | position
            if known_pair(labels):
                folded = {label.casefold(): at for label, at in position.items()}
                position = {own: folded.get(own.casefold(), -1) for own in self.labels} | position
        return np.array([*(position.get(label, -1) for label in self.labels), -1])[self.codes]

    def case_variants(self) -> list[list[str]]:
        spellings = defaultdict(list)
        for label in self.labels:
            spellings[label.casefold()].append(label)
        return [variants for variants in spellings.values() if len(variants) > 1]

    def in_one_case(self) -> Self:
        """Labels that differ only in case become the commonest of them."""
        counts = dict(zip(self.labels, np.bincount(self.codes + 1)[1:], strict=True))
        chosen = {label.casefold(): label for label in sorted(counts, key=counts.__getitem__)}
        labels = tuple(chosen[key] for key in sorted(chosen))
        codes = [labels.index(chosen[label.casefold()]) for label in self.labels]
        return type(self)(np.array([*codes, -1])[self.codes], labels, labels)

    def arranged(self, labels: Sequence[str]) -> Self:
        value_of = dict(zip(self.labels, self.values, strict=True))
        values = tuple(value_of.get(label, label) for label in labels)
        return type(self)(self.recode(labels), tuple(labels), values)

    def crossed(self, other: "Groups") -> "Groups":
        """One group for each combination that occurs, labelled 'a:b'."""
        size = len(other.labels)
        present = (self.codes >= 0) & (other.codes >= 0)
        codes = np.full(len(present), -1)
        codes[present], pairs = pd.factorize((self.codes * size + other.codes)[present], sort=True)
        first, second = (part.tolist() for part in np.divmod(pairs, size))
        labels = tuple(
            f"{self.labels[a]}:{other.labels[b]}" for a, b in zip(first, second, strict=True)
        )
        return Groups(codes, labels, labels)


def _counted(series: "pd.Series[Any]") -> tuple[Ints, Any] | None:
    """Small whole numbers, such as labels and grades, are coded in a third of hashing's time."""
    if not (isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu" and len(series)):
        return None
    values = series.to_numpy()
    if not (values.min() >= 0 and values.max() <= 1_000):
        return None
    whole = values.astype(np.intp)
    if (whole != values).any():
        return None
    occurs = np.bincount(whole) > 0
    codes = whole if occurs.all() else (np.cumsum(occurs) - 1)[whole]
    return codes, np.flatnonzero(occurs).astype(values.dtype)


def _sorted_labels(labels: Collection[str]) -> list[str]:
    try:
        return sorted(labels, key=lambda label: (float(label), label))
    except ValueError:
        return sorted(labels)


@dataclass(frozen=True)
class Binary:
    """A two-valued column as 0, 1 and NaN. `labels` spells 0, then 1: the event."""

    values: Floats
    labels: tuple[str, str]

    @property
    def event(self) -> str:
        return self.labels[1]


def scrambled(key: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's mixing, in place: keys that differ in any bit come out unrelated."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        key ^= key >> np.uint64(30)
        key *= np.uint64(multiplier)
    return key


def row_codes(columns: Iterable[Floats | Ints], n_rows: int) -> Ints:
    """Codes that are equal for equal rows, by a 64-bit hash."""
    key = np.zeros(n_rows, np.uint64)
    for column in columns:
        key ^= (column + 0.0).view(np.uint64)
        scrambled(key)
    return pd.factorize(key)[0]


def representatives(codes: Ints) -> Ints:
    """One row for each code."""
    rows = np.zeros(codes.max() + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def is_constant_within(codes: Ints, column: Floats | Ints) -> bool:
    return bool((column[representatives(codes)][codes] == column).all())


def merged_rows(columns: Iterable[Floats | Ints], weights: Floats) -> tuple[Ints, Floats, Ints]:
    """One row of each set of equal rows, the set's total weight, and each row's set."""
    codes = row_codes(columns, len(weights))
    return representatives(codes), np.bincount(codes, weights).astype(np.float64), codes


def indicators(codes: Floats | Ints, n_codes: int) -> Floats:
    """(codes, rows). A row whose code is −1 has none."""
    return np.asarray(codes == np.arange(n_codes)[:, None], np.float64)


def rows_by_code(codes: Ints) -> list[Ints]:
    """The rows of each code. The codes must fit in 16 bits, which sort in linear time."""
    order = np.argsort(codes.astype(np.int16), kind="stable")
    return np.split(order, np.bincount(codes).cumsum()[:-1])
