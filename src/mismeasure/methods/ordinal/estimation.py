"""Maximum likelihood for a cumulative model, and the covariance of its estimates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import InputError
from mismeasure.inference.covariance import central_differences, score_spread, transformed
from mismeasure.inference.identifiability import NO_FINITE_MAXIMUM, Flat, generalised_inverse
from mismeasure.inference.links import link_quantile
from mismeasure.inference.optimise import (
    Convergence,
    Objective,
    Optimum,
    Point,
    maximise,
    newton_step,
)
from mismeasure.methods.ordinal.coordinates import Coordinates, term_spans
from mismeasure.methods.ordinal.integrals import Mode
from mismeasure.methods.ordinal.likelihood import Likelihood
from mismeasure.methods.ordinal.sample import Sample

NODE_LADDER = (5, 9, 15, 25, 41, 65, 101)
STABLE_LOGLIK = 2e-3
TOLERANCE = 1e-10
DIFFERENCE_STEP = 1e-6
MAX_STEPS = 500


@dataclass(frozen=True)
class Estimate:
    """The parameters as users see them. Without errors, `covariance` is NaN."""

    values: Floats
    loglik: float
    nodes: int
    convergence: Convergence
    covariance: Floats
    on_bound: Bools
    undetermined: Bools
    modes: tuple[tuple[Floats, Floats], ...]
    flat: int = 0  # directions in which the likelihood does not change
    is_structural: bool = False  # whether they are flat everywhere, not only far out
    is_stable: bool = True  # whether more nodes would leave the log-likelihood as it is


class _Nodes(NamedTuple):
    number: int
    is_stable: bool


class Problem:
    """A sample's likelihood in the coordinates of the search."""

    def __init__(self, sample: Sample, nodes: int = 1) -> None:
        self.coordinates = Coordinates(sample)
        self.likelihood = Likelihood(self.coordinates.sample, nodes)
        size = self.likelihood.random.stop + len(sample.recording.names)
        self.lower, self.upper = np.full(size, -np.inf), np.full(size, np.inf)
        self.lower[self.likelihood.rates] = 0
        self.upper[self.likelihood.rates] = sample.recording.ceiling
        rows, columns = self.likelihood.entries
        self._diagonal = self.likelihood.random.start + np.flatnonzero(rows == columns)

    def start(self, values: Floats | None) -> Floats:
        """No standard deviation starts near 0, which is always a stationary point."""
        sample = self.likelihood.sample
        # From separation or from cuts that meet, another model could not get away.
        if values is not None and _is_ordinary(sample, self.coordinates.inner(values)):
            theta = self.coordinates.inner(values)
            theta[self._diagonal] = theta[self._diagonal].clip(0.1)
            return theta
        counts = np.bincount(sample.recorded, sample.weights, sample.categories)
        counts += counts.sum() * 1e-3 * (counts == 0)
        theta = np.zeros(len(self.lower))
        theta[: len(counts) - 1] = link_quantile(sample.link, counts.cumsum()[:-1] / counts.sum())
        theta[: len(counts) - 1] += np.average(sample.columns.offset, weights=sample.weights)
        # The covariates begin by cancelling as much of the offset as they can.
        offset = sample.columns.offset * sample.weights / sample.weights.sum()
        theta[sample.columns.spans[1]] = -offset.dot(sample.columns.location)
        theta[self._diagonal] = 0.5
        theta[self.likelihood.rates] = sample.recording.start
        return theta

    def climb(self, start: Floats, tolerance: float = TOLERANCE) -> Optimum:
        """Scoring steps while the top is far, and then BFGS."""
        likelihood, gains = self.likelihood, [np.inf]

        def objective(theta: Floats) -> Point | None:
            point = likelihood(theta)
            if point is None or not np.isfinite(point.value) or gains[-1] < 3 or len(gains) > 4:
                return point
            information = likelihood.rough_information(theta, point.extra)
            gains.append(float(point.gradient @ newton_step(information, point.gradient)))
            return replace(point, information=information)

        try:
            return self._maximise(objective, start, None, tolerance)
        except FloatingPointError as error:
            raise InputError(
                "Some rows are impossible under the model at its starting values; check the "
                "offset, which should be on the scale of the link."
            ) from error

    def climb_with_enough_nodes(self, start: Floats) -> tuple[Optimum, bool]:
        """Add nodes until more would not change the log-likelihood; and whether that came."""
        optimum = self.climb(start, 1e-2)
        while (enough := self._enough_nodes(optimum)).number > self.likelihood.nodes:
            self.likelihood.nodes = enough.number
            assert isinstance(optimum.information, np.ndarray)
            later = self._maximise(self.likelihood, optimum.theta, optimum.information, TOLERANCE)
            optimum = replace(later, convergence=_joined(optimum.convergence, later.convergence))
        return optimum, enough.is_stable

    def _enough_nodes(self, optimum: Optimum) -> _Nodes:
        ladder = [nodes for nodes in NODE_LADDER if nodes >= self.likelihood.nodes]
        values = (self.likelihood.integral(optimum.theta, optimum.point.extra, n) for n in ladder)
        for nodes, (value, finer) in zip(ladder, pairwise(values), strict=False):
            if abs(finer - value) < STABLE_LOGLIK + 1e-6 * abs(value):
                return _Nodes(nodes, True)
        return _Nodes(ladder[-1], False)

    def _maximise(
        self, objective: Objective, start: Floats, information: Floats | None, tolerance: float
    ) -> Optimum:
        return maximise(
            objective,
            start,
            lower=self.lower,
            upper=self.upper,
            information=information,
            tolerance=tolerance,
            max_iterations=MAX_STEPS,
            max_step=lambda theta: 2 + np.abs(theta),
        )

    def snapped(self, optimum: Optimum) -> Floats:
        """The optimum, with 0 for each entry of Λ that the search was taking there."""
        assert isinstance(optimum.information, np.ndarray)
        is_zero = np.abs(optimum.theta) < 1e-2
        is_zero &= optimum.theta**2 * optimum.information.diagonal() < 1e-6
        theta, random = optimum.theta.copy(), self.likelihood.random
        theta[random][is_zero[random]] = 0
        return theta

    def modes(self, theta: Floats, mode: Mode) -> Iterator[tuple[Floats, Floats]]:
        """For each random term, the modes and their variances: (clusters, effects) each."""
        likelihood, coordinates, inverse = self.likelihood, self.coordinates, mode.factor.inverse()
        pattern, groupings = likelihood.pattern, likelihood.sample.groupings
        for at, (effects, _) in enumerate(term_spans(coordinates.widths)):
            loadings = coordinates.to_effects[at] @ likelihood.loadings(theta)[effects, effects]
            u = np.array([mode.u[span] for span in pattern.spans[effects]])
            blocks = inverse[pattern.slots[effects, effects][:, :, groupings[at].first_rows]]
            yield u.T @ loadings.T, np.einsum("jk,klc,jl->cj", loadings, blocks, loadings)

    def information(self, theta: Floats, free: Bools, central: bool = False) -> Floats:
        """Minus the Hessian, by differences of the exact gradient."""
        held = self.likelihood.sample.columns.meeting(theta)

        def gradient(part: Floats) -> Floats:
            moved = theta.copy()
            moved[free] = part
            point = self.likelihood(moved, held)
            return np.full(len(part), np.nan) if point is None else point.gradient[free]

        if central:
            hessian = central_differences(gradient, theta[free])
        else:
            base, moves = gradient(theta[free]), DIFFERENCE_STEP * np.eye(free.sum())
            hessian = np.array([gradient(theta[free] + m) - base for m in moves]) / DIFFERENCE_STEP
        information = np.zeros((len(theta),) * 2)
        information[np.ix_(free, free)] = -(hessian + hessian.T) / 2
        return np.nan_to_num(information)

    def covariance(self, optimum: Optimum) -> tuple[Floats, Flat, bool]:
        """The inner covariance; the flat directions; and whether they are flat everywhere."""
        theta, free, sample = optimum.theta, optimum.free, self.likelihood.sample
        # A step in a rare dummy moves its few rows far; flatness is judged by those rows.
        units = np.ones(len(theta))
        units[sample.columns.spans[1]] = np.abs(sample.columns.location).max(axis=0) / 30
        units = units.clip(1)
        information = self.information(theta, free) / units / units[:, None]
        structural = self._flat_everywhere(optimum)
        flat = Flat.at(information, free)
        if flat.count or structural.count:
            information = self.information(theta, free, central=True) / units / units[:, None]
            flat = Flat(np.linalg.qr(Flat.at(information, free).directions / units[:, None])[0])
        if is_structural := 0 < structural.count >= flat.count:
            flat, free = structural, free | structural.undetermined()
        hidden = flat.count - int(np.count_nonzero(free != optimum.free))
        covariance = generalised_inverse(information, max(hidden, 0), optimum.free)
        covariance = covariance / units / units[:, None]
        if sample.clusters is not None:
            spread = score_spread(self.likelihood.scores(theta, None)[0].T, sample.clusters)
            rates = self.likelihood.rates
            spread[rates, rates] += sample.recording.evidence(theta[rates])[2]
            bread = np.nan_to_num(covariance)
            covariance = bread @ spread @ bread + 0 * covariance
        return covariance, flat, is_structural

    def _flat_everywhere(self, optimum: Optimum) -> Flat:
        """Beyond aliased columns, this takes scale effects, or errors that are not pinned down."""
        likelihood, sample = self.likelihood, self.likelihood.sample
        matrix = sample.recording.matrix(optimum.theta[likelihood.rates])
        is_invertible = np.linalg.svd(matrix, compute_uv=False)[-1] > 1e-6
        if is_invertible and not (sample.recording.is_unvalidated or sample.columns.scale.size):
            return Flat(np.empty((len(optimum.theta), 0)))
        theta = self.start(None)
        effects = slice(sample.categories - 1, likelihood.random.start)
        theta[effects] += 0.02 * np.cos(np.arange(effects.start, effects.stop))
        theta[sample.columns.spans[1]] += 0.5 / np.sqrt(1 + sample.columns.location.shape[1])
        theta[likelihood.rates] = np.maximum(theta[likelihood.rates], 1e-3)
        point = likelihood(theta)
        scores = likelihood.scores(theta, point.extra if point else None)[0]
        products = (scores / sample.weights) @ scores.T
        rates = likelihood.rates
        products[rates, rates] += sample.recording.evidence(theta[rates])[2]
        products[likelihood.random, likelihood.random] = np.eye(len(likelihood.entries[0]))
        return Flat.everywhere([products])


def estimate(
    sample: Sample, nodes: int | None, start: Floats | None = None, errors: bool = True
) -> Estimate:
    """`nodes=None` chooses them. `start` is on the scale of `Estimate.values`."""
    problem, is_stable = Problem(sample, nodes or 1), True
    if nodes is None:
        optimum, is_stable = problem.climb_with_enough_nodes(problem.start(start))
    else:
        optimum = problem.climb(problem.start(start))
    coordinates, size = problem.coordinates, len(optimum.theta)
    theta, mode = problem.snapped(optimum), optimum.point.extra
    values = coordinates.outer(theta)
    on_bound = ~optimum.free | coordinates.degenerate(values)
    result = Estimate(
        values,
        optimum.point.value,
        problem.likelihood.nodes,
        optimum.convergence,
        np.full((size, size), np.nan),
        on_bound,
        np.zeros(size, bool),
        tuple(problem.modes(theta, mode)) if mode else (),
        is_stable=is_stable,
    )
    if not errors:
        return result
    inner, flat, is_structural = problem.covariance(optimum)
    jacobian = coordinates.outer_jacobian(optimum.theta)
    covariance = transformed(inner, jacobian)
    covariance[on_bound] = covariance[:, on_bound] = np.nan
    status = NO_FINITE_MAXIMUM if flat.count and not is_structural else result.convergence.status
    return replace(
        result,
        convergence=replace(result.convergence, status=status),
        covariance=covariance,
        undetermined=flat.undetermined(jacobian) & (is_structural | ~on_bound),
        flat=flat.count,
        is_structural=is_structural,
    )


def _is_ordinary(sample: Sample, theta: Floats) -> bool:
    cuts, eta, _ = sample.columns.predictors(theta)
    reach = np.abs(eta - sample.columns.offset).max() + np.ptp(cuts)
    return bool(reach < 20 and (np.diff(cuts) > 0).all())


def _joined(first: Convergence, second: Convergence) -> Convergence:
    return replace(
        second,
        iterations=first.iterations + second.iterations,
        evaluations=first.evaluations + second.evaluations,
    )
