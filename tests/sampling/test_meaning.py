"""Counts, repeats, weights, clusters and surveys mean the same to every method."""

import pickle

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from tests.sampling.fits import (
    DATA,
    EXACT,
    KNOWN,
    SAMPLINGS,
    assert_same,
    codes,
    every_fit,
    every_sampling,
)


def repeated(data, counts):
    return data.loc[data.index.repeat(data[counts])].reset_index(drop=True)


def with_copied_clusters(data):
    copies = (
        data[data["copies"] > at].assign(g=lambda d, at=at: d["g"] + 100 * at) for at in range(3)
    )
    return pd.concat(copies, ignore_index=True)


@every_fit
@every_sampling
def test_counts_repeat_rows_in_their_clusters(fit, sampling):
    assert_same(fit(DATA, counts="n", **sampling), fit(repeated(DATA, "n"), **sampling))


@every_fit
@pytest.mark.parametrize("name", ["clusters", "survey"])
def test_repeats_make_that_many_clusters(fit, name):
    patterns = fit(DATA, counts="copies", repeats="g", **SAMPLINGS[name])
    assert_same(patterns, fit(with_copied_clusters(DATA), **SAMPLINGS[name]))


@pytest.mark.parametrize(
    ("terms", "nodes"), [("(1 | g)", "auto"), ("(z | g)", 1), ("(1 | g/v) + (1 | g:region)", 1)]
)
def test_repeats_make_that_many_clusters_of_random_effects(terms, nodes):
    data = DATA.assign(grade=DATA["grade"] + DATA["g"] % 2 + (DATA["g"] % 5 < 2) * (DATA["z"] > 0))
    formula = f"grade ~ z + v + {terms}"
    patterns = mm.ordinal(formula, data, counts="copies", repeats="g", quadrature=nodes)
    whole = mm.ordinal(formula, with_copied_clusters(data), quadrature=nodes)
    assert_same(patterns, whole, rtol=1e-3)
    assert patterns.loglik == pytest.approx(whole.loglik)
    pd.testing.assert_frame_equal(
        patterns.variance_components(), whole.variance_components(), atol=1e-4
    )
    assert patterns.goodness_of_fit().statistic == pytest.approx(
        whole.goodness_of_fit().statistic, 1e-3
    )


@every_fit
@every_sampling
def test_the_order_of_rows_and_the_scale_of_weights_do_not_matter(fit, sampling):
    changed = DATA.assign(w=1000 * DATA["w"], g=-DATA["g"]).sample(frac=1, random_state=0)
    assert_same(fit(changed, **sampling), fit(DATA, **sampling))


@every_fit
def test_a_survey_of_weights_alone_takes_whole_numbers(fit):
    data = DATA.assign(whole=DATA["n"] * 100, part=DATA["n"] / 7)
    for more in ({}, {"cluster": "g"}):
        assert_same(
            fit(data, survey=mm.Survey(weights="whole"), **more), fit(data, weights="part", **more)
        )


@every_sampling
def test_one_logit_has_one_answer(sampling):
    first = mm.regress("label ~ v + z", DATA, error=EXACT, **sampling)
    second = mm.ordinal("label ~ v + z", DATA, **sampling).with_profile_intervals()
    np.testing.assert_allclose(
        first.tidy().loc[["v", "z"]], second.tidy().loc[["v", "z"]], 1e-3, 1e-6
    )
    assert np.isnan([first.loglik, second.loglik, first.aic, second.bic]).all() == bool(sampling)


@every_sampling
def test_one_share_has_one_error(sampling):
    share = mm.prevalence(DATA, KNOWN, **sampling).tidy().iloc[0]
    mean = mm.regress("label ~ 1", DATA, "linear", error=KNOWN, **sampling).tidy().iloc[0]
    assert share[["estimate", "std_error"]].tolist() == pytest.approx(
        mean[["estimate", "std_error"]].tolist()
    )


@every_fit
@every_sampling
def test_a_p_value_is_below_alpha_exactly_when_the_interval_excludes_0(fit, sampling):
    # A weak effect of each kind, so that p-values are not all tiny.
    noise = np.random.default_rng(0).normal(size=len(DATA))
    result = fit(DATA.assign(y=0.06 * DATA["y"] + noise, z=DATA["z"] / 8 + noise[::-1]), **sampling)
    assert_agreement(result)


def assert_agreement(result):
    for name, pvalue in result.tidy()["pvalue"].dropna().items():
        for alpha in [a for a in (0.05, 0.99 * pvalue, 1.01 * pvalue) if 1e-9 < a < 0.99]:
            lower, upper = result.conf_int(1 - alpha, terms=[name]).iloc[0]
            assert (pvalue < alpha) == (lower > 0 or upper < 0), (name, alpha)


@pytest.mark.parametrize("sampling", [{}, {"cluster": "g"}], ids=["rows", "clusters"])
def test_so_it_is_for_a_bootstrap(sampling):
    data = DATA.assign(y=DATA["y"] - 1.1)
    error = mm.Misclassified("label", instrument="v")
    result = mm.regress("y ~ label", data, error=error, bootstrap=200, **sampling)
    assert 0.01 < result.tidy().loc["Intercept", "pvalue"] < 0.99
    assert_agreement(result)


@pytest.mark.parametrize("seed", range(20))
def test_so_it_is_in_small_samples_with_validation_counts(seed):
    error = mm.Misclassified("label", false_positive=(3, 30), false_negative=(5, 30))
    assert_agreement(
        mm.regress("label ~ z + choice", DATA.sample(120, random_state=seed), error=error)
    )


@every_fit
@every_sampling
def test_a_fit_is_saved_and_pickled_with_its_errors(fit, sampling, tmp_path):
    result = fit(DATA, **sampling)
    result.save(tmp_path / "fit.json")
    for other in (mm.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(other.tidy(), result.tidy())
        assert repr(other) == repr(result)


def test_a_subpopulation_keeps_the_units_of_the_whole_design():
    data = DATA.assign(north=DATA["region"].eq("North") & (DATA["g"] != 3))
    design = {"weights": "w", "strata": "stratum", "cluster": "g"}
    within = mm.prevalence(data, KNOWN, survey=mm.Survey(**design, within="north"))
    missing = mm.prevalence(
        data.assign(label=data["label"].where(data["north"])), KNOWN, survey=mm.Survey(**design)
    )
    group = mm.prevalence(data, KNOWN, by="north", survey=mm.Survey(**design))
    assert_same(within, missing)
    np.testing.assert_allclose(group.tidy().loc["prevalence[True]"], within.tidy().iloc[0])
    assert within.row_count.left_out == {"outside north": (~data["north"]).sum()}
    cut = mm.prevalence(data[data["north"]], KNOWN, survey=mm.Survey(**design))
    assert cut.std_errors.iloc[0] != pytest.approx(within.std_errors.iloc[0], rel=1e-4)


@pytest.mark.parametrize("name", ["weights", "survey"])
def test_groups_and_the_whole_have_one_covariance(name):
    fit = mm.prevalence(DATA, EXACT, by="v", **SAMPLINGS[name])
    slope = mm.regress("label ~ v", DATA, "linear", error=EXACT, **SAMPLINGS[name]).std_errors["v"]
    difference = np.array([0, -1, 1])
    assert difference @ fit.cov.to_numpy() @ difference == pytest.approx(slope**2)


def test_a_population_shrinks_errors_only_if_the_label_is_right():
    data, survey = DATA.assign(size=2 * len(DATA)), mm.Survey(population="size")
    for error, factor in [(EXACT, 0.5**0.5), (KNOWN, 1)]:
        finite, infinite = (mm.prevalence(data, error, survey=s) for s in (survey, mm.Survey()))
        assert finite.std_errors.iloc[0] == pytest.approx(factor * infinite.std_errors.iloc[0])
        assert codes(finite) == (["population_ignored"] if factor == 1 else [])


def test_one_treated_cluster_has_no_error():
    fit = mm.regress(
        "label ~ z + treated", DATA.assign(treated=DATA["g"] == 2), error=KNOWN, cluster="g"
    )
    assert "single_cluster" in codes(fit)
    table = fit.tidy()
    assert np.isfinite(table.loc["z"]).all()
    assert table.iloc[-1].isna().tolist() == [False] + [True] * 6
    assert "nan" not in repr(fit)


def test_a_survey_of_few_units_is_sent_to_cluster():
    (finding,) = mm.prevalence(DATA, KNOWN, survey=mm.Survey(cluster="g")).findings
    assert (finding.code, "cluster=" in finding.message) == ("few_clusters", True)


def test_a_weighted_prevalence_shows_the_rows_that_there_are():
    (table, _) = mm.prevalence(DATA, EXACT, by="v", weights="w").summary().blocks
    assert table.frame["rows"].tolist() == [len(DATA), *DATA.groupby("v").size()]
