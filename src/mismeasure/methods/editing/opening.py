"""Data in memory or in partitions, opened to be fitted or scored."""

from typing import TypeAlias

from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.formula.parse import read_formula
from mismeasure.data.partitions import Partitions, is_partitioned
from mismeasure.methods.editing.model import ContaminationModel
from mismeasure.methods.editing.partitioned import PartitionedRows, PartitionedSample
from mismeasure.methods.editing.recipe import Recipe
from mismeasure.methods.editing.sample import LocalRows, LocalSample

Sample: TypeAlias = LocalSample | PartitionedSample


def open_rows(
    formula: str, data: Data, family: str, by: tuple[str, ...]
) -> LocalRows | PartitionedRows:
    if is_partitioned(data):
        return PartitionedRows.of(formula, data, family, by)
    parsed, dataset = read_formula(formula, data, *by)
    recipe, x = Recipe.learn(parsed, dataset, family, by)
    return LocalRows(recipe, dataset, recipe.arrays(dataset, x))


def open_sample(model: ContaminationModel, data: Data) -> Sample:
    if is_partitioned(data):
        return PartitionedSample(model, Partitions.open(data, model.recipe.columns))
    return LocalSample.of(model, Dataset.open(data, model.recipe.columns))
