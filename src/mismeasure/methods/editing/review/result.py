"""A review: the records to check, and the error that stays in the totals once they are right."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Bools
from mismeasure.data.errors import InputError, counted
from mismeasure.data.findings import Finding
from mismeasure.data.io.output import AnyPath, check_target
from mismeasure.display.blocks import Table
from mismeasure.display.summary import Summary
from mismeasure.methods.editing.core.assessment import AnyAssessment, Assessment, shown_rows
from mismeasure.methods.editing.review.allowance import select_in_memory
from mismeasure.methods.editing.review.cycle.corrected import (
    change_log,
    corrected_table,
    write_corrected,
)
from mismeasure.methods.editing.review.cycle.progress import refuse_other_samples
from mismeasure.methods.editing.review.cycle.reading import read_checks
from mismeasure.methods.editing.review.cycle.stage import ReviewStage
from mismeasure.methods.editing.review.cycle.worksheet import write_worksheet
from mismeasure.methods.editing.review.partitioned import select_in_partitions
from mismeasure.methods.editing.review.records import ReviewRecords
from mismeasure.methods.editing.review.summary import records_table, summarise
from mismeasure.methods.editing.review.targets import ReviewOptions
from mismeasure.results.result import Plots, Result, recorded

LISTED_BEYOND = 50  # unselected records that a report lists below the selected ones


class ReviewedFit(Protocol):
    """What a review shows of the fit that it came from."""

    def _content(self) -> dict[str, Any]: ...
    def _summary(self) -> Summary: ...
    def _plots_of(self, shown: Assessment, marks: tuple[Bools, Bools] | None = None) -> Plots: ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Review(Result):
    stage: ReviewStage
    inherited: tuple[Finding, ...]  # of the fit and the data
    fit: ReviewedFit | None = None
    digest: Assessment | None = None  # the rows to plot, if the data is partitioned
    checked_files: tuple[Path, ...] = ()  # never to be written over

    @classmethod
    def of(
        cls,
        assessed: AnyAssessment,
        options: ReviewOptions,
        findings: Iterable[Finding],
        fit: ReviewedFit | None = None,
    ) -> Self:
        digest = None
        if isinstance(assessed, Assessment):
            start = ReviewRecords.of(assessed, options)
            first = select_in_memory(start, options)
        else:
            first, digest = select_in_partitions(assessed, options), shown_rows(assessed)
            start = first.records
        stage = ReviewStage.of(start, first)
        return cls(stage=stage, inherited=tuple(findings), fit=fit, digest=digest)._at(stage)

    @property
    def rule(self) -> str:
        return self.stage.first.targets.options.rule

    @property
    def basis(self) -> str:
        """What the limits on the totals rest on: "model" or "audit"."""
        return "audit" if self.stage.audit else "model"

    @property
    def n_selected(self) -> int:
        return self.stage.selection.count

    @property
    def n_checked(self) -> int:
        return len(self.stage.selection.records.checked)

    @property
    def done(self) -> bool:
        return not self.n_selected

    @property
    def rows(self) -> "pd.Index[Any]":
        """The index labels of the records that are still to check, worst first."""
        index = self.stage.start.index
        if not index.is_unique:
            raise InputError(
                "The data's index repeats labels, so they cannot name records; use "
                "review.table['selected'], or reset_index before fitting."
            )
        return index[self.stage.selection.chosen]

    @cached_property
    def table(self) -> Any:
        """Every row, in the data's order, with its rank, score, suspect cell and reason."""
        return self.stage.selection.table()

    def ranked(self, count: int | None = None) -> pd.DataFrame:
        """The table in the order of review, or its first `count` rows."""
        selection = self.stage.selection
        return selection.first(selection.size if count is None else whole_number("count", count, 0))

    @property
    def totals(self) -> "pd.Series[float]":
        """What errors are measured against, by response (and domain)."""
        return self.remaining["total"]

    @property
    def remaining(self) -> pd.DataFrame:
        """For each total: its relative error before and after the review, with 95% limits."""
        return self.stage.errors.table()

    @property
    def cutoff(self) -> float:
        """The m-th largest score before any check, where m records are checked or listed."""
        listed, scores = self.stage.listed, self.stage.first.scores.score
        count = len(listed.records.checked) + listed.count
        return float(np.partition(scores, -count)[-count]) if count else np.inf

    @recorded
    def update(self, checked: Any, audited: Any = ()) -> Self:
        """The review after these checks. The outcome does not depend on the order of checks.

        Args:
            checked: A filled-in worksheet, or a frame or file with the `ids` columns and the true
                value of each response; or a list of these. An empty cell stands as reported.
            audited: The same, for checks that were made in an audit.
        """
        records = self._records("take checks")
        tables, later = list(read_checks(checked, records)), list(read_checks(audited, records))
        stage = self.stage.at(self.stage.progress.after(tables, later, records.names))
        tables += later
        if stage.audit:
            refuse_other_samples(tables, stage.audit.sample)
        paths = filter(None, (table.dataset.source.path for table in tables))
        updated = replace(self, checked_files=(*self.checked_files, *paths))
        findings = (table.findings(stage.progress.checked) for table in tables)
        return updated._at(stage, chain(*findings))

    @recorded
    def audit(self, size: int | None = None, seed: int | None = None) -> Self:
        """Draw a random sample of the unchecked records, which bounds errors of any kind.

        Args:
            size: The number of records. Without it, the sample grows until the thresholds are met.
            seed: Which sample: by default that of an audit that has begun, or else 0.
        """
        self._records("be audited")
        if self.stage.first.targets.options.cutoff is not None:
            raise InputError("A batch cannot be audited; audit the review of the full file.")
        size = None if size is None else whole_number("size", size, 1)
        seed = None if seed is None else whole_number("seed", seed, 0)
        of_checks = [finding for finding in self.findings if finding.code == "not_checked"]
        return self._at(self.stage.at(self.stage.progress.audited(size, seed)), of_checks)

    def worksheet(self, path: AnyPath) -> None:
        """Write the records to check as .xlsx or .csv, with empty cells for the true values."""
        write_worksheet(self.stage.selection, self.stage.audit, check_target(path, self._files))

    def corrected(self, path: AnyPath | None = None) -> pd.DataFrame:
        """The input with the values that checks found, also written to `path` if given."""
        if path is not None:
            self._write_corrected(path)
        return corrected_table(self._records("be corrected"))

    def _write_corrected(self, path: AnyPath) -> None:
        write_corrected(self._records("be corrected"), path, self._files)

    @property
    def log(self) -> pd.DataFrame:
        """A line for each changed cell: row, column, old, new and reason."""
        return change_log(self.stage.selection.records)

    @property
    def _files(self) -> list[Path | None]:
        return [self.stage.start.assessed.dataset.source.path, *self.checked_files]

    def _records(self, action: str) -> ReviewRecords:
        if self.digest is not None:
            raise InputError(f"A review of partitioned data cannot {action}; read it into memory.")
        return self.stage.selection.records

    def _at(self, stage: ReviewStage, of_checks: Iterable[Finding] = ()) -> Self:
        selection = stage.selection
        own = [*of_checks, *selection.records.assessed.findings, *selection.targets.findings]
        if (
            budget := selection.targets.options.budget
        ) is not None and selection.count < selection.needed:
            message = (
                f"A budget of {counted(budget, 'record')} does not reach the threshold, which "
                f"needs {len(selection.records.checked) + selection.needed:,}."
            )
            own.append(Finding("budget_too_small", message))
        return replace(self, stage=stage, findings=tuple(dict.fromkeys([*own, *self.inherited])))

    def _content(self) -> dict[str, Any]:
        top, audit = self.ranked(self.n_selected), self.stage.audit
        lines = zip(top.index, top.to_dict("records"), strict=True)
        content = {
            "n_selected": self.n_selected,
            "n_checked": self.n_checked,
            "done": self.done,
            "basis": self.basis,
            "audit": audit and {"seed": audit.sample.seed, "size": audit.n},
            "rule": self.rule,
            "cutoff": self.cutoff,
            "selected": [{"row": row} | line for row, line in lines],
            "remaining": self.remaining.reset_index().to_dict("records"),
        }
        return (self.fit._content() if self.fit else {}) | content

    def _summary(self) -> Summary:
        of_fit = self.fit._summary() if self.fit else None
        return summarise(self.stage, self.cutoff, self.findings, of_fit)

    def _listing(self) -> Table | None:
        count = self.n_selected + (0 if self.stage.audit else LISTED_BEYOND)
        return records_table(self.stage.selection, "Review list", count) if count else None

    def _plots(self) -> Plots:
        from mismeasure.methods.editing.core.plots import of_rows
        from mismeasure.methods.editing.review.plots import remaining_error

        selection = self.stage.selection
        shown = self.digest or selection.records.assessed
        is_checked = np.isin(np.arange(len(shown.dataset)), selection.records.checked.rows)
        marks = selection.is_selected_in(shown.dataset.index), is_checked
        of_records = self.fit._plots_of(shown, marks) if self.fit else of_rows(shown, marks)
        return {"remaining": partial(remaining_error, self.stage)} | of_records
