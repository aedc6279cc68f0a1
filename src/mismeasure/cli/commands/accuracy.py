"""`mismeasure accuracy`."""

from typing import Annotated

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.knowledge import Knowledge
from mismeasure.cli.options.output import FitOutput
from mismeasure.cli.options.reading import DataFile, Reading
from mismeasure.cli.options.sampling import Sampled


def accuracy(
    file: DataFile,
    /,
    label: Annotated[str, Parameter(alias="--error")],
    truth: str,
    *,
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    prevalence: float | None = None,
    probability: str | None = None,
    sampled: Sampled = Sampled(),
    reading: Reading = Reading(),
    output: FitOutput = FitOutput(),
) -> None:
    """Sensitivity, specificity and predictive values of a label, with intervals.

    Args:
        file: The data.
        label: The fallible column.
        truth: The true value; it may be empty in rows that were not checked.
        positive: Which value is the event, unless the two are such as no and yes.
        prevalence: Also give the predictive values at this prevalence.
        probability: Each row's chance of being checked, if that depended on more than the label:
            a column, or one number.
    """
    output.check(file)
    known = Knowledge(truth=truth, probability=probability).about(label)
    dataset = reading.open(file, *known.columns, *sampled.columns())
    output.emit(
        mm.accuracy(
            dataset,
            label,
            truth,
            positive=positive,
            prevalence=prevalence,
            probability=known.probability,
            **sampled.arguments(),
        )
    )
