"""The kinds of error that surveys have, and how common each is believed to be.

Most kinds multiply a cell, or all the cells of a record, by exp(s), with s ~ (shift, deviation²).
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints

EVERY_CELL: tuple[int, ...] = ()
SEVERAL_VARIANCE = 1.44  # of the unrelated errors in a record's cells, on the log scale
SHARED_PRIOR = 0.02
SAME_FACTOR = 0.02  # logs of factors that are this near are taken for one


class ErrorKind(NamedTuple):
    name: str
    phrase: str  # what such an error looks like, with {} for the cell
    prior: float  # the share of records, before any data
    shift: float = np.nan  # NaN for a kind that is no common factor
    deviation: float = 0.0
    most_fitted: float = 1.0  # heavy tails must not pass for a larger share than this
    most_learnt: float = 0.1
    # The cells hit in each record where it was found. Without these, any one cell or all.
    cells: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def shared(cls, factor: float, cells: tuple[tuple[int, ...], ...] = ()) -> Self:
        """One exact factor, such as a tax or a wrong unit, that many records may have."""
        size = (
            f"{factor:,.3g} times too large" if factor > 1 else f"{1 / factor:,.3g} times too small"
        )
        phrase = f"{{}} may be {size}"
        name = f"× {factor:,.3g}"
        return cls(name, phrase, SHARED_PRIOR, float(np.log(factor)), most_learnt=1, cells=cells)


_THOUSAND = float(np.log(1000))
USUAL_KINDS = (
    ErrorKind("zero", "{} is zero, where a value is expected", 0.02, most_fitted=0, most_learnt=1),
    ErrorKind("sign", "{} may have the wrong sign", 0.01, most_fitted=0, most_learnt=1),
    ErrorKind(
        "several", "{} and others are far from their expected values", 0.02, most_fitted=0.03
    ),
    ErrorKind("low", "{} is far below its expected value", 0.01, -1.2, 0.8, 0.03),
    ErrorKind("high", "{} is far above its expected value", 0.01, 1.2, 0.8, 0.03),
    ErrorKind("slightly low", "{} is below its expected value", 0.01, -0.25, 0.15, 0.03),
    ErrorKind("slightly high", "{} is above its expected value", 0.01, 0.25, 0.15, 0.03),
    ErrorKind("wild", "{} is nowhere near its expected value", 0.001, 0.0, 5.0),
    ErrorKind("thousand", "{} looks 1,000 times too large", 0.001, _THOUSAND),
    ErrorKind("thousandth", "{} looks 1,000 times too small", 0.0005, -_THOUSAND),
)
ZERO, SIGN, SEVERAL, LOW, HIGH, SLIGHTLY_LOW, SLIGHTLY_HIGH, WILD = range(8)


def kinds_with(factors: Iterable[float]) -> tuple[ErrorKind, ...]:
    return (*USUAL_KINDS, *map(ErrorKind.shared, factors))


def exact_kind(kinds: Sequence[ErrorKind], shift: float) -> int | None:
    """The kind that multiplies by just this much, if there is one."""
    for index, kind in enumerate(kinds):
        if not kind.deviation and abs(kind.shift - shift) < SAME_FACTOR:
            return index
    return None


class ErrorClasses(NamedTuple):
    """A class is a kind in certain cells. For the kernel, which takes each set of cells in turn."""

    cells: Bools  # (sets, p)
    starts: Ints  # each set's first class, and then their number
    kind: Ints
    # (classes, 4): shift, variance, and the part of its kind's share that it gets outright or
    # divided by the number of the row's cells.
    laws: Floats


@lru_cache(maxsize=16)
def error_classes(kinds: tuple[ErrorKind, ...], p: int) -> ErrorClasses:
    every = tuple(range(p))
    parts: dict[tuple[int, ...], dict[int, Floats]] = defaultdict(
        lambda: defaultdict(lambda: np.zeros(2))
    )
    for index, kind in enumerate(kinds):
        for cells in kind.cells:
            parts[cells or every][index][0] += 1 / len(kind.cells)
        if not kind.cells and not np.isnan(kind.shift):
            parts[every][index][0] += 0.5
            for j in every:
                parts[j,][index][1] += 0.5
    members = [(index, split) for own in parts.values() for index, split in own.items()]
    return ErrorClasses(
        np.array([np.isin(every, cells) for cells in parts]),
        np.cumsum([0, *map(len, parts.values())]),
        np.array([index for index, _ in members]),
        np.array([[kinds[k].shift, kinds[k].deviation ** 2, *split] for k, split in members]),
    )


@dataclass(frozen=True)
class ErrorShares:
    """How common each kind is believed to be, as odds against a right record."""

    kinds: tuple[ErrorKind, ...]
    shares: Floats  # θ
    # θ̄: θ, but never below the fit's. With it in the denominator of P(kind), outliers that proved
    # right count against other outliers, and each only once.
    undiscounted: Floats
    found: Ints  # the errors of each kind that checks have found

    @classmethod
    def unchecked(cls, kinds: tuple[ErrorKind, ...], shares: Floats) -> Self:
        return cls(kinds, shares, shares, np.zeros(len(kinds), np.intp))

    @cached_property
    def odds(self) -> Floats:
        """(kinds, 2): θ and θ̄, for the kernels."""
        return np.column_stack([self.shares, self.undiscounted])
