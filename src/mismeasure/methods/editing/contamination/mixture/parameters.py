"""The parameters of the contamination model, and the local coordinates in which they are fitted.

    z ~ (1 − w) N(B′x, Σ) + w N(B′x, αΣ),    α = 1 + λ,    Σ = LL′

Each block (a stratum, or all rows) has its own B and L. A step (D, Φ) moves them to B + DL′ and
L(I + Φ), with Φ lower triangular and its diagonal applied as exp. In these coordinates residuals
are white, so the information stays well conditioned whatever the units, and however near to
singular Σ becomes.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Self

import numpy as np
from scipy.special import expit, log_softmax

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.records import Axes

# Positions among the shared parameters. The log odds of each unit error against none follow.
LOG_ALPHA, LOGIT_RATE, FIRST_UNIT = 0, 1, 2
MAX_LOG_ODDS = 25.0


def block_size(q: int, p: int) -> int:
    """k: the number of a block's coefficients and covariances."""
    return q * p + p * (p + 1) // 2


@cache
def coordinates(q: int, p: int) -> Ints:
    """(2, k): each coordinate's score is a product of two entries of v = (x, white residual)."""
    coefficients = [(a, q + j) for j in range(p) for a in range(q)]
    covariances = [(q + k, q + j) for j in range(p) for k in range(j + 1)]
    return np.array(coefficients + covariances).T.copy()


@dataclass(frozen=True)
class EditingParameters:
    coef: Annotated[Floats, Axes("blocks", "coefficients", "responses")]  # B
    factor: Annotated[Floats, Axes("blocks", "responses", "responses")]  # L
    shared: Annotated[Floats, Axes("shared parameters")]  # log α, logit w, the units' log odds
    # The log of each unit error's factor; row 0 is no error.
    shifts: Annotated[Floats, Axes("unit classes", "responses")]

    @property
    def rate(self) -> float:
        return float(expit(self.shared[LOGIT_RATE]))

    @property
    def inflation(self) -> float:
        return float(np.expm1(self.shared[LOG_ALPHA]))

    @property
    def log_shares(self) -> Floats:
        """Of each class of unit error."""
        if len(self.shifts) == 1:
            return np.zeros(1)
        return np.asarray(log_softmax(np.r_[0.0, self.shared[FIRST_UNIT:]]))

    @property
    def shares(self) -> Floats:
        """As reported: 0 for a class that rests on its bound."""
        is_present = np.r_[True, self.shared[FIRST_UNIT:] > -MAX_LOG_ODDS]
        return np.where(is_present, np.exp(self.log_shares), 0.0)

    @property
    def sigma(self) -> Floats:
        return self.factor @ self.factor.mT

    @property
    def pairs(self) -> Ints:
        return coordinates(*self.coef.shape[1:])

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(part).all() for part in vars(self).values())

    def for_kernels(self) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        return self.coef, self.factor, self.shared, self.shifts, self.log_shares

    def packed(self) -> Floats:
        """Block by block in the order of `coordinates`, then the shared parameters."""
        _, q, _ = self.coef.shape
        left, right = self.pairs
        stacked = np.concatenate([self.coef, self.factor.mT], axis=1)
        return np.concatenate([stacked[:, left, right - q].ravel(), self.shared])

    def unpacked(self, theta: Floats) -> Self:
        blocks, q, p = self.coef.shape
        left, right = self.pairs
        stacked = np.zeros((blocks, q + p, p))
        stacked[:, left, right - q] = theta[: -len(self.shared)].reshape(blocks, -1)
        coef, factor = stacked[:, :q].copy(), stacked[:, q:].mT.copy()
        return type(self)(coef, factor, theta[-len(self.shared) :].copy(), self.shifts)

    def retract(self, theta: Floats, target: Floats) -> Floats:
        """Where the local step `target − theta` leads. The shared parameters move plainly."""
        here, step = self.unpacked(theta), self.unpacked(target - theta)
        diagonal = np.arange(self.factor.shape[1])
        step.factor[:, diagonal, diagonal] = np.exp(step.factor[:, diagonal, diagonal])
        coef, factor = here.coef + step.coef @ here.factor.mT, here.factor @ step.factor
        return type(self)(coef, factor, target[-len(self.shared) :], self.shifts).packed()

    def moved(self, step: Floats) -> Self:
        """Like `retract`, but to Σ = L exp(Φ + Φ′) L′, which ignores the order of responses."""
        local = self.unpacked(step)
        values, vectors = np.linalg.eigh(local.factor + local.factor.mT)
        turned = np.linalg.cholesky(vectors * np.exp(values)[:, None] @ vectors.mT)
        coef = self.coef + local.coef @ self.factor.mT
        return type(self)(coef, self.factor @ turned, self.shared + local.shared, self.shifts)

    def jacobian(self, uncentre: Floats) -> Floats:
        """(blocks, k, k): `uncentre @ B` by response and the lower triangle of Σ, by (D, Φ)."""
        blocks, q, p = self.coef.shape
        size, factor = self.pairs.shape[1], self.factor
        jacobian = np.zeros((blocks, size, size))
        by_response = factor[:, :, None, :, None] * uncentre[:, None, :]
        jacobian[:, : q * p, : q * p] = by_response.reshape(blocks, q * p, q * p)
        j, k = np.tril_indices(p)
        first, second = factor[:, j], factor[:, k]
        jacobian[:, q * p :, q * p :] = (
            first[:, :, j] * second[:, :, k] + first[:, :, k] * second[:, :, j]
        )
        return jacobian
