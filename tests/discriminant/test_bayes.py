import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from scipy.stats import invwishart, multivariate_normal
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import mismeasure as mm
from mismeasure.methods.classification.normal import orthant_covariance
from tests.discriminant.samples import groups

FRAME = groups((8, 11), p=3, shift=0.7)
SLOPES, CONSTANT = np.array([1.0, -0.5, 0.3]), 0.2


def test_the_kernel_is_a_bivariate_normal_covariance():
    for h, k, rho in [(0.3, -1.2, 0.6), (-2, -2, 0.95), (1, 0.5, -0.8)]:
        joint = multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf([h, k])
        assert orthant_covariance(h, k, rho) == pytest.approx(joint - ndtr(h) * ndtr(k), abs=1e-7)


@pytest.mark.parametrize("covariance", ["common", "separate", "spherical"])
def test_estimate_and_rms_match_draws_from_the_posterior(covariance):
    random, draws, nu, df = np.random.default_rng(0), 40_000, 2.0, 6
    centres, scale = np.array([[0, 0, 0], [0.5, 0, 1]]), 3 * np.eye(3)
    parts = [part.drop(columns="g").to_numpy() for _, part in FRAME.groupby("g")]
    scatters = [
        (len(x) - 1) * np.cov(x.T) + np.outer(*[x.mean(0) - m] * 2) * len(x) * nu / (len(x) + nu)
        for x, m in zip(parts, centres, strict=True)
    ]
    common = invwishart(df + len(FRAME), scale + sum(scatters)).rvs(draws, random)
    errors = []
    for sign, x, m, scatter in zip([1, -1], parts, centres, scatters, strict=True):
        variance = SLOPES @ common @ SLOPES
        if covariance == "separate":
            variance = SLOPES @ invwishart(df + len(x), scale + scatter).rvs(draws, random) @ SLOPES
        elif covariance == "spherical":
            variance = (
                SLOPES @ SLOPES * (3 + scatter.trace()) / random.chisquare(df + x.size, draws)
            )
        mean = SLOPES @ (nu * m + x.sum(0)) / (nu + len(x)) + CONSTANT
        mean += np.sqrt(variance / (nu + len(x))) * random.standard_normal(draws)
        errors.append(ndtr(sign * mean / np.sqrt(variance)))
    first = random.beta(2 + 8, 3 + 11, draws)
    true = first * errors[0] + (1 - first) * errors[1]
    result = mm.bayes_error(
        (SLOPES, CONSTANT),
        FRAME,
        "g",
        covariance=covariance,
        nu=nu,
        prior_means=centres,
        prior_df=df,
        prior_scale=3 if covariance == "spherical" else scale,
        class_probability=(2, 3),
    )
    assert result.rate == pytest.approx(true.mean(), abs=4 * true.std() / draws**0.5)
    assert result.rms == pytest.approx(true.std(), rel=0.015)


@pytest.mark.parametrize("covariance", [np.eye(20), "common", "spherical"], ids=["known", "c", "s"])
def test_the_empirical_rms_allows_for_the_fitted_prior(covariance):
    random, runs = np.random.default_rng(1), []
    for _ in range(100):
        values = random.standard_normal((2, 20, 20))
        values[1, :, 0] += 1.5
        pooled = np.cov(values[0].T) + np.cov(values[1].T)
        slopes = np.linalg.solve(pooled, values[1].mean(0) - values[0].mean(0))
        constant, length = -slopes @ values.mean((0, 1)), np.linalg.norm(slopes)
        true = (ndtr(constant / length) + ndtr(-(1.5 * slopes[0] + constant) / length)) / 2
        frame = pd.DataFrame(values.reshape(40, 20)).assign(g=np.repeat([0, 1], 20))
        result = mm.bayes_error(
            (slopes, constant), frame, "g", covariance=covariance, class_probability=0.5
        )
        runs.append([result.rate - true, result.rms, result.rms_given_prior])
    actual, claimed, plugged_in = np.sqrt(np.mean(np.square(runs), axis=0))
    assert claimed == pytest.approx(actual, rel=0.25)
    assert plugged_in < 0.75 * actual


def test_every_form_of_a_rule_gives_one_answer():
    X, y = FRAME.drop(columns="g"), FRAME["g"]
    fit, shuffled = mm.discriminant("g ~ .", FRAME), FRAME.iloc[:, ::-1]
    results = [
        mm.bayes_error(fit),
        mm.bayes_error(fit, shuffled),
        mm.bayes_error((-fit.fisher, fit.cutoff), shuffled, "g"),
        mm.bayes_error((fit.fisher, -fit.cutoff), FRAME, "g", levels=["b", "a"]),
        mm.bayes_error(mm.DiscriminantClassifier().fit(X, y), shuffled, "g"),
    ]
    assert [r.rate for r in results] == pytest.approx([fit.error("bayes").rate] * 5)
    equal = mm.discriminant("g ~ .", FRAME, priors="equal")
    assert mm.bayes_error(equal, shuffled).rms == pytest.approx(equal.error("bayes").rms)
    logistic = LogisticRegression().fit(X, y)
    by_hand = mm.bayes_error((logistic.coef_[0], logistic.intercept_[0]), FRAME, "g")
    assert mm.bayes_error(logistic, shuffled, "g").rms == pytest.approx(by_hand.rms)
    assert "give or take" in str(by_hand)


@pytest.mark.parametrize(
    ("covariance", "df"), [("common", -2), ("separate", -1), ("spherical", -3)]
)
def test_the_flat_prior_is_jeffreys(covariance, df):
    fit = mm.discriminant("g ~ .", FRAME)
    flat = fit.error("bayes", covariance=covariance, prior="flat")
    assert flat.rate == pytest.approx(fit.error("bayes", covariance=covariance, prior_df=df).rate)
    assert flat.rate < fit.error("bayes", covariance=covariance).rate


def test_another_kind_of_rule_with_many_variables_is_warned_of():
    frame = groups((20, 20), p=20)
    means = frame.groupby("g").mean()
    slopes = means.loc["b"] - means.loc["a"]
    (finding,) = mm.bayes_error((slopes, -slopes @ means.mean()), frame, "g").findings
    assert finding.code == "pessimistic"
    fit = mm.discriminant("g ~ .", frame)
    assert not mm.bayes_error((-fit.fisher, fit.cutoff), frame, "g").findings


def test_a_constant_rule_is_wrong_on_one_group():
    result = mm.bayes_error((np.zeros(3), 1), FRAME, "g", class_probability=0.3)
    assert (result.rate, result.rms) == (0.3, 0)


def test_selected_rules_are_refused():
    X, y = FRAME.drop(columns="g"), FRAME["g"]
    for rule in [
        mm.discriminant("g ~ .", FRAME, select="sas"),
        mm.DiscriminantClassifier(select="sas").fit(X, y),
        make_pipeline(SelectKBest(k=1), LogisticRegression()).fit(X, y),
    ]:
        with pytest.raises(mm.InputError, match="invalid"):
            mm.bayes_error(rule, FRAME, "g")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "known"}, "matrix itself"),
        ({"covariance": np.ones((3, 3))}, "positive definite"),
        ({"nu": -1}, "0 or more"),
        ({"nu": 3}, "go together"),
        ({"prior": "flat", "nu": 0}, "'given'"),
        ({"prior_df": -30}, "needs at least"),
        ({"class_probability": 1.2}, "between 0 and 1"),
        ({"class_probability": (0.3, 0.7)}, "first group's probability"),
        ({"columns": ["x0"]}, "3 coefficients for 1 column"),
        ({"covarianse": "common"}, "did you mean 'covariance'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(mm.InputError, match=message):
        mm.bayes_error((SLOPES, CONSTANT), FRAME, "g", **options)
