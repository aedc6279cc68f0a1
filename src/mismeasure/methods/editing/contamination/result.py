"""A fitted contamination model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from mismeasure.data.arguments import as_names
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.partitions import Partitions, is_partitioned
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.summary import Summary
from mismeasure.inference.intervals import NO_INTERVAL, Interval
from mismeasure.methods.editing.contamination.findings import ABOUT_ROWS, about_the_rows
from mismeasure.methods.editing.contamination.state import ContaminationState
from mismeasure.methods.editing.contamination.summary import summarise
from mismeasure.methods.editing.partitioned.fitting import AnyScored, ScoredPartitions, tally_of
from mismeasure.methods.editing.partitioned.review import select_in_partitions
from mismeasure.methods.editing.review.allowance import select_in_memory
from mismeasure.methods.editing.review.result import Review
from mismeasure.methods.editing.review.targets import ReviewOptions
from mismeasure.results.result import Plots, recorded, require_rows


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ContaminationFit(ContaminationState):
    kind = "contamination"

    scored: AnyScored | None = field(default=None, metadata=NOT_SAVED)

    def predict(self, data: Data = None) -> Any:
        """For every row: the expected true value of each response, p_error, outlier and pattern.

        The frame is a Dask frame if the data was partitioned, and otherwise a pandas frame.
        """
        return self._scored(data).table()

    def predict_variance(self, data: Data = None) -> Any:
        """The variance of each true value, given what its row reported."""
        return self._scored(data).table(variances=True)

    @recorded
    def review(
        self,
        threshold: Any = 0.01,
        weights: Any = None,
        totals: Any = None,
        by: Any = None,
        rule: str = "cautious",
        *,
        budget: int | None = None,
        ids: str | Sequence[str] = (),
        data: Data = None,
    ) -> Review:
        """Choose the records to check so that each total is right to within `threshold`.

        Args:
            threshold: The error that may stay, as a share of the total: one number, one for each
                response (a list or a dict), or with `by` a dict of either for each domain.
            weights: Sampling weights: a column's name, or a value for each row.
            totals: What errors are a share of, one for each response (and domain). By default
                predicted.
            by: Columns that form domains, each of whose totals must meet the threshold.
            rule: "cautious" bounds the actual error with 95% confidence; "expected" only its mean.
            budget: Select this many records, whatever the threshold needs.
            ids: Columns that identify records, to show in the table.
            data: Other rows to review with this fit.
        """
        options = ReviewOptions(threshold, weights, totals, by, rule, budget, as_names("ids", ids))
        scored = self._scored(data)
        if isinstance(scored, ScoredPartitions):
            selection = select_in_partitions(scored, options)
        else:
            selection = select_in_memory(scored, options)
        findings = list(self.findings)
        if data is not None:
            findings = [finding for finding in findings if finding.code not in ABOUT_ROWS]
            findings += about_the_rows(tally_of(scored), self.model)
        findings += scored.dataset.findings
        return Review.of(selection, findings, fit=self, shown=scored.shown)

    def _scored(self, data: Data) -> AnyScored:
        if data is None:
            return require_rows(self.scored)
        if is_partitioned(data):
            return ScoredPartitions(self.model, Partitions.open(data, self._inputs()))
        return self.model.score(Dataset.open(data, self._inputs()))

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        """Where small strata bias the rate and the inflation, their intervals are withheld."""
        if not any(finding.code == "many_small_strata" for finding in self.findings):
            return {}
        return {"rate": NO_INTERVAL, "inflation": NO_INTERVAL}

    def _outcome(self) -> str:
        return ", ".join(self.model.transform.responses)

    def _inputs(self) -> list[str]:
        return self.model.transform.columns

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
        coef, sigma = self.coef, self.sigma
        if not self.model.stratified:
            return content | {"coef": coef, "sigma": sigma, "strata": self.strata}
        own = coef.index.unique("stratum")
        content["coef"] = {stratum: coef.loc[stratum] for stratum in own}
        content["sigma"] = {stratum: sigma.loc[stratum] for stratum in own}
        return content | {"strata": self.strata}

    def _summary(self) -> Summary:
        return summarise(self)

    def _plots(self) -> Plots:
        from mismeasure.methods.editing.core import plots

        path = {"path": partial(plots.search_path, self.convergence.path, self.trace)}
        return (plots.of_rows(self.scored.shown) if self.scored else {}) | path
