"""Version 1 of the editing fits."""

import numpy as np

from mismeasure.saving.v1.common import Record, gather_estimates, parameter

# The role and the scale of each parameter after the coefficients, by the start of its name.
_KINDS = {
    "cov": ("auxiliary", "identity"),
    "var": ("quantity", "log"),
    "inflation": ("quantity", "log"),
    "rate": ("rate", "logit"),
    "unit": ("rate", "logit"),
}


def contamination(fit: Record) -> None:
    model, names = fit["model"], fit["names"]
    model["transform"] = model.pop("recipe")
    n_coefficients = 0 if model["stratified"] else model["pooled"]["coef"].size
    parameters = [parameter(name, "effect") for name in names[:n_coefficients]]
    for name in names[n_coefficients:]:
        role, scale = _KINDS[name.partition("(")[0]]
        parameters.append(parameter(name, role, scale=scale))
    # By value and not by name, because a covariate too may be called "rate".
    gather_estimates(fit, parameters, undetermined=np.isnan(fit["estimates"]))
