"""Checks on the single numbers that users pass as options."""

from numbers import Integral, Real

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


def _shown(value: object) -> str:
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    return str(value) if value is None or isinstance(value, Real) else type(value).__name__
