"""Reading a two-valued label, and its true value where rows were checked."""

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.columns import Binary, label_of
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.io.codes import standing_apart
from mismeasure.data.io.conversion import DECLARE
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.sampling import Sampling

SURPRISE = 5.0  # standard errors


def check_binary(error: Misclassified) -> None:
    if not isinstance(error, Misclassified):
        raise InputError('error names the fallible column, as in error=mm.Misclassified("label").')
    if error.is_about_grades:
        raise InputError("matrix, counts, adjacent, down and up are for grades; see mm.ordinal.")


def read_labels(
    dataset: Dataset, error: Misclassified, like: tuple[str, str] | None = None
) -> tuple[Binary, Floats]:
    """The label, and the true values: NaN where unchecked. `like` is for new rows."""
    column, truth = error.column, error.truth
    label = dataset.binary(
        column, like, error.positive, has_rates=error.error_rates != (None, None)
    )
    if truth is None or (like and truth not in dataset.header):
        return label, np.full(len(dataset), np.nan)
    if like is None and dataset.missing(truth).all():
        raise InputError(f"{quoted(truth)} is empty in every row that is used, so none is checked.")
    try:
        true = dataset.binary(truth, label.labels).values
    except InputError as refusal:
        advice = f"Code it like {quoted(column)}, and leave it empty where a row was not checked."
        raise InputError(f"{refusal} {advice}") from None
    if like is None:
        note_reversal(dataset, column, label.values, true)
    return label, true


def note_reversal(dataset: Dataset, column: str, label: Floats, truth: Floats) -> None:
    """`truth` is NaN where it is unknown. Picking rows by their label cannot turn the sign."""
    checked = np.flatnonzero(~np.isnan(truth))
    if len(checked) and (label[checked] - label[checked].mean()) @ truth[checked] < -1e-9:
        dataset.source.note(
            "label_reversed",
            f"{quoted(column)} is wrong more often than chance. See that it is coded like the "
            "truth.",
        )


def refuse_stray_codes(dataset: Dataset, name: str) -> None:
    """A few 9s would turn a two-valued outcome into an amount."""
    values = dataset.numbers(name)
    if len(pd.unique(values[:200])) > 6 or ((values == 0) | (values == 1)).all():
        return
    distinct = np.unique(values)
    apart = standing_apart(distinct, distinct)
    if apart and np.setdiff1d(distinct, apart).tolist() in ([0, 1], [1, 2]):
        dataset.refuse(
            np.isin(values, apart),
            f"The outcome {quoted(name)} has two values, but also {listing(map(label_of, apart))}",
            f"if that means no answer, {DECLARE}, and otherwise give family=",
        )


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
