"""Every reference case, through the public interface."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from tests import reference

read = cache(lambda name: reference.frame("ordinal", name))


def cases(keep):
    return pytest.mark.parametrize("case", reference.cases("ordinal", lambda c: keep(c["model"])))


def fitted(case, data=None, **changes):
    model, data = case["model"] | changes, (read(case["data"]) if data is None else data).copy()
    for name in model.get("categorical", []):
        data[name] = data[name].astype("category")
    for name, first in model.get("reference", {}).items():
        data[name] = pd.Categorical(data[name], [first, *sorted(set(data[name]) - {first})])
    formula = model["formula"] + (f" + offset({model['offset']})" if "offset" in model else "")
    shared = ("link", "nominal", "scale", "trend", "trend_scores")
    options = {name: model[name] for name in shared if model.get(name)}
    if model.get("weights"):
        options |= {"counts": model["weights"], "repeats": "rows"}
    if model.get("cluster"):  # the plain sandwich, as a survey has it
        options["survey"] = mm.Survey(cluster=model["cluster"])
    if "true_response" in model:
        options["error"] = mm.Misclassified("y_obs", truth=model["true_response"], adjacent=True)
    elif "misclassification" in model:
        options["error"] = mm.Misclassified("y_obs", matrix=model["misclassification"])
    return mm.ordinal(formula, data, quadrature=model.get("quadrature_points", "auto"), **options)


def ours(name):
    return name.replace("[", "[T.")


def named(values, fit, thresholds, coefficients, suffix=""):
    cuts = list(fit.thresholds.index)
    found = dict(zip(cuts, values[thresholds], strict=True))
    found |= {ours(name): value for name, value in values[coefficients].items()}
    for name, effects in values.get(f"nominal{suffix}", {}).items():
        found |= {f"{cut}:{ours(name)}": value for cut, value in zip(cuts, effects, strict=True)}
    for part, label in [("scale", "log_scale"), ("trend", "trend")]:
        found |= {f"{label}({ours(n)})": v for n, v in values.get(part + suffix, {}).items()}
    return pd.Series(found | values.get("error_rate_se" if suffix else "error_rates", {}))


def near(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@cases(lambda model: "test" not in model and "family" not in model)
def test_fit(case):
    fit, values, tolerance = fitted(case, cluster=None), case["values"], case["tolerance"]
    assert fit.convergence.converged
    near(fit.loglik, values["loglik"], tolerance["loglik"])
    estimates = named(values, fit, "thresholds", "coefficients")
    near(fit.params[estimates.index], estimates, tolerance["estimates"])
    errors = named(values, fit, "threshold_se", "standard_errors", "_se")
    near(fit.std_errors[errors.index] / errors, 1, tolerance["standard_errors_relative"])
    for term in values.get("random", []):
        group = ":".join(reversed(term["group"].split(":")))
        names = [f"sd({group}, {effect})".replace(", (Intercept)", "") for effect in term["terms"]]
        near(fit.params[names], term["sd"], tolerance["random"])
        if "corr" in term:
            near(fit.params[f"cor({group}, Intercept, x)"], term["corr"], tolerance["random"])
    if "conditional_modes" in values:
        modes = fit.random_effects()
        near(modes["estimate"], values["conditional_modes"], tolerance["random"])
        near(modes["std_error"] ** 2, values["conditional_variances"], tolerance["random"])
    if predictions := values.get("predictions"):
        for effects, key in [("zero", "random_effect_zero"), ("marginal", "marginal")]:
            chances = fit.predict(pd.DataFrame([predictions["at"]]), effects).filter(like="p_")
            near(chances.iloc[0], predictions[key], tolerance["estimates"])
    if "cluster" in case["model"]:
        errors = named(values, fit, "robust_threshold_se", "robust_standard_errors")
        near(
            fitted(case).std_errors[errors.index] / errors, 1, tolerance["standard_errors_relative"]
        )


@cases(lambda model: model.get("family") == "stereotype")
def test_stereotype(case):
    fit = mm.stereotype(case["model"]["formula"], read(case["data"]))
    values, tolerance = case["values"], case["tolerance"]
    near(fit.loglik, values["loglik"], tolerance["loglik"])
    estimates = [
        *values["intercepts"][1:],
        *values["scores"][1:-1],
        *values["coefficients"].values(),
    ]
    errors = [*values["intercept_se"], *values["score_se"], *values["standard_errors"].values()]
    near(fit.params, estimates, tolerance["estimates"])
    near(fit.scores, values["scores"], tolerance["estimates"])
    near(fit.std_errors / errors, 1, tolerance["standard_errors_relative"])


@cases(lambda model: model.get("test") == "within-cluster groups")
@pytest.mark.parametrize("order", ["given", "shuffled", "by grade"])
def test_groups_within_clusters(case, order):
    data, values, tolerance = read(case["data"]), case["values"], case["tolerance"]
    orders = {
        "shuffled": data.sample(frac=1, random_state=0),
        "by grade": data.sort_values("grade"),
    }
    fit = fitted(case, orders.get(order, data))
    result = fit.goodness_of_fit(groups=case["model"]["groups"])
    assert result.table["rows"].tolist() == values["group_sizes"]
    assert result.df == values["df"]
    near(result.statistic, values["wald"], tolerance["statistic"])
    near(result.pvalue, values["p_value"], tolerance["p_value"])
    near(result.likelihood_ratio.statistic, values["likelihood_ratio"], tolerance["statistic"])
    near(
        fit.loglik + result.likelihood_ratio.statistic / 2,
        values["loglik_augmented"],
        tolerance["loglik"],
    )


@cases(lambda model: model.get("test") not in (None, "within-cluster groups"))
def test_single_level_tests(case):
    model, values, tolerance = case["model"], case["values"], case["tolerance"]["statistic"]
    result = fitted(case).goodness_of_fit(groups=model.get("groups", 10))
    source = result.proportional_odds if model["test"] == "brant" else result
    test = getattr(source, model["test"].replace("-", "_"))
    assert test.df == values["df"]
    near(test.statistic, values["statistic"], tolerance)
    near(test.pvalue, values["p_value"], case["tolerance"]["p_value"])
    if "deviance" in values:
        near(result.pulkstenis_robinson_deviance.statistic, values["deviance"], tolerance)
    if "group_sizes" in values:
        assert result.table["rows"].tolist() == values["group_sizes"]
    if "by_column" in values:
        columns = source.brant_columns.loc[list(map(ours, values["by_column"]))]
        near(columns["statistic"], list(values["by_column"].values()), tolerance)
        assert set(columns["df"]) == {values["df_by_column"]}


def test_proportional_odds_fails_for_gender_in_chem97():
    fit = mm.ordinal("grade ~ gender + age + (1 | lea)", read("chem97.csv"), quadrature=1)
    near(fit.proportional_odds_test().terms.loc["gender", "statistic"], 33.01, 0.005)
    near(mm.stepwise(fit).candidates["statistic"], [907.7, 88.5, 90.5], 0.15)
