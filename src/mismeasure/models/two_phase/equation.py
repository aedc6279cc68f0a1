"""The design-based estimator: valid for any pattern of errors, given how rows came to be checked.

With m(t) a row's score if its true value is t, g a guess of P(truly 1), m̃ = g m(1) + (1 − g) m(0),
R marking checked rows and π their chance, it solves Σ λm̃ + (R/π)(m(T) − λm̃) = 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.identifiability import Flat
from mismeasure.inference.optimise import Convergence, Optimum
from mismeasure.inference.sandwich import by_unit, sandwich
from mismeasure.methods.regression.frame import Sample
from mismeasure.models.copies import Blend, bread_of, is_root
from mismeasure.models.families.glm import climb
from mismeasure.models.latent.solution import Estimate
from mismeasure.models.two_phase.strata import Strata

UNSEEN_ERRORS = 2


@dataclass(frozen=True)
class Solution:
    estimate: Estimate
    tuning: float
    fell_back: bool  # the equation had no root at the λ that was wanted
    convergence: Convergence


class Equation:
    def __init__(self, sample: Sample, guess: Floats, chances: Floats, strata: Strata | None):
        """`chances` are those of the checked rows, estimated within `strata` or else known."""
        self.sample, self.strata, self.chances = sample, strata, chances
        self.rows = rows = sample.checked_rows
        self.checked = Blend.of(sample, rows, sample.truth[rows], sample.weights[rows] / chances)
        self.guessed = Blend.of(sample, slice(None), guess, sample.weights)

    def solve(self, tuning: float | str) -> Solution:
        """`tuning` is λ; or "auto" or "trace" for the λ of least variance."""
        start = self.sample.glm(self.rows).start()
        fit, used = climb(self.checked, start), 0.0
        flat = Flat.at(np.asarray(fit.information))
        if flat.count and tuning and is_root(full := self._root(1.0, start)):
            fit, used = full, 1.0
        wanted = self._best_tuning(fit, tuning) if isinstance(tuning, str) else tuning
        if (
            wanted not in (used, 0)
            and is_root(fit)
            and is_root(tuned := self._root(wanted, fit.theta))
        ):
            fit, used = tuned, wanted
        to_original, scores = self.sample.basis.to_original, self._scores(fit.theta, used)
        bread = to_original @ bread_of(fit)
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

    def _scores(self, theta: Floats, tuning: float) -> Floats:
        """(parameters, rows), allowing for the estimation of the chances."""
        scores, rows, strata = self.guessed.scores(theta), self.rows, self.strata
        for score, true in zip(scores, self.checked.scores(theta), strict=True):
            score *= tuning
            residuals = true - score[rows]
            if strata is not None:
                means = strata.means(residuals)
                residuals -= means[strata.checked_codes]
                score += means[strata.codes]
            score[rows] += residuals / self.chances
        return scores

    def _best_tuning(self, fit: Optimum, rule: str) -> float:
        """The λ that minimises a sum of variances, where a row's score is U + λV.

        "auto" sums them in the metric of the information, which has no units, and needs only the
        checked rows. "trace" sums the sandwich's variances in the user's units.
        """
        metric, theta = bread_of(fit), fit.theta
        if rule == "trace":
            lever = self.sample.basis.to_original @ metric
            (u, counts), (whole, _) = (
                by_unit(self._scores(theta, at), self.sample) for at in (0, 1)
            )
            metric, v = lever.T @ lever, whole - u
        else:
            guessed = replace(self.checked, part=self.guessed.part[self.rows])
            u, v = self.checked.scores(theta), -guessed.scores(theta)
            if self.strata is not None:
                for score in v:
                    score -= self.strata.means(score)[self.strata.checked_codes]
            counts = self.checked.weights * (1 / self.chances - 1)
        shared, own = (np.sum(metric * ((v * counts) @ other.T)) for other in (u, v))
        return float(np.clip(-shared / own, 0, 1)) if own > 0 else 0.0
