import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mismeasure as mm
from calibration import _grades as simulated

DATA = simulated.with_errors(1, simulated.grades(0, 30, 15)).assign(
    name=lambda d: "r" + d.index.astype(str)
)


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False, sep=";", decimal=",")
    pd.DataFrame(simulated.MATRIX, range(1, 5), range(1, 5)).rename_axis("true").to_csv(
        "matrix.csv"
    )
    simulated.validation_counts(0).to_csv("counts.csv")
    return "data.csv"


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--link probit --quadrature 1", {"link": "probit", "quadrature": 1}),
        ("--nominal t --scale c", {"nominal": "t", "scale": "c"}),
        ("--trend t", {"trend": "t"}),
        ("--levels 4,3,2,1", {"levels": [4, 3, 2, 1]}),
        ("--matrix matrix.csv", {"error": mm.Misclassified("y", matrix=simulated.MATRIX)}),
        (
            "--validation counts.csv",
            {"error": mm.Misclassified("y", counts=simulated.validation_counts(0))},
        ),
        (
            "--truth truth --adjacent",
            {"error": mm.Misclassified("y", truth="truth", adjacent=True)},
        ),
        ("--down 0.1 --up 12/80", {"error": mm.Misclassified("y", down=0.1, up=(12, 80))}),
    ],
)
def test_the_command_is_the_library(run, file, options, arguments):
    done = run("ordinal", file, "y ~ x + (1 | g)", *options.split(), "--json")
    fit = mm.ordinal("y ~ x + (1 | g)", DATA, **arguments)
    assert json.loads(done.out)["loglik"] == pytest.approx(fit.loglik)


def test_predictions_are_written_and_made_again_from_a_saved_fit(run, file):
    done = run(
        "ordinal",
        file,
        "y ~ x + f + (1 | g)",
        "--select",
        "backward",
        "--out",
        "out.csv",
        "--id",
        "name",
        "--save",
        "fit.json",
    )
    assert "Stepwise selection" in done.out
    assert run("predict", "fit.json", file, "--out", "again.csv").status == 0
    written, expected = pd.read_csv("out.csv"), mm.ordinal("y ~ x + (1 | g)", DATA).predict()
    assert written["name"].tolist() == DATA["name"].tolist()
    assert_allclose(written["p_4"], expected["p_4"])
    assert_allclose(pd.read_csv("again.csv")["p_4"], expected["p_4"])


def test_profile_intervals_and_tables_of_effects(run, file):
    tables = "--marginal-effects", "margins.csv", "--random-effects", "modes.csv"
    done = run("ordinal", file, "y ~ x + (1 | g)", "--profile", "--json", *tables)
    fit = mm.ordinal("y ~ x + (1 | g)", DATA)
    limits = json.loads(done.out)["params"]["sd(g)"]
    assert_allclose([limits["lower"], limits["upper"]], fit.conf_int(method="profile").iloc[-1])
    assert_allclose(pd.read_csv("margins.csv")["estimate"], fit.marginal_effects()["estimate"])
    assert_allclose(pd.read_csv("modes.csv")["estimate"], fit.random_effects()["estimate"])


def test_a_score_is_cut_into_classes(run, file):
    done = run("ordinal", file, "latent ~ x", "--classes", "3", "--json")
    fit = mm.ordinal("y ~ x", DATA.assign(y=mm.percentile_classes(DATA["latent"])))
    assert json.loads(done.out)["loglik"] == pytest.approx(fit.loglik)
    assert f"{np.percentile(DATA['latent'], 100 / 3):g}" in done.err


@pytest.mark.parametrize(
    ("options", "title"),
    [
        ("--goodness-of-fit --groups 8", "Goodness of fit"),
        ("--alternatives", "Comparison of models"),
        ("--sensitivity-of t", "Sensitivity of t"),
        ("--stereotype", "Ordered stereotype"),
    ],
)
def test_other_results(run, file, options, title):
    assert run("ordinal", file, "y ~ x + t", *options.split()).out.startswith(title)
    assert "findings" in json.loads(
        run("ordinal", file, "y ~ x + t", *options.split(), "--json").out
    )


@pytest.mark.parametrize(
    "options",
    [
        "--quadrature many",
        "--classes few",
        "--down often",
        "--matrix none.csv",
        "--matrix data.csv",
        "--stereotype --link probit",
        "--alternatives --goodness-of-fit",
        "--matrix matrix.csv --out matrix.csv",
        "--sensitivity-of z",
    ],
)
def test_bad_options_get_one_sentence(run, file, options):
    done = run("ordinal", file, "y ~ x", *options.split())
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)


def test_a_score_that_cannot_be_cut_is_named(run, file):
    assert "values of 'y' are equal" in run("ordinal", file, "y ~ x", "--classes", "9").err
