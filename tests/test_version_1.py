"""Every fit that the first release saved opens, answers as it did, and saves again."""

import json

import pandas as pd
import pytest

import mismeasure as mm
from tests.saved_answers import KEPT, answers

every_file = pytest.mark.parametrize("path", sorted(KEPT.glob("*.v1.json")), ids=lambda p: p.stem)


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


@every_file
def test_it_answers_as_it_did(path):
    found = dict(leaves(answers(mm.load(path))))
    answered = json.loads(path.with_suffix(".answers").read_text())
    expected = dict(leaves(answered))
    # With an instrument, p-values were Wald's whatever the interval. They now invert it.
    inverted = {"statistic", "pvalue"} if "first_stage_f" in answered else set()
    for key, value in expected.items():
        if key[:2] == ("to_dict", "params") and key[-1] in inverted:
            continue
        is_number = isinstance(value, float)
        assert found[key] == (pytest.approx(value, 1e-7, 1e-12, True) if is_number else value), key


@pytest.mark.parametrize("path", sorted(KEPT.glob("*.v1.csv")), ids=lambda p: p.stem)
def test_it_gives_the_kept_table(path):
    fit, expected = mm.load(path.with_suffix(".json")), pd.read_csv(path, index_col=0)
    found = fit.tidy() if expected.index.name == "term" else fit.predict(KEPT / "rows.csv")
    numbers = list(expected.select_dtypes(float))
    assert found[numbers].to_numpy() == pytest.approx(
        expected[numbers].to_numpy(), rel=1e-9, nan_ok=True
    )


@every_file
def test_its_p_values_agree_with_its_intervals(path):
    table = mm.load(path).tidy()
    if "lower" in table:
        table = table.dropna(subset="pvalue")
        assert ((table["pvalue"] < 0.05) == (table["lower"] * table["upper"] > 0)).all()


@every_file
def test_it_saves_again_in_the_current_version(path, tmp_path):
    fit = mm.load(path)
    fit.save(again := tmp_path / "again.json")
    assert json.loads(again.read_text())["version"] == 2
    assert json.dumps(answers(mm.load(again))) == json.dumps(answers(fit))
