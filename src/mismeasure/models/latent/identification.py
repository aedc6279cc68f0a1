"""How far the data determine a latent-class model."""

from dataclasses import dataclass, field

import numpy as np

from mismeasure.data.frame import ModelFrame
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.inference.identifiability import WEAK
from mismeasure.inference.links import link_quantile
from mismeasure.models.latent.likelihood import LatentClass
from mismeasure.models.latent.optimum import LatentOptimum


@dataclass(frozen=True)
class Identification:
    """How far the data determine the model."""

    parameters: int
    rank: int
    rate_error: float  # the largest standard error of an unvalidated rate, at the uncorrected fit
    finite_maximum: bool
    supremum: float  # of the log-likelihood
    identified_set: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def identified(self) -> bool:
        return self.rank == self.parameters

    @property
    def weak(self) -> bool:
        return self.rate_error > WEAK


def identify(found: LatentOptimum, frame: ModelFrame) -> Identification:
    size = int(found.likelihood.estimated.sum())
    return Identification(
        size,
        size - found.everywhere.count,
        found.rate_error,
        not (found.is_step or found.infinite.any()),
        found.supremum + found.likelihood.constant(),
        _identified_set(found.likelihood, frame) if found.everywhere.count else {},
    )


def _identified_set(likelihood: LatentClass, frame: ModelFrame) -> dict[str, tuple[float, float]]:
    """Known for constant rates when each group of rows has a coefficient of its own."""
    if not likelihood.is_outcome or not likelihood.unknown_rates or any(likelihood.varies):
        return {}
    matrix, weights = frame.matrices["location"], frame.weights
    size, is_equal = matrix.shape[1], len(set(likelihood.rate_positions)) == 1
    keys = (matrix * np.random.default_rng(0).normal(size=size)).sum(axis=1) + frame.offset
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) != size or any(isinstance(known, tuple) for known in likelihood.knowledge):
        return {}
    shares = np.bincount(group, weights * likelihood.label) / np.bincount(group, weights)
    caps = np.array([shares.min(), 1 - shares.max()])
    caps = np.full(2, caps.min()) if is_equal else caps
    least = np.array([known or 0.0 for known in likelihood.knowledge])
    parts = zip(RATE_NAMES, caps.tolist(), likelihood.knowledge, strict=True)
    found = {name: (0.0, cap) for name, cap, known in parts if known is None}
    if size == 2 and frame.formula.intercept and (least < caps).all():
        # Errors only flatten the contrast, so it is least when they are fewest.
        eta = link_quantile(likelihood.link, (shares - least[0]) / (1 - least.sum()))
        slope = float(np.linalg.solve(matrix[first], eta - frame.offset[first])[1])
        found[likelihood.names[1]] = (slope, np.inf) if slope > 0 else (-np.inf, slope)
    return found
