"""What every result has: a summary, plots, a report, JSON and, for a model, a saved file."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_choice
from mismeasure.data.findings import Finding
from mismeasure.data.io.output import AnyPath, whole_file
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Table
from mismeasure.display.summary import Summary
from mismeasure.results.calls import input_path, written_call
from mismeasure.saving.document import write_fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# By kind, what draws each plot.
Plots: TypeAlias = dict[str, Callable[..., "Figure"]]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """A result gives `_summary`, `_plots` and `_content`; all that people see follows from them."""

    kind: ClassVar[str | None] = None  # the word by which a saved fit names it

    findings: tuple[Finding, ...] = ()
    call: str = ""  # the library call that reproduces it
    source: Path | None = field(default=None, metadata=NOT_SAVED)  # never to be written over

    def to_dict(self) -> dict[str, Any]:
        """The result in plain types, ready for JSON. NaN and infinity become None."""
        findings = [{"code": f.code, "message": str(f)} for f in self.findings]
        return dict(plain(self._content()), findings=findings)

    def save(self, path: AnyPath) -> None:
        """Write the fit as JSON for `mm.load`, without any rows of its data."""
        if self.kind is None:
            raise InputError("Only a fitted model can be saved; use report or to_dict for this.")
        write_fit(self._for_saving(), path, self.source)

    def summary(self) -> Summary:
        return replace(self._summary(), findings=self.findings)

    def to_latex(self) -> str:
        """The summary as a fragment for a document that loads booktabs."""
        return self.summary().to_latex()

    def report(self, path: AnyPath) -> None:
        """Write one self-contained HTML page: the answer, findings, tables, plots and the call."""
        from mismeasure.display.report import render

        with whole_file(path, [self.source]) as scratch:
            plots = {kind: self.plot(kind) for kind in self.plot_kinds}
            page = render(self.summary(), plots, self._listing(), self.call)
            scratch.write_text(page, "utf-8", "replace")

    @property
    def plot_kinds(self) -> list[str]:
        return list(self._plots())

    def plot(
        self, kind: str | None = None, path: AnyPath | None = None, **options: Any
    ) -> "Figure":
        """Draw one of `plot_kinds`, and write it to `path` (.png, .svg or .pdf) if given."""
        from mismeasure.display import figures

        plots = self._plots()
        if not plots:
            raise InputError("This result has nothing to plot.")
        kind = kind or next(iter(plots))
        check_choice("kind", kind, plots)
        figure = figures.draw(plots[kind], **options)
        if path is not None:
            figures.save_figure(figure, path, self.source)
        return figure

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def _summary(self) -> Summary:
        raise NotImplementedError

    def _plots(self) -> Plots:
        """The plots that can be drawn with no further argument, the most useful first."""
        return {}

    def _listing(self) -> Table | None:
        """Rows for the report to list, the most important first. It cuts a long list short."""
        return None

    def _for_saving(self) -> Self:
        """The result with whatever its summary would compute from the rows put into fields."""
        return self

    def _content(self) -> dict[str, Any]:
        """What `to_dict` holds besides the findings; frames, arrays and dataclasses are fine."""
        return {}

    def _inputs(self) -> list[str]:
        """The columns that `predict` reads, by which the header of a file is found."""
        return []

    def _predictions(self, dataset: Dataset) -> pd.DataFrame:
        """What `mismeasure predict` writes for each row."""
        if not hasattr(self, "predict"):
            raise InputError("This kind of fit makes no predictions for rows.")
        return pd.DataFrame(self.predict(dataset))


Rows = TypeVar("Rows")


def require_rows(rows: Rows | None) -> Rows:
    """The rows that a fit was made from, which a loaded fit no longer has."""
    if rows is None:
        raise InputError("A saved fit holds none of its data; pass data, or fit the model again.")
    return rows


def plain(value: Any) -> Any:
    """Any result's content as lists, dicts, text and finite numbers. A frame goes row by row."""
    if isinstance(value, pd.DataFrame):
        names, rows = value.columns, value.itertuples(name=None)
        value = {label: dict(zip(names, cells, strict=True)) for label, *cells in rows}
    elif isinstance(value, pd.Series):
        value = value.to_dict()
    elif isinstance(value, np.ndarray | np.generic | pd.Index):
        value = value.tolist()
    elif isinstance(value, Result):
        return value.to_dict()
    elif is_dataclass(value):
        value = {part.name: getattr(value, part.name) for part in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


Arguments = ParamSpec("Arguments")
AnyResult = TypeVar("AnyResult", bound=Result)


def recorded(function: Callable[Arguments, AnyResult]) -> Callable[Arguments, AnyResult]:
    """Make a public function note its call and its input file on the result."""
    signature = inspect.signature(function)

    @wraps(function)
    def record(*args: Arguments.args, **kwargs: Arguments.kwargs) -> AnyResult:
        result = function(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        call = written_call(function.__name__, bound)
        return replace(result, call=call, source=input_path(bound.arguments) or result.source)

    return record
