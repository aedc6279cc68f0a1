import numpy as np
import pytest
from scipy.special import ndtr

import mismeasure as mm


def simulated(prior, true, n, nu, first, covariance, draws=60_000):
    """True errors and estimates from whole mean vectors."""
    random, factor = np.random.default_rng(0), np.linalg.cholesky(covariance)
    n, nu = np.array(n)[:, None], np.array(nu)[:, None]
    noise = random.standard_normal((2, draws, *prior.shape)) @ factor.T
    means = prior + noise[0] / np.sqrt(nu) if true is None else true
    sample = means + noise[1] / np.sqrt(n)
    slopes = (sample[:, 1] - sample[:, 0]) @ np.linalg.inv(covariance)
    scale = np.linalg.norm(slopes @ factor, axis=1, keepdims=True)

    def error(centres, inflation):
        offsets = centres - sample.mean(axis=1, keepdims=True)
        scores = (offsets * slopes[:, None]).sum(axis=2) + np.log((1 - first) / first)
        return ndtr(scores * [1, -1] / scale / np.sqrt(inflation)) @ [first, 1 - first]

    return error(means, 1), error((nu * prior + n * sample) / (nu + n), 1 + 1 / (nu + n).T)


@pytest.mark.parametrize("kind", ["unconditional", "on the axis", "off the axis"])
def test_moments_match_a_direct_simulation(kind):
    covariance, prior = 0.5 + np.eye(4), np.array([[1, 0.5, 0, 0], [-1, -0.5, 0, 0]])
    true = {"on the axis": 0.7 * prior, "off the axis": prior + np.eye(2, 4, 2)}.get(kind)
    result = mm.error_moments(4, (8, 15), (5, 9), prior, true, 0.35, covariance=covariance)
    assert result.method == ("monte_carlo" if kind == "off the axis" else "exact")
    error, estimate = simulated(prior, true, (8, 15), (5, 9), 0.35, covariance)
    for ours, values in [
        (result.mean_true, error),
        (result.mean_estimate, estimate),
        (result.second_true, error**2),
        (result.cross, error * estimate),
        (result.rms**2, (estimate - error) ** 2),
    ]:
        assert ours == pytest.approx(values.mean(), abs=4.2 * values.std() / len(values) ** 0.5)


def test_methods_meet_in_the_limit():
    methods = ["exact", "raudys", "asymptotic", "monte_carlo"]
    results = [
        mm.error_moments(10**5, 10**5, 10**5, None, [1, -1], 0.4, m, draws=999) for m in methods
    ]
    assert [r.rms for r in results] == pytest.approx([results[0].rms] * 4, rel=1e-3)


def test_the_unconditional_estimate_is_unbiased():
    result = mm.error_moments(7, (5, 30), (3, 11), [0.4, -0.4], class_probability=0.2)
    assert result.bias == pytest.approx(0, abs=1e-12)
    assert result.cross == pytest.approx(result.second_estimate)


@pytest.mark.parametrize("bound", [0.03, 0.0215, 0.02])
def test_the_bound_holds_from_the_sample_size_on_though_rms_is_not_monotone(bound):
    totals = np.arange(2, 400, 2)
    curve = np.array(
        [mm.error_moments(128, n / 2, n / 2, [0, 0], method="raudys").rms for n in totals]
    )
    assert curve[0] < bound
    result = mm.sample_size(128, bound, conditional=False, method="raudys")
    assert result.n == max(totals[curve > bound], default=0) + 2
    assert bool(result.findings) == (result.n == 2)


@pytest.mark.parametrize("conditional", [True, False])
@pytest.mark.parametrize(("weight", "first"), [(1, 0.5), (0.1, 0.5), (5, 0.5), (1, 0.2)])
def test_no_distance_is_worse_than_the_one_planned_for(conditional, weight, first):
    n = mm.sample_size(6, 0.015, weight, conditional, class_probability=first).n / 2
    means = [[d / 2, -d / 2] for d in np.arange(0, 4, 0.1)]
    worst = max(
        mm.error_moments(6, n, weight * n, m, m if conditional else None, first).rms for m in means
    )
    assert 0.0145 < worst <= 0.015


def test_a_fixed_prior_and_a_known_distance():
    result = mm.sample_size(10, 0.02, nu=15, distance=2)
    at, below = (
        mm.error_moments(10, n / 2, 15, true_means=[1, -1]) for n in (result.n, result.n - 2)
    )
    assert at.rms == pytest.approx(result.rms)
    assert at.rms <= 0.02 < below.rms


def test_plots_draw():
    for result in [mm.sample_size(8, 0.05, method="raudys"), mm.error_moments(3, 9, 4, [1, -1])]:
        for kind in ["sample_size", "dimension"]:
            assert len(result.plot(kind).axes[0].lines) >= 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mm.error_moments(3, 10, 5), "true_means"),
        (lambda: mm.error_moments(3, 10, 0, [1, -1]), "above 0"),
        (lambda: mm.error_moments(1, 10, 5, [[1, 1], [0, 0]]), "2 by 1"),
        (lambda: mm.error_moments(0, 10, 5, [1, -1]), "whole number"),
        (lambda: mm.error_moments(2, (0, 5), 5, [1, -1]), "at least 1"),
        (lambda: mm.sample_size(10**9, 0.1), "Too many"),
        (lambda: mm.sample_size(3, 0.1, distance=1e200), "standard deviations"),
        (lambda: mm.sample_size(3, 5), "below 1"),
        (lambda: mm.sample_size(3, "0.05"), "rms must be a number"),
        (lambda: mm.sample_size(3, 0.1, distance="2"), "distance must be a number"),
        (lambda: mm.sample_size(3, 0.1, nu=(5, 50)), "nu must be a number"),
        (lambda: mm.error_moments(3, 10, true_means=2), "^true_means must"),
        (lambda: mm.sample_size(3, 0.1, -1), "prior_weight"),
        (lambda: mm.sample_size(3, 0.1, method="monte_carlo"), "method"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(mm.InputError, match=message):
        call()
