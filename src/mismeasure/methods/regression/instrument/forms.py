"""The test for misclassification in any of its three forms, whatever the fit's method."""

from typing import Any

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.regression.instrument import checks
from mismeasure.methods.regression.instrument.cells import CellMeans
from mismeasure.methods.regression.instrument.covariates import Layout, Series, split
from mismeasure.methods.regression.instrument.frame import InstrumentFrame
from mismeasure.methods.regression.instrument.kernel.smoothing import Smooth
from mismeasure.methods.regression.instrument.kernel.window import Window, describe_ranges
from mismeasure.methods.regression.instrument.settings import per_covariate

POLYNOMIAL_DEGREE = 3


def in_form(
    data: InstrumentFrame, form: str, family: str, at: Any = None
) -> dict[str, HypothesisTest]:
    rows = data.rows
    if form == "parametric":
        powers = Series.learn(rows, POLYNOMIAL_DEGREE).matrix(rows.covariates)
        return checks.parametric_tests(rows, powers[:, 1:], family)
    if form == "cell":
        layout, _, strata = Layout.learn(data)
        if layout.continuous:
            return checks.unavailable(form, "it needs discrete covariates, or none")
        parts = map(rows.take, split(strata))
        usable = [p for p in parts if not p.is_clustered or p.sampling.n_units > 1]
        if not usable:
            return checks.unavailable(form, "each stratum lies within one cluster")
        return checks.cell_tests(list(map(CellMeans.of, usable)))
    window = Window.of(data)
    point = per_covariate("at", at, window.layout.axis_names, window.trim.mean(axis=1))
    return kernel_tests(window, window.smoother.smooth(window.bandwidth, rows.weights), point)


def kernel_tests(window: Window, smooth: Smooth, point: Floats) -> dict[str, HypothesisTest]:
    """The cell form on the local means at the node nearest a point, added over strata."""
    grid, cells = window.smoother.grid, smooth.cells
    if not window.smoother.rows.sampling.is_independent:
        return checks.unavailable("kernel", "it takes rows as independent; use 'parametric'")
    if not grid.holds(point[None])[0]:
        ends = np.array([axis[[0, -1]] for axis in grid.axes])
        raise InputError(f"at must have {describe_ranges(window.layout.axis_names, ends)}.")
    nearest = [np.abs(axis - value).argmin() for axis, value in zip(grid.axes, point, strict=True)]
    nodes = np.arange(grid.size).reshape(grid.shape)[(slice(None), *nearest)]
    strata = [
        CellMeans(cells.means[at], cells.covariance[at], cells.counts[at])
        for at in (np.cumsum(smooth.solved) - 1)[nodes[smooth.solved[nodes]]]
    ]
    if not strata:
        return checks.unavailable("kernel", "too few rows lie near that point")
    return checks.cell_tests(strata, "kernel")
