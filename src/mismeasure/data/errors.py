"""The error for bad input, and the phrases that messages are made of."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice
from numbers import Real


class InputError(ValueError):
    """The data, formula or options cannot be used. The message names the cause."""


class NoRowsError(InputError):
    """A table has its columns, but no rows."""


def listing(items: Iterable[object], total: int | None = None, most: int = 5) -> str:
    """'a, b and c', or 'a, b and 7 more'. Give `total` if `items` is only the first few."""
    if total is None:
        items = list(items)
        total = len(items)
    shown = [str(item) for item in islice(items, most)]
    if total > len(shown):
        shown.append(f"{total - len(shown):,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """'1 row', '1,200 rows'."""
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"


def quoted(text: object, most: int = 60) -> str:
    """A user's text, safe to print and short enough for one line."""
    text = str(text)
    return repr(text if len(text) <= most else text[: most - 1] + "…")


def printable(text: str) -> str:
    """Escape sequences and line breaks in users' text would act on the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def named_rows(labels: Iterable[object], total: int) -> str:
    """'rows 3 and 8', from the first few index labels of `total` rows."""
    shown = (quoted(label) if isinstance(label, str) else label for label in labels)
    return f"{'row' if total == 1 else 'rows'} {listing(shown, total)}"


def suggestion(wanted: str, known: Collection[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or a list of them."""
    folded = {name.casefold(): name for name in known}
    if nearest := get_close_matches(wanted.casefold(), folded, n=1):
        return f"did you mean {quoted(folded[nearest[0]])}?"
    if not known:
        return "there are none to choose from."
    return f"choose from {listing(map(quoted, known), len(known), most=12)}."


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{option} cannot be {quoted(value)}; {suggestion(str(value), choices)}")


def check_fraction(option: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        shown = quoted(value) if isinstance(value, str) else value
        raise InputError(f"{option} must lie between 0 and 1, not {shown}.")


def check_limit(what: str, size: int, limit: int, advice: str = "") -> None:
    """Refuse input past a limit that docs/input.md states."""
    if size > limit:
        raise InputError(f"Too many {what}: {size:,}, where the limit is {limit:,}{advice}.")
