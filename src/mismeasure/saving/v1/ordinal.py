"""Version 1 of the cumulative and stereotype fits, whose `values` lacked aliased columns."""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from mismeasure.data.arrays import Ints
from mismeasure.saving.v1.common import (
    Record,
    effects_of,
    gather_estimates,
    keep_profiles,
    parameter,
    rate,
)


def cumulative(fit: Record) -> None:
    model, cluster = fit.pop("model"), fit.pop("cluster")
    parts = {name: model[name] for name in ("location", "nominal", "trend", "scale")}
    parts |= {f"random {at}": term["effects"] for at, term in enumerate(model["random"])}
    fit |= {key: model[key] for key in ("link", "levels", "trend_scores", "random")}
    fit["error_model"] = model["recording"]
    fit["error_model"]["cells"] = fit["error_model"].pop("chances")
    cuts = len(model["levels"]) - 1
    sizes = {name: len(part["kept"]) for name, part in parts.items()}
    roles = ["nominal"] * (cuts * sizes["nominal"])
    roles += ["trend"] * sizes["trend"] + ["scale"] * sizes["scale"]
    for term in model["random"]:
        term["effects"] = term["effects"]["design"]["names"]
        term["n_clusters"] = len(term["labels"])
        width = len(term["effects"])
        roles += ["deviation"] * width + ["correlation"] * (width * (width - 1) // 2)
    roles += ["rate"] * len(fit["error_model"]["names"])
    names, first = fit["names"], len(fit["names"]) - len(roles)
    effects = {own["name"]: own for own in effects_of(**model["location"])}
    parameters = [parameter(name, "threshold") for name in names[:cuts]]
    parameters += [effects[name] for name in names[cuts:first]]
    for name, role in zip(names[first:], roles, strict=True):
        scale = "atanh" if role == "correlation" else "identity"
        parameters.append(rate(name) if role == "rate" else parameter(name, role, scale=scale))
    own = _regression(fit, parameters, parts)
    estimates, df = fit["estimates"], fit.pop("degrees")
    estimates["covariance"][np.ix_(own, own)] = fit.pop("value_covariance")
    # The intervals of rates took no account of their df.
    estimates["df"][own] = np.where([parameters[at]["role"] == "rate" for at in own], np.inf, df)
    if cluster is not None:
        estimates |= {
            "source": f"sandwich over {df[0] + 1:,.0f} clusters of {cluster}",
            "is_sandwich": True,
        }
    limits = zip((names[at] for at in own), fit.pop("saved_limits").T, strict=True)
    keep_profiles(fit, dict(compress(limits, fit["profiled"])))


def stereotype(fit: Record) -> None:
    del fit["response"]
    names, cuts, location = fit["names"], len(fit["levels"]) - 1, fit.pop("location")
    effects = {own["name"]: own for own in effects_of(**location)}
    parameters = [parameter(name, "threshold") for name in names[:cuts]]
    parameters += [
        parameter(name, "score", bounds=[0.0, 1.0]) for name in names[cuts : 2 * cuts - 1]
    ]
    parameters += [effects[name] for name in names[2 * cuts - 1 :]]
    _regression(fit, parameters, {"location": location})


def _regression(fit: Record, parameters: list[Record], parts: Mapping[str, Record]) -> Ints:
    """Change the keys that both had, and give the positions of what is not aliased."""
    own = np.flatnonzero([p["role"] != "effect" or p["term"] is not None for p in parameters])
    values = np.zeros(len(parameters))
    values[own] = fit.pop("values")
    gather_estimates(fit, parameters, values=values)
    fit["designs"] = {name: part["design"] | {"kept": part["kept"]} for name, part in parts.items()}
    fit["formula"] = fit["designs"]["location"]["formula"]
    return own
