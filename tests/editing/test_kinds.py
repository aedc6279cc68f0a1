"""`mm.editing`: its arithmetic, and what it makes of awkward surveys."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_t

import mismeasure as mm
from calibration._surveys import HELD_OUT, TUNED_ON, misses, with_errors, worked
from calibration.surveys import Stratified
from mismeasure.methods.editing.core.covariates import CovariateMoments, RowRegression
from mismeasure.methods.editing.kinds.catalogue import SEVERAL, USUAL_KINDS, ErrorShares
from mismeasure.methods.editing.kinds.kernel import Detail, class_sums, exp
from mismeasure.methods.editing.kinds.model import KindsAssessment
from mismeasure.methods.editing.kinds.sweep import swept_rows
from tests import reference

FORMULA = "a + b ~ x"
PRIOR = ErrorShares.unchecked(USUAL_KINDS, np.array([kind.prior for kind in USUAL_KINDS]))


def simulate(rows=800, seed=0):
    random = np.random.default_rng(seed)
    x = random.lognormal(3, 1, rows)
    a, b = x * random.lognormal([[2], [1]], [[0.2], [0.3]], (2, rows))
    return pd.DataFrame({"a": a, "b": b, "x": x, "g": random.choice(list("pqr"), rows)})


def sums_at(sigma, residuals):
    regression = RowRegression(
        residuals, np.array([sigma], float), np.zeros(residuals.shape[1], np.intp)
    )
    swept = swept_rows(regression, ~np.isnan(residuals))
    return class_sums(swept, np.nan_to_num(residuals).copy(), PRIOR, Detail.ALL)


def test_the_exponential_is_exact_enough():
    points = np.linspace(-299, 299, 4001)
    assert_allclose(list(map(exp, points)), np.exp(points), rtol=1e-10)


def test_each_ratio_is_one_of_t_densities_over_the_observed_cells():
    random = np.random.default_rng(0)
    factor = random.normal(0, 0.3, (5, 5))
    sigma, residuals = factor @ factor.T, random.normal(0, 1.5, (5, 40))
    residuals[1:][random.random((4, 40)) < 0.4] = np.nan
    for row, ratios in zip(residuals.T, sums_at(sigma, residuals).ratios.T, strict=True):
        seen = ~np.isnan(row)
        r, scale, n = row[seen], sigma[np.ix_(seen, seen)], seen.sum()

        def density(centre, scale, r=r):
            return multivariate_t(centre, scale, df=4).pdf(r)

        right = density(0 * r, scale)
        several = density(0 * r, np.diag(scale.diagonal() + 1.44)) if n > 1 else 0
        assert ratios[SEVERAL] == pytest.approx(several / right, rel=1e-8)
        for kind, ratio in zip(USUAL_KINDS[SEVERAL + 1 :], ratios[SEVERAL + 1 :], strict=True):
            every, *each = (
                density(kind.shift * a, scale + kind.deviation**2 * np.outer(a, a))
                for a in [np.ones(n), *np.eye(n)]
            )
            assert ratio == pytest.approx((every + np.mean(each)) / 2 / right, rel=1e-8)


def test_the_reference_classes():
    case = json.loads(reference.path("real-editing", "expected.json").read_text())["classes"]
    residuals, close = (
        np.array(case["residuals"], float).T.copy(),
        {"rtol": case["rtol"], "atol": case["atol"]},
    )
    sums, names = sums_at(case["sigma"], residuals), [kind.name for kind in USUAL_KINDS]
    assert_allclose(sums.ratios[list(map(names.index, case["kinds"]))].T, case["ratios"], **close)
    scale = 1 / (1 + PRIOR.shares @ sums.ratios)
    assert_allclose(1 - scale, case["p_error"], **close)
    assert_allclose((1 + sums.changes.sum(axis=0) * scale).T, case["mean_f"], **close)
    assert_allclose((sums.cells[0] * scale).T, case["p_cell"], **close)
    assert_allclose((sums.cells[1] * scale).T, case["mean_square_f_minus_1"], **close)


def test_doubts_are_the_slopes_of_the_expected_values():
    frame = simulate(200)
    frame.loc[:2, "a"] *= [4, 0, -1]
    assessed = mm.editing(FORMULA, frame).assessed
    doubts = np.empty((assessed.n_doubts, 2, 200))
    assessed.doubts(slice(None), np.ones(200), doubts)

    def expected(step):
        shares = ErrorShares.unchecked(USUAL_KINDS, assessed.shares.shares * np.exp(step))
        return KindsAssessment.of(
            assessed.model, assessed.dataset, assessed.placed, shares
        ).expected

    slopes = np.array([(expected(step) - expected(-step)) / 2e-4 for step in 1e-4 * np.eye(10)])
    assert_allclose(doubts[:2], slopes[:2], rtol=1e-4, atol=1e-6)
    # The kinds of size leave out what they do to the value behind a zero or a wrong sign.
    assert_allclose(
        np.delete(doubts, [1, 2], 2), np.delete(slopes, [1, 2], 2), rtol=1e-3, atol=1e-6
    )


def test_an_unknown_covariate_takes_its_conditional_distribution():
    x = np.random.default_rng(0).multivariate_normal([1, 2], [[1, 0.6], [0.6, 2]], 200_000).T
    moments = CovariateMoments.of(np.vstack([np.ones(x.shape[1]), x]))
    row, coef = np.array([[1], [3], [np.nan]]), np.array([[[0.5], [1], [2]]])
    regression = RowRegression.of(row, np.zeros(1, np.intp), coef, np.full((1, 1, 1), 0.1), moments)
    assert regression.centre.item() == pytest.approx(0.5 + 3 + 2 * (2 + 0.6 * 2), rel=0.005)
    assert regression.variances.item() == pytest.approx(0.1 + 4 * (2 - 0.36), rel=0.01)


def test_the_fit_finds_heavy_tailed_truth_through_errors_and_gaps():
    random, sigma = np.random.default_rng(1), np.array([[0.04, 0.03], [0.03, 0.09]])
    x = random.lognormal(3, 1, 60_000)
    values = x[:, None] ** [0.9, 1.1] * np.exp(
        np.array([2, 1]) + multivariate_t(shape=sigma, df=4, seed=1).rvs(len(x))
    )
    values[random.random(len(x)) < 0.03] *= 1000
    values[random.random(values.shape) < 0.2] = np.nan
    fit = mm.editing(FORMULA, {"a": values[:, 0], "b": values[:, 1], "x": x})
    assert_allclose(fit.coef, [[2, 1], [0.9, 1.1]], atol=0.03)
    assert_allclose(fit.sigma, sigma, rtol=0.12)
    assert fit.shares["thousand"] == pytest.approx(0.03, abs=0.005)


@pytest.mark.parametrize(
    ("factor", "kind", "reason"),
    [
        (1000, "thousand", "b looks 1,000 times too large"),
        (0.001, "thousandth", "b looks 1,000 times too small"),
        (0, "zero", "b is zero, where a value is expected"),
        (-1, "sign", "b may have the wrong sign"),
        (0.1, "low", "b is far below its expected value"),
        (1e60, "wild", "b is nowhere near its expected value"),
    ],
)
def test_each_kind_of_error_comes_first_and_is_named(factor, kind, reason):
    frame = simulate()
    row, truth = frame["x"].idxmax(), frame["b"].sum()
    middling = (frame["x"] - 20).abs().idxmin()
    frame.loc[[row, middling], "b"] *= factor
    fit = mm.editing(FORMULA, frame)
    review = fit.review()
    assert row in review.rows[:2]
    assert review.table.loc[row, "reason"] == reason
    assert fit.predict().loc[middling, "error_kind"] == kind
    assert review.totals["b"] == pytest.approx(truth, rel=0.06)


def test_a_declared_factor_is_recognised():
    frame = simulate()
    frame.loc[:9, ["a", "b"]] /= 12
    fit = mm.editing(FORMULA, frame, unit_errors=[1000, 1 / 12])
    assert list(fit.shares.index[10:]) == ["× 0.0833"]
    assert_allclose(fit.predict()["a"][:10], 12 * frame["a"][:10], rtol=0.15)


@pytest.mark.parametrize(
    ("model", "unknown"), [("editing", 0), ("editing", np.nan), ("contamination", np.nan)]
)
def test_a_record_without_its_covariate_is_still_judged(model, unknown):
    frame = simulate()
    frame.loc[20:49, ["a", "b"]] *= np.random.default_rng(0).lognormal(size=(30, 2))
    frame.loc[[5, 6], "x"] = unknown
    frame.loc[5, ["a", "b"]] *= 1000
    review = getattr(mm, model)(FORMULA, frame).review()
    assert review.rows[0] == 5
    assert review.table.loc[6, "score"] > 0
    assert review.table.loc[6, "p_error"] < 0.2


@pytest.mark.parametrize("model", ["editing", "contamination"])
def test_the_thousandfold_retailer_without_staff_comes_first(model):
    frame = reference.frame("editing", "retailers.csv")
    review = getattr(mm, model)("turnover ~ staff", frame).review()
    assert frame.loc[review.rows[0]].iloc[0] == "RET14"


def test_rows_whose_covariate_is_zero_are_learnt_to_be_small():
    frame = simulate()
    plain = mm.editing(FORMULA, frame).review()
    masked = mm.editing(FORMULA, frame.assign(x=frame["x"].where(frame["x"] > 12, 0))).review()
    assert masked.n_selected <= plain.n_selected + 20


def test_zeros_are_no_errors_in_a_stratum_that_has_nothing_else():
    frame = simulate().assign(g=np.where(np.arange(800) < 60, "idle", "busy"))
    frame.loc[:59, "a"] = 0
    assert mm.editing(FORMULA, frame, by="g").predict()["p_error"][:60].max() < 0.1


def test_strata_have_their_own_fit_unless_they_are_tiny():
    frame = simulate(1500)
    frame.loc[frame["g"] == "q", "a"] = 1000 * frame["x"] ** 2 * np.sqrt(frame["a"] / frame["x"])
    frame.loc[:2, "g"] = "few"
    fit = mm.editing(FORMULA, frame, by="g")
    assert fit.strata["status"].to_dict() == {
        "few": "too_small",
        "p": "own",
        "q": "own",
        "r": "own",
    }
    assert_allclose(fit.coef["a"].xs("log(x)", level="term"), [1, 2, 1], atol=0.03)
    assert fit.sigma.loc[("q", "a"), "a"] / fit.sigma.loc[("p", "a"), "a"] == pytest.approx(
        0.25, abs=0.07
    )
    assert fit.predict()["outlier"][3:].sum() <= 3


def test_copied_values_do_not_collapse_the_fit():
    frame = simulate()
    fit = mm.editing(FORMULA, frame.assign(a=frame["x"]))
    assert fit.sigma.loc["a", "a"] == pytest.approx(1e-4)
    assert fit.review().n_selected < 10


def test_repeated_rows_all_count_in_the_fit():
    frame = simulate(300).round()
    once, often = (
        mm.editing(FORMULA, pd.concat([frame] * n, ignore_index=True)) for n in (20, 200)
    )
    assert_allclose(often.coef, once.coef, atol=0.002)


@pytest.mark.parametrize(
    ("formula", "change", "options", "cause"),
    [
        (FORMULA, {"a": 0}, {}, "'a' has 0 values other than 0"),
        (FORMULA, {"x": -np.arange(800.0)}, {}, r"write I\(x\)"),
        ("a ~ x + z", {"z": lambda frame: 2 * frame["x"]}, {}, "collinear"),
        ("log(a) ~ x", {}, {}, "plain columns"),
        (FORMULA, {}, {"unit_errors": 0}, "factors such as 12"),
        (FORMULA, {}, {"unit_errors": [[1000, 1]]}, "must be a number"),
    ],
)
def test_what_cannot_be_fitted_is_named(formula, change, options, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.editing(formula, simulate().assign(**change), **options)


@pytest.mark.parametrize(
    "population",
    [TUNED_ON["Spain"], HELD_OUT["colleges"], Stratified("a + b ~ x", (1000, 100))],
    ids=["Spain", "colleges", "small strata"],
)
def test_the_cycle_keeps_its_promise(population):
    missed = 0
    for seed, errors in enumerate(["zero", "mixed", "thousand", "quarter"] * 10):
        random = np.random.default_rng(seed)
        truth = population.survey(random)
        data = with_errors(truth, population.responses, errors, random)
        fit = mm.editing(population.formula, data, by="stratum" if "stratum" in data else None)
        missed += misses(worked(fit.review(), truth).corrected(), truth, population.responses)
    assert missed <= 4  # at a true 5%, more has a probability of 5%


def test_a_loaded_fit_reviews_as_the_original(tmp_path):
    firms = mm.example_survey(600)
    firms.loc[:20, "staff"] = 0
    fit = mm.editing("turnover + investment ~ staff", firms, by="sector", unit_errors=12)
    fit.save(tmp_path / "fit.json")
    loaded = mm.load(tmp_path / "fit.json").review(data=firms)
    pd.testing.assert_frame_equal(loaded.table, fit.review().table, check_exact=True)
    assert loaded.findings == fit.review().findings
