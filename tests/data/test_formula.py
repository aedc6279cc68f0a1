import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mismeasure import InputError
from mismeasure.data.dataset import Dataset
from mismeasure.data.formula.design import Design, aliased_columns
from mismeasure.data.formula.parse import Formula, read_formula


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    columns = {
        name: random.uniform(1, 9, 30) for name in ["y", "x", "net pay", "other.rev", "class"]
    }
    return pd.DataFrame(columns | {"g": list("abc") * 10, "k": [813, 2] * 15})


def design(text, frame):
    return Design.learn(*read_formula(text, frame))


@pytest.mark.parametrize(
    ("text", "standard"),
    [
        ("y~1", "y ~ 1"),
        ("y ~ -1 + x", "y ~ 0 + x"),
        ("a + b ~ x*g", "a + b ~ x + g + x:g"),
        ("y ~ (a + b)^2", "y ~ a + b + a:b"),
        ("y ~ factor(g) + np.log(x) + I(x^2)", "y ~ C(g) + log(x) + I(x ** 2)"),
        ("y ~ x + offset(log(t))", "y ~ x + offset(log(t))"),
        ("y ~ (1 | a/b)", "y ~ (1 | a) + (1 | a:b)"),
        ("y ~ (x | g) + z", "y ~ z + (x | g)"),
        ("y ~ x + (1 + x || g)", "y ~ x + (1 | g) + (0 + x | g)"),
        ("y ~ log(`net pay`) + `a b`", "y ~ log(`net pay`) + `a b`"),
    ],
)
def test_standard_form_parses_to_itself(text, standard):
    assert str(Formula.parse(text)) == standard
    assert Formula.parse(standard) == Formula.parse(text)


@pytest.mark.parametrize("right", ["x*g", "0 + g + x", "g:x", "C(k)*g", "poly(x, 2) + bs(y, df=4)"])
def test_matrix_matches_formulaic(frame, right):
    import formulaic

    expected = formulaic.model_matrix(right, frame)
    recipe, matrix = design(f"`class` ~ {right}", frame)
    assert recipe.names == tuple(expected.columns)
    np.testing.assert_allclose(matrix, expected, atol=1e-12)


def test_caret_is_a_power_and_odd_names_work(frame):
    _, matrix = design("y ~ I(k^2) + log(other.rev) + I(class + `NET PAY`) + I(g == 'b')", frame)
    row = frame.iloc[0]
    expected = [1, 813**2, np.log(row["other.rev"]), row["class"] + row["net pay"], 0]
    np.testing.assert_allclose(matrix[0], expected)


def test_dot_stands_for_the_other_columns(frame):
    formula, _ = read_formula("y ~ . - K - g", frame, "class")
    assert str(formula) == "y ~ x + `net pay` + other.rev"
    assert str(read_formula("y ~ .^2", frame[["y", "x", "k"]])[0]) == "y ~ x + k + x:k"


def test_a_recipe_gives_new_rows_the_same_columns(frame):
    recipe, matrix = design("y ~ poly(x, 2) + bs(x, 5) + scale(k) + C(g, reference='b')", frame)
    assert json.loads(json.dumps(recipe.state)) == recipe.state
    np.testing.assert_allclose(recipe.matrix(Dataset.open(frame[4:5])), matrix[4:5])
    assert "C(g, reference='b')[T.a]" in recipe.names
    with pytest.raises(InputError, match="'z', which the fit has not seen, in row 4"):
        recipe.matrix(Dataset.open(frame[4:5].assign(g="z")))
    with_gap = recipe.matrix(Dataset.open(frame[4:6].assign(g=["a", None])))[1]
    assert np.isnan(with_gap).tolist() == ["g" in name.replace("log", "") for name in recipe.names]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y ~ open('f')", "function 'open' is not allowed"),
        ("y ~ I(x.__class__)", "no column"),
        ("y ~ I([x for x in k])", "cannot be read"),
        ("y ~ {x[0]}", "may hold only"),
        ("y ~ net pay", "backticks"),
        ("y ~ log(x - 5)", "undefined in rows"),
        ("y ~ x + y", "both sides"),
        ("y ~ xx", "did you mean 'x'"),
        ("y ~", "y ~ 1"),
        ("x", "left of ~"),
        ("y ~ x | g", "in brackets"),
        ("y ~ poly(x, 1000000)", "from 1 to 50"),
        ("y ~ " + "*".join(f"v{i}" for i in range(40)), "Too many terms"),
        ("y ~ " + "(" * 99 + "x" + ")" * 99, "Too many nested brackets"),
        ("y ~ " + "x + " * 20_000, "Too many characters"),
        ("y ~ C(x):C(class):C(k):g", "Too many design columns"),
    ],
)
def test_bad_formulas_name_their_cause(frame, text, cause):
    with pytest.raises(InputError, match=cause):
        design(text, frame)


PIECES = [*"xgk+-*:/^()|~.01 2`',={}[]", "log(", "I(", "C(", "poly(", "scale(", "||", "%in%", "_0"]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=9))
def test_any_text_gives_a_design_or_an_input_error(frame, right):
    try:
        recipe, matrix = design(f"y ~ {right}", frame)
    except InputError:
        return
    assert matrix.shape == (len(frame), len(recipe.names))
    assert Formula.parse(str(recipe.formula)) == recipe.formula


def test_aliasing_ignores_units_and_origin():
    x, z = np.random.default_rng(1).normal(size=(2, 50))
    matrix = np.column_stack([np.ones(50), 1e9 + x, 1e-9 * z, 3 * z - 1, np.full(50, 7.0)])
    assert aliased_columns(matrix).tolist() == [False, False, False, True, True]
