"""The log-likelihood and its exact gradient: single-level, by Laplace's method or by quadrature.

The parameters are the fixed ones, the lower triangles of Λ, and the error rates.
"""

import numpy as np
from scipy.linalg import block_diag

from mismeasure.data.arrays import Bools, Floats
from mismeasure.inference.optimise import Point
from mismeasure.models.families.cumulative import CumulativeRows
from mismeasure.models.families.cumulative_kernel import Adjoint, KernelRows
from mismeasure.models.mixed.integrals import Mode, Quadrature, find_mode, laplace
from mismeasure.models.mixed.sparse import Pattern

# Keeps cuts from crossing by more than about 1e-5, where the data would have them cross.
CROSSING_PENALTY = 1e4


class CumulativeLikelihood:
    """An objective for `maximise`. Each search for the mode starts from the last one found."""

    def __init__(self, rows: CumulativeRows, nodes: int = 1, is_adaptive: bool = True) -> None:
        self.rows, self.nodes, self.is_adaptive = rows, nodes, is_adaptive
        triangles = [np.tri(grouping.width) for grouping in rows.groupings]
        self.entries = np.nonzero(block_diag(np.empty((0, 0)), *triangles))
        fixed = rows.designs.spans[-1].stop
        self.random = slice(fixed, fixed + len(self.entries[0]))
        self.rates = slice(self.random.stop, None)
        self._log_only = np.zeros((3, len(rows.weights)))  # seeds for ℓ alone
        self._log_only[0] = 1
        self._classify_rows()
        if rows.groupings:
            self.pattern = Pattern(rows.groupings)
            self.repeats = self.pattern.repeats(rows.repeats)
            self._u = np.zeros(self.pattern.size)

    def _classify_rows(self) -> None:
        rows, size, pairs = self.rows, self.rows.categories, self.rows.kinds
        present = np.bincount(pairs) > 0
        self._kind = (present.cumsum() - 1)[pairs]
        truth, label = np.divmod(np.flatnonzero(present), size)
        allowed = (truth[:, None] == 0) | (truth[:, None] == np.arange(1, size + 1))
        self._mix = rows.error_model.known.T[label] * allowed
        self._mix_basis = rows.error_model.basis.swapaxes(0, 1)[label] * allowed[..., None]
        possible = (self._mix != 0) | self._mix_basis.any(axis=2)
        first, end = possible.argmax(axis=1), size - possible[:, ::-1].argmax(axis=1)
        self._window = np.column_stack([np.maximum(first - 1, 0), np.minimum(end, size - 1)])

    def loadings(self, theta: Floats) -> Floats:
        """Λ for one row: (effects, effects)."""
        matrix = np.zeros((len(self.rows.designs.random),) * 2)
        matrix[self.entries] = theta[self.random]
        return matrix

    def kernel_rows(
        self, theta: Floats, weights: Floats | None = None
    ) -> tuple[KernelRows, Floats]:
        """The rows, and η without the random effects."""
        rows = self.rows
        cuts, eta, precision = rows.designs.predictors(theta)
        mix = self._mix + self._mix_basis @ theta[self.rates]
        weights = rows.weights if weights is None else weights
        in_cluster = weights if rows.repeats is None else weights / rows.repeats
        kernel = KernelRows(rows.link, in_cluster, self._kind, self._window, mix, cuts, precision)
        return kernel, eta

    @np.errstate(all="ignore")
    def __call__(
        self, theta: Floats, weights: Floats | None = None, held: Bools | None = None
    ) -> Point | None:
        """`extra` is the mode, if there is one. `held` fixes which cuts are penalised."""
        rows, rates = self.rows, theta[self.rates]
        if len(rates) and rows.error_model.matrix(rates).min() < 0:
            return None
        weights = rows.weights if weights is None else weights
        kernel, eta = self.kernel_rows(theta, weights)
        adjoint = kernel.adjoint(len(rates) > 0)
        if rows.groupings:
            loadings = self.loadings(theta)
            m = loadings.T.dot(rows.designs.random)
            if mode := find_mode(self.pattern, kernel, eta, m, self._u):
                self._u = mode.u
            if not self.is_adaptive:
                grid = Quadrature(self.pattern, rows, kernel, eta, m, None, self.nodes)
                value, by_eta, by_loadings, *_ = grid.differentiated(loadings, adjoint)
                by_loadings = by_loadings[self.entries]
            elif mode:
                value, by_eta, by_loadings = self._marginal(kernel, eta, loadings, m, mode, adjoint)
            else:
                return None
        else:
            p, by_eta = kernel.pull(eta, self._log_only, adjoint)
            value, by_loadings, mode = float(weights @ np.log(p)), np.empty(0), None
        value -= _penalise_crossing(kernel.cuts, weights, adjoint, held)
        gradient = [rows.designs.gradient(adjoint.cuts, by_eta, adjoint.log_scale), by_loadings]
        if len(rates):
            evidence = rows.error_model.evidence(rates)
            value += evidence.value
            gradient.append(evidence.gradient + np.tensordot(adjoint.mix, self._mix_basis))
        return Point(value, np.concatenate(gradient), extra=mode)

    def _marginal(
        self,
        kernel: KernelRows,
        eta: Floats,
        loadings: Floats,
        m: Floats,
        mode: Mode,
        adjoint: Adjoint,
    ) -> tuple[float, Floats, Floats]:
        """The log-likelihood and its derivatives by η and Λ; the others go to `adjoint`."""
        pattern, z, at = self.pattern, self.rows.designs.random, mode.rows
        if self.nodes == 1:
            integral = laplace(mode, kernel.weights * self.repeats.rows, self.repeats, len(z))
        else:
            grid = Quadrature(pattern, self.rows, kernel, eta, m, mode, self.nodes)
            integral = grid.differentiated(loadings, adjoint)
        # û moves by H⁻¹ d(M′g), so that all that is left to differentiate is each row's g and w.
        gm = pattern.times_rows(integral.by_curvature, m)
        on_w = np.einsum("ji,ji->i", m, gm) / -2
        by_mode = integral.by_mode + pattern.collect(m, on_w * at.w_slope)
        q = mode.factor.solve(by_mode)
        on_log = np.full(len(eta), self.repeats.rows if self.nodes == 1 else 0.0)
        seeds = np.array([on_log, pattern.spread(m, q), on_w])
        by_eta = kernel.pull(mode.eta, seeds, adjoint)[1]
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
        m = self.loadings(theta).T.dot(self.rows.designs.random)
        return Quadrature(self.pattern, self.rows, *self.kernel_rows(theta), m, mode, nodes).value

    def scores(self, theta: Floats, mode: Mode | None) -> tuple[Floats, Floats]:
        """Weight times each row's score given its effects: (parameters, rows); and that for η."""
        kernel, eta = self.kernel_rows(theta)
        adjoint = kernel.adjoint(len(theta[self.rates]) > 0, by_row=True)
        by_eta = kernel.pull(mode.eta if mode else eta, self._log_only, adjoint)[1]
        by_rates = np.empty((len(theta[self.rates]), len(eta)))
        for kind, basis in enumerate(self._mix_basis if len(by_rates) else []):
            by_rates[:, self._kind == kind] = basis.T @ adjoint.mix[self._kind == kind].T
        fixed = self.rows.designs.scores(adjoint.cuts, by_eta, adjoint.log_scale)
        return np.vstack([*fixed, np.zeros((len(self.entries[0]), len(eta))), by_rates]), by_eta

    def by_row(self, theta: Floats) -> tuple[Floats, Floats]:
        """With any random effects at 0."""
        kernel, eta = self.kernel_rows(theta)
        return kernel.at(eta).log_p, self.scores(theta, None)[0] / kernel.weights

    def outside_information(self, theta: Floats) -> Floats:
        """What validation studies add."""
        information, rates = np.zeros((len(theta), len(theta))), self.rates
        evidence = self.rows.error_model.evidence(theta[rates])
        information[rates, rates] = np.asarray(evidence.information)
        return information

    def rough_information(self, theta: Floats, mode: Mode | None) -> Floats:
        """Products of the rows' scores, less what the random effects absorb. It starts a search."""
        scores, by_eta = self.scores(theta, mode)
        weights = self.rows.weights
        if self.rows.repeats is not None:
            scores *= np.sqrt(self.rows.repeats)
            weights = weights / self.rows.repeats
        information = (scores / weights) @ scores.T + 1e-3 * np.eye(len(theta))
        information += self.outside_information(theta)
        if mode is None:
            return information
        pattern, loadings = self.pattern, self.loadings(theta)
        m, g = loadings.T.dot(self.rows.designs.random), by_eta / weights
        if factor := pattern.factorise(m, by_eta * g):
            shared = np.array([pattern.collect(m, score * g) for score in scores])
            information -= shared @ np.array([factor.solve(row) for row in shared]).T
        # As in a linear model, a standard deviation σ has information 2 Σ reliability² / σ².
        reliability = (1 - mode.factor.inverse()[pattern.diagonal]) * np.sqrt(self.repeats.effects)
        spread = (loadings**2).sum(axis=1).clip(1e-4)
        for at, (j, k) in enumerate(zip(*self.entries, strict=True), self.random.start):
            agreement = abs(reliability[pattern.spans[j]] @ reliability[pattern.spans[k]])
            information[at, at] += 1 + (1 + (j == k)) * agreement / spread[j]
        return information


def _penalise_crossing(
    cuts: Floats, weights: Floats, adjoint: Adjoint, held: Bools | None
) -> float:
    overlap = cuts[:, :-1] - cuts[:, 1:]
    overlap *= overlap > 0 if held is None else held
    if not overlap.any():
        return 0.0
    force = CROSSING_PENALTY * overlap * (weights[:, None] if len(cuts) > 1 else weights.sum())
    adjoint.cuts[:, :-1] -= force
    adjoint.cuts[:, 1:] += force
    return float(np.vdot(force, overlap) / 2)
