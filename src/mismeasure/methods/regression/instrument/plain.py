"""An ordinary regression of the outcome, which takes its columns as they are."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.algebra import invert_information, transformed
from mismeasure.methods.regression.instrument.rows import Sample


@dataclass(frozen=True)
class Plain:
    coefficients: Floats
    covariance: Floats  # the sandwich, for a linear model or for clusters
    loglik: float

    @classmethod
    def of(cls, sample: Sample, matrix: Floats, family: str) -> Self:
        """`matrix` must have full rank. A linear model is of y in standard units."""
        # The closed form has no need of compiled code, which is slow to load.
        from mismeasure.models.families.glm import Basis, Glm
        from mismeasure.models.latent.kernel import FAMILIES

        basis = Basis.whitening(matrix, [""] * matrix.shape[1])
        y = sample.standard if family == "linear" else sample.y.copy()
        columns, weights = basis.columns(matrix), sample.weights.copy()
        glm = Glm(FAMILIES.index(family), columns, y, weights, np.zeros(len(y)))
        best = glm.fit()
        covariance = invert_information(np.asarray(best.information))
        if family == "linear" or sample.clusters is not None:
            scores = (columns * glm.terms(best.theta)[1]).T
            covariance = transformed(sample.spread(scores), covariance)
        change = basis.to_original
        return cls(change @ best.theta, transformed(covariance, change), best.point.value)
