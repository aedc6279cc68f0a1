"""Powers of the covariates, in which the sieve lets the rates and the prevalence vary."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.formula.design import aliased_columns
from mismeasure.methods.regression.instrument.rows import Sample
from mismeasure.methods.regression.instrument.settings import MAX_DEGREE


@dataclass(frozen=True)
class Series:
    """An intercept, then one power of one standardised covariate in each column."""

    centres: Floats
    scales: Floats
    columns: Ints
    powers: Ints

    @classmethod
    def learn(cls, sample: Sample, degree: int) -> Self:
        centres = sample.mean(sample.covariates)
        scales = np.sqrt(sample.mean((sample.covariates - centres) ** 2))
        # The powers of an indicator say nothing new.
        is_indicator = ((sample.covariates == 0) | (sample.covariates == 1)).all(axis=0)
        powers, columns = np.nonzero(np.arange(degree)[:, None] < np.where(is_indicator, 1, degree))
        every = cls(centres, scales, columns, powers + 1)
        kept = ~aliased_columns(every.matrix(sample.covariates))[1:]
        return cls(centres, scales, columns[kept], every.powers[kept])

    def matrix(self, covariates: Floats) -> Floats:
        standard = ((covariates - self.centres) / self.scales).T
        matrix = np.ones((len(covariates), 1 + len(self.columns)), order="F")
        for at, (column, power) in enumerate(zip(self.columns, self.powers, strict=True), 1):
            for _ in range(power):  # far quicker than NumPy's power of a negative number
                matrix[:, at] *= standard[column]
        return matrix

    def _is_consistent(self) -> bool:
        shapes = (self.scales.shape, self.powers.shape) == (self.centres.shape, self.columns.shape)
        in_range = set(self.columns) <= set(range(len(self.centres)))
        return shapes and in_range and self.powers.max(initial=0) <= MAX_DEGREE
