"""Matching the column names that users ask for with those in their data."""

from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

from mismeasure.data.errors import InputError, listing, quoted, suggestion


def tidied(value: object) -> str:
    """Text without the differences that nobody can see, such as outer or non-breaking spaces."""
    text = str(value).strip()
    return text if text.isascii() else normalize("NFC", text).replace("\u00a0", " ")


def fold(name: object) -> str:
    return tidied(name).casefold()


def column_name(name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"A column is named by text, not by {type(name).__name__}.")
    return name


class Header:
    """The column names of a table."""

    def __init__(self, names: Sequence[object]) -> None:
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
