"""Local-linear means of the cells, on a grid over the continuous covariates.

Rows are shared linearly between the nodes around them, once. All later sums run over nodes, one
axis at a time, so that their cost does not depend on the number of rows.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from math import prod

import numpy as np
from scipy.sparse import csr_array

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.methods.misclassification.instrument.cells import (
    MEAN_0,
    MEAN_1,
    Cells,
    ClosedForm,
    solve,
)
from mismeasure.methods.misclassification.instrument.sample import Sample

# The effective number of rows that each cell needs at a node.
FEWEST_ROWS = 4


@dataclass(frozen=True)
class Grid:
    axes: tuple[Floats, ...]
    n_strata: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n_strata, *map(len, self.axes))

    @property
    def size(self) -> int:
        return prod(self.shape)

    def holds(self, points: Floats) -> Bools:
        low, high = ([axis[end] for axis in self.axes] for end in (0, -1))
        return np.asarray(((points >= low) & (points <= high)).all(axis=1))

    def shares(
        self, points: Floats, strata: Ints, cell: Ints | int = 0, n_cells: int = 1
    ) -> csr_array:
        """Each row's share in each cell of each node: (rows, nodes · cells).

        It interpolates, and its transpose bins. Rows off the grid have no share anywhere.
        """
        nodes, shares = strata[:, None], self.holds(points)[:, None].astype(np.float64)
        for axis, values in zip(self.axes, points.T, strict=True):
            position = np.interp(np.nan_to_num(values), axis, np.arange(len(axis)))[:, None]
            left = np.minimum(position.astype(np.intp), len(axis) - 2)
            nodes, right = nodes * len(axis) + left, shares * (position - left)
            nodes, shares = np.hstack([nodes, nodes + 1]), np.hstack([shares - right, right])
        columns = nodes * n_cells + np.reshape(cell, (-1, 1))
        starts = np.arange(0, shares.size + 1, shares.shape[1])
        shape = (len(points), self.size * n_cells)
        return csr_array((shares.ravel(), columns.ravel(), starts), shape)


@dataclass(frozen=True)
class Smooth:
    """The closed form at those nodes that have enough rows nearby."""

    solved: Bools  # (nodes,)
    cells: Cells  # of the solved nodes, as are the next two
    form: ClosedForm
    density: Floats  # the kernel-weighted share of rows at each value of the instrument
    y: Floats  # each row's outcome as it entered the cells

    def everywhere(self, values: Floats) -> Floats:
        """Values at the solved nodes, spread over all nodes with NaN at the others."""
        whole = np.full((len(self.solved), *values.shape[1:]), np.nan)
        whole[self.solved] = values
        return whole


@dataclass(frozen=True)
class Smoother:
    sample: Sample
    points: Floats  # (rows, continuous covariates)
    strata: Ints
    grid: Grid
    centre: bool

    @cached_property
    def shares(self) -> csr_array:
        return self.grid.shares(self.points, self.strata, self.sample.cell, self._n_cells)

    def smooth(self, bandwidth: Floats, weights: Floats) -> Smooth:
        sample, y, trend = self.sample, self.sample.standard, np.zeros(self.grid.size)
        if self.centre:
            # Taking out the fit of y on z leaves the effect alone, and most smoothing bias goes.
            pooled = self._bin(weights, y).sum(axis=(-3, -2), keepdims=True)
            trend = self._local_sums(pooled, bandwidth)[0][:, 0, 0, 1]
            y = y - self.shares @ trend.repeat(self._n_cells)
        first, second, mass = self._local_sums(self._bin(weights, y), bandwidth)
        is_filled = (mass >= 1) & (second[..., 0].sum(axis=-1) * FEWEST_ROWS <= 1)
        solved = is_filled.all(axis=1) & (np.ptp(first[..., 1, 0], axis=1) > 1e-6)
        cells = Cells.from_sums(first[solved], second[solved], sample.origin, sample.unit)
        form = solve(cells)
        form.values[:, [MEAN_0, MEAN_1]] += sample.unit * trend[solved, None]
        density = mass[solved] / mass[solved].sum(axis=1, keepdims=True)
        return Smooth(solved, cells, form, density, y)

    def at_rows(self, smooth: Smooth, quantity: int) -> tuple[Floats, Floats]:
        """A quantity at each row, and the row's influence φ on its sum over nearby rows."""
        gradient = np.nan_to_num(smooth.form.jacobian[:, quantity])
        table = np.empty((*smooth.density.shape, 2, 3))
        table[..., 0] = smooth.form.values[:, quantity, None, None]
        table[..., 1:] = smooth.cells.influence(gradient) / smooth.density[..., None, None]
        values, intercepts, slopes = (self.shares @ smooth.everywhere(table).reshape(-1, 3)).T
        return values, intercepts + slopes * smooth.y

    @property
    def _n_cells(self) -> int:
        return 2 * self.sample.n_values

    def _bin(self, weights: Floats, y: Floats) -> Floats:
        """Σ (1, y, y²): (*grid, values, x, 3)."""
        weighted = weights * y
        sums = [self.shares.T @ power for power in (weights, weighted, weighted * y)]
        return np.stack(sums, axis=-1).reshape(*self.grid.shape, -1, 2, 3)

    def _local_sums(self, sums: Floats, bandwidth: Floats) -> tuple[Floats, Floats, Floats]:
        """Σ a·sums and Σ a²·sums at every node, for the local-linear shares a, and Σ kernel.

        With d the distance in bandwidths and K the kernel, a = K·(1, d)·S⁻¹e₁, where S is
        Σ K·(1, d)(1, d)′.
        """
        distances = [(a - a[:, None]) / h for a, h in zip(self.grid.axes, bandwidth, strict=True)]
        # Tinier values than these would slow the products and change nothing.
        kernels = [np.exp(-0.5 * np.minimum(d * d, 200)) for d in distances]

        def moment(values: Floats, power: int, *terms: int) -> Floats:
            for axis, (d, kernel) in enumerate(zip(distances, kernels, strict=True), 1):
                matrix = kernel**power
                for _ in range(terms.count(axis)):
                    matrix = matrix * d
                values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
            return values.reshape(-1, *values.shape[len(distances) + 1 :])

        size = len(distances) + 1
        pairs = list(combinations_with_replacement(range(size), 2))
        counts = sums[..., 0].sum(axis=-1)
        gram = np.empty((self.grid.size, counts.shape[-1], size, size))
        for i, j in pairs:
            gram[..., i, j] = gram[..., j, i] = moment(counts, 1, i, j)
        mass = gram[..., 0, 0].copy()
        # Where all rows nearby coincide, the ridge leaves a local constant.
        gram += 1e-13 * (gram.trace(axis1=-2, axis2=-1) + 1e-6)[..., None, None] * np.eye(size)
        line = np.linalg.inv(gram)[..., 0, None, None, :]
        first = sum(line[..., i] * moment(sums, 1, i) for i in range(size))
        second = sum(
            (1 if i == j else 2) * line[..., i] * line[..., j] * moment(sums, 2, i, j)
            for i, j in pairs
        )
        return np.asarray(first), np.asarray(second), mass
