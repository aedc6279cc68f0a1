"""Intervals from standard errors, each on a scale that suits its parameter."""

import numpy as np
from scipy.special import chdtri

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.intervals import wald_interval, wilson_interval
from mismeasure.models.families.cumulative import Sample
from mismeasure.models.mixed.coordinates import term_spans
from mismeasure.models.mixed.model import Model, Role
from mismeasure.models.mixed.search import Estimate

NEAR_ZERO = 0.4  # a standard deviation whose error is this share of it


@np.errstate(all="ignore")
def approximate_limits(
    model: Model, values: Floats, errors: Floats, degrees: Floats, level: float
) -> Floats:
    """(2, parameters). Wald's limits, but for standard deviations, correlations and rates."""
    roles, limits = model.roles, np.array(wald_interval(values, errors, level, degrees))
    own = roles == Role.CORRELATION
    z, error = np.arctanh(values[own]), errors[own] / (1 - values[own] ** 2)
    limits[:, own] = np.tanh(wald_interval(z, error, level))
    own = roles == Role.DEVIATION
    clusters = np.repeat([len(term.labels) for term in model.random], model.widths)
    limits[:, own] = _deviation_limits(values[own], errors[own], clusters, degrees[own], level)
    # A rate is treated as a proportion of as many trials as would give its standard error.
    rates, errors = values[roles == Role.RATE], errors[roles == Role.RATE]
    trials = np.where(errors > 0, rates * (1 - rates) / errors**2, model.recording.trials)
    limits[:, roles == Role.RATE] = wilson_interval(rates * trials, trials, level)
    return limits


def _deviation_limits(
    values: Floats, errors: Floats, clusters: Ints, degrees: Floats, level: float
) -> Floats:
    """The limits that are exact in a balanced linear model, for any model.

    There the cluster means vary by V = σ² + noise, and J clusters give J V̂ / V ~ χ². So σ̂² has the
    standard error V √(2/J), from which V̂ follows. Maximum likelihood's bias is allowed for.
    """
    total = values * errors * np.sqrt(2 * clusters)
    quantiles = chdtri(degrees, np.array([[1 - level], [1 + level]]) / 2)
    lower, upper = np.sqrt((values**2 + total * (clusters / quantiles - 1)).clip(0))
    return np.array([np.minimum(lower, values), upper])


def needs_profile(model: Model, fitted: Estimate) -> Bools:
    """Where standard errors would mislead."""
    roles, is_bound = model.roles, fitted.on_bound & model.is_spread
    # Near 0, a standard deviation is hemmed in by the bounds of its correlations.
    is_hemmed = fitted.covariance.diagonal() > (NEAR_ZERO * fitted.values) ** 2
    is_hemmed &= roles == Role.DEVIATION
    is_hemmed[roles == Role.DEVIATION] &= np.repeat(model.widths, model.widths) > 1
    is_loose = model.recording.is_unvalidated & (roles != Role.THRESHOLD)
    wanted = (is_bound | is_hemmed | is_loose) & ~fitted.undetermined
    return np.asarray(wanted & fitted.convergence.converged)


def degrees_of_freedom(model: Model, sample: Sample) -> Floats:
    """For each parameter: the clusters that inform it, less what else they must fit.

    A column that a random effect can imitate within every cluster is informed by clusters alone.
    """
    if sample.clusters is not None:
        return np.full(len(model.roles), float(sample.clusters.max()))
    columns = [np.ones(len(sample.weights)), *sample.columns.location.T]
    own, of_effects = np.full(len(columns), np.inf), []
    for grouping, (effects, _) in zip(sample.groupings, term_spans(model.widths), strict=True):
        for z in sample.columns.random[effects]:
            sizes = np.bincount(grouping.codes, z * z).clip(1e-300)
            explained = (np.bincount(grouping.codes, x * z) ** 2 @ (1 / sizes) for x in columns)
            between = np.fromiter(explained, float) > [(1 - 1e-11) * x @ x for x in columns]
            of_effects.append(max(grouping.count - between.sum(), 1))
            own[between] = own[between].clip(max=of_effects[-1])
    degrees = np.full(len(model.roles), np.inf)
    degrees[model.roles == Role.THRESHOLD], degrees[model.roles == Role.LOCATION] = own[0], own[1:]
    degrees[model.roles == Role.DEVIATION] = of_effects
    return degrees
