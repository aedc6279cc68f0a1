"""Reading a two-valued label, and its true value where rows were checked."""

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.columns import Binary
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.sampling import Sampling

SURPRISE = 5.0  # standard errors


def check_binary(error: Misclassified) -> None:
    if not isinstance(error, Misclassified):
        raise InputError('error names the fallible column, as in error=mm.Misclassified("label").')
    if error.is_about_grades:
        raise InputError("matrix, counts, adjacent, down and up are for grades; see mm.ordinal.")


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
    dataset: Dataset, probability: str | float, checked: Bools, sampling: Sampling
) -> tuple[Floats, list[Finding]]:
    """Each row's probability of being checked, and a finding if the number checked belies them."""
    if isinstance(probability, str):
        probabilities = dataset.numbers(probability)
        problem = f"The probability {quoted(probability)} is not above 0 and at most 1"
        advice = "every row, checked or not, needs its chance of being checked"
        dataset.refuse(~((probabilities > 0) & (probabilities <= 1)), problem, advice)
    else:
        probabilities = np.full(len(dataset), probability)
    dataset.refuse(
        (probabilities == 1) & ~checked, "The true value is missing, though its probability is 1,"
    )
    expected, found = sampling.weights @ probabilities, sampling.weights @ checked
    error = np.sqrt(sampling.squared_weights @ (probabilities * (1 - probabilities)))
    if abs(found - expected) <= 1 + SURPRISE * error:
        return probabilities, []
    message = (
        f"By the probabilities about {expected:,.0f} rows would be checked, but {found:,.0f} are. "
        "Mend them, or leave them out so that they are estimated."
    )
    return probabilities, [Finding("probability_mismatch", message)]
