"""The kinds of unit error, such as euros reported where thousands were asked for."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_limit

UnitErrors: TypeAlias = bool | float | Sequence[float] | Sequence[Sequence[float]] | None

USUAL_FACTOR = 1000
MAX_CLASSES = 64


def unit_shifts(unit_errors: UnitErrors, p: int) -> Floats:
    """(classes, p): the log of the factor by which each class multiplies each response.

    A plain factor may hit all responses or any single one. Row 0 is no error.
    """
    if unit_errors is None or unit_errors is False:
        return np.zeros((1, p))
    try:
        factors = np.array(USUAL_FACTOR if unit_errors is True else unit_errors, float, ndmin=1)
    except (TypeError, ValueError):
        factors = np.zeros(1)
    if factors.shape[1:] not in [(), (p,)] or not ((factors > 0) & np.isfinite(factors)).all():
        raise InputError(
            "unit_errors takes a positive factor such as 1000, a list of factors, or a list of "
            f"lists with one factor for each of the {p} responses."
        )
    shifts = np.log(factors)
    if shifts.ndim == 1:
        shifts = (shifts[:, None, None] * np.vstack([np.ones(p), np.eye(p)])).reshape(-1, p)
    distinct = dict.fromkeys([(0.0,) * p, *map(tuple, shifts + 0.0)])
    check_limit("kinds of unit error", len(distinct), MAX_CLASSES)
    return np.array(list(distinct))


def unit_labels(shifts: Floats, responses: Sequence[str]) -> list[str]:
    """'none', 'all × 1,000', 'costs × 1,000'."""
    labels = ["none"]
    for factors in np.exp(shifts[1:]):
        named = zip(responses, factors, strict=True)
        if len(responses) > 1 and np.ptp(factors) == 0:
            named = zip(["all"], factors[:1], strict=True)
        labels.append(", ".join(f"{name} × {f:,.10g}" for name, f in named if f != 1))
    return labels
