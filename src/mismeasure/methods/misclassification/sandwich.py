"""Covariance from each row's influence, with degrees of freedom for its own noise."""

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.covariance import sum_by_cluster
from mismeasure.methods.misclassification.sample import Sample


def by_unit(influence: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """Influences, (parameters, rows), by independent unit; and how many there are of each."""
    if sample.clusters is None:
        return influence, sample.weights
    sums = sum_by_cluster((influence * sample.weights).T, sample.clusters).T
    size = sums.shape[1]
    return sums * np.sqrt(size / (size - 1)), np.ones(size)


def sandwich(influence: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """The covariance, and Satterthwaite's degrees of freedom for each variance.

    A variance that rests on a few clusters, or on a few heavily weighted rows, has few.
    """
    units, counts = by_unit(influence, sample)
    covariance, size = (units * counts) @ units.T, counts.sum()
    shares = units**2 / covariance.diagonal()[:, None].clip(1e-300)
    noise = (shares**2 @ counts - 1 / size).clip(1e-12)
    return covariance, np.minimum(2 / noise, max(size - 1, 1))
