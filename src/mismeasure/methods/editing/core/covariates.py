"""The regression of rows whose covariates may be unknown.

An unknown covariate takes its normal conditional mean given the known ones. What stays uncertain
about it, B′CB, widens the covariance of that row's responses.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import row_codes
from mismeasure.data.records import Axes
from mismeasure.inference.compiled import in_place


@dataclass(frozen=True)
class CovariateMoments:
    """Sums of the products of (1, x) over rows with every covariate. They add across partitions."""

    products: Annotated[Floats, Axes("moments", "moments")]

    @classmethod
    def of(cls, x: Floats, counts: Floats | float = 1.0) -> Self:
        is_known = ~np.isnan(x).any(axis=0)
        terms = np.vstack([is_known, np.where(is_known, x, 0)])
        return cls((terms * counts) @ terms.T)

    def __add__(self, other: "CovariateMoments") -> "CovariateMoments":
        return CovariateMoments(self.products + other.products)

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.products[0, 1:] / self.products[0, 0])

    @cached_property
    def covariance(self) -> Floats:
        return np.asarray(self.products[1:, 1:] / self.products[0, 0] - np.outer(*[self.mean] * 2))

    def given(self, is_known: Bools) -> tuple[Floats, Floats]:
        """The slopes of the unknown covariates on the known, and the covariance that is left."""
        of_known, of_unknown = self.covariance[is_known], self.covariance[~is_known]
        # The intercept has no variance, and rows that are few may leave others collinear.
        variances = of_known[:, is_known].diagonal()
        ridge = np.diag(np.where(variances > 0, 1e-9 * variances, 1))
        slopes = np.linalg.solve(of_known[:, is_known] + ridge, of_known[:, ~is_known]).T
        return slopes, of_unknown[:, ~is_known] - slopes @ of_known[:, ~is_known]


@dataclass(frozen=True)
class RowRegression:
    """Where the responses of each row should lie, on the model's scale."""

    centre: Floats  # (p, rows)
    sigma: Floats  # (distinct, p, p)
    which: Ints  # each row's position in `sigma`

    @classmethod
    def of(
        cls, x: Floats, block: Ints, coef: Floats, sigma: Floats, moments: CovariateMoments
    ) -> Self:
        """`x` is (q, rows), `coef` (blocks, q, p) and `sigma` (blocks, p, p)."""
        centre = fitted_values(x, block, coef)
        unknown = np.flatnonzero(np.isnan(centre[0]))
        if not len(unknown):
            return cls(centre, sigma, block)
        which, widened, count = block.copy(), [sigma], len(sigma)
        patterns = pd.Series(unknown).groupby(row_codes(np.isnan(x[:, unknown]), len(unknown)))
        for rows in (unknown[members] for members in patterns.indices.values()):
            own, is_known = x.take(rows, 1), ~np.isnan(x[:, rows[0]])
            slopes, left = moments.given(is_known)
            offsets = own[is_known] - moments.mean[is_known, None]
            own[~is_known] = moments.mean[~is_known, None] + slopes @ offsets
            centre[:, rows] = fitted_values(own, block[rows], coef)
            blocks, position = np.unique(block[rows], return_inverse=True)
            loadings = coef[blocks][:, ~is_known]
            widened.append(sigma[blocks] + loadings.mT @ left @ loadings)
            which[rows], count = count + position, count + len(blocks)
        return cls(centre, np.concatenate(widened), which)

    @property
    def variances(self) -> Floats:
        """(p, rows)."""
        return np.asarray(self.sigma.diagonal(axis1=1, axis2=2).T.take(self.which, 1))

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.centre[:, rows], self.sigma, self.which[rows])


def fitted_values(x: Floats, block: Ints, coef: Floats) -> Floats:
    """(p, rows): B′x, with the coefficients of each row's block."""
    fitted = np.empty((coef.shape[2], len(block)))
    _fill_fitted(x, block, np.require(coef, requirements=["C", "W"]), fitted)
    return fitted


@in_place
def _fill_fitted(x: Floats, block: Ints, coef: Floats, fitted: Floats) -> None:
    for j in range(len(fitted)):
        for a in range(len(x)):
            for i in range(len(block)):
                so_far = fitted[j, i] if a else 0.0
                fitted[j, i] = so_far + x[a, i] * coef[np.uint64(block[i]), a, j]
