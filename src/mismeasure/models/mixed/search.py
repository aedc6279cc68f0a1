"""Maximum likelihood for a cumulative model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.errors import InputError
from mismeasure.inference.algebra import transformed
from mismeasure.inference.estimates import Parameter
from mismeasure.inference.identifiability import NO_FINITE_MAXIMUM, without
from mismeasure.inference.links import CAUCHIT, link_quantile
from mismeasure.inference.optimise import (
    Convergence,
    Objective,
    Optimum,
    Point,
    maximise,
    newton_step,
)
from mismeasure.inference.variance import Solution
from mismeasure.models.families.cumulative import CumulativeRows
from mismeasure.models.mixed.coordinates import Coordinates, term_spans
from mismeasure.models.mixed.curvature import inverse_information
from mismeasure.models.mixed.integrals import Mode
from mismeasure.models.mixed.likelihood import CumulativeLikelihood
from mismeasure.models.solve import Curvature

NODE_LADDER = (5, 9, 15, 25, 41, 65, 101)
STABLE_LOGLIK = 2e-3
TOLERANCE = 1e-10
MAX_STEPS = 500
SCORING_STEPS = 4


@dataclass(frozen=True)
class CumulativeOptimum:
    """The parameters as users see them. Without errors, `covariance` is NaN."""

    values: Floats
    loglik: float
    nodes: int
    convergence: Convergence
    curvature: Curvature
    on_bound: Bools
    undetermined: Bools
    modes: tuple[tuple[Floats, Floats], ...]
    flat: int = 0  # directions in which the likelihood does not change
    is_structural: bool = False  # whether they are flat everywhere, not only far out
    is_stable: bool = True  # whether more nodes would leave the log-likelihood as it is
    is_adaptive: bool = True  # whether the nodes follow each cluster's mode

    @cached_property
    def covariance(self) -> Floats:
        covariance = transformed(self.curvature.inverse, self.curvature.jacobian)
        return without(self.on_bound, self.values, covariance)[1]

    def solution(self, parameters: Iterable[Parameter], places: Ints, **more: Any) -> Solution:
        """`places` are those of the frame's rows among the merged ones."""
        solution = replace(self.curvature, places=places).solution(
            parameters,
            values=self.values,
            undetermined=self.undetermined,
            loglik=self.loglik,
            convergence=self.convergence,
            **more,
        )
        return replace(solution, model_covariance=self.covariance)


class _Nodes(NamedTuple):
    number: int
    is_stable: bool


class CumulativeSearch:
    """The rows' likelihood in the coordinates of the search."""

    def __init__(self, rows: CumulativeRows, nodes: int = 1, is_adaptive: bool = True) -> None:
        self.coordinates = Coordinates(rows)
        self.likelihood = CumulativeLikelihood(self.coordinates.rows, nodes, is_adaptive)
        size = self.likelihood.random.stop + len(rows.error_model.names)
        self.lower, self.upper = np.full(size, -np.inf), np.full(size, np.inf)
        self.lower[self.likelihood.rates] = 0
        self.upper[self.likelihood.rates] = rows.error_model.ceiling
        first, second = self.likelihood.entries
        self._diagonal = self.likelihood.random.start + np.flatnonzero(first == second)

    def start(self, values: Floats | None = None) -> Floats:
        """No standard deviation starts near 0, which is always a stationary point."""
        rows = self.likelihood.rows
        if values is not None and _is_ordinary(rows, theta := self.coordinates.inner(values)):
            theta[self._diagonal] = theta[self._diagonal].clip(0.1)
            return theta
        counts = np.bincount(rows.label, rows.weights, rows.categories)
        counts += counts.sum() * 1e-3 * (counts == 0)
        theta = np.zeros(len(self.lower))
        theta[: len(counts) - 1] = link_quantile(rows.link, counts.cumsum()[:-1] / counts.sum())
        theta[: len(counts) - 1] += np.average(rows.designs.offset, weights=rows.weights)
        # The covariates begin by cancelling as much of the offset as they can.
        offset = rows.designs.offset * rows.weights / rows.weights.sum()
        theta[rows.designs.spans[1]] = -offset.dot(rows.designs.location)
        theta[self._diagonal] = 0.5
        theta[self.likelihood.rates] = rows.error_model.start
        return theta

    def solve(self, start: Floats, tolerance: float = TOLERANCE) -> Optimum:
        """Scoring steps while the top is far, and then BFGS."""
        likelihood, steps_left = self.likelihood, SCORING_STEPS

        def objective(theta: Floats) -> Point | None:
            nonlocal steps_left
            point = likelihood(theta)
            if point is None or not np.isfinite(point.value) or not steps_left:
                return point
            information = likelihood.rough_information(theta, point.extra)
            is_near = point.gradient @ newton_step(information, point.gradient) < 3
            steps_left = 0 if is_near else steps_left - 1
            return replace(point, information=information)

        try:
            return self._maximise(objective, start, None, tolerance)
        except FloatingPointError as error:
            raise InputError(
                "Some rows are impossible under the model at its starting values; check the "
                "offset, which should be on the scale of the link."
            ) from error

    def solve_with_enough_nodes(self, start: Floats) -> tuple[Optimum, bool]:
        """Add nodes until more would not change the log-likelihood; and whether that came."""
        likelihood, optimum = self.likelihood, self.solve(start, 1e-2)
        while (enough := self._enough_nodes(optimum)).number > likelihood.nodes:
            assert isinstance(optimum.information, np.ndarray)
            fewer, likelihood.nodes = likelihood.nodes, enough.number
            try:
                later = self._maximise(likelihood, optimum.theta, optimum.information, TOLERANCE)
            except FloatingPointError:  # the search had ended where a cluster's mode vanishes
                likelihood.nodes, stalled = fewer, replace(optimum.convergence, status="stalled")
                return replace(optimum, convergence=stalled), False
            optimum = replace(later, convergence=_joined(optimum.convergence, later.convergence))
        return optimum, enough.is_stable

    def _enough_nodes(self, optimum: Optimum) -> _Nodes:
        ladder = [nodes for nodes in NODE_LADDER if nodes >= self.likelihood.nodes]
        values = (self.likelihood.integral(optimum.theta, optimum.point.extra, n) for n in ladder)
        for nodes, (value, finer) in zip(ladder, pairwise(values), strict=False):
            if _agree(value, finer):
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
        pattern, groupings = likelihood.pattern, likelihood.rows.groupings
        for at, (effects, _) in enumerate(term_spans(coordinates.widths)):
            loadings = coordinates.to_effects[at] @ likelihood.loadings(theta)[effects, effects]
            u = np.array([mode.u[span] for span in pattern.spans[effects]])
            blocks = inverse[pattern.slots[effects, effects][:, :, groupings[at].first_rows]]
            yield u.T @ loadings.T, np.einsum("jk,klc,jl->cj", loadings, blocks, loadings)


def solve_cumulative(
    rows: CumulativeRows, nodes: int | None, start: Floats | None = None, errors: bool = True
) -> CumulativeOptimum:
    """`nodes=None` chooses them. `start` is on the scale of `CumulativeOptimum.values`."""
    search, is_stable = CumulativeSearch(rows, nodes or 1), True
    if nodes is None:
        optimum, is_stable = search.solve_with_enough_nodes(search.start(start))
    else:
        optimum = search.solve(search.start(start))
    is_stuck = optimum.convergence.status == "stalled" and nodes in (None, NODE_LADDER[-1])
    if is_stuck and (plain := _on_plain_grid(rows)):
        (search, optimum), is_stable = plain, True
    coordinates, likelihood, size = search.coordinates, search.likelihood, len(optimum.theta)
    theta, mode = search.snapped(optimum), optimum.point.extra
    values = coordinates.outer(theta)
    on_bound = ~optimum.free | coordinates.degenerate(values)
    unknown, outside = np.full((size, size), np.nan), likelihood.outside_information(theta)
    curvature = Curvature(np.eye(size), unknown, likelihood, optimum.theta, outside)
    result = CumulativeOptimum(
        values,
        optimum.point.value,
        likelihood.nodes,
        optimum.convergence,
        curvature,
        on_bound,
        np.zeros(size, bool),
        tuple(search.modes(theta, mode)) if mode else (),
        is_stable=is_stable,
        is_adaptive=likelihood.is_adaptive,
    )
    # Where no grid could be placed, the curvature is unknown, which is not the same as flat.
    if not errors or (nodes is None and result.nodes == 1):
        return result
    inverse, flat, is_structural = inverse_information(likelihood, optimum, search.start())
    jacobian = coordinates.outer_jacobian(optimum.theta)
    status = NO_FINITE_MAXIMUM if flat.count and not is_structural else result.convergence.status
    return replace(
        result,
        convergence=replace(result.convergence, status=status),
        curvature=replace(curvature, jacobian=jacobian, inverse=inverse),
        undetermined=flat.undetermined(jacobian) & (is_structural | ~on_bound),
        flat=flat.count,
        is_structural=is_structural,
    )


def _on_plain_grid(rows: CumulativeRows) -> tuple[CumulativeSearch, Optimum] | None:
    """A search whose nodes stay put, if they are close enough together.

    With cauchit or misclassification a small cluster can have two modes or a flat one, and nodes
    that follow the mode then give the likelihood false peaks.
    """
    if len(rows.designs.random) != 1 or (rows.link != CAUCHIT and rows.error_model.is_exact):
        return None
    search = CumulativeSearch(rows, NODE_LADDER[-1], is_adaptive=False)
    optimum = search.solve(search.start())
    values = (search.likelihood.integral(optimum.theta, None, n) for n in (NODE_LADDER[-1], 151))
    is_sound = optimum.convergence.converged and optimum.point.extra and _agree(*values)
    return (search, optimum) if is_sound else None


def _agree(loglik: float, finer: float) -> bool:
    return abs(finer - loglik) < STABLE_LOGLIK + 1e-6 * abs(loglik)


def _is_ordinary(rows: CumulativeRows, theta: Floats) -> bool:
    """From separation, or from cuts that meet, a search could not get away."""
    cuts, eta, _ = rows.designs.predictors(theta)
    reach = np.abs(eta - rows.designs.offset).max() + np.ptp(cuts)
    return bool(reach < 20 and (np.diff(cuts) > 0).all())


def _joined(first: Convergence, second: Convergence) -> Convergence:
    return replace(
        second,
        iterations=first.iterations + second.iterations,
        evaluations=first.evaluations + second.evaluations,
    )
