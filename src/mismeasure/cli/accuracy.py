"""`mismeasure accuracy`."""

import mismeasure as mm
from mismeasure.cli.options import DataFile, FitOutput, Reading


def accuracy(
    file: DataFile,
    /,
    label: str,
    truth: str,
    *,
    prevalence: float | None = None,
    probability: str | None = None,
    weights: str | None = None,
    reading: Reading = Reading(),
    output: FitOutput = FitOutput(),
) -> None:
    """Sensitivity, specificity and predictive values of a label, with intervals.

    Args:
        file: The data.
        label: The fallible column.
        truth: The true value; it may be empty in rows that were not checked.
        prevalence: Also give the predictive values at this prevalence.
        probability: A column with each row's chance of being checked, if that depended on more
            than the label.
        weights: A column of frequency weights, or of sampling weights if not whole numbers.
    """
    output.check(file)
    dataset = reading.open(file, label, truth, probability, weights)
    output.emit(
        mm.accuracy(
            dataset, label, truth, prevalence=prevalence, probability=probability, weights=weights
        )
    )
