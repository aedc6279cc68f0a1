"""A user's file, with the options for reading it."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from mismeasure.data.io.output import STANDARD_INPUT

EVERY_COLUMN = "*"


@dataclass(frozen=True)
class File:
    """A path, with what the file cannot say for itself. Pass it wherever data is wanted.

    `missing` lists extra codes for a missing value, such as "-99", or gives them by column, as in
    {"grade": [9], "*": ["withheld"]}. `sheet` names a sheet of a workbook or a data frame of an
    RData file.
    """

    path: str | PathLike[str]
    _: KW_ONLY
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    missing: Collection[str | float] | Mapping[str, Any] = ()
    sheet: str | int | None = None

    @property
    def location(self) -> Path:
        """The path, in a form that holds wherever the working directory goes."""
        path = Path(self.path)
        return path if path == STANDARD_INPUT else path.expanduser().absolute()
