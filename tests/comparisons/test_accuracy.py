"""Simulations with a known truth: 150 points in the plane."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import mismeasure as mm
from calibration.comparisons import clustered_points, draw_triples, normal_points, statements

RUNS = 12
SCORES = ("medoid excess", "outliers found", "by depth", "by graph", "clusters")
# Means of 30 runs of the plain counting algorithms, told the true error rate.
TARGETS = {
    (5_000, 0.0): (0.025, 0.95, 0.76, 0.86, 0.85),
    (5_000, 0.2): (0.027, 0.62, 0.58, 0.77, 0.72),
    (50_000, 0.0): (0.007, 1.00, 0.96, 0.97, 0.92),
    (50_000, 0.1): (0.007, 1.00, 0.94, 0.96, 0.92),
    (50_000, 0.2): (0.008, 0.97, 0.90, 0.94, 0.90),
    (200_000, 0.2): (0.006, 1.00, 0.95, 0.96, 0.93),
}


def scores(random, count, rate):
    points = normal_points(random, 150)
    total = np.abs(points[:, None] - points).sum(axis=1)
    medoid = mm.comparisons(statements(random, points, count, rate)).medoid
    points[:5] = 6 * np.exp(2j * np.pi * np.arange(5) / 5)
    outliers = mm.comparisons(statements(random, points, count, rate)).outliers().index
    points, truth = clustered_points(random, 50)
    fit = mm.comparisons(statements(random, points, count, rate))
    classes = [fit.classify(dict(enumerate(truth[:90])), method=m) for m in ("depth", "graph")]
    return (
        total[medoid] / total.min() - 1,
        np.mean(outliers < 5),
        *(np.mean((found["class"] == truth)[90:]) for found in classes),
        adjusted_rand_score(truth, fit.cluster(3)),
    )


@cache
def simulated(count, rate):
    return np.array([scores(np.random.default_rng(run), count, rate) for run in range(RUNS)])


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("design", TARGETS, ids=str)
def test_accuracy_is_reached_without_being_told_the_error_rate(design, score):
    at = SCORES.index(score)
    found, target = simulated(*design)[:, at], TARGETS[design][at]
    # Both sides are simulation means; three standard errors allow for the 30 comparisons.
    margin = 3 * found.std(ddof=1) * (1 / RUNS + 1 / 30) ** 0.5
    assert found.mean() <= target + margin if at == 0 else found.mean() >= target - margin


def test_correction_recovers_the_graph_from_a_million_noisy_statements():
    random = np.random.default_rng(0)
    points = normal_points(random, 150)
    distance = np.abs(points[:, None] - points)
    is_edge = (np.maximum(distance[:, :, None], distance[:, None, :]) < distance).sum(axis=0) < 7
    fit = mm.comparisons(statements(random, points, 1_000_000, 0.2))
    graph = fit.graph()
    right = is_edge[graph["first"], graph["second"]]
    assert fit.error_rate == pytest.approx(0.2, abs=0.002)
    assert right.sum() / np.triu(is_edge, 1).sum() > 0.8
    assert right.mean() > 0.72


def test_the_graph_does_not_empty_when_no_triple_is_repeated():
    random = np.random.default_rng(0)
    points, truth = clustered_points(random, 50)
    data = statements(random, points, 250_000, 0.2)
    _, first = np.unique(np.sort(data) @ [150**2, 150, 1], return_index=True)
    fit = mm.comparisons(data[first])
    assert fit.undetermined == ("error_rate",)
    assert len(fit.graph()) >= 150 * 7 / 2
    assert adjusted_rand_score(truth, fit.cluster(3)) > 0.8


def test_a_large_cluster_is_not_halved_and_is_number_one():
    found = []
    for run in range(5):
        random = np.random.default_rng(run)
        points, truth = clustered_points(random, [90, 40, 20])
        clusters = mm.comparisons(statements(random, points, 50_000, 0.1)).cluster(3)
        assert clusters.value_counts().sort_index().is_monotonic_decreasing
        found.append(adjusted_rand_score(truth, clusters))
    assert np.mean(found) > 0.75  # 0.5 for the spectral cut alone


def test_many_clusters_of_one_shape_are_all_found():
    random = np.random.default_rng(0)
    truth = np.arange(240) % 12
    points = np.eye(12)[truth] + 0.05 * random.normal(size=(240, 12))
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    triples = draw_triples(random, 240, 200_000)
    central = distance[np.roll(triples, 1, axis=1), np.roll(triples, 2, axis=1)].argmax(axis=1)
    data = np.take_along_axis(triples, (central[:, None] + np.arange(3)) % 3, axis=1)
    clusters = mm.comparisons(data).cluster(12)
    assert sorted(clusters.groupby(truth).median()) == list(range(1, 13))


def test_the_largest_class_does_not_win_every_vote_in_a_sparse_graph():
    random = np.random.default_rng(0)
    points, truth = clustered_points(random, [1000, 600, 400])
    found = mm.comparisons(statements(random, points, 200_000)).classify(
        dict(enumerate(truth[:1000]))
    )
    assert np.mean((found["class"] == truth)[1000:]) > 0.8  # 0.5 for the largest class
