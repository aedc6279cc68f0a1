"""What a corrected regression offers, whichever estimator made it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data
from mismeasure.data.errors import check_choice
from mismeasure.data.findings import Finding
from mismeasure.data.frame import ModelFrame
from mismeasure.data.knowledge import RATE_NAMES, Misclassified
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.summary import Summary
from mismeasure.inference.estimates import Estimates
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.variance import Solution
from mismeasure.methods.regression import summary
from mismeasure.methods.regression.fitting import (
    learn,
    naive_estimates,
    new_rows,
    under_known_rates,
)
from mismeasure.methods.regression.options import RegressionOptions
from mismeasure.methods.regression.state import COLUMNS, LabelState
from mismeasure.methods.regression.summary import Description
from mismeasure.models.families.glm import Glm
from mismeasure.models.labelled import LabelledFrame
from mismeasure.results.result import Plots, recorded, require_rows
from mismeasure.results.sensitivity import NO_ANSWER, Sensitivity, sensitivity_analysis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LARGEST_ASSUMED_RATE = 0.2


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Regression(LabelState):
    """A regression on, or of, the true value behind a fallible label."""

    labelled: LabelledFrame | None = field(default=None, metadata=NOT_SAVED)
    options: RegressionOptions | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def _of(
        cls,
        rows: LabelledFrame,
        options: RegressionOptions,
        solution: Solution,
        findings: Iterable[Finding],
        **own: Any,
    ) -> Self:
        return cls.of(
            rows.frame,
            solution,
            findings,
            options.settings.covariance == "robust",
            family=rows.family.name,
            error=rows.error,
            labels=rows.label.labels,
            outcome_labels=rows.outcome_labels,
            labelled=rows,
            options=options,
            fitter=partial(cls._fit_frame, options),
            **own,
        )

    @classmethod
    def fit(cls, rows: LabelledFrame, options: RegressionOptions) -> Self:
        raise NotImplementedError

    @classmethod
    def _fit_frame(cls, options: RegressionOptions, frame: ModelFrame) -> Self:
        return cls.fit(learn(frame, options), options)

    @property
    def naive(self) -> pd.DataFrame:
        """The ordinary fit, with every label taken as true."""
        if "naive" not in self.beside:
            found = naive_estimates(require_rows(self.labelled), self.estimates.is_sandwich)
            self.beside["naive"] = self._wald_table(found)
        return self._coefficients(self.beside["naive"])

    def compare(self) -> pd.DataFrame:
        """Each coefficient by each estimator, the corrected one first."""
        own = pd.concat([self.params, self.std_errors, self.conf_int()], axis=1).to_numpy()
        tables = {"corrected": self._coefficients(own), **self._beside()}
        return pd.concat(tables, names=["estimator"])

    def predict(self, data: Data = None) -> pd.DataFrame:
        """For each row, NaN where something that is needed is missing:

        `prediction`, the mean of the true outcome, taking a misclassified regressor at its word;
        `p_true`, the probability that the label's true value is 1, given all that is known.
        """
        dataset, unseen = self._rows_to_predict(data)
        rows, column, design = dataset, self.error.column, self.designs["location"]
        if not self.is_outcome:
            rows = dataset.replace(column, dataset.binary(column, self.labels).values)
        frame = ModelFrame.of_new_rows({"location": design}, rows, unseen)
        coefficients = self.estimates.determined[0][: len(design.names)]
        mean = Glm(self.family, design).mean(coefficients, frame)
        p_true = np.full(len(dataset), np.nan)
        needed = {name for own in self.designs.values() for name in own.formula.columns}
        if all(name in dataset.header for name in needed):
            complete = ~np.any([dataset.missing(name) for name in needed], axis=0)
            if complete.any():
                p_true[complete] = self._p_true(new_rows(self, dataset.take(complete), unseen))
        return pd.DataFrame({"prediction": mean[:, 0], "p_true": p_true}, dataset.index)

    @recorded
    def sensitivity(
        self,
        term: str | None = None,
        *,
        false_positive: ArrayLike | None = None,
        false_negative: ArrayLike | None = None,
        threshold: float = 0.0,
        level: float = 0.95,
    ) -> Sensitivity:
        """Refit with each pair of rates taken as known, and nothing else known of the errors."""
        rows = require_rows(self.labelled)
        covariance = require_rows(self.options).settings.covariance
        term = term or self.focus
        check_choice("term", term, self.designs["location"].names)
        at = self.names.index(term)

        def refit(first: float, second: float) -> tuple[float, float, float]:
            if first + second >= 1:
                return NO_ANSWER
            known = Misclassified(self.error.column, false_positive=first, false_negative=second)
            found = under_known_rates(rows.assuming(known), covariance)
            return (found.determined[0][at], *found.wald(at).limits(level)) if found else NO_ANSWER

        grid, ones = {}, np.average(rows.label.values, weights=rows.frame.weights)
        assumed = false_positive, false_negative
        for name, given, share in zip(RATE_NAMES, assumed, (ones, 1 - ones), strict=True):
            # A rate cannot exceed the share of the label that it produces.
            top = min(LARGEST_ASSUMED_RATE, float(f"{share / 2:.1g}"))
            grid[name] = np.linspace(0, top, 5) if given is None else given
        return sensitivity_analysis(refit, grid, term, threshold, level)

    def _p_true(self, rows: LabelledFrame) -> Floats:
        raise NotImplementedError

    def _describe(self) -> Description:
        raise NotImplementedError

    def _all_tests(self) -> list[HypothesisTest]:
        raise NotImplementedError

    def _beside(self) -> dict[str, pd.DataFrame]:
        """The other estimators that the summary shows."""
        return {"naive": self.naive}

    def _wald_table(self, estimates: Estimates) -> Floats:
        columns = [estimates.determined[0], estimates.errors, *estimates.wald_limits(0.95)]
        return np.column_stack(columns)[: len(self.designs["location"].names)]

    def _coefficients(self, table: Floats) -> pd.DataFrame:
        index = pd.Index(self.designs["location"].names, name="term")
        return pd.DataFrame(table[: len(index)], index, COLUMNS, copy=True)

    def _content(self) -> dict[str, Any]:
        head = {"method": self.method, "family": self.family, "formula": str(self.formula)}
        tail = {"rates": self.rates, "tests": self._all_tests()}
        return head | super()._content() | self._beside() | tail

    def _summary(self) -> Summary:
        return summary.describe(self, self._describe(), self.compare(), self._all_tests())

    def _plots(self) -> Plots:
        def coefficients() -> "Figure":
            from mismeasure.display.intervals import plot_coefficients

            return plot_coefficients(self.compare(), self.focus)

        return {"coefficients": coefficients}
