"""Covariance from each row's influence, with degrees of freedom for its own noise."""

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.algebra import sum_by_cluster
from mismeasure.methods.regression.frame import Sample
from mismeasure.models.predictors import CHUNK


def by_unit(scores: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """Scores, (parameters, rows), by independent unit; and how many there are of each."""
    if sample.clusters is None:
        return scores, sample.weights
    sums = sum_by_cluster((scores * sample.weights).T, sample.clusters).T
    size = sums.shape[1]
    return sums * np.sqrt(size / (size - 1)), np.ones(size)


def sandwich(bread: Floats, scores: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """The covariance of Σ `bread` score, and Satterthwaite's degrees of freedom for each variance.

    A variance that rests on a few clusters, or on a few heavily weighted rows, has few.
    """
    units, counts = by_unit(scores, sample)
    scale = np.linalg.norm(bread, axis=1).clip(1e-300)  # so that fourth powers stay in range
    spread, fourth = np.zeros((len(bread), len(bread))), np.zeros(len(bread))
    for start in range(0, len(counts), CHUNK):
        part = slice(start, start + CHUNK)
        influence = (bread / scale[:, None]) @ units[:, part]
        spread += (influence * counts[part]) @ influence.T
        fourth += np.square(influence * influence) @ counts[part]
    size = counts.sum()
    noise = (fourth / np.square(spread.diagonal()).clip(1e-300) - 1 / size).clip(1e-12)
    return spread * np.outer(scale, scale), np.minimum(2 / noise, max(size - 1, 1))
