import json
import shlex

import pandas as pd
import pytest

import mismeasure as mm
from tests.regression.simulated import simulate

DATA = simulate(600)


@pytest.fixture
def command(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("d.csv", index=False)
    return lambda line: run(*shlex.split(line))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "regress d.csv 'w ~ x' --error w --false-positive 2/80 --sensitivity 85%",
            lambda: mm.regress(
                "w ~ x", DATA, error=mm.Misclassified("w", false_positive=(2, 80), sensitivity=0.85)
            ),
        ),
        (
            "regress d.csv 'linear ~ w + x' --error w --truth t --strata g,w --cluster poisson",
            lambda: mm.regress(
                "linear ~ w + x",
                DATA,
                error=mm.Misclassified("w", truth="t"),
                strata=["g", "w"],
                cluster="poisson",
            ),
        ),
        (
            "prevalence d.csv --error w --truth t --probability 0.25 --by g",
            lambda: mm.prevalence(DATA, mm.Misclassified("w", truth="t", probability=0.25), by="g"),
        ),
        (
            "accuracy d.csv --error w --truth t --probability 0.25",
            lambda: mm.accuracy(DATA, "w", "t", probability=0.25),
        ),
        (
            "regress d.csv 'w ~ x' --error w --truth t --tuning trace",
            lambda: mm.regress(
                "w ~ x", DATA, error=mm.Misclassified("w", truth="t"), tuning="trace"
            ),
        ),
        ("accuracy d.csv --label w --truth t", lambda: mm.accuracy(DATA, "w", "t")),
        (
            "counts --validation 40,6,3,25 --main 410 290 --exposure 2,20",
            lambda: mm.count_rates([[40, 6], [3, 25]], [410, 290], (2, 20)),
        ),
    ],
)
def test_commands_give_what_the_library_gives(command, line, expected):
    printed = json.loads(command(f"{line} --json").out)["params"]
    fit = expected()
    assert {name: row["estimate"] for name, row in printed.items()} == pytest.approx(
        dict(fit.params)
    )
    assert command(line).out.startswith(fit.summary().title)


def test_rows_are_written_and_a_saved_fit_writes_them_again(command):
    done = command("regress d.csv 'w ~ x' --error w --out rows.csv --save fit.json")
    assert "shape of the model" in " ".join(done.err.split())
    assert command("predict fit.json d.csv --out again.csv").status == 0
    rows = pd.read_csv("rows.csv")
    assert (list(rows), len(rows)) == (["row", "prediction", "p_true"], len(DATA))
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), rows)


def test_the_sensitivity_analysis(command):
    grid = "--sensitivity-of w --false-positives 0,0.1 --false-negatives 0.1"
    found = json.loads(command(f"regress d.csv 'linear ~ w + x' --error w {grid} --json").out)
    assert [row["false_positive"] for row in found["grid"]] == [0, 0.1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("regress d.csv 'w ~ x' --error w --sensitivity high", "takes a rate such as"),
        ("regress d.csv 'w ~ x' --error w --false-positive -0.1", "from 0 to 1"),
        ("regress d.csv 'g ~ x' --error g", "must hold two values"),
        ("regress d.csv 'w ~ x' --error w --threshold 1", "needs --sensitivity-of"),
        ("prevalence d.csv --error w", "Labels alone"),
        ("accuracy d.csv --label w --truth tru", "did you mean 'true'"),
        ("counts --validation 1,2,3 --main 1,2 --exposure 1,2", "four counts"),
    ],
)
def test_bad_input_gets_one_sentence(command, line, message):
    done = command(line)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
