"""The random effects as people report them: variances, intraclass correlations and modes."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from mismeasure.data.arrays import Floats
from mismeasure.inference.covariance import central_differences
from mismeasure.inference.intervals import wald_interval
from mismeasure.methods.ordinal.coordinates import effect_covariance, term_spans
from mismeasure.methods.ordinal.model import Model

# Of the latent variable given the effects. Cauchy's distribution has none.
LINK_VARIANCE = {
    "logit": np.pi**2 / 3,
    "probit": 1.0,
    "cloglog": np.pi**2 / 6,
    "loglog": np.pi**2 / 6,
}


def variance_components(
    model: Model, values: Floats, covariance: Floats, level: float
) -> pd.DataFrame:
    """For each grouping, on the latent scale. A random slope counts at its mean over the rows."""
    terms = {term.name: term for term in model.random}
    encloses = np.array([[name in term.within for name in terms] for term in terms.values()], float)
    residual = LINK_VARIANCE.get(model.link, np.nan)

    def variances(values: Floats) -> Floats:
        matrix = effect_covariance(model.spreads(values), model.widths)
        totals = dict.fromkeys(terms, 0.0)
        for term, (effects, _) in zip(model.random, term_spans(model.widths), strict=True):
            totals[term.name] += float(np.sum(matrix[effects, effects] * term.moments))
        return np.array(list(totals.values()))

    def correlations(values: Floats) -> Floats:
        variance = variances(values)
        return np.asarray(encloses @ variance / (variance.sum() + residual))

    variance, icc = variances(values), correlations(values)
    clusters = np.array([len(term.labels) for term in terms.values()])
    jacobian = central_differences(correlations, values, 1e-6 * np.abs(values) + 1e-12)
    error = np.sqrt(np.abs((jacobian @ np.nan_to_num(covariance) * jacobian).sum(axis=1)))
    inside = np.where(error > 0, icc, np.nan)
    limits = wald_interval(logit(inside), error / (inside * (1 - inside)), level, clusters - 1.0)
    table = {
        "clusters": clusters,
        "variance": variance,
        "share": variance / (variance.sum() + residual),
        "icc": icc,
        "lower": expit(limits[0]),
        "upper": expit(limits[1]),
    }
    return pd.DataFrame(table, pd.Index(list(terms), name="group"))


def conditional_modes(model: Model) -> pd.DataFrame:
    """One row for each effect of each cluster."""
    return pd.concat(
        (
            pd.DataFrame(
                {
                    "group": term.name,
                    "cluster": term.labels,
                    "effect": effect,
                    "estimate": term.modes[:, at],
                    "std_error": np.sqrt(term.variances[:, at].clip(0)),
                }
            )
            for term in model.random
            for at, effect in enumerate(term.effects.names)
        ),
        ignore_index=True,
    )
