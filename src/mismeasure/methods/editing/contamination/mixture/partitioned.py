"""Fitting by partition. Each pass runs the code for rows in memory, and adds up."""

from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.partitions import Partitions
from mismeasure.methods.editing.contamination.mixture.cells import CellCensus
from mismeasure.methods.editing.contamination.mixture.frame import MixtureFrame
from mismeasure.methods.editing.contamination.mixture.likelihood import BlockSums
from mismeasure.methods.editing.contamination.mixture.parameters import EditingParameters
from mismeasure.methods.editing.core.rows import concatenated, split_like
from mismeasure.methods.editing.core.transform import EditingTransform


@dataclass(frozen=True)
class PartitionedFrame:
    transform: EditingTransform
    partitions: Partitions

    @cached_property
    def _censuses(self) -> list[CellCensus]:
        return self.partitions.map(partial(_census, self.transform), self.transform.columns)

    @cached_property
    def census(self) -> CellCensus:
        return concatenated(self._censuses)

    def spread(self) -> Floats:
        return MixtureFrame.of(self.transform, self.partitions.digest).spread()

    def sums(self, block_of_cell: Ints, parameters: EditingParameters, mixed: bool) -> BlockSums:
        blocks = split_like(block_of_cell, [census.count for census in self._censuses])
        job = partial(_sums, self.transform, parameters, mixed)
        return reduce(add, self.partitions.map(job, self.transform.columns, blocks))


def _census(transform: EditingTransform, dataset: Dataset) -> CellCensus:
    return MixtureFrame.of(transform, dataset).census


def _sums(
    transform: EditingTransform,
    parameters: EditingParameters,
    mixed: bool,
    dataset: Dataset,
    blocks: Ints,
) -> BlockSums:
    return MixtureFrame.of(transform, dataset).sums(blocks, parameters, mixed)
