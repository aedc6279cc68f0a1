"""Users' tables of errors between categories: known probabilities, or validation counts."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import label_of
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, listing, quoted
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.names import fold

ROUNDING = 0.015  # how far a row of printed probabilities may be from adding up to 1
_TRUE, _RECORDED = ("true", "truth"), ("recorded", "observed")


def known_matrix(error: Misclassified, levels: tuple[str, ...]) -> Floats:
    matrix, is_labelled = _table("matrix", error.matrix, error, levels)
    rows_add_up, columns_add_up = (np.abs(matrix.sum(axis=at) - 1) < ROUNDING for at in (1, 0))
    if not rows_add_up.all():
        at = rows_add_up.argmin()
        problem = (
            f"In matrix, the chances for a true {quoted(levels[at])} add up to "
            f"{matrix[at].sum():.4g}, not 1."
        )
        if columns_add_up.all():
            problem += " Its columns do, so it is probably transposed: rows are true categories."
        elif (matrix == matrix.round()).all():
            problem += " If these are counts from a validation study, pass them as counts=."
        raise InputError(problem)
    # Only names can tell such a matrix from its transpose.
    if (
        columns_add_up.all()
        and not is_labelled
        and not np.allclose(matrix, matrix.T, atol=ROUNDING)
    ):
        raise InputError(f"The rows and the columns of matrix both add up to 1. {_naming(error)}")
    return np.asarray(matrix / matrix.sum(axis=1, keepdims=True))


def validation_counts(error: Misclassified, levels: tuple[str, ...]) -> Floats:
    counts, is_labelled = _table("counts", error.counts, error, levels)
    if not is_labelled:
        raise InputError(f"Counts do not show which way round they are. {_naming(error)}")
    if (counts != counts.round()).any() or not counts.any():
        raise InputError("counts takes whole numbers, not all 0; known chances go in matrix=.")
    return counts


def _naming(error: Misclassified) -> str:
    return (
        "Name the axis of the true categories, as in pd.DataFrame(table, levels, levels)"
        f".rename_axis('true'), or pass pd.crosstab(true_values, data[{error.column!r}])."
    )


def _table(
    option: str, table: Any, error: Misclassified, levels: tuple[str, ...]
) -> tuple[Floats, bool]:
    """A table with the true categories as rows, and whether its labels said which those are."""
    if isinstance(table, str | PathLike):
        table = _read(table)
    is_labelled = False
    if isinstance(table, pd.DataFrame):
        votes = [_says_true(axis.name, error) for axis in table.axes]
        is_labelled = votes[0] != votes[1]
        table = _in_order(option, table.T if votes[1] > votes[0] else table, levels)
    try:
        values = np.array(table, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{option} must be a square table of numbers.") from None
    if values.shape != (len(levels),) * 2:
        raise InputError(
            f"{option} has shape {values.shape}, but {quoted(error.column)} has {len(levels)} "
            f"categories ({listing(levels, most=12)}); list any that are missing with levels=."
        )
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"{option} must hold numbers of 0 or more, with no empty cell.")
    return values, is_labelled


def _says_true(name: object, error: Misclassified) -> int:
    """1 if an axis is named as the truth, −1 if as what was recorded, else 0."""
    if fold(name) == fold(error.column) or fold(name).startswith(_RECORDED):
        return -1
    return int(fold(name).startswith(_TRUE) or (name is not None and name == error.truth))


def _in_order(option: str, table: pd.DataFrame, levels: tuple[str, ...]) -> pd.DataFrame:
    """Labels decide the order. A category that a table of counts lacks was never seen."""
    for at, axis in enumerate(table.axes):
        if isinstance(axis, pd.RangeIndex) and axis.start == 0:
            continue
        labels = list(map(label_of, axis))
        if not set(labels) <= set(levels) or len(set(labels)) < len(labels):
            raise InputError(
                f"{option} is labelled {listing(map(quoted, labels), most=12)}, but the categories "
                f"are {listing(map(quoted, levels), most=12)}."
            )
        side: Any = at
        table = table.set_axis(labels, axis=side).reindex(levels, axis=side, fill_value=0)
    return table


def _read(path: Any) -> pd.DataFrame:
    """A file with a column called true, and one column for each recorded category."""
    dataset = Dataset.open(path, ["true"], everything=True)
    names = [name for name in dataset.header.names if name and fold(name) != "true"]
    return pd.DataFrame(dataset.matrix(names), pd.Index(dataset.raw("true"), name="true"), names)
