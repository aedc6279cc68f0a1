"""The effect and the rates as smooth functions of continuous covariates, and the average effect."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, listing
from mismeasure.data.formula.design import Unseen
from mismeasure.display.blocks import Block, Table, number
from mismeasure.inference.intervals import wald_interval
from mismeasure.methods.regression.instrument.cells import (
    EFFECT,
    FALSE_POSITIVE,
    QUANTITIES,
    RATES,
    is_admissible,
)
from mismeasure.methods.regression.instrument.constrained import nonnegative_rates
from mismeasure.methods.regression.instrument.forms import in_form, kernel_tests
from mismeasure.methods.regression.instrument.frame import InstrumentFrame
from mismeasure.methods.regression.instrument.kernel.smoothing import Smooth
from mismeasure.methods.regression.instrument.kernel.surface import Surface
from mismeasure.methods.regression.instrument.kernel.window import (
    Window,
    describe_ranges,
    local_findings,
)
from mismeasure.methods.regression.instrument.result import InstrumentFit, resampled
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.results.result import Plots, require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTHS = {"half": 0.5, "as fitted": 1.0, "double": 2.0}
BAND_RESAMPLES = 200
CURVE_POINTS = 101
# An effect this many errors from 0 has a discriminant half as many errors from 0.
CLEAR = 4


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KernelFit(InstrumentFit):
    """Its one parameter is the effect averaged over the rows inside `trim`."""

    kind = "instrument.kernel"
    has_coefficients = False

    surface: Surface
    bandwidths: Floats
    ranges: Floats  # (continuous covariates, 2)
    averages: Floats  # for each of the WIDTHS: the estimate, its error and the plug-in estimate

    @property
    def bandwidth(self) -> "pd.Series[float]":
        return pd.Series(self.bandwidths, self._axes, name="bandwidth")

    @property
    def trim(self) -> pd.DataFrame:
        return pd.DataFrame(self.ranges, self._axes, ["low", "high"])

    def by_bandwidth(self) -> pd.DataFrame:
        """The average effect at half and double the bandwidth; `plug_in` lacks the correction."""
        index = pd.Index(WIDTHS, name="bandwidth")
        return pd.DataFrame(self.averages, index, ["estimate", "std_error", "plug_in"])

    def curve(self, at: Any = None, level: float = 0.95, raw: bool = False) -> pd.DataFrame:
        """Each quantity with its error and pointwise band, the instrument's F, and admissibility.

        `at` is a table of covariates, or the values of the only one. By default the first
        continuous covariate runs over the trimmed range, with any others at their middles.
        """
        if at is None:
            return self._along(0, level, raw)
        if not isinstance(at, Mapping | str) and not hasattr(at, "columns") and np.ndim(at) < 2:
            if len(self._inputs()) > 1:
                raise InputError(f"at needs a table with the columns {listing(self._inputs())}.")
            at = {self._inputs()[0]: np.atleast_1d(at)}
        dataset = Dataset.open(at, self._inputs())
        points, strata = self.surface.layout.locate(dataset, "raise")
        return self._curve(points, strata, level, raw).set_axis(dataset.index)

    def _with_draws(self, draws: Floats, seed: int) -> Self:
        window = Window.of(require_rows(self.data))
        errors = _resampled_errors(window, self.surface.raw, min(len(draws), BAND_RESAMPLES), seed)
        surface = replace(self.surface, errors=errors)
        return replace(super()._with_draws(draws, seed), surface=surface)

    @property
    def _axes(self) -> list[str]:
        return self.surface.layout.axis_names

    def _along(
        self, axis: int, level: float = 0.95, raw: bool = False, count: int = CURVE_POINTS
    ) -> pd.DataFrame:
        n_strata, (low, high) = self.surface.grid.n_strata, self.ranges[axis]
        points = np.tile(self.ranges.mean(axis=1), (count * n_strata, 1))
        points[:, axis] = np.tile(np.linspace(low, high, count), n_strata)
        return self._curve(points, np.arange(n_strata).repeat(count), level, raw)

    def _curve(self, points: Floats, strata: Ints, level: float, raw: bool) -> pd.DataFrame:
        at, layout = self.surface, self.surface.layout
        tables = (at.raw if raw else at.estimates, at.raw, at.errors, at.first_stage, at.admissible)
        values, centres, errors, first_stage, admissible = at.interpolate(points, strata, *tables)
        lower, upper = wald_interval(centres, errors, level, self.estimates.df[0])
        lower, upper = np.minimum(lower, values), np.maximum(upper, values)
        columns: dict[str, Any] = dict(zip(self._axes, points.T, strict=True))
        if layout.discrete:
            labels = pd.Index(layout.strata)
            columns[layout.stratum_name] = pd.Categorical.from_codes(strata, labels)
        for k, name in enumerate(QUANTITIES):
            limits = (0, 1) if k >= FALSE_POSITIVE and not raw else (-np.inf, np.inf)
            columns |= {name: values[:, k], f"{name}_std_error": errors[:, k]}
            columns |= {f"{name}_lower": lower[:, k].clip(*limits)}
            columns |= {f"{name}_upper": upper[:, k].clip(*limits)}
        columns |= {"first_stage_f": first_stage, "admissible": admissible > 0.5}
        return pd.DataFrame(columns)

    def _predicted(self, dataset: Dataset, unseen: Unseen) -> Floats:
        surface = self.surface
        return surface.interpolate(*surface.layout.locate(dataset, unseen), surface.estimates)[0]

    def _answer(self) -> str:
        scope = f", averaged over rows with {describe_ranges(self._axes, self.ranges)},"
        effects = self.curve()["effect"]
        return (
            f"{self._effect_sentence(scope)} Along {self._axes[0]} the effect runs between "
            f"{number(effects.min(), 3)} and {number(effects.max(), 3)}."
        )

    def _description(self) -> str:
        widths = listing(f"{number(h, 3)} in {name}" for name, h in self.bandwidth.items())
        layout = self.surface.layout
        strata = f", in each stratum of {layout.stratum_name}" if layout.discrete else ""
        return f"local-linear, bandwidth {widths}{strata}"

    def _tables(self) -> list[Block]:
        layout = self.surface.layout
        curve = self._along(0, count=3 if layout.discrete else 5).head(30)
        curve = curve.rename(columns={"effect_lower": "lower", "effect_upper": "upper"})
        places = [*self._axes, layout.stratum_name] if layout.discrete else self._axes
        shown = curve[[*places, "effect", "lower", "upper", *QUANTITIES[RATES], "first_stage_f"]]
        widths = self.by_bandwidth()[["estimate", "std_error"]]
        return [
            Table("Along the curve", shown, "lower and upper bound a pointwise 95% band."),
            Table("The average effect at other bandwidths", widths),
        ]

    def _assumptions(self) -> list[str]:
        smooth = f"The means and the rates change smoothly with {listing(self._axes)}."
        return [*super()._assumptions(), smooth]

    def _plots(self) -> Plots:
        x, y = self.regressor, self._outcome()
        means = {f"mean_{truth}": f"{x} truly {truth}" for truth in (0, 1)}
        rates = {name: name.replace("_", " ") for name in QUANTITIES[RATES]}
        return {
            "effect": partial(self._curve_plot, self._effect_label, {"effect": "corrected"}),
            "regression": partial(self._curve_plot, f"Mean of {y}", means),
            "rates": partial(self._curve_plot, f"Error rates of {x}", rates),
        } | super()._plots()

    def _curve_plot(self, title: str, lines: dict[str, str]) -> "Figure":
        from mismeasure.methods.regression.instrument.kernel import plots

        curves = {name: self._along(axis) for axis, name in enumerate(self._axes)}
        levels = {"average": self.estimates.values[0], "naive": self.approaches[0].estimate}
        stratum = self.surface.layout.stratum_name
        return plots.curves(curves, stratum, title, lines, levels if "effect" in lines else {})

    def _content(self) -> dict[str, Any]:
        return super()._content() | {
            "bandwidth": self.bandwidth,
            "trim": self.trim,
            "by_bandwidth": self.by_bandwidth(),
            "curve": self._along(0, count=21).to_dict("records"),
        }


def fit_kernel(data: InstrumentFrame) -> KernelFit:
    window, rows = Window.of(data), data.rows
    if not window.layout.continuous:
        raise InputError("The kernel needs a continuous covariate; without one use 'moments'.")
    smooths = [window.smoother.smooth(k * window.bandwidth, rows.weights) for k in WIDTHS.values()]
    smooth = smooths[1]
    findings = local_findings(window, smooth)
    effects, averages = [], []
    for each in smooths:
        effect, plug_in, influence = _average(window, each, rows)
        effects.append(rows.estimate(data.regressor, effect, influence))
        averages.append((effect, effects[-1].errors[0], plug_in))
    raw, errors = smooth.everywhere(smooth.form.values), smooth.everywhere(smooth.form.errors)
    form = "kernel" if rows.sampling.is_independent else "parametric"
    tests = kernel_tests(window, smooth, window.trim.mean(axis=1))
    if form == "parametric":
        errors = _resampled_errors(window, raw, BAND_RESAMPLES, data.settings.seed)
        tests = in_form(data, form, "linear")
    surface = Surface(
        window.layout,
        window.smoother.grid,
        smooth.everywhere(nonnegative_rates(smooth.form)),
        raw,
        errors,
        smooth.everywhere(smooth.cells.first_stage),
        smooth.everywhere(is_admissible(smooth.form.values, smooth.cells, rows.is_binary)),
    )
    return KernelFit._of(
        data,
        effects[1],
        findings,
        method="kernel",
        resampler=partial(_resampled_average, window),
        tests=tests,
        test_form=form,
        surface=surface,
        bandwidths=window.bandwidth,
        ranges=window.trim,
        averages=np.array(averages),
    )


def _average(window: Window, smooth: Smooth, rows: InstrumentRows) -> tuple[float, float, Floats]:
    """The mean of the effect plus its influence φ, that of the effect alone, and rows' influence.

    Adding φ takes out the smoothing bias to first order. Near an effect of 0 the square root has
    no such linear approximation, and φ would add only noise, so there it counts in the error alone.
    """
    effects, influence = window.smoother.at_rows(smooth, EFFECT)
    is_used = window.inside & ~np.isnan(effects)
    weights = rows.weights * is_used
    if not (total := weights.sum()):
        return np.nan, np.nan, np.full(len(weights), np.nan)
    effects, influence = np.where(is_used, effects, 0), np.where(is_used, influence, 0)
    is_clear = np.abs(smooth.form.values[:, EFFECT]) > CLEAR * smooth.form.errors[:, EFFECT]
    if not is_clear.all():
        weights = weights * window.smoother.interpolate(np.nan_to_num(smooth.everywhere(is_clear)))
    plug_in, correction = rows.weights @ effects / total, weights @ influence / total
    influence += effects - plug_in * is_used
    return plug_in + correction, plug_in, influence / total


def _resampled_average(window: Window, rows: InstrumentRows) -> Floats:
    smooth = window.smoother.smooth(window.bandwidth, rows.weights)
    return np.array(_average(window, smooth, rows)[:1])


def _resampled_departure(window: Window, fitted: Floats, rows: InstrumentRows) -> Floats:
    """How far a resample's surface lies from the fitted one; in single precision, for memory."""
    smooth = window.smoother.smooth(window.bandwidth, rows.weights)
    return (smooth.everywhere(smooth.form.values) - fitted).astype(np.float32)


def _resampled_errors(window: Window, fitted: Floats, resamples: int, seed: int) -> Floats:
    departure = partial(_resampled_departure, window, fitted)
    draws = resampled(departure, window.smoother.rows, resamples, seed)
    errors = [np.ma.masked_invalid(each).std(axis=1, ddof=1).filled(np.nan) for each in draws.T]
    return np.array(errors, np.float64).T
