"""A fitted discriminant analysis."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.summary import Summary
from mismeasure.methods.classification.discriminant.canonical import BoxTest, box_test
from mismeasure.methods.classification.discriminant.state import DiscriminantState, ErrorAssessment
from mismeasure.methods.classification.discriminant.summary import summarise
from mismeasure.methods.classification.discriminant.training import RuleTraining
from mismeasure.methods.classification.error.result import ErrorEstimate
from mismeasure.results.result import Plots, recorded, require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# An option given without a method selects the method that it belongs to.
IMPLIED_METHODS = {"reselect": "loo", "folds": "kfold", "test": "holdout", "resamples": "632+"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Discriminant(DiscriminantState):
    kind = "discriminant"

    training: RuleTraining | None = field(default=None, metadata=NOT_SAVED)

    @cached_property
    def box_m(self) -> BoxTest:
        if self.assessed:
            return self.assessed.box
        return box_test(require_rows(self.training).trained.grouped)

    def predict(self, data: Data = None) -> pd.DataFrame:
        """`predicted`, and `p_<group>` for each group. Empty where a needed cell is missing."""
        values, index = self._values(data)
        known = ~np.isnan(values.sum(axis=0))
        values = values if known.all() else values.compress(known, axis=1)
        posterior = self.classifier.posterior(values)
        return self.classifier.tabulate(self.levels, self.level_values, index, posterior, known)

    def scores(self, data: Data = None) -> pd.DataFrame:
        values, index = self._values(data)
        return pd.DataFrame(self.analysis.scores(values.T), index, self._functions)

    @recorded
    def error(self, method: str | None = None, **options: Any) -> ErrorEstimate:
        """How often the rule will be wrong. Every resample repeats the selection.

        The default is "loo", or "kfold" where repeating a selection for each row would be slow.
        Options: loo `reselect`; kfold `folds`, `seed`; holdout `test`, `seed`; 632 and 632+
        `resamples`, `seed`; bolstered `semi`, `seed`; bayes as in `mm.bayes_error`.
        """
        if self.assessed and not options and method in (None, self.assessed.error.method):
            return self.assessed.error
        training = require_rows(self.training)
        if method is None:
            implied = (IMPLIED_METHODS[name] for name in options if name in IMPLIED_METHODS)
            method = next(implied, training.default_method)
        method = str(method).removeprefix(".")
        if method == training.default_method and not options:
            return training.default_error
        return training.error(method, **options)

    def with_error(self, method: str | None = None, **options: Any) -> Self:
        """The same fit, whose summary and report lead with this estimate."""
        error, training = self.error(method, **options), require_rows(self.training)
        optimistic = [training.loo(reselect=False)] if self.stepwise else []
        assessed = ErrorAssessment(error, (*optimistic, training.apparent()), self.box_m)
        stale = self.assessed.error.findings if self.assessed else ()
        findings = (*(each for each in self.findings if each not in stale), *error.findings)
        return replace(self, assessed=assessed, findings=findings)

    @cached_property
    def assessment(self) -> ErrorAssessment:
        return self.assessed or self.with_error().assessment

    def _values(self, data: Data) -> tuple[Floats, "pd.Index[Any]"]:
        if data is not None:
            dataset = Dataset.open(data, self._inputs())
            return self.predictors.values(dataset), dataset.index
        dataset = require_rows(self.training).frame.dataset
        # A row left out of the fit may hold a category that the fit never saw.
        return self.predictors.values(dataset, unseen="missing"), dataset.index

    def _inputs(self) -> list[str]:
        design = self.predictors.design
        return [*self.predictors.plain, *(design.formula.covariate_columns if design else ())]

    def _predictions(self, dataset: Dataset) -> pd.DataFrame:
        return pd.concat([self.predict(dataset), self.scores(dataset)], axis=1)

    def _for_saving(self) -> Self:
        return replace(self, assessed=self.assessment)

    def _summary(self) -> Summary:
        return summarise(self, self.assessment)

    def _plots(self) -> Plots:
        def draw(kind: str) -> "Figure":
            from mismeasure.methods.classification.discriminant import plots

            if kind == "selection":
                return plots.selection_path(self)
            return plots.scores(self, require_rows(self.training).trained.grouped)

        possible = {"scores": self.selected and self.training, "selection": self.path}
        kinds = {kind: partial(draw, kind) for kind, can in possible.items() if can}
        return {**kinds, "confusion": lambda: self.assessment.error.plot()}

    def _content(self) -> dict[str, Any]:
        names = ["group", "levels", "rule", "nobs", "priors", "selected", "wilks", "wilks_test"]
        names += ["eigenvalues", "canonical", "params", "standardised", "structure", "centroids"]
        names += ["distances", "box_m", "univariate"]
        if self.classifier.has_boundary:
            names += ["fisher", "cutoff"]
        return {
            "error": self.assessment.error,
            "optimistic": {error.method: error.rate for error in self.assessment.optimistic},
            "rows": self.row_count,
            "steps": self.steps.to_dict("records"),
            **{name: getattr(self, name) for name in names},
        }
