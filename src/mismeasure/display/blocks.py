"""The parts of a summary, described once for text, HTML and LaTeX alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.data.errors import printable

ABSENT = "–"


def number(value: float, digits: int = 4) -> str:
    """About `digits` significant digits, with an exponent only for extreme sizes."""
    size = abs(value)
    if np.isinf(value):
        return "inf" if value > 0 else "-inf"
    if size == 0 or not 1e-4 <= size < 1e15:
        return f"{value + 0.0:.{digits - 1}g}"
    exponent = int(f"{size:.{digits - 1}e}".partition("e")[2])  # after rounding: 0.99999 is 1.000
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}"


def percent(value: float) -> str:
    """Two significant digits or a whole number: 0.12%, 4.8%, 35%."""
    return f"{number(100 * value, 2) if abs(value) >= 1e-6 else 0}%"


def pvalue(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def cell(value: Any, show: Callable[[Any], str] | None = None) -> str:
    """One value as text that holds no control characters."""
    if value is None or value is pd.NA or (isinstance(value, float) and np.isnan(value)):
        return ABSENT
    if show is not None:
        return show(value)
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return number(float(value)) if isinstance(value, float | np.floating) else printable(str(value))


@dataclass(frozen=True)
class Table:
    """A frame to show. Its index is the first column if it has a name.

    `formats` maps a column to a function of one value; a column called pvalue needs none.
    """

    title: str
    frame: pd.DataFrame
    note: str = ""
    formats: Mapping[str, Callable[[Any], str]] = field(default_factory=dict)

    def columns(self) -> list["Column"]:
        shown = [
            Column(
                printable(str(name)),
                [
                    cell(value, ({"pvalue": pvalue} | dict(self.formats)).get(str(name)))
                    for value in column
                ],
                column.dtype.kind in "fiu",
            )
            for name, column in self.frame.items()
        ]
        if self.frame.index.name is None:
            return shown
        labels = [printable(str(label)) for label in self.frame.index]
        return [Column(printable(str(self.frame.index.name)), labels, False), *shown]


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    is_numeric: bool


@dataclass(frozen=True)
class Facts:
    """Labelled values, one to a line."""

    title: str
    items: Mapping[str, Any]

    def lines(self) -> list[tuple[str, str]]:
        return [(printable(label), cell(value)) for label, value in self.items.items()]


@dataclass(frozen=True)
class Notes:
    """A list of sentences, such as findings or assumptions."""

    title: str
    sentences: tuple[str, ...]


Block: TypeAlias = Table | Facts | Notes
