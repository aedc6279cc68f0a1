"""The options for what to write."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from mismeasure.cli.options.reading import split, working
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.io.output import check_target

if TYPE_CHECKING:
    import pandas as pd

    from mismeasure.data.dataset import Dataset
    from mismeasure.data.findings import Finding
    from mismeasure.results.result import Result


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    json: Annotated[bool, Parameter(show_default=False)] = False
    """Print the result as JSON in place of the summary."""
    report: Path | None = None
    """Write a self-contained HTML page with the answer, tables and plots."""
    plots: Path | None = None
    """A folder to write every plot into, as PNG."""

    def _files(self) -> list[Path | None]:
        return [self.report]

    def _tables(self) -> list[Path | None]:
        return []

    def check(self, *inputs: Path | None, tables: Iterable[Path | None] = ()) -> None:
        """Refuse what could not be written, further `tables` too, before any long work."""
        tables = [*self._tables(), *tables]
        targets = [
            check_target(path, inputs).resolve() for path in [*self._files(), *tables] if path
        ]
        for path in filter(None, tables):
            from mismeasure.data.io.writing import check_table_format

            check_table_format(path)
        if len(set(targets)) < len(targets):
            raise InputError("Two outputs have the same path; give each a name of its own.")
        if self.plots and self.plots.exists() and not self.plots.is_dir():
            raise InputError(f"--plots needs a folder, but {quoted(self.plots, 200)} is a file.")

    def emit(self, result: "Result") -> None:
        """Write the files asked for; then the result to stdout and its findings to stderr."""
        if self.report:
            with working("Writing the report"):
                result.report(self.report)
        if self.plots:
            try:
                self.plots.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot make {quoted(self.plots)}: {error.strerror}.") from error
            for kind in result.plot_kinds:
                result.plot(kind, self.plots / f"{kind}.png")
        if self.json:
            print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
        else:
            print(replace(result.summary(), findings=()), flush=True)
        show_findings(result.findings)


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class FitOutput(Output):
    """For commands that fit a model."""

    save: Path | None = None
    """Save the fit as JSON, for `mismeasure predict` and `mm.load`."""

    def _files(self) -> list[Path | None]:
        return [*super()._files(), self.save]

    def emit(self, result: "Result", saved: "Result | None" = None) -> None:
        """`saved` is the fit, if `result` is something made from it."""
        if self.save:
            (result if saved is None else saved).save(self.save)
        super().emit(result)


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class RowOutput(FitOutput):
    """For commands that have a result for each row."""

    out: Path | None = None
    """Write one line for each input row to this .csv, .tsv, .xlsx or .parquet file."""
    id: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    """A column that identifies rows, to carry into the output. Repeat for several."""

    @property
    def ids(self) -> list[str]:
        return split(self.id)

    def _tables(self) -> list[Path | None]:
        return [self.out]

    def write_rows(self, rows: Callable[[], "pd.DataFrame"], dataset: "Dataset") -> None:
        """Write a frame indexed like the data, in any order, behind `row` and the identifiers."""
        from mismeasure.data.io.writing import write_table

        if self.out:
            table = identified(rows(), dataset, self.ids)
            with working("Writing the rows"):
                write_table(table, self.out, [dataset.source.path])


def show_findings(findings: Iterable["Finding"]) -> None:
    from mismeasure.display.text import wrap

    for finding in findings:
        print(wrap(str(finding), "Note: "), file=sys.stderr)


def identified(table: "pd.DataFrame", dataset: "Dataset", ids: Sequence[str]) -> "pd.DataFrame":
    """The table behind the row's label and its identifiers. A name that is taken gains a _."""
    import pandas as pd

    front: dict[str, Any] = {}
    carried = {name: dataset.raw(name) for name in ids if name not in table}
    # SPSS, Stata and SAS hold the identifier 1001 as 1001.0.
    carried |= {n: c.convert_dtypes() for n, c in carried.items() if c.dtype.kind == "f"}
    in_order = {name: column.loc[table.index].array for name, column in carried.items()}
    for name, values in [("row", table.index), *in_order.items()]:
        while name in front or name in table:
            name += "_"
        front[name] = values
    return pd.concat([pd.DataFrame(front, table.index, copy=False), table], axis=1)
