"""mismeasure compare: learn from statements that one of three objects is the most central."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.output import RowOutput
from mismeasure.cli.options.reading import DataFile, Reading, split


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class ObjectOutput(RowOutput):
    """The results belong to objects, which carry their own labels, and not to rows."""

    out: Path | None = None
    """Write one line for each object to this .csv, .tsv, .xlsx or .parquet file."""
    id: Annotated[tuple[str, ...], Parameter(parse=False)] = ()


def compare(
    file: DataFile,
    /,
    *,
    central: str | None = None,
    objects: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    weights: str | None = None,
    error_rate: float | None = None,
    clusters: int | None = None,
    labels: Path | None = None,
    method: Literal["graph", "depth"] = "graph",
    neighbours: int | None = None,
    reading: Reading = Reading(),
    output: ObjectOutput = ObjectOutput(),
) -> None:
    """Find central, outlying and similar objects from judgements of three at a time.

    Args:
        file: One statement to a row: three objects, the most central first.
        central: The column that names the central object, if it is not the first of three.
        objects: The columns of the other two objects, or of all three, as a,b,c.
        weights: A column that counts how often each statement was made.
        error_rate: The probability of a wrong answer; estimated from repeated triples if not given.
        clusters: Split the objects into this many clusters.
        labels: A file of objects and their known classes, from which to classify the rest.
        method: Classify by the votes of neighbours in the graph, or by depth within each class.
        neighbours: Two objects are neighbours if fewer than this many lie between them; usually 7.
    """
    from mismeasure.data.io.writing import write_table

    output.check(file, labels)
    fit = mm.comparisons(
        reading.open(file, central, *split(objects), weights),
        central=central,
        objects=split(objects) or None,
        weights=weights,
        error_rate=error_rate,
        clusters=clusters,
        labels=labels and reading.open(labels),
        method=method,
        neighbours=neighbours,
    )
    if output.out:
        write_table(fit.table().reset_index(), output.out, [file, labels])
    output.emit(fit)
