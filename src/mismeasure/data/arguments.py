"""Checks on the numbers and names that users pass as options."""

from numbers import Integral, Real

import pandas as pd

from mismeasure.data.errors import InputError, quoted


def whole_number(option: str, value: object, least: int) -> int:
    """`value` as an int. 1e3 will do, but True will not."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise InputError(f"{option} must be a whole number of {least} or more, not {_shown(value)}.")


def real_number(option: str, value: object) -> float:
    if not isinstance(value, Real):
        raise InputError(f"{option} must be a number, not {_shown(value)}.")
    return float(value)


def as_names(option: str, given: object) -> list[str]:
    """One name, several or none. A Series is refused: it holds a column's values."""
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    if not isinstance(given, list | tuple | pd.Index):
        raise InputError(f"{option} takes a name or a list of names, not {type(given).__name__}.")
    return list(given)


def _shown(value: object) -> str:
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    return str(value) if value is None or isinstance(value, Real) else type(value).__name__
