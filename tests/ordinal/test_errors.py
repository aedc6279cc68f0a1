"""Misclassified grades, and the stereotype and trend odds models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, xlogy

import mismeasure as mm
from calibration import _grades as simulated
from calibration._grades import MATRIX

TRUE = simulated.grades(0, 60, 20)
DATA = simulated.with_errors(1, TRUE)
COUNTS = simulated.validation_counts(np.random.default_rng(2))
LEVELS = [1, 2, 3, 4]


def fitted(formula="y ~ x + t", data=DATA, **known):
    return mm.ordinal(formula, data, error=mm.Misclassified("y", **known))


def codes(fit):
    return [finding.code for finding in fit.findings]


@pytest.mark.parametrize(
    "known",
    [{"matrix": MATRIX}, {"truth": "truth"}, {"counts": COUNTS}, {}],
    ids=list,
)
def test_the_correction_recovers_what_errors_shrink(known):
    data = simulated.with_errors(3, simulated.grades(4, 500, 20))
    fit, truth = (
        fitted("y ~ x + t + (1 | g)", data, **known),
        pd.Series({"x": 1, "t": -0.6, "sd(g)": 0.8}),
    )
    assert ((fit.params - truth) / fit.std_errors).abs().max() < 3
    assert mm.ordinal("y ~ x + t + (1 | g)", data).conf_int().loc["x", "upper"] < 0.95
    assert codes(fit) == ([] if known else ["rates_from_shape"])


def test_the_likelihood_joins_unchecked_rows_checked_rows_and_counts():
    fit = fitted(truth="truth", counts=COUNTS)
    eta = DATA[["x", "t"]].to_numpy() @ fit.coef.to_numpy()
    p = np.diff(expit(fit.thresholds.to_numpy() - eta[:, None]), prepend=0, append=1)
    joint = p * fit.matrix.to_numpy().T[DATA["y"] - 1]
    allowed = DATA[["truth"]].isna().to_numpy() | (DATA[["truth"]].to_numpy() == LEVELS)
    loglik = (
        np.log((joint * allowed).sum(axis=1)).sum()
        + xlogy(COUNTS.to_numpy(), fit.matrix.to_numpy()).sum()
    )
    assert fit.loglik == pytest.approx(loglik)
    assert_allclose(fit.predict().iloc[:, :4], p)
    assert_allclose(fit.predict(recorded=True).iloc[:, :4], p @ fit.matrix.to_numpy())


def test_with_every_row_checked_the_recorded_grades_do_not_matter():
    fit, exact = (
        fitted(data=DATA.assign(truth=TRUE["y"]), truth="truth"),
        mm.ordinal("y ~ x + t", TRUE),
    )
    assert_allclose(fit.tidy().iloc[:5], exact.tidy(), atol=1e-4)
    assert_allclose(fit.matrix, pd.crosstab(TRUE["y"], DATA["y"], normalize="index"), atol=1e-6)
    assert fit.conf_int().loc["error(1->4)", "upper"] == pytest.approx(
        3.84 / ((TRUE["y"] == 1).sum() + 3.84), 1e-3
    )


def test_one_step_errors_can_be_tested_against_any_errors():
    assert fitted(truth="truth", adjacent=True).compare(fitted(truth="truth")).df == 10
    with pytest.raises(mm.InputError, match="validation data"):
        fitted(truth="truth").compare(fitted(counts=COUNTS))


def test_one_step_rates_may_be_known_or_counted():
    known, counted = fitted(down=0.1, up=0.15), fitted(down=(10, 100), up=(15, 100))
    assert_allclose(known.params, fitted(matrix=MATRIX).params)
    assert counted.std_errors["1|2"] > 1.1 * known.std_errors["1|2"]
    assert_allclose(
        fitted(down=(10**7, 10**8), up=0.15).std_errors.iloc[:5], known.std_errors, rtol=1e-3
    )
    assert fitted(truth="truth", equal=True).names[-1] == "down_and_up"


def test_two_categories_agree_with_the_binary_model():
    data = DATA.assign(y=1 * (DATA["y"] > 2))
    error = mm.Misclassified("y", sensitivity=0.9, specificity=0.95)
    ours, binary = (
        mm.ordinal("y ~ x + t", data, error=error),
        mm.regress("y ~ x + t", data, error=error),
    )
    assert_allclose(ours.coef, binary.params[["x", "t"]], atol=1e-4)


def test_labels_settle_the_order_and_the_way_round(tmp_path):
    frame = pd.DataFrame(MATRIX, LEVELS, LEVELS).rename_axis(index="true", columns="y")
    frame.to_csv(tmp_path / "matrix.csv")
    for matrix in [frame.T, frame.iloc[::-1, [2, 0, 1, 3]], tmp_path / "matrix.csv"]:
        assert_allclose(fitted(matrix=matrix).matrix, MATRIX)
    counts = pd.crosstab(DATA["y"], DATA["truth"])
    assert_allclose(fitted(counts=counts).params, fitted(counts=counts.T).params)


CYCLE = 0.8 * np.eye(4) + 0.2 * np.roll(np.eye(4), 1, axis=1)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"matrix": MATRIX.T}, "probably transposed"),
        ({"matrix": CYCLE}, "both add up to 1"),
        ({"matrix": COUNTS}, "pass them as counts"),
        ({"matrix": np.eye(3)}, "has 4 categories"),
        ({"matrix": [[1, 0], [1]]}, "square table"),
        ({"matrix": -MATRIX}, "0 or more"),
        ({"matrix": np.eye(4)[[0, 1, 1, 3]]}, "never gives"),
        ({"matrix": pd.DataFrame(MATRIX, list("abcd"), list("abcd"))}, "is labelled"),
        ({"matrix": np.eye(4), "truth": "truth"}, "ruled out in rows"),
        ({"matrix": MATRIX, "adjacent": True}, "not both"),
        ({"counts": COUNTS.to_numpy()}, "which way round"),
        ({"counts": COUNTS + 1, "adjacent": True}, "true '1' recorded as '3'"),
        ({"counts": COUNTS / 7}, "whole numbers"),
        ({"down": 0.6, "up": 0.5}, "less than 1"),
        ({"sensitivity": 0.9}, "give down and up"),
        ({"instrument": "t"}, "no instrument"),
        ({"truth": "g"}, "not among the levels"),
    ],
)
def test_bad_knowledge_is_named(known, message):
    with pytest.raises(mm.InputError, match=message):
        fitted(**known)


def test_only_the_outcome_can_be_misclassified():
    with pytest.raises(mm.InputError, match="corrects its outcome"):
        mm.ordinal("y ~ t", DATA, error=mm.Misclassified("t"))


@pytest.mark.parametrize(
    "known",
    [
        {"down": 0.0, "up": 0.55},
        {"down": 0.5, "up": 0.3},
        {"down": 0.3, "up": 0.02, "truth": "truth"},
    ],
)
def test_rates_that_contradict_the_data_are_reported(known):
    assert "errors_contradict_data" in codes(fitted(**known))


def test_a_category_too_rare_for_its_errors_is_reported():
    data = DATA.assign(y=DATA["y"].where((DATA["y"] < 4) | (DATA.index % 50 == 0), 3))
    assert "errors_contradict_data" in codes(fitted(data=data, matrix=MATRIX))


def test_rates_need_covariates_or_validation():
    bare = fitted("y ~ 1")
    assert codes(bare) == ["not_identified"]
    assert bare.params.isna().all()
    assert "weakly_identified" in codes(fitted("y ~ t"))


def test_a_matrix_that_merges_categories_loses_only_their_threshold():
    merged, error = (
        TRUE.assign(y=TRUE["y"].replace(3, 2)),
        mm.Misclassified("y", matrix=np.eye(4)[[0, 1, 1, 3]]),
    )
    fit = mm.ordinal("y ~ x", merged, levels=LEVELS, error=error)
    assert fit.undetermined == ("2|3",)
    assert_allclose(fit.tidy().drop("2|3"), mm.ordinal("y ~ x", merged).tidy(), atol=1e-3)


def test_fit_tests_and_selection_use_the_corrected_model():
    fit = fitted("y ~ x + t + f + (1 | g)", truth="truth", adjacent=True)
    result = fit.goodness_of_fit()
    assert min(result.pvalue, result.proportional_odds.pvalue) > 0.01
    assert mm.stepwise(fit, enter=0.01).fit.names[3:] == ("x", "t", "sd(g)", "down", "up")


def test_sensitivity_refits_with_each_pair_of_rates():
    naive = mm.ordinal("y ~ x + t", DATA)
    table = naive.sensitivity("t", down=[0, 0.1], up=[0, 0.15]).table[
        ["estimate", "lower", "upper"]
    ]
    for row, fit in [(0, naive), (3, fitted(matrix=MATRIX))]:
        assert_allclose(table.iloc[row], fit.tidy().loc["t", table.columns], atol=1e-5)
    assert naive.sensitivity(down=[0], up=[0, 0.7]).findings[0].code == "rates_contradicted"


def test_a_corrected_fit_is_saved_with_its_profile_intervals(tmp_path):
    fit = fitted()
    fit.save(tmp_path / "fit.json")
    assert str(mm.load(tmp_path / "fit.json")) == str(fit)
    assert_allclose(fit.conf_int().iloc[3:], fit.conf_int(method="profile").iloc[3:])


def test_a_trend_over_three_categories_is_the_nominal_model():
    data = TRUE.assign(y=TRUE["y"].clip(upper=3))
    trend, nominal = (
        mm.ordinal("y ~ x + (1 | g)", data, **{kind: "t"}) for kind in ("trend", "nominal")
    )
    assert trend.loglik == pytest.approx(nominal.loglik)
    assert trend.params["t"] + trend.params["trend(t)"] == pytest.approx(
        -nominal.params["2|3:t"], abs=1e-4
    )


def test_the_stereotype_model_with_one_covariate_is_the_multinomial():
    data = simulated.stereotyped(0).assign(w=lambda rows: 1 + rows.index % 2)
    fit = mm.stereotype("y ~ x", data, counts="w")
    theirs = smf.mnlogit("y ~ x", data.loc[data.index.repeat(data["w"])]).fit(disp=False)
    assert fit.loglik == pytest.approx(theirs.llf)
    assert fit.std_errors["x"] == pytest.approx(theirs.bse.iloc[1, -1], 1e-5)
    assert_allclose(fit.predict().iloc[:, :4], theirs.predict(data), atol=1e-6)


def test_scores_out_of_order_are_tied_exactly():
    fit = mm.stereotype("y ~ x + t", simulated.stereotyped(0, scores=(0, 0.8, 0.3, 1)))
    assert fit.scores["2"] == fit.scores["3"]
    assert codes(fit) == ["tied_scores"]
    assert fit.std_errors.notna().all()


def test_the_stereotype_model_says_when_its_scores_mean_little():
    assert "weak_scores" in codes(mm.stereotype("y ~ f", TRUE))
    assert mm.stereotype("y ~ x + I(2 * x)", TRUE).coef.isna().tolist() == [False, True]
    assert mm.stereotype("y ~ 1", TRUE).undetermined == ("score[2]", "score[3]")
    assert "separation" in codes(mm.stereotype("y ~ latent", TRUE))
    with pytest.raises(mm.InputError, match="no random effects"):
        mm.stereotype("y ~ x + (1 | g)", TRUE)


def test_alternatives_prefer_the_model_that_made_the_data():
    scored = simulated.stereotyped(1, 3000, scores=(0, 0.05, 0.95, 1), effects=(2.5, -1))
    for data, best in [
        (scored, "stereotype"),
        (simulated.grades(1, 3000, 1, sd=0), "proportional odds"),
    ]:
        table = mm.ordinal("y ~ x + t", data).alternatives().table.set_index("model")
        assert table["bic"].idxmin() == best
        assert table["parameters"].tolist() == [5, 7, 9, 7]
