"""Derivatives against differences, and closed forms against brute force."""

from dataclasses import replace

import numpy as np
import pytest

import mismeasure as mm
from calibration import instrument as designs
from mismeasure.data.sampling import Sampling
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.links import link_code
from mismeasure.methods.regression.instrument.cells import CellMeans, closed_form
from mismeasure.methods.regression.instrument.constrained import (
    Correction,
    Distance,
    nonnegative_rates,
)
from mismeasure.methods.regression.instrument.fits.sieve import Sieve
from mismeasure.methods.regression.instrument.rows import InstrumentRows


def rows_of(data):
    y, x = (data[name].to_numpy(float) for name in "yx")
    return InstrumentRows(
        y, x, data.v.to_numpy(), np.empty((len(y), 0)), Sampling.independent(np.ones(len(y))), False
    )


def check_derivatives(objective, theta):
    point = objective(theta)
    gradient = central_differences(lambda t: objective(t).value, theta)
    hessian = central_differences(lambda t: objective(t).gradient, theta)
    assert point.gradient == pytest.approx(gradient, rel=1e-6, abs=1e-5)
    assert point.information == pytest.approx(-hessian, rel=1e-6, abs=1e-5)


def test_derivatives_of_the_closed_form():
    cells = CellMeans.of(rows_of(designs.basic(np.random.default_rng(0), 2000)))
    values = central_differences(
        lambda means: closed_form(replace(cells, means=means.reshape(2, 3))).values,
        cells.means.ravel(),
    )
    assert closed_form(cells).jacobian == pytest.approx(values, abs=1e-6)


def test_derivatives_of_the_distance():
    data = designs.basic(np.random.default_rng(0), 500, prevalence=(0.2, 0.5, 0.8))
    distance = Distance(CellMeans.of(rows_of(data)), False)
    theta = np.array([-0.3, 0.6, 0.15, 0.1, 0.3, 0.4, 0.9])
    check_derivatives(distance, theta)
    check_derivatives(distance.by_effect, theta)


@pytest.fixture(params=["logit", "probit"])
def sieve(request):
    data = designs.choice(np.random.default_rng(0), 300)
    powers = np.vander(data.z, 3, increasing=True)
    both = np.array([np.c_[powers[:, :2], np.full(300, truth)] for truth in (0, 1)])
    return Sieve(rows_of(data), link_code(request.param), both, powers[:, :2], powers)


def test_derivatives_of_the_sieve(sieve):
    check_derivatives(sieve.likelihood, np.random.default_rng(1).normal(size=13))


def test_the_sieve_turns_flipped_labels_round_at_the_same_likelihood(sieve):
    flipped = np.random.default_rng(1).normal(size=13)
    flipped[[3, 5]] = 2
    settled = sieve.settled(flipped)
    assert sieve.mean_rates(settled)[0].sum() < 1
    assert settled[2] == pytest.approx(-flipped[2])
    assert sieve.likelihood(settled).value == pytest.approx(sieve.likelihood(flipped).value)


@pytest.mark.parametrize("seed", range(4))
def test_the_one_step_projection_is_near_the_constrained_fit(seed):
    cells = CellMeans.of(rows_of(designs.basic(np.random.default_rng(seed), 50_000, rates=(0, 0))))
    batch = replace(
        cells, means=cells.means[None], covariance=cells.covariance[None], counts=cells.counts[None]
    )
    exact = Correction.of(cells, False).lead.values
    assert nonnegative_rates(closed_form(batch))[0] == pytest.approx(exact, abs=5e-4)


@pytest.mark.parametrize("caps", [(1, 1), (0.3, 1), (0.1, 0.25), (1, 0.05)])
@pytest.mark.parametrize("sign", [1, -1])
def test_bounds_match_a_search_over_the_rates(caps, sign):
    data = designs.covariates(np.random.default_rng(0), 2000, count=2)
    data["y"] *= sign
    z = np.c_[np.ones(2000), data.z0, data.z1]
    x, y = (data[name] - z @ np.linalg.lstsq(z, data[name])[0] for name in "xy")
    p, c = data.x.mean(), np.mean(x * y)
    g = p - np.linspace(0, min(caps[0], p), 1500)[:, None]
    h = 1 - p - np.linspace(0, min(caps[1], 1 - p), 1500)
    slack = g * h - (p * (1 - p) - np.mean(x * x))
    effects = (c * (g + h))[slack >= c * c / np.mean(y * y)] / slack[
        slack >= c * c / np.mean(y * y)
    ]
    fit = mm.regress(
        "y ~ x + z0 + z1",
        data,
        error=mm.Misclassified("x"),
        method="bounds",
        max_false_positive=caps[0],
        max_false_negative=caps[1],
    )
    assert fit.bounds == pytest.approx((effects.min(), effects.max()), rel=5e-3)


def test_the_binned_surface_matches_local_least_squares():
    data = designs.curved(np.random.default_rng(0), 6000)
    point, widths = {"z": [0.21], "w": [-0.4]}, np.array([0.3, 0.5])
    fit = mm.regress("y ~ x + z + w", data, error=designs.ERROR, bandwidth=widths, centre=False)
    means = []
    for _, cell in data.groupby("v"):
        d = (cell[["z", "w"]].to_numpy() - np.ravel(list(point.values()))) / widths
        root = np.exp(-0.25 * (d * d).sum(axis=1))[:, None]
        terms = np.c_[cell.x, cell.y, cell.x * cell.y]
        means.append(np.linalg.lstsq(root * np.c_[np.ones(len(d)), d], root * terms)[0][0])
    exact = closed_form(CellMeans(np.array(means), np.eye(6), np.ones(2))).values
    assert fit.predict(point).iloc[0].to_numpy() == pytest.approx(exact, abs=5e-3)
