"""Version 1 of the fits that are no regressions."""

import numpy as np

from mismeasure.saving.v1.common import Record, gather_estimates, parameter, rate

# The role and the scale of each parameter after the coefficients, by the start of its name.
_EDITING_ROLES = {
    "cov": ("auxiliary", "identity"),
    "var": ("quantity", "log"),
    "inflation": ("quantity", "log"),
    "rate": ("rate", "logit"),
    "unit": ("rate", "logit"),
}


def prevalence(fit: Record) -> None:
    del fit["cells"]["row_count"]
    gather_estimates(fit, [parameter(name, "quantity", bounds=[0.0, 1.0]) for name in fit["names"]])


def accuracy(fit: Record) -> None:
    rows = fit["cells"].pop("row_count")
    fit["is_complete"] = fit["cells"]["n_checked"] == rows["total"] - sum(rows["left_out"].values())
    bounds = {name: [0.0, np.inf] for name in ("lr_positive", "lr_negative", "odds_ratio")}
    bounds["youden"] = [-1.0, 1.0]
    gather_estimates(
        fit,
        [parameter(name, "quantity", bounds=bounds.get(name, [0.0, 1.0])) for name in fit["names"]],
    )


def counts(fit: Record) -> None:
    rates = [parameter(name, "quantity", bounds=[0.0, np.inf]) for name in fit["names"][:2]]
    gather_estimates(fit, [*rates, *map(rate, fit["names"][2:])])


def contamination(fit: Record) -> None:
    model, names = fit["model"], fit["names"]
    model["transform"] = model.pop("recipe")
    n_coefficients = 0 if model["stratified"] else model["pooled"]["coef"].size
    parameters = [parameter(name, "effect") for name in names[:n_coefficients]]
    for name in names[n_coefficients:]:
        role, scale = _EDITING_ROLES[name.partition("(")[0]]
        parameters.append(parameter(name, role, scale=scale))
    # By value and not by name, because a covariate too may be called "rate".
    gather_estimates(fit, parameters, undetermined=np.isnan(fit["estimates"]))


def comparisons(fit: Record) -> None:
    gather_estimates(fit, [parameter(name, "rate") for name in fit["names"]])
    fit["votes"] = fit.pop("ballot")


def discriminant(fit: Record) -> None:
    """Its keys are unchanged."""
