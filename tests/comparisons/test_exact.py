"""Against brute force on the points themselves, and against counts made by hand."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from calibration.comparisons import answer, normal_points, statements

SIZE = 30
RANDOM = np.random.default_rng(1)
POINTS = normal_points(RANDOM, SIZE)
DISTANCE = np.abs(POINTS[:, None] - POINTS)
# IN_LENS[x, b, c]: x is nearer to both b and c than they are to each other.
IN_LENS = np.maximum(DISTANCE[:, :, None], DISTANCE[:, None, :]) < DISTANCE
EVERY = answer(RANDOM, POINTS, np.array(list(combinations(range(SIZE), 3))))


@pytest.fixture(scope="module")
def fit():
    return mm.comparisons(EVERY)


def test_depth_is_the_share_of_lenses_that_hold_an_object(fit):
    depth = IN_LENS.sum(axis=(1, 2)) / ((SIZE - 1) * (SIZE - 2))
    assert fit.nobs == 4060
    np.testing.assert_allclose(fit.depth, depth, atol=1e-15)
    np.testing.assert_allclose(fit.table()[["lower", "upper"]].T, [depth, depth], atol=1e-9)
    assert fit.medoid == depth.argmax()
    np.testing.assert_allclose(fit.outliers(6)["depth"], np.sort(depth)[:6], atol=1e-15)


@pytest.mark.parametrize("k", [1, 2, 7, 28, 29])
def test_graph_is_the_relative_neighbourhood_graph(fit, k):
    between = IN_LENS.sum(axis=0)
    first, second = np.nonzero(np.triu(between < k, 1))
    graph = fit.graph(k)
    assert graph[["first", "second"]].to_numpy().tolist() == np.c_[first, second].tolist()
    np.testing.assert_allclose(graph["between"], between[first, second], atol=1e-12)


def test_class_depths_count_the_lenses_of_one_class(fit):
    classes = {"a": range(9), "b": range(9, 20)}
    found = fit.class_depths({at: name for name, members in classes.items() for at in members})
    for name, members in classes.items():
        expected = [
            np.mean([IN_LENS[x, b, c] for b, c in combinations(set(members) - {x}, 2)])
            for x in range(SIZE)
        ]
        np.testing.assert_allclose(found[name], expected, atol=1e-15)


def test_an_object_has_no_say_in_its_own_vote():
    fit = mm.comparisons(answer(RANDOM, np.r_[POINTS[:15], POINTS[15:] + 30], EVERY))
    labels = pd.Series(np.repeat(["left", "right"], 15))
    labels[fit.depth[:15].idxmin()] = "right"
    for method in ("graph", "depth"):
        found = fit.classify(labels, method=method, neighbours=3)
        assert found["class"].tolist() == labels.tolist()
        assert found["vote"][fit.depth[:15].idxmin()] == "left"


def test_ties_and_objects_without_a_neighbour_are_marked():
    rows = ["atx", "btx", "xna", "xnb", "xnb", "yzn", "cdy"]
    fit = mm.comparisons([tuple(row) for row in rows], error_rate=0)
    found = fit.classify({"a": 1, "b": 2, "c": 1, "d": 2})
    basis = found["basis"].to_dict()
    assert (basis["a"], basis["t"], basis["n"]) == ("given", "tie", "no neighbour")
    assert found["class"]["n"] == 1  # one statement against it, where class 2 has two
    assert basis["z"] == "not compared"
    assert pd.isna(found["class"]["z"])


def test_error_rate_from_pairs_of_answers_has_the_closed_form():
    again = EVERY[:100].copy()
    again[:34] = again[:34, ::-1]
    fit = mm.comparisons(np.vstack([EVERY, again]))
    assert fit.error_rate == pytest.approx(0.2)  # 0.8² + 2 × 0.1² = 0.66
    wilson = np.array([0.745384, 0.562777])
    expected = 2 / 3 * (1 - np.sqrt((3 * wilson - 1) / 2))
    np.testing.assert_allclose(fit.conf_int().iloc[0], expected, atol=1e-5)
    assert fit.std_errors.iloc[0] == pytest.approx((0.66 * 0.34 / 100) ** 0.5 / 1.4)


def test_triples_asked_again_and_again_do_not_bend_depth(fit):
    padded = mm.comparisons(np.vstack([EVERY, EVERY[:5].repeat(500, axis=0)]), error_rate=0)
    pd.testing.assert_series_equal(padded.depth, fit.depth)


def test_an_object_seen_once_is_neither_medoid_nor_outlier(fit):
    padded = mm.comparisons(np.vstack([EVERY, [[100, 0, 101]]]))
    assert padded.depth[[100, 101]].tolist() == [1, 0]
    assert padded.medoid == fit.medoid
    assert 101 not in padded.outliers().index


def test_order_of_rows_and_of_the_two_others_and_weights_change_nothing():
    data = statements(RANDOM, POINTS, 3000, 0.1)
    options = {"clusters": 2, "labels": dict(enumerate(POINTS[:20].real > 0))}
    expected = mm.comparisons(data, **options)
    counted = pd.DataFrame(data, columns=list("abc")).value_counts().reset_index()
    for other in (
        mm.comparisons(RANDOM.permutation(data)[:, [0, 2, 1]], **options),
        mm.comparisons(counted, weights="count", **options),
    ):
        pd.testing.assert_frame_equal(other.table(), expected.table())
        pd.testing.assert_frame_equal(other.graph(), expected.graph())
        pd.testing.assert_frame_equal(other.tidy(), expected.tidy())
