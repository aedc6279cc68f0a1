"""Marks on the fields of a record, which say how it is saved and what a file must hold there."""

from collections.abc import Collection
from dataclasses import dataclass

# The metadata of a field that holds or names rows of the user's data. Its default stands in.
NOT_SAVED = {"saved": False}


class Axes:
    """The shape of an array or sequence. Axes of one name must have one length.

    A record's axes hold in the records within it too. Its method `_lengths` may give those that
    follow from its other fields.
    """

    def __init__(self, *axes: str | int) -> None:
        self.axes = axes


@dataclass(frozen=True)
class Among:
    """The values that are allowed; or the name of an axis, for positions from `least` along it."""

    allowed: str | Collection[object]
    least: int = 0


@dataclass(frozen=True)
class Key:
    """The key under which a field is saved, if that is not its name."""

    key: str
