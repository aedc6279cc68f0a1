"""What `mm.Misclassified` says about a graded outcome, as an `ErrorModel`."""

from typing import Any

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import label_of
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.frame import ModelFrame
from mismeasure.data.knowledge import Misclassified, Rate, share
from mismeasure.data.labels import note_reversal
from mismeasure.data.matrices import known_matrix, validation_counts
from mismeasure.data.names import fold
from mismeasure.models.error_model import ErrorModel


def read_knowledge(
    frame: ModelFrame, error: Misclassified | None, label: Ints, levels: tuple[str, ...]
) -> tuple[ErrorModel, Ints]:
    """The error model, and the true category of each checked row (else −1)."""
    size, truth = len(levels), np.full(len(label), -1)
    if error is None:
        return ErrorModel.fixed(np.eye(size)), truth
    _check_options(error, frame.formula.response_columns[0], size)
    if error.positive is not None and (
        size > 2 or fold(label_of(error.positive)) != fold(levels[1])
    ):
        raise InputError(
            "In an ordinal fit the higher of two categories is the event; see levels=."
        )
    checked, studied = np.zeros((2, size, size))
    if error.truth:
        truth = frame.used.ordered(error.truth, levels).codes
        if not (known := truth >= 0).any():
            raise InputError(f"{quoted(error.truth)} is empty in every row that is used.")
        note_reversal(frame.used, error.column, label.astype(float), np.where(known, truth, np.nan))
        np.add.at(checked, (truth[known], label[known]), frame.weights[known])
    if error.counts is not None:
        studied = validation_counts(error, levels)
    if error.matrix is not None:
        error_model = ErrorModel.fixed(known_matrix(error, levels))
    elif (error.truth or error.counts is not None) and not _is_adjacent(error):
        error_model = ErrorModel.free(levels)
    else:
        error_model = ErrorModel.adjacent(size, **_steps(error), equal=error.equal)
    possible = (error_model.known > 0) | error_model.basis.any(axis=2)
    _check_possible(frame, possible, label, truth, studied, levels)
    return error_model.validated(studied, checked), truth


def _steps(error: Misclassified) -> dict[str, Rate | None]:
    """With two categories, a false positive is a step up."""
    up, down = error.error_rates
    return {
        "down": down if error.down is None else error.down,
        "up": up if error.up is None else error.up,
    }


def _is_adjacent(error: Misclassified) -> bool:
    return error.adjacent or error.equal or any(rate is not None for rate in _steps(error).values())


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
    frame: ModelFrame,
    possible: Any,
    label: Ints,
    truth: Ints,
    studied: Floats,
    levels: tuple[str, ...],
) -> None:
    advice = "allow such errors, or mend the data"
    never = ~possible.any(axis=0)[label]
    frame.used.refuse(never, "The matrix never gives the category that is recorded", advice)
    ruled_out = (truth >= 0) & ~possible[truth, label]
    frame.used.refuse(ruled_out, "The error that the check found is ruled out", advice)
    for true, other in np.argwhere((studied > 0) & ~possible):
        raise InputError(
            f"counts has a true {quoted(levels[true])} recorded as {quoted(levels[other])}, which "
            "is ruled out; leave out adjacent, down and up to allow any error."
        )
