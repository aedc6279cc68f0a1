"""What the fits of both editing models can do: predict true values, and start a review."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Bools
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.records import NOT_SAVED
from mismeasure.methods.editing.core.assessment import (
    AnyAssessment,
    Assessment,
    assess_rows,
    rows_of,
    shown_rows,
)
from mismeasure.methods.editing.core.rows import TableOrParts, for_each_part, in_memory, open_rows
from mismeasure.methods.editing.core.transform import EditingTransform
from mismeasure.methods.editing.review.domains import as_tables
from mismeasure.methods.editing.review.result import Review
from mismeasure.methods.editing.review.targets import ReviewOptions
from mismeasure.results.fit import Fit
from mismeasure.results.result import Plots, recorded, require_rows


class Assessor(Protocol):
    """A fitted model. It holds no rows, since it is sent to every partition."""

    @property
    def transform(self) -> EditingTransform: ...

    def assess(self, dataset: Dataset) -> Assessment: ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ReviewableFit(Fit):
    """A fit gives `model` and `_findings_for`."""

    if TYPE_CHECKING:  # the field belongs to the saved state, whose order it must not change

        @property
        def model(self) -> Assessor: ...

    assessed: AnyAssessment | None = field(default=None, metadata=NOT_SAVED)

    def predict(self, data: Data = None) -> Any:
        """For every row: the expected true value of each response, p_error, outlier and pattern.

        The frame is a Dask frame if the data was partitioned, and otherwise a pandas frame.
        """
        return self._assessed(data).table()

    def predict_variance(self, data: Data = None) -> Any:
        """The variance of each true value, given what its row reported."""
        return self._assessed(data).table(variances=True)

    @recorded
    def review(
        self,
        threshold: Any = 0.01,
        weights: Any = None,
        totals: Any = None,
        by: Any = None,
        rule: str = "cautious",
        *,
        domains: Sequence[str | Sequence[str]] | None = None,
        budget: int | None = None,
        cutoff: float | None = None,
        ids: str | Sequence[str] = (),
        data: Data = None,
    ) -> Review:
        """Choose the records to check so that each total is right to within `threshold`.

        Args:
            threshold: The error that may stay, as a share of the total: one number, one for each
                response (a list or a dict), or a dict of either by domain or by table.
            weights: Sampling weights: a column's name, or a value for each row.
            totals: What errors are a share of, one for each response (and domain). By default
                predicted.
            by: Columns that are crossed to form domains, whose totals must meet the threshold.
            rule: "cautious" bounds the actual error with 95% confidence; "expected" only its mean.
            domains: Tables that are all published, each a column or a tuple of crossed ones. Their
                totals and the overall ones must meet the threshold.
            budget: Check this many records in all, whatever the threshold needs.
            cutoff: For an early batch: select the scores from this one up. It needs `totals`.
            ids: Columns that identify records.
            data: Other rows to review with this fit.
        """
        names, tables = as_names("ids", ids), as_tables(domains)
        options = ReviewOptions(threshold, weights, totals, by, rule, budget, names, tables, cutoff)
        assessed = self._assessed(data, list(self.model.transform.design.formula.amounts))
        findings = list(self.findings)
        if data is not None:
            kept = (f for f in self._findings_for(assessed) if f.code != "missing_stratum")
            findings = [*kept, *self._about_new_strata(rows_of(assessed))]
        findings += assessed.dataset.findings
        return Review.of(self._for_review(assessed, findings), options, findings, self)

    def _findings_for(self, assessed: AnyAssessment) -> Iterable[Finding]:
        """About the model, and about rows other than those that it was fitted on."""
        raise NotImplementedError

    def _for_review(self, assessed: AnyAssessment, findings: Iterable[Finding]) -> AnyAssessment:
        return assessed

    def _model_plots(self, shown: Assessment | None) -> Plots:
        return {}

    def _assessed(self, data: Data, amounts: Sequence[str] = ()) -> AnyAssessment:
        if data is None:
            return require_rows(self.assessed)
        rows, by = open_rows(data, self._inputs(), amounts), self.model.transform.by
        dataset, known = in_memory(rows), self.model.transform.strata
        given = dataset.as_found(*by).labels if by else ()
        if len(given) > 1 and (dataset.codes_among(by, known) < 0).all():
            raise InputError(
                f"The fit knows none of {listing(map(quoted, given))} in "
                f"{listing(map(quoted, by))}; its strata are {listing(map(quoted, known))}."
            )
        return assess_rows(rows, self.model.assess, self._inputs())

    def _about_new_strata(self, rows: TableOrParts) -> Iterator[Finding]:
        by, job = self.model.transform.by, partial(_n_without_stratum, self.model.transform)
        if count := by and sum(for_each_part(rows, job, by)):
            yield Finding(
                "missing_stratum",
                f"The fit of all rows together stands in for {counted(count, 'row')} whose "
                f"{listing(map(quoted, by))} is missing or new.",
            )

    def _predictions(self, dataset: Dataset) -> pd.DataFrame:
        dataset.findings.extend(self._about_new_strata(dataset))
        return super()._predictions(dataset)

    def _outcome(self) -> str:
        return ", ".join(self.model.transform.responses)

    def _inputs(self) -> list[str]:
        return self.model.transform.columns

    def _regression_content(self, coef: pd.DataFrame, sigma: pd.DataFrame) -> dict[str, Any]:
        tables = {"coef": coef, "sigma": sigma}
        if coef.index.nlevels == 1:
            return tables
        own = coef.index.unique("stratum")
        return {
            name: {stratum: table.loc[stratum] for stratum in own} for name, table in tables.items()
        }

    def _plots(self) -> Plots:
        return (
            self._plots_of(shown_rows(self.assessed)) if self.assessed else self._model_plots(None)
        )

    def _plots_of(self, shown: Assessment, marks: tuple[Bools, Bools] | None = None) -> Plots:
        from mismeasure.methods.editing.core.plots import of_rows

        return of_rows(shown, marks, self.model.transform.is_lognormal) | self._model_plots(shown)


def _n_without_stratum(transform: EditingTransform, dataset: Dataset) -> int:
    return int(np.count_nonzero(transform.stratum(dataset) == len(transform.strata)))
