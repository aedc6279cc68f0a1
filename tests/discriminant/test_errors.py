import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mismeasure as mm
from tests.discriminant.samples import groups


@pytest.mark.parametrize("rule", ["linear", "quadratic"])
@pytest.mark.parametrize("select", [None, "both", "backward"])
def test_leave_one_out_equals_refitting(rule, select):
    frame = groups((12, 14, 10), p=4, shift=0.6)
    frame.loc[5, "x3"] = 1e7  # nearly all of a column's variance
    if rule == "linear":
        frame["once"] = np.arange(36) == 3
    options = {"rule": rule, "priors": [0.2, 0.3, 0.5], "select": select}
    ours = mm.discriminant("g ~ .", frame, **options).error("loo").predictions()
    for row in frame.index:
        refitted = mm.discriminant("g ~ .", frame.drop(row), **options).predict(frame.loc[[row]])
        assert_allclose(ours.iloc[[row], 1:], refitted.iloc[:, 1:], atol=1e-6)


def test_noise_scores_one_half_only_if_the_selection_is_repeated():
    select, rates = mm.Stepwise("forward", max_variables=3), []
    for seed in range(60):
        fit = mm.discriminant("g ~ .", groups((15, 15), 100, 0, seed), select=select)
        rates.append([fit.error().rate, fit.error("loo", reselect=False).rate])
    honest, optimistic = np.mean(rates, axis=0)
    assert honest == pytest.approx(0.5, abs=0.06)  # three standard errors
    assert optimistic < 0.25


def test_every_resampled_estimate_sees_through_the_selection():
    fit = mm.discriminant("g ~ .", groups((40, 40), 500, 0), select=mm.Stepwise(max_variables=8))
    assert fit.error("apparent").rate < 0.15
    for method, options in [("kfold", {}), ("holdout", {}), ("632+", {"resamples": 40})]:
        assert 0.33 < fit.error(method, **options).rate < 0.67
    for result in [fit.error("632", resamples=20), fit.error("bolstered")]:
        assert "optimistic" in [finding.code for finding in result.findings]
    with pytest.raises(mm.InputError, match="invalid for variables chosen"):
        fit.error("bayes")


def test_estimates_agree_in_a_large_sample():
    frame = groups((1500, 1500), p=2)
    fit = mm.discriminant("g ~ .", frame)
    for method in ["kfold", "632", "632+", "bolstered", "bayes"]:
        assert fit.error(method).rate == pytest.approx(fit.error().rate, abs=0.012)


def test_many_rows_with_selection_default_to_ten_folds():
    assert mm.discriminant("g ~ .", groups((5000, 5000)), select="both").error().method == "kfold"


def test_bolstering_by_draws_matches_the_closed_form():
    half = groups((30,), p=3)
    frame = half.merge(half.assign(x0=half["x0"] + 2, g="b"), "outer")  # equal covariances
    linear, quadratic = (
        mm.discriminant("g ~ .", frame, rule).error("bolstered") for rule in ["linear", "quadratic"]
    )
    assert quadratic.rate == pytest.approx(linear.rate, abs=0.003)


def test_holdout_is_stratified_and_folds_may_be_a_column():
    frame = groups((30, 60, 9)).assign(fold=np.resize(["u", "v", "w"], 99))
    fit = mm.discriminant("g ~ . - fold", frame)
    assert fit.error("holdout").confusion.sum(axis=1).tolist() == [10, 20, 3]
    held = (fit.error("holdout", test=frame["fold"] == fold).errors for fold in "uvw")
    assert fit.error("kfold", folds="fold").errors == sum(held)
    assert fit.error("kfold", folds=99).errors == fit.error("loo").errors


def test_priors_weight_the_group_rates():
    error = mm.discriminant("g ~ .", groups((50, 10), shift=0.4), priors="equal").error()
    assert error.weighted_rate == pytest.approx(error.group_rates.mean())
    assert error.cost == pytest.approx(error.weighted_rate)
    assert error.rate == pytest.approx(error.group_rates @ [5 / 6, 1 / 6])


def test_the_bootstrap_redraws_and_depends_only_on_the_seed():
    fit = mm.discriminant("g ~ .", groups((20, 20, 2)))
    serial = fit.error("632+", resamples=50, seed=4)
    with joblib.parallel_config("threading", n_jobs=2):
        assert fit.error(".632+", resamples=50, seed=4).rate == serial.rate
    assert fit.error("632+", resamples=50, seed=5).rate != serial.rate
    assert [finding.code for finding in serial.findings] == ["redrawn"]
    with pytest.raises(mm.InputError, match="too few distinct rows"):
        mm.discriminant("g ~ .", groups(p=52)).error("632")


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("lo", {}, "did you mean 'loo'"),
        ("loo", {"folds": 3}, "no option folds"),
        ("kfold", {"folds": 1}, "from 2 to 60"),
        ("kfold", {"folds": [0, 1]}, "each of the 60 rows"),
        ("kfold", {"seed": -1}, "seed"),
        ("holdout", {"test": 1.5}, "between 0 and 1"),
        ("holdout", {"test": np.ones(60)}, "test rows"),
        ("632", {"resamples": 2.5}, "whole number"),
        ("632", {"resamples": 10**9}, "Too many"),
        ("bayes", {}, "two groups"),
    ],
)
def test_bad_options_are_named(method, options, message):
    with pytest.raises(mm.InputError, match=message):
        mm.discriminant("g ~ .", groups()).error(method, **options)
