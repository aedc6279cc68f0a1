"""The log-likelihood and its exact gradient: single-level, by Laplace's method or by quadrature.

The parameters are the fixed ones, the lower triangles of Λ, and the error rates.
"""

import numpy as np
from scipy.linalg import block_diag

from mismeasure.data.arrays import Bools, Floats
from mismeasure.inference.optimise import Point
from mismeasure.models.families.cumulative import Sample
from mismeasure.models.families.cumulative_kernel import Adjoint, Rows
from mismeasure.models.mixed.integrals import Mode, Quadrature, find_mode, laplace
from mismeasure.models.mixed.sparse import Pattern

# Keeps cuts from crossing by more than about 1e-5, where the data would have them cross.
CROSSING_PENALTY = 1e4


class Likelihood:
    """An objective for `maximise`. Each search for the mode starts from the last one found."""

    def __init__(self, sample: Sample, nodes: int = 1, is_adaptive: bool = True) -> None:
        self.sample, self.nodes, self.is_adaptive = sample, nodes, is_adaptive
        triangles = [np.tri(grouping.width) for grouping in sample.groupings]
        self.entries = np.nonzero(block_diag(np.empty((0, 0)), *triangles))
        fixed = sample.columns.spans[-1].stop
        self.random = slice(fixed, fixed + len(self.entries[0]))
        self.rates = slice(self.random.stop, None)
        self._log_only = np.zeros((3, len(sample.weights)))  # seeds for ℓ alone
        self._log_only[0] = 1
        self._classify_rows()
        if sample.groupings:
            self.pattern = Pattern(sample.groupings)
            self._u = np.zeros(self.pattern.size)

    def _classify_rows(self) -> None:
        sample, size, pairs = self.sample, self.sample.categories, self.sample.kinds
        present = np.bincount(pairs) > 0
        self._kind = (present.cumsum() - 1)[pairs]
        truth, recorded = np.divmod(np.flatnonzero(present), size)
        allowed = (truth[:, None] == 0) | (truth[:, None] == np.arange(1, size + 1))
        self._mix = sample.recording.known.T[recorded] * allowed
        self._mix_basis = sample.recording.basis.swapaxes(0, 1)[recorded] * allowed[..., None]
        possible = (self._mix != 0) | self._mix_basis.any(axis=2)
        first, end = possible.argmax(axis=1), size - possible[:, ::-1].argmax(axis=1)
        self._window = np.column_stack([np.maximum(first - 1, 0), np.minimum(end, size - 1)])

    def loadings(self, theta: Floats) -> Floats:
        """Λ for one row: (effects, effects)."""
        matrix = np.zeros((len(self.sample.columns.random),) * 2)
        matrix[self.entries] = theta[self.random]
        return matrix

    def rows(self, theta: Floats) -> tuple[Rows, Floats]:
        """The rows, and η without the random effects."""
        sample = self.sample
        cuts, eta, precision = sample.columns.predictors(theta)
        mix = self._mix + self._mix_basis @ theta[self.rates]
        return Rows(
            sample.link, sample.weights, self._kind, self._window, mix, cuts, precision
        ), eta

    @np.errstate(all="ignore")
    def __call__(self, theta: Floats, held: Bools | None = None) -> Point | None:
        """`extra` is the mode, if there is one. `held` fixes which cuts are penalised."""
        sample, rates = self.sample, theta[self.rates]
        if len(rates) and sample.recording.matrix(rates).min() < 0:
            return None
        rows, eta = self.rows(theta)
        adjoint = rows.adjoint(len(rates) > 0)
        if sample.groupings:
            loadings = self.loadings(theta)
            m = loadings.T.dot(sample.columns.random)
            if mode := find_mode(self.pattern, rows, eta, m, self._u):
                self._u = mode.u
            if not self.is_adaptive:
                grid = Quadrature(self.pattern, sample, rows, eta, m, None, self.nodes)
                value, by_eta, by_loadings, *_ = grid.differentiated(loadings, adjoint)
                by_loadings = by_loadings[self.entries]
            elif mode:
                value, by_eta, by_loadings = self._marginal(rows, eta, loadings, m, mode, adjoint)
            else:
                return None
        else:
            p, by_eta = rows.pull(eta, self._log_only, adjoint)
            value, by_loadings, mode = float(sample.weights @ np.log(p)), np.empty(0), None
        value -= self._penalise_crossing(rows, adjoint, held)
        gradient = [sample.columns.gradient(adjoint.cuts, by_eta, adjoint.log_scale), by_loadings]
        if len(rates):
            evidence, by_rates, _ = sample.recording.evidence(rates)
            value += evidence
            gradient.append(by_rates + np.tensordot(adjoint.mix, self._mix_basis))
        return Point(value, np.concatenate(gradient), extra=mode)

    def _penalise_crossing(self, rows: Rows, adjoint: Adjoint, held: Bools | None) -> float:
        overlap = rows.cuts[:, :-1] - rows.cuts[:, 1:]
        overlap *= overlap > 0 if held is None else held
        if not overlap.any():
            return 0.0
        weights = rows.weights[:, None] if len(overlap) > 1 else rows.weights.sum()
        force = CROSSING_PENALTY * weights * overlap
        adjoint.cuts[:, :-1] -= force
        adjoint.cuts[:, 1:] += force
        return float(np.vdot(force, overlap) / 2)

    def _marginal(
        self, rows: Rows, eta: Floats, loadings: Floats, m: Floats, mode: Mode, adjoint: Adjoint
    ) -> tuple[float, Floats, Floats]:
        """The log-likelihood and its derivatives by η and Λ; the others go to `adjoint`."""
        pattern, z, at = self.pattern, self.sample.columns.random, mode.rows
        if self.nodes == 1:
            integral = laplace(mode, len(z))
        else:
            grid = Quadrature(pattern, self.sample, rows, eta, m, mode, self.nodes)
            integral = grid.differentiated(loadings, adjoint)
        # û moves by H⁻¹ d(M′g), so that all that is left to differentiate is each row's g and w.
        gm = pattern.times_rows(integral.by_curvature, m)
        on_w = np.einsum("ji,ji->i", m, gm) / -2
        by_mode = integral.by_mode + pattern.collect(m, on_w * at.w_slope)
        q = mode.factor.solve(by_mode)
        seeds = np.array([np.full(len(eta), float(self.nodes == 1)), pattern.spread(m, q), on_w])
        by_eta = rows.pull(mode.eta, seeds, adjoint)[1]
        on_u, on_q, spans = pattern.collect(z, by_eta), pattern.collect(z, at.g), pattern.spans
        by_loadings = [
            on_u[spans[j]] @ mode.u[spans[k]] + on_q[spans[j]] @ q[spans[k]] - z[j] * at.w @ gm[k]
            for j, k in zip(*self.entries, strict=True)
        ]
        return (
            integral.value + float(by_mode @ mode.step),
            by_eta + integral.by_eta,
            by_loadings + integral.by_loadings[self.entries],
        )

    @np.errstate(all="ignore")
    def integral(self, theta: Floats, mode: Mode | None, nodes: int) -> float:
        """The rows' log-likelihood with another number of nodes; without a mode, plain ones."""
        m = self.loadings(theta).T.dot(self.sample.columns.random)
        return Quadrature(self.pattern, self.sample, *self.rows(theta), m, mode, nodes).value

    def scores(self, theta: Floats, mode: Mode | None) -> tuple[Floats, Floats]:
        """Weight times each row's score given its effects: (parameters, rows); and that for η."""
        rows, eta = self.rows(theta)
        adjoint = rows.adjoint(len(theta[self.rates]) > 0, by_row=True)
        by_eta = rows.pull(mode.eta if mode else eta, self._log_only, adjoint)[1]
        by_rates = np.empty((len(theta[self.rates]), len(eta)))
        for kind, basis in enumerate(self._mix_basis if len(by_rates) else []):
            by_rates[:, self._kind == kind] = basis.T @ adjoint.mix[self._kind == kind].T
        fixed = self.sample.columns.scores(adjoint.cuts, by_eta, adjoint.log_scale)
        return np.vstack([*fixed, np.zeros((len(self.entries[0]), len(eta))), by_rates]), by_eta

    def rough_information(self, theta: Floats, mode: Mode | None) -> Floats:
        """Products of the rows' scores, less what the random effects absorb. It starts a search."""
        scores, by_eta = self.scores(theta, mode)
        weights = self.sample.weights
        information = (scores / weights) @ scores.T + 1e-3 * np.eye(len(theta))
        information[self.rates, self.rates] += self.sample.recording.evidence(theta[self.rates])[2]
        if mode is None:
            return information
        pattern, loadings = self.pattern, self.loadings(theta)
        m, g = loadings.T.dot(self.sample.columns.random), by_eta / weights
        if factor := pattern.factorise(m, by_eta * g):
            shared = np.array([pattern.collect(m, score * g) for score in scores])
            information -= shared @ np.array([factor.solve(row) for row in shared]).T
        # As in a linear model, a standard deviation σ has information 2 Σ reliability² / σ².
        reliability = 1 - mode.factor.inverse()[pattern.diagonal]
        spread = (loadings**2).sum(axis=1).clip(1e-4)
        for at, (j, k) in enumerate(zip(*self.entries, strict=True), self.random.start):
            agreement = abs(reliability[pattern.spans[j]] @ reliability[pattern.spans[k]])
            information[at, at] += 1 + (1 + (j == k)) * agreement / spread[j]
        return information
