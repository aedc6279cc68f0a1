"""Values from R and Python packages, closed forms and separately written programs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import mismeasure as mm
from tests import reference

FAMILY = "misclassification"
RATES = {"fp": "false_positive", "fn": "false_negative", "rate": "false_positive"}
ESTIMATED = {
    "none": {"false_positive": 0, "false_negative": 0},
    "fp": {"false_negative": 0},
    "fn": {"false_positive": 0},
    "equal": {"equal": True},
    "both": {},
}


def of_kind(*kinds):
    return reference.cases(FAMILY, lambda case: case["model"]["kind"] in kinds)


def fit_case(case, **options):
    model = case["model"]
    known = dict(ESTIMATED[model.get("estimate_rates", "both")])
    known |= {RATES[name]: rate for name, rate in model.get("fixed", {}).items()}
    if counts := model.get("validation_counts"):
        known["false_positive"] = (counts["false_positives"], counts["truly_negative"])
        known["false_negative"] = (counts["false_negatives"], counts["truly_positive"])
    if model.get("probability", "estimated") != "estimated":
        known["probability"] = model["probability"]
    column = model.get("misclassified") or model["formula"].split()[0]
    rates = model.get("rate_model", "~ 1")
    error = mm.Misclassified(column, truth=model.get("truth"), rates=rates, **known)
    data, family = reference.frame(FAMILY, case["data"]), model.get("family") or model["link"]
    return mm.regress(model["formula"], data, family, error=error, **options)


def ours(fit, name):
    """An estimate and its error, on the scale that the reference uses."""
    if name.startswith("logit_"):
        short, term = name.removeprefix("logit_").split(":")
        if (rate := RATES[short]) in fit.names:
            value = fit.params[rate]
            return logit(value), fit.std_errors[rate] / (value * (1 - value))
        name = f"logit_{rate}:{term}"
    name = RATES.get(name, name)
    return fit.params[name], fit.std_errors[name]


def assert_errors(fit, expected, tolerance):
    found = {name: ours(fit, name)[1] for name in expected}
    assert found == pytest.approx(expected, rel=tolerance["se_rel"])


def assert_estimates(fit, values, tolerance):
    found = {name: ours(fit, name)[0] for name in values["estimate"]}
    assert found == pytest.approx(values["estimate"], abs=tolerance["estimate_abs"])


@pytest.mark.parametrize(
    "case",
    reference.cases(
        FAMILY,
        lambda c: c["model"]["kind"] in ("outcome", "regressor") and "estimate" in c["values"],
    ),
)
def test_likelihood(case):
    values, tolerance = case["values"], case["tolerance"]
    fit = fit_case(case, method="likelihood")
    assert fit.convergence.converged
    assert_estimates(fit, values, tolerance)
    assert fit.loglik == pytest.approx(values["loglik"], abs=tolerance["loglik_abs"])
    assert_errors(fit, values.get("se", {}), tolerance)
    variants = {
        "se_expected": {"covariance": "expected"},
        "se_robust": {"covariance": "robust"},
        "se_cluster": {"survey": mm.Survey(cluster=case["model"].get("cluster"))},
    }
    for key in variants.keys() & values.keys():
        assert_errors(fit_case(case, method="likelihood", **variants[key]), values[key], tolerance)
    for name, limits in values.get("profile_95", {}).items():
        found = fit.conf_int(terms=[RATES.get(name, name)]).to_numpy()[0]
        assert found == pytest.approx(limits, abs=tolerance["interval_abs"])
    if "at_boundary" in values:
        expected = [RATES[name] for name in values["at_boundary"]]
        expected += ["false_negative"] * (values["at_boundary"] == ["rate"])
        assert list(fit.at_boundary) == expected
    if expected := values.get("lr_no_error"):
        test = fit.no_error_test()
        assert test.statistic == pytest.approx(expected["statistic"], abs=1e-4)
        assert test.pvalue == pytest.approx(expected["p"], rel=tolerance["p_rel"])
    assert fit.identification.weak == values.get("weakly_identified", fit.identification.weak)


@pytest.mark.parametrize("case", of_kind("design"))
def test_design(case):
    model, values, tolerance = case["model"], case["values"], case["tolerance"]
    options = {
        "guess": "label",
        "tuning": "trace" if model["lambda"] == "tuned" else model["lambda"],
    }
    if model["probability"] == "estimated":
        options["strata"] = model["strata"] or []
    fit = fit_case(case, survey=model["cluster"] and mm.Survey(cluster=model["cluster"]), **options)
    assert_estimates(fit, values, tolerance)
    assert_errors(fit, values["se"], tolerance)
    assert fit.tuning == pytest.approx(values["lambda"], abs=1e-5)


@pytest.mark.parametrize("case", reference.cases(FAMILY, lambda c: "rank" in c["values"]))
def test_what_is_not_identified(case):
    fit, values = fit_case(case, method="likelihood"), case["values"]
    found = fit.identification
    assert (found.identified, found.parameters, found.rank) == (
        False,
        values["parameters"],
        values["rank"],
    )
    spelt = (
        n.replace("fp", RATES["fp"]).replace("fn", RATES["fn"]) for n in values["undetermined"]
    )
    assert fit.undetermined == tuple(spelt)
    assert fit.params[list(fit.undetermined)].isna().all()
    assert fit.loglik == pytest.approx(values["loglik"], abs=1e-5)
    for name, limits in values.get("identified_set", {}).items():
        assert found.identified_set[RATES.get(name, name)] == pytest.approx(
            tuple(map(float, limits))
        )


def test_the_determined_part_has_the_errors_of_a_fit_to_it_alone():
    case = reference.case(FAMILY, "nwtco_partly_identified")
    early = reference.frame(FAMILY, "nwtco.csv").query("late_stage == 0")
    error = mm.Misclassified("local", truth="central_early")
    part = mm.regress("local ~ 1", early, error=error, method="likelihood")
    whole = fit_case(case, method="likelihood")
    for name in case["values"]["estimate"]:
        assert ours(whole, name) == pytest.approx(ours(part, name), rel=1e-4)


def test_no_finite_maximum():
    case = reference.case(FAMILY, "step_limit")
    fit, values = fit_case(case), case["values"]
    found = fit.identification
    assert found.weak
    assert not found.finite_maximum
    assert found.supremum == pytest.approx(values["loglik_supremum"], abs=1e-3)
    assert fit.loglik == pytest.approx(values["loglik_local_maximum"], abs=1e-3)
    assert found.rate_error == pytest.approx(values["rate_se_at_plain_fit"]["fn"], rel=1e-3)
    assert {"no_finite_maximum", "weakly_identified"} <= {f.code for f in fit.findings}
    assert fit.conf_int().isna().all(axis=None)


@pytest.mark.parametrize("truth", ["central_sub", "central_cc"])
def test_the_default_recovers_the_central_reading_from_a_subcohort_or_a_case_cohort(truth):
    data = reference.frame(FAMILY, "nwtco.csv")
    error = mm.Misclassified("local", truth=truth)
    fit = mm.regress("relapse ~ local + late_stage + age", data, error=error)
    assert abs(fit.params["local"] - 1.809) < fit.std_errors["local"]
    assert fit.naive.loc["local", "estimate"] == pytest.approx(1.538, abs=1e-3)


@pytest.mark.parametrize("case", of_kind("prevalence"))
def test_prevalence(case):
    model, values = case["model"], dict(case["values"])
    if case["data"]:
        error = mm.Misclassified(model["misclassified"], truth=model["truth"])
        fit = mm.prevalence(reference.frame(FAMILY, case["data"]), error=error)
    else:
        known = {n: model.get(n) or model[f"{n}_counts"] for n in ("sensitivity", "specificity")}
        counts = [model["positive"], model["tested"] - model["positive"]]
        data = pd.DataFrame({"test": [1, 0], "n": counts})
        fit = mm.prevalence(data, error=mm.Misclassified("test", **known), counts="n")
    for key, expected in values.items():
        if key.endswith("_95"):
            found = fit.conf_int(method="profile" if key == "profile_95" else None).to_numpy()[0]
        else:
            found = fit.std_errors.iloc[0] if key == "se" else getattr(fit, key)
        assert found == pytest.approx(expected, abs=case["tolerance"]["abs"])


@pytest.mark.parametrize("case", of_kind("indices"))
def test_accuracy(case):
    model = case["model"]
    data = reference.frame(FAMILY, case["data"])
    table = mm.accuracy(data, label=model["misclassified"], truth=model["truth"]).tidy()
    found = table.loc[list(case["values"]), ["estimate", "lower", "upper"]]
    np.testing.assert_allclose(found, list(case["values"].values()), rtol=case["tolerance"]["rel"])


@pytest.mark.parametrize("case", reference.cases("counts"))
def test_counts(case):
    row = reference.frame("counts", case["data"]).set_index("row").loc[case["model"]["row"]]
    validation = [[row.n11, row.n12], [row.n21, row.n22]]
    fit = mm.count_rates(validation=validation, main=[row.m1, row.m2], exposure=(row.A0, row.A))
    for key, expected in case["values"].items():
        what, _, name = key.rpartition("_")
        name = name.replace("lambda", "rate_").replace("theta", "error_")
        if what in ("", "se"):
            found = (fit.std_errors if what else fit.params)[name]
        else:
            found = fit.conf_int(method=what).loc[name].to_numpy()
        assert found == pytest.approx(expected, abs=case["tolerance"])
