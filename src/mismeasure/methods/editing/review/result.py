"""A review: the records to check, and the error that stays in the totals once they are right."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import pandas as pd

from mismeasure.data.arguments import whole_number
from mismeasure.data.errors import InputError, counted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Table
from mismeasure.display.summary import Summary
from mismeasure.methods.editing.core.model import ScoredFrame
from mismeasure.methods.editing.review.state import ReviewSelection
from mismeasure.methods.editing.review.summary import records_table, summarise
from mismeasure.results.fit import Fit
from mismeasure.results.result import Plots, Result

LISTED_BEYOND = 50  # unselected records that a report lists below the selected ones


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Review(Result):
    selection: ReviewSelection
    fit: Fit | None = None
    shown: ScoredFrame | None = None  # the rows to plot, as the fit scored them

    @classmethod
    def of(cls, selection: ReviewSelection, findings: Iterable[Finding], **fields: Any) -> Self:
        """With the selection's own findings before the others."""
        own = list(selection.targets.findings)
        if selection.count < selection.needed:
            message = (
                f"A budget of {counted(selection.count, 'record')} does not reach the threshold, "
                f"which needs {selection.needed:,}."
            )
            own.append(Finding("budget_too_small", message))
        return cls(selection=selection, findings=tuple(dict.fromkeys([*own, *findings])), **fields)

    @property
    def rule(self) -> str:
        return "cautious" if self.selection.targets.is_cautious else "expected"

    @property
    def n_selected(self) -> int:
        return self.selection.count

    @property
    def rows(self) -> "pd.Index[Any]":
        """The index labels of the records to check, worst first."""
        index = self.selection.records.index
        if not index.is_unique:
            raise InputError(
                "The data's index repeats labels, so they cannot name records; use "
                "review.table['selected'], or reset_index before fitting."
            )
        return index[self.selection.chosen]

    @cached_property
    def table(self) -> Any:
        """Every row, in the data's order, with its rank, score, suspect cell and reason."""
        return self.selection.table()

    def ranked(self, count: int | None = None) -> pd.DataFrame:
        """The table in the order of review, or its first `count` rows."""
        count = self.selection.size if count is None else whole_number("count", count, 0)
        return self.selection.first(count)

    @property
    def totals(self) -> "pd.Series[float]":
        """What errors are measured against, by response (and domain)."""
        return self.remaining["total"]

    @property
    def remaining(self) -> pd.DataFrame:
        """For each total: its relative error before and after the review, with 95% limits."""
        return self.selection.remaining()

    def _content(self) -> dict[str, Any]:
        top = self.ranked(self.n_selected)
        lines = zip(top.index, top.to_dict("records"), strict=True)
        content = {
            "n_selected": self.n_selected,
            "rule": self.rule,
            "selected": [{"row": row} | line for row, line in lines],
            "remaining": self.remaining.reset_index().to_dict("records"),
        }
        return (self.fit._content() if self.fit else {}) | content

    def _summary(self) -> Summary:
        return summarise(self.selection, self.findings, self.fit._summary() if self.fit else None)

    def _listing(self) -> Table:
        return records_table(self.selection, "Review list", self.n_selected + LISTED_BEYOND)

    def _plots(self) -> Plots:
        from mismeasure.methods.editing.core.plots import of_rows
        from mismeasure.methods.editing.review.plots import of_selection, remaining_error

        remaining = {"remaining": partial(remaining_error, self.selection)}
        if self.fit is None or self.shown is None:
            return remaining | of_selection(self.selection)
        selected = self.selection.is_selected_in(self.shown.dataset.index)
        return remaining | of_rows(self.shown, selected) | {"path": self.fit._plots()["path"]}
