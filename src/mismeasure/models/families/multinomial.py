"""The likelihood of the ordered stereotype model, and its maximum.

log(p_k/p_1) = α_k + φ_k x′β. The search runs over α, the steps d between neighbouring scores, and
β. Steps are bounded at 0, so that a tie is reached exactly. Only the product of φ and β matters,
so a penalty can hold Σd at 1 without moving the maximum.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import block_diag

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import indicators, merged_rows
from mismeasure.data.formula.design import Design
from mismeasure.data.frame import ModelFrame
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.basis import Basis
from mismeasure.inference.estimates import Parameter, Role
from mismeasure.inference.identifiability import (
    NO_FINITE_MAXIMUM,
    Runaway,
    without,
)
from mismeasure.inference.optimise import Optimum, Point, maximise
from mismeasure.inference.variance import Solution
from mismeasure.models.family import coefficients
from mismeasure.models.solve import Curvature, flat_at, inverse_at


@dataclass(frozen=True)
class StereotypeEquation:
    x: Floats
    categories: Ints
    size: int

    @cached_property
    def observed(self) -> Floats:
        """(K, rows)."""
        return indicators(self.categories, self.size)

    @cached_property
    def expand(self) -> Floats:
        """From the parameters of the search to all of α and φ, and β."""
        steps = np.tri(self.size, self.size - 1, -1)
        return np.asarray(block_diag(np.eye(self.size)[:, 1:], steps, np.eye(self.x.shape[1])))

    def __call__(self, theta: Floats, weights: Floats) -> Point:
        alpha, phi, beta = np.split(self.expand @ theta, [self.size, 2 * self.size])
        x, s = self.x, self.x.dot(beta)
        logs = log_probabilities(alpha, phi, s)
        p = np.exp(logs)
        counts, expected = self.observed * weights, p * weights
        residuals, scaled = counts - expected, expected * s
        by_score = expected * (phi[:, None] - phi @ p)

        def spread(weighted: Floats) -> Floats:
            return np.asarray(np.diag(weighted.sum(axis=1)) - weighted @ p.T)

        mixed, on_alpha, on_phi = spread(scaled), by_score @ x, (by_score * s - residuals) @ x
        information = np.block(
            [
                [spread(expected), mixed, on_alpha],
                [mixed, spread(scaled * s), on_phi],
                [on_alpha.T, on_phi.T, (x.T * (phi @ by_score)) @ x],
            ]
        )
        gradient = np.r_[residuals.sum(axis=1), residuals @ s, phi @ residuals @ x]
        last, stiffness, excess = 2 * self.size - 1, weights.sum() / 10, phi[-1] - 1
        gradient[last] -= stiffness * excess
        information[last, last] += stiffness
        value = np.vdot(counts, logs) - stiffness * excess**2 / 2
        information = self.expand.T @ information @ self.expand
        return Point(float(value), gradient @ self.expand, information)

    def by_row(self, theta: Floats) -> tuple[Floats, Floats]:
        alpha, phi, beta = np.split(self.expand @ theta, [self.size, 2 * self.size])
        s = self.x.dot(beta)
        logs = log_probabilities(alpha, phi, s)
        residuals = self.observed - np.exp(logs)
        scores = np.vstack([residuals, residuals * s, (phi @ residuals) * self.x.T])
        return (self.observed * logs).sum(axis=0), self.expand.T @ scores


@dataclass(frozen=True)
class Stereotype:
    """Its parameters are α_2 to α_K, φ_2 to φ_K−1, and β."""

    levels: tuple[str, ...]
    design: Design

    @property
    def parameters(self) -> list[Parameter]:
        inner = self.levels[1:-1]
        return [
            *(Parameter(f"Intercept[{level}]", Role.THRESHOLD) for level in self.levels[1:]),
            *(Parameter(f"score[{level}]", Role.SCORE, bounds=(0, 1)) for level in inner),
            *coefficients(self.design),
        ]

    def equation(self, frame: ModelFrame, outcome: Ints) -> StereotypeEquation:
        return StereotypeEquation(frame.matrices["location"], outcome, len(self.levels))

    def mean(self, values: Floats, frame: ModelFrame) -> Floats:
        cuts, x = len(self.levels) - 1, frame.matrices["location"]
        alpha, phi, beta, _ = np.split(values, np.cumsum([cuts, cuts - 1, x.shape[1]]))
        return np.exp(log_probabilities(np.r_[0, alpha], np.r_[0, phi, 1], x @ beta)).T


def log_probabilities(alpha: Floats, phi: Floats, s: Floats) -> Floats:
    """(K, rows), where s = x′β."""
    eta = alpha[:, None] + phi[:, None] * s
    eta -= eta.max(axis=0)
    return np.asarray(eta - np.log(np.exp(eta).sum(axis=0)))


def solve_stereotype(
    family: Stereotype, frame: ModelFrame, outcome: Ints
) -> tuple[Solution, Bools]:
    """The solution, and for each pair of neighbouring categories whether their scores are tied."""
    whole, cuts = family.equation(frame, outcome), len(family.levels) - 1
    rows, weights, places = merged_rows([outcome, *whole.x.T], frame.weights)
    x, has_covariates = whole.x[rows], bool(whole.x.size)
    basis = Basis.whitening(x, weights / weights.sum())
    equation = replace(whole, x=basis.whitened(x), categories=outcome[rows])
    # The likelihood is not concave, so each of a few places is tried for the largest step.
    largest = sorted({0, cuts // 2, cuts - 1}) if cuts > 1 and has_covariates else []
    starts = [np.full(cuts, 1 / cuts), *(0.1 / cuts + 0.9 * np.eye(cuts)[largest])]
    searches = (_search(equation, weights, steps) for steps in starts)
    best = max(searches, key=lambda optimum: round(optimum.point.value, 6))

    def outer(theta: Floats) -> Floats:
        alpha, steps, beta = np.split(theta, [cuts, 2 * cuts])
        phi, beta = steps.cumsum(), basis.rotation @ beta
        intercepts = alpha - phi * (basis.centre @ beta)
        return np.concatenate([intercepts, phi[:-1] / phi[-1], beta * phi[-1]])

    flat = flat_at(best)
    values = outer(best.theta)
    jacobian = central_differences(outer, best.theta)
    is_score = np.array([parameter.role == Role.SCORE for parameter in family.parameters])
    # Ties are taken as known.
    curvature = Curvature(
        jacobian * best.free, inverse_at(best), equation, best.theta, places=places
    )
    status = NO_FINITE_MAXIMUM if flat.count else best.convergence.status
    solution = curvature.solution(
        family.parameters,
        values=values,
        undetermined=flat.undetermined(jacobian) | (is_score & (not has_covariates)),
        loglik=best.point.value,
        convergence=replace(best.convergence, status=status),
    )
    is_fixed = is_score & np.isin(values, (0, 1))
    covariance = without(is_fixed, values, np.asarray(solution.model_covariance))[1]
    is_tied = ~best.free[cuts : 2 * cuts] & has_covariates
    return replace(solution, model_covariance=covariance), is_tied


def _search(equation: StereotypeEquation, weights: Floats, steps: Floats) -> Optimum:
    """One step with the scores fixed takes β away from 0, where they would mean nothing."""
    objective = partial(equation, weights=weights)
    totals, cuts = equation.observed @ weights, len(steps)
    theta = np.r_[np.log(totals[1:] / totals[0]), steps, np.zeros(equation.x.shape[1])]
    is_step = np.arange(len(theta)) // cuts == 1
    lower, upper = (np.where(is_step, theta, bound) for bound in (-np.inf, np.inf))
    rough = maximise(objective, theta, lower=lower, upper=upper, max_iterations=1)
    if not equation.x.size:
        return rough
    lower[is_step] = 0
    return maximise(
        objective,
        rough.theta,
        lower=lower,
        watch=Runaway(),
        max_step=lambda t: np.where(is_step, 0.5, 2 + abs(t)),
    )
