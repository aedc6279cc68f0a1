"""The likelihood: derivatives, symmetries, intervals, and what it says when it cannot answer."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit

import mismeasure as mm
from mismeasure.inference.algebra import central_differences
from mismeasure.models.latent import starts
from tests.regression.simulated import codes, simulate

DATA = simulate()
UNKNOWN = mm.Misclassified("w")
KNOWN = mm.Misclassified("w", sensitivity=0.85, specificity=0.9)
COUNTS = mm.Misclassified("w", false_positive=(10, 100), false_negative=(15, 100))
CHECKED = mm.Misclassified("w", truth="t")
VARYING = mm.Misclassified("w", truth="t", rates="~ z")


@pytest.mark.parametrize(
    ("formula", "family", "error"),
    [
        ("w ~ x + g", "logit", COUNTS),
        ("w ~ x + offset(z)", "probit", mm.Misclassified("w", equal=True)),
        ("w ~ x", "probit", VARYING),
        ("linear ~ w * x", "linear", VARYING),
        ("linear ~ w + x", "linear", KNOWN),
        ("logit ~ w + x", "logit", CHECKED),
        ("probit ~ w * x", "probit", mm.Misclassified("w", truth="t", rates="~ z", equal=True)),
        ("poisson ~ w + x + offset(z)", "poisson", COUNTS),
    ],
)
def test_derivatives_match_differences(formula, family, error):
    fit = mm.regress(formula, DATA.head(300), family, error=error, method="likelihood").optimum
    mixture, theta = fit.likelihood, 0.9 * fit.optimum.theta + 0.01
    point = mixture(theta)
    gradient = central_differences(lambda at: mixture(at).value, theta, 1e-6)
    hessian = central_differences(lambda at: mixture(at).gradient, theta, 1e-6)
    np.testing.assert_allclose(point.gradient, gradient, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(point.information, -hessian, rtol=1e-5, atol=1e-4)
    total = mixture.by_row(theta)[1].sum(axis=1) + mixture._evidence(theta).gradient
    np.testing.assert_allclose(total, point.gradient, atol=1e-8)


@pytest.mark.parametrize("family", ["linear", "logit", "probit", "poisson"])
def test_the_naive_fit_and_a_fully_checked_one_are_ordinary_fits(family):
    error, ordinary = mm.Misclassified("w", truth="true"), getattr(smf, family, smf.ols)
    fit = mm.regress(f"{family} ~ w * x", DATA, family, error=error, method="likelihood")
    on_truth = ordinary(f"{family} ~ true * x", DATA).fit(disp=0)
    on_label = ordinary(f"{family} ~ w * x", DATA).fit(disp=0)
    np.testing.assert_allclose(fit.params[:4], on_truth.params, atol=1e-6)
    np.testing.assert_allclose(fit.naive["estimate"], on_label.params, atol=1e-6)
    np.testing.assert_allclose(fit.naive["std_error"], on_label.bse, rtol=1e-5)


def test_recoding_the_label_mirrors_the_fit():
    fit = mm.regress("w ~ x", DATA, error=UNKNOWN)
    mirrored = mm.regress("w ~ x", DATA.assign(w=1 - DATA.w), error=UNKNOWN)
    np.testing.assert_allclose(mirrored.params[:2], -fit.params[:2], atol=1e-5)
    np.testing.assert_allclose(mirrored.rates, fit.rates[::-1], atol=1e-6)


def test_a_profile_limit_is_where_a_refit_with_that_value_loses_1_92():
    fit = mm.regress("w ~ x + z", DATA, error=UNKNOWN)
    limits = fit.conf_int()
    for value in limits.loc["x"]:
        held = mm.regress("w ~ z + offset(o)", DATA.assign(o=value * DATA.x), error=UNKNOWN)
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(3.8415, abs=1e-3)
    for value in limits.loc["false_negative"]:
        held = mm.regress("w ~ x + z", DATA, error=mm.Misclassified("w", false_negative=value))
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(3.8415, abs=1e-3)


def test_counts_carry_their_uncertainty_and_huge_ones_act_as_known_rates():
    huge = mm.Misclassified("w", specificity=(9 * 10**7, 10**8), sensitivity=(85 * 10**6, 10**8))
    known, few, many = (mm.regress("w ~ x", DATA, error=e) for e in (KNOWN, COUNTS, huge))
    assert few.std_errors["x"] > 1.1 * known.std_errors["x"]
    np.testing.assert_allclose(many.tidy()[:2], known.tidy(), rtol=1e-3, atol=1e-6)


def test_large_data_reaches_the_same_maximum_through_its_subsamples(monkeypatch):
    data = simulate(30_000)
    quick = mm.regress("w ~ x + g", data, error=UNKNOWN)
    monkeypatch.setattr(starts, "PILOT_ROWS", ())
    slow = mm.regress("w ~ x + g", data, error=UNKNOWN)
    assert quick.convergence.iterations < slow.convergence.iterations
    assert (abs(quick.params - slow.params) < 2e-3 * slow.std_errors).all()


def test_a_level_that_the_subsample_misses_is_still_estimated():
    data = simulate(30_000)
    data.loc[[1, 2, 3, 4, 5, 6], ["g", "w", "x"]] = [["rare", at % 2, 0.0] for at in range(6)]
    assert mm.regress("w ~ x + g", data, error=KNOWN).undetermined == ()


def test_each_of_100_hard_samples_gets_an_answer_or_a_true_diagnosis():
    answered = 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        x1, x2 = random.normal(size=1000), random.integers(2, size=1000)
        chance = 0.05 + 0.85 * expit(-1 + 1.5 * x1 + x2)
        w = 1 * (random.random(1000) < chance)
        fit = mm.regress("w ~ x1 + x2", {"w": w, "x1": x1, "x2": x2}, error=UNKNOWN)
        at_truth = np.log(np.where(w, chance, 1 - chance)).sum()
        assert fit.identification.supremum >= at_truth
        if fit.convergence.converged:
            answered += 1
            assert (fit.rates >= 0).all()
            assert fit.rates.sum() < 1
            assert np.isfinite(fit.std_errors[:3]).all()
        else:
            assert "no_finite_maximum" in codes(fit)
    assert answered >= 97


def test_unvalidated_rates_come_with_a_caveat_and_the_other_link():
    fit = mm.regress("w ~ x", DATA, error=UNKNOWN)
    assert "rates_from_shape" in codes(fit)
    probit = mm.regress("w ~ x", DATA, "probit", error=UNKNOWN)
    np.testing.assert_allclose(fit.link_check()["probit"], probit.rates)
    assert "Rates under each link" in str(fit)
    assert codes(mm.regress("w ~ x", DATA, error=COUNTS)) == set()


def test_a_separated_level_has_no_estimate_and_the_others_keep_theirs():
    data = DATA.assign(w=DATA.w.where(DATA.g != "c", 0))
    fit = mm.regress("w ~ x + g", data, error=KNOWN)
    rest = mm.regress("w ~ x + g", data[data.g != "c"], error=KNOWN)
    assert fit.undetermined == ("g[T.c]",)
    assert "no_finite_maximum" in codes(fit)
    np.testing.assert_allclose(fit.params[list(rest.names)], rest.params, atol=1e-4)
    np.testing.assert_allclose(fit.std_errors[list(rest.names)], rest.std_errors, rtol=1e-3)
    assert fit.predict()["prediction"].isna().equals(data.g == "c")


def test_rates_that_the_labels_contradict_give_no_estimate():
    error = mm.Misclassified("w", false_positive=0.43, false_negative=0)
    fit = mm.regress("w ~ 1", DATA, error=error)
    assert fit.undetermined == ("Intercept",)
    assert "below the false-positive rate" in str(fit.findings[0])


def test_groups_alone_bound_the_rates():
    fit = mm.regress("w ~ g", DATA, error=UNKNOWN)
    shares = DATA.groupby("g").w.mean()
    assert fit.params.isna().all()
    assert fit.identification.identified_set == {
        "false_positive": (0, pytest.approx(shares.min())),
        "false_negative": (0, pytest.approx(1 - shares.max())),
    }


def test_a_rate_never_seen_among_checked_rows_is_0_and_no_failure():
    data = DATA.assign(w=DATA.w * DATA.true)
    fit = mm.regress("linear ~ w + x", data, error=CHECKED, method="likelihood")
    assert fit.at_boundary == ("false_positive",)
    lower, upper = fit.conf_int(terms="false_positive").iloc[0]
    assert lower == 0 < upper < 0.02
    varying = mm.regress("linear ~ w + x", data, error=VARYING, method="likelihood")
    assert varying.params["w"] == pytest.approx(fit.params["w"], abs=0.02)
    assert codes(varying) == {"rate_at_boundary"}
    assert varying.predict()["p_true"].notna().all()


def test_the_posterior_follows_bayes_rule():
    fit = mm.regress("w ~ x", DATA, error=KNOWN)
    prior, p_true = fit.predict().to_numpy().T
    np.testing.assert_allclose(prior, expit(fit.params["Intercept"] + fit.params["x"] * DATA.x))
    if_1, if_0 = np.where(DATA.w, 0.85, 0.15) * prior, np.where(DATA.w, 0.1, 0.9) * (1 - prior)
    np.testing.assert_allclose(p_true, if_1 / (if_0 + if_1))


def test_copies_within_a_cluster_add_no_precision():
    single = mm.regress("w ~ x", DATA, error=UNKNOWN, covariance="robust")
    tripled = pd.concat([DATA] * 3).reset_index(names="id")
    fit = mm.regress("w ~ x", tripled, error=UNKNOWN, survey=mm.Survey(cluster="id"))
    np.testing.assert_allclose(fit.std_errors, single.std_errors, rtol=1e-3)
    # The two have different degrees of freedom, which the level takes back.
    level = 2 * stats.t.cdf(stats.t.ppf(0.975, single.tidy()["df"].iloc[1]), len(DATA) - 1) - 1
    np.testing.assert_allclose(fit.conf_int(level).iloc[1], single.conf_int().iloc[1], rtol=1e-3)


def test_the_test_of_constant_rates_counts_clusters_not_rows():
    data = DATA.assign(id=DATA.index // 5)
    rows, many, few = (
        mm.regress("linear ~ w + x", data, error=CHECKED, cluster=by).differential_test()
        for by in (None, "id", "g")
    )
    assert not few.pvalue < 0.2  # three clusters can show nothing
    assert many.pvalue == pytest.approx(rows.pvalue, abs=0.15)


def test_overdispersed_counts_move_the_default_to_the_corrected_score():
    data, random = simulate(6000), np.random.default_rng(1)
    assert mm.regress("poisson ~ w + x", data, "poisson", error=KNOWN).method == "likelihood"
    data["y"] = random.poisson(np.exp(data.true + 0.5 * data.x) * random.gamma(2, 0.5, len(data)))
    fit = mm.regress("y ~ w + x", data, "poisson", error=KNOWN)
    assert (fit.method, codes(fit)) == ("score", {"outcome_shape"})
    assert abs(fit.params["w"] - 1) < 2 * fit.std_errors["w"]
    assert abs(fit.likelihood.params["w"] - 1) > 4 * fit.likelihood.std_errors["w"]
    assert fit.predict()["p_true"].mean() == pytest.approx(data.true.mean(), abs=0.02)


def test_the_corrected_score_of_a_mean_is_the_corrected_prevalence():
    many = mm.Misclassified("w", false_positive=(100, 1000), false_negative=(150, 1000))
    fit, share = mm.regress("w ~ 1", DATA, "linear", error=many), mm.prevalence(DATA, many)
    assert fit.params["Intercept"] == pytest.approx(share.estimate)
    assert fit.std_errors["Intercept"] == pytest.approx(share.std_errors.iloc[0], rel=2e-3)
