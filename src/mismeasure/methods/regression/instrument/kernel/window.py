"""The kernel's bandwidth, trimmed range and grid, and where in that range it cannot be trusted."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import InputError, check_limit, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.sampling import Sampling
from mismeasure.display.blocks import percent
from mismeasure.methods.regression.instrument.cells import RATES
from mismeasure.methods.regression.instrument.covariates import Layout
from mismeasure.methods.regression.instrument.findings import WEAK_F, implausible
from mismeasure.methods.regression.instrument.frame import (
    InstrumentFrame,
    has_few_values,
    quantiles,
)
from mismeasure.methods.regression.instrument.kernel.smoothing import NodeGrid, Smooth, Smoother
from mismeasure.methods.regression.instrument.settings import per_covariate

# By the number of continuous covariates: the most nodes along an axis, the fewest, and how many
# are wanted within a bandwidth.
NODES = {0: 0, 1: 401, 2: 101, 3: 31}
FEWEST_NODES = {1: 201, 2: 31, 3: 15}
NODES_PER_BANDWIDTH = {1: 10, 2: 3, 3: 2}
MAX_SMOOTHED = max(NODES)
MAX_GRID_CELLS = 1_000_000
# Values of a covariate become nodes themselves, which makes binning exact, up to this many.
EXACT_VALUES = 25
# The share of the trimmed rows that an average may lack before it is of something else.
MOST_LEFT_OUT = 0.05
FEWEST_CLUSTERS = 10
OTHER_METHODS = "; use method='linear' or, for a two-valued outcome, 'sieve'"


@dataclass(frozen=True)
class Window:
    """How the rows are smoothed, and which of them are averaged over."""

    layout: Layout
    smoother: Smoother
    bandwidth: Floats
    trim: Floats  # (continuous covariates, 2)
    inside: Bools

    @classmethod
    def of(cls, data: InstrumentFrame) -> Self:
        layout, points, strata = Layout.learn(data)
        if not layout.continuous:
            layout, points, strata = Layout.learn(data, few=2)
        rows, settings, names = data.rows, data.settings, layout.axis_names
        check_limit("continuous covariates", len(names), MAX_SMOOTHED, OTHER_METHODS)
        size = _grid_cells(layout, rows.n_values)
        what = "grid cells (nodes × strata × the square of the instrument's values)"
        check_limit(what, size, MAX_GRID_CELLS, OTHER_METHODS)
        marks = np.array([_marks(values, rows.weights) for values in points.T]).reshape(-1, 6)
        spreads = np.sqrt(rows.mean((points - rows.mean(points)) ** 2))
        # Outliers inflate the standard deviation; ties can make the quartiles meet.
        quartiles = (marks[:, 3] - marks[:, 2]) / 1.349
        spreads = np.where(quartiles > 0, np.minimum(spreads, quartiles), spreads)
        # Narrow on purpose, so that the bands need no allowance for bias. With more covariates the
        # noise in each window biases the average, so the constant grows.
        usual = (1 + len(names) / 2) * spreads * rows.total ** (-1 / (len(names) + 3))
        usual = np.maximum(usual, [_usual_gap(values) / 2 for values in points.T])
        bandwidth = per_covariate("bandwidth", settings.bandwidth, names, usual)
        if not (np.isfinite(bandwidth) & (bandwidth > 0)).all():
            raise InputError("The bandwidth must be a number above 0.")
        trim = per_covariate("trim", settings.trim, names, marks[:, [1, 4]])
        inside = np.asarray(((points >= trim[:, 0]) & (points <= trim[:, 1])).all(axis=1))
        if not inside.any():
            raise InputError(f"No row lies in the trimmed range: {describe_ranges(names, trim)}.")
        trim = trim.clip(marks[:, :1], marks[:, 5:])
        axes = zip(names, points.T, marks, trim, bandwidth, strict=True)
        grid = NodeGrid(tuple(_axis(*axis, len(names)) for axis in axes), len(layout.strata))
        smoother = Smoother(rows, points, strata, grid, settings.centre)
        return cls(layout, smoother, bandwidth, trim, inside)


def obstacle_to_smoothing(sampling: Sampling) -> str:
    """Why local means would have no valid errors; nothing if they would."""
    if sampling.options.survey:
        return "takes no survey"
    if sampling.cluster is not None and sampling.n_units < FEWEST_CLUSTERS:
        return f"needs at least {FEWEST_CLUSTERS} clusters, not {sampling.n_units}"
    return ""


def fits_on_grid(layout: Layout, n_values: int) -> bool:
    return len(layout.continuous) in NODES and _grid_cells(layout, n_values) <= MAX_GRID_CELLS


def _grid_cells(layout: Layout, n_values: int) -> int:
    axes = len(layout.continuous)
    return int(NODES[axes] ** axes * len(layout.strata) * n_values**2)


def describe_ranges(names: list[str], ranges: Floats) -> str:
    pairs = zip(names, ranges, strict=True)
    return listing(f"{name} from {low:.4g} to {high:.4g}" for name, (low, high) in pairs)


def _marks(values: Floats, weights: Floats) -> Floats:
    """The least value, the 10th, 25th, 75th and 90th percentiles, and the greatest."""
    inner = quantiles(values, np.array([0.1, 0.25, 0.75, 0.9]), weights)
    return np.array([values.min(), *inner, values.max()])


def _usual_gap(values: Floats) -> float:
    """The distance between neighbouring values, for a covariate such as age in whole years."""
    return float(np.median(np.diff(np.unique(values)))) if has_few_values(values, 400) else 0.0


def _axis(
    name: str, values: Floats, marks: Floats, trim: Floats, bandwidth: float, n_axes: int
) -> Floats:
    """Even nodes over the bulk of the rows, so that a long tail does not thin them out."""
    low, high = min(marks[1], trim[0]), max(marks[4], trim[1])
    margin = max((high - low) * (1 if n_axes == 1 else 0.25), 4 * bandwidth)
    low, high = max(marks[0], low - margin), min(marks[5], high + margin)
    wanted = NODES_PER_BANDWIDTH[n_axes] * (high - low) / bandwidth
    count = int(np.clip(wanted, FEWEST_NODES[n_axes], NODES[n_axes]))
    nodes, step = np.linspace(low, high, count, retstep=True)
    if step > 2 * bandwidth:
        raise InputError(
            f"The bandwidth {bandwidth:.3g} is too fine for the range of {quoted(name)}; give one "
            f"of at least {step:.2g}, a narrower trim, or the covariate's logarithm."
        )
    return np.union1d(nodes, values) if has_few_values(values, EXACT_VALUES) else nodes


def local_findings(window: Window, smooth: Smooth) -> list[Finding]:
    """Where, among the rows that are averaged over, the local solution is doubtful."""
    smoother, grid = window.smoother, window.smoother.grid
    weights = smoother.rows.weights * window.inside
    mass = (weights @ smoother.shares).reshape(grid.size, -1).sum(axis=1) / weights.sum()

    def message(start: str, marks: Bools) -> str:
        _, *indices = np.unravel_index(np.flatnonzero(marks & (mass > 0)), grid.shape)
        ends = [axis[[at.min(), at.max()]] for axis, at in zip(grid.axes, indices, strict=True)]
        ranges = describe_ranges(window.layout.axis_names, np.array(ends))
        return (
            f"{start} for {percent(mass @ marks)} of the trimmed rows{ranges and ', with '}"
            f"{ranges}; try a wider bandwidth, a narrower trim or method='linear'."
        )

    sparse = "Too few rows lie near, or the report does not vary,"
    if mass @ ~smooth.solved > MOST_LEFT_OUT:
        raise InputError(message(sparse, ~smooth.solved))
    troubles = {
        "sparse_region": (f"{sparse} and the average has no term", ~smooth.solved),
        "weak_region": (
            f"The instrument is weak (F below {WEAK_F})",
            smooth.everywhere(smooth.cells.first_stage) < WEAK_F,
        ),
        "no_real_root": (
            "The closed form has no real solution, and the effect counts as 0,",
            smooth.everywhere(smooth.form.discriminant) <= 0,
        ),
    }
    findings = [
        Finding(code, message(start, marks))
        for code, (start, marks) in troubles.items()
        if mass @ marks > 0
    ]
    rates = smooth.everywhere(smooth.form.values[:, RATES])
    is_real = ~np.isnan(rates[:, 0]) & (mass > 0)
    if is_real.any():
        medians = [quantiles(rate, np.array(0.5), mass[is_real]) for rate in rates[is_real].T]
        findings += implausible(np.array(medians), " in the typical row")
    return findings
