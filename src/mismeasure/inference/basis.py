"""Coordinates without units, in which a step of 1 means the same in every direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.formula.design import aliased_columns, refuse_aliased

SAMPLED_ROWS = 4_096


@dataclass(frozen=True)
class Basis:
    """A design is taken as (matrix − centre) @ rotation."""

    centre: Floats
    rotation: Floats

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(np.zeros(size), np.eye(size))

    @classmethod
    def whitening(cls, matrix: Floats, shares: Floats, is_centred: Bools | bool = True) -> Self:
        """Uncorrelated columns of unit size, under the rows' shares. The rotation is triangular."""
        if not matrix.shape[1]:
            return cls(np.empty(0), np.empty((0, 0)))
        centre = np.where(is_centred, shares @ matrix, 0.0)
        centred = matrix - centre
        root = np.linalg.cholesky((centred.T * shares) @ centred)
        return cls(centre, np.triu(np.linalg.inv(root).T).astype(np.float64))

    @classmethod
    def of_design(cls, matrix: Floats, names: Sequence[str], scale: float = 1.0) -> Self:
        """Whitening to the size `scale`, with any intercept first. Aliased columns are refused."""
        # Some rows will do, unless they miss a rare level.
        part = matrix[:: 1 + len(matrix) // SAMPLED_ROWS]
        if aliased_columns(part, 1e-8).any():
            refuse_aliased(matrix, names)
            part = matrix
        is_centred = (np.arange(matrix.shape[1]) > 0) & (matrix[:, 0] == 1).all()
        basis = cls.whitening(part, np.full(len(part), 1 / len(part)), is_centred)
        return replace(basis, rotation=scale * basis.rotation)

    @property
    def to_original(self) -> Floats:
        """Takes coordinates to the coefficients of a design whose first column takes the centre."""
        shifted = self.rotation.copy()
        shifted[0] -= self.centre @ self.rotation
        return shifted

    def whitened(self, matrix: Floats) -> Floats:
        """A design in this basis, stored by columns."""
        return (self.rotation.T @ (matrix - self.centre).T).T
