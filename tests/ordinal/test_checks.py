"""Tests of fit, comparisons of models, selection, and classes from scores."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import chdtrc

import mismeasure as mm
from calibration import _grades as simulated

DATA = simulated.grades(0, 40, (1, 40), effects=(1, -1))


@pytest.mark.parametrize("terms", ["", "+ (1 | g)"])
def test_ties_never_make_row_order_matter(terms):
    data = DATA.assign(x=DATA["x"].round())
    given, by_outcome = (
        mm.ordinal(f"y ~ x + t {terms}", rows).goodness_of_fit()
        for rows in (data, data.sort_values("y"))
    )
    assert_allclose(given.tidy(), by_outcome.tidy(), rtol=1e-4)
    assert given.test.available


def test_groups_are_mid_ranks_within_clusters():
    data = DATA.assign(x=DATA["x"].round(1))
    fit = mm.ordinal("y ~ x + (1 | g)", data, quadrature=1)
    scores = data.groupby("g")["x"]
    data["k"] = (10 * (2 * scores.rank() - 1)) // (2 * scores.transform("size"))
    wider, result = mm.ordinal("y ~ x + C(k) + (1 | g)", data, quadrature=1), fit.goodness_of_fit()
    assert result.table["rows"].tolist() == data["k"].value_counts().sort_index().tolist()
    assert result.likelihood_ratio.statistic == pytest.approx(fit.compare(wider).statistic)


def test_each_test_sees_its_own_departure():
    curved = simulated.regraded(DATA, DATA["latent"] + 0.7 * DATA["x"] ** 2)
    assert mm.ordinal("y ~ x + t + (1 | g)", curved).goodness_of_fit().pvalue < 1e-4
    fit = mm.ordinal(
        "y ~ x + t + (1 | g)", simulated.regraded(DATA, DATA["latent"] * (1 + DATA["t"]))
    )
    assert fit.goodness_of_fit().proportional_odds.terms["pvalue"].idxmin() == "t"
    assert "nominal='t'" in str(fit.goodness_of_fit())
    assert fit.scale_test().terms.loc["t", "pvalue"] < 1e-3


@pytest.mark.parametrize("options", [{}, {"trend": "t"}, {"scale": "x"}])
def test_the_tests_of_terms_are_comparisons_of_fits(options):
    fit = mm.ordinal("y ~ x + t + f", DATA, **options)
    wider = mm.ordinal("y ~ x + t + f", DATA, **options | {"nominal": "t", "trend": None})
    row, test = fit.proportional_odds_test().terms.loc["t"], fit.compare(wider)
    assert_allclose(row, [test.statistic, test.df, test.pvalue], atol=1e-6)
    scale = " + ".join([*filter(None, [options.get("scale")]), "f"])
    test = fit.compare(mm.ordinal("y ~ x + t + f", DATA, **options | {"scale": scale}))
    assert_allclose(fit.scale_test().terms.loc["f"], [test.statistic, 2, test.pvalue], atol=1e-6)


def test_robust_fits_get_only_robust_tests():
    fit = mm.ordinal("y ~ x + t", DATA, cluster="g")
    result, wider = fit.goodness_of_fit(), mm.ordinal("y ~ x", DATA, nominal="t", cluster="g")
    assert result.tidy().index.tolist() == ["Wald"]
    assert not result.proportional_odds.brant.available
    names, steps = ["1|2:t", "2|3:t", "3|4:t"], np.diff(np.eye(3), axis=0)
    changes, covariance = steps @ wider.params[names], steps @ wider.cov.loc[names, names] @ steps.T
    wald = changes @ np.linalg.solve(covariance, changes)
    assert result.proportional_odds.terms.loc["t", "statistic"] == pytest.approx(wald, 1e-3)
    with pytest.raises(mm.InputError, match="cluster"):
        fit.compare(wider)
    # A profile is scaled to the sandwich.
    np.testing.assert_allclose(fit.conf_int(method="profile"), fit.conf_int(), atol=0.02)


def test_a_test_that_cannot_be_made_says_why():
    for formula in ["y ~ c + (1 | g)", "y ~ 1", "y ~ t"]:
        assert "add nothing" in str(mm.ordinal(formula, DATA).goodness_of_fit())
    assert "three categories" in str(mm.ordinal("t ~ x", DATA).proportional_odds_test())
    assert "categorical" in mm.ordinal("y ~ x", DATA).goodness_of_fit().pulkstenis_robinson.note


def test_variances_are_tested_at_their_bound_and_by_one_approximation():
    small, large = mm.ordinal("y ~ x + (1 | g)", DATA), mm.ordinal("y ~ x + (x | g)", DATA)
    result = small.compare(large)
    statistic = 2 * (large.loglik - mm.ordinal("y ~ x + (1 | g)", DATA, quadrature=1).loglik)
    assert result.statistic == pytest.approx(statistic)
    assert result.pvalue == pytest.approx((chdtrc(1, statistic) + chdtrc(2, statistic)) / 2)
    assert [finding.code for finding in result.findings] == ["refitted"]


def test_fits_that_are_not_nested_get_no_test_and_other_rows_are_refused():
    fit = mm.ordinal("y ~ x", DATA)
    assert np.isnan(fit.compare(mm.ordinal("y ~ f + t", DATA)).pvalue)
    assert np.isnan(fit.compare(mm.ordinal("y ~ x + t", DATA, link="probit")).pvalue)
    with pytest.raises(mm.InputError, match="differ in their rows"):
        fit.compare(mm.ordinal("y ~ x + t", DATA.iloc[1:]))


@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
@pytest.mark.parametrize("test", ["wald", "lr"])
def test_selection_finds_the_true_terms_on_the_same_rows(direction, test):
    data = DATA.assign(f=DATA["f"].where(DATA.index % 7 > 0))
    full = mm.ordinal("y ~ f + x * t + (1 | g)", data, quadrature=1)
    result = mm.stepwise(full, direction, test, enter=0.01)
    assert result.selected == ["x", "t"]
    assert result.fit.nobs == full.nobs
    assert set(result.candidates.query("term == 'f'")["df"]) == {2}
    direct = mm.ordinal("y ~ x + t + (1 | g)", data.dropna(), quadrature=1)
    assert_allclose(result.fit.params, direct.params)


def test_an_interaction_waits_for_its_parts_and_kept_terms_stay():
    data = simulated.regraded(DATA, DATA["latent"] + 2 * DATA["x"] * DATA["t"])
    fit = mm.ordinal("y ~ x * t + f", data)
    assert mm.stepwise(fit).steps["term"].tolist() == ["x", "t", "x:t"]
    assert "f" in mm.stepwise(fit, "backward", keep="f").selected
    with pytest.raises(mm.InputError, match="keep cannot be"):
        mm.stepwise(fit, keep="g")


def test_two_way_selection_removes_a_term_that_others_replace():
    split, noise = np.random.default_rng(0).normal(0, 0.5, (2, len(DATA)))
    data = DATA.assign(a=DATA["x"] / 2 + split, b=DATA["x"] / 2 - split, proxy=DATA["x"] + noise)
    steps = mm.stepwise(mm.ordinal("y ~ a + b + proxy", data), "both").steps
    assert steps[["action", "term"]].iloc[[0, -1]].to_numpy().tolist() == [
        ["enter", "proxy"],
        ["remove", "proxy"],
    ]


def test_a_separating_term_is_still_selected():
    result = mm.stepwise(mm.ordinal("y ~ s + f", DATA.assign(s=(DATA["y"] == 4) & (DATA["x"] > 0))))
    assert result.selected == ["s"]
    assert result.findings[0].code == "wald_unavailable"


def test_selection_serves_other_regressions():
    assert mm.stepwise(mm.stereotype("y ~ f + x + t", DATA), enter=0.01).selected == ["x", "t"]
    error = mm.Misclassified("high", sensitivity=0.98, specificity=0.98)
    fit = mm.regress("high ~ f + x", DATA.assign(high=DATA["y"] > 2), error=error)
    assert mm.stepwise(fit, test="lr", enter=0.01).selected == ["x"]
    with pytest.raises(mm.InputError, match="takes a result"):
        mm.stepwise(DATA)


def test_classes_follow_the_tie_rule():
    score = pd.Series([1, 2, 2, 2, 3, 4, 5, np.nan], index=list("abcdefgh"))
    up, down = (
        mm.percentile_classes(score, 2, ties="up"),
        mm.percentile_classes(score, [50], ties="down"),
    )
    assert up.attrs["cuts"] == [2]
    assert up.cat.codes.tolist() == [0, 1, 1, 1, 1, 1, 1, -1]
    assert down.cat.codes.tolist() == [0, 0, 0, 0, 1, 1, 1, -1]
    assert up.index.equals(score.index)
    assert mm.percentile_classes(pl.Series([3.0, 1.0, None, 2.0])).cat.codes.tolist() == [
        2,
        0,
        -1,
        1,
    ]


@pytest.mark.parametrize("classes", [1, 0, [], [60, 40], [0, 50], "three", 2.5, 6, 10**9])
def test_impossible_classes_are_refused(classes):
    with pytest.raises(mm.InputError):
        mm.percentile_classes([1, 2, 2, 2, 2, 2, 3], classes)
