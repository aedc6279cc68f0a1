"""The rows that a fit is made from, as arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.sampling import Sampling
from mismeasure.inference.estimates import Estimates, Parameter
from mismeasure.inference.sandwich import Influence
from mismeasure.inference.variance import Solution, variance


@dataclass(frozen=True)
class InstrumentRows:
    y: Floats
    x: Floats  # the report, 0 or 1
    v: Ints  # the instrument's values, numbered from 0
    covariates: Floats  # (rows, columns), with no intercept
    sampling: Sampling
    is_binary: bool  # whether y is 0 or 1

    @property
    def weights(self) -> Floats:
        return self.sampling.weights

    @property
    def is_clustered(self) -> bool:
        return self.sampling.cluster is not None

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def n_values(self) -> int:
        return int(self.v.max()) + 1

    @cached_property
    def origin(self) -> float:
        return float(self.mean(self.y))

    @cached_property
    def unit(self) -> float:
        return float(self.mean((self.y - self.origin) ** 2)) ** 0.5 or 1.0

    @cached_property
    def standard(self) -> Floats:
        """y in standard units, so that no tolerance depends on how it was measured."""
        return (self.y - self.origin) / self.unit

    @cached_property
    def cell(self) -> Ints:
        """Each row's combination of v and x, numbered 2v + x."""
        return 2 * self.v + self.x.astype(np.intp)

    @cached_property
    def counts(self) -> Floats:
        """The units in each cell: (values of v, x)."""
        return self.totals(self.weights)

    @property
    def reported(self) -> Floats:
        """The share with x = 1 at each value of v."""
        return np.asarray(self.counts[:, 1] / self.counts.sum(axis=1))

    @property
    def dummies(self) -> Floats:
        """Indicators of every value of v but the first: (rows, values − 1)."""
        return np.asarray(self.v[:, None] == np.arange(1, self.n_values), np.float64)

    def totals(self, values: Floats) -> Floats:
        """Sums over each cell: (values of v, x)."""
        sums = np.bincount(self.cell, values, 2 * self.n_values)
        return np.asarray(sums, np.float64).reshape(-1, 2)

    def mean(self, values: Floats) -> Floats:
        return self.weights @ values / self.total

    def estimates(
        self, parameters: Iterable[Parameter], values: Floats, influence: Floats
    ) -> Estimates:
        """From each row's influence on them: (rows, estimates)."""
        solution = Solution.of_equation(parameters, values, Influence(influence))
        return variance(solution, self.sampling)

    def estimate(self, name: str, value: float, influence: Floats) -> Estimates:
        return self.estimates([Parameter(name)], np.array([value]), influence[:, None])

    def working_covariance(self, influence: Floats) -> Floats:
        """As if no rows shared a cluster. Unlike a sandwich of few clusters, it can be inverted."""
        return np.asarray((influence.T * self.sampling.squared_weights) @ influence)

    def reweighted(self, weights: Floats) -> Self:
        """A resample. Only its estimates are wanted, so it has no clusters."""
        return replace(self, sampling=Sampling.independent(weights))

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            y=self.y[rows],
            x=self.x[rows],
            v=self.v[rows],
            covariates=self.covariates[rows],
            sampling=self.sampling.take(rows),
        )
