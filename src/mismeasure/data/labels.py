"""Reading a two-valued label, and its true value where rows were checked."""

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.columns import Binary
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, counted, quoted
from mismeasure.data.findings import Finding, RowCount
from mismeasure.data.knowledge import Misclassified

SURPRISE = 5.0  # standard errors
# So many rows, with weights so large, are likelier a survey than a table of counts.
SURVEY_ROWS, SURVEY_WEIGHT = 200, 20


def check_binary(error: Misclassified) -> None:
    if not isinstance(error, Misclassified):
        raise InputError('error names the fallible column, as in error=mm.Misclassified("label").')
    if error.is_about_grades:
        raise InputError("matrix, counts, adjacent, down and up are for grades; see mm.ordinal.")


def usable_rows(
    dataset: Dataset, columns: list[str | None], weights: str | None
) -> tuple[Dataset, RowCount]:
    """The rows that hold the columns and have a weight above 0."""
    weightless = {"with weight 0": dataset.numbers(weights) == 0} if weights else {}
    keep, row_count = dataset.complete([*columns, weights], weightless)
    return dataset.take(keep), row_count


def read_weights(dataset: Dataset, name: str | None) -> tuple[Floats, list[Finding]]:
    """Whole numbers count repeated rows. Others are sampling weights, and come with a finding."""
    weights = dataset.weights(name).copy()
    if name is None or not (weights % 1).any():
        return weights, []
    message = (
        f"The weights {quoted(name)} are not whole numbers, so they are taken as sampling weights: "
        "each row counts as one observation, and the intervals allow for the unequal weights."
    )
    return weights / weights.mean(), [Finding("sampling_weights", message)]


def like_a_survey(name: str | None, frequencies: Floats) -> list[Finding]:
    if name is None or len(frequencies) < SURVEY_ROWS or frequencies.mean() < SURVEY_WEIGHT:
        return []
    message = (
        f"The weights {quoted(name)} are whole numbers, so they count "
        f"{counted(frequencies.sum(), 'repeated row')}. If they are survey weights, the intervals "
        "are far too narrow: divide the weights by their mean."
    )
    return [Finding("large_weights", message)]


def read_labels(
    dataset: Dataset, column: str, truth: str | None, like: tuple[str, str] | None = None
) -> tuple[Binary, Floats]:
    """The label, and the true values: NaN where unchecked. `like` is for new rows."""
    label = dataset.binary(column, like)
    if truth is None:
        return label, np.full(len(dataset), np.nan)
    if like is None and dataset.missing(truth).all():
        raise InputError(f"{quoted(truth)} is empty in every row that is used, so none is checked.")
    try:
        return label, dataset.binary(truth, label.labels).values
    except InputError as error:
        advice = f"Code it like {quoted(column)}, and leave it empty where a row was not checked."
        raise InputError(f"{error} {advice}") from None


def read_probabilities(
    dataset: Dataset, probability: str | float, checked: Bools, weights: Floats
) -> tuple[Floats, list[Finding]]:
    """Each row's chance of being checked, and a finding if the number checked belies them."""
    if isinstance(probability, str):
        chances = dataset.numbers(probability)
        problem = f"The probability {quoted(probability)} is not above 0 and at most 1"
        advice = "every row, checked or not, needs its chance of being checked"
        dataset.refuse(~((chances > 0) & (chances <= 1)), problem, advice)
    else:
        chances = np.full(len(dataset), probability)
    dataset.refuse(
        (chances == 1) & ~checked, "The true value is missing, though its probability is 1,"
    )
    expected, found = weights @ chances, weights @ checked
    if abs(found - expected) <= 1 + SURPRISE * np.sqrt(weights**2 @ (chances * (1 - chances))):
        return chances, []
    message = (
        f"By the probabilities about {expected:,.0f} rows would be checked, but {found:,.0f} are. "
        "Mend them, or leave them out so that they are estimated."
    )
    return chances, [Finding("probability_mismatch", message)]
