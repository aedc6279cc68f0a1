"""The part of `mm.regress` for an instrument or bounds: choosing the method, and running it."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from mismeasure.data.arrays import Ints
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice, quoted
from mismeasure.data.knowledge import Misclassified
from mismeasure.methods.regression.instrument.covariates import MAX_STRATA, Layout
from mismeasure.methods.regression.instrument.fits.bounded import fit_bounds
from mismeasure.methods.regression.instrument.fits.constant import fit_linear, fit_moments
from mismeasure.methods.regression.instrument.fits.kernel import fit_kernel
from mismeasure.methods.regression.instrument.fits.strata import fit_strata
from mismeasure.methods.regression.instrument.frame import (
    TRY_BOUNDS,
    Problem,
    read_problem,
)
from mismeasure.methods.regression.instrument.kernel.window import fits_on_grid
from mismeasure.methods.regression.instrument.result import InstrumentFit
from mismeasure.methods.regression.instrument.rows import Sample
from mismeasure.methods.regression.instrument.settings import Settings
from mismeasure.results.result import require_rows

MEAN_METHODS = ("moments", "linear", "kernel", "bounds")
CHOICE_METHODS = ("sieve", "minimum_distance")
LINKS = ("logit", "probit")
# To assume no shape, each stratum needs this many rows at each value of the instrument, and four
# times as many for each continuous covariate.
ROWS_PER_CELL = 100


def regress_with_instrument(
    formula: str,
    data: Data,
    *,
    error: Misclassified,
    family: str | None = None,
    method: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    **options: Any,
) -> InstrumentFit:
    """Correct for a misclassified regressor by a second report or an instrument, or bound it."""
    settings = Settings.of(options)
    if method is None and (settings.endogenous or settings.second_report):
        method = "bounds"
    _check_method(method, family, error)
    is_choice = family in LINKS or method in CHOICE_METHODS
    problem = read_problem(formula, data, error, cluster, weights, settings, is_choice)
    method = method or _default_method(problem, family)
    settings.check_for(method)
    fit: InstrumentFit
    if method in CHOICE_METHODS:
        # Only these need the compiled links, which are slow to load.
        from mismeasure.methods.regression.instrument.fits.choice import fit_choice

        fit = fit_choice(problem, method, family or "logit")
    elif method == "moments":
        has_covariates = problem.design.formula.terms or problem.modifiers
        fit = fit_strata(problem) if has_covariates else fit_moments(problem)
    else:
        fit = {"linear": fit_linear, "kernel": fit_kernel, "bounds": fit_bounds}[method](problem)
    same = {"error": error, "family": family, "cluster": cluster, "weights": weights, **options}
    refit = partial(regress_with_instrument, data=problem.dataset, method=method, **same)
    fit = replace(fit, rows=replace(require_rows(fit.rows), refit=refit))
    return fit.bootstrap(settings.bootstrap, settings.seed) if settings.bootstrap else fit


def _check_method(method: str | None, family: str | None, error: Misclassified) -> None:
    if method is not None:
        check_choice("With an instrument, method", method, MEAN_METHODS + CHOICE_METHODS)
    if family is not None:
        families: tuple[str, ...] = ("linear",) if method in MEAN_METHODS else LINKS
        families += ("linear",) * (method is None)
        context = f"the method {quoted(method)}" if method else "an instrument"
        check_choice(f"With {context}, family", family, families)
    if error.instrument is None and method != "bounds":
        raise InputError(
            f"The method {quoted(method)} needs a second report or an instrument: name it with "
            f"Misclassified(..., instrument=...) or --instrument. {TRY_BOUNDS}"
        )


def _default_method(problem: Problem, family: str | None) -> str:
    """The method that assumes least among those that the rows can bear."""
    if family in LINKS:
        return "sieve"
    if not problem.design.formula.terms and not problem.modifiers:
        return "moments"
    (layout, _, strata), sample = Layout.learn(problem), problem.sample
    settings, shape_free = problem.settings, "kernel" if layout.continuous else "moments"
    if layout.continuous and (settings.bandwidth is not None or settings.trim is not None):
        return "kernel"
    is_possible = len(layout.strata) <= MAX_STRATA and fits_on_grid(layout, sample.n_values)
    is_ample = is_possible and _is_ample(layout, strata, sample)
    if sample.is_binary and family is None and (layout.continuous or not is_ample):
        return "sieve"
    return shape_free if is_ample or (is_possible and problem.modifiers) else "linear"


def _is_ample(layout: Layout, strata: Ints, sample: Sample) -> bool:
    shape = (len(layout.strata), *sample.counts.shape)
    cells = strata * sample.counts.size + sample.cell
    counts = np.bincount(cells, sample.weights, prod(shape)).reshape(shape)
    needed = ROWS_PER_CELL * 4 ** len(layout.continuous)
    return bool(counts.sum(axis=2).min() >= needed and counts.sum(axis=1).all())
