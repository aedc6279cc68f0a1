"""The closed form at every node of the grid, and between the nodes."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.records import Axes
from mismeasure.methods.regression.instrument.cells import QUANTITIES
from mismeasure.methods.regression.instrument.covariates import Layout
from mismeasure.methods.regression.instrument.kernel.smoothing import NodeGrid


@dataclass(frozen=True)
class Surface:
    """The solution at every node of a grid, NaN where too few rows lie near."""

    layout: Layout
    grid: NodeGrid
    estimates: Annotated[Floats, Axes("nodes", "quantities")]  # with no rate below 0
    raw: Annotated[Floats, Axes("nodes", "quantities")]
    errors: Annotated[Floats, Axes("nodes", "quantities")]
    first_stage: Annotated[Floats, Axes("nodes")]
    admissible: Annotated[Floats, Axes("nodes")]  # 1 or 0

    def interpolate(self, points: Floats, strata: Ints, *tables: Floats) -> list[Floats]:
        shares = self.grid.shares(points, strata.clip(0))
        shares.eliminate_zeros()
        is_known = self.grid.holds(points) & (strata >= 0)
        return [np.where(is_known, (shares @ table).T, np.nan).T for table in tables]

    def _lengths(self) -> dict[str, int]:
        layout, grid = self.layout, self.grid
        if len(layout.strata) != grid.n_strata or len(layout.continuous) != len(grid.axes):
            raise ValueError("The grid is not that of the layout.")
        return {"nodes": self.grid.size, "quantities": len(QUANTITIES)}
