"""Estimating equations in which each row counts partly as a true 1 and partly as a true 0."""

from dataclasses import dataclass

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.identifiability import Flat, generalised_inverse
from mismeasure.inference.optimise import Optimum, Point
from mismeasure.methods.regression.frame import Sample
from mismeasure.models.latent.kernel import glm_rows
from mismeasure.models.predictors import Predictors


@dataclass(frozen=True)
class Blend:
    """The log-likelihood when each row is truly 1 in part. A part may lie outside [0, 1]."""

    sample: Sample
    predictors: Predictors  # for a regressor, one for each true value
    y: Floats
    offset: Floats
    part: Floats
    weights: Floats

    @classmethod
    def of(cls, sample: Sample, rows: Ints | slice, part: Floats, weights: Floats) -> "Blend":
        basis, copies = sample.basis, 1 if sample.model.is_outcome else 2
        matrices = tuple(matrix[rows] for matrix in sample.if_true[:copies])
        predictors = Predictors(
            matrices, (basis.centre,) * copies, np.vstack([basis.rotation] * copies)
        )
        return cls(sample, predictors, sample.y[rows], sample.offset[rows], part, weights)

    def __call__(self, theta: Floats) -> Point:
        return self.predictors.sweep(self._rows_at, theta, self.weights)

    def scores(self, theta: Floats) -> Floats:
        return self.predictors.by_row(self._rows_at, theta)[1]

    def _rows_at(self, rows: slice, eta: list[Floats], s: Floats, h: Floats) -> Floats:
        part, family, sigma = self.part[rows], self.sample.model.code, self.sample.scale
        if len(eta) == 1:
            logs, s[0], h[0, 0] = glm_rows(family, eta[0] + self.offset[rows], part, sigma)
            return logs
        logs = np.zeros(len(part))
        for t, share in enumerate((1 - part, part)):
            log, slope, curvature = glm_rows(
                family, eta[t] + self.offset[rows], self.y[rows], sigma
            )
            logs, s[t], h[t, t] = logs + share * log, share * slope, share * curvature
        return logs


def is_root(fit: Optimum) -> bool:
    information = np.asarray(fit.information)
    is_peak = np.linalg.eigvalsh(information)[0] > 0 and not Flat.at(information).count
    return fit.convergence.converged and bool(is_peak)


def bread_of(fit: Optimum) -> Floats:
    information = np.asarray(fit.information)
    return generalised_inverse(information, Flat.at(information).count)
