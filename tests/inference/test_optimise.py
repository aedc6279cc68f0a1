from functools import partial

import numpy as np
import pytest
from scipy import optimize, stats

from mismeasure.inference.algebra import central_differences, invert_information
from mismeasure.inference.intervals import wilson_interval
from mismeasure.inference.links import LINKS, link_code, link_quantile, link_values
from mismeasure.inference.optimise import Point, maximise
from mismeasure.inference.profile import HeldSearch, Profile


def valley(exact):
    def objective(theta):
        information = optimize.rosen_hess(theta) if exact else None
        return Point(-optimize.rosen(theta), -optimize.rosen_der(theta), information)

    return objective


@pytest.mark.parametrize("exact", [True, False])
def test_climbs_rosenbrocks_valley(exact):
    optimum = maximise(valley(exact), np.array([-1.2, 1.0]))
    assert optimum.convergence.converged
    np.testing.assert_allclose(optimum.theta, [1, 1], atol=1e-4)
    assert (np.diff(optimum.convergence.path) > -1e-12).all()


@pytest.mark.parametrize("exact", [True, False])
def test_lands_exactly_on_a_bound(exact):
    optimum = maximise(valley(exact), np.array([-1.2, 1.0]), upper=np.array([0.5, np.inf]))
    assert optimum.theta[0] == 0.5
    assert optimum.theta[1] == pytest.approx(0.25, abs=1e-5)
    assert optimum.free.tolist() == [False, True]


def test_reports_its_iteration_limit():
    optimum = maximise(valley(True), np.array([-1.2, 1.0]), max_iterations=2)
    assert (optimum.convergence.status, optimum.convergence.iterations) == ("iteration_limit", 2)
    assert optimum.convergence.findings()[0].code == "not_converged"


def test_profile_interval_of_a_normal_mean_has_its_closed_form():
    y = np.random.default_rng(0).normal(3, 2, 20)

    def objective(theta):
        z = (y - theta[0]) * np.exp(-theta[1])
        gradient = np.array([z.sum() * np.exp(-theta[1]), z @ z - len(y)])
        return Point(-len(y) * theta[1] - z @ z / 2, gradient)

    best, unbounded = maximise(objective, np.zeros(2)), np.full(2, np.inf)
    search = partial(HeldSearch, objective, best, 0, (-unbounded, unbounded))
    profile = Profile(search, best.theta[0], 0.4, is_tested=True)
    limits, ratio = profile.limits(0.95), len(y) * np.log1p(y.mean() ** 2 / y.var())
    assert profile.test().statistic == pytest.approx(ratio**0.5, abs=1e-4)
    margin = y.std() * np.sqrt(np.expm1(stats.chi2.ppf(0.95, 1) / len(y)))
    np.testing.assert_allclose(limits, [y.mean() - margin, y.mean() + margin], atol=1e-4)


def test_wilson_matches_scipy():
    expected = stats.binomtest(7, 40).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson_interval(7, 40, 0.95), expected)


def test_singular_information_gives_no_covariance():
    assert np.isnan(invert_information(np.ones((2, 2)))).all()


@pytest.mark.parametrize("name", LINKS)
def test_links_agree_with_their_numerical_derivatives(name):
    link, a = link_code(name), np.linspace(-2.5, 2.5, 11)
    values = link_values(link, a)
    slopes = central_differences(lambda shift: link_values(link, a + shift), np.zeros(1))[..., 0]
    np.testing.assert_allclose(slopes[[0, 2, 3]], values[2:], atol=1e-8)
    np.testing.assert_allclose(values[0] + values[1], 1)
    np.testing.assert_allclose(link_quantile(link, values[0]), a, atol=1e-9)
    ends = link_values(link, [-np.inf, np.inf])
    np.testing.assert_allclose(ends.T, [[0, 1, 0, 0, 0], [1, 0, 0, 0, 0]], atol=1e-200)
