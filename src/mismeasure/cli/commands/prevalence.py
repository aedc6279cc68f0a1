"""`mismeasure prevalence`."""

from typing import Annotated

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.knowledge import GROUP, Knowledge
from mismeasure.cli.options.output import FitOutput
from mismeasure.cli.options.reading import DataFile, Reading, split


def prevalence(
    file: DataFile,
    /,
    error: Annotated[str, Parameter(alias="--label", group=GROUP)],
    *,
    knowledge: Knowledge = Knowledge(),
    by: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    weights: str | None = None,
    reading: Reading = Reading(),
    output: FitOutput = FitOutput(),
) -> None:
    """The true prevalence behind a fallible test or label.

    Args:
        file: The data.
        error: The column that is sometimes wrong.
        by: A column of groups. Repeat for several.
        weights: A column of frequency weights, or of sampling weights if not whole numbers.
    """
    output.check(file)
    known, groups = knowledge.about(error), split(by)
    dataset = reading.open(file, *known.columns, *groups, weights)
    output.emit(mm.prevalence(dataset, error=known, by=groups or None, weights=weights))
