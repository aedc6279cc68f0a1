"""The options for reading the data."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

if TYPE_CHECKING:
    from mismeasure.data.dataset import Dataset

DataFile = Annotated[Path, Parameter(allow_leading_hyphen=True)]


def split(values: Iterable[str]) -> list[str]:
    """Names given as 'a,b', or by repeating an option."""
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def working(task: str) -> AbstractContextManager[object]:
    """A spinner for work of unknown length, shown only to someone at a terminal."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status(task)


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class Reading:
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where 1.234 could mean either."""
    delimiter: str | None = None
    """The separator between cells; detected if not given."""
    encoding: str | None = None
    """The text encoding, if not UTF-8, UTF-16 or Windows-1252."""
    missing: Annotated[
        tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)
    ] = ()
    """A code that stands for a missing value, such as -99, or grade=9 for one column. Repeat
    for several."""
    sheet: str | None = None
    """The sheet of a workbook, by name or number, or the data frame of an RData file."""

    @property
    def missing_codes(self) -> Any:
        """A list, or by column if any names one. grade= says that a column has none."""
        codes: dict[str, list[str]] = {}
        for text in self.missing:
            name, sign, code = text.partition("=")
            codes.setdefault(name if sign else "*", []).extend(
                filter(None, [code if sign else text])
            )
        return codes if codes.keys() - {"*"} else self.missing

    def open(self, path: Path, *columns: str | None, formula: str | None = None) -> "Dataset":
        """Read the file once, for the formula and all the other columns that will be needed."""
        from mismeasure.data.dataset import Dataset
        from mismeasure.data.formula.parse import read_formula
        from mismeasure.data.io.file import File

        file = File(path, **vars(self) | {"missing": self.missing_codes})
        with working("Reading"):
            if formula is None:
                return Dataset.open(file, columns)
            return read_formula(formula, file, *columns)[1]
