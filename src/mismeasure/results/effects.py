"""Average marginal effects on the category probabilities, with errors by the delta method."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.intervals import wald_interval
from mismeasure.methods.ordinal.fitting import Solution
from mismeasure.models.mixed.coordinates import effect_covariance
from mismeasure.models.mixed.model import Model, Role
from mismeasure.models.mixed.prediction import curves
from mismeasure.results.grid import Covariates

SLOPE_STEP = 1e-4  # in standard deviations of the covariate


def marginal_effects(
    solution: Solution, degrees: Floats, effects: str, level: float
) -> pd.DataFrame:
    model, fitted = solution.model, solution.estimate
    covariates = Covariates.of(solution.request, model.parts)
    covariance = np.nan_to_num(fitted.covariance)

    def average(name: str, values: Any) -> Floats:
        dataset = covariates.setting(name, values)
        return _average(model, fitted.values, dataset, covariates.shares, effects == "marginal")

    def changes(name: str) -> Iterator[tuple[str, Floats]]:
        if values := covariates.values(name):
            reference = average(name, values[0])
            for value in values[1:]:
                yield f"{value} - {values[0]}", average(name, value) - reference
        else:
            column = covariates.frame[name].to_numpy()
            step = SLOPE_STEP * (column.std() or 1)
            # A covariate that is never negative may be under a logarithm or a root.
            lower = (column - step).clip(column.min() if column.min() >= 0 else -np.inf)
            yield "slope", (average(name, lower + 2 * step) - average(name, lower)) / (2 * step)

    found = {(name, change): by for name in covariates.in_terms for change, by in changes(name)}
    if not found:
        raise InputError("This model has no covariates, and so no marginal effects.")
    stacked = np.vstack(list(found.values()))
    estimates, gradients = stacked[:, 0], stacked[:, 1:]
    variances = (gradients @ covariance * gradients).sum(axis=1)
    errors = np.sqrt(np.where(variances > 0, variances, np.nan))
    # An effect has the degrees of freedom of the parameter that it rests on most.
    leading = (gradients**2 * covariance.diagonal()).argmax(axis=1)
    lower, upper = wald_interval(estimates, errors, level, degrees[leading])
    labels = [(*key, category) for key in found for category in model.levels]
    index = pd.MultiIndex.from_tuples(labels, names=["variable", "change", "category"])
    return pd.DataFrame(
        {"estimate": estimates, "std_error": errors, "lower": lower, "upper": upper}, index
    )


def _average(
    model: Model, values: Floats, dataset: Dataset, shares: Floats, marginal: bool
) -> Floats:
    """Each category's mean probability, followed by its gradient: (K, 1 + parameters)."""
    columns = model.columns(dataset)
    codes = [np.full(len(shares), -1)] * len(model.random) if marginal else None
    below, _, f, f1, a, variance = curves(model, values, columns, codes)
    cuts, _, precision = columns.predictors(values)
    by_spread = central_differences(
        lambda spreads: effect_covariance(spreads, model.widths).ravel(),
        np.r_[values[model.is_spread], 0],
    )[:, :-1]
    cumulative = np.zeros((len(model.levels) + 1, 1 + len(values)))
    cumulative[1:, 0] = [*shares @ below, 1]
    z = columns.random * precision
    for k, row in enumerate(cumulative[1:-1, 1:]):
        by_a = shares * f[:, k]
        by_cut = np.zeros(cuts.shape)
        by_cut[:, k] = by_a * precision if len(cuts) > 1 else by_a @ precision
        # By Stein's lemma, the mean of F changes with the variance by half the mean of f′.
        by_variance = marginal * shares * f1[:, k] / 2
        by_log_scale = -by_a * a[:, k] - 2 * by_variance * variance
        fixed = columns.gradient(by_cut, -by_a * precision, by_log_scale)
        row[model.roles != Role.RATE] = np.r_[fixed, ((z * by_variance) @ z.T).ravel() @ by_spread]
    return np.diff(cumulative, axis=0)
