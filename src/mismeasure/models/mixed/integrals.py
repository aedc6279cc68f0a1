"""Integrating the random effects out.

They are b = Λu with u standard normal. With M = ZΛ and h(u) = Σ weight · ℓ − u′u/2, Laplace's
method gives h(û) − ½ log|H| at the mode û, where H = I + M′WM. Adaptive quadrature sums exp h over
a grid that û and H place.
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.models.families.cumulative import CumulativeRows
from mismeasure.models.families.cumulative_kernel import Adjoint, Derivatives, KernelRows
from mismeasure.models.mixed.sparse import ClusterRepeats, Factor, Pattern

MODE_TOLERANCE = 1e-8
MAX_MODE_STEPS = 80
EVEN_REACH = 6.0  # standard deviations


class Mode(NamedTuple):
    u: Floats
    eta: Floats  # with the random effects
    rows: Derivatives
    factor: Factor
    step: Floats  # the Newton step that is left


class Integral(NamedTuple):
    """A log-likelihood, and how it changes: directly, and as ū′dû − ½ tr(G dH)."""

    value: float
    by_eta: Floats
    by_loadings: Floats
    by_mode: Floats | float  # ū
    by_curvature: Floats  # the entries of G


def find_mode(
    pattern: Pattern, kernel: KernelRows, fixed: Floats, m: Floats, u: Floats
) -> Mode | None:
    """Newton's method with halving, from `u`. None if h has no proper maximum."""
    step, last = u, -np.inf  # so that a start at which h is −∞ falls back towards 0
    for count in range(MAX_MODE_STEPS):
        eta = pattern.spread(m, u, fixed)
        at = kernel.at(eta)
        height = float(kernel.weights @ at.log_p - u @ u / 2)
        if not height > last - 1e-11 * (1 + abs(last)):
            step = step / 2
            if np.abs(step).max() < MODE_TOLERANCE:
                return None
            u = u - step
            continue
        slope = pattern.collect(m, at.g) - u
        factor = pattern.factorise(m, at.w)
        step = factor.solve(slope) if factor else slope
        length = np.abs(step).max()
        # One step is always taken, which makes the gradient exact enough to be differenced.
        if factor and length < MODE_TOLERANCE and count:
            return Mode(u, eta, at, factor, step)
        # Where h is not concave, the rows that make it so are left out of the direction.
        if (factor is None or length > 2) and at.w.min() < 0:
            concave = pattern.factorise(m, np.maximum(at.w, 0))
            step = concave.solve(slope) if concave else slope
        u, last = u + step, height
    return None


def _prior_mode(pattern: Pattern, fixed: Floats, m: Floats) -> Mode:
    """The mode without data: û = 0 and H = I."""
    nothing, u = Derivatives(*np.zeros((4, len(fixed)))), np.zeros(pattern.size)
    factor = pattern.factorise(m, nothing.w)
    assert factor is not None
    return Mode(u, fixed, nothing, factor, u)


def laplace(mode: Mode, weights: Floats, repeats: ClusterRepeats, n_effects: int) -> Integral:
    """Its direct part, the change of h at û, is left to the caller's one pass over the rows."""
    height = weights @ mode.rows.log_p - (repeats.effects * mode.u) @ mode.u / 2
    value = float(height) - mode.factor.log_determinant(repeats.effects) / 2
    by_curvature = mode.factor.inverse()
    by_curvature *= repeats.entries
    return Integral(value, np.zeros(1), np.zeros((n_effects, n_effects)), 0.0, by_curvature)


class Quadrature:
    """Adaptive Gauss-Hermite for one grouping: u = û + C⁻ᵀx in each cluster, where H = CC′.

    Without a mode, every cluster has the same evenly spaced nodes.
    """

    def __init__(
        self,
        pattern: Pattern,
        rows: CumulativeRows,
        kernel: KernelRows,
        fixed: Floats,
        m: Floats,
        mode: Mode | None,
        nodes: int,
    ) -> None:
        self._x, log_weights = _grid(nodes, len(m), is_even=mode is None)
        mode = mode or _prior_mode(pattern, fixed, m)
        self._pattern, self._rows, self._fixed, self._m = pattern, kernel, fixed, m
        self._z, self._codes = rows.designs.random, rows.groupings[0].codes
        first_rows = rows.groupings[0].first_rows
        self._blocks = pattern.slots[:, :, first_rows].T
        self._root = _inverse_roots(pattern.curvature(m, mode.rows.w)[self._blocks])
        moves = np.einsum("ckj,tk->tjc", self._root, self._x, order="C")
        self._u = mode.u.reshape(len(m), -1) + moves  # (points, effects, clusters)

        heights = log_weights[:, None] - (self._u**2).sum(axis=1) / 2
        for height, u in zip(heights, self._u, strict=True):
            height += np.bincount(self._codes, kernel.weights * kernel.at(self._eta(u)).log_p)
        top = heights.max(axis=0)
        shares = np.exp(heights - top)
        totals = shares.sum(axis=0)
        repeats = np.ones(len(top)) if rows.repeats is None else rows.repeats[first_rows]
        self._repeats, self._shares = repeats, shares * (repeats / totals)
        log_determinant = mode.factor.log_determinant(np.tile(repeats, len(m)))
        self.value = float(repeats @ (top + np.log(totals)) - log_determinant / 2)

    def differentiated(self, loadings: Floats, adjoint: Adjoint) -> Integral:
        """The direct derivatives by anything but η and Λ go to `adjoint`."""
        root, count = self._root, len(self._fixed)
        by_eta, seeds, sums = np.zeros(count), np.zeros((3, count)), np.empty_like(self._u)
        for share, u, total in zip(self._shares, self._u, sums, strict=True):
            share.take(self._codes, out=seeds[0], mode="clip")
            by_point = self._rows.pull(self._eta(u), seeds, adjoint)[1]
            total[:] = self._pattern.collect(self._z, by_point).reshape(u.shape)
            by_eta += by_point
        slopes = loadings.T @ sums - self._shares[:, None] * self._u  # each point's share of h′

        # The derivative of a Cholesky factor keeps the lower triangle of this moment.
        moment = np.einsum("tj,tkc->cjk", self._x, slopes) @ root.mT
        moment += self._repeats[:, None, None] * np.eye(len(loadings))
        moment = np.where(np.tri(len(loadings), dtype=bool), moment, moment.mT)
        by_curvature = np.empty(len(self._pattern.below))
        by_curvature[self._blocks] = root.mT @ moment @ root
        by_loadings = np.einsum("tjc,tkc->jk", sums, self._u)
        return Integral(self.value, by_eta, by_loadings, slopes.sum(axis=0).ravel(), by_curvature)

    def _eta(self, u: Floats) -> Floats:
        return self._pattern.spread(self._m, u.ravel(), self._fixed)


def _inverse_roots(blocks: Floats) -> Floats:
    """C⁻¹ for each block CC′."""
    if blocks.shape[1] == 1:  # spares one call of LAPACK for each cluster
        return blocks**-0.5
    return np.asarray(np.linalg.inv(np.linalg.cholesky(blocks)), np.float64)


@lru_cache(maxsize=16)
def _grid(nodes: int, dimensions: int, is_even: bool) -> tuple[Floats, Floats]:
    """Even or Gauss-Hermite nodes x for the standard normal, and log weight + x′x/2."""
    if is_even:
        x = np.linspace(-EVEN_REACH, EVEN_REACH, nodes)
        weights = np.exp(-x * x / 2)
    else:
        x, weights = np.polynomial.hermite_e.hermegauss(nodes)
    logs = np.log(weights / weights.sum()) + x * x / 2
    choices = np.array(list(product(range(nodes), repeat=dimensions)))
    return x[choices], logs[choices].sum(axis=1)
