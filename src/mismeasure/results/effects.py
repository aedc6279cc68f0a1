"""Average marginal effects on the category probabilities, with errors by the delta method."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError
from mismeasure.data.frame import ModelFrame
from mismeasure.inference.estimates import Estimates, unnamed
from mismeasure.inference.intervals import wald_interval
from mismeasure.results.grid import Covariates

SLOPE_STEP = 1e-4  # in standard deviations of the covariate


def marginal_effects(
    frame: ModelFrame,
    estimates: Estimates,
    average: Callable[[ModelFrame, Floats], Floats],
    categories: Sequence[str],
    level: float,
) -> pd.DataFrame:
    """`average(rows, shares)` gives each category's mean, followed by its gradient."""
    covariates = Covariates.of(frame)

    def at(name: str, values: Any) -> Floats:
        rows = ModelFrame.of_new_rows(frame.designs, covariates.setting(name, values), "raise")
        return average(rows, covariates.shares)

    def changes(name: str) -> Iterator[tuple[str, Floats]]:
        if values := covariates.values(name):
            reference = at(name, values[0])
            for value in values[1:]:
                yield f"{value} - {values[0]}", at(name, value) - reference
        else:
            column = covariates.table[name].to_numpy()
            step = SLOPE_STEP * (column.std() or 1)
            # A covariate that is never negative may be under a logarithm or a root.
            lower = (column - step).clip(column.min() if column.min() >= 0 else -np.inf)
            yield "slope", (at(name, lower + 2 * step) - at(name, lower)) / (2 * step)

    found = {(name, change): by for name in covariates.in_terms for change, by in changes(name)}
    if not found:
        raise InputError("This model has no covariates, and so no marginal effects.")
    stacked = np.vstack(list(found.values()))
    effects = estimates.mapped(unnamed(len(stacked)), stacked[:, 0], stacked[:, 1:])
    errors = np.where(effects.errors > 0, effects.errors, np.nan)
    lower, upper = wald_interval(effects.values, errors, level, effects.df)
    labels = [(*key, category) for key in found for category in categories]
    index = pd.MultiIndex.from_tuples(labels, names=["variable", "change", "category"])
    columns = {"estimate": effects.values, "std_error": errors, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index)
