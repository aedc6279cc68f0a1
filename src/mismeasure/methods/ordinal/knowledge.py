"""What `mm.Misclassified` says about a graded outcome, as a `Recording`."""

from itertools import permutations
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import label_of
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit, listing, quoted
from mismeasure.data.knowledge import Misclassified, Rate, share
from mismeasure.data.names import fold
from mismeasure.methods.ordinal.options import Request
from mismeasure.models.error_model import Recording

MAX_FREE_CATEGORIES = 12
ROUNDING = 0.015  # how far a row of printed probabilities may be from adding up to 1
_TRUE, _RECORDED = ("true", "truth"), ("recorded", "observed")


def read_knowledge(
    request: Request, recorded: Ints, levels: tuple[str, ...]
) -> tuple[Recording, Ints]:
    """The recording, and the true category of each checked row (else −1)."""
    error, size, truth = request.error, len(levels), np.full(len(recorded), -1)
    if error is None:
        return Recording.fixed(np.eye(size)), truth
    _check_options(error, request.response, size)
    checked, studied = np.zeros((2, size, size))
    if error.truth:
        truth = request.used.ordered(error.truth, levels).codes
        if not (known := truth >= 0).any():
            raise InputError(f"{quoted(error.truth)} is empty in every row that is used.")
        weights = request.used.weights(request.weights)
        np.add.at(checked, (truth[known], recorded[known]), weights[known])
    if error.counts is not None:
        studied = _counts(error, levels)
    if error.matrix is not None:
        recording = Recording.fixed(_probabilities(error, levels))
    elif (error.truth or error.counts is not None) and not _is_adjacent(error):
        recording = free_recording(levels)
    else:
        recording = _adjacent_recording(error, size)
    possible = (recording.known > 0) | recording.basis.any(axis=2)
    _check_possible(request, possible, recorded, truth, studied, levels)
    return recording.validated(studied, checked), truth


def free_recording(levels: tuple[str, ...]) -> Recording:
    """Every error has a rate of its own."""
    advice = "; with so many, let errors be one step only (adjacent=True)"
    check_limit("categories for a free matrix", len(levels), MAX_FREE_CATEGORIES, advice)
    pairs = list(permutations(range(len(levels)), 2))
    basis = np.zeros((len(levels), len(levels), len(pairs)))
    for at, (true, recorded) in enumerate(pairs):
        basis[true, recorded, at], basis[true, true, at] = 1, -1
    names = tuple(f"error({levels[true]}->{levels[recorded]})" for true, recorded in pairs)
    return Recording.estimated(np.eye(len(levels)), basis, names)


def adjacent_matrix(size: int, down: float, up: float) -> Floats:
    steps = down * np.eye(size, k=-1) + up * np.eye(size, k=1)
    return np.asarray(steps + np.diag(1 - steps.sum(axis=1)))


def _steps(error: Misclassified) -> dict[str, Rate | None]:
    """With two categories, a false positive is a step up."""
    up, down = error.error_rates
    return {
        "down": down if error.down is None else error.down,
        "up": up if error.up is None else error.up,
    }


def _is_adjacent(error: Misclassified) -> bool:
    return error.adjacent or error.equal or any(rate is not None for rate in _steps(error).values())


def _adjacent_recording(error: Misclassified, size: int) -> Recording:
    rates, identity = _steps(error), np.eye(size)
    known = adjacent_matrix(size, *(r if isinstance(r, float) else 0.0 for r in rates.values()))
    moves = {
        name: adjacent_matrix(size, name == "down", name == "up") - identity
        for name, rate in rates.items()
        if not isinstance(rate, float)
    }
    if error.equal:
        moves = {"down_and_up": moves["down"] + moves["up"]}
    basis = np.reshape(list(moves.values()), (-1, size, size)).transpose(1, 2, 0)
    recording = Recording.estimated(known, basis, tuple(moves))
    for at, name in enumerate(moves):
        if isinstance(rate := rates.get(name), tuple):
            recording = recording.with_study(at, *rate)
    return recording


def _check_options(error: Misclassified, response: str, size: int) -> None:
    if fold(error.column) != fold(response):
        raise InputError(
            f"mm.ordinal corrects its outcome, {quoted(response)}, not {quoted(error.column)}."
        )
    if error.instrument or error.rates_vary or error.probability is not None:
        raise InputError(
            "A graded outcome takes no instrument, rates or probability: its error rates are "
            "constant, and rows may be checked with any chances that depend on the recorded data."
        )
    if size > 2 and error.error_rates != (None, None):
        raise InputError(
            f"{quoted(response)} has {size} categories, so give down and up, or a matrix, in place "
            "of the rates of a two-valued label."
        )
    if error.matrix is not None and (error.counts is not None or _is_adjacent(error)):
        raise InputError(
            "A known matrix leaves no rate to estimate; give it or the rest, not both."
        )
    if sum(share(rate) for rate in _steps(error).values() if rate is not None) >= 1:
        raise InputError("down and up must add up to less than 1.")


def _check_possible(
    request: Request,
    possible: Any,
    recorded: Ints,
    truth: Ints,
    studied: Floats,
    levels: tuple[str, ...],
) -> None:
    advice = "allow such errors, or mend the data"
    never = ~possible.any(axis=0)[recorded]
    request.used.refuse(never, "The matrix never gives the category that is recorded", advice)
    ruled_out = (truth >= 0) & ~possible[truth, recorded]
    request.used.refuse(ruled_out, "The error that the check found is ruled out", advice)
    for true, other in np.argwhere((studied > 0) & ~possible):
        raise InputError(
            f"counts has a true {quoted(levels[true])} recorded as {quoted(levels[other])}, which "
            "is ruled out; leave out adjacent, down and up to allow any error."
        )


def _probabilities(error: Misclassified, levels: tuple[str, ...]) -> Floats:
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


def _counts(error: Misclassified, levels: tuple[str, ...]) -> Floats:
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
