"""Local-linear means of the cells, on a grid over the continuous covariates.

Rows are shared linearly between the nodes around them, once. All later sums run over nodes, one
axis at a time, so that their cost does not depend on the number of rows.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from math import prod

import numpy as np
from scipy.sparse import csc_array, csr_array

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.methods.regression.instrument.cells import (
    MEAN_0,
    MEAN_1,
    CellMeans,
    ClosedForm,
    closed_form,
)
from mismeasure.methods.regression.instrument.rows import InstrumentRows

# The effective number of rows that each cell needs at a node.
FEWEST_ROWS = 4


@dataclass(frozen=True)
class NodeGrid:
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


class LocalLinear:
    """Sums around every node with the local-linear shares a = K·(1, d)·S⁻¹e₁.

    d is the distance in bandwidths, K = exp(−d′d/2) and S = Σ K·(1, d)(1, d)′.
    """

    def __init__(self, grid: NodeGrid, bandwidth: Floats) -> None:
        self.terms = range(len(grid.axes) + 1)
        self.pairs = list(combinations_with_replacement(self.terms, 2))
        self.matrices = []  # for each axis, Kᵖdʲ by p − 1 and j
        for nodes, width in zip(grid.axes, bandwidth, strict=True):
            d = nodes / width - nodes[:, None] / width
            # Tinier values than these would slow the products and change nothing.
            k = np.exp(-0.5 * np.minimum(d * d, 200))
            kd = k * d
            self.matrices.append([(k, kd, kd * d), (k * k, k * kd, kd * kd)])

    def line(self, sums: Floats) -> tuple[Floats, Floats]:
        """S⁻¹e₁ and Σ K for each value of the instrument, from sums that start with the count."""
        counts, size = sums[..., 0].sum(axis=-1), len(self.terms)
        gram = np.empty((counts[..., 0].size, counts.shape[-1], size, size))
        for i, j in self.pairs:
            gram[..., i, j] = gram[..., j, i] = self._moment(counts, 1, i, j)
        # Where all rows nearby coincide, the ridge leaves a local constant.
        ridge = 1e-13 * (gram.trace(axis1=-2, axis2=-1) + 1e-6)[..., None, None] * np.eye(size)
        return np.linalg.inv(gram + ridge)[..., 0, None, None, :], gram[..., 0, 0]

    def first(self, line: Floats, sums: Floats) -> Floats:
        """Σ a·sums."""
        return np.asarray(sum(line[..., i] * self._moment(sums, 1, i) for i in self.terms))

    def second(self, line: Floats, sums: Floats) -> Floats:
        """Σ a²·sums."""
        parts = (
            (1 if i == j else 2) * line[..., i] * line[..., j] * self._moment(sums, 2, i, j)
            for i, j in self.pairs
        )
        return np.asarray(sum(parts))

    def _moment(self, values: Floats, power: int, *terms: int) -> Floats:
        """Σ Kᵖ·values, times those `terms` of (1, d)."""
        for axis, matrices in enumerate(self.matrices, 1):
            matrix = matrices[power - 1][terms.count(axis)]
            values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
        return values.reshape(-1, *values.shape[len(self.terms) :])


@dataclass(frozen=True)
class Smooth:
    """The closed form at those nodes that have enough rows nearby."""

    kernel: LocalLinear
    solved: Bools  # (nodes,)
    cells: CellMeans  # of the solved nodes, as are the next two
    form: ClosedForm
    density: Floats  # the kernel-weighted share of rows at each value of the instrument
    y: Floats  # each row's outcome as it entered the cells

    def everywhere(self, values: Floats | Bools) -> Floats:
        """Values at the solved nodes, spread over all nodes with NaN at the others."""
        whole = np.full((len(self.solved), *values.shape[1:]), np.nan)
        whole[self.solved] = values
        return whole


@dataclass(frozen=True)
class Smoother:
    rows: InstrumentRows
    points: Floats  # (rows, continuous covariates)
    strata: Ints
    grid: NodeGrid
    centre: bool

    @cached_property
    def shares(self) -> csr_array:
        return self.grid.shares(self.points, self.strata, self.rows.cell, self._n_cells)

    def smooth(self, bandwidth: Floats, weights: Floats) -> Smooth:
        rows, y, trend = self.rows, self.rows.standard, np.zeros(self.grid.size)
        kernel = LocalLinear(self.grid, bandwidth)
        if self.centre:
            # Taking out the fit of y on z leaves the effect alone, and most smoothing bias goes.
            trend = self.local_mean(kernel, y, weights)
            y = y - self.interpolate(trend)
        sums = self._bin(weights, weighted := weights * y, weighted * y)
        line, mass = kernel.line(sums)
        first, second = kernel.first(line, sums), kernel.second(line, sums)
        squares = second[..., 0].sum(axis=-1)
        is_filled = (mass >= 1) & (squares > 0) & (squares * FEWEST_ROWS <= 1)
        solved = is_filled.all(axis=1) & (np.ptp(first[..., 1, 0], axis=1) > 1e-6)
        cells = CellMeans.from_sums(first[solved], second[solved], rows.origin, rows.unit)
        form = closed_form(cells)
        form.values[:, [MEAN_0, MEAN_1]] += rows.unit * trend[solved, None]
        density = mass[solved] / mass[solved].sum(axis=1, keepdims=True)
        return Smooth(kernel, solved, cells, form, density, y)

    def local_mean(self, kernel: LocalLinear, values: Floats, weights: Floats) -> Floats:
        """At every node, over all cells together."""
        pooled = self._bin(weights, weights * values).sum(axis=(-3, -2), keepdims=True)
        return kernel.first(kernel.line(pooled)[0], pooled)[:, 0, 0, 1]

    def interpolate(self, at_nodes: Floats) -> Floats:
        return np.asarray(self.shares @ at_nodes.repeat(self._n_cells))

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
        return 2 * self.rows.n_values

    def _bin(self, *columns: Floats) -> Floats:
        """(*grid, values, x, columns)."""
        sums = np.stack([self._binning @ column for column in columns], axis=-1)
        return sums.reshape(*self.grid.shape, -1, 2, len(columns))

    @cached_property
    def _binning(self) -> csc_array:
        return self.shares.T
