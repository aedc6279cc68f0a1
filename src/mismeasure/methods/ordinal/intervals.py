"""Intervals from standard errors, each on a scale that suits its parameter."""

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.intervals import wald_interval, wilson_interval
from mismeasure.methods.ordinal.coordinates import term_spans
from mismeasure.methods.ordinal.model import Model, Role
from mismeasure.methods.ordinal.sample import Sample


@np.errstate(all="ignore")
def approximate_limits(
    model: Model, values: Floats, errors: Floats, degrees: Floats, level: float
) -> Floats:
    """(2, parameters): Wald's, for log standard deviations and Fisher's z; score limits for rates."""
    plain = wald_interval(values, errors, level, degrees)
    logged = np.exp(wald_interval(np.log(values), errors / values, level))
    fisher = np.tanh(wald_interval(np.arctanh(values), errors / (1 - values**2), level))
    roles = model.roles
    limits = np.select(
        [roles == Role.DEVIATION, roles == Role.CORRELATION], [logged, fisher], plain
    )
    # A rate is treated as a proportion of as many trials as would give its standard error.
    rates, errors = values[roles == Role.RATE], errors[roles == Role.RATE]
    trials = np.where(errors > 0, rates * (1 - rates) / errors**2, model.recording.trials)
    limits[:, roles == Role.RATE] = wilson_interval(rates * trials, trials, level)
    return limits


def degrees_of_freedom(model: Model, sample: Sample) -> Floats:
    """For each parameter's t interval: the clusters that inform it, less what else they must fit.

    A column that a random effect can imitate within every cluster is informed by clusters alone.
    """
    if sample.clusters is not None:
        return np.full(len(model.roles), float(sample.clusters.max()))
    columns = [np.ones(len(sample.weights)), *sample.columns.location.T]
    own = np.full(len(columns), np.inf)
    for grouping, (effects, _) in zip(sample.groupings, term_spans(model.widths), strict=True):
        for z in sample.columns.random[effects]:
            sizes = np.bincount(grouping.codes, z * z).clip(1e-300)
            explained = (np.bincount(grouping.codes, x * z) ** 2 @ (1 / sizes) for x in columns)
            between = np.fromiter(explained, float) > [(1 - 1e-11) * x @ x for x in columns]
            own[between] = own[between].clip(max=max(grouping.count - between.sum(), 1))
    degrees = np.full(len(model.roles), np.inf)
    degrees[model.roles == Role.THRESHOLD], degrees[model.roles == Role.LOCATION] = own[0], own[1:]
    return degrees
