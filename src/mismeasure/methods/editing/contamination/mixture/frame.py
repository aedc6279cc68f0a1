"""A table in memory, as the arrays that the mixture's kernels read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, quoted
from mismeasure.methods.editing.contamination.mixture.cells import CellCensus, SortedCells
from mismeasure.methods.editing.contamination.mixture.likelihood import BlockSums, likelihood_sums
from mismeasure.methods.editing.contamination.mixture.parameters import EditingParameters
from mismeasure.methods.editing.core.transform import THINNED_ROWS, EditingTransform


@dataclass(frozen=True)
class MixtureFrame:
    """Rows held in memory, as arrays."""

    transform: EditingTransform
    dataset: Dataset
    reported: Floats  # (p, rows)
    offset: Floats  # (rows,), or empty
    cells: SortedCells

    @classmethod
    def of(cls, transform: EditingTransform, dataset: Dataset, x: Floats | None = None) -> Self:
        x = transform.matrix(dataset) if x is None else x
        reported = transform.reported(dataset)
        z = on_model_scale(transform, dataset, reported)
        offset = np.zeros(0)
        if transform.design.formula.offsets:
            offset = transform.design.offset(dataset)
            z, x = z - offset, np.where(np.isnan(offset)[:, None], np.nan, x)
        x = np.require(x, requirements=["C", "W"])
        cells = SortedCells.of(x, z, transform.stratum(dataset), transform.centre)
        return cls(transform, dataset, reported, offset, cells)

    @property
    def census(self) -> CellCensus:
        return self.cells.census

    def sums(self, block_of_cell: Ints, parameters: EditingParameters, mixed: bool) -> BlockSums:
        return likelihood_sums(self.cells, block_of_cell, parameters, mixed)

    def spread(self) -> Floats:
        """A scale of each response on the model's scale, which a few wild values do not move."""
        # A response with no value at all keeps this 1, and is refused when the fit starts.
        spread = np.ones(len(self.reported))
        for j, name in enumerate(self.transform.responses):
            is_observed = self.census.observed[:, j].repeat(self.census.count)
            stride = 1 + len(is_observed) // THINNED_ROWS
            values = np.unique(self.cells.z[j, ::stride][is_observed[::stride]])
            if len(values) < 2:
                values = np.unique(self.cells.z[j, is_observed])
            if len(values) == 1:
                message = f"{quoted(name)} has the same value in every row, apart from zeros."
                raise InputError(message)
            if len(values):
                spread[j] = values[3 * len(values) // 4] - values[len(values) // 4]
        return spread


def on_model_scale(transform: EditingTransform, dataset: Dataset, reported: Floats) -> Floats:
    if not transform.is_lognormal:
        return reported
    for name, values in zip(transform.responses, reported, strict=True):
        if np.fmin.reduce(values) < 0:
            remedy = "use mm.editing or the normal family, or mend or empty those cells"
            dataset.refuse(values < 0, f"{quoted(name)} is negative", remedy)
    with np.errstate(divide="ignore"):
        z = np.log(reported)
    # A zero is taken as true, and says nothing about how large the others should be.
    z[reported == 0] = np.nan
    return z
