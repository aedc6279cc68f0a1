"""The rows that a model is fitted to, and then scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.expressions import expression
from mismeasure.data.findings import Finding
from mismeasure.data.formula import read_formula
from mismeasure.methods.editing.cells import Census
from mismeasure.methods.editing.likelihood import Sums, likelihood_sums
from mismeasure.methods.editing.model import ContaminationModel, Scored
from mismeasure.methods.editing.parameters import Parameters
from mismeasure.methods.editing.recipe import Arrays, Recipe, robust_spread
from mismeasure.methods.editing.records import Records
from mismeasure.methods.editing.selection import Selection
from mismeasure.methods.editing.tally import Tally
from mismeasure.methods.editing.targets import Request


@dataclass(frozen=True)
class LocalSample:
    dataset: Dataset
    scored: Scored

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

    def select(self, request: Request, weights: Any, by: Any, ids: Sequence[str]) -> Selection:
        return Selection.of(Records.of(self.scored, self.dataset, weights, by, ids), request)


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
        return LocalSample(self.dataset, model.score(self.dataset, self.arrays))


def open_rows(formula: str, data: Data, family: str, by: tuple[str, ...]) -> LocalRows:
    parsed, dataset = read_formula(formula, data, *by)
    recipe, x = Recipe.learn(parsed, dataset, family, by)
    return LocalRows(recipe, dataset, recipe.arrays(dataset, x))


def open_sample(model: ContaminationModel, data: Data) -> LocalSample:
    dataset = Dataset.open(data, model.recipe.columns)
    return LocalSample(dataset, model.score(dataset))
