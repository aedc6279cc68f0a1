"""What every method must do, and each method against a known truth."""

import json
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import ndtr

import mismeasure as mm
from calibration import instrument as designs
from calibration.instrument import ERROR

ALONE = mm.Misclassified("x")
# A design, its formula, the call's options, the method that they lead to, and the true effect.
METHODS = {
    "closed form": (designs.basic, "y ~ x", {}, "moments", 1),
    "four values": (
        partial(designs.basic, prevalence=(0.2, 0.4, 0.6, 0.8)),
        "y ~ x",
        {},
        "moments",
        1,
    ),
    "strata": (designs.stratified, "y ~ x + g", {}, "moments", 1.25),
    "linear": (designs.covariates, "y ~ x + z0 + z1 + z2 + z3", {}, "linear", 1),
    "kernel": (designs.curved, "y ~ x + z", {}, "kernel", 1),
    "surface": (designs.curved, "y ~ x + z + w", {}, "kernel", 1),
    "sieve": (designs.choice, "y ~ x + z", {}, "sieve", 2),
    "distance": (designs.choice, "y ~ x + z", {"method": "minimum_distance"}, None, 2),
    "second report": (designs.endogenous, "y ~ x", {"second_report": "w"}, "bounds", 1),
    "endogenous": (designs.endogenous, "y ~ x", {"endogenous": True}, "bounds", 1),
    "bounds": (designs.basic, "y ~ x", {"error": ALONE, "method": "bounds"}, None, 1),
}
ESTIMATORS = [name for name in METHODS if name not in ("endogenous", "bounds")]
every_method = pytest.mark.parametrize("name", METHODS)
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)


def data_for(name, rows=4000):
    return METHODS[name][0](np.random.default_rng(3), rows)


def fit_by(name, data=None, **more):
    _, formula, options, *_ = METHODS[name]
    data = data_for(name) if data is None else data
    return mm.regress(formula, data, **({"error": ERROR} | options | more))


def numbers(fit):
    return np.r_[fit.params, fit.std_errors, fit.conf_int().to_numpy().ravel()]


def codes(fit):
    return {finding.code for finding in fit.findings}


def same(expected, tolerance=1e-5):
    return pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True)


@every_method
def test_the_default_method_is_named_and_finds_the_truth(name):
    _, _, options, method, truth = METHODS[name]
    fit = fit_by(name, data_for(name, 40_000))
    assert fit.method == (method or options["method"])
    assert f"{fit.method}:" in str(fit.summary())
    lower, upper = fit.conf_int(0.999).loc["x"]
    assert lower < truth < upper
    if name in ESTIMATORS:
        assert upper - lower < 0.2 * truth
        assert not fit.findings or codes(fit) == {"inadmissible"}


@every_method
def test_row_order_and_frame_library_do_not_matter(name):
    shuffled = data_for(name).sample(frac=1, random_state=0)
    assert numbers(fit_by(name, pl.DataFrame(shuffled.to_dict("list")))) == same(
        numbers(fit_by(name))
    )


@every_method
def test_counts_are_repeated_rows(name):
    data = data_for(name, 3000)
    data["n"] = np.arange(len(data)) % 4
    weighted, repeated = (
        fit_by(name, data, counts="n"),
        fit_by(name, data.loc[data.index.repeat(data.n)]),
    )
    assert weighted.nobs == repeated.nobs
    assert numbers(weighted) == same(numbers(repeated))


@pytest.mark.parametrize("name", [name for name in METHODS if name not in ("sieve", "distance")])
def test_the_effect_follows_the_outcomes_units_and_the_reports_coding(name):
    data = data_for(name)
    changed = data.assign(y=3e9 + 1e6 * data.y, x=1 - data.x)
    lower, upper = fit_by(name, changed).conf_int().loc["x"] / -1e6
    assert [upper, lower] == same(fit_by(name, data).conf_int().loc["x"].tolist())


@every_method
def test_a_saved_fit_says_and_predicts_the_same(name, tmp_path):
    data = data_for(name)
    fit = fit_by(name, data)
    fit.save(tmp_path / "fit.json")
    loaded = mm.load(tmp_path / "fit.json")
    assert str(loaded.summary()) == str(fit.summary())
    assert json.dumps(loaded.to_dict(), allow_nan=False) == json.dumps(fit.to_dict())
    if fit.method != "bounds":
        pd.testing.assert_frame_equal(loaded.predict(data.drop(columns=["y", "x"])), fit.predict())


@pytest.mark.parametrize("name", ["strata", "linear", "kernel", "sieve"])
def test_predictions_keep_every_row(name):
    data = data_for(name).set_axis(np.arange(4000)[::-1] * 2)
    covariate = METHODS[name][1].split()[-1]
    data.loc[0, covariate] = data.loc[2, "y"] = data.loc[4, "v"] = None
    fit = fit_by(name, data)
    predicted = fit.predict()
    assert fit.row_count.used == 3997
    assert predicted.index.equals(data.index)
    assert predicted.index[predicted["mean_0"].isna()].tolist() == [0]
    assert (predicted.mean_1 - predicted.mean_0).tolist() == same(
        predicted.effect.where(predicted.mean_0.notna()).tolist()
    )
    assert not (predicted[["false_positive", "false_negative"]] < 0).any(axis=None)


@every_estimator
def test_the_bootstrap_agrees_with_the_delta_method(name):
    fit = fit_by(name)
    resampled = fit.bootstrap(100 if name != "surface" else 40)
    assert resampled.params.equals(fit.params)
    assert resampled.std_errors.to_numpy() == pytest.approx(fit.std_errors.to_numpy(), rel=0.3)
    if name == "kernel":
        errors = [each.curve()["effect_std_error"].to_numpy() for each in (resampled, fit)]
        assert errors[0] == pytest.approx(errors[1], rel=0.3)


def test_the_bootstrap_depends_only_on_the_seed():
    first = fit_by("closed form", bootstrap=60, seed=4)
    with joblib.parallel_config("threading", n_jobs=2):
        assert np.array_equal(fit_by("closed form").bootstrap(60, seed=4).draws, first.draws)
    assert not np.array_equal(fit_by("closed form", bootstrap=60).draws, first.draws)
    assert "60 resamples" in str(first.summary())


def test_a_resample_with_no_real_root_counts_as_no_effect():
    data = designs.basic(np.random.default_rng(0), 1000, effect=0)
    fit = mm.regress("y ~ x", data, error=ERROR, bootstrap=100)
    assert (fit.draws[:, 1] == 0).any()
    assert "undefined_resamples" in codes(fit)


@every_method
def test_copies_of_a_row_in_one_cluster_add_nothing(name):
    data = data_for(name).rename_axis("id").reset_index()
    fixed = {"bandwidth": [0.4] * (1 + (name == "surface"))}
    options = fixed if name in ("kernel", "surface", "distance") else {}
    doubled = fit_by(name, pd.concat([data, data]), cluster="id", **options)
    single = fit_by(name, data, **options)
    # The sieve's sandwich and its information agree only in large samples.
    assert numbers(doubled) == same(numbers(single), 0.02 if name == "sieve" else 2e-3)
    if name == "kernel":
        errors = [each.curve()["effect_std_error"].to_numpy() for each in (doubled, single)]
        assert errors[0] == pytest.approx(errors[1], rel=0.25)


def test_fractional_weights_are_sampling_weights_of_any_scale():
    data = data_for("closed form").assign(w=np.random.default_rng(0).uniform(0.5, 2, 4000))
    small, large = (fit_by("closed form", data.assign(w=k * data.w), weights="w") for k in (1, 900))
    assert numbers(large) == same(numbers(small))
    assert small.std_errors["x"] > fit_by("closed form").std_errors["x"]


@pytest.mark.parametrize("name", ["closed form", "strata", "kernel", "surface", "bounds"])
def test_the_report_holds_every_plot(name, tmp_path):
    fit = fit_by(name)
    fit.report(tmp_path / "report.html")
    assert "comparison" in fit.plot_kinds
    assert (tmp_path / "report.html").read_text().count("<img") == len(fit.plot_kinds)


def test_the_comparison_has_every_approach_in_the_order_that_theory_gives():
    table = fit_by("closed form").comparison()
    naive, wald, corrected = table["estimate"].dropna()
    assert table.index[:3].tolist() == ["naive", "instrumental variable", "corrected"]
    assert naive == table.loc["bounds, exogenous", "lower"] < corrected < wald
    assert wald == pytest.approx(table.loc["bounds, endogenous", "upper"])
    assert table["assumes"].is_unique


def test_the_linear_method_without_covariates_is_the_closed_form():
    linear, closed = fit_by("closed form", method="linear"), fit_by("closed form")
    assert numbers(linear) == same(numbers(closed))
    assert linear.misclassification_test().statistic == pytest.approx(
        closed.misclassification_test().statistic
    )


def test_the_saturated_sieve_is_the_closed_form():
    data = designs.readings(np.random.default_rng(2), 20_000)
    closed, probit = (mm.regress("y ~ x", data, error=ERROR, family=f) for f in (None, "probit"))
    assert (closed.method, probit.method) == ("moments", "sieve")
    assert ndtr(probit.params["Intercept"]) == pytest.approx(closed.params["Intercept"])
    assert probit.average_effect == pytest.approx(closed.params["x"])
    assert probit.std_errors.iloc[2:].tolist() == same(closed.std_errors.iloc[2:].tolist())
    errors = [
        np.ptp(fit.comparison().loc["corrected", ["lower", "upper"]]) for fit in (probit, closed)
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.01)


def test_the_sieve_takes_interactions_and_text():
    data = designs.choice(np.random.default_rng(1), 30_000)
    data = data.assign(y=data.y.map({0: "no", 1: "yes"}), x=data.x == 1, year=2000 + data.z)
    fit = mm.regress("y ~ x * year", data, error=ERROR)
    limits = fit.conf_int(0.999)
    assert limits.loc["x:year", "lower"] < 0 < limits.loc["x:year", "upper"]
    assert limits.loc["year", "lower"] < 1 < limits.loc["year", "upper"]
    assert "'yes' in y" in str(fit.summary())


def test_the_sieve_reports_a_rate_of_zero_with_an_upper_limit():
    data = designs.choice(np.random.default_rng(1), 4000)
    data.loc[data.v == 0, "x"] = 0
    fit = mm.regress("y ~ x + z", data, error=ERROR)
    assert fit.params["false_positive"] == 0
    assert "boundary" in codes(fit)
    assert np.isfinite(fit.conf_int().to_numpy()).all()


def test_a_separated_outcome_has_no_coefficient():
    data = designs.choice(np.random.default_rng(1), 2000)
    data["g"] = np.where((data.y == 1) & (data.index % 10 == 0), "b", "a")
    fit = mm.regress("y ~ x + z + g", data, error=ERROR, rate_degree=0, prevalence_degree=0)
    assert fit.undetermined == ("g[T.b]",)
    assert "no_finite_maximum" in codes(fit)
    assert np.isfinite(fit.conf_int().loc["x"]).all()


def test_the_curve_follows_the_truth_in_each_stratum():
    random = np.random.default_rng(5)
    parts = [
        designs.curved(random, 30_000, effect).assign(g=g) for g, effect in [("a", 1), ("b", -2)]
    ]
    fit = mm.regress("y ~ x + z + g", pd.concat(parts), error=ERROR, bandwidth=0.12)
    curve = fit.curve(level=0.9999)
    truths = {
        "effect": np.where(curve.g == "a", 1, -2) * (1 + curve.z / 2),
        "mean_0": np.sin(2 * curve.z),
        "false_positive": 0.1 + 0.05 * curve.z,
        "false_negative": 0.2 - 0.05 * curve.z,
    }
    for name, truth in truths.items():
        assert ((curve[f"{name}_lower"] < truth) & (truth < curve[f"{name}_upper"])).mean() > 0.9
        assert np.abs(curve[name] - truth).max() < 0.1
    assert np.isnan(fit.predict({"z": [5], "g": ["a"]})).all(axis=None)


def test_a_long_tail_or_whole_numbers_do_not_upset_the_kernel():
    data = designs.curved(np.random.default_rng(2), 20_000)
    for z in (np.exp(3 * data.z) + 1e6 * (data.index == 0), (8 * data.z).round()):
        fit = mm.regress("y ~ x + z", data.assign(z=z), error=ERROR)
        assert fit.method == "kernel"
        assert fit.params["x"] == pytest.approx(1, abs=0.06)


def test_three_continuous_covariates():
    data = designs.covariates(np.random.default_rng(2), 30_000, count=3)
    fit = mm.regress("y ~ x + z0 + z1 + z2", data, error=ERROR, method="kernel")
    assert fit.params["x"] == pytest.approx(1, abs=3 * fit.std_errors["x"])


@pytest.mark.parametrize(
    ("name", "forms"),
    [
        ("strata", ["cell", "parametric"]),
        ("kernel", ["kernel", "parametric"]),
        ("sieve", ["kernel", "parametric"]),
    ],
)
def test_each_form_of_the_test_detects_errors(name, forms):
    fit = fit_by(name, data_for(name, 20_000))
    for form in forms:
        for rate in ("both", "false_positive", "false_negative"):
            assert fit.misclassification_test(form, rate).pvalue < 0.01
    assert "endogenous" in repr(fit.misclassification_test())
    assert fit.misclassification_test("cell").available == (name == "strata")


def test_the_test_points_at_the_rate_that_is_not_zero():
    data = designs.basic(np.random.default_rng(0), 20_000, rates=(0, 0.2))
    fit = mm.regress("y ~ x", data, error=ERROR)
    assert fit.misclassification_test(rate="false_negative").pvalue < 1e-6
    assert fit.misclassification_test(rate="false_positive").pvalue > 0.05


def test_a_direct_effect_of_the_instrument_is_rejected():
    data = data_for("four values")
    fit = fit_by("four values", data.assign(y=data.y + 0.5 * (data.v == 1)))
    assert fit.overidentification_test().pvalue < 1e-6
    assert "assumptions_rejected" in codes(fit)


def test_a_continuous_instrument_is_cut_into_groups():
    data = data_for("four values")
    fit = fit_by("four values", data.assign(v=data.v + np.random.default_rng(0).random(len(data))))
    assert fit.overidentification_test().df == 4
    assert fit.params["x"] == pytest.approx(fit_by("four values").params["x"], abs=0.02)
    assert "instrument_grouped" in codes(fit)


def test_the_closed_form_is_wrong_for_an_endogenous_regressor():
    data = data_for("endogenous", 200_000)
    assert mm.regress("y ~ x", data, error=ERROR).conf_int().loc["x", "lower"] > 1.1
    assert fit_by("endogenous", data).bounds == pytest.approx((0.7, 1.43), abs=0.02)
    capped = fit_by("endogenous", data, max_false_positive=0.1, max_false_negative=0.2)
    assert capped.bounds == pytest.approx((1, 1.43), abs=0.02)
    assert fit_by("second report", data).params["x"] == pytest.approx(1, abs=0.02)


def test_findings_name_a_weak_instrument_and_an_implausible_rate():
    random = np.random.default_rng(0)
    weak = designs.basic(random, 1000, prevalence=(0.49, 0.51))
    assert "weak_instrument" in codes(mm.regress("y ~ x", weak, error=ERROR))
    assert np.isinf(mm.regress("y ~ x", weak, error=ERROR, endogenous=True).conf_int()).all(
        axis=None
    )
    missed = designs.basic(random, 50_000, rates=(0.02, 0.65))
    assert "implausible_rate" in codes(mm.regress("y ~ x", missed, error=ERROR))


@pytest.mark.parametrize("seed", range(40))
def test_any_small_sample_gets_a_possible_answer(seed):
    random = np.random.default_rng(seed)
    prevalence = random.random(random.integers(2, 5))
    data = designs.basic(random, random.integers(15, 200), random.choice([0, 0.3, 3]), prevalence)
    data["y"] = data.y > 1.5 if seed % 2 else data.y
    fit = mm.regress("y ~ x", data, error=ERROR)
    table = fit.tidy()
    assert not table[["lower", "upper"]].isna().any(axis=None)
    assert fit.admissible == ("inadmissible" not in codes(fit))
    if not fit.undetermined:
        assert table.estimate.between(table.lower - 1e-9, table.upper + 1e-9).all()
        assert 0 <= table.estimate.iloc[2:].min() <= table.estimate.iloc[2:].sum() < 1
        assert not seed % 2 or fit.predict().iloc[0, 1:].between(-1e-9, 1 + 1e-9).all()
    if fit.no_effect_test().pvalue > 0.05:
        assert table.lower["x"] <= 0 <= table.upper["x"]


def test_stepwise_selection_keeps_the_rows_and_the_terms_that_matter():
    noise = np.random.default_rng(0).normal(size=4000)
    noise[:50] = np.nan
    for name, formula, kept in [
        ("linear", "y ~ x + z0 + z1 + z2 + z3 + noise", "y ~ x + z0 + z1 + z2 + z3"),
        ("sieve", "y ~ x * z + noise", "y ~ x + z"),
    ]:
        full = mm.regress(formula, data_for(name).assign(noise=noise), error=ERROR)
        chosen = mm.stepwise(full, enter=0.001).fit
        assert (str(chosen.formula), chosen.nobs) == (kept, 3950)
    with pytest.raises(mm.InputError, match="stepwise takes"):
        mm.stepwise(fit_by("kernel"), direction="backward")


def test_a_fit_that_ran_to_infinity_rules_nothing_out():
    data = designs.basic(np.random.default_rng([0, 140]), 1000, prevalence=(0.45, 0.55))
    effect = mm.regress("y ~ x", data, error=ERROR).tidy().loc["x"]
    assert np.isnan(effect["estimate"])
    assert (effect["lower"], effect["upper"]) == (-np.inf, np.inf)
    assert effect["pvalue"] >= 0.05
