"""What every regression promises, whichever estimator makes it."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mismeasure as mm
from tests.regression.simulated import codes, simulate

DATA = simulate(900)
KNOWN = mm.Misclassified("w", false_positive=0.1, false_negative=0.15)
CHECKED = mm.Misclassified("w", truth="t")
MODELS = {
    "outcome": ("w ~ x + g", {"error": mm.Misclassified("w")}),
    "checked outcome": ("w ~ x + g", {"error": CHECKED}),
    "checked regressor": ("linear ~ w * x + g", {"error": CHECKED}),
    "varying rates": (
        "logit ~ w + x + g",
        {"error": mm.Misclassified("w", truth="t", rates="~ z"), "method": "likelihood"},
    ),
    "score": ("poisson ~ w + x + g", {"error": KNOWN, "family": "poisson", "method": "score"}),
}


@pytest.fixture(params=MODELS)
def fit_to(request):
    formula, options = MODELS[request.param]
    return lambda data, **more: mm.regress(formula, data, **options, **more)


def assert_same(first, second):
    np.testing.assert_allclose(first.params, second.params, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(first.std_errors, second.std_errors, rtol=1e-4)


def test_row_order_spelling_and_frame_library_do_not_matter(fit_to):
    words = {0: "no", 1: "yes"}
    other = DATA.sample(frac=1, random_state=0).assign(w=DATA.w.map(words), t=DATA.t.map(words))
    assert_same(fit_to(pl.from_pandas(other.rename(columns={"w": "W"}))), fit_to(DATA))


def test_units_do_not_matter(fit_to):
    fit = fit_to(DATA)
    moved = fit_to(DATA.assign(x=1e9 + 1e4 * DATA.x, z=1e-6 * DATA.z, linear=1e5 * DATA.linear))
    scale = 1e5 if fit.family == "linear" else 1
    assert moved.params["x"] * 1e4 / scale == pytest.approx(fit.params["x"], rel=1e-5)
    limits = moved.conf_int().loc["x"] * 1e4 / scale
    np.testing.assert_allclose(limits, fit.conf_int().loc["x"], rtol=1e-4)


def test_counts_are_repeated_rows(fit_to):
    counts = np.random.default_rng(0).integers(4, size=len(DATA))
    weighted = fit_to(DATA.assign(n=counts), counts="n")
    repeated = fit_to(DATA.loc[DATA.index.repeat(counts)])
    assert_same(weighted, repeated)
    assert weighted.nobs == repeated.nobs


def test_the_scale_of_sampling_weights_does_not_matter(fit_to):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(DATA))
    small, large = (fit_to(DATA.assign(n=k * weights), weights="n") for k in (1, 1000))
    assert_same(small, large)
    assert large.nobs == len(DATA)


def test_incomplete_rows_are_counted_and_kept_in_the_predictions(fit_to):
    data = DATA.assign(x=DATA.x.mask(DATA.index < 3), w=DATA.w.mask(DATA.index == 5))
    fit = fit_to(data.set_axis(data.index + 100))
    assert fit.row_count.left_out == {"missing w": 1, "missing x": 3}
    predicted = fit.predict()
    assert list(predicted.index[predicted.p_true.isna()]) == [100, 101, 102, 105]
    assert predicted.p_true.dropna().between(0, 1).all()
    assert list(fit.predict(DATA[["w", "x", "g"]].head(2)).prediction.notna()) == [True, True]


def test_a_loaded_fit_predicts_and_reads_as_the_original(fit_to, tmp_path):
    fit = fit_to(DATA)
    fit.save(tmp_path / "fit.json")
    loaded = mm.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.predict(DATA), fit.predict())
    assert str(loaded) == str(fit)
    assert json.dumps(loaded.to_dict()) == json.dumps(fit.to_dict(), allow_nan=False)
    with pytest.raises(mm.InputError, match="holds none of its data"):
        loaded.sensitivity()


def test_the_dot_takes_in_the_label_but_not_its_truth():
    fit = mm.regress("linear ~ .", DATA[["linear", "w", "x", "t"]], error=CHECKED)
    assert fit.names == ("Intercept", "w", "x")


@pytest.mark.parametrize("formula", ["w ~ x + z", "linear ~ w + x + z"])
@pytest.mark.parametrize("error", [KNOWN, CHECKED])
def test_stepwise_keeps_what_matters(formula, error):
    chosen = mm.stepwise(mm.regress(formula, DATA, error=error), enter=0.01).fit
    assert str(chosen.formula) == formula.removesuffix(" + z")


def test_the_sensitivity_analysis_refits_and_finds_the_tipping_point():
    fit = mm.regress("logit ~ w + x", DATA, error=CHECKED)
    limit = fit.naive.loc["w", "lower"] + 0.03
    result = fit.sensitivity(false_positive=[0, 0.1], false_negative=[0, 0.15], threshold=limit)
    known = mm.regress("logit ~ w + x", DATA, error=KNOWN)
    expected = [fit.naive.loc["w", "estimate"], known.params["w"]]
    np.testing.assert_allclose(result.table["estimate"][[0, 3]], expected, rtol=1e-5)
    tip = dict(result.tipping_points.loc["together"][:2])
    there = mm.regress("logit ~ w + x", DATA, error=mm.Misclassified("w", **tip))
    assert there.conf_int(method="wald").loc["w", "lower"] == pytest.approx(limit, abs=1e-3)
    assert len(result.plot().axes) == 3


def test_rates_that_the_data_rule_out_leave_gaps_in_the_grid():
    result = mm.regress("w ~ 1", DATA, error=KNOWN).sensitivity(false_positive=[0, 0.7, 0.9])
    assert codes(result) == {"rates_contradicted"}
    assert result.table["estimate"].notna().equals(result.table["false_positive"] == 0)


def test_the_plot_shows_each_estimator():
    figure = mm.regress("linear ~ w + x", DATA, error=CHECKED).plot()
    assert [t.get_text() for t in figure.legends[0].texts] == ["corrected", "naive", "likelihood"]


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"sensitivity": 90}, "for 90% write 0.9"),
        ({"false_positive": -0.1}, "from 0 to 1"),
        ({"false_positive": float("nan")}, "from 0 to 1"),
        ({"sensitivity": 0.4, "specificity": 0.6}, "no better than chance"),
        ({"false_negative": (80, 11)}, "80 out of 11 is impossible"),
        ({"false_negative": (0.1, 0.2)}, "two whole numbers"),
        ({"sensitivity": 0.9, "false_negative": 0.1}, "say the same thing"),
        ({"equal": True, "false_positive": 0.1}, "equal ties"),
        ({"truth": "W"}, "another column"),
        ({"probability": 0.1}, "needs truth"),
        ({"truth": "t", "probability": 0}, "above 0"),
        ({"rates": "y ~ x"}, "takes covariates"),
        ({"rates": "~ w"}, "cannot depend on the label"),
        ({"rates": "~ z", "false_positive": (1, 10)}, "no validation counts"),
    ],
)
def test_impossible_knowledge_is_refused(known, message):
    with pytest.raises(mm.InputError, match=message):
        mm.Misclassified("w", **known)


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("w ~ x", {"w": DATA.w.mask(DATA.index == 7, 2)}, {}, "rarest is in row 7"),
        ("w ~ x", {"w": 1}, {}, "only one value"),
        ("linear ~ w", {"linear": 3.5}, {"family": "linear"}, "only one value"),
        ("linear ~ x", {}, {}, "'w' is not in the formula"),
        ("w ~ x + z", {"z": 2 * DATA.x}, {}, "collinear: 'z'"),
        ("w ~ x + (1 | g)", {}, {}, "cluster="),
        ("w ~ x", {}, {"error": "w"}, "mm.Misclassified"),
        ("w ~ x", {}, {"error": mm.Misclassified("w", adjacent=True)}, "mm.ordinal"),
        ("w ~ x", {}, {"family": "logistic"}, "did you mean 'logit'"),
        ("w ~ x", {}, {"method": "design"}, "needs checked rows"),
        ("w ~ x", {}, {"tuning": 1}, "no option 'tuning'"),
        ("w ~ x", {}, {"error": mm.Misclassified("w"), "family": "linear"}, "logit or probit"),
        ("w ~ x", {"g": "a"}, {"cluster": "g"}, "makes no clusters"),
        ("linear ~ w", {}, {"family": "poisson"}, "not a count"),
        ("linear ~ w", {}, {"truth_model": "~ linear"}, "truth_model takes"),
        ("linear ~ t", {}, {"error": CHECKED}, "name the label 'w'"),
        ("w ~ x", {"t": np.nan}, {"error": CHECKED}, "none is checked"),
        ("w ~ x", {"t": DATA.t * 0}, {"error": CHECKED}, "other class is never seen"),
        ("w ~ x", {}, {"error": mm.Misclassified("w", truth="t", probability="x")}, "not above 0"),
        (
            "w ~ x",
            {},
            {"error": mm.Misclassified("w", truth="t", specificity=1), "method": "likelihood"},
            "given as 0, but checking found",
        ),
        ("w ~ x", {"t": DATA.t.fillna(-1)}, {"error": CHECKED}, "leave it empty where"),
        ("w ~ x", {}, {"truth": "t"}, "truth belongs inside error="),
        ("w ~ x", {}, {"error": CHECKED, "strata": DATA.g}, "strata takes a name"),
        ("w ~ x", {}, {"error": mm.Misclassified("w", specificity=0.4)}, "rows have w = 1, but"),
        ("linear ~ w", {}, {"error": mm.Misclassified("w", sensitivity=0.3)}, "have w = 0, but"),
        ("w ~ C(id)", {"id": range(len(DATA))}, {}, "Too many coefficients"),
    ],
)
def test_bad_input_is_refused_by_name(formula, change, options, message):
    with pytest.raises(mm.InputError, match=message):
        mm.regress(formula, DATA.assign(**change), **{"error": KNOWN} | options)


def test_few_clusters_are_pointed_out():
    data = DATA.assign(site=DATA.index % 30)
    assert "few_clusters" in codes(mm.regress("w ~ x", data, error=CHECKED, cluster="g"))
    assert "few_clusters" in codes(mm.regress("w ~ C(site)", data, error=CHECKED, cluster="site"))
    assert "few_clusters" not in codes(mm.regress("w ~ x", data, error=CHECKED, cluster="site"))


def test_a_rate_that_the_labels_deny_has_no_answer_in_the_grid():
    fit = mm.regress("w ~ x", DATA, error=KNOWN)
    grid = fit.sensitivity("x", false_positive=[0.1, 0.55], false_negative=[0])
    assert grid.table["estimate"].isna().tolist() == [False, True]


def test_arguments_of_a_fit_are_checked():
    fit = mm.regress("w ~ x", DATA, error=KNOWN)
    assert fit.conf_int(terms=fit.params.index[1:]).index.tolist() == ["x"]
    with pytest.raises(mm.InputError, match="terms takes a name"):
        fit.conf_int(terms=1)
    with pytest.raises(mm.InputError, match="threshold must be a number"):
        fit.sensitivity("x", threshold="1")
