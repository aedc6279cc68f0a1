"""Rows sorted into cells that share a pattern of observed responses and a stratum.

Within a cell every row has the same covariance, so kernels run down plain columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.compiled import in_place

_STRATUM_BITS = 31


@dataclass(frozen=True)
class CellCensus:
    """One entry for each cell."""

    stratum: Ints
    observed: Bools  # (cells, p)
    has_covariates: Bools
    count: Ints

    @property
    def informative(self) -> Bools:
        return self.has_covariates & self.observed.any(axis=1)


@dataclass(frozen=True)
class SortedCells:
    x: Floats  # (q, rows), less the centre
    z: Floats  # (p, rows), 0 where not observed
    origin: Ints  # each row's position in the data
    census: CellCensus

    @classmethod
    def of(cls, x: Floats, z: Floats, stratum: Ints, centre: Floats) -> Self:
        """From x, (rows, q), and z, (p, rows), with NaN for what is missing."""
        p = len(z)
        keys = stratum.copy()
        _mark_observed(x, z, keys)
        cell, kinds = pd.factorize(keys, size_hint=1024)
        order = np.argsort(kinds)
        kinds, count = kinds[order], np.bincount(cell)[order]
        flags = (kinds[:, None] >> (_STRATUM_BITS + np.arange(p + 1)) & 1).astype(bool)
        census = CellCensus(kinds % 2**_STRATUM_BITS, flags[:, :p].copy(), flags[:, p], count)
        cells = cls(np.empty(x.shape[::-1]), np.empty(z.shape), keys, census)
        next_place = np.empty_like(count)
        next_place[order] = cells.starts[:-1]
        _distribute(x, z, centre, cell, next_place, cells.x, cells.z, cells.origin)
        return cells

    @property
    def starts(self) -> Ints:
        return np.concatenate([[0], self.census.count.cumsum()])

    def runs(self, block_of_cell: Ints) -> tuple[Ints, Bools, Ints]:
        """Starts, observed responses and blocks, with neighbours that agree in both merged."""
        observed = self.census.observed
        is_new = np.ones(len(observed) + 1, bool)
        is_new[1:-1] = (block_of_cell[1:] != block_of_cell[:-1]) | self._changes_pattern
        return self.starts[is_new], observed[is_new[:-1]], block_of_cell[is_new[:-1]]

    @cached_property
    def _changes_pattern(self) -> Bools:
        return np.asarray((self.census.observed[1:] != self.census.observed[:-1]).any(axis=1))


@in_place
def _mark_observed(x: Floats, z: Floats, keys: Ints) -> None:
    """Above the stratum, set bit j where response j is observed and bit p where all of x is."""
    for j in range(len(z)):
        for i in range(len(keys)):
            keys[i] |= (z[j, i] == z[j, i]) << (_STRATUM_BITS + j)
    for i in range(len(keys)):
        total = 0.0
        for a in range(x.shape[1]):
            total += x[i, a]
        keys[i] |= (total == total) << (_STRATUM_BITS + len(z))


@in_place
def _distribute(
    x: Floats,
    z: Floats,
    centre: Floats,
    cell: Ints,
    next_place: Ints,
    sorted_x: Floats,
    sorted_z: Floats,
    origin: Ints,
) -> None:
    for i in range(len(cell)):
        place = next_place[cell[i]]
        next_place[cell[i]] += 1
        origin[place] = i
        for a in range(len(centre)):
            sorted_x[a, place] = x[i, a] - centre[a]
        for j in range(len(z)):
            sorted_z[j, place] = z[j, i] if z[j, i] == z[j, i] else 0.0
