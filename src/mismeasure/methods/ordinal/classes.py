"""Cutting a score into ordered classes at its percentiles."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from mismeasure.data.arguments import whole_number
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_choice, check_limit, listing, quoted
from mismeasure.methods.ordinal.options import MAX_CATEGORIES


def percentile_classes(
    score: Any, classes: int | Sequence[float] = 3, *, ties: Literal["up", "down"] = "up"
) -> "pd.Series[Any]":
    """Classes 1, 2, ... of a score, as an ordered column with the cut points in `.attrs["cuts"]`.

    Args:
        score: A pandas or polars column, or an array. Missing scores stay missing.
        classes: How many classes of equal size to aim for, or the percentiles (0 to 100) to cut
            at. Percentiles are interpolated linearly, as by default in R and NumPy.
        ties: Whether a score that equals a cut point goes to the class above or below. Equal
            scores always share a class.
    """
    check_choice("ties", ties, ("up", "down"))
    if np.ndim(score) != 1:
        raise InputError("score must be one column of numbers, such as data['score'].")
    series = score if isinstance(score, pd.Series) else pd.Series(np.asarray(score))
    name = "score" if series.name is None else str(series.name)
    values = Dataset.open(series.to_frame(name)).numbers(name)
    present = ~np.isnan(values)
    if not present.any():
        raise InputError(f"{quoted(name)} is empty in every row.")
    cuts = np.percentile(values[present], _percentiles(classes))
    codes = np.searchsorted(cuts, values, "right" if ties == "up" else "left")
    if not np.bincount(codes[present], minlength=len(cuts) + 1).all():
        raise InputError(
            f"So many values of {quoted(name)} are equal that cutting at "
            f"{listing((f'{cut:g}' for cut in cuts), len(cuts))} leaves a class empty; use fewer "
            "classes or the other tie rule."
        )
    labels = pd.Index(range(1, len(cuts) + 2))
    column = pd.Categorical.from_codes(np.where(present, codes, -1), labels, ordered=True)
    result = pd.Series(column, series.index, name=series.name)
    result.attrs["cuts"] = cuts.tolist()
    return result


def _percentiles(classes: Any) -> Any:
    if isinstance(classes, Real | str):
        count = whole_number("classes", classes, 2)
        check_limit("classes", count, MAX_CATEGORIES)
        return 100 * np.arange(1, count) / count
    try:
        steps = np.diff(np.array(classes, np.float64), prepend=0, append=100)
    except (TypeError, ValueError):
        steps = np.empty(0)
    if steps.ndim != 1 or len(steps) < 2 or not (steps > 0).all():
        raise InputError("classes is 2 or more, or rising percentiles between 0 and 100.")
    if steps[-1] > 99:
        raise InputError("classes takes percentiles from 0 to 100, such as 25 and 75, not shares.")
    return classes
