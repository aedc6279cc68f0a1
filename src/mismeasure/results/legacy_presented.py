"""The face that results show to people: a summary, plots and a report."""

from collections.abc import Callable
from dataclasses import replace
from math import isnan
from typing import TYPE_CHECKING, Any

from mismeasure.data.errors import InputError, check_choice
from mismeasure.data.io.output import AnyPath, whole_file
from mismeasure.display.blocks import Facts, Table
from mismeasure.display.summary import Summary
from mismeasure.results.legacy import Fit, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Presented(Result):
    """A result gives `_summary` and `_plots`; everything that people see follows from them."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        """The plots that can be drawn with no further argument, the most useful first."""
        return {}

    def _listing(self) -> Table | None:
        """Rows for the report to list, the most important first. It cuts a long list short."""
        return None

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


class PresentedFit(Fit, Presented):
    """The base of every fitted model."""

    def _parameter_table(self, title: str = "Estimates", note: str = "") -> Table:
        table = self.tidy().dropna(axis=1, how="all")
        return Table(title, table, note or "lower and upper bound a 95% interval.")

    def _fit_facts(self, model: dict[str, Any]) -> Facts:
        """The method's own facts about its model, then those that every fit has."""
        facts = model | {"Rows": str(self.row_count)}
        if self.n_parameters and not isnan(self.loglik):
            facts["Log-likelihood"] = (
                f"{self.loglik:,.2f} (AIC {self.aic:,.1f}, BIC {self.bic:,.1f})"
            )
        if self.convergence.evaluations:
            facts["Search"] = str(self.convergence)
        return Facts("Model", facts)
