import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mismeasure as mm
from calibration.editing import error_left, simulate
from mismeasure.methods.editing.review.ranking import falling_order

FORMULA = "turnover + costs + investment ~ staff"


@pytest.fixture(scope="module")
def firms():
    return mm.example_survey(1500)


@pytest.fixture(scope="module")
def fit(firms):
    return mm.contamination(FORMULA, firms, by="sector", unit_errors=1000)


@given(
    st.lists(st.sampled_from([0, 1, 1 + 2e-16, 1 + 5e-16, np.inf]) | st.floats(0, 9), min_size=1)
)
def test_order_is_that_of_a_stable_sort(scores):
    scores = np.abs(np.array(scores, float))
    assert (
        falling_order(scores, lambda rows: [rows]).tolist()
        == np.argsort(-scores, kind="stable").tolist()
    )


@pytest.mark.parametrize(("rule", "z"), [("expected", 0), ("cautious", 1.959963984540054)])
@pytest.mark.parametrize("rows", [40, 40_000])
def test_selection_follows_its_definition(rule, z, rows):
    random = np.random.default_rng(rows)
    predicted, weights = random.lognormal(size=(rows, 2)), random.uniform(1, 5, (rows, 1))
    observed, variance = predicted * random.lognormal(0, 0.2, (rows, 2)), (0.1 * predicted) ** 2
    review = mm.review(observed, predicted, 0.005, weights[:, 0], rule=rule, variance=variance)
    scale = weights / (weights * predicted).sum(axis=0)
    errors, variances = scale * (observed - predicted), scale**2 * variance
    order = np.argsort(-(errors**2 + (z > 0) * variances).max(axis=1))
    left, spread = (part[order[::-1]].cumsum(axis=0)[::-1] for part in (errors, variances))
    count = np.flatnonzero((abs(left) + z * np.sqrt(spread) > 0.005).any(axis=1))[-1] + 1
    assert review.rows.tolist() == order[:count].tolist()
    assert_allclose(review.remaining["after"], errors[order[count:]].sum(axis=0), atol=1e-12)
    assert review.table["rank"][order].tolist() == list(range(1, rows + 1))


def test_the_default_rule_keeps_its_promise_where_the_expected_rule_does_not():
    missed = {"cautious": 0, "expected": 0}
    for seed in range(200):
        frame, truth = simulate(np.random.default_rng(seed), 1000)
        fit = mm.contamination("y1 + y2 ~ x", frame)
        for rule in missed:
            missed[rule] += error_left(fit.review(rule=rule), frame, truth).abs().max() > 0.01
    # At a true 5%, more than 17 of 200 has a probability of about 1%.
    assert missed["cautious"] <= 17
    assert missed["expected"] >= 60


def test_a_weight_counts_in_the_totals_like_repeated_rows():
    observed, predicted, weights = np.array([9, 4, 7.0]), np.array([5, 4.5, 7]), np.array([1, 3, 2])
    weighted = mm.review(observed, predicted, weights=weights).remaining
    repeated = mm.review(observed.repeat(weights), predicted.repeat(weights)).remaining
    assert_allclose(weighted[["total", "before"]], repeated[["total", "before"]])


def test_each_domain_is_reviewed_as_if_alone(fit, firms):
    thresholds = dict.fromkeys(firms["sector"], 0.02) | {"retail": [0.005, 0.01, 0.05]}
    review = fit.review(thresholds, "weight", by="sector", rule="expected")
    for sector, part in firms.groupby("sector"):
        alone = fit.review(thresholds[sector], "weight", rule="expected", data=part)
        assert review.rows[review.rows.isin(part.index)].equals(alone.rows)


def test_a_budget_takes_the_top_of_the_ranking(fit):
    full, short = fit.review(), fit.review(budget=5)
    assert short.rows.equals(full.rows[:5])
    assert short.findings[0].code == "budget_too_small"
    assert short.remaining["after"].abs().max() > 0.01


def test_wrong_units_are_named_and_corrected(fit, firms):
    is_slip = (firms["turnover"] == 1000 * firms["true_turnover"]) & (firms["costs"] > 0)
    table = fit.review().table[is_slip]
    assert table["selected"].all()
    assert table["reason"].str.startswith("wrong unit").all()
    assert_allclose(table["predicted_turnover"], firms["true_turnover"][is_slip], rtol=0.1)


def test_the_reason_names_the_cell(fit, firms):
    frame = firms.copy()
    row = frame[["turnover", "costs"]].notna().all(axis=1).idxmax()
    frame.loc[row, "costs"] *= 40
    line = fit.review(data=frame, ids="firm").table.loc[row]
    assert (line["suspect"], line["reason"]) == ("costs", "costs is far above its expected value")
    assert line["firm"] == frame.loc[row, "firm"]


def test_predictions_are_matched_by_name_and_label(fit, firms):
    observed = firms[["turnover", "costs", "investment"]]
    predicted = fit.predict().iloc[::-1, ::-1]
    review = mm.review(observed, predicted, weights=firms["weight"][::-1])
    assert review.rows.equals(fit.review(weights="weight", rule="expected").rows)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threshold": [0.01, 0.02]}, "2 values"),
        ({"threshold": 5}, "0.01 is 1%"),
        ({"threshold": {"turnover": 0.01}}, "no value for 'costs'"),
        ({"threshold": {"retail": 0.01}, "by": "sector"}, "domain 'construction'"),
        ({"totals": [1e6, 0, 1e4]}, "total of 'costs' is 0"),
        ({"weights": "costs"}, "weight 'costs' is missing in rows"),
        ({"weights": [1, 2]}, "each of the 1,500 rows"),
        ({"budget": -1}, "budget"),
        ({"budget": "5"}, "budget"),
        ({"rule": "careful"}, "'cautious'"),
    ],
)
def test_bad_requests_name_their_cause(fit, options, cause):
    with pytest.raises(mm.InputError, match=cause):
        fit.review(**options)


def test_repeated_index_labels_never_name_the_wrong_records(fit, firms):
    review = fit.review(data=firms.set_axis(firms.index % 7))
    assert review.table["selected"].tolist() == fit.review().table["selected"].tolist()
    with pytest.raises(mm.InputError, match="repeats labels"):
        _ = review.rows


def test_totals_near_zero():
    with pytest.raises(mm.InputError, match="total of 'y' is 0"):
        mm.review([5, -4], [5, -5])
    assert mm.review([5, -4], [5, -4.9]).findings[0].code == "total_near_zero"
    with pytest.raises(mm.InputError, match="variance="):
        mm.review([5, 4], [5, 5], rule="cautious")


@pytest.mark.parametrize(
    "make",
    [
        lambda d: mm.contamination(FORMULA, d.set_index(["sector", "firm"])).review(),
        lambda d: mm.contamination(FORMULA, d, by="sector", rate=0.05, inflation=10).review(),
        lambda d: mm.contamination(FORMULA, d.assign(row=1, rank=2)).review(ids=["row", "rank"]),
        lambda d: mm.contamination("costs ~ staff", d).review(data=d.assign(costs=np.nan)),
    ],
    ids=["two index levels", "no named parameter", "identifiers named like ours", "no responses"],
)
def test_unusual_reviews_can_be_shown(firms, make):
    review = make(firms)
    assert "Selective editing" in str(review)
    assert len(json.loads(json.dumps(review.to_dict()))["selected"]) == review.n_selected
    assert all(review.plot(kind).axes for kind in review.plot_kinds[-2:])


def test_every_plot_draws(fit, tmp_path):
    review = fit.review(by="sector")
    assert review.plot_kinds == ["remaining", "records", "matrix", "qq", "path"]
    assert review.plot("records", x="staff", y="costs").axes[0].get_xlabel() == "staff"
    line = review.plot(domain="retail").axes[0].lines[0]
    assert line.get_ydata()[0] == pytest.approx(
        review.remaining.loc[("retail", "turnover"), "before"]
    )
    plain = mm.review([5, 4, 9], [5, 4.5, 6])
    for kind in plain.plot_kinds:
        assert plain.plot(kind, tmp_path / "plot.png").axes


def test_command_line(run, firms, fit, tmp_path):
    source, out = tmp_path / "firms.csv", tmp_path / "review.csv"
    firms.assign(firm=[f"{n:05d}" for n in firms.index]).to_csv(
        source, sep=";", decimal=",", index=False
    )
    options = ["--by", "sector", "--unit-errors", 1000, "--weights", "weight", "--id", "firm"]
    options += ["--model", "contamination"]
    done = run("edit", source, FORMULA, *options, "--threshold", "2%", "--out", out, "--json")
    expected, shown = fit.review(0.02, "weight"), json.loads(done.out)
    assert (done.status, shown["n_selected"], shown["nobs"]) == (0, expected.n_selected, fit.nobs)
    assert_allclose(
        [shown["rate"], shown["inflation"], shown["loglik"]], [fit.rate, fit.inflation, fit.loglik]
    )
    assert "Zeros are taken as true" in done.err
    written = pd.read_csv(out, dtype={"firm": str})
    assert written["rank"].tolist() == list(range(1, len(firms) + 1))
    assert written["firm"][written["selected"]].tolist() == [f"{n:05d}" for n in expected.rows]
    assert run("edit", source, FORMULA, *options).out.startswith("Selective editing")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["turnovr ~ staff"], "did you mean 'turnover'"),
        ([FORMULA, "--threshold", "much"], "--threshold takes"),
        ([FORMULA, "--out", "firms.csv"], "is the input"),
    ],
)
def test_command_line_refuses_in_one_sentence(run, firms, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    firms.to_csv("firms.csv", index=False)
    done = run("edit", "firms.csv", *arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert cause in done.err
