"""A fit of `mm.editing`."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

from mismeasure.data.dataset import Dataset
from mismeasure.data.findings import Finding
from mismeasure.display.summary import Summary
from mismeasure.methods.editing.core.assessment import AnyAssessment, rows_of
from mismeasure.methods.editing.core.rows import for_each_part
from mismeasure.methods.editing.core.transform import EditingTransform
from mismeasure.methods.editing.kinds.findings import about_the_census, about_the_model
from mismeasure.methods.editing.kinds.sample import ReportedRows, RowCensus
from mismeasure.methods.editing.kinds.state import EditingState
from mismeasure.methods.editing.kinds.summary import summarise
from mismeasure.methods.editing.review.reviewable import ReviewableFit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EditingFit(EditingState, ReviewableFit):
    kind = "editing"

    def _findings_for(self, assessed: AnyAssessment) -> Iterable[Finding]:
        parts = for_each_part(
            rows_of(assessed), partial(_census, self.model.transform), self._inputs()
        )
        return [
            *about_the_model(self.model),
            *about_the_census(reduce(add, parts), self.model.transform),
        ]

    def _content(self) -> dict[str, Any]:
        return {
            "formula": self.formula,
            "nobs": self.nobs,
            "rows": self.row_count,
            "shares": self.shares,
            "sight": self.sight,
            **self._regression_content(self.coef, self.sigma),
            "strata": self.strata,
        }

    def _summary(self) -> Summary:
        return summarise(self)


def _census(transform: EditingTransform, dataset: Dataset) -> RowCensus:
    return RowCensus.of(ReportedRows.of(transform, dataset), dataset, len(transform.strata))
