"""The numerical core, against differences, dense algebra and brute-force integrals."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.special import expit, logsumexp

import mismeasure as mm
from calibration import _grades as simulated
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.links import LINKS, link_quantile, link_values
from mismeasure.models.families.cumulative import Grouping
from mismeasure.models.families.multinomial import StereotypeEquation
from mismeasure.models.mixed.search import CumulativeSearch
from mismeasure.models.mixed.sparse import Pattern

DATA = simulated.with_errors(1, simulated.grades(0, 12, (8, 25), slope_sd=0.5), checked=0.3)
DATA = DATA.assign(h=np.arange(len(DATA)) % 5, top=DATA["g"] // 3, w=1 + np.arange(len(DATA)) % 3)
COUNTS = simulated.validation_counts(np.random.default_rng(2))
STRUCTURES = [
    ("", 1),
    ("+ (1 | g)", 1),
    ("+ (1 | g)", 3),
    ("+ (x | g)", 1),
    ("+ (x | g)", 2),
    ("+ (x || g)", 3),
    ("+ (1 | top/g) + (t | h)", 1),
]


def assert_exact_gradient(fit, nodes):
    search = CumulativeSearch(fit.fitted.rows, nodes)
    theta = search.start(None)
    theta += 0.01 + 0.05 * np.random.default_rng(0).random(len(theta))
    numerical = central_differences(lambda at: search.likelihood(at).value, theta, 1e-6)
    np.testing.assert_allclose(search.likelihood(theta).gradient, numerical, atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("link", range(len(LINKS)))
def test_links_have_their_derivatives_tails_and_inverses(link):
    a = np.linspace(-2.5, 2.5, 21)
    values, slopes = (
        link_values(link, a),
        (link_values(link, a + 1e-6) - link_values(link, a - 1e-6)),
    )
    np.testing.assert_allclose(slopes[[0, 2, 3]] / 2e-6, values[2:], atol=1e-8)
    np.testing.assert_allclose(values[0] + values[1], 1)
    np.testing.assert_allclose(link_quantile(link, values[0]), a, atol=1e-8)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("terms", "nodes"), STRUCTURES)
def test_gradient_with_every_kind_of_effect(link, terms, nodes):
    options = {"nominal": "c", "trend": "t", "scale": "x", "counts": "w", "quadrature": 1}
    fit = mm.ordinal(f"y ~ x + offset(h / 10) {terms}", DATA, link=link, **options)
    assert_exact_gradient(fit, nodes)


@pytest.mark.parametrize(
    "known", [{"truth": "truth"}, {"counts": COUNTS}, {"down": (9, 80)}], ids=list
)
@pytest.mark.parametrize(("terms", "nodes"), STRUCTURES)
def test_gradient_with_error_rates(known, terms, nodes):
    error = mm.Misclassified("y", **known)
    assert_exact_gradient(
        mm.ordinal(f"y ~ x {terms}", DATA, scale="t", error=error, quadrature=1), nodes
    )


@pytest.mark.parametrize(
    ("terms", "nodes"),
    [("(1 | g)", 1), ("(x | g)", 1), ("(x | g)", 3), ("(1 | g/h) + (1 | g:t)", 1)],
)
def test_gradient_with_repeated_clusters(terms, nodes):
    data = DATA.assign(n=1 + DATA["g"] % 4)
    assert_exact_gradient(mm.ordinal(f"y ~ x + {terms}", data, counts="n", repeats="g"), nodes)


def test_scores_add_up_to_the_gradient():
    error = mm.Misclassified("y", truth="truth", adjacent=True)
    fit = mm.ordinal("y ~ x", DATA, nominal="c", trend="t", scale="x", counts="w", error=error)
    search = CumulativeSearch(fit.fitted.rows)
    theta = search.start(None) + 0.02
    scores = search.likelihood.scores(theta, None)[0]
    np.testing.assert_allclose(scores.sum(axis=1), search.likelihood(theta).gradient)


def test_rows_need_no_particular_order():
    rows = mm.ordinal("y ~ x", DATA).fitted.rows
    order = np.random.default_rng(0).permutation(len(rows.weights))
    columns, recorded = rows.designs.take(order), rows.label[order]
    shuffled = replace(rows, designs=columns, label=recorded, weights=rows.weights[order])
    theta = np.array([-1.0, 0, 1, 0.5])
    assert CumulativeSearch(shuffled).likelihood(theta).value == pytest.approx(
        CumulativeSearch(rows).likelihood(theta).value
    )


def test_sparse_algebra_agrees_with_dense():
    random = np.random.default_rng(0)
    fine = np.arange(300) % 40
    codes = [random.integers(7, size=300), fine // 8, fine, random.integers(4, size=300)]
    pattern = Pattern(
        [Grouping(c, c.max() + 1, w) for c, w in zip(codes, [2, 1, 2, 1], strict=True)]
    )
    m, w, right = random.normal(size=(6, 300)), random.random(300), random.normal(size=pattern.size)
    dense = np.zeros((300, pattern.size))
    dense[np.arange(300), pattern.index] = m
    h, factor = np.eye(pattern.size) + (dense.T * w) @ dense, pattern.factorise(m, w)
    assert pattern.dense == 18
    assert factor.log_determinant(1.0) == pytest.approx(np.linalg.slogdet(h)[1])
    np.testing.assert_allclose(factor.solve(right), np.linalg.solve(h, right))
    inverse = np.linalg.inv(h)[pattern.index[:, None], pattern.index]
    np.testing.assert_allclose(factor.inverse()[pattern.slots], inverse, atol=1e-12)
    assert pattern.factorise(m, -w) is None


@pytest.mark.parametrize("matrix", [np.eye(4), simulated.MATRIX], ids=["exact", "misclassified"])
def test_default_quadrature_is_the_integral_even_in_tiny_clusters(matrix):
    data = simulated.grades(3, 150, 2, sd=2.5)
    data["y"] = simulated.misrecorded(np.random.default_rng(0), data["y"], matrix)
    fit = mm.ordinal("y ~ x + (1 | g)", data, error=mm.Misclassified("y", matrix=matrix))
    u = np.linspace(-8, 8, 801)
    eta = fit.params["x"] * data["x"].to_numpy() + fit.params["sd(g)"] * u[:, None]
    chances = (
        np.diff(expit(fit.thresholds.to_numpy() - eta[..., None]), prepend=0, append=1) @ matrix
    )
    logs = np.log(chances[:, np.arange(300), data["y"] - 1]).reshape(801, 150, 2).sum(axis=2)
    exact = logsumexp(logs.T - u**2 / 2 + np.log(0.02 / np.sqrt(2 * np.pi)), axis=1).sum()
    assert fit.nodes > 5
    assert fit.loglik == pytest.approx(exact, abs=0.005)


def test_stereotype_derivatives():
    x = DATA[["x", "t"]].to_numpy(float)
    equation = StereotypeEquation(x, DATA["y"].to_numpy() - 1, 4)
    likelihood = partial(equation, weights=DATA["w"].to_numpy(float))
    theta = np.array([0.1, -0.2, 0.3, 0.2, 0.5, 0.4, 0.7, -0.4])
    point = likelihood(theta)
    numerical = central_differences(lambda at: likelihood(at).value, theta)
    np.testing.assert_allclose(point.gradient, numerical, atol=1e-6)
    numerical = central_differences(lambda at: likelihood(at).gradient, theta)
    np.testing.assert_allclose(point.information, -numerical, atol=1e-6)
