"""A fitted contamination model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError
from mismeasure.data.findings import Finding
from mismeasure.display.summary import Summary
from mismeasure.inference.intervals import NO_INTERVAL, Interval
from mismeasure.methods.editing.contamination.findings import ABOUT_ROWS, about_the_rows
from mismeasure.methods.editing.contamination.mixture.model import (
    ContaminationModel,
    MixtureAssessment,
)
from mismeasure.methods.editing.contamination.mixture.tally import tally_of
from mismeasure.methods.editing.contamination.state import ContaminationState
from mismeasure.methods.editing.contamination.summary import summarise
from mismeasure.methods.editing.core.assessment import (
    AnyAssessment,
    AssessedPartitions,
    Assessment,
    rows_of,
)
from mismeasure.methods.editing.core.covariates import CovariateMoments
from mismeasure.methods.editing.core.rows import for_each_part
from mismeasure.methods.editing.core.transform import EditingTransform
from mismeasure.methods.editing.review.reviewable import ReviewableFit
from mismeasure.results.result import Plots


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ContaminationFit(ContaminationState, ReviewableFit):
    kind = "contamination"

    def _findings_for(self, assessed: AnyAssessment) -> Iterable[Finding]:
        kept = [finding for finding in self.findings if finding.code not in ABOUT_ROWS]
        return [*kept, *about_the_rows(tally_of(assessed), self.model)]

    def _for_review(self, assessed: AnyAssessment, findings: Iterable[Finding]) -> AnyAssessment:
        if all(finding.code != "unscored_rows" for finding in findings):
            return assessed
        job, rows = partial(_moments, self.model.transform), rows_of(self.assessed or assessed)
        moments = reduce(add, for_each_part(rows, job, self._inputs()))
        if not moments.products[0, 0]:
            raise InputError("No row has all the covariates, so none can be judged.")
        if isinstance(assessed, AssessedPartitions):
            return replace(assessed, assess=partial(_completed, self.model, moments))
        assert isinstance(assessed, MixtureAssessment)
        return assessed.completed(moments)

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        """Where small strata bias the rate and the inflation, their intervals are withheld."""
        if not any(finding.code == "many_small_strata" for finding in self.findings):
            return {}
        return {"rate": NO_INTERVAL, "inflation": NO_INTERVAL}

    def _content(self) -> dict[str, Any]:
        content = {
            "family": self.family,
            "formula": self.formula,
            "rate": self.rate,
            "inflation": self.inflation,
            "n_outliers": self.n_outliers,
            "n_exact_rows": self.n_exact_rows,
            **super()._content(),
            "loglik_gaussian": self.loglik_gaussian,
            "aic_gaussian": self.aic_gaussian,
            "bic_gaussian": self.bic_gaussian,
        }
        return content | self._regression_content(self.coef, self.sigma) | {"strata": self.strata}

    def _summary(self) -> Summary:
        return summarise(self)

    def _model_plots(self, shown: Assessment | None) -> Plots:
        from mismeasure.methods.editing.contamination import plots

        path: Plots = {"path": partial(plots.search_path, self.convergence.path, self.trace)}
        if isinstance(shown, MixtureAssessment) and (shown.distance > 0).any():
            return {"qq": partial(plots.distances, shown)} | path
        return path


def _moments(transform: EditingTransform, dataset: Dataset) -> CovariateMoments:
    return CovariateMoments.of(transform.covariates(dataset))


def _completed(
    model: ContaminationModel, moments: CovariateMoments, dataset: Dataset
) -> Assessment:
    return model.assess(dataset).completed(moments)
