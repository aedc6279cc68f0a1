"""The design-based estimator: valid for any pattern of errors, given how rows came to be checked.

With m(t) a row's score if its true value is t, g a guess of P(truly 1), m̃ = g m(1) + (1 − g) m(0),
R marking checked rows and π their chance, it solves Σ λm̃ + (R/π)(m(T) − λm̃) = 0.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from mismeasure.data.arrays import Floats
from mismeasure.inference.identifiability import Flat, generalised_inverse
from mismeasure.inference.links import LOGIT
from mismeasure.inference.optimise import Convergence, Optimum, Point
from mismeasure.methods.misclassification.estimate import Estimate
from mismeasure.methods.misclassification.glm import Glm, climb
from mismeasure.methods.misclassification.sample import Sample
from mismeasure.methods.misclassification.sandwich import by_unit, sandwich
from mismeasure.methods.misclassification.strata import Strata

RIDGE = 0.3


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    tuning: float
    fell_back: bool  # the equation had no root at the λ that was wanted
    convergence: Convergence


def guess_features(sample: Sample) -> Floats:
    """All that is known of a row, (features, rows), behind a row of ones."""
    rows = [np.ones(len(sample.label)), sample.label, *sample.covariates.T]
    if not sample.model.is_outcome:
        rows += [sample.y, sample.y * sample.label]
    return np.array([*rows, *sample.rate_matrix.T[1:]])


def fit_guess(sample: Sample) -> tuple[Floats, Floats]:
    """A logistic fit of the true value among checked rows: its coefficients, and each row's g.

    A checked row gets the g that it would have if left out, or its residual would be too small.
    """
    features, rows = guess_features(sample), np.flatnonzero(~np.isnan(sample.truth))
    seen, weights = features.take(rows, axis=1), sample.weights[rows]
    centre = seen @ weights / weights.sum()
    spread = np.sqrt((seen - centre[:, None]) ** 2 @ weights / weights.sum())
    spread[np.ptp(seen, axis=1) == 0] = np.inf
    centre[0], spread[0] = 0, 1
    columns = (seen - centre[:, None]) / spread[:, None]
    glm = Glm(LOGIT, columns, sample.truth[rows], weights, np.zeros(len(rows)))
    ridge = RIDGE * np.eye(len(columns))

    def penalised(theta: Floats) -> Point:
        return _sum(glm(theta), Point(-theta @ ridge @ theta / 2, -ridge @ theta, ridge))

    best = climb(penalised, np.zeros(len(columns)))
    coefficients = best.theta / spread
    coefficients[0] -= centre @ coefficients
    logits, (_, slope, curvature) = coefficients @ features, glm.terms(best.theta)
    variance = (np.linalg.solve(np.asarray(best.information), columns) * columns).sum(axis=0)
    variance *= np.minimum(weights, 1)
    logits[rows] -= variance * slope / (1 - variance * curvature)
    return coefficients, expit(logits)


class Equation:
    """The estimating equation, as an ordinary fit to two copies of each row with signed weights."""

    def __init__(self, sample: Sample, guess: Floats, chances: Floats, strata: Strata | None):
        """`strata` are those within which `chances` were estimated; None if they are known."""
        self.sample, self.strata, self.guess = sample, strata, guess
        self.copies = sample.glm(0), sample.glm(1)
        self.rows = np.flatnonzero(~np.isnan(sample.truth))
        self.truth = np.nan_to_num(sample.truth)
        self.inverse = ~np.isnan(sample.truth) / chances  # R/π

    def solve(self, tuning: float | str) -> Solution:
        """`tuning` is λ; or "auto" or "trace" for the λ of least variance."""
        start = self.sample.glm().take(self.rows).start()
        fit = alone = self._root(0.0, start)
        flat, used = Flat.at(np.asarray(alone.information)), 0.0
        if flat.count and tuning and _is_root(full := self._root(1.0, start)):
            fit, used = full, 1.0
        wanted = self._best_tuning(fit, tuning) if isinstance(tuning, str) else tuning
        if wanted != used and _is_root(fit) and _is_root(tuned := self._root(wanted, fit.theta)):
            fit, used = tuned, wanted
        to_original = self.sample.basis.to_original
        known, guessed = self._scores(fit.theta)
        known += used * guessed
        covariance, degrees = sandwich(to_original @ _bread(fit) @ known, self.sample)
        estimate = Estimate(to_original @ fit.theta, covariance, degrees)
        hidden = flat.undetermined(to_original)
        return Solution(estimate.without(hidden), float(used), used < wanted, fit.convergence)

    def _root(self, tuning: float, start: Floats) -> Optimum:
        borrowed = tuning * (1 - self.inverse)
        on_one = self.inverse * self.truth + borrowed * self.guess
        parts = zip(self.copies, (self.inverse + borrowed - on_one, on_one), strict=True)
        copies = [replace(glm, weights=self.sample.weights * share) for glm, share in parts]
        zero, one = copies if tuning else (glm.take(self.rows) for glm in copies)
        return climb(lambda theta: _sum(zero(theta), one(theta)), start)

    def _scores(self, theta: Floats) -> tuple[Floats, Floats]:
        """U and V, (parameters, rows), such that a row's score is U + λV."""
        slopes = [glm.terms(theta)[1] for glm in self.copies]

        def mixed(share: Floats) -> Floats:
            scores = self.copies[0].columns * ((1 - share) * slopes[0])
            scores += self.copies[1].columns * (share * slopes[1])
            return scores

        true, guessed, rest = mixed(self.truth), mixed(self.guess), 1 - self.inverse
        known = self.inverse * true
        if self.strata is not None:
            known += rest * self._stratum_means(true, self.strata)
            guessed -= self._stratum_means(guessed, self.strata)
        guessed *= rest
        return known, guessed

    def _stratum_means(self, scores: Floats, strata: Strata) -> Floats:
        """For each row, the mean over the checked rows of its stratum."""
        checked, weights = (
            replace(strata, codes=strata.codes[self.rows]),
            self.sample.weights[self.rows],
        )
        sums = np.array([checked.totals(weights * score[self.rows]) for score in scores])
        return np.take(sums / checked.totals(weights).clip(1e-300), strata.codes, axis=1)

    def _best_tuning(self, fit: Optimum, rule: str) -> float:
        # The sum of the variances depends on the units, unless it is taken in the whitened basis.
        lever = self.sample.basis.to_original @ _bread(fit) if rule == "trace" else _bread(fit)
        (known, counts), (guessed, _) = (by_unit(s, self.sample) for s in self._scores(fit.theta))
        metric, weighted = lever.T @ lever, guessed * counts
        shared, own = (np.sum(metric * (weighted @ other.T)) for other in (known, guessed))
        return float(np.clip(-shared / own, 0, 1)) if own > 0 else 0.0


def _sum(first: Point, second: Point) -> Point:
    information = np.asarray(first.information) + np.asarray(second.information)
    return Point(first.value + second.value, first.gradient + second.gradient, information)


def _is_root(fit: Optimum) -> bool:
    information = np.asarray(fit.information)
    is_peak = np.linalg.eigvalsh(information)[0] > 0 and not Flat.at(information).count
    return fit.convergence.converged and bool(is_peak)


def _bread(fit: Optimum) -> Floats:
    information = np.asarray(fit.information)
    return generalised_inverse(information, Flat.at(information).count)
