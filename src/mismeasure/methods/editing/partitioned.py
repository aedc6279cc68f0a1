"""Fitting and scoring by partition. Each pass runs the code for rows in memory, and adds up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError
from mismeasure.data.findings import Finding
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import read_formula
from mismeasure.data.partitions import Partitions, dask_frame
from mismeasure.methods.editing.cells import Census
from mismeasure.methods.editing.likelihood import Sums, likelihood_sums
from mismeasure.methods.editing.model import ContaminationModel
from mismeasure.methods.editing.parameters import Parameters
from mismeasure.methods.editing.partitioned_review import Reviewer
from mismeasure.methods.editing.recipe import Recipe, robust_spread
from mismeasure.methods.editing.sample import LocalSample
from mismeasure.methods.editing.selection import Selection
from mismeasure.methods.editing.tally import Tally
from mismeasure.methods.editing.targets import Request


@dataclass(frozen=True)
class PartitionedRows:
    recipe: Recipe
    partitions: Partitions

    @classmethod
    def of(cls, formula: str, data: Data, family: str, by: tuple[str, ...]) -> Self:
        frame = dask_frame(data)
        parsed, _ = read_formula(formula, pd.DataFrame(0, [0], frame.columns), *by)
        factors = [expression(factor) for term in parsed.terms for factor in term]
        groups = [factor.columns for factor in factors if factor.function == "C"] + [by] * bool(by)
        partitions = Partitions.open(frame, [*parsed.columns, *by], groups)
        recipe, _ = Recipe.learn(parsed, partitions.digest, family, by)
        for transform in recipe.design.state:
            raise InputError(f"{transform} needs all rows at once; compute that column beforehand.")
        return cls(recipe, partitions)

    @cached_property
    def _censuses(self) -> list[Census]:
        return self.partitions.map(partial(_census, self.recipe), self.recipe.columns)

    @cached_property
    def census(self) -> Census:
        return Census.joined(self._censuses)

    def spread(self) -> Floats:
        return robust_spread(self.recipe.arrays(self.partitions.digest), self.recipe.responses)

    def sums(self, block_of_cell: Ints, at: Parameters, mixed: bool) -> Sums:
        blocks = np.split(block_of_cell, np.cumsum([len(c.count) for c in self._censuses])[:-1])
        job = partial(_sums, self.recipe, at, mixed)
        return reduce(add, self.partitions.map(job, self.recipe.columns, blocks))

    def scored(self, model: ContaminationModel) -> "PartitionedSample":
        return PartitionedSample(model, self.partitions)


def _census(recipe: Recipe, dataset: Dataset) -> Census:
    return recipe.arrays(dataset).cells.census


def _sums(recipe: Recipe, at: Parameters, mixed: bool, dataset: Dataset, blocks: Ints) -> Sums:
    return likelihood_sums(recipe.arrays(dataset).cells, blocks, at, mixed)


@dataclass(frozen=True)
class PartitionedSample:
    model: ContaminationModel
    partitions: Partitions

    @property
    def findings(self) -> list[Finding]:
        return self.partitions.digest.findings

    @cached_property
    def shown(self) -> LocalSample:
        return LocalSample.of(self.model, self.partitions.digest)

    def is_selected(self, selection: Selection) -> Bools:
        return self.partitions.digest.index.isin(selection.records.index[selection.chosen])

    def tally(self) -> Tally:
        job = partial(_on_sample, self.model, LocalSample.tally)
        tallies: list[Tally] = self.partitions.map(job, self.model.recipe.columns)
        return reduce(add, tallies)

    def predictions(self, variances: bool) -> Any:
        job = partial(_on_sample, self.model, partial(LocalSample.predictions, variances=variances))
        return self.partitions.lazy_frame(job, self.model.recipe.columns)

    def select(self, request: Request, weights: Any, by: Any, ids: Sequence[str]) -> Selection:
        if not isinstance(weights, str | None):
            raise InputError("With partitioned data, weights must name a column.")
        reviewer = Reviewer(self.model, weights, as_names("by", by), ids)
        return reviewer.select(self.partitions, request)


def _on_sample(
    model: ContaminationModel, job: Callable[[LocalSample], Any], dataset: Dataset
) -> Any:
    return job(LocalSample.of(model, dataset))
