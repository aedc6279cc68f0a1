"""The test for misclassification in any of its three forms, whatever the fit's method."""

from typing import Any

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.regression.instrument import checks as diagnostics
from mismeasure.methods.regression.instrument.cells import Cells
from mismeasure.methods.regression.instrument.covariates import Layout, split
from mismeasure.methods.regression.instrument.frame import Problem
from mismeasure.methods.regression.instrument.kernel.smoothing import Smooth
from mismeasure.methods.regression.instrument.kernel.window import Window, describe_ranges
from mismeasure.methods.regression.instrument.series import Series
from mismeasure.methods.regression.instrument.settings import per_covariate

POLYNOMIAL_DEGREE = 3


def in_form(problem: Problem, form: str, family: str, at: Any = None) -> dict[str, HypothesisTest]:
    sample = problem.sample
    if form == "parametric":
        powers = Series.learn(sample, POLYNOMIAL_DEGREE).matrix(sample.covariates)
        return diagnostics.parametric_tests(sample, powers[:, 1:], family)
    if form == "cell":
        layout, _, strata = Layout.learn(problem)
        if layout.continuous:
            return diagnostics.unavailable(form, "it needs discrete covariates, or none")
        parts = map(sample.take, split(strata))
        usable = [p for p in parts if p.clusters is None or np.ptp(p.clusters)]
        if not usable:
            return diagnostics.unavailable(form, "each stratum lies within one cluster")
        return diagnostics.cell_tests(list(map(Cells.of, usable)), sample.clusters is None)
    window = Window.of(problem)
    point = per_covariate("at", at, window.layout.axis_names, window.trim.mean(axis=1))
    return kernel_tests(window, window.smoother.smooth(window.bandwidth, sample.weights), point)


def kernel_tests(window: Window, smooth: Smooth, point: Floats) -> dict[str, HypothesisTest]:
    """The cell form on the local means at the node nearest a point, added over strata."""
    grid, cells = window.smoother.grid, smooth.cells
    if window.smoother.sample.clusters is not None:
        return diagnostics.unavailable("kernel", "it takes rows as independent; use 'parametric'")
    if not grid.holds(point[None])[0]:
        ends = np.array([axis[[0, -1]] for axis in grid.axes])
        raise InputError(f"at must have {describe_ranges(window.layout.axis_names, ends)}.")
    nearest = [np.abs(axis - value).argmin() for axis, value in zip(grid.axes, point, strict=True)]
    nodes = np.arange(grid.size).reshape(grid.shape)[(slice(None), *nearest)]
    strata = [
        Cells(cells.means[at], cells.covariance[at], cells.counts[at])
        for at in (np.cumsum(smooth.solved) - 1)[nodes[smooth.solved[nodes]]]
    ]
    if not strata:
        return diagnostics.unavailable("kernel", "too few rows lie near that point")
    return diagnostics.cell_tests(strata, True, "kernel")
