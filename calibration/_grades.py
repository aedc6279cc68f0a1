"""Graded outcomes with a known truth, for the tests, the benchmarks and the calibration."""

import numpy as np
import pandas as pd

CUTS = (-1.0, 0.1, 1.3)
DOWN, UP = 0.10, 0.15
MATRIX = np.array(
    [[0.85, 0.15, 0, 0], [0.1, 0.75, 0.15, 0], [0, 0.1, 0.75, 0.15], [0, 0, 0.1, 0.9]]
)


def grades(random, clusters=40, size=15, sd=0.8, slope_sd=0.0, effects=(1.0, -0.6), cuts=CUTS):
    """y depends on x and t. `size` is one number or a (least, most) pair; c is constant in g."""
    random = np.random.default_rng(random)
    sizes = size if np.ndim(size) == 0 else random.integers(size[0], size[1] + 1, clusters)
    g = np.repeat(np.arange(clusters), sizes)
    x, t = random.normal(size=len(g)), random.integers(2, size=len(g))
    slope = effects[0] + slope_sd * random.normal(size=clusters)[g]
    eta = slope * x + effects[1] * t + sd * random.normal(size=clusters)[g]
    latent = eta + random.logistic(size=len(g))
    f = np.array(["a", "b", "c"])[random.integers(3, size=len(g))]
    columns = {"y": 1 + np.searchsorted(cuts, latent), "x": x, "t": t, "f": f, "c": g % 2, "g": g}
    return pd.DataFrame(columns | {"latent": latent})


def regraded(data, latent, cuts=CUTS):
    return data.assign(y=1 + np.searchsorted(cuts, latent))


def misrecorded(random, true, matrix=MATRIX):
    chances = matrix.cumsum(axis=1)[np.asarray(true) - 1, :-1]
    return 1 + (random.random(len(true))[:, None] > chances).sum(axis=1)


def with_errors(random, data, checked=0.15):
    """y is now the recorded grade, and `truth` holds the true one in the checked rows."""
    random = np.random.default_rng(random)
    truth = data["y"].where(random.random(len(data)) < checked)
    return data.assign(y=misrecorded(random, data["y"]), truth=truth)


def validation_counts(random, each=75):
    counts = [np.random.default_rng(random).multinomial(each, row) for row in MATRIX]
    return pd.DataFrame(counts, range(1, 5), range(1, 5)).rename_axis("true")


def stereotyped(random, rows=600, scores=(0, 0.3, 0.7, 1), effects=(1.5, -0.9)):
    random = np.random.default_rng(random)
    x, t = random.normal(size=rows), random.integers(2, size=rows)
    eta = np.outer(effects[0] * x + effects[1] * t, scores)
    y = 1 + (eta + random.gumbel(size=eta.shape)).argmax(axis=1)
    return pd.DataFrame({"y": y, "x": x, "t": t})
