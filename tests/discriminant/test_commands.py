import json

import pandas as pd
import pytest

import mismeasure as mm
from tests.discriminant.samples import groups

FRAME = groups((25, 25))


@pytest.fixture
def file(tmp_path):
    FRAME.assign(name=[f"n{at}" for at in range(50)]).to_csv(tmp_path / "in.csv", index=False)
    return tmp_path / "in.csv"


def test_options_reach_the_library(run, file):
    options = "--id name --select spss --force x4 --priors b=0.7,a=0.3 --costs 0,5;1,0"
    options += " --error kfold --folds 5 --seed 3 --json"
    content = json.loads(run("discriminant", file, "g ~ .", *options.split()).out)
    select = mm.Stepwise(f_enter=3.84, f_remove=2.71, force=["x4"])
    fit = mm.discriminant("g ~ .", FRAME, "linear", [0.3, 0.7], [[0, 5], [1, 0]], select)
    assert content["selected"] == fit.selected
    assert content["cutoff"] == pytest.approx(fit.cutoff)
    assert content["error"]["rate"] == fit.error("kfold", folds=5, seed=3).rate


def test_p_values_overrule_a_presets_f_criteria(run, file):
    done = run("discriminant", file, "g ~ . - name", "--select", "spss", "--p-enter", 1e-30)
    assert "p to enter 1e-30" in done.out
    assert "kept 0 of 5" in " ".join(done.out.split())


def test_rows_report_and_saved_fit(run, file, tmp_path):
    out, again, saved, report = (tmp_path / x for x in ["o.csv", "p.csv", "fit.json", "r.html"])
    outputs = ["--id", "name", "--out", out, "--save", saved, "--report", report]
    done = run("discriminant", file, "g ~ .", "--error", "bayes", *outputs)
    assert (done.status, done.err) == (0, "")
    assert "Bayesian estimate" in done.out
    assert "Bayesian estimate" in report.read_text()
    assert list(pd.read_csv(out)) == ["row", "name", "predicted", "p_a", "p_b", "LD1"]
    assert run("predict", saved, file, "--id", "name", "--out", again).status == 0
    assert again.read_text() == out.read_text()


def test_plan(run):
    assert json.loads(run("plan", "--variables", 8, "--rms", 0.05, "--json").out)["n"] == 126
    done = run(
        "plan", "--p", 15, "--n", 40, "--nu", 50, "--distance", 2, "--unconditional", "--json"
    )
    assert json.loads(done.out)["rms"] == pytest.approx(mm.error_moments(15, 20, 50, [1, -1]).rms)
    assert run("plan", "--variables", 8).status == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--priors 0.3,x", "numbers between commas"),
        ("--costs 0,1;1", "2 by 2"),
        ("--p-enter 0.5", "p_enter is above"),
        ("--error loo --folds 4", "no option folds"),
        ("--p-enter 0.01 --f-remove 2", "not by both"),
        ("--select sas --error bayes", "invalid"),
    ],
)
def test_bad_input_gets_one_sentence(run, file, options, message):
    done = run("discriminant", file, "g ~ . - name", *options.split())
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert message in done.err
