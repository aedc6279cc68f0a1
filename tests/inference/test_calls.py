from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from mismeasure.data.dataset import Dataset
from mismeasure.results.result import Result, recorded


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Answer(Result):
    @recorded
    def review(self, threshold=0.01):
        return Result()


@recorded
def model(formula, data, *, link="logit", **options):
    return Answer()


@recorded
def stepwise(fit, enter=0.05):
    return Answer()


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"link": "logit"}, ""),
        ({"link": "probit"}, ", link='probit'"),
        ({"priors": {"a": np.float64(0.5)}}, ", priors={'a': 0.5}"),
        ({"costs": np.eye(2)}, ", costs=[[1.0, 0.0], [0.0, 1.0]]"),
        ({"weights": np.ones(2)}, ", weights=weights"),
        (
            {"error": mm.Misclassified("y", false_positive=(2, 80))},
            ", error=mm.Misclassified('y', false_positive=(2, 80))",
        ),
    ],
)
def test_settings_are_written_as_code_and_rows_never_are(options, text):
    assert model("y ~ x", {"y": [1, 2]}, **options).call == f"mm.model('y ~ x', data{text})"


def test_the_call_keeps_how_the_file_was_read(tmp_path):
    path = tmp_path / "a.csv"
    pd.DataFrame({"y": [1, 2]}).to_csv(path)
    assert model("y ~ 1", path).call == "mm.model('y ~ 1', 'a.csv')"
    fit = model("y ~ 1", Dataset.open(mm.File(path, decimal=",", missing=["-99"]), ["y"]))
    assert fit.call == "mm.model('y ~ 1', mm.File('a.csv', decimal=',', missing=['-99']))"
    assert fit.source == path


def test_a_result_made_from_a_fit_keeps_its_call_and_guards_its_file(tmp_path):
    fit = model("y ~ 1", tmp_path / "a.csv")
    review = stepwise(fit, 0.1).review(0.02)
    assert review.call == f"mm.stepwise({fit.call}, enter=0.1).review(threshold=0.02)"
    assert review.source == tmp_path / "a.csv"
