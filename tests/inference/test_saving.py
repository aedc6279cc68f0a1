import json
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from mismeasure import InputError
from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.findings import Finding, RowCount
from mismeasure.data.records import NOT_SAVED, Among, Axes
from mismeasure.inference.estimates import Estimates, Parameter, Role
from mismeasure.results.fit import Fit
from mismeasure.results.result import Result
from mismeasure.saving.document import checksum, read_fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Toy(Fit):
    kind = "toy"

    link: Literal["logit", "probit"] = "logit"
    table: Floats | None = None
    labels: Annotated[tuple[str, ...], Axes("groups")] = ("a", "b")
    codes: Annotated[Ints, Axes("groups"), Among("groups")] = field(
        default_factory=lambda: np.array([1, 0])
    )
    places: tuple[Ints, Bools] = (np.array([2, 0]), np.array([True]))
    either: Finding | RowCount | float | str = "nan"
    state: dict[str, Any] = field(default_factory=lambda: {"knots": [1.5, -np.inf]})
    records: object = field(default=None, metadata=NOT_SAVED)


TOY = Toy(
    estimates=Estimates.normal(
        [Parameter("a"), Parameter("é", Role.RATE, "logit", (0, 1))],
        np.array([0.1, np.inf]),
        np.array([[1e-300, np.nan], [np.nan, np.nan]]),
    ),
    nobs=3,
    row_count=RowCount(4, {"missing x": 1}),
    findings=(Finding("odd", "Look.", where="row 'secret'"),),
    records=["secret"],
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saving") / "fit.json"


def load(path):
    return read_fit(path, {"toy": Toy}.get)


def rewritten(path, change):
    """Change a saved fit and mend its checksum, so that the parser has to find the fault."""
    TOY.save(path)
    document = json.loads(path.read_text())
    change(document["fit"])
    path.write_text(json.dumps(document | {"sha256": checksum(document["fit"])}))
    return path


def test_everything_but_the_rows_comes_back(path):
    TOY.save(path)
    assert "secret" not in path.read_text()
    assert json.loads(path.read_text(), parse_constant=pytest.fail)["version"] == 2
    loaded = load(path)
    kept = replace(TOY, records=None, findings=(Finding("odd", "Look."),))
    assert repr(vars(loaded)) == repr(vars(kept))


@given(arrays(float, array_shapes(min_dims=0, min_side=0)), st.booleans())
def test_arrays_come_back_exactly_and_in_their_layout(path, table, transpose):
    table = table.T if transpose else table
    replace(TOY, table=table).save(path)
    loaded = load(path).table
    np.testing.assert_array_equal(loaded, table, strict=True)
    assert np.isfortran(loaded) == np.isfortran(table)


@pytest.mark.parametrize("value", [Finding("a", "b"), RowCount(3), np.inf, "inf"])
def test_each_member_of_a_union_keeps_its_type(path, value):
    replace(TOY, either=value).save(path)
    assert load(path).either == value


def test_a_file_cut_short_anywhere_is_refused(path):
    TOY.save(path)
    content = path.read_bytes().strip()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="cut short"):
            load(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 2', '"version": 3', "newer than this mismeasure"),
        ("[0.1, ", "[0.2, ", "checksum"),
        ('"format"', '"other"', "not a saved fit"),
        ('"fit": ', '"fit": ' + "[" * 100_000, "not valid JSON"),
    ],
    ids=["newer", "changed", "foreign", "deep"],
)
def test_a_wrong_file_names_the_cause(path, old, new, cause):
    TOY.save(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kind": "os.system"}, "no kind of fit"),
        ({"rows": {"$type": "Popen", "args": "ls"}}, "in rows, the key '.type' is unknown"),
        ({"records": 1}, "the key 'records' is unknown"),
        ({"labels": ["a"]}, "the shape of codes"),
        ({"codes": {"shape": [2], "order": "C", "values": [0, 2]}}, "codes holds a value"),
        ({"link": "other"}, "in link"),
        ({"nobs": "3"}, "in nobs"),
        ({"table": {"shape": [10**9, 10**9], "order": "C", "values": []}}, "shape"),
    ],
)
def test_content_that_does_not_suit_its_place_is_refused(path, change, cause):
    with pytest.raises(InputError, match=cause):
        load(
            rewritten(
                path,
                lambda fit: (fit if change.keys() <= fit.keys() else fit["state"]).update(change),
            )
        )


KEYS = st.sampled_from(["kind", "$float", "shape", "order", "values", "total", "code", "status"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from([0.5, "", "C", "nan", "Finding"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.data(), JSON)
def test_any_value_in_any_place_is_read_or_refused(path, data, value):
    def change(part):
        key = data.draw(st.sampled_from(list(part) if type(part) is dict else range(len(part))))
        if part[key] and isinstance(part[key], dict | list) and data.draw(st.booleans()):
            change(part[key])
        else:
            part[key] = value

    try:
        loaded = load(rewritten(path, change))
    except InputError:
        return
    assert loaded.cov.shape == (len(loaded.params),) * 2


@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_other_bytes_are_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError):
        load(path)


def test_only_a_model_can_be_saved(path):
    with pytest.raises(InputError, match="Only a fitted model"):
        Result().save(path)
