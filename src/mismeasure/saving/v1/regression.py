"""Version 1 of the regressions with rates or checked rows."""

from mismeasure.saving.v1.common import (
    Record,
    effects_of,
    gather_estimates,
    keep_profiles,
    parameter,
    rate,
)


def likelihood(fit: Record) -> None:
    names, extras = fit["names"], fit["saved_extras"]
    score(fit)
    fit["estimates"]["values"] = fit.pop("end")
    fit["tests"] = dict(zip(("no_error", "differential"), extras["tests"], strict=True))
    fit["is_local"] = fit["identification"]["supremum"] > fit["loglik"] + 1e-6
    if extras["other_link"]:
        fit["rates_by_link"] = {
            "probit" if fit["family"] == "logit" else "logit": extras["other_link"]
        }
    keep_profiles(fit, {name: extras["limits"][:, names.index(name)] for name in fit["profiled"]})


def score(fit: Record) -> None:
    """The two-phase fits had the same keys, and some more that have not changed."""
    model, extras = fit.pop("model"), fit.pop("saved_extras")
    designs = {"location": model["design"], "truth": model["truth_design"]}
    designs["rates"] = model["rate_design"] if model["rate_design"]["names"] else None
    parameters = effects_of(model["design"])
    for name in fit["names"][len(parameters) :]:
        role = "quantity" if name == "log_sigma" else "auxiliary"
        parameters.append(rate(name) if name.startswith("false_") else parameter(name, role))
    gather_estimates(
        fit,
        parameters,
        df=fit.pop("degrees"),
        source=fit.pop("errors_from"),
        is_sandwich=fit.pop("is_robust"),
    )
    fit |= {key: model[key] for key in ("error", "family", "labels", "outcome_labels")}
    fit["formula"], fit["beside"] = model["design"]["formula"], extras["beside"]
    fit["designs"] = {name: design for name, design in designs.items() if design}
    fit["tests"] = {"differential": extras["tests"][0]} if extras["tests"] else {}
