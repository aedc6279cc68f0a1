"""mismeasure predict"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.output import identified, show_findings
from mismeasure.cli.options.reading import DataFile, Reading, split, working
from mismeasure.data.io.output import check_target


def predict(
    fit: Path,
    file: DataFile,
    /,
    *,
    out: Path | None = None,
    id: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    reading: Reading = Reading(),
) -> None:
    """Apply a saved fit to new rows.

    Args:
        fit: A file that --save wrote.
        file: The new rows, or - for standard input.
        out: A .csv, .tsv, .xlsx or .parquet file to write. Without it, CSV goes to standard output.
        id: A column that identifies rows, to carry into the output. Repeat for several.
    """
    from mismeasure.data.io.writing import as_csv, check_table_format, write_table

    if out:
        check_table_format(check_target(out, [fit, file]))
    model, ids = mm.load(fit), split(id)
    dataset = reading.open(file, *model._inputs(), *ids)
    table = identified(model._predictions(dataset), dataset, ids)
    if out:
        with working("Writing the rows"):
            write_table(table, out)
    else:
        sys.stdout.writelines(block.decode().removeprefix("\ufeff") for block in as_csv(table))
    show_findings(dataset.findings)
