import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mismeasure as mm
from calibration.comparisons import clustered_points, draw_triples, statements

RANDOM = np.random.default_rng(2)
POINTS, TRUTH = clustered_points(RANDOM, 8)
CODES = statements(RANDOM, POINTS, 2000, 0.1)
NAMES = np.array([f"car {at:02}" for at in range(24)])
FRAME = pd.DataFrame(NAMES[CODES], columns=["middle", "left", "right"])
LABELS = pd.DataFrame({"car": NAMES, "kind": np.array(["suv", "van", "cab"])[TRUTH]})[:15]
FIT = mm.comparisons(FRAME)
SHOWN = pd.DataFrame(RANDOM.permuted(FRAME.to_numpy(), axis=1), columns=list("abc"))


def codes_of(fit):
    return {finding.code for finding in fit.findings}


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (NAMES[CODES], {}),
        ([tuple(row) for row in NAMES[CODES].tolist()], {}),
        (pl.DataFrame(FRAME.to_dict("list")), {}),
        (FRAME.astype("category"), {}),
        (FRAME.iloc[:, ::-1], {"central": "Middle"}),
        (FRAME.iloc[:, ::-1].rename(columns={"middle": "central"}), {}),
        (FRAME.assign(judge=1), {"central": "middle", "objects": ["left", "right"]}),
        (SHOWN.assign(pick=FRAME["middle"]), {"central": "pick"}),
        (SHOWN.assign(pick=FRAME["middle"], judge=1), {"central": "pick", "objects": list("abc")}),
    ],
)
def test_every_layout_gives_the_same_table(data, options):
    pd.testing.assert_frame_equal(mm.comparisons(data, **options).table(), FIT.table())


@pytest.mark.parametrize(
    "names",
    [
        [10**15 + at for at in range(24)],
        [at + 0.5 for at in range(24)],
        [("row", at) for at in range(24)],
        list(pd.date_range("2020-01-01", periods=24)),
        ["1", "01", "None", "é", 7, *NAMES[5:].tolist()],
    ],
    ids=["large", "floats", "tuples", "dates", "mixed"],
)
def test_objects_keep_labels_of_any_type(names):
    fit = mm.comparisons([[names[at] for at in row] for row in CODES])
    assert fit.depth.to_dict() == pytest.approx(dict(zip(names, FIT.depth, strict=True)))
    assert fit.medoid == names[FIT.depth.argmax()]
    classes = fit.classify({names[at]: TRUTH[at] for at in range(15)})["class"].to_dict()
    assert [classes[name] for name in names[:15]] == TRUTH[:15].tolist()
    json.dumps(fit.to_dict())


def test_incomplete_rows_are_counted_and_1_point_0_is_1(tmp_path):
    frame = pd.DataFrame(np.vstack([CODES, [[99, 0, 1]]]), columns=list("abc"))
    frame["b"] = frame["b"].where(frame["a"] != 99)
    frame.to_csv(tmp_path / "s.csv", index=False)
    for data in (frame, tmp_path / "s.csv"):
        fit = mm.comparisons(data)
        assert fit.row_count.left_out == {"missing b": 1}
        assert fit.depth.tolist() == FIT.depth.tolist()
        assert list(map(str, fit.objects)) == list(map(str, range(24)))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([(1, 2, 3), (1, 2, 1), (4, 5, 5)], {}, "repeats an object in rows 1 and 2"),
        (pd.DataFrame([[1, "1 ", 2]], index=["q7"]), {}, "repeats an object in row 'q7'"),
        ([(1, 2, 3), (1, 2)], {}, "three objects"),
        (["abc"], {}, "three objects"),
        (np.zeros((5, 4)), {}, "three objects"),
        ([], {}, "no rows"),
        ([(None, None, None)], {}, "No row can be used"),
        (FRAME.assign(judge=1), {}, "central="),
        (FRAME.iloc[:, :2], {}, "objects="),
        (SHOWN.assign(pick=FRAME["middle"]), {"objects": list("abc")}, "column of the answer"),
        (FRAME, {"method": "depth"}, "needs labels"),
        (FRAME, {"neighbours": 3}, "needs clusters"),
        (FRAME, {"error_rate": "0.1"}, "not the text '0.1'"),
        (FRAME, {"central": "midle"}, "did you mean 'middle'"),
        (SHOWN.assign(pick=2), {"central": "pick"}, "'pick' is none of the three objects in rows"),
        (FRAME.assign(n=0.5), {"weights": "n"}, "not a whole number"),
        (FRAME.assign(n=1e300), {"weights": "n"}, "Too many statements"),
        (FRAME, {"error_rate": 0.7}, "below 2/3"),
        (FRAME, {"error_rate": np.nan}, "below 2/3"),
        (FRAME, {"clusters": 1}, "2 or more"),
        (FRAME, {"clusters": 24}, "Too many clusters"),
        (FRAME, {"clusters": 2, "neighbours": 2.5}, "whole number"),
        (FRAME, {"labels": TRUTH}, "name their objects"),
        (FRAME, {"labels": {"bus": 1, "tram": 2}}, "at least two classes"),
        (FRAME, {"labels": LABELS.assign(year=1)}, "has 3 columns"),
        (FRAME, {"labels": LABELS, "method": "grap"}, "did you mean 'graph'"),
        (
            FRAME,
            {"labels": pd.Series(list("abc"), NAMES[[0, 1, 0]])},
            "second class in row 'car 00",
        ),
    ],
)
def test_bad_input_is_refused_by_its_cause(data, options, message):
    with pytest.raises(mm.InputError, match=message):
        mm.comparisons(data, **options)


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (FRAME, {}, set()),
        (FRAME, {"error_rate": 0.1}, set()),
        (FRAME, {"error_rate": 0.4}, {"error_rate_contradicted"}),
        (FRAME[:100], {}, {"error_rate_unknown", "few_statements"}),
        (draw_triples(RANDOM, 24, 2000), {}, {"answers_like_guesses"}),
        (np.vstack([CODES, CODES + 24]), {}, {"separate_sets"}),
        (CODES[(CODES < 3).any(axis=1)], {}, {"uneven_triples"}),
        (FRAME, {"labels": {"car 00": 1, "car 01": 2, "bus": 1}}, {"labels_unused"}),
    ],
)
def test_findings(data, options, expected):
    assert codes_of(mm.comparisons(data, **options)) == expected


@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(0, 7), min_size=3, max_size=3, unique=True), min_size=1))
def test_any_small_set_of_statements_gets_a_whole_answer(rows):
    fit = mm.comparisons(rows, clusters=2, labels={rows[0][0]: "x", rows[0][1]: "y"})
    table = fit.table()
    assert (table["lower"] <= table["depth"]).all()
    assert (table["depth"] <= table["upper"]).all()
    assert set(table["cluster"]) <= {1, 2}
    assert len(fit.classify({rows[0][0]: "x", rows[0][1]: "y"}, method="depth")) == len(table)
    assert "most central" in repr(fit)
    json.dumps(fit.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("data", "options"), [(FRAME, {"clusters": 3, "labels": LABELS}), (CODES[:50], {})]
)
def test_a_saved_fit_keeps_the_objects_but_no_statements(data, options, tmp_path):
    fit = mm.comparisons(data, **options)
    fit.save(tmp_path / "fit.json")
    loaded = mm.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.table(), fit.table())
    assert repr(loaded) == repr(fit)
    with pytest.raises(mm.InputError, match="holds none of its data"):
        loaded.cluster(2)


def test_plots_show_the_depths():
    assert FIT.plot().axes[0].lines[0].get_ydata().tolist() == sorted(FIT.depth)
    names = FIT.plot("outliers", count=4).axes[0].get_yticklabels()
    assert [name.get_text() for name in names] == FIT.outliers(4).index.tolist()


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("cars.csv", index=False, sep=";")
    LABELS.to_csv("kinds.csv", index=False)


@pytest.mark.usefixtures("files")
class TestCommand:
    def test_it_mirrors_the_library(self, run):
        options = ["--clusters", 3, "--labels", "kinds.csv", "--out", "o.csv", "--json"]
        done = run("compare", "cars.csv", *options)
        expected = mm.comparisons(FRAME, clusters=3, labels=LABELS)
        assert json.loads(done.out) == expected.to_dict()
        written = pd.read_csv("o.csv", index_col="object")
        pd.testing.assert_frame_equal(
            written, expected.table(), check_dtype=False, check_categorical=False
        )

    def test_a_repeated_object_is_refused_by_line(self, run):
        FRAME.assign(left=FRAME["left"].mask(FRAME.index == 3, FRAME["right"])).to_csv(
            "cars.csv", index=False
        )
        done = run("compare", "cars.csv")
        assert (done.status, done.out) == (2, "")
        assert "repeats an object in line 5" in done.err

    @pytest.mark.parametrize(("table", "name"), [(FRAME, "cars.csv"), (LABELS, "kinds.csv")])
    def test_a_missing_header_costs_no_row(self, run, table, name):
        table.to_csv(name, index=False, header=False)
        assert "no header" in run("compare", "cars.csv", "--labels", "kinds.csv").err

    @pytest.mark.parametrize("name", ["cars.csv", "kinds.csv"])
    def test_no_input_is_written_over(self, run, name):
        done = run("compare", "cars.csv", "--labels", "kinds.csv", "--out", name)
        assert "is the input" in done.err


def test_objects_that_differ_only_in_case_are_refused():
    with pytest.raises(
        mm.InputError, match="'CAR 00' and 'car 00', which differ only in letter case"
    ):
        mm.comparisons(FRAME.assign(left=FRAME["left"].str.upper()))
