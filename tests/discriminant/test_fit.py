import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from statsmodels.multivariate.manova import MANOVA

import mismeasure as mm
from tests.discriminant.samples import groups


def codes(result):
    return [finding.code for finding in result.findings]


@pytest.mark.parametrize("rule", ["linear", "quadratic"])
def test_posteriors_and_calls_follow_bayes_rule(rule):
    frame, priors = groups(), np.array([0.2, 0.5, 0.3])
    costs = np.array([[0, 1, 9], [2, 0, 1], [1, 4, 0]])
    parts = [part.drop(columns="g") for _, part in frame.groupby("g")]
    pooled = sum((len(part) - 1) * part.cov() for part in parts) / (len(frame) - 3)
    normals = (
        multivariate_normal(x.mean(), pooled if rule == "linear" else x.cov()) for x in parts
    )
    joint = priors * np.array([normal.pdf(frame.drop(columns="g")) for normal in normals]).T
    ours = mm.discriminant("g ~ .", frame, rule, priors, costs).predict()
    assert_allclose(ours.iloc[:, 1:], joint / joint.sum(axis=1, keepdims=True))
    assert ours["predicted"].tolist() == ["abc"[at] for at in (joint @ costs).argmin(axis=1)]


def test_wilks_matches_manova_and_scores_are_white():
    frame = groups((12, 15, 9, 14))
    fit = mm.discriminant("g ~ .", frame)
    table = MANOVA.from_formula("x0 + x1 + x2 + x3 + x4 ~ g", frame).mv_test().results["g"]["stat"]
    test = fit.wilks_test
    assert_allclose([fit.wilks, *test.df, test.statistic, test.pvalue], table.iloc[0].astype(float))
    scores = fit.scores()
    centred = scores - fit.centroids.loc[frame["g"]].to_numpy()
    assert_allclose(centred.T @ centred / (len(frame) - 4), np.eye(3), atol=1e-12)


def test_both_cutoffs_give_the_calls():
    frame = groups((40, 30), shift=0.5)
    fit = mm.discriminant("g ~ .", frame, priors={"b": 3, "a": 1}, costs=[[0, 2], [1, 0]])
    first = fit.predict()["predicted"] == "a"
    assert 0 < first.sum() < 70
    assert (frame[fit.selected] @ fit.fisher >= fit.cutoff).equals(first)
    side = np.sign(fit.centroids.loc["a", "LD1"])
    assert (side * (fit.scores()["LD1"] - fit.score_cutoff) >= 0).equals(first)


@pytest.mark.parametrize("rule", ["linear", "quadratic"])
@pytest.mark.parametrize("select", [None, "both", "backward"])
def test_units_origin_and_row_order_do_not_matter(rule, select):
    frame = groups().assign(twin=lambda f: f["x0"], flat=0.1)
    changed = frame.sample(frac=1, random_state=1)
    for name, unit in zip(frame.columns.drop("g"), [1e-9, 1e9, -3, 1e-5, 1, 7, 1e12], strict=True):
        changed[name] = (changed[name] + 1000) * unit
    before, after = (mm.discriminant("g ~ .", f, rule, select=select) for f in (frame, changed))
    assert before.selected == after.selected
    assert before.findings == after.findings
    assert after.wilks == pytest.approx(before.wilks)
    ours, theirs = (fit.error().predictions().sort_index().iloc[:, 1:] for fit in (before, after))
    assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("select", [None, "both", "backward"])
def test_awkward_columns_are_named(select):
    frame = groups(p=2, shift=2)
    code = frame["g"].map({"a": 0.1, "b": 0.7, "c": 0.3})
    frame = frame.assign(flat=5.1, code=code, twin=2 * frame["x0"])
    fit = mm.discriminant("g ~ .", frame, select=select)
    assert sorted(fit.selected) == ["x0", "x1"]
    assert codes(fit) == ["constant", "separating", "dependent"]
    for finding, name in zip(fit.findings, ["flat", "code", "twin"], strict=True):
        assert f"'{name}'" in finding.message
    assert fit.univariate.loc["code", "wilks"] == 0


def test_a_row_number_in_the_rule_is_named():
    frame = groups().sort_values("g").assign(number=range(1, 61))
    frame.iloc[7, frame.columns.get_loc("x0")] = np.nan
    assert "row_number" in codes(mm.discriminant("g ~ .", frame, select="spss"))
    assert "row_number" not in codes(mm.discriminant("g ~ . - number", frame.sort_values("x1")))


@pytest.mark.parametrize("name", ["p_enter", "p_remove", "f_enter", "tolerance", "max_variables"])
def test_text_for_a_number_is_refused(name):
    with pytest.raises(mm.InputError, match=r"number.* not the text '1'"):
        mm.Stepwise(**{name: "1"})


def test_an_option_selects_its_error_estimate():
    fit = mm.discriminant("g ~ .", groups())
    assert fit.error(folds=5.0).description == "5-fold cross-validation"
    assert fit.error(test=0.5).method == "holdout"
    assert fit.error(resamples=20).method == "632+"


def test_one_column_of_a_rule_needs_no_list():
    named, placed = ({"x0": 1}, 0), ([1], 0)
    frame = groups((20, 20))
    expected = mm.bayes_error(named, frame, "g").rate
    assert mm.bayes_error(placed, frame, "g", columns="x0").rate == expected


def test_a_separating_combination_is_named():
    frame = groups(p=2).assign(leak=lambda f: f["x0"] + (f["g"] == "a"))
    (finding,) = mm.discriminant("g ~ .", frame).findings
    assert finding.code == "separating"
    assert "'leak'" in finding.message


@pytest.mark.parametrize("rule", ["linear", "quadratic"])
def test_an_empty_selection_classifies_by_priors(rule):
    fit = mm.discriminant("g ~ .", groups(), rule, select=mm.Stepwise(f_enter=1e6))
    assert (fit.selected, codes(fit), fit.wilks) == ([], ["empty_selection"], 1)
    assert set(fit.predict(groups(seed=1))["predicted"]) == {"b"}
    for method in ["loo", "kfold", "apparent", "bolstered"]:
        assert fit.error(method).rate == pytest.approx(35 / 60)
    assert "0 of 5" in str(fit)
    assert fit.to_dict()["steps"] == []


def test_a_group_of_one_is_named_and_counts_as_an_error():
    fit = mm.discriminant("g ~ .", groups((20, 20, 1), shift=5))
    assert codes(fit) == ["tiny_group"]
    assert fit.error().group_rates["c"] == 1
    assert not fit.box_m.f.available


def test_rows_with_gaps_are_counted_and_keep_their_place():
    frame = groups(shift=3).set_axis([f"r{at}" for at in range(60)])
    frame.loc["r1", "x0"] = frame.loc["r2", "x4"] = frame.loc["r3", "g"] = np.nan
    fit = mm.discriminant("g ~ .", frame, select=mm.Stepwise(max_variables=1, force=["x0"]))
    assert fit.row_count.left_out == {"missing g": 1, "missing x0": 1, "missing x4": 1}
    assert fit.predict().index.equals(frame.index)
    assert fit.predict()["predicted"].isna().tolist() == (frame.index == "r1").tolist()
    assert fit.error().predictions()["predicted"].isna().sum() == 3
    assert fit.predict(frame[["x0"]]).equals(fit.predict())


def test_categories_and_functions_are_columns_like_any_other():
    frame = groups().assign(site=np.resize(["u", "v", "w"], 60))
    fit = mm.discriminant("g ~ x0 + site + I(x1^2) + x2", frame)
    by_hand = frame.assign(v=frame["site"] == "v", w=frame["site"] == "w", sq=frame["x1"] ** 2)
    plain = mm.discriminant("g ~ x0 + v + w + sq + x2", by_hand)
    assert fit.selected[:3] == ["x0", "site[T.v]", "site[T.w]"]
    assert_allclose(fit.params, plain.params)
    assert_allclose(fit.scores(frame.head(2)), plain.scores().head(2))
    forced = mm.discriminant("g ~ .", frame, select=mm.Stepwise(force="site"))
    assert forced.selected[:2] == ["site[T.v]", "site[T.w]"]


def test_polars_and_numeric_groups():
    frame = groups().assign(g=lambda f: f["g"].map({"a": 10, "b": 2, "c": 3}))
    fit = mm.discriminant("g ~ .", pl.DataFrame(frame.to_dict("list")))
    assert fit.levels == ("2", "3", "10")
    assert (fit.predict()["predicted"] != frame["g"]).sum() == fit.error("apparent").errors


def test_labelled_costs_follow_their_labels():
    costs = pd.DataFrame([[0, 1], [5, 0]], ["b", "a"], ["b", "a"])
    fit = mm.discriminant("g ~ .", groups((20, 20)), costs=costs)
    assert fit.cutoff == mm.discriminant("g ~ .", groups((20, 20)), costs=[[0, 5], [1, 0]]).cutoff


@pytest.mark.parametrize(
    ("formula", "frame", "options", "message"),
    [
        ("g ~ .", groups(p=80), {}, "at most 57 variables.*forward"),
        ("g ~ .", groups(p=80), {"select": "backward"}, "forward"),
        ("g ~ .", groups((20, 4)), {"rule": "quadratic"}, "'b'.*4 rows for 5 variables"),
        (
            "g ~ .",
            groups().assign(z=lambda f: f["x0"] ** 2 * (f["g"] != "c")),
            {"rule": "quadratic"},
            "'c'.*'z' is constant",
        ),
        ("g ~ .", groups((20,)), {}, "only the group 'a'"),
        ("x0 ~ x1", groups(), {}, "does not define groups"),
        ("x0 ~ x1", groups().round(1), {}, "like a measurement"),
        ("g ~ .", groups().assign(id=[f"n{at}" for at in range(60)]), {}, "'id'.*identifier"),
        ("g ~ .", groups().assign(big=lambda f: f["x0"] * 1e200), {}, "too large"),
        ("g ~ x0 + (1 | x1)", groups(), {}, "random effects"),
        ("g ~ .", groups(), {"priors": [0.5, 0.5]}, "3 numbers"),
        ("g ~ .", groups(), {"priors": [0.5, 0.5, 0]}, "above 0"),
        ("g ~ .", groups(), {"priors": {"a": 1, "b": 1, "z": 1}}, "must name the groups"),
        ("g ~ .", groups(), {"costs": np.eye(3)}, "must cost more"),
        ("g ~ .", groups(), {"costs": 3}, "3 by 3"),
        ("g ~ .", groups(), {"levels": list("abcd")}, "'d'"),
        ("g ~ .", groups(), {"select": "sass"}, "did you mean 'sas'"),
        ("g ~ .", groups(), {"select": mm.Stepwise(force=["x9"])}, "'x9' is not among"),
        ("g ~ .", groups().assign(c=1), {"select": mm.Stepwise(force=["c"])}, "cannot be forced"),
    ],
)
def test_bad_input_is_named(formula, frame, options, message):
    with pytest.raises(mm.InputError, match=message):
        mm.discriminant(formula, frame, **options)


@pytest.mark.parametrize("sizes", [(30, 30), (20, 25, 15)])
def test_summary_leads_with_the_honest_rate_and_all_plots_draw(sizes, tmp_path):
    fit = mm.discriminant(
        "g ~ .", groups(sizes, p=60, shift=0), select=mm.Stepwise(max_variables=4)
    )
    answer = fit.summary().answer
    assert answer.index(fit.error("loo").size) < answer.index(fit.error("apparent").size)
    assert "no valid test after selection" in str(fit)
    assert json.loads(json.dumps(fit.to_dict()))["error"]["errors"] == fit.error("loo").errors
    assert fit.plot_kinds == ["scores", "selection", "confusion"]
    for kind in fit.plot_kinds:
        assert fit.plot(kind, tmp_path / "plot.png").axes[0].get_title("left")


@pytest.mark.parametrize("rule", ["linear", "quadratic"])
def test_a_loaded_fit_predicts_and_reads_the_same(rule, tmp_path):
    frame = groups().assign(site=np.resize(["u", "v"], 60))
    fit = mm.discriminant("g ~ .", frame, rule, select=mm.Stepwise(force="site"))
    fit.save(tmp_path / "fit.json")
    loaded = mm.load(tmp_path / "fit.json")
    assert loaded.predict(frame).equals(fit.predict(frame))
    assert str(loaded) == str(fit)
    assert loaded.error().rate == fit.error().rate
    with pytest.raises(mm.InputError, match="none of its data"):
        loaded.error("kfold")
