"""From the first list to the corrected data: checks, domains, batches and the audit."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mismeasure as mm
from calibration._surveys import worked
from mismeasure.methods.editing.review.cycle.audit import audit_margin
from tests import reference

RESPONSES = ["turnover", "costs", "investment"]
FORMULA = "turnover + costs + investment ~ staff"
both_models = pytest.mark.parametrize("model", [mm.editing, mm.contamination])


@pytest.fixture(scope="module")
def firms():
    firms = mm.example_survey(1200)
    return firms.assign(region=np.random.default_rng(0).choice(["north", "south"], len(firms)))


@pytest.fixture(scope="module")
def truth(firms):
    return firms.assign(**{name: firms[f"true_{name}"] for name in RESPONSES})


@pytest.fixture(scope="module")
def review(firms):
    return mm.editing(FORMULA, firms, by="sector").review(0.01, "weight", ids="firm")


def listed(review):
    return review.ranked(review.n_selected)["firm"].tolist()


@both_models
@pytest.mark.parametrize("rows", [500, 30_000])
def test_the_list_ignores_the_order_of_rows_responses_and_levels(model, rows):
    firms = mm.example_survey(rows).assign(
        region=lambda frame: np.array(list("nsw"))[frame.index % 3]
    )
    firms = pd.concat([firms, firms.assign(firm="twin " + firms["firm"])], ignore_index=True)
    firms.loc[7::100, "staff"] = np.nan
    other = firms.sample(frac=1, random_state=0).reset_index(drop=True)
    for name in ("sector", "region"):
        other[name] = pd.Categorical(other[name], sorted(set(other[name]), reverse=True))
    first, second = (
        model(formula, data, by="sector").review(0.01, "weight", ids="firm")
        for formula, data in [
            (f"{FORMULA} + region", firms),
            ("investment + turnover + costs ~ region + staff", other),
        ]
    )
    assert listed(first) == listed(second)
    assert listed(first.audit(30)) == listed(second.audit(30))


@both_models
def test_the_list_ignores_units(model, firms):
    scaled = firms.assign(costs=firms["costs"] * 1e-6, staff=firms["staff"] * 40)
    assert model(FORMULA, firms).review().rows.equals(model(FORMULA, scaled).review().rows)


@both_models
def test_checked_records_never_return_and_only_they_change(model, firms, truth):
    start = model(FORMULA, firms).review(0.01, "weight", ids="firm")
    review, seen = start, []
    while not review.done:
        assert not review.rows.isin(seen).any()
        seen += list(review.rows[:25])
        review = review.update(truth.loc[review.rows[:25]])
    expected = firms.copy()
    expected.loc[seen, RESPONSES] = truth.loc[seen, RESPONSES]
    pd.testing.assert_frame_equal(review.corrected(), expected)
    assert (review.n_checked, start.n_checked) == (len(seen), 0)
    assert review.table["reason"][seen].str.startswith("checked").all()

    replayed = firms.copy()
    for row, column, old, new, _ in review.log.itertuples(index=False):
        assert old != new
        assert_allclose(firms.loc[row, column], old)
        replayed.loc[row, column] = new
    pd.testing.assert_frame_equal(replayed, expected)


def test_the_outcome_depends_only_on_the_set_of_checks(review, truth):
    checks = truth.loc[[*review.rows[:30], 0, 1]]
    at_once = review.update(checks)
    in_steps = review.update(checks[20:][::-1]).update([checks[:25], checks[:3]])
    pd.testing.assert_frame_equal(in_steps.table, at_once.table)


def test_an_empty_cell_stands_and_an_empty_row_is_no_check(review, firms):
    first, second = review.rows[:2]
    checks = pd.DataFrame({"firm": firms["firm"][[first, second]], "turnover": [5, None]})
    updated = review.update(checks.assign(costs=np.nan, investment=None))
    assert updated.log[["row", "column", "new"]].to_numpy().tolist() == [[first, "turnover", 5]]
    assert (updated.rows[0], updated.findings[0].code) == (second, "not_checked")


def test_without_identifiers_the_index_names_records(firms, truth, tmp_path):
    review = mm.editing(FORMULA, firms.set_index("firm")).review()
    checks = truth.set_index("firm").loc[review.rows[:5], RESPONSES]
    assert review.update(checks).rows[0] == review.rows[5]
    checks.to_csv(tmp_path / "checks.csv", index=False)
    with pytest.raises(mm.InputError, match="no column 'row'"):
        review.update(tmp_path / "checks.csv")


def test_the_last_check_may_be_the_sum_of_the_others(review, firms):
    checks = firms[:6].assign(turnover=[10, 20, 30, 40, 50, 150])
    assert review.update(checks).n_checked == 6


def test_whole_number_columns_stay_so_until_a_check_has_a_fraction(firms):
    data = firms.fillna(1).astype({"turnover": "int32", "costs": "Int64"})
    review = mm.editing(FORMULA, data).review()
    corrected = review.update(data[:1].assign(turnover=7, costs=8)).corrected()
    assert corrected.dtypes.equals(data.dtypes)
    changed = review.update(data[:1].assign(turnover=3e9, costs=8.5)).corrected()
    assert changed.loc[0, ["turnover", "costs"]].tolist() == [3e9, 8.5]


def test_a_shared_error_is_found_and_followed_but_chance_matches_are_not(truth):
    random = np.random.default_rng(0)
    is_wrong = random.random(len(truth)) < 0.15

    def findings(factors):
        data = truth.assign(turnover=truth["turnover"] * np.where(is_wrong, factors, 1))
        review = mm.editing("turnover + costs ~ staff", data, by="sector").review()
        updated = review.update(truth[is_wrong][:30])
        return [
            f.message for f in updated.findings if f.code == "shared_error"
        ], updated.n_selected / max(review.n_selected, 1)

    (message,), growth = findings(1.2)
    assert "× 1.2 in turnover, 30 records" in message
    assert growth > 3
    assert findings(random.lognormal(size=len(truth)))[0] == []


def test_a_budget_counts_what_was_checked(firms, truth):
    review = worked(mm.editing(FORMULA, firms).review(budget=14), truth)
    assert (review.n_checked, review.findings[0].code) == (14, "budget_too_small")
    assert "The budget is spent" in review.summary().answer


def test_overlapping_domains_follow_their_definition(firms):
    fit = mm.editing(FORMULA, firms)
    thresholds = {"(all)": 0.01, "sector": 0.04, "region:sector": [0.08, 0.08, 0.2]}
    review = fit.review(thresholds, "weight", domains=["sector", ("region", "sector")])
    remaining = review.remaining
    assert remaining.index.names == ["table", "domain", "response"]
    terms, left, closed, needed = review.stage.start.terms(slice(None)).copy(), {}, set(), []
    allowed = (remaining["threshold"] * remaining["total"]).unstack()[RESPONSES]
    for row in review.table.sort_values("score").index:
        sector, region = firms.loc[row, ["sector", "region"]]
        own = [("(all)", "(all)"), ("sector", sector), ("region:sector", f"{region}:{sector}")]
        sums = {domain: left.get(domain, 0) + terms[..., row] for domain in own}
        for domain, (error, variance, *doubts) in sums.items():
            margin = 1.959964 * np.sqrt(variance + np.square(doubts).sum(axis=0))
            if (abs(error) + margin > allowed.loc[domain]).any():
                closed.add(domain)
        if closed & set(own):
            needed.append(row)
        else:
            left |= sums
    assert review.rows.tolist() == needed[::-1]
    assert (remaining[["lower", "upper"]].abs().max(axis=1) <= remaining["threshold"]).all()
    assert review.plot(domain=("sector", "retail")).get_suptitle().endswith("sector retail")
    again = fit.review(
        thresholds, "weight", review.totals, domains=["sector", ("region", "sector")]
    )
    assert again.rows.equals(review.rows)


def test_settling_the_bottom_in_bands_changes_no_list(monkeypatch):
    fit = mm.editing(FORMULA, mm.example_survey(20_000))
    banded = fit.review(0.02, "weight", domains=["sector"])
    monkeypatch.setattr("mismeasure.methods.editing.review.bands.RANKED_BEYOND", 10**9)
    whole = fit.review(0.02, "weight", domains=["sector"])
    assert len(banded.stage.first.head) < len(whole.stage.first.head) / 2
    assert banded.rows.equals(whole.rows)
    pd.testing.assert_frame_equal(banded.remaining, whole.remaining)


def test_a_cutoff_picks_the_same_records_batch_by_batch(review, firms, truth):
    assert review.cutoff == review.table["score"][review.rows].min()
    done = worked(review, truth)
    assert (review.table["score"] >= done.cutoff).sum() == done.n_checked
    batches = [
        review.fit.review(0.01, "weight", review.totals, cutoff=review.cutoff, data=part)
        for _, part in firms.groupby("region")
    ]
    assert sorted(row for batch in batches for row in batch.rows) == sorted(review.rows)
    assert "promises nothing" in batches[0].summary().answer
    with pytest.raises(mm.InputError, match="needs the totals"):
        review.fit.review(cutoff=0.01)


def test_only_a_finished_audit_is_stated_without_a_condition(review, firms, truth):
    assert "as to errors that stand out" in review.summary().answer
    assert "mm.editing" in mm.contamination(FORMULA, firms).review().summary().answer
    audit = worked(review, truth).audit(seed=7)
    started = audit.update(truth.loc[audit.rows[1:]])
    assert (review.basis, started.basis, started.rows.tolist()) == (
        "model",
        "audit",
        [audit.rows[0]],
    )
    assert started.remaining[["after", "lower", "upper"]].isna().all(axis=None)
    finished = worked(started, truth)
    assert "whatever the kind of error" in finished.summary().answer
    assert finished.remaining[["lower", "upper"]].abs().max(axis=None) <= 0.01
    assert_allclose(
        finished.totals, finished.corrected()[RESPONSES].mul(firms["weight"], axis=0).sum()
    )
    assert "does not show" in worked(review.audit(5), truth).summary().answer
    assert all(finished.plot(kind).axes for kind in finished.plot_kinds)


def test_audits_are_nested_and_keep_their_sample(review, truth):
    small, large = review.audit(20, seed=3), review.audit(60, seed=3)
    assert small.rows.isin(large.rows).all()
    assert set(review.audit(60, seed=4).rows) != set(large.rows)
    done = worked(small, truth)
    assert sorted(done.audit(60).rows) == sorted(large.rows.difference(small.rows))
    with pytest.raises(mm.InputError, match="cannot be drawn again"):
        done.audit(seed=4)


@pytest.mark.parametrize("source", ["editing", "contamination", "predictions"])
def test_an_audit_is_unbiased_and_covers_errors_that_no_model_sees(source, truth):
    random, truth = np.random.default_rng(0), truth[["staff", "turnover"]][:400]
    factors = random.choice([1, 1.2, 0], 400, p=[0.83, 0.15, 0.02])
    data = truth.assign(turnover=truth["turnover"] * factors)
    if source == "predictions":
        review = mm.review(data["turnover"], data["turnover"])
    else:
        review = getattr(mm, source)("turnover ~ staff", data).review()
    misses, covered = [], 0
    for seed in range(150):
        audit = worked(review.audit(80, seed), truth)
        limits = audit.remaining.iloc[0]
        left = (audit.corrected()["turnover"] - truth["turnover"]).sum() / limits["total"]
        misses.append(limits["after"] - left)
        covered += limits["lower"] <= left <= limits["upper"]
    assert abs(np.mean(misses)) < 3 * np.std(misses) / 150**0.5
    assert covered >= 143


def test_an_audit_by_hand():
    observed = np.array([400.0, 300, 200, 100])
    truth = pd.DataFrame({"y": [400, 250, 220, 100]})
    audit = mm.review(observed, observed, totals=[1000]).audit(2, seed=1)
    priorities = np.sort(observed / audit.stage.start.names.uniforms(np.arange(4), 1))
    chances, rows = np.minimum(observed / priorities[1], 1), audit.rows
    errors = (observed - truth["y"].to_numpy())[rows] / 1000
    unseen = (observed / 1000 * (1 / chances - 1)).max()
    after = errors @ (1 / chances[rows] - 1)
    margin = unseen + 1.959964 * np.sqrt(errors**2 @ ((1 - chances) / chances**2)[rows] + unseen**2)
    limits = audit.update(truth.loc[rows]).remaining.loc["y", ["lower", "after", "upper"]]
    assert_allclose(limits, [after - margin, after, after + margin], 1e-6)


def test_the_reference_audit():
    case = json.loads(reference.path("real-editing", "expected.json").read_text())["audit"]
    errors, chances = np.array(case["errors"]), np.array(case["chances"])
    unseen = max(case["largest_unseen"], *abs(errors) * (1 / chances - 1))
    margin = audit_margin(errors**2 @ ((1 - chances) / chances**2), unseen)
    assert_allclose(
        case["after"] + np.array([-margin, margin]), [case["lower"], case["upper"]], 1e-4
    )


@pytest.mark.parametrize("unit", [1e-3, 1, 37])
def test_the_labels_of_an_axis_with_losses_do_not_overlap(unit):
    firms = mm.example_survey()
    firms["profit"] = unit * (firms["true_turnover"] - 1.25 * firms["true_costs"])
    figure = mm.editing("turnover + profit ~ staff", firms).review().plot("records")
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[1].get_xticklabels()]
    assert len(boxes) >= 3
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
