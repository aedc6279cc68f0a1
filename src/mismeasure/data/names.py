"""Matching the column names that users ask for with those in their data."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

from mismeasure.data.errors import InputError, listing, quoted, suggestion

PLAIN_NAME = r"[^\W\d][\w.]*"
# Invisible marks go, and full-width letters become the ordinary ones.
_PLAIN = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, 0xFEFF], "")
_PLAIN |= {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}


def tidied(value: object) -> str:
    """Text without the differences that nobody can see, such as doubled or non-breaking spaces."""
    text = str(value)
    if not text.isascii():
        text = normalize("NFC", text.translate(_PLAIN))
    return " ".join(text.split())


def fold(name: object) -> str:
    return tidied(name).casefold()


def column_name(name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"A column is named by text, not by {type(name).__name__}.")
    return name


class Header:
    """The column names of a table."""

    def __init__(self, names: Sequence[object]) -> None:
        self.as_written = list(names)
        self.names = list(map(tidied, names))
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(self.names):
            self._positions[name.casefold()].append(position)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._positions

    def position(self, name: str) -> int:
        matches = self._positions.get(fold(column_name(name)), [])
        if not matches:
            known = [name for name in self.names if name]
            raise InputError(f"There is no column {quoted(name)}; {suggestion(name, known)}")
        if len(matches) > 1:
            exact = [at for at in matches if self.names[at] == tidied(name)]
            if len(exact) != 1:
                places = listing(at + 1 for at in matches)
                raise InputError(f"Columns {places} are all called {quoted(name)}; rename one.")
            matches = exact
        return matches[0]


def spelt(column: str) -> str:
    """A column's name as a formula must spell it."""
    return column if re.fullmatch(PLAIN_NAME, column) else f"`{column}`"


def natural_order(text: str) -> list[Any]:
    """A key by which 2 comes before 10."""
    return [
        int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d{1,99})", text))
    ]
