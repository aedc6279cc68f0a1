"""What a value means: the event, spellings, numbers or categories, and codes for no answer."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import mismeasure as mm
from mismeasure.data.dataset import Dataset
from tests import examples

DATA = examples.table().reset_index(drop=True)
ROW = DATA.index.to_numpy()
RATES = {"sensitivity": 0.85, "specificity": 0.9}


def cycled(*values):
    return np.array(values, object)[ROW % len(values)]


def worded(other, event, names=("label", "checked")):
    return DATA.assign(**{name: DATA[name].map({0: other, 1: event}) for name in names})


CALLS = {
    "prevalence": lambda d, **event: mm.prevalence(d, mm.Misclassified("label", **event, **RATES)),
    "accuracy": lambda d, **event: mm.accuracy(d, "label", "checked", **event),
    "regressor": lambda d, **event: mm.regress(
        "y ~ label", d, error=mm.Misclassified("label", truth="checked", **event)
    ),
    "outcome": lambda d, **event: mm.regress(
        "label ~ v", d, error=mm.Misclassified("label", **RATES), **event
    ),
    "instrument": lambda d, **event: mm.regress(
        "y ~ label", d, error=mm.Misclassified("label", instrument="v", **event)
    ),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_event_is_known_or_stated(call):
    expected, text = CALLS[call](DATA).params.to_numpy(), worded("unexposed", "exposed")
    with pytest.raises(mm.InputError, match=r"'exposed' and 'unexposed'; say which .* positive="):
        CALLS[call](text)
    with pytest.raises(mm.InputError, match="positive cannot be 'ill'"):
        CALLS[call](text, positive="ill")
    for data, event in [
        (text, {"positive": "Exposed"}),
        (worded(2, 1), {"positive": 1}),
        (worded("No", "YES"), {}),
    ]:
        np.testing.assert_allclose(CALLS[call](data, **event).params, expected)


def test_codes_of_one_and_two_name_their_event_or_ask_for_it():
    assert "Here 2 is positive" in CALLS["accuracy"](worded(1, 2)).summary().answer
    assert "1 means label = 2" in CALLS["regressor"](worded(1, 2)).summary().answer
    with pytest.raises(mm.InputError, match="positive="):
        CALLS["outcome"](worded(1, 2))


def test_a_stated_event_is_saved_and_holds_for_new_rows(tmp_path):
    data = worded("yes", "no")
    CALLS["regressor"](data, positive="no").save(tmp_path / "fit.json")
    loaded, expected = mm.load(tmp_path / "fit.json"), CALLS["regressor"](DATA).predict()
    for new in (data, worded(True, False)):
        pd.testing.assert_frame_equal(loaded.predict(new), expected)


def test_the_command_gives_each_column_its_own_event(run, tmp_path):
    worded("well", "ill", ["choice"]).assign(label=DATA["label"].map({0: "-", 1: "+"})).to_csv(
        tmp_path / "a.csv"
    )
    command = ["regress", tmp_path / "a.csv", "choice ~ label", "--error", "label", "--json"]
    command += ["--sensitivity", 0.85, "--specificity", 0.9]
    expected = mm.regress("choice ~ label", DATA, error=mm.Misclassified("label", **RATES))
    done = run(*command, "--positive", "ill", "--positive", "label=+")
    assert json.loads(done.out)["params"]["label"]["estimate"] == pytest.approx(
        expected.params["label"]
    )
    assert "'choice' holds" in run(*command, "--positive", "+").err
    assert "neither" in run(*command, "--positive", "sick").err


@pytest.mark.parametrize(
    "call",
    [
        CALLS["accuracy"],
        CALLS["regressor"],
        lambda d: mm.prevalence(d, mm.Misclassified("label", truth="checked")),
        lambda d: mm.ordinal("label ~ z", d, error=mm.Misclassified("label", truth="checked")),
    ],
)
def test_every_method_notices_a_truth_that_is_coded_the_other_way(call):
    findings = call(DATA.assign(checked=1 - DATA["checked"])).findings
    assert "label_reversed" in [finding.code for finding in findings]
    assert "label_reversed" not in [finding.code for finding in call(DATA).findings]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["St Ives", "St  Ives", "St\u00a0Ives\u200b", "\ufeffＳt Ives"], ("St Ives",)),
        (["TRUE", "true", "true", "False"], ("False", "true")),
        (["3", "3.0", "3,00", 3.0, "03", "3.10", "3.1"], ("03", "3", "3.1", "3.10")),
    ],
)
def test_spellings_of_one_value(values, labels):
    assert Dataset.open({"g": values}).groups("g").labels == labels


def test_case_variants_are_refused_unless_they_are_kept_apart():
    data = DATA.assign(g=cycled("Bb", "BB", "bb"), town=cycled("Leeds", "LEEDS", "York", "Hull"))
    for call in (
        lambda: mm.ordinal("grade ~ g", data),
        lambda: mm.editing("costs ~ staff", data, by="town"),
        lambda: mm.ordinal("grade ~ z", data, cluster="town"),
    ):
        with pytest.raises(mm.InputError, match="differ only in letter case"):
            call()
    fit = mm.ordinal("grade ~ C(g)", data)
    assert (len(fit.coef), fit.predict(data).equals(fit.predict())) == (2, True)
    assert len(mm.ordinal("g ~ z", data, levels=["bb", "Bb", "BB"]).levels) == 3
    codes = DATA.assign(g=[f"{'kK'[row % 2]}{row % 40 // 2}x" for row in ROW])
    assert len(mm.ordinal("grade ~ z + (1 | g)", codes).random_effects()) == 40


@pytest.mark.parametrize("model", [mm.editing, mm.contamination])
def test_strata_that_the_fit_has_not_seen(model):
    fit = model("turnover ~ staff", DATA.assign(g=cycled("01", "02", "03")), by="g")
    review = fit.review(data=DATA.assign(g=cycled("01", "02", "09")))
    assert "202 rows whose 'g' is missing or new" in str(review.findings)
    with pytest.raises(mm.InputError, match="holds '1', where the fit has '01'"):
        fit.predict(DATA.assign(g=cycled(1, 2)))
    with pytest.raises(mm.InputError, match="knows none of 'x' and 'y'"):
        fit.predict(DATA.assign(g=cycled("x", "y")))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (pd.to_datetime(ROW % 9, unit="D"), "dates"),
        (pd.to_timedelta(ROW % 9, unit="h"), "durations"),
        (cycled("03/01/2026", "14/02/2026", "1/3/2026"), "dates"),
        (cycled("1 week", "2 weeks", "12 weeks"), "unit"),
        (cycled("10%", "25%", "50%"), "unit"),
        (cycled("low", "low", "high", "17"), "missing=.*C\\(w\\)"),
        (cycled("low", "low", "high", 17.5), "missing=.*C\\(w\\)"),
        ([f"p{row // 1.1}" for row in ROW], "like an identifier"),
    ],
)
def test_what_is_neither_number_nor_category_is_refused(values, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.ordinal("grade ~ w", DATA.assign(w=values))


@pytest.mark.parametrize(
    "values",
    [
        ("(19,39]", "(39,59]", "(59,Inf]"),
        ("<18", "18-64", "65+"),
        ("1st", "2nd", "3rd"),
        ("1 low", "2 mid", "3 high"),
        ("T1", "T2", "T3"),
    ],
)
def test_bands_and_numbered_names_are_categories(values):
    assert len(mm.ordinal("grade ~ w", DATA.assign(w=cycled(*values))).coef) == 2


@pytest.mark.parametrize(
    "levels", [["None", "1", "2", "3"], ["00", "01", "02", "10"], ["NA", "0", "1", "2+"]]
)
def test_listed_values_are_taken_as_written(levels):
    data = DATA.assign(grade=np.array(levels)[DATA["grade"] - 1])
    fit = mm.ordinal("grade ~ z", data, levels=levels)
    assert (fit.loglik, list(fit.levels)) == (
        pytest.approx(mm.ordinal("grade ~ z", DATA).loglik),
        levels,
    )
    assert mm.ordinal("grade ~ C(w)", DATA.assign(w=cycled("None", "1", "2"))).nobs == len(DATA)


def test_empty_text_is_missing_whatever_holds_it(tmp_path):
    cells = ["b", "", "a", " "]
    pd.DataFrame({"g": pd.Categorical(cells, ordered=True)}).to_parquet(tmp_path / "a.parquet")
    for data in (
        tmp_path / "a.parquet",
        pd.DataFrame({"g": pd.array(cells, pd.ArrowDtype(pa.string()))}),
        pl.DataFrame({"g": pl.Series(cells, dtype=pl.Enum(sorted(cells)))}),
    ):
        assert Dataset.open(data).groups("g").codes.tolist() == [1, -1, 0, -1]


SCALE = {1: "schlecht", 2: "mittel", 3: "gut"}
AGES = list(range(20, 70))


@pytest.fixture
def labelled(tmp_path):
    def labelled(values, labels, **options):
        pyreadstat.write_sav(
            pd.DataFrame({"x": values}), tmp_path / "a.sav", variable_value_labels={"x": labels}
        )
        return Dataset.open(mm.File(tmp_path / "a.sav", **options))

    return labelled


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, 2, 3, 4], SCALE | {4: "Don’t know / Refused"}),
        ([*AGES, 35.5], {35.5: "N/A"}),
        (["a", "b", "z"], {"a": "left", "b": "right", "z": "No answer"}),
    ],
)
def test_a_label_that_says_no_answer_is_missing(labelled, values, labels):
    assert np.flatnonzero(labelled(values, labels).missing("x")).tolist() == [len(values) - 1]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, 2, 3, 9], SCALE | {8: "weiß nicht", 9: "keine Angabe"}),
        ([1, 2, 3, -1], SCALE | {-1: "Filter"}),
        ([*AGES, 99], {99: "sin respuesta"}),
        ([0, 10, 2000, 50_000, -9], {-9: "geen antwoord"}),
        ([0, 10, 2000, 50_000, 999], {999: "ei tietoa"}),
    ],
)
def test_a_labelled_code_that_stands_apart_must_be_settled(labelled, values, labels):
    with pytest.raises(mm.InputError, match=f"{values[-1]} .* stands apart"):
        labelled(values, labels).numbers("x")
    assert labelled(values, labels, missing={"x": values[-1]}).missing("x").sum() == 1
    assert labelled(values, labels, missing={"x": []}).missing("x").sum() == 0


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([-2, -1, 0, 1, 2], {-2: "a", -1: "b", 0: "c", 1: "d", 2: "e"}),
        ([-2, -1, 0, 1, 2], {-2: "against", 2: "for"}),
        ([-2, -1, 1, 2], {-2: "a", -1: "b", 1: "d", 2: "e"}),
        (list(range(1, 10)), {1: "never", 9: "always"}),
        (AGES, {69: "69 and over"}),
        ([10, 20, 30, 45], {10: "a", 20: "b", 30: "c", 45: "unknown primary"}),
    ],
)
def test_scales_and_top_codes_stay(labelled, values, labels):
    assert labelled(values, labels).numbers("x").tolist() == values


@pytest.mark.parametrize("error", [{"instrument": "v"}, RATES])
def test_a_stray_code_does_not_make_a_two_valued_outcome_an_amount(error):
    data = DATA.assign(choice=DATA["choice"].mask(ROW % 60 == 0, -99))
    with pytest.raises(mm.InputError, match="two values, but also -99"):
        mm.regress("choice ~ label", data, error=mm.Misclassified("label", **error))
    assert mm.regress(
        "choice ~ label", data, "linear", error=mm.Misclassified("label", **error)
    ).nobs


def test_missing_codes_by_column_and_in_any_case(run, tmp_path):
    data = DATA.assign(grade=DATA["grade"].mask(ROW < 7, 9), w=cycled("a", "b"), n=ROW % 10)
    data.assign(w=data["w"].mask(ROW >= 600, "SECRET")).to_csv(tmp_path / "a.csv")
    options = ["--missing", "grade=9", "--missing", "Secret", "--json"]
    assert (
        json.loads(run("ordinal", tmp_path / "a.csv", "grade ~ w + n", *options).out)["nobs"] == 593
    )
    with pytest.raises(mm.InputError, match="did you mean 'grade'"):
        mm.ordinal("grade ~ z", mm.File(tmp_path / "a.csv", missing={"grad": 9}))


def test_an_r_column_means_what_its_class_says():
    dataset = Dataset.open(Path(__file__).with_name("classes.rds"))
    assert dataset.ordered("mood").labels == ("low", "high")
    assert dataset.missing("mood").tolist() == [False, True, False]
    np.testing.assert_array_equal(dataset.numbers("age"), [30, np.nan, 41])
    assert dataset.groups("big").labels == ("-5", "9007199254740993")
    assert dataset.raw("day").dt.strftime("%F").tolist()[0] == "2026-02-03"
    assert dataset.numbers("scaled").tolist() == [-1, 0, 1]
    assert dataset.groups("town").codes.tolist() == [1, -1, 0]
    for name, cause in [("wide", "matrix of 2 columns"), ("nested", "lists or a table")]:
        with pytest.raises(mm.InputError, match=f"'{name}' cannot be used.*{cause}"):
            dataset.numbers(name)
