"""Intervals from standard errors, each on a scale that suits its parameter."""

import numpy as np
from scipy.special import chdtri

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.estimates import Estimates, Role
from mismeasure.inference.intervals import critical_value, wald_interval, wilson_interval
from mismeasure.models.families.cumulative import CumulativeRows
from mismeasure.models.mixed.coordinates import term_spans
from mismeasure.models.mixed.model import CumulativeModel
from mismeasure.models.mixed.search import CumulativeOptimum

NEAR_ZERO = 0.4  # a standard deviation whose error is this share of it


@np.errstate(all="ignore")
def usual_limits(model: CumulativeModel, estimates: Estimates, level: float) -> Floats:
    """(2, parameters). Wald's limits, but for standard deviations and rates."""
    limits, values, errors = estimates.wald_limits(level), estimates.determined[0], estimates.errors
    own = estimates.has_role(Role.DEVIATION)
    clusters = np.repeat([term.n_clusters for term in model.random], model.widths)
    limits[:, own] = _deviation_limits(values[own], errors[own], clusters, estimates.df[own], level)
    # A rate is treated as a proportion of as many trials as would give its interval's width.
    own = estimates.has_role(Role.RATE)
    rates, margins = values[own], wald_interval(0, errors[own], level, estimates.df[own])[1]
    trials = rates * (1 - rates) * (critical_value(level) / margins) ** 2
    trials = np.where(errors[own] > 0, trials, model.error_model.trials)
    limits[:, own] = wilson_interval(rates * trials, trials, level)
    return limits


def _deviation_limits(
    values: Floats, errors: Floats, clusters: Ints, df: Floats, level: float
) -> Floats:
    """The limits that are exact in a balanced linear model, for any model.

    There the cluster means vary by V = σ² + noise, and J clusters give J V̂ / V ~ χ². So σ̂² has the
    standard error V √(2/J), from which V̂ follows. Maximum likelihood's bias is allowed for.
    """
    total = values * errors * np.sqrt(2 * clusters)
    quantiles = chdtri(df, np.array([[1 - level], [1 + level]]) / 2)
    lower, upper = np.sqrt((values**2 + total * (clusters / quantiles - 1)).clip(0))
    return np.array([np.minimum(lower, values), upper])


def needs_profile(model: CumulativeModel, fitted: CumulativeOptimum) -> Bools:
    """Where standard errors would mislead."""
    roles, is_bound = model.roles, fitted.on_bound & model.is_spread
    # Near 0, a standard deviation is hemmed in by the bounds of its correlations.
    is_hemmed = fitted.covariance.diagonal() > (NEAR_ZERO * fitted.values) ** 2
    is_hemmed &= roles == Role.DEVIATION
    is_hemmed[roles == Role.DEVIATION] &= np.repeat(model.widths, model.widths) > 1
    is_loose = model.error_model.is_unvalidated & (roles != Role.THRESHOLD)
    wanted = (is_bound | is_hemmed | is_loose) & ~fitted.undetermined
    return np.asarray(wanted & fitted.convergence.converged)


def degrees_of_freedom(model: CumulativeModel, rows: CumulativeRows) -> Floats:
    """For each parameter: the clusters that inform it, less what else they must fit.

    A column that a random effect can imitate within every cluster is informed by clusters alone.
    """
    columns = [np.ones(len(rows.weights)), *rows.designs.location.T]
    own, of_effects = np.full(len(columns), np.inf), []
    for grouping, (effects, _) in zip(rows.groupings, term_spans(model.widths), strict=True):
        for z in rows.designs.random[effects]:
            sizes = np.bincount(grouping.codes, z * z).clip(1e-300)
            explained = (np.bincount(grouping.codes, x * z) ** 2 @ (1 / sizes) for x in columns)
            between = np.fromiter(explained, float) > [(1 - 1e-11) * x @ x for x in columns]
            of_effects.append(max(rows.n_clusters(grouping) - between.sum(), 1))
            own[between] = own[between].clip(max=of_effects[-1])
    df = np.full(len(model.roles), np.inf)
    df[model.roles == Role.THRESHOLD], df[model.roles == Role.EFFECT] = own[0], own[1:]
    df[model.roles == Role.DEVIATION] = of_effects
    return df
