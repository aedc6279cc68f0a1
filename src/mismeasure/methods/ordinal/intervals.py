"""Intervals from standard errors, each on a scale that suits its parameter."""

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.intervals import wald_interval, wilson_interval
from mismeasure.methods.ordinal.model import Model, Role


@np.errstate(all="ignore")
def approximate_limits(
    model: Model, values: Floats, errors: Floats, degrees: Floats, level: float
) -> Floats:
    """(2, parameters): Wald's, for log standard deviations and Fisher's z; score limits for rates."""
    plain = wald_interval(values, errors, level, degrees)
    logged = np.exp(wald_interval(np.log(values), errors / values, level, degrees))
    fisher = np.tanh(wald_interval(np.arctanh(values), errors / (1 - values**2), level, degrees))
    roles = model.roles
    limits = np.select(
        [roles == Role.DEVIATION, roles == Role.CORRELATION], [logged, fisher], plain
    )
    # A rate is treated as a proportion of as many trials as would give its standard error.
    rates, errors = values[roles == Role.RATE], errors[roles == Role.RATE]
    trials = np.where(errors > 0, rates * (1 - rates) / errors**2, model.recording.trials)
    limits[:, roles == Role.RATE] = wilson_interval(rates * trials, trials, level)
    return limits
