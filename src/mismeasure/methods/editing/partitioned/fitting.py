"""Fitting and scoring by partition. Each pass runs the code for rows in memory, and adds up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import read_formula
from mismeasure.data.partitions import Partitions, dask_frame
from mismeasure.methods.editing.core.cells import CellCensus
from mismeasure.methods.editing.core.likelihood import BlockSums
from mismeasure.methods.editing.core.model import ContaminationModel, ScoredFrame
from mismeasure.methods.editing.core.parameters import EditingParameters
from mismeasure.methods.editing.core.tally import EditingTally
from mismeasure.methods.editing.core.transform import EditingTransform

Record = TypeVar("Record")


@dataclass(frozen=True)
class PartitionedFrame:
    transform: EditingTransform
    partitions: Partitions

    @classmethod
    def of(cls, formula: str, data: Data, family: str, by: tuple[str, ...]) -> Self:
        frame = dask_frame(data)
        parsed, _ = read_formula(formula, pd.DataFrame(0, [0], frame.columns), *by)
        factors = [expression(factor) for term in parsed.terms for factor in term]
        groups = [factor.columns for factor in factors if factor.function == "C"]
        if by:
            groups.append(by)
        partitions = Partitions.open(frame, [*parsed.columns, *by], groups)
        transform, _ = EditingTransform.learn(parsed, partitions.digest, family, by)
        for function in transform.design.state:
            raise InputError(f"{function} needs all rows at once; compute that column beforehand.")
        return cls(transform, partitions)

    @cached_property
    def _censuses(self) -> list[CellCensus]:
        return self.partitions.map(partial(_census, self.transform), self.transform.columns)

    @cached_property
    def census(self) -> CellCensus:
        return concatenated(self._censuses)

    def spread(self) -> Floats:
        return self.transform.frame(self.partitions.digest).spread()

    def sums(self, block_of_cell: Ints, parameters: EditingParameters, mixed: bool) -> BlockSums:
        blocks = split_like(block_of_cell, [census.count for census in self._censuses])
        job = partial(_sums, self.transform, parameters, mixed)
        return reduce(add, self.partitions.map(job, self.transform.columns, blocks))


@dataclass(frozen=True)
class ScoredPartitions:
    model: ContaminationModel
    partitions: Partitions

    @property
    def dataset(self) -> Dataset:
        return self.partitions.digest

    @cached_property
    def shown(self) -> ScoredFrame:
        return self.model.score(self.dataset)

    def table(self, variances: bool = False) -> Any:
        job = partial(_table, self.model, variances)
        return self.partitions.lazy_frame(job, self.model.transform.columns)


AnyScored: TypeAlias = ScoredFrame | ScoredPartitions


def tally_of(scored: AnyScored) -> EditingTally:
    if isinstance(scored, ScoredFrame):
        return EditingTally.of(scored)
    job = partial(_tally, scored.model)
    return reduce(add, scored.partitions.map(job, scored.model.transform.columns))


def concatenated(parts: Sequence[Record]) -> Record:
    """Records of arrays, one from each partition, joined field by field."""
    by_field = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*map(np.concatenate, by_field))


def split_like(values: Any, parts: Sequence[Ints]) -> list[Any]:
    return np.split(values, np.cumsum([len(part) for part in parts])[:-1])


def _census(transform: EditingTransform, dataset: Dataset) -> CellCensus:
    return transform.frame(dataset).census


def _sums(
    transform: EditingTransform,
    parameters: EditingParameters,
    mixed: bool,
    dataset: Dataset,
    blocks: Ints,
) -> BlockSums:
    return transform.frame(dataset).sums(blocks, parameters, mixed)


def _tally(model: ContaminationModel, dataset: Dataset) -> EditingTally:
    return EditingTally.of(model.score(dataset))


def _table(model: ContaminationModel, variances: bool, dataset: Dataset) -> pd.DataFrame:
    return model.score(dataset).table(variances)
