"""Rows held in memory: fitted as LocalRows, then scored as a LocalSample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.findings import Finding
from mismeasure.data.formula.expressions import expression
from mismeasure.methods.editing.allowance import averaged_scores
from mismeasure.methods.editing.cells import Census
from mismeasure.methods.editing.likelihood import Sums, likelihood_sums
from mismeasure.methods.editing.model import ContaminationModel, Scored
from mismeasure.methods.editing.parameters import Parameters
from mismeasure.methods.editing.prediction import Predictions
from mismeasure.methods.editing.recipe import Arrays, Recipe, robust_spread
from mismeasure.methods.editing.records import Records
from mismeasure.methods.editing.selection import Selection
from mismeasure.methods.editing.tally import Tally
from mismeasure.methods.editing.targets import Request


@dataclass(frozen=True)
class LocalSample:
    dataset: Dataset
    scored: Scored
    arrays: Arrays | None  # kept only if the model has alternatives to predict with

    @classmethod
    def of(cls, model: ContaminationModel, dataset: Dataset, arrays: Arrays | None = None) -> Self:
        arrays = arrays or model.recipe.arrays(dataset)
        return cls(dataset, model.score(dataset, arrays), arrays if model.steps.size else None)

    @property
    def findings(self) -> list[Finding]:
        return self.dataset.findings

    @property
    def shown(self) -> Self:
        """The rows to plot."""
        return self

    def covariates(self) -> dict[str, Floats]:
        design = self.scored.model.recipe.design
        factors = (f for term in design.formula.terms for f in term if f not in design.levels)
        names = (name for factor in factors for name in expression(factor).columns)
        return {name: self.dataset.numbers(name) for name in names if self.dataset.is_numeric(name)}

    def is_selected(self, selection: Selection) -> Bools:
        return selection.is_selected

    def tally(self) -> Tally:
        return Tally.of(self.scored)

    def predictions(self, variances: bool) -> pd.DataFrame:
        return self.scored.variances() if variances else self.scored.frame()

    def alternatives(self) -> Iterator[Predictions]:
        """Predictions by models that fit the data about as well."""
        others = self.scored.model.alternatives()
        return (other.score(self.dataset, self.arrays).predictions for other in others)

    def select(self, request: Request, weights: Any, by: Any, ids: Sequence[str]) -> Selection:
        records = Records.of(self.scored, self.dataset, weights, by, ids)
        plain = Selection.of(records, request)
        if not (request.is_cautious and self.scored.model.steps.size):
            return plain
        targets = plain.targets
        scores, allowance = averaged_scores(records, self.alternatives(), targets, plain.chosen)
        allowance.widen(scores, records.domain)
        return Selection.ranked(records, targets, scores, request.budget, plain.below, plain.size)


@dataclass(frozen=True)
class LocalRows:
    recipe: Recipe
    dataset: Dataset
    arrays: Arrays

    @property
    def census(self) -> Census:
        return self.arrays.cells.census

    def spread(self) -> Floats:
        return robust_spread(self.arrays, self.recipe.responses)

    def sums(self, block_of_cell: Ints, at: Parameters, mixed: bool) -> Sums:
        return likelihood_sums(self.arrays.cells, block_of_cell, at, mixed)

    def scored(self, model: ContaminationModel) -> LocalSample:
        return LocalSample.of(model, self.dataset, self.arrays)
