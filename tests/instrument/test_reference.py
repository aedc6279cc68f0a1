"""Values from exact populations, from mbereg and from a separate implementation."""

import numpy as np
import pytest

import mismeasure as mm
from tests import reference

NAMES = {
    "effect": "effect",
    "g0": "mean_0",
    "g1": "mean_1",
    "eta0": "false_positive",
    "eta1": "false_negative",
}
# Rows are binned, and the reference has exact sums.
BINNED = 1e-3


def cases(keep):
    return reference.cases("regressor", lambda case: keep(case["model"]))


def fit_of(case, **options):
    model = case["model"]
    terms = [model["x"], *model.get("z", []), *model.get("strata", [])]
    names = ["bandwidth", "trim", "centre", "rate_degree", "prevalence_degree"]
    return mm.regress(
        f"{model['y']} ~ {' + '.join(terms)}",
        reference.frame("regressor", case["data"]),
        error=mm.Misclassified(model["x"], instrument=model.get("v")),
        counts=model.get("weights"),
        family=model.get("link"),
        **{name: model[name] for name in names if name in model},
        **options,
    )


def check(case, found, tolerance=None, without=()):
    for name, expected in case["values"].items():
        if name not in without:
            close = pytest.approx(expected, abs=tolerance or case["tolerance"])
            assert np.asarray(found[name]).tolist() == close, name


def quantities(estimates, regressor):
    return {
        "effect": estimates[regressor],
        "g0": estimates["Intercept"],
        "g1": estimates["Intercept"] + estimates[regressor],
        "eta0": estimates["false_positive"],
        "eta1": estimates["false_negative"],
        "gamma": estimates.iloc[2:-2],
    }


@pytest.mark.parametrize(
    "case", cases(lambda m: m["method"] in ("moments", "linear") and "strata" not in m)
)
def test_closed_form(case):
    fit, x = fit_of(case, method=case["model"]["method"]), case["model"]["x"]
    errors = quantities(fit.raw["std_error"], x)
    errors["g1"] = np.sqrt(fit.raw_covariance[:2, :2].sum())
    others = fit.comparison()["estimate"]
    found = quantities(fit.raw["estimate"], x) | {f"se_{k}": v for k, v in errors.items()}
    found |= {
        "naive": others["naive"],
        "wald": others["instrumental variable"],
        "prevalence": fit.prevalence,
        "first_stage_F": fit.first_stage_f,
        "chi2_eta0": fit.misclassification_test(rate="false_positive").statistic,
        "chi2_eta1": fit.misclassification_test(rate="false_negative").statistic,
        "chi2_no_effect": fit.no_effect_test().statistic,
        "J": fit.overidentification_test().statistic,
        "J_df": fit.overidentification_test().df,
        "discriminant": fit.discriminant,
        "admissible": fit.admissible,
    }
    check(case, found)
    if fit.admissible:
        assert fit.params.to_numpy() == pytest.approx(fit.raw["estimate"].to_numpy(), abs=1e-10)


@pytest.mark.parametrize("case", cases(lambda m: m["method"] == "constrained"))
def test_constrained_fit_leads(case):
    fit, x = fit_of(case), case["model"]["x"]
    extra = {"Q_min": fit.distance, "profile_interval": fit.conf_int().loc[x]}
    check(case, quantities(fit.params, x) | extra)


@pytest.mark.parametrize("case", cases(lambda m: "strata" in m))
def test_strata(case):
    fit = fit_of(case, method="moments")
    table = fit.strata()
    found = {theirs: table[ours] for theirs, ours in NAMES.items()}
    found |= {"z": table.index.astype(int), "average_effect": fit.params["x"]}
    check(case, found | {"J": [fit.overidentification_test().statistic] * 2})


@pytest.mark.parametrize("case", cases(lambda m: m["method"] == "kernel"))
def test_kernel(case):
    fit = fit_of(case, method="kernel")
    curve = fit.curve(case["model"]["at"], raw=True)
    found = {theirs: curve[ours] for theirs, ours in NAMES.items()}
    found |= {f"se_{theirs}": curve[f"{ours}_std_error"] for theirs, ours in NAMES.items()}
    found |= {
        "average_effect": fit.params["x"],
        "se_average_effect": fit.std_errors["x"],
        "average_effect_plugin": fit.by_bandwidth().loc["as fitted", "plug_in"],
    }
    check(case, found, None if case["source"] == "population truth" else BINNED)


@pytest.mark.parametrize("case", cases(lambda m: "link" in m))
def test_binary_choice(case):
    method = case["model"]["method"]
    fit = fit_of(case, method=method)
    names = {"Intercept": "intercept", "false_positive": "eta0", "false_negative": "eta1"}
    found = dict(fit.params.rename(names)) | dict(fit.std_errors.rename(names).add_prefix("se_"))
    check(case, found | {"loglik": fit.loglik}, BINNED if method == "minimum_distance" else None)


@pytest.mark.parametrize("case", cases(lambda m: m["method"] == "bounds"))
def test_bounds_without_an_instrument(case):
    caps = {f"max_{NAMES[rate]}": case["model"].get(f"max_{rate}") for rate in ("eta0", "eta1")}
    check(case, {"bounds": fit_of(case, method="bounds", **caps).bounds})


@pytest.mark.parametrize(
    "case", cases(lambda m: m["method"] == "endogenous" and "nondifferential" not in m)
)
def test_bounds_for_an_endogenous_regressor(case):
    found = {"bounds": fit_of(case, endogenous=True).bounds}
    found["exogenous_formula_effect"] = fit_of(case).raw["estimate"].iloc[1]
    # The point estimates are from higher moments, which we leave out.
    points = [prefix + name for prefix in ("", "se_") for name in NAMES]
    check(case, found, without=points)
