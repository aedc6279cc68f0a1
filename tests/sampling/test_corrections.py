"""Each correction of a variance, against a value that is worked out apart from the code."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import fractional_matrix_power, sqrtm
from scipy.special import expit

import mismeasure as mm
from mismeasure.data.sampling import Sampling
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.sandwich import Influence, sandwich
from mismeasure.models.two_phase.guess import guess_from_checks
from tests.sampling.fits import CHECKED, DATA, EXACT, INSTRUMENT, KNOWN, codes


def mean_of(data, error=EXACT, **options):
    return mm.regress("label ~ 1", data, "linear", error=error, **options).tidy().iloc[0]


def test_the_mean_of_equal_units_has_the_variance_of_their_means():
    data = DATA.assign(g=DATA.index % 9)
    found = mean_of(data, survey=mm.Survey(cluster="g"))
    assert (found["std_error"], found["df"]) == pytest.approx(
        (data.groupby("g")["label"].mean().sem(), 8)
    )


def test_so_it_has_with_clusters_too_many_to_need_more():
    data = DATA.assign(g=DATA.index % 300)
    assert mean_of(data, cluster="g")["std_error"] == pytest.approx(
        data.groupby("g")["label"].mean().sem()
    )


def test_strata_add_their_variances_less_their_sampled_shares():
    data = DATA.assign(stratum=DATA["v"], size=2000 + 1000 * DATA["v"])
    sizes, groups = np.array([2000, 3000]), data.groupby("stratum")["label"]
    data["w"] = (sizes / groups.size())[data["stratum"]].to_numpy()
    variance = ((sizes / 5000) ** 2 * (1 - groups.size() / sizes) * groups.sem() ** 2).sum()
    found = mean_of(data, survey=mm.Survey(weights="w", strata="stratum", population="size"))
    assert (found["std_error"] ** 2, found["df"]) == pytest.approx((variance, len(data) - 2))


def test_a_lonely_unit_is_compared_with_the_mean_of_all():
    data = pd.DataFrame({"label": [1, 0, 0, 1, 1], "stratum": list("aaaab")})
    fit = mm.prevalence(data, EXACT, survey=mm.Survey(strata="stratum"))
    assert fit.std_errors.iloc[0] ** 2 == pytest.approx((4 / 3 * 4 * 0.5**2 + 0.4**2) / 25)
    assert codes(fit) == ["lonely_stratum"]


def test_jackknife_weights_give_the_variance_of_their_units():
    data = DATA.assign(g=DATA.index % 9)
    replicates = {f"r{at}": (data["g"] != at) * data["w"] * 9 / 8 for at in range(9)}
    survey = mm.Survey(weights="w", replicates=list(replicates), scale=8 / 9)
    found = mean_of(data.assign(**replicates), survey=survey)
    np.testing.assert_allclose(found, mean_of(data, survey=mm.Survey(weights="w", cluster="g")))


@pytest.mark.parametrize("n_clusters", [5, 40])
def test_bias_reduction_and_its_df_follow_their_formulas(n_clusters):
    random = np.random.default_rng(0)
    cluster = np.r_[np.arange(n_clusters), (n_clusters * random.random(60) ** 2).astype(int)]
    scores, bread = random.normal(size=(len(cluster), 3)), random.normal(size=(2, 3))
    weights = random.uniform(0.8, 1.2, len(cluster))
    found = sandwich(Influence(scores, bread), Sampling(np.ones(len(cluster)), weights, cluster))
    root = sqrtm((scores.T * weights) @ scores)
    white = scores @ np.linalg.inv(root)
    for at, c in enumerate(bread @ root):
        variance, shares, shared = 0, [], []
        for own in cluster == np.arange(n_clusters)[:, None]:
            leverage = (white[own].T * weights[own]) @ white[own]
            a = fractional_matrix_power(np.eye(3) - leverage, -0.5).real @ c
            b, share = leverage @ a, a @ leverage @ a - a @ leverage @ leverage @ a
            if np.trace(leverage) <= 0.01:
                a, b, share = c * (n_clusters / (n_clusters - 1)) ** 0.5, 0 * c, c @ leverage @ c
            variance += (a @ (weights[own] @ white[own])) ** 2
            shares.append(share)
            shared.append(b)
        products = np.array(shared) @ np.array(shared).T
        noise = (
            np.square(shares).sum()
            + np.square(products).sum()
            - np.square(products.diagonal()).sum()
        )
        assert found.covariance[at, at] == pytest.approx(variance)
        assert found.df[at] == pytest.approx(min(sum(shares) ** 2 / noise, n_clusters - 1))


def test_a_variance_that_few_rows_carry_has_few_df():
    scores = np.array([[4.0], [-1], [-1], [-1], [-1]])
    found = sandwich(Influence(scores, is_heavy_tailed=True), Sampling.independent(np.ones(5)))
    assert found.df[0] == pytest.approx(4)  # 2 / (260/400 − 1/5) is more than the rows allow
    scores = np.r_[9.0, -np.ones(9)][:, None]
    found = sandwich(Influence(scores, is_heavy_tailed=True), Sampling.independent(np.ones(10)))
    assert found.df[0] == pytest.approx(2 / (6570 / 8100 - 1 / 10))


@pytest.mark.parametrize(
    "error", [CHECKED, mm.Misclassified("label", sensitivity=0.9, specificity=0.9)]
)
def test_estimating_equations_take_those_df(error):
    rare = DATA.assign(x=DATA.index < 12)
    table = mm.regress("label ~ x", rare, "linear", error=error).tidy()
    assert table["df"].iloc[1] < 60 < table["df"].iloc[0]


def test_a_test_of_several_estimates_takes_hotellings_f():
    test = HypothesisTest.hotelling("", "", np.array([1.0, 2]), np.eye(2), np.array([4.0, 12]))
    assert test.pvalue == pytest.approx(stats.f.sf(5 * 5 / (6 * 2), 2, 5))
    assert not HypothesisTest.hotelling("", "", np.ones(3), np.eye(3), np.full(3, 2.0)).available


def test_the_instrument_takes_students_t_and_the_design_effect():
    # Copies within a unit add nothing, so the profile is that of the rows at a level for t.
    rows = mm.regress("y ~ label", DATA, error=INSTRUMENT)
    data = pd.concat([DATA] * 2).reset_index(names="id")
    copies = mm.regress("y ~ label", data, error=INSTRUMENT, survey=mm.Survey(cluster="id"))
    # The survey's variance also has the factor n/(n − 1).
    level = 2 * stats.t.cdf(stats.norm.ppf(0.975) * (1 - 1 / len(DATA)) ** 0.5, len(DATA) - 1) - 1
    np.testing.assert_allclose(copies.conf_int(level), rows.conf_int(), rtol=2e-3)
    few = mm.regress("y ~ label", DATA, error=INSTRUMENT, survey=mm.Survey(cluster="region")).tidy()
    width = (few["upper"] - few["lower"]) / few["std_error"]
    assert width["label"] == pytest.approx(2 * stats.t.ppf(0.975, 2), rel=0.05)


def test_a_profile_takes_them_too():
    # With so many rows a profile is Wald's interval, whatever the sandwich's size and df.
    data = pd.concat([DATA] * 10)
    fit = mm.regress("label ~ z", data, error=KNOWN, survey=mm.Survey(cluster="g"))
    widths = (np.diff(fit.conf_int(method=method)) for method in ("profile", "wald"))
    np.testing.assert_allclose(*widths, rtol=0.01)


def test_the_instruments_strength_allows_for_clusters():
    data = DATA.assign(g=DATA.index % 9)
    v = data["v"] - data["v"].mean()
    noise = data["label"] - data.groupby("v")["label"].transform("mean")
    variance = 9 / 8 * ((v * noise).groupby(data["g"]).sum() ** 2).sum()
    fit = mm.regress("y ~ label", data, error=INSTRUMENT, cluster="g")
    assert fit.first_stage_f == pytest.approx((v @ data["label"]) ** 2 / variance)


def test_a_share_has_korn_and_graubards_limits():
    data = DATA.assign(g=DATA.index % 9)
    q, variance = data["label"].mean(), data.groupby("g")["label"].mean().sem() ** 2
    n = min(q * (1 - q) / variance * (stats.t.ppf(0.975, 899) / stats.t.ppf(0.975, 8)) ** 2, 900)
    limits = stats.beta.ppf([0.025, 0.975], [n * q, n * q + 1], [n - n * q + 1, n - n * q])
    found = mm.prevalence(data, EXACT, survey=mm.Survey(cluster="g")).conf_int()
    np.testing.assert_allclose(found.iloc[0], limits)


def test_a_share_has_no_more_rows_than_there_are():
    data = pd.DataFrame({"label": np.arange(400) % 4 == 0, "g": np.arange(400) // 20})
    data.loc[0, "label"] = False
    limits = stats.binomtest(99, 400).proportion_ci()
    np.testing.assert_allclose(mm.prevalence(data, EXACT, cluster="g").conf_int().iloc[0], limits)


@pytest.mark.parametrize("tuning", [0, 1])
def test_estimated_shares_checked_give_the_double_sampling_variance(tuning):
    groups = DATA.groupby("label")["checked"]
    shares, means = groups.size() / len(DATA), groups.mean()
    between = shares @ (means - shares @ means) ** 2 / len(DATA)
    variance = between + (shares**2 * means * (1 - means) / groups.count()).sum()
    found = mean_of(DATA, CHECKED, guess="label", tuning=tuning)
    assert found["std_error"] ** 2 == pytest.approx(variance)


def test_a_label_that_was_never_found_wrong_may_still_be():
    data = DATA.assign(checked=DATA["label"].where(DATA.index % 10 == 0))
    error = mm.Misclassified("label", truth="checked", probability=0.1)
    found = mean_of(data, error, guess="label", tuning=1)
    # Two errors for each label, each of which would stand for ten rows.
    variance = data["label"].var(ddof=0) / 900 + 2 * 2 * (1 - 0.1) / 0.1**2 / 900**2
    assert found["std_error"] ** 2 == pytest.approx(variance)


def test_a_checked_row_gets_the_guess_that_it_would_have_unchecked():
    data = DATA.head(150)
    rows = mm.regress("label ~ z + v", data, error=CHECKED).labelled
    coefficients, guess = guess_from_checks(rows)
    wrong = next(at for at in rows.checked_rows if rows.truth[at] != rows.label.values[at])
    hidden = data.assign(checked=data["checked"].mask(data.index == wrong))
    without = guess_from_checks(mm.regress("label ~ z + v", hidden, error=CHECKED).labelled)[1]
    with_itself = expit(
        coefficients @ [1, *data.loc[wrong, ["label"]], 1, *data.loc[wrong, ["z", "v"]]]
    )
    assert abs(guess[1, wrong] - without[1, wrong]) < 0.3 * abs(with_itself - without[1, wrong])


@pytest.mark.parametrize("how", [{}, {"cluster": "g", "repeats": "g"}], ids=["rows", "clusters"])
@pytest.mark.parametrize("kind", ["likelihood", "score", "ordinal", "prevalence"])
def test_with_very_many_rows_only_the_validation_counts_are_uncertain(kind, how):
    data = DATA.assign(n=10**4)
    error = mm.Misclassified("label", false_positive=(100, 1000), false_negative=(300, 2000))
    options = {"error": error, "counts": "n", "weights": "w", **how}
    q, rates = np.average(data["label"], weights=data["w"]), np.array([0.1, 0.15])
    scale = stats.logistic.ppf if kind in ("likelihood", "ordinal") else np.positive
    slopes = central_differences(lambda r: scale((q - r[0]) / (1 - r.sum())), rates)
    fit = {
        "likelihood": lambda: mm.regress("label ~ 1", data, **options),
        "score": lambda: mm.regress("label ~ 1", data, "linear", **options),
        "ordinal": lambda: mm.ordinal("label ~ 1", data, **options),
        "prevalence": lambda: mm.prevalence(data, **options),
    }[kind]()
    expected = (slopes**2 @ (rates * (1 - rates) / [1000, 2000])) ** 0.5
    assert fit.std_errors.iloc[0] == pytest.approx(expected, rel=0.02)
