"""Version 1 of the fits with an instrument, and of bounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mismeasure.saving.v1.common import Record, effects_of, gather_estimates, parameter, rate

# From so many clusters on, intervals were normal.
MANY_CLUSTERS = 1_000


def shared(fit: Record, terms: Mapping[str, Any] | None = None) -> float:
    """Change the keys that all these fits had, and give the df of their intervals."""
    n_clusters, found = fit.pop("n_clusters"), fit.pop("diagnostics")
    df = n_clusters - 1.0 if 0 < n_clusters < MANY_CLUSTERS else np.inf
    parameters = [
        rate(name)
        if name in ("false_positive", "false_negative")
        else parameter(name, "effect", term=(terms or {}).get(name))
        for name in fit["names"]
    ]
    gather_estimates(fit, parameters, df=np.full(len(parameters), df))
    fit["test_form"], fit["tests"] = found.pop("form"), found.pop("misclassification") | found
    fit.setdefault("designs", {})
    # The cells' covariance allowed for clusters, so no design effect is left.
    for correction in fit.get("corrections", [fit["correction"]] if "correction" in fit else []):
        correction |= {"design_effects": np.ones(5), "df": np.full(5, df)}
    return df


def bounds(fit: Record) -> None:
    fit["moment_df"] = shared(fit)


def constant(fit: Record) -> None:
    fit["designs"] = {"covariates": fit.pop("design")}
    shared(fit, _terms(fit))


def choice(fit: Record) -> None:
    fit["designs"] = fit.pop("index")
    fit["effect_df"] = shared(fit, _terms(fit))


def _terms(fit: Record) -> dict[str, Any]:
    return {own["name"]: own["term"] for own in effects_of(fit["designs"]["covariates"])}
