"""The random effects as people report them: variances, intraclass correlations and modes."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from mismeasure.data.arrays import Floats
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.estimates import Estimates, Role, unnamed
from mismeasure.inference.intervals import propagated_interval, wald_interval
from mismeasure.models.mixed.coordinates import effect_covariance, term_spans
from mismeasure.models.mixed.model import CumulativeModel

# Of the latent variable given the effects. Cauchy's distribution has none.
LINK_VARIANCE = {
    "logit": np.pi**2 / 3,
    "probit": 1.0,
    "cloglog": np.pi**2 / 6,
    "loglog": np.pi**2 / 6,
}


def variance_components(
    model: CumulativeModel, estimates: Estimates, limits: Floats, level: float
) -> pd.DataFrame:
    """For each grouping, on the latent scale. A random slope counts at its mean over the rows.

    `limits` are those of the standard deviations and correlations.
    """
    terms = {term.name: term for term in model.random}
    encloses = np.array([[name in term.within for name in terms] for term in terms.values()], float)
    residual = LINK_VARIANCE.get(model.link, np.nan)

    def variances(spreads: Floats) -> Floats:
        matrix, totals = effect_covariance(spreads, model.widths), dict.fromkeys(terms, 0.0)
        for term, (effects, _) in zip(model.random, term_spans(model.widths), strict=True):
            totals[term.name] += float(np.sum(matrix[effects, effects] * term.moments))
        return np.array(list(totals.values()))

    def correlations(spreads: Floats) -> Floats:
        variance = variances(spreads)
        return np.asarray(encloses @ variance / (variance.sum() + residual))

    own = estimates.has_role(Role.DEVIATION, Role.CORRELATION)
    spreads = estimates.values[own]
    clusters = np.array([term.n_clusters for term in terms.values()])
    variance, icc = variances(spreads), correlations(spreads)
    if max(model.widths) == 1 and np.isfinite(limits).all():
        lower, upper = propagated_interval(correlations, spreads, *limits)
    else:  # the estimates of one term are far from independent
        jacobian = central_differences(correlations, spreads, 1e-6 * np.abs(spreads) + 1e-12)
        error = estimates.mapped(unnamed(len(icc)), icc, jacobian @ np.eye(len(own))[own]).errors
        inside = np.where(error > 0, icc, np.nan)
        error /= inside * (1 - inside)
        lower, upper = expit(wald_interval(logit(inside), error, level))
    shares = variance / (variance.sum() + residual)
    table = {"clusters": clusters, "variance": variance, "share": shares}
    table |= {"icc": icc, "lower": lower.clip(0), "upper": upper.clip(max=1)}
    return pd.DataFrame(table, pd.Index(list(terms), name="group"))


def conditional_modes(model: CumulativeModel) -> pd.DataFrame:
    """One row for each effect of each cluster."""
    tables = []
    for term in model.random:
        errors = np.sqrt(term.variances.clip(0))
        for at, effect in enumerate(term.effects):
            place = {"group": term.name, "cluster": term.labels, "effect": effect}
            found = {"estimate": term.modes[:, at], "std_error": errors[:, at]}
            tables.append(pd.DataFrame({**place, **found}))
    return pd.concat(tables, ignore_index=True)
