"""What every kind of result promises, whatever its method."""

import dataclasses
import io
import json
import pkgutil
import re
from collections import defaultdict
from importlib import import_module

import maketables
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mismeasure as mm
from mismeasure import methods
from mismeasure.loading import KINDS
from mismeasure.results.result import Result
from mismeasure.saving.document import checksum
from tests import examples
from tests.saved_answers import KEPT

every_result = pytest.mark.parametrize("name", examples.CALLS)
every_fit = pytest.mark.parametrize("name", examples.FITS)


@pytest.fixture
def result(name):
    return examples.result(name)


@pytest.fixture
def saved(result, tmp_path):
    result.save(tmp_path / "fit.json")
    return tmp_path / "fit.json"


def final_classes(base):
    for child in base.__subclasses__():
        if child.__module__.startswith("mismeasure."):
            yield from final_classes(child) if child.__subclasses__() else [child]


def test_every_kind_has_an_example_and_every_fit_can_be_loaded():
    for module in pkgutil.walk_packages(methods.__path__, "mismeasure.methods."):
        import_module(module.name)
    kinds = {type(examples.result(name)) for name in examples.CALLS}
    assert set(final_classes(Result)) <= kinds
    assert {kind.kind for kind in kinds} == {*KINDS, None}


@every_result
def test_a_result_cannot_be_changed(result):
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.findings = ()
    before = json.dumps(result.to_dict(), allow_nan=False)
    for name in ("params", "std_errors", "cov"):
        if isinstance(table := getattr(result, name, None), pd.Series | pd.DataFrame):
            table.iloc[:] = 0.0
    assert json.dumps(result.to_dict()) == before


@every_result
def test_a_summary_leads_with_a_sentence(result):
    answer = result.summary().answer
    assert re.fullmatch(r"\S.{20,}\.", answer)
    assert answer.split()[0] in repr(result)
    assert not re.search(r"\bnan\b|\bNone\b|np\.\w+\(", repr(result))
    assert "<table" in result._repr_html_()
    assert r"\begin{tabular}" in result.to_latex()


@every_result
def test_the_report_holds_every_plot_and_a_call_that_repeats_the_result(result, tmp_path):
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<img") == len(result.plot_kinds)
    assert len(page) < 2_000_000
    assert examples.evaluate(result.call).to_dict() == result.to_dict()


@every_fit
def test_a_loaded_fit_answers_exactly_as_the_original(name, result, saved):
    loaded, new = mm.load(saved), examples.table(50, seed=2)
    assert loaded.summary().answer == result.summary().answer
    pd.testing.assert_frame_equal(loaded.tidy(), result.tidy(), check_exact=True)
    json.dumps(loaded.to_dict(), allow_nan=False)
    for kind in loaded.plot_kinds:
        assert loaded.plot(kind).axes
    if name not in examples.NO_PREDICTIONS:
        pd.testing.assert_frame_equal(loaded.predict(new), result.predict(new), check_exact=True)
        assert loaded.predict(new).index.equals(new.index)
        with pytest.raises(mm.InputError, match="none of its data"):
            loaded.predict()
    loaded.save(again := saved.with_name("again.json"))
    assert again.read_text() == saved.read_text()


@every_fit
def test_a_saved_fit_holds_no_rows(saved):
    text, numbers = saved.read_text(), []
    json.loads(text, parse_float=lambda digits: numbers.append(float(digits)))
    assert "record 0-" not in text
    assert not re.search(rf'"shape": \[[^]]*\b{examples.ROWS}\b', text)
    # The ends and two quantiles of a smoothed covariate are kept.
    assert np.isin(examples.table()[["z", "y", "turnover", "costs"]], numbers).sum() <= 4


def keys_of(part, path=""):
    """The keys of the records in a saved fit, but not those that the data gives."""
    if isinstance(part, list):
        for item in part:
            yield from keys_of(item, path)
    elif isinstance(part, dict) and not {"$float", "shape"} & part.keys():
        for key, value in part.items():
            yield f"{path}{key}"
            is_keyed_by_data = key in ("left_out", "levels", "facts", "identified_set") or (
                path and key == "state"
            )
            if not is_keyed_by_data:
                yield from keys_of(value, f"{path}{'*' if path == 'intervals.' else key}.")


def test_the_keys_of_version_2_are_those_that_are_listed(tmp_path):
    """A key that is renamed or dropped after a release needs a new version and a migration."""
    found = defaultdict(set)
    for name in examples.FITS:
        examples.result(name).save(tmp_path / "fit.json")
        text = (tmp_path / "fit.json").read_text()
        fit = json.loads(text)["fit"]
        assert "$type" not in text
        assert type(examples.result(name)).__name__ not in text
        found[fit["kind"]] |= {
            key for key in keys_of(fit) if not re.fullmatch(r"intervals\.[^*].*", key)
        }
    shared = {key for keys in found.values() for key in keys if not key.startswith("state.")}
    own = (f"{kind}: {key}" for kind, keys in found.items() for key in keys - shared)
    assert [*sorted(shared), *sorted(own)] == (KEPT / "keys.v2.txt").read_text().splitlines()


def shortenable(part):
    """Every array and list in a saved fit, with a copy that lacks its last row."""
    for key, value in part.items() if isinstance(part, dict) else ():
        if isinstance(value, list) and value:
            yield part, key, value[:-1]
        elif isinstance(value, dict) and "shape" not in value:
            yield from shortenable(value)
        elif isinstance(value, dict) and value["shape"] and value["values"]:
            (rows, *rest), values = value["shape"], value["values"]
            kept = values[: len(values) // rows * (rows - 1)]
            yield part, key, value | {"shape": [rows - 1, *rest], "values": kept}


@every_fit
def test_parts_that_disagree_are_refused_or_harmless(name, saved):
    document, new = json.loads(saved.read_text()), examples.table(5, seed=2)
    refused = set()
    for part, key, shorter in list(shortenable(document["fit"])):
        whole, part[key] = part[key], shorter
        saved.write_text(json.dumps(document | {"sha256": checksum(document["fit"])}))
        part[key] = whole
        try:
            loaded = mm.load(saved)
            assert name in examples.NO_PREDICTIONS or len(loaded.predict(new)) == len(new)
        except mm.InputError:
            refused.add(key)
    assert refused & {"parameters", "names"}


@every_fit
def test_the_predict_command_writes_what_the_fit_predicts(name, result, saved, run, tmp_path):
    new = examples.table(20, seed=2).rename_axis("id")
    (path := tmp_path / "new.csv").write_text("New rows\n\n" + new.to_csv(), "utf-8")
    done = run("predict", saved, path, "--id", "id")
    if name in examples.NO_PREDICTIONS:
        assert (done.status, "no predictions" in done.err) == (2, True)
        return
    written = pd.read_csv(io.StringIO(done.out), index_col="id")
    expected = result.predict(new).select_dtypes(float)
    pd.testing.assert_frame_equal(written[list(expected)], expected, check_names=False)


def test_fits_stand_beside_statsmodels_in_maketables():
    naive = smf.ols("y ~ label + z", examples.table()).fit()
    fits = [examples.result(name) for name in ("regressor", "kernel")]
    table = maketables.ETable([naive, *fits]).make("tex")
    row = next(line for line in table.splitlines() if line.startswith("label"))
    assert all(f"{fit.params['label']:.3f}" in row for fit in [naive, *fits])
    assert table.count(str(examples.ROWS)) == 3
