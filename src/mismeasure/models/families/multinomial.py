"""The likelihood of the ordered stereotype model, and its maximum.

log(p_k/p_1) = α_k + φ_k x′β. The search runs over α, the steps d between neighbouring scores, and
β. Steps are bounded at 0, so that a tie is reached exactly. Only the product of φ and β matters,
so a penalty can hold Σd at 1 without moving the maximum.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.algebra import central_differences
from mismeasure.inference.identifiability import (
    NO_FINITE_MAXIMUM,
    Flat,
    Runaway,
    generalised_inverse,
)
from mismeasure.inference.optimise import Convergence, Optimum, Point, maximise
from mismeasure.models.mixed.coordinates import whitened


@dataclass(frozen=True)
class Scored:
    """α_2 to α_K, φ_2 to φ_K−1, and β."""

    values: Floats
    covariance: Floats
    undetermined: Bools
    tied: Bools  # for each pair of neighbouring categories
    loglik: float
    convergence: Convergence


@dataclass(frozen=True)
class _Likelihood:
    x: Floats
    categories: Ints
    weights: Floats
    size: int

    @cached_property
    def counts(self) -> Floats:
        """(K, rows)."""
        return np.asarray((self.categories == np.arange(self.size)[:, None]) * self.weights)

    @cached_property
    def expand(self) -> Floats:
        """From the parameters of the search to all of α and φ, and β."""
        steps = np.tri(self.size, self.size - 1, -1)
        return np.asarray(block_diag(np.eye(self.size)[:, 1:], steps, np.eye(self.x.shape[1])))

    def __call__(self, theta: Floats) -> Point:
        alpha, phi, beta = np.split(self.expand @ theta, [self.size, 2 * self.size])
        x, s = self.x, self.x.dot(beta)
        logs = log_chances(alpha, phi, s)
        p = np.exp(logs)
        expected = p * self.weights
        residuals, scaled = self.counts - expected, expected * s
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
        last, stiffness, excess = 2 * self.size - 1, self.weights.sum() / 10, phi[-1] - 1
        gradient[last] -= stiffness * excess
        information[last, last] += stiffness
        value = np.vdot(self.counts, logs) - stiffness * excess**2 / 2
        return Point(
            float(value), gradient @ self.expand, self.expand.T @ information @ self.expand
        )


def log_chances(alpha: Floats, phi: Floats, s: Floats) -> Floats:
    """(K, rows), where s = x′β."""
    eta = alpha[:, None] + phi[:, None] * s
    eta -= eta.max(axis=0)
    return np.asarray(eta - np.log(np.exp(eta).sum(axis=0)))


def fit_scores(x: Floats, categories: Ints, weights: Floats, size: int) -> Scored:
    inner, to_beta, mean = whitened(x, weights / weights.sum())
    likelihood, cuts = _Likelihood(inner, categories, weights, size), size - 1
    # The likelihood is not concave, so each of a few places is tried for the largest step.
    places = sorted({0, cuts // 2, cuts - 1}) if cuts > 1 and x.size else []
    starts = [np.full(cuts, 1 / cuts), *(0.1 / cuts + 0.9 * np.eye(cuts)[places])]
    best = max(
        (_climb(likelihood, steps) for steps in starts), key=lambda o: round(o.point.value, 6)
    )

    def outer(theta: Floats) -> Floats:
        alpha, steps, beta = np.split(theta, [cuts, 2 * cuts])
        phi, beta = steps.cumsum(), to_beta @ beta
        return np.concatenate([alpha - phi * (mean @ beta), phi[:-1] / phi[-1], beta * phi[-1]])

    information, free = best.point.information, best.free
    assert isinstance(information, np.ndarray)
    flat, jacobian = Flat.at(information, free), central_differences(outer, best.theta)
    inverse = generalised_inverse(information, flat.count, free)[free][:, free]
    covariance = jacobian[:, free] @ inverse @ jacobian[:, free].T
    values, tied = outer(best.theta), ~free[cuts : 2 * cuts] & bool(x.size)
    is_fixed = np.zeros(len(values), bool)
    is_fixed[cuts : 2 * cuts - 1] = np.isin(values[cuts : 2 * cuts - 1], (0, 1))
    covariance[is_fixed] = covariance[:, is_fixed] = np.nan
    undetermined = flat.undetermined(jacobian)
    undetermined[cuts : 2 * cuts - 1] |= not x.size
    convergence = (
        replace(best.convergence, status=NO_FINITE_MAXIMUM) if flat.count else best.convergence
    )
    return Scored(values, covariance, undetermined, tied, best.point.value, convergence)


def _climb(likelihood: _Likelihood, steps: Floats) -> Optimum:
    """One step with the scores fixed takes β away from 0, where they would mean nothing."""
    totals, cuts = likelihood.counts.sum(axis=1), len(steps)
    theta = np.r_[np.log(totals[1:] / totals[0]), steps, np.zeros(likelihood.x.shape[1])]
    is_step = np.arange(len(theta)) // cuts == 1
    lower, upper = (np.where(is_step, theta, bound) for bound in (-np.inf, np.inf))
    rough = maximise(likelihood, theta, lower=lower, upper=upper, max_iterations=1)
    if not likelihood.x.size:
        return rough
    lower[is_step] = 0
    return maximise(
        likelihood,
        rough.theta,
        lower=lower,
        watch=Runaway(),
        max_step=lambda t: np.where(is_step, 0.5, 2 + abs(t)),
    )
