"""Statements about points in the plane, with a known share of wrong answers."""

import numpy as np

import mismeasure as mm
from calibration.harness import Event, Interval, Study

TITLE = "Comparisons"


def draw_triples(random, objects, count):
    """Uniform triples of different objects, (count, 3)."""
    first, second, third = random.integers(
        [[objects], [objects - 1], [objects - 2]], size=(3, count)
    )
    second += second >= first
    third += third >= np.minimum(first, second)
    third += third >= np.maximum(first, second)
    return np.column_stack([first, second, third])


def answer(random, points, triples, error_rate=0.0):
    """The triples with the object called central first. `points` are complex numbers."""
    corners = points[triples]
    central = np.abs(np.roll(corners, 1, axis=1) - np.roll(corners, 2, axis=1)).argmax(axis=1)
    central += (random.random(len(triples)) < error_rate) * random.integers(1, 3, len(triples))
    return np.take_along_axis(triples, (central[:, None] + np.arange(3)) % 3, axis=1)


def statements(random, points, count, error_rate=0.0):
    return answer(random, points, draw_triples(random, len(points), count), error_rate)


def normal_points(random, count):
    return random.normal(size=count) + 1j * random.normal(size=count)


def clustered_points(random, sizes):
    """Three unit normals with centres 5 apart, in random order, and each point's cluster."""
    truth = random.permutation(np.repeat(np.arange(3), sizes))
    return 5 / 3**0.5 * np.exp(2j * np.pi * truth / 3) + normal_points(random, len(truth)), truth


def true_depth(points, at):
    others = np.delete(points, at)
    one, other = (others[ends] for ends in np.triu_indices(len(others), 1))
    return np.mean(np.maximum(abs(one - points[at]), abs(other - points[at])) < abs(one - other))


def study(objects, count, error_rate, repeated=0, answers=2):
    """`count` triples at random, of which the first `repeated` get `answers` answers."""

    def run(random):
        points = normal_points(random, objects)
        triples = draw_triples(random, objects, count)
        triples = np.vstack([triples, triples[:repeated].repeat(answers - 1, axis=0)])
        data = answer(random, points, triples, error_rate)
        fit, told = mm.comparisons(data), mm.comparisons(data, error_rate=error_rate)
        depth, codes = true_depth(points, 0), {finding.code for finding in told.findings}
        estimated = fit.table().iloc[0, :3] if fit.is_corrected else [np.nan] * 3
        return {
            "error rate": Interval(error_rate, fit.error_rate, *fit.conf_int().iloc[0]),
            "depth, rate estimated": Interval(depth, *estimated),
            "depth, rate given": Interval(depth, *told.table().iloc[0, :3]),
            "true rate contradicted": Event("error_rate_contradicted" in codes, at_most=True),
            "design called uneven": Event("uneven_triples" in codes, at_most=True),
        }

    return run


STUDIES = [
    Study("30 objects, 600 statements, 10% wrong", study(30, 600, 0.1)),
    Study("150 objects, 20,000 statements, 20% wrong", study(150, 20_000, 0.2)),
    Study("60 objects, 1,000 triples answered 5 times, 15% wrong", study(60, 1000, 0.15, 1000, 5)),
    Study("10 objects, each triple about 8 times, 20% wrong", study(10, 1000, 0.2)),
    Study(
        "100 objects, 1,000 triples, 20 of them answered 50 times, 30% wrong",
        study(100, 1000, 0.3, 20, 50),
        awkward=True,
    ),
    Study(
        "100 objects, 1,000 triples, 25 twice, 2% wrong", study(100, 1000, 0.02, 25), awkward=True
    ),
]
