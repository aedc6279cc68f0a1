"""Values from SeleMix and from direct maximisation in R."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mismeasure as mm
from tests import reference


def cases(wanted):
    return pytest.mark.parametrize("case", reference.cases("editing", wanted))


def formula_of(model):
    return f"{' + '.join(model['y'])} ~ {' + '.join(model['x']) or 1}"


def fitted(case):
    model = case["model"]
    return mm.contamination(
        formula_of(model),
        reference.path("editing", case["data"]),
        model["family"],
        rate=model.get("w_fixed"),
        inflation=model.get("lambda_fixed"),
        incomplete=model.get("incomplete_rows", "use"),
        unit_errors=model.get("unit_factors"),
    )


def closeness(case):
    return {key: case["tolerance"][key] for key in ("rtol", "atol")}


def check_selection(table, remaining, expected, close):
    assert set(table.index[table["selected"]]) == set(expected["selected_rows"])
    assert_allclose(table["score"].nlargest(5), expected["top_scores"], **close)
    assert_allclose(remaining["total"], expected["totals"], **close)
    assert_allclose(remaining["after"], expected["residual_error"], **close)


@cases(lambda case: "n_used" in case["values"])
def test_fit_predictions_and_selection(case):
    fit, model, values, close = fitted(case), case["model"], case["values"], closeness(case)
    loglik_atol, se_rtol = case["tolerance"]["loglik_atol"], case["tolerance"]["se_rtol"]
    assert fit.convergence.converged
    assert (fit.nobs, fit.n_parameters) == (values["n_used"], values["n_parameters"])
    assert fit.n_outliers == values["n_outliers"]
    assert_allclose(fit.coef, values["B"], **close)
    assert_allclose(fit.sigma, values["sigma"], **close)
    assert_allclose([fit.rate, fit.inflation], [values["w"], values["lambda"]], **close)
    for name in {"loglik", "loglik_gaussian"} & set(values):
        assert getattr(fit, name) == pytest.approx(values[name], abs=loglik_atol)
    assert [fit.aic, fit.bic] == pytest.approx([values["aic"], values["bic"]], abs=2 * loglik_atol)
    assert_allclose(fit.coef_errors, values["se_B"], rtol=se_rtol)
    assert_allclose(fit.sigma_errors, values["se_sigma"], rtol=se_rtol)
    for name, key in [("rate", "se_w"), ("inflation", "se_lambda")]:
        assert_allclose(fit.std_errors.get(name, np.nan), values.get(key, np.nan), rtol=se_rtol)
    predicted = fit.predict().loc[values["rows"]]
    assert_allclose(predicted["p_error"], values["tau"], **close)
    assert_allclose(predicted[model["y"]], values["ypred"], **close)
    review = fit.review(
        model["threshold"], model.get("weights"), model.get("totals"), rule="expected"
    )
    assert review.rows.tolist() == values["selected_rows"]
    check_selection(review.table, review.remaining, values, close)


@cases(lambda case: "domain" in case["model"])
def test_domains(case):
    model = case["model"]
    review = fitted(case).review(model["threshold"], by=model["domain"], rule="expected")
    for domain, expected in case["values"]["by_domain"].items():
        table = review.table[review.table["domain"] == domain]
        check_selection(table, review.remaining.loc[domain], expected, closeness(case))


@cases(lambda case: "given" in case["model"])
def test_given_parameters(case):
    model, given = case["model"], case["model"]["given"]
    predicted = mm.ContaminationModel.given(
        formula_of(model),
        coef=given["B"],
        sigma=given["sigma"],
        rate=given["w"],
        inflation=given["lambda"],
        family=model["family"],
    ).predict(reference.frame("editing", case["data"]))
    assert_allclose(predicted["p_error"], case["values"]["tau"], **closeness(case))
    assert_allclose(predicted[model["y"]], case["values"]["ypred"], **closeness(case))
    assert predicted["pattern"].tolist()[1:6] == ["111", "011", "101", "001", "000"]


@cases(lambda case: "ypred" in case["model"])
def test_cancelling_errors(case):
    frame = reference.frame("editing", case["data"])
    review = mm.review(frame["y"], frame["ypred"], case["model"]["threshold"], frame["weight"])
    assert review.rows.tolist() == case["values"]["selected_rows"]
    check_selection(review.table, review.remaining, case["values"], closeness(case))


@cases(lambda case: "unit_factors" in case["model"])
def test_unit_errors(case):
    fit, values, close = fitted(case), case["values"], closeness(case)
    assert_allclose(fit.coef, values["B"], **close)
    assert_allclose(fit.sigma, values["sigma"], **close)
    assert_allclose([fit.rate, fit.inflation], [values["w"], values["lambda"]], **close)
    assert_allclose(fit.unit_shares, values["class_probabilities"], **close)
    assert fit.loglik == pytest.approx(values["loglik"], abs=case["tolerance"]["loglik_atol"])
    assert_allclose(fit.review().totals, values["totals"], **close)
    classes = fit.predict()["unit_error"].cat.codes
    assert np.bincount(classes).tolist() == values["class_counts"]
    assert (classes == reference.frame("editing", case["data"])["true_class"]).all()


@cases(lambda case: "bic_prefers" in case["values"])
def test_clean_data(case):
    fit, values, atol = fitted(case), case["values"], case["tolerance"]["loglik_atol"]
    assert fit.loglik_gaussian == pytest.approx(values["loglik_gaussian"], abs=atol)
    assert fit.bic_gaussian == pytest.approx(values["bic_gaussian"], abs=2 * atol)
    assert fit.bic_gaussian < fit.bic
    assert "gaussian_preferred" in [finding.code for finding in fit.findings]


@cases(lambda case: "status" in case["values"])
def test_exact_copies(case):
    fit = fitted(case)
    assert fit.convergence.status == case["values"]["status"]
    assert fit.n_exact_rows == case["values"]["n_exact_rows"]
