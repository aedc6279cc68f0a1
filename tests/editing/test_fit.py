import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mismeasure as mm
from calibration.editing import simulate
from mismeasure.inference.algebra import central_differences

FORMULA = "y1 + y2 ~ x"


def survey(rows=600, seed=0, **design):
    return simulate(np.random.default_rng(seed), rows, **design)[0]


def codes(result):
    return [finding.code for finding in result.findings]


def direct_loglik(frame, coef, sigma, rate, inflation, shares=(1,), shifts=((0, 0),)):
    """The model written out with SciPy's densities."""
    residuals = (
        np.log(frame[["y1", "y2"]].to_numpy())
        - np.c_[np.ones(len(frame)), np.log(frame["x"])] @ coef
    )
    total = 0
    for seen in ([True, True], [True, False], [False, True]):
        rows = residuals[(~np.isnan(residuals) == seen).all(axis=1)]
        density = (
            sum(
                share
                * weight
                * stats.multivariate_normal.pdf(
                    (rows - shift)[:, seen], cov=scale * sigma[seen][:, seen]
                )
                for share, shift in zip(shares, shifts, strict=True)
                for weight, scale in [(1 - rate, 1), (rate, 1 + inflation)]
            )
            if len(rows)
            else 1
        )
        total += np.log(density).sum()
    return total


def unpack(block):
    return block[:4].reshape(2, 2).T, block[[4, 5, 5, 6]].reshape(2, 2)


def numerical_covariance(loglik, at, errors):
    gradient = central_differences(loglik, at, 1e-3 * errors)
    assert_allclose(gradient * errors, 0, atol=1e-4)
    slopes = lambda theta: central_differences(loglik, theta, 3e-3 * errors)  # noqa: E731
    return np.linalg.inv(-central_differences(slopes, at, 3e-3 * errors))


def test_maximum_and_covariance_match_a_direct_likelihood_with_gaps_and_overlapping_units():
    frame = survey(gaps=0.15)
    frame.loc[:59, ["y1", "y2"]] *= 6
    frame.loc[60:99, "y1"] *= 6
    fit = mm.contamination(FORMULA, frame, unit_errors=[[6, 6], [6, 1]])

    def loglik(theta):
        shares, shifts = [1 - theta[9:].sum(), *theta[9:]], np.log([[1, 1], [6, 6], [6, 1]])
        return direct_loglik(frame, *unpack(theta), *theta[7:9], shares, shifts)

    errors = fit.std_errors.to_numpy()
    assert fit.loglik == pytest.approx(loglik(fit.estimates.values), abs=1e-8)
    scale = np.outer(errors, errors)
    assert_allclose(
        fit.cov / scale,
        numerical_covariance(loglik, fit.estimates.values, errors) / scale,
        atol=1e-3,
    )


def test_strata_share_the_rate_and_match_a_direct_likelihood():
    frame = survey(400, strata=2, gaps=0.1)
    fit = mm.contamination(FORMULA, frame, by="stratum")

    def pack(coef, sigma, shared):
        blocks = [
            np.r_[coef.loc[s].T.stack(), sigma.loc[s].to_numpy().ravel()[[0, 1, 3]]] for s in "01"
        ]
        return np.r_[*blocks, shared]

    def loglik(theta):
        parts = frame.groupby("stratum")
        return sum(direct_loglik(part, *unpack(theta[7 * s :]), *theta[14:]) for s, part in parts)

    at, errors = (
        pack(fit.coef, fit.sigma, fit.params),
        pack(fit.coef_errors, fit.sigma_errors, fit.std_errors),
    )
    assert (fit.loglik, fit.n_parameters) == (pytest.approx(loglik(at), abs=1e-8), 16)
    assert_allclose(errors, np.sqrt(numerical_covariance(loglik, at, errors).diagonal()), rtol=1e-3)


def test_unfit_missing_and_unseen_strata_take_the_pooled_fit():
    frame = survey(strata=2).astype({"stratum": object})
    frame.loc[:4, "stratum"] = "tiny"
    frame.loc[5:34, ["stratum", "x"]] = ["flat", 7.0]
    frame.loc[35:64, "stratum"] = "copied"
    frame.loc[35:64, "y2"] = frame["y1"]
    frame.loc[65:66, "stratum"] = None
    fit, pooled = mm.contamination(FORMULA, frame, by="stratum"), mm.contamination(FORMULA, frame)
    statuses = {
        "0": "own",
        "1": "own",
        "copied": "exact_fit",
        "flat": "collinear",
        "tiny": "too_small",
    }
    assert fit.strata["status"].to_dict() == statuses
    assert {"pooled_strata", "missing_stratum"} <= set(codes(fit))
    assert fit.nobs == len(frame)
    pd.testing.assert_frame_equal(fit.predict().loc[:66], pooled.predict().loc[:66])
    pd.testing.assert_frame_equal(fit.predict(frame.assign(stratum="new")), pooled.predict())


def test_many_small_strata_get_no_interval_for_the_shared_parameters():
    fit = mm.contamination(FORMULA, survey(2000, strata=50), by="stratum")
    assert "many_small_strata" in codes(fit)
    assert fit.conf_int().isna().all(axis=None)


def test_row_order_and_frame_library_change_nothing():
    frame = survey(gaps=0.1, strata=3)
    fit = mm.contamination(FORMULA, frame, by="stratum")
    shuffled = mm.contamination(FORMULA, frame.sample(frac=1, random_state=1), by="stratum")
    pd.testing.assert_frame_equal(
        shuffled.predict().sort_index(), fit.predict(), check_categorical=False
    )
    assert shuffled.review().rows.equals(fit.review().rows)
    assert_allclose(
        mm.contamination(FORMULA, pl.from_pandas(frame), by="stratum").params, fit.params
    )


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_and_origin_change_nothing(scale):
    frame = np.log(survey(gaps=0.1)[["y1", "y2", "x"]])
    fit = mm.contamination(FORMULA, frame, "normal")
    moved = frame.assign(y1=frame["y1"] * scale, x=(frame["x"] + 1e6) / scale)
    other = mm.contamination(FORMULA, moved, "normal")
    assert_allclose(other.predict()["p_error"], fit.predict()["p_error"], rtol=1e-5)
    assert_allclose(other.std_errors[-2:], fit.std_errors[-2:], rtol=1e-5)


def test_a_prediction_does_not_depend_on_its_batch_or_on_what_users_do_with_it():
    frame = survey(gaps=0.1)
    frame.loc[3, "y1"] = 0
    fit = mm.contamination(FORMULA, frame)
    before = fit.predict().copy()
    alone = pd.concat([fit.predict(frame[at : at + 1]) for at in range(12)])
    assert_allclose(
        alone[["y1", "y2", "p_error"]], before[:12][["y1", "y2", "p_error"]], rtol=1e-12
    )
    predicted, table = fit.predict(), fit.review().table
    predicted.loc[:, "y1"] = table.loc[:, "p_error"] = table.loc[:, "reported_y1"] = frame.loc[
        :, "y2"
    ] = -1.0
    pd.testing.assert_frame_equal(fit.predict(), before)
    assert fit.review().table["reported_y1"].min() == 0


def test_recovers_the_truth_and_knows_its_own_error():
    frame, truth = simulate(np.random.default_rng(2), 60_000, gaps=0.1)
    frame[["y1", "y2", "x"]], truth = np.log(frame[["y1", "y2", "x"]]), np.log(truth)
    frame.loc[frame["y1"] > 5, "y2"] = np.nan  # missing at random, which dropping rows cannot bear
    fit = mm.contamination(FORMULA, frame, "normal")
    expected = pd.Series({"y2:x": 1, "cov(y1, y2)": 0.096, "rate": 0.05, "inflation": 10})
    assert ((fit.params - expected) / fit.std_errors).abs().max() < 3
    squared_error = (fit.predict()[truth.columns] - truth) ** 2
    assert_allclose(squared_error.mean(), fit.predict_variance().mean(), rtol=0.04)
    dropped = mm.contamination(FORMULA, frame, "normal", incomplete="drop")
    assert dropped.conf_int().loc["y2:x", "upper"] < 1


def test_zeros_are_true_and_no_row_disappears():
    frame = survey().set_axis([f"r{n}" for n in range(600)])
    gaps = frame.copy()
    frame.iloc[:50, 0], gaps.iloc[:50, 0] = 0, np.nan
    frame.loc["r60", "x"] = gaps.loc["r60", "x"] = np.nan
    frame.loc["r61", ["y1", "y2"]] = gaps.loc["r61", ["y1", "y2"]] = np.nan
    fit = mm.contamination(FORMULA, frame, outlier_threshold=0.01)
    predicted, table = fit.predict(), fit.review().table
    assert_allclose(fit.params, mm.contamination(FORMULA, gaps).params)
    assert (predicted["y1"][:50] == 0).all()
    assert predicted.index.equals(frame.index)
    assert table.index.equals(frame.index)
    assert (fit.nobs, sum(fit.row_count.left_out.values())) == (598, 2)
    assert predicted.loc["r61", ["p_error", "outlier"]].tolist() == [pytest.approx(fit.rate), False]
    assert table.loc[["r60", "r61"], "reason"].tolist() == [
        "no sign of error",
        "nothing reported",
    ]
    assert codes(fit) == ["true_zeros", "unscored_rows"]
    assert "row 'r60'" in str(fit.findings[1])


def test_lognormal_logs_plain_numbers_but_not_dummies_or_written_terms():
    frame = survey(strata=3).assign(flag=lambda f: f.index % 2, size=lambda f: f.index % 7)
    fit = mm.contamination("y1 ~ x + flag + C(stratum) + I(size)", frame)
    assert fit.formula == "log(y1) ~ log(x) + flag + C(stratum) + I(size)"


def test_an_offset_is_a_coefficient_of_one():
    frame = survey(gaps=0.1)
    fit = mm.contamination("y1 + y2 ~ offset(log(x))", frame)
    ratios = mm.contamination("y1 + y2 ~ 1", frame[["y1", "y2"]].div(frame["x"], axis=0))
    assert_allclose(fit.predict()["y1"], ratios.predict()["y1"] * frame["x"])


def test_starts_and_limits_of_the_search():
    frame = survey()
    fit = mm.contamination(FORMULA, frame)
    for rate, inflation in [(0.001, 500), (0.4, 0.5)]:
        other = mm.contamination(FORMULA, frame, start_rate=rate, start_inflation=inflation)
        assert_allclose(other.params, fit.params, rtol=1e-4)
    short = mm.contamination(FORMULA, frame, max_iterations=1)
    assert (short.convergence.status, codes(short)[0]) == ("iteration_limit", "not_converged")


@pytest.mark.parametrize("seed", range(12))
def test_clean_data_flags_next_to_nothing(seed):
    fit = mm.contamination(FORMULA, survey(seed=seed, rate=0))
    assert "gaussian_preferred" in codes(fit)
    assert "not_converged" not in codes(fit)
    assert fit.n_outliers <= 12
    assert (
        np.isnan(fit.rate) == (fit.undetermined == ("rate",)) == ("rate_undetermined" in codes(fit))
    )


def spoilt(**changes):
    frame = survey()
    for column, (rows, values) in changes.items():
        frame.loc[rows, column] = values(frame) if callable(values) else values
    return frame


@pytest.mark.parametrize(
    ("frame", "family", "code", "words"),
    [
        (spoilt(y1=(7, 1e12)), "normal", "dominant_row", "row 7"),
        (
            spoilt(y1=([3, 4], lambda f: f.y1 * 1000)),
            "lognormal",
            "possible_unit_errors",
            "3 and 4",
        ),
        (spoilt(y1=(slice(449), lambda f: f.y2)), "lognormal", "degenerate", "450 rows"),
        (survey(3000, rate=0.7), "lognormal", "errors_are_majority", "two kinds"),
        (
            spoilt(y1=(slice(559), lambda f: f.y2 * (1 + 1e-4 * np.sin(f.index))), y2=(0, np.nan)),
            "lognormal",
            "near_perfect_fit",
            "identity",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_awkward_data_gets_a_finding(frame, family, code, words):
    fit = mm.contamination(FORMULA, frame, family)
    assert words in str(fit.findings[codes(fit).index(code)])
    assert np.isfinite(fit.predict()[["y1", "y2", "p_error"]]).all(axis=None)
    assert str(fit.review())


EVERY = slice(None)


@pytest.mark.parametrize(
    ("frame", "formula", "options", "cause"),
    [
        (spoilt(y1=([2, 5], -1)), FORMULA, {}, "'y1' is negative in rows 2 and 5"),
        (spoilt(y2=(9, np.inf)), FORMULA, {}, "'y2' is infinite in row 9"),
        (spoilt(x=(4, 0)), FORMULA, {}, "logs 'x', which is 0 or less in row 4"),
        (spoilt(y1=(EVERY, 3)), FORMULA, {}, "'y1' has the same value"),
        (spoilt(y1=(EVERY, np.nan)), FORMULA, {}, "'y1' has no usable value"),
        (spoilt(x=(EVERY, np.nan)), FORMULA, {}, "no usable value"),
        (
            spoilt(y1=(slice(299), np.nan), y2=(slice(300, None), np.nan)),
            FORMULA,
            {},
            "never observed",
        ),
        (spoilt(y2=(EVERY, lambda f: 2 * f.y1)), FORMULA, {}, "'y2' follows exactly"),
        (spoilt(z=(EVERY, lambda f: 3 * f.x)), FORMULA + " + z", {}, r"collinear.*'log\(z\)'"),
        (survey(9), FORMULA, {}, "9 parameters but only 9 rows"),
        (survey(), "log(y1) ~ x", {}, "plain columns"),
        (survey(), "y1 ~ (1 | stratum)", {}, "by="),
        (survey(), FORMULA, {"rate": 1.5}, "rate must lie between"),
        (survey(), FORMULA, {"rate": "0.1"}, "rate must lie between"),
        (
            survey(),
            FORMULA,
            {"by": survey()["stratum"]},
            "by takes a name or a list of names, not Series",
        ),
        (survey(), FORMULA, {"inflation": 0}, "inflation must be above 0"),
        (survey(), FORMULA, {"family": "log"}, "family cannot be"),
        (survey(), FORMULA, {"unit_errors": [[1000]]}, "each of the 2 responses"),
        (survey(), FORMULA, {"unit_errors": 1000, "family": "normal"}, "lognormal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(frame, formula, options, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.contamination(formula, frame, **options)
