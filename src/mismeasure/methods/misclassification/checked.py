"""The design-based estimator: valid for any pattern of errors, given how rows came to be checked.

With m(t) a row's score if its true value is t, g a guess of P(truly 1), m̃ = g m(1) + (1 − g) m(0),
R marking checked rows and π their chance, it solves Σ λm̃ + (R/π)(m(T) − λm̃) = 0.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.identifiability import Flat, generalised_inverse
from mismeasure.inference.links import LOGIT, link_values
from mismeasure.inference.optimise import Convergence, Optimum, Point
from mismeasure.methods.misclassification.estimate import Estimate
from mismeasure.methods.misclassification.glm import Glm, climb
from mismeasure.methods.misclassification.kernels import glm_rows
from mismeasure.methods.misclassification.predictors import CHUNK, Predictors
from mismeasure.methods.misclassification.sample import Sample
from mismeasure.methods.misclassification.sandwich import by_unit, sandwich
from mismeasure.methods.misclassification.strata import Strata

RIDGE = 0.3
UNSEEN_ERRORS = 2


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    tuning: float
    fell_back: bool  # the equation had no root at the λ that was wanted
    convergence: Convergence


def guess_features(sample: Sample, rows: Ints | slice) -> Floats:
    """All that is known of some rows, (features, rows), behind a row of ones."""
    label, y = sample.label[rows], sample.y[rows]
    features = [
        np.ones(len(label)),
        label,
        *sample.covariates[rows].T,
        *sample.rate_matrix[rows].T[1:],
    ]
    return np.array(features if sample.model.is_outcome else [*features, y, y * label])


def guess_at(sample: Sample, coefficients: Floats) -> Floats:
    guess = np.empty(len(sample.label))
    for start in range(0, len(guess), CHUNK):
        rows = slice(start, start + CHUNK)
        guess[rows] = link_values(LOGIT, coefficients @ guess_features(sample, rows))[0]
    return guess


def fit_guess(sample: Sample) -> tuple[Floats, Floats]:
    """A logistic fit of the true value among checked rows: its coefficients, and each row's g.

    A checked row gets the g that it would have if left out, or its residual would be too small.
    """
    rows = np.flatnonzero(~np.isnan(sample.truth))
    seen, weights = guess_features(sample, rows), sample.weights[rows]
    centre = seen @ weights / weights.sum()
    spread = np.sqrt((seen - centre[:, None]) ** 2 @ weights / weights.sum())
    spread[np.ptp(seen, axis=1) == 0] = np.inf
    centre[0], spread[0] = 0, 1
    columns = np.asfortranarray((seen - centre[:, None]) / spread[:, None])
    glm = Glm(LOGIT, columns, sample.truth[rows], weights, np.zeros(len(rows)))

    def penalised(theta: Floats) -> Point:
        point, pull = glm(theta), RIDGE * theta
        information = np.asarray(point.information) + RIDGE * np.eye(len(theta))
        return Point(point.value - pull @ theta / 2, point.gradient - pull, information)

    best = climb(penalised, np.zeros(len(columns)))
    coefficients = best.theta / spread
    coefficients[0] -= centre @ coefficients
    guess, (_, slope, curvature) = guess_at(sample, coefficients), glm.terms(best.theta)
    variance = (np.linalg.solve(np.asarray(best.information), columns) * columns).sum(axis=0)
    variance *= np.minimum(weights, 1)
    guess[rows] = expit(best.theta @ columns - variance * slope / (1 - variance * curvature))
    return coefficients, guess


@dataclass(frozen=True)
class _Blend:
    """The log-likelihood when each row is truly 1 in part. A part may lie outside [0, 1]."""

    sample: Sample
    predictors: Predictors  # for a regressor, one for each true value
    y: Floats
    offset: Floats
    part: Floats
    weights: Floats

    @classmethod
    def of(cls, sample: Sample, rows: Ints | slice, part: Floats, weights: Floats) -> "_Blend":
        basis, copies = sample.basis, 1 if sample.model.is_outcome else 2
        matrices = tuple(matrix[rows] for matrix in sample.if_true[:copies])
        predictors = Predictors(
            matrices, (basis.centre,) * copies, np.vstack([basis.rotation] * copies)
        )
        return cls(sample, predictors, sample.y[rows], sample.offset[rows], part, weights)

    def __call__(self, theta: Floats) -> Point:
        return self.predictors.sweep(self._rows_at, theta, self.weights)

    def scores(self, theta: Floats) -> Floats:
        return self.predictors.by_row(self._rows_at, theta)[1]

    def _rows_at(self, rows: slice, eta: list[Floats], s: Floats, h: Floats) -> Floats:
        part, family, sigma = self.part[rows], self.sample.model.code, self.sample.scale
        if len(eta) == 1:
            logs, s[0], h[0, 0] = glm_rows(family, eta[0] + self.offset[rows], part, sigma)
            return logs
        logs = np.zeros(len(part))
        for t, share in enumerate((1 - part, part)):
            log, slope, curvature = glm_rows(
                family, eta[t] + self.offset[rows], self.y[rows], sigma
            )
            logs, s[t], h[t, t] = logs + share * log, share * slope, share * curvature
        return logs


class Equation:
    def __init__(self, sample: Sample, guess: Floats, chances: Floats, strata: Strata | None):
        """`chances` are those of the checked rows, estimated within `strata` or else known."""
        self.sample, self.strata, self.chances = sample, strata, chances
        self.rows = rows = np.flatnonzero(~np.isnan(sample.truth))
        self.checked = _Blend.of(sample, rows, sample.truth[rows], sample.weights[rows] / chances)
        self.guessed = _Blend.of(sample, slice(None), guess, sample.weights)

    def solve(self, tuning: float | str) -> Solution:
        """`tuning` is λ; or "auto" or "trace" for the λ of least variance."""
        start = self.sample.glm(self.rows).start()
        fit, used = climb(self.checked, start), 0.0
        flat = Flat.at(np.asarray(fit.information))
        if flat.count and tuning and _is_root(full := self._root(1.0, start)):
            fit, used = full, 1.0
        wanted = self._best_tuning(fit, tuning) if isinstance(tuning, str) else tuning
        if (
            wanted not in (used, 0)
            and _is_root(fit)
            and _is_root(tuned := self._root(wanted, fit.theta))
        ):
            fit, used = tuned, wanted
        to_original, scores = self.sample.basis.to_original, self._scores(fit.theta, 1, used)
        bread = to_original @ _bread(fit)
        covariance, degrees = sandwich(bread, scores, self.sample)
        covariance += bread @ self._unseen_errors(fit.theta) @ bread.T
        estimate = Estimate(to_original @ fit.theta, covariance, degrees)
        hidden = flat.undetermined(to_original)
        return Solution(estimate.without(hidden), float(used), used < wanted, fit.convergence)

    def _unseen_errors(self, theta: Floats) -> Floats:
        """A label that checking never found wrong may still be; the sandwich would deny it."""
        checked, label = self.checked, self.sample.label[self.rows]
        spread = np.zeros((len(theta), len(theta)))
        for has_label in (label == 0, label == 1):
            if has_label.any() and (checked.part == label)[has_label].all():
                changes = replace(checked, part=1 - label).scores(theta) - checked.scores(theta)
                counts = has_label * self.sample.weights[self.rows]
                lifts = counts / counts.sum() * (1 - self.chances) / self.chances**2
                spread += UNSEEN_ERRORS * (changes * lifts) @ changes.T
        return spread

    def _root(self, tuning: float, start: Floats) -> Optimum:
        rows, borrowed = self.rows, tuning * (1 - 1 / self.chances)
        part, weights = self.guessed.part.copy(), tuning * self.sample.weights
        mass = 1 / self.chances + borrowed
        part[rows] = (self.checked.part / self.chances + borrowed * part[rows]) / mass
        weights[rows] = mass * self.sample.weights[rows]
        return climb(replace(self.guessed, part=part, weights=weights), start)

    def _scores(self, theta: Floats, of_known: float, of_guessed: float) -> Floats:
        """A multiple of U plus one of V, (parameters, rows), where a row's score is U + λV."""
        rows, known = self.rows, of_known * self.checked.scores(theta)
        scores = (
            self.guessed.scores(theta) if of_guessed else np.zeros((len(theta), len(self.sample.y)))
        )
        scores *= of_guessed
        if self.strata is not None:
            # Estimating the chances takes out the mean residual of each stratum's checked rows.
            seen, weights = (
                replace(self.strata, codes=self.strata.codes[rows]),
                self.sample.weights[rows],
            )
            for score, residual in zip(scores, known - scores[:, rows], strict=True):
                means = seen.totals(weights * residual) / seen.totals(weights).clip(1e-300)
                score += means[self.strata.codes]
        scores[:, rows] += (known - scores[:, rows]) / self.chances
        return scores

    def _best_tuning(self, fit: Optimum, rule: str) -> float:
        """It minimises a sum of variances: in the information's metric, or in the user's units."""
        metric = _bread(fit)
        if rule == "trace":
            lever = self.sample.basis.to_original @ metric
            metric = lever.T @ lever
        known, counts = by_unit(self._scores(fit.theta, 1, 0), self.sample)
        guessed, _ = by_unit(self._scores(fit.theta, 0, 1), self.sample)
        products = ([other @ (counts * row) for row in guessed] for other in (known, guessed))
        shared, own = (np.sum(metric * product) for product in products)
        return float(np.clip(-shared / own, 0, 1)) if own > 0 else 0.0


def _is_root(fit: Optimum) -> bool:
    information = np.asarray(fit.information)
    is_peak = np.linalg.eigvalsh(information)[0] > 0 and not Flat.at(information).count
    return fit.convergence.converged and bool(is_peak)


def _bread(fit: Optimum) -> Floats:
    information = np.asarray(fit.information)
    return generalised_inverse(information, Flat.at(information).count)
