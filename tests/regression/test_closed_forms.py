"""Prevalence, accuracy and counts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import xlogy

import mismeasure as mm
from tests.regression.simulated import codes, simulate

DATA = simulate(3000)
COUNTS = mm.Misclassified("w", false_positive=(10, 100), false_negative=(15, 100))
CHECKED = mm.Misclassified("w", truth="t")


def table(**counts):
    cells = {"tn": (0, 0), "fp": (1, 0), "fn": (0, 1), "tp": (1, 1)}
    return pd.DataFrame([(*cells[name], n) for name, n in counts.items()], columns=["w", "t", "n"])


@pytest.mark.parametrize("error", [COUNTS, CHECKED])
def test_each_group_gets_the_prevalence_of_its_own_rows(error):
    fit = mm.prevalence(DATA, error, by="g")
    for group, rows in DATA.groupby("g"):
        alone = mm.prevalence(rows, error).tidy()
        np.testing.assert_allclose(fit.tidy().loc[f"prevalence[{group}]"], alone.iloc[0])
    assert fit.estimate == pytest.approx(
        fit.params.to_numpy()[1:] @ DATA.groupby("g").size() / len(DATA)
    )


def test_groups_share_the_uncertainty_of_the_rates():
    assert mm.prevalence(DATA, COUNTS, by="g").cov.iloc[1, 2] > 0


def test_a_prevalence_is_never_negative_and_contradiction_is_said():
    error = mm.Misclassified("w", sensitivity=0.9, specificity=0.95)
    near, far = (mm.prevalence(table(fp=k, tn=1000 - k), error, counts="n") for k in (45, 20))
    assert (near.estimate, codes(near)) == (0, {"prevalence_at_boundary"})
    assert near.raw.iloc[0] < 0 == near.conf_int().iloc[0, 0] < near.conf_int().iloc[0, 1]
    assert codes(far) == {"rates_contradicted"}
    assert far.conf_int().isna().all(axis=None)
    assert "cannot produce" in far.summary().answer


def test_checking_by_label_or_by_given_chances_does_not_bias_the_answers():
    data, random = simulate(40_000), np.random.default_rng(0)
    whole = mm.accuracy(data, "w", "true").params
    data["p"] = np.where(data.x > 0, 0.5, 0.05)
    for chances, probability in [(np.where(data.w, 0.5, 0.05), None), (data.p, "p")]:
        data["t"] = data.true.where(random.random(len(data)) < chances)
        fit = mm.accuracy(data, "w", "t", probability=probability)
        assert (abs(fit.params - whole) < 3 * fit.std_errors).all()
        share = mm.prevalence(data, mm.Misclassified("w", truth="t", probability=probability))
        assert abs(share.estimate - data.true.mean()) < 3 * share.std_errors.iloc[0]


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (DATA, mm.Misclassified("w", sensitivity=0.9), "both sensitivity and specificity"),
        (DATA, mm.Misclassified("w", truth="t", sensitivity=0.9), "not both"),
        (
            DATA.assign(t=DATA.t.mask(DATA.eval("w == 1 and g == 'b'"))),
            CHECKED,
            "w = 1 and g = 'b'",
        ),
        (DATA.assign(g=DATA.index), COUNTS, "Too many groups"),
    ],
)
def test_a_prevalence_that_cannot_be_found_is_refused(data, error, message):
    with pytest.raises(mm.InputError, match=message):
        mm.prevalence(data, error, by="g")


def test_predictive_values_at_another_prevalence():
    fit = mm.accuracy(table(tp=80, fn=20, fp=30, tn=270), "w", "t", counts="n")
    assert fit.std_errors["sensitivity"] == pytest.approx(0.04)
    np.testing.assert_allclose(fit.predictive_values(0.25)["estimate"], fit.params[["ppv", "npv"]])
    rare = fit.predictive_values(0.01)
    assert rare.loc["ppv", "estimate"] == pytest.approx(0.008 / (0.008 + 0.099))
    assert (rare["lower"] < rare["estimate"]).all()
    assert (rare["estimate"] < rare["upper"]).all()


def test_empty_cells_are_never_padded():
    perfect = mm.accuracy(table(tp=8, fn=2, tn=10), "w", "t", counts="n", prevalence=0.1)
    assert perfect.params["lr_positive"] == np.inf
    assert perfect.conf_int().loc["lr_positive"].isna().all()
    assert codes(perfect) == {"empty_cell"}
    one_class = mm.accuracy(table(fp=1, tn=9), "w", "t", counts="n")
    assert "sensitivity" in one_class.undetermined
    assert "specificity 90.0%" in one_class.summary().answer


@settings(max_examples=25)
@given(st.lists(st.integers(0, 6), min_size=6, max_size=6).filter(lambda n: any(n[:4])))
def test_sparse_counts_give_ordered_limits_and_mirror_when_the_classes_swap(n):
    fit = mm.count_rates([n[:2], n[2:4]], n[4:], (1, 3))
    swapped = mm.count_rates([[n[3], n[2]], [n[1], n[0]]], n[:3:-1], (1, 3))
    np.testing.assert_allclose(swapped.params.to_numpy()[[1, 0, 3, 2]], fit.params.to_numpy())
    for method in ("score", "profile"):
        known = fit.conf_int(method=method).assign(estimate=fit.params).dropna()
        assert known.eval("0 <= lower <= estimate <= upper and lower < upper").all()
    assert bool(fit.undetermined) == ("not_identified" in codes(fit))


def test_the_profile_limits_of_a_rate_match_direct_maximisation():
    checked, main = np.array([[40, 6], [3, 25]]), np.array([410, 290])
    fit = mm.count_rates(checked, main, (2, 20))

    def loss(rate_1, rate_2, error_1, error_2):
        cells = np.array([[1 - error_1, error_1], [error_2, 1 - error_2]]) * [[rate_1], [rate_2]]
        return 22 * cells.sum() - xlogy(checked, cells).sum() - main @ np.log(cells.sum(axis=0))

    for limit in fit.conf_int(method="profile").loc["rate_1"]:
        options = {"xatol": 1e-7, "fatol": 1e-9}
        held = minimize(
            lambda x, v=limit: loss(v, *x),
            fit.params.to_numpy()[1:],
            method="Nelder-Mead",
            options=options,
        )
        assert 2 * (held.fun - loss(*fit.params.to_numpy())) == pytest.approx(3.84146, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3, 4], [1, 1], (1, 1)), "validation must be"),
        (([[1, 2], [3, -4]], [1, 1], (1, 1)), "validation must be"),
        (([[1, 2], [3, 4]], [1.5, 1], (1, 1)), "whole numbers"),
        (([[1, 2], [3, 4]], [1, 1], (1, 0)), "exposure above 0"),
        (([[0, 0], [0, 0]], [1, 1], (1, 1)), "no events"),
    ],
)
def test_impossible_counts_are_refused(arguments, message):
    with pytest.raises(mm.InputError, match=message):
        mm.count_rates(*arguments)


@pytest.mark.parametrize(
    "make",
    [
        lambda: mm.prevalence(DATA, COUNTS, by="g"),
        lambda: mm.accuracy(DATA, "w", "t", prevalence=0.1),
        lambda: mm.count_rates([[18, 0], [2, 11]], [150, 95], (1, 8)),
    ],
)
def test_results_are_saved_and_plotted(make, tmp_path):
    fit = make()
    fit.save(tmp_path / "fit.json")
    loaded = mm.load(tmp_path / "fit.json")
    assert (str(loaded), loaded.to_dict()) == (str(fit), fit.to_dict())
    np.testing.assert_allclose(
        loaded.plot().axes[0].collections[1].get_offsets()[:2, 0], fit.params.to_numpy()[:2]
    )


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: mm.prevalence(DATA, COUNTS, by=DATA.g), "by takes a name"),
        (lambda: mm.prevalence(DATA, COUNTS, by=["g", "w"]), "take it out of by"),
        (lambda: mm.accuracy(DATA, DATA.w, DATA.t), "name columns"),
        (lambda: mm.accuracy(DATA, "w", None), "name columns"),
    ],
)
def test_slips_are_named(slip, message):
    with pytest.raises(mm.InputError, match=message):
        slip()
