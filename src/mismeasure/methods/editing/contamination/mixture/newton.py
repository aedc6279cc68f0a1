"""Newton steps and covariances when many blocks share a few parameters, in time linear in both."""

import math
from dataclasses import dataclass

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.algebra import invert_information
from mismeasure.inference.compiled import in_place
from mismeasure.inference.optimise import newton_step
from mismeasure.methods.editing.contamination.mixture.likelihood import BlockSums

MAX_SHARED_STEP = 1.5
FIRST_DAMPING = 0.1


@dataclass(frozen=True)
class Arrowhead:
    """An information matrix that is block diagonal but for its last few rows and columns.

    `metric`, (blocks, k, k), sums over a block's rows the square of how far a step moves each.
    """

    sums: BlockSums
    metric: Floats

    def step(self, gradient: Floats, free: Bools) -> Floats:
        k = self.metric.shape[1]
        moving = k + np.flatnonzero(free[len(self.metric) * k :])
        cross = self.sums.information[:, moving, :k]
        solved, _ = self._solve([self.sums.gradient[:, None, :k], cross], radius=1.0)
        # Eliminating the blocks leaves a small system for the shared parameters.
        eliminated = np.tensordot(cross, solved, axes=([0, 2], [0, 2]))
        reduced = self.sums.information[:, k:, k:].sum(axis=0)[moving - k][:, moving - k]
        slope = self.sums.gradient[:, moving].sum(axis=0) - eliminated[:, 0]
        move = newton_step(reduced - eliminated[:, 1:], slope)
        move /= max(1.0, np.abs(move).max(initial=0) / MAX_SHARED_STEP)
        shared = np.zeros(self.sums.gradient.shape[1] - k)
        shared[moving - k] = move
        return np.concatenate([(solved[:, 0] - move @ solved[:, 1:]).ravel(), shared])

    def covariance(self, jacobian: Floats, free: Bools) -> Floats:
        """For each block, of `jacobian` times its coordinates together with the shared parameters.

        NaN where a shared parameter is not free, and wherever the maximum is not a strict one.
        """
        k = self.metric.shape[1]
        solved, shared = self._eliminate(jacobian, free)
        loading = -(jacobian @ solved[:, k:].mT)
        between = loading[:, :, free] @ shared[free]
        covariance = np.empty(self.sums.information.shape)
        covariance[:, :k, :k] = solved[:, :k] @ jacobian.mT
        covariance[:, :k, :k] += between[:, :, free] @ loading[:, :, free].mT
        covariance[:, :k, k:], covariance[:, k:, :k] = between, between.mT
        covariance[:, k:, k:] = shared
        return covariance

    def steps(self, normal: Floats, free: Bools, pairs: Ints) -> Floats:
        """Standard normal draws, (draws, parameters), given the covariance of the estimates.

        Blocks and their axes take the draws in an order that the data sets, so that the steps are
        the same in any order of rows, responses or levels.
        """
        blocks, k, _ = self.metric.shape
        solved, shared = self._eliminate(np.broadcast_to(np.eye(k), self.metric.shape), free)
        # A step on the diagonal of Φ moves Σ twice as far, in one entry in place of two.
        scale = np.where(pairs[0] == pairs[1], 2**0.5, 1)
        try:
            whitener = np.linalg.inv(np.linalg.cholesky(self.metric * scale * scale[:, None]))
            within = whitener @ self.sums.information[:, :k, :k] @ whitener.mT
            precisions, axes = np.linalg.eigh(within)
            between = np.linalg.cholesky(shared[free][:, free])
        except np.linalg.LinAlgError:
            return normal[:0]
        if not (precisions > 0).all():
            return normal[:0]
        axes = whitener.mT @ axes / np.sqrt(precisions)[:, None]
        axes *= np.where(self.sums.information[:, k : k + 1, :k] @ axes < 0, -1, 1)
        place = precisions.sum(axis=1).argsort().argsort()
        move = np.zeros((len(normal), len(free)))
        move[:, free] = normal[:, blocks * k :][:, free] @ between.T
        move = move.clip(-MAX_SHARED_STEP, MAX_SHARED_STEP)
        own = normal[:, : blocks * k].reshape(-1, blocks, k).swapaxes(0, 1)[place] @ axes.mT
        own -= move @ solved[:, k:]
        steps = np.hstack([own.swapaxes(0, 1).reshape(len(normal), -1), move])
        return steps if np.isfinite(steps).all() else normal[:0]

    def _eliminate(self, sides: Floats, free: Bools) -> tuple[Floats, Floats]:
        """Each block solved for `sides` and its cross terms; and the shared covariance."""
        k = self.metric.shape[1]
        cross = self.sums.information[:, k:, :k]
        solved, is_damped = self._solve([sides, cross], radius=np.inf)
        if is_damped.any():
            solved[:] = np.nan
        reduced = self.sums.information[:, k:, k:].sum(axis=0)
        reduced -= np.tensordot(cross, solved[:, k:], axes=([0, 2], [0, 2]))
        return solved, invert_information(reduced, free)

    def _solve(self, sides: list[Floats], radius: float) -> tuple[Floats, Bools]:
        right = np.ascontiguousarray(np.concatenate(sides, axis=1))
        solved, is_damped = np.empty(right.shape), np.empty(len(right), bool)
        work = np.empty(self.metric.shape[1:])
        _solve_blocks(self.sums.information, self.metric, right, radius, solved, is_damped, work)
        return solved, is_damped


@in_place
def _solve_blocks(
    information: Floats, metric: Floats, right: Floats, radius: float,
    solved: Floats, is_damped: Bools, lower: Floats,
) -> None:  # fmt: skip
    """Solve each block by Cholesky, adding as much of `metric` as it takes (Levenberg-Marquardt).

    Enough is added to make the block positive definite, and its first solution shorter than
    `radius`. So one awkward stratum does not shorten the steps of all the others.
    """
    k, sides = metric.shape[1], right.shape[1]
    for block in range(len(metric)):
        damping = 0.0
        for _ in range(80):
            is_positive = True
            for m in range(k):
                for n in range(m + 1):
                    value = information[block, m, n] + damping * metric[block, m, n]
                    for j in range(n):
                        value -= lower[m, j] * lower[n, j]
                    if n < m:
                        lower[m, n] = value * lower[n, n]
                    else:
                        is_positive &= value > 0
                        lower[m, m] = 1 / math.sqrt(abs(value))  # kept as its reciprocal
            for side in range(sides):
                for m in range(k):
                    value = right[block, side, m]
                    for j in range(m):
                        value -= lower[m, j] * solved[block, side, j]
                    solved[block, side, m] = value * lower[m, m]
                for m in range(k - 1, -1, -1):
                    value = solved[block, side, m] * lower[m, m]
                    solved[block, side, m] = value
                    for j in range(m):
                        solved[block, side, j] -= lower[m, j] * value
            length = 0.0
            for m in range(k):
                for n in range(k):
                    length += solved[block, 0, m] * metric[block, m, n] * solved[block, 0, n]
            # The metric's last entry is the block's number of rows.
            if is_positive and length <= radius * radius * metric[block, k - 1, k - 1]:
                break
            damping = 3 * damping if damping else FIRST_DAMPING
        is_damped[block] = damping > 0
