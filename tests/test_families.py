"""What every family and every equation promises, so that one engine can serve them all."""

import numpy as np
import pytest

import mismeasure as mm
from mismeasure.inference.algebra import central_differences
from tests.sampling.fits import DATA, EXACT

ROWS = DATA.head(400).assign(events=DATA["grade"] - 1)


def glm(name, outcome):
    rows = mm.regress(f"{outcome} ~ label + z", ROWS, name, error=EXACT, method="score").labelled
    values = rows.equation.solution(rows.frame.weights, rows.family.parameters).values
    theta = np.linalg.solve(rows.equation.basis.to_original, values)
    return rows.family, rows.frame, rows.outcome, values, theta


def cumulative(**options):
    fit = mm.ordinal("grade ~ label + z", ROWS, **options)
    return fit.model, fit.frame, ROWS["events"].to_numpy(), *[fit.estimates.values] * 2


def stereotype():
    fit = mm.stereotype("grade ~ label + z", ROWS)
    values = fit.estimates.values
    theta = np.r_[values[:3], np.diff(fit.scores), values[5:]]
    return fit._family, fit.frame, ROWS["events"].to_numpy(), values, theta


FAMILIES = {
    "linear": lambda: glm("linear", "y"),
    "logit": lambda: glm("logit", "choice"),
    "probit": lambda: glm("probit", "choice"),
    "poisson": lambda: glm("poisson", "events"),
    "cumulative": cumulative,
    "cumulative with scale": lambda: cumulative(link="cloglog", scale="v", trend="z"),
    "stereotype": stereotype,
}


@pytest.fixture(params=[*FAMILIES, "copies"])
def equation(request):
    """An equation, and a point near its maximum."""
    if request.param == "copies":
        rows = mm.regress("choice ~ label * z", ROWS, error=EXACT).labelled
        share = np.random.default_rng(0).uniform(-0.2, 1.2, len(ROWS))
        return rows.copies(np.array([1 - share, share])), np.full(4, 0.1)
    family, frame, outcome, _, theta = FAMILIES[request.param]()
    return family.equation(frame, outcome), theta


@pytest.fixture
def weights():
    return np.random.default_rng(1).uniform(-0.5, 2, len(ROWS))


def test_derivatives_match_differences_under_weights_of_either_sign(equation, weights):
    equation, theta = equation
    point = equation(theta, weights)
    gradient = central_differences(lambda at: equation(at, weights).value, theta, 1e-6)
    np.testing.assert_allclose(point.gradient, gradient, rtol=1e-5, atol=1e-5)
    if point.information is not None:
        hessian = central_differences(lambda at: equation(at, weights).gradient, theta, 1e-6)
        np.testing.assert_allclose(point.information, -hessian, rtol=1e-5, atol=1e-5)


def test_rows_add_up_to_the_value_and_the_gradient(equation, weights):
    equation, theta = equation
    point, (logs, scores) = equation(theta, weights), equation.by_row(theta)
    assert logs @ weights == pytest.approx(point.value)
    np.testing.assert_allclose(scores @ weights, point.gradient, atol=1e-8)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_mean_is_that_of_the_likelihood(name):
    family, frame, outcome, values, theta = FAMILIES[name]()
    mean, (logs, scores) = family.mean(values, frame), family.equation(frame, outcome).by_row(theta)
    assert len(family.parameters) == len(values)
    np.testing.assert_allclose(scores.sum(axis=1), 0, atol=1e-3)
    if mean.shape[1] > 1:
        np.testing.assert_allclose(mean[np.arange(len(mean)), outcome], np.exp(logs))
    else:  # a score has the sign of its residual
        assert (np.sign(scores[0]) == np.sign(outcome - mean[:, 0])).all()
