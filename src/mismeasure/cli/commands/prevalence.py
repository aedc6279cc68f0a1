"""`mismeasure prevalence`."""

from typing import Annotated

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.knowledge import GROUP, Knowledge
from mismeasure.cli.options.output import FitOutput
from mismeasure.cli.options.reading import DataFile, Reading, split
from mismeasure.cli.options.sampling import Sampled


def prevalence(
    file: DataFile,
    /,
    error: Annotated[str, Parameter(alias="--label", group=GROUP)],
    *,
    knowledge: Knowledge = Knowledge(),
    by: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    sampled: Sampled = Sampled(),
    reading: Reading = Reading(),
    output: FitOutput = FitOutput(),
) -> None:
    """The true prevalence behind a fallible test or label.

    Args:
        file: The data.
        error: The column that is sometimes wrong.
        by: A column of groups. Repeat for several.
    """
    output.check(file)
    known, groups = knowledge.about(error), split(by)
    dataset = reading.open(file, *known.columns, *groups, *sampled.columns())
    output.emit(mm.prevalence(dataset, error=known, by=groups or None, **sampled.arguments()))
