"""Invariances, intervals, predictions and findings of mm.ordinal."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import mismeasure as mm
from calibration import _grades as simulated
from mismeasure.inference.algebra import central_differences

DATA = simulated.grades(0, 30, (5, 25), slope_sd=0.7)
DATA["h"] = np.arange(len(DATA)) % 8
FORMULAS = ["y ~ x + f", "y ~ x + f + (1 | g)", "y ~ x + f + (x | g)", "y ~ x + (1 | g) + (1 | h)"]


def codes(fit):
    return [finding.code for finding in fit.findings]


def chances(frame):
    return frame.filter(regex="^p_").to_numpy()


def assert_same(first, second):
    assert first.loglik == pytest.approx(second.loglik, abs=1e-6)
    assert_allclose(first.params, second.params, atol=1e-4)
    assert_allclose(first.std_errors, second.std_errors, rtol=1e-3)


@pytest.mark.parametrize("formula", FORMULAS)
def test_row_order_and_polars_change_nothing(formula):
    shuffled = pl.from_pandas(DATA.sample(frac=1, random_state=0))
    assert_same(mm.ordinal(formula, DATA), mm.ordinal(formula, shuffled))


@pytest.mark.parametrize("formula", FORMULAS)
def test_counts_are_repeated_rows(formula):
    data = DATA.assign(w=np.arange(len(DATA)) % 3)
    weighted = mm.ordinal(formula, data, counts="w")
    repeated = mm.ordinal(formula, data.loc[data.index.repeat(data["w"])])
    assert_same(weighted, repeated)
    assert weighted.nobs == repeated.nobs
    assert weighted.goodness_of_fit().statistic == pytest.approx(
        repeated.goodness_of_fit().statistic, 1e-3
    )


@pytest.mark.parametrize("formula", FORMULAS)
def test_units_change_only_the_units(formula):
    fit, other = (
        mm.ordinal(formula, DATA),
        mm.ordinal(formula, DATA.assign(x=1e6 * DATA["x"] + 2e9)),
    )
    assert other.loglik == pytest.approx(fit.loglik, abs=1e-6)
    assert 1e6 * other.std_errors["x"] == pytest.approx(fit.std_errors["x"], 1e-3)
    assert_allclose(chances(other.predict()), chances(fit.predict()), atol=1e-4)


def test_two_categories_are_a_logistic_regression():
    data = DATA.assign(y=np.where(DATA["y"] > 2, "yes", "no"), high=1 * (DATA["y"] > 2))
    ours, theirs = mm.ordinal("y ~ x + t", data), smf.logit("high ~ x + t", data).fit(disp=False)
    assert_allclose(ours.params * [-1, 1, 1], theirs.params, atol=1e-5)
    assert_allclose(ours.std_errors, theirs.bse, rtol=1e-4)
    effects, margins = (
        ours.marginal_effects().xs("yes", level="category"),
        theirs.get_margeff(dummy=True),
    )
    assert_allclose(effects["estimate"], margins.margeff, atol=1e-6)
    assert_allclose(effects["std_error"], margins.margeff_se, rtol=1e-3)


def test_levels_give_the_order_and_an_empty_one_is_dropped():
    data = DATA.assign(y=np.array(["poor", "fair", "good", "best"])[DATA["y"] - 1])
    fit = mm.ordinal("y ~ x", data, levels=["poor", "fair", "so-so", "good", "best"])
    assert list(fit.thresholds.index) == ["poor|fair", "fair|good", "good|best"]
    assert codes(fit) == ["empty_category"]
    assert_same(fit, mm.ordinal("y ~ x", DATA))


def test_a_profile_limit_is_where_the_likelihood_has_fallen_enough():
    fit = mm.ordinal("y ~ x + t + (x | g)", DATA)
    for limit in fit.conf_int(method="profile").loc["t"]:
        held = mm.ordinal("y ~ x + offset(o) + (x | g)", DATA.assign(o=limit * DATA["t"]))
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(3.8415, abs=2e-3)


def test_profiles_of_correlations_do_not_depend_on_the_order_of_effects():
    data = simulated.grades(1, 40, 40, slope_sd=0.8)
    shift = np.random.default_rng(0).normal(size=40)[data["g"]]
    data = simulated.regraded(data, data["latent"] + 1.5 * shift * data["t"]).assign(one=1.0)
    first = mm.ordinal("y ~ x + t + (x + t | g)", data).conf_int(method="profile")
    second = mm.ordinal("y ~ x + t + (0 + x + t + one | g)", data).conf_int(method="profile")
    assert_allclose(first.loc["cor(g, x, t)"], second.loc["cor(g, x, t)"], atol=2e-3)
    assert -1 < first.loc["cor(g, x, t)", "lower"] < first.loc["cor(g, x, t)", "upper"] < 1


def test_odds_ratios_are_for_a_higher_category():
    fit = mm.ordinal("y ~ x + t", DATA, nominal="t")
    ratios, p = fit.odds_ratios(), chances(fit.predict({"x": [0, 0, 1], "t": [0, 1, 0]}))
    odds = 1 / p[:, 0] - 1
    assert_allclose(ratios.loc[["1|2:t", "x"], "odds_ratio"], odds[1:] / odds[0])
    assert (ratios["lower"] < ratios["odds_ratio"]).all()
    assert codes(fit) == []


def test_only_effects_that_clusters_alone_inform_get_student_intervals():
    fit = mm.ordinal("y ~ t + c + x + c:x + (x | g)", DATA)
    margins = (fit.conf_int()["upper"] - fit.params) / fit.std_errors
    assert_allclose(
        margins[["t", "c", "x", "c:x"]], [1.95996, 2.04841, 2.04841, 2.04841], atol=1e-5
    )


def test_the_intraclass_correlation_adds_the_enclosing_grouping():
    fit = mm.ordinal("y ~ x + (1 | top/g)", DATA.assign(top=DATA["g"] // 3), link="probit")
    top, own = fit.params[["sd(top)", "sd(top:g)"]] ** 2
    assert_allclose(fit.icc, np.array([top, top + own]) / (top + own + 1))


def test_three_kinds_of_prediction():
    fit = mm.ordinal("y ~ x + (x | g)", DATA)
    new = pd.DataFrame(
        {"x": [1.5, 1.5, np.nan], "g": [3, 999, 3]}, index=["seen", "unseen", "empty"]
    )
    base = fit.params["1|2"] - 1.5 * fit.params["x"]
    modes = fit.random_effects().query("cluster == '3'")["estimate"].to_numpy()
    a, b, r = fit.params[["sd(g)", "sd(g, x)", "cor(g, Intercept, x)"]]
    z, weights = np.polynomial.hermite_e.hermegauss(100)
    spread = np.sqrt(a * a + 3 * r * a * b + 2.25 * b * b)
    marginal = expit(base - spread * z) @ weights / weights.sum()
    result = fit.predict(new)
    assert_allclose(result["p_1"], [expit(base - modes @ [1, 1.5]), marginal, np.nan], atol=1e-7)
    assert result["effects"].iloc[:2].tolist() == ["mode", "marginal"]
    assert pd.isna(result.loc["empty", "predicted"])
    assert_allclose(fit.predict(new, "zero")["p_1"].iloc[:2], expit(base))
    assert_allclose(fit.predict(new, "marginal")["p_1"].iloc[:2], marginal, atol=1e-7)
    assert_allclose(fit.predict(new[["x"]])["p_1"].iloc[:2], marginal, atol=1e-7)


def test_rows_that_were_left_out_are_counted_and_predicted():
    data = DATA.set_axis(DATA.index + 100)
    data.loc[100, ["y", "f"]], data.loc[101, "x"], data.loc[102, "y"] = (
        [np.nan, "new"],
        np.nan,
        np.nan,
    )
    fit = mm.ordinal("y ~ x + f + (1 | g)", data)
    assert fit.row_count.left_out == {"missing y": 2, "missing x": 1}
    assert fit.predict().index.equals(data.index)
    assert fit.predict()["p_1"].isna().iloc[:4].tolist() == [True, True, False, False]


def test_marginal_effects_and_their_errors_follow_from_predictions():
    fit = mm.ordinal("y ~ x * f + (x | g)", DATA, nominal="t", scale="x")

    def contrast(values):
        moved = replace(fit, estimates=replace(fit.estimates, values=values))
        means = [chances(moved.predict(DATA.assign(f=f), "marginal")).mean(axis=0) for f in "ca"]
        return means[0] - means[1]

    jacobian = central_differences(contrast, fit.estimates.values)
    errors = np.sqrt(np.diag(jacobian @ fit.cov.to_numpy() @ jacobian.T))
    table = fit.marginal_effects().query("change == 'c - a'")
    assert_allclose(table["estimate"], contrast(fit.estimates.values), atol=1e-9)
    assert_allclose(table["std_error"], errors, rtol=1e-4)


def test_a_zero_variance_is_a_valid_fit():
    data = simulated.grades(3, sd=0)
    fit, single = mm.ordinal("y ~ x + (1 | g)", data), mm.ordinal("y ~ x", data)
    assert codes(fit) == ["zero_variance"]
    assert fit.params["sd(g)"] == 0
    assert_allclose(fit.std_errors.iloc[:4], single.std_errors, rtol=1e-4)
    assert fit.conf_int().loc["sd(g)", "lower"] == 0 < fit.conf_int().loc["sd(g)", "upper"] < 0.5
    assert fit.compare(single).pvalue == pytest.approx(1, abs=1e-3)


def test_a_perfect_correlation_is_a_valid_fit():
    fit = mm.ordinal("y ~ x + (x | g)", simulated.grades(0))
    assert codes(fit) == ["singular_correlation"]
    assert fit.params["cor(g, Intercept, x)"] == pytest.approx(-1)
    assert fit.conf_int().abs().max().max() < 3


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("terms", ["", "+ (1 | g)"])
def test_separation_hides_only_what_diverges(link, terms):
    data = DATA.assign(s=(DATA["y"] == 4) & (DATA["x"] > 1))
    fit = mm.ordinal(f"y ~ x + s {terms}", data, link=link, quadrature=1)
    assert (codes(fit), fit.undetermined) == (["separation"], ("s",))
    rest = mm.ordinal(f"y ~ x {terms}", data[~data["s"]], link=link, quadrature=1)
    assert_allclose(fit.std_errors.drop("s"), rest.std_errors, rtol=1e-2)
    assert_allclose(fit.predict().loc[data["s"], "p_4"], 1, atol=1e-3)


def test_separation_by_one_row_among_many():
    data = simulated.grades(0, 1000, 20)
    fit = mm.ordinal("y ~ x + s", data.assign(s=data.index == data["y"].idxmax()))
    assert fit.undetermined == ("s",)


def test_complete_separation():
    fit = mm.ordinal("y ~ latent + (1 | g)", DATA)
    assert "separation" in codes(fit)
    assert "separation" in str(fit)


def test_aliased_columns_are_named_and_dropped():
    fit = mm.ordinal("y ~ x + twice + t", DATA.assign(twice=2 * DATA["x"] + 1))
    assert (codes(fit), fit.undetermined) == (["aliased"], ("twice",))
    assert_allclose(fit.tidy().drop("twice"), mm.ordinal("y ~ x + t", DATA).tidy(), atol=1e-6)


def test_thresholds_are_kept_from_crossing():
    data = DATA[(DATA["t"] == 0) | (DATA["y"] != 2)]
    fit = mm.ordinal("y ~ 1", data, nominal="t")
    assert codes(fit) == ["crossing_thresholds"]
    shares = pd.crosstab(data["t"], data["y"], normalize="index")
    assert_allclose(chances(fit.predict({"t": [0, 1]})), shares, atol=1e-4)
    far = mm.ordinal("y ~ 1", DATA, nominal="x").predict({"x": [-500, 0, 500]})
    assert far["crossed"].tolist()[1:2] == [False]
    assert far["crossed"].any()
    assert chances(far).min() >= 0
    assert_allclose(chances(far).sum(axis=1), 1)


def test_a_scale_that_nominal_effects_absorb_is_not_identified():
    fit = mm.ordinal("y ~ 1", DATA, nominal="t", scale="t")
    assert codes(fit) == ["not_identified"]
    assert (fit.n_parameters, len(fit.undetermined)) == (6, 4)


def test_few_and_small_clusters_are_pointed_out():
    assert "few_clusters" in codes(mm.ordinal("y ~ x + (1 | f)", DATA))
    assert "few_clusters" in codes(mm.ordinal("y ~ x", DATA, cluster="f"))
    tiny = simulated.grades(0, 100, 3)
    assert codes(mm.ordinal("y ~ x + (1 | g)", tiny, quadrature=1)) == ["small_clusters"]
    assert codes(mm.ordinal("y ~ x + (1 | g)", tiny)) == []


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("f ~ x", {}, "order of"),
        ("one ~ x", {}, "only one value"),
        ("x ~ t", {}, "Too many categories"),
        ("log(y) ~ x", {}, "must be a column"),
        ("y ~ x", {"link": "logistic"}, "did you mean 'logit'"),
        ("y ~ x", {"levels": "1234"}, "takes a list"),
        ("y ~ x", {"quadrature": 0}, "number of nodes"),
        ("y ~ x", {"quadrature": 500}, "Too many quadrature nodes"),
        ("y ~ x", {"nominal": "y"}, "both the outcome"),
        ("y ~ x", {"scale": "(1 | g)"}, "only covariates"),
        ("y ~ x", {"nominal": "t", "trend": "t"}, "not both"),
        ("y ~ x", {"trend": "t", "trend_scores": [1, 2]}, "needs 3 numbers"),
        ("t ~ x", {"trend": "x"}, "three categories"),
        ("y ~ x", {"weights": "x"}, "negative"),
        ("y ~ x + (1 | one)", {}, "only one value"),
        ("y ~ x + (1 | latent)", {}, "has one row"),
        ("y ~ x + (1 | g/c)", {}, "the same effect"),
        ("y ~ x + (one | g)", {}, "collinear"),
        ("y ~ x + (1 | g)", {"cluster": "g"}, "Take the random term out"),
        ("y ~ x + (1 | g) + (1 | h)", {"quadrature": 5}, "share one grouping"),
        ("y ~ (x + t + f | g)", {"quadrature": 9}, "quadrature grid"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(mm.InputError, match=message):
        mm.ordinal(formula, DATA.assign(one=1), **options)


def test_too_many_crossed_levels_are_refused():
    rows = np.arange(30_000)
    data = {"y": rows % 3, "a": rows % 6_007, "b": rows % 5_003}
    with pytest.raises(mm.InputError, match="crossed random effects"):
        mm.ordinal("y ~ (1 | a) + (1 | b)", data)


@pytest.mark.parametrize("formula", [*FORMULAS, "y ~ 1"])
def test_a_saved_fit_predicts_and_reads_the_same(formula, tmp_path):
    fit = mm.ordinal(formula, DATA, scale="t")
    fit.save(tmp_path / "fit.json")
    loaded = mm.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.predict(DATA), fit.predict(), check_exact=True)
    with pytest.raises(mm.InputError, match="holds none of its data"):
        loaded.goodness_of_fit()


def test_plots_show_what_the_fit_predicts():
    fit = mm.ordinal("y ~ f + (x | g)", DATA)
    assert fit.plot_kinds == ["probabilities", "clusters", "fit"]
    lowest = fit.plot("probabilities", against="f").axes[0].lines[0].get_ydata()
    typical = np.quantile(DATA["x"], 0.5, method="inverted_cdf")
    assert_allclose(lowest, fit.predict({"f": list("abc"), "x": typical})["p_1"])
    slopes = fit.random_effects().query("effect == 'x'")["estimate"]
    assert_allclose(fit.plot("clusters").axes[1].lines[0].get_ydata(), np.sort(slopes))
    table = fit.goodness_of_fit().table
    assert_allclose(
        fit.plot("fit").axes[0].lines[1].get_ydata(), table["observed_1"] / table["rows"]
    )
