"""The part of `mm.regress` for an instrument or bounds: choosing the method, and running it."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from mismeasure.data.arrays import Ints
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice, quoted
from mismeasure.data.formula.expressions import expression
from mismeasure.data.frame import ModelFrame
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.labels import refuse_stray_codes
from mismeasure.data.survey import SamplingOptions
from mismeasure.methods.regression.instrument.covariates import MAX_STRATA, Layout
from mismeasure.methods.regression.instrument.fits.bounded import fit_bounds
from mismeasure.methods.regression.instrument.fits.constant import fit_linear, fit_moments
from mismeasure.methods.regression.instrument.fits.kernel import fit_kernel
from mismeasure.methods.regression.instrument.fits.strata import fit_strata
from mismeasure.methods.regression.instrument.frame import (
    TRY_BOUNDS,
    InstrumentFrame,
    instrument_frame,
    read_frame,
)
from mismeasure.methods.regression.instrument.kernel.window import (
    OTHER_METHODS,
    fits_on_grid,
    obstacle_to_smoothing,
)
from mismeasure.methods.regression.instrument.result import InstrumentFit
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.methods.regression.instrument.settings import SMOOTHERS, InstrumentSettings

MEAN_METHODS = ("moments", "linear", "kernel", "bounds")
CHOICE_METHODS = ("sieve", "minimum_distance")
LINKS = ("logit", "probit")
# To assume no shape, each stratum needs this many rows at each value of the instrument, and four
# times as many for each continuous covariate.
ROWS_PER_CELL = 100


def regress_with_instrument(
    formula: str,
    data: Data,
    error: Misclassified,
    family: str | None,
    method: str | None,
    sampling: SamplingOptions,
    positive: object,
    given: dict[str, Any],
) -> InstrumentFit:
    """Correct for a misclassified regressor by a second report or an instrument, or bound it."""
    settings = InstrumentSettings.of(given)
    if method is None and (settings.endogenous or settings.second_report):
        method = "bounds"
    _check_method(method, family, error)
    frame = read_frame(formula, data, error, settings, sampling)
    response = expression(frame.formula.single_response())
    if family is None and response.is_column and frame.used.is_numeric(response.label):
        refuse_stray_codes(frame.used, response.label)
    return _fit(error, family, method, settings, positive, frame)


def _fit(
    error: Misclassified,
    family: str | None,
    method: str | None,
    settings: InstrumentSettings,
    positive: object,
    frame: ModelFrame,
) -> InstrumentFit:
    is_choice = family in LINKS or method in CHOICE_METHODS
    data = instrument_frame(frame, error, settings, is_choice, positive)
    method = method or _default_method(data, family)
    settings.check_for(method)
    if method in SMOOTHERS and (obstacle := obstacle_to_smoothing(frame.sampling)):
        raise InputError(f"The method {quoted(method)} {obstacle}{OTHER_METHODS}.")
    fit: InstrumentFit
    if method in CHOICE_METHODS:
        # Only these need the compiled links, which are slow to load.
        from mismeasure.methods.regression.instrument.fits.choice import fit_choice

        fit = fit_choice(data, method, family or "logit")
    elif method == "moments":
        fit = fit_strata(data) if data.design.formula.terms or data.modifiers else fit_moments(data)
    else:
        fit = {"linear": fit_linear, "kernel": fit_kernel, "bounds": fit_bounds}[method](data)
    fit = replace(fit, fitter=partial(_fit, error, family, method, settings, positive))
    return fit.bootstrap(settings.bootstrap, settings.seed) if settings.bootstrap else fit


def _check_method(method: str | None, family: str | None, error: Misclassified) -> None:
    if method is not None:
        check_choice("With an instrument, method", method, MEAN_METHODS + CHOICE_METHODS)
    if family is not None:
        families = ["linear"] if method in MEAN_METHODS else [*LINKS]
        if method is None:
            families.append("linear")
        context = f"the method {quoted(method)}" if method else "an instrument"
        check_choice(f"With {context}, family", family, families)
    if error.instrument is None and method != "bounds":
        raise InputError(
            f"The method {quoted(method)} needs a second report or an instrument: name it with "
            f"Misclassified(..., instrument=...) or --instrument. {TRY_BOUNDS}"
        )


def _default_method(data: InstrumentFrame, family: str | None) -> str:
    """The method that assumes least among those that the rows can bear."""
    if family in LINKS:
        return "sieve"
    if not data.design.formula.terms and not data.modifiers:
        return "moments"
    (layout, _, strata), rows = Layout.learn(data), data.rows
    settings, shape_free = data.settings, "kernel" if layout.continuous else "moments"
    if layout.continuous and (settings.bandwidth is not None or settings.trim is not None):
        return "kernel"
    is_possible = len(layout.strata) <= MAX_STRATA and fits_on_grid(layout, rows.n_values)
    if layout.continuous and not data.modifiers and obstacle_to_smoothing(rows.sampling):
        is_possible = False
    is_ample = is_possible and _is_ample(layout, strata, rows)
    if rows.is_binary and family is None and (layout.continuous or not is_ample):
        return "sieve"
    return shape_free if is_ample or (is_possible and data.modifiers) else "linear"


def _is_ample(layout: Layout, strata: Ints, rows: InstrumentRows) -> bool:
    shape = (len(layout.strata), *rows.counts.shape)
    cells = strata * rows.counts.size + rows.cell
    counts = np.bincount(cells, rows.weights, prod(shape)).reshape(shape)
    needed = ROWS_PER_CELL * 4 ** len(layout.continuous)
    return bool(counts.sum(axis=2).min() >= needed and counts.sum(axis=1).all())
