"""The two-phase estimator: valid for any pattern of errors, given how rows came to be checked.

With m(t) a row's score if its true class is t, g a guess of that class's probabilities,
m̃ = Σ g(t) m(t), R marking checked rows and π their probability, it solves
Σ λm̃ + (R/π)(m(T) − λm̃) = 0.
"""

from dataclasses import replace

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import indicators
from mismeasure.inference.optimise import Optimum
from mismeasure.inference.sandwich import Influence
from mismeasure.inference.variance import Solution
from mismeasure.models.labelled import LabelledFrame
from mismeasure.models.predictors import CHUNK
from mismeasure.models.solve import flat_at, inverse_at, is_root, solve
from mismeasure.models.two_phase.strata import Strata

UNSEEN_ERRORS = 2


class TwoPhase:
    def __init__(
        self, rows: LabelledFrame, guess: Floats, probabilities: Floats, strata: Strata | None
    ) -> None:
        """`guess` is (classes, rows). `probabilities` are known, or estimated in `strata`."""
        self.rows, self.checked, self.weights = rows, rows.checked_rows, rows.frame.weights
        self.guess, self.probabilities, self.strata = guess, probabilities, strata
        self.truth = indicators(rows.truth[self.checked], len(guess))
        self.true_equation = rows.copies(self.truth, self.checked)
        self.checked_weights = self.weights[self.checked] / probabilities

    def solve(self, tuning: float | str) -> tuple[Solution, float, bool]:
        """The solution, its λ, and whether that is less than was wanted for lack of a root.

        `tuning` is λ; or "auto" or "trace" for the λ of least variance.
        """
        start = self.rows.equation.take(self.checked).start(self.weights[self.checked])
        optimum, used = solve(self.true_equation, self.checked_weights, start), 0.0
        flat = flat_at(optimum)
        if flat.count and tuning and is_root(full := self._root(1.0, start)):
            optimum, used = full, 1.0
        wanted = self._best_tuning(optimum, tuning) if isinstance(tuning, str) else tuning
        if wanted not in (used, 0) and is_root(optimum):
            tuned = self._root(wanted, optimum.theta)
            if is_root(tuned):
                optimum, used = tuned, wanted
        to_original, theta = self.rows.equation.basis.to_original, optimum.theta
        bread = to_original @ inverse_at(optimum)
        unseen = bread @ self._unseen_errors(theta) @ bread.T
        influence = Influence(self._scores(theta, used).T, bread, unseen, is_heavy_tailed=True)
        values = np.where(flat.undetermined(to_original), np.nan, to_original @ theta)
        solution = Solution.of_equation(self.rows.family.parameters, values, influence)
        return replace(solution, convergence=optimum.convergence), float(used), used < wanted

    def _checked_scores(self, shares: Floats, theta: Floats) -> Floats:
        return self.rows.copies(shares, self.checked).by_row(theta)[1]

    def _unseen_errors(self, theta: Floats) -> Floats:
        """A label that checking never found wrong may still be; the sandwich would deny it."""
        labels = indicators(self.rows.label.values[self.checked], len(self.truth))
        spread = np.zeros((len(theta), len(theta)))
        for has_label, has_class in zip(labels, self.truth, strict=True):
            if has_label.any() and (has_class >= has_label).all():
                others = (1 - labels) / (len(labels) - 1)
                changes = self._checked_scores(others, theta) - self.true_equation.by_row(theta)[1]
                weights = has_label * self.weights[self.checked]
                variances = (
                    weights / weights.sum() * (1 - self.probabilities) / self.probabilities**2
                )
                spread += UNSEEN_ERRORS * (changes * variances) @ changes.T
        return spread

    def _root(self, tuning: float, start: Floats) -> Optimum:
        checked, shares, weights = self.checked, self.guess.copy(), tuning * self.weights
        on_truth, on_guess = 1 / self.probabilities, tuning * (1 - 1 / self.probabilities)
        total = on_truth + on_guess
        shares[:, checked] = (on_truth * self.truth + on_guess * shares[:, checked]) / total
        weights[checked] = total * self.weights[checked]
        return solve(self.rows.copies(shares), weights, start)

    def _scores(self, theta: Floats, tuning: float) -> Floats:
        """(parameters, rows), allowing for the estimation of the probabilities."""
        scores, strata = np.empty((len(theta), len(self.weights))), self.strata
        for start in range(0, len(self.weights), CHUNK):  # so that no copy's are held whole
            rows = slice(start, start + CHUNK)
            scores[:, rows] = self.rows.copies(self.guess[:, rows], rows).by_row(theta)[1]
        for score, true in zip(scores, self.true_equation.by_row(theta)[1], strict=True):
            score *= tuning
            residuals = true - score[self.checked]
            if strata is not None:
                means = strata.means(residuals)
                residuals -= means[strata.checked_codes]
                score += means[strata.codes]
            score[self.checked] += residuals / self.probabilities
        return scores

    def _best_tuning(self, optimum: Optimum, rule: str) -> float:
        """The λ that minimises a sum of variances, where a row's score is U + λV.

        "auto" sums them in the metric of the information, which has no units, and needs only the
        checked rows. "trace" sums the sandwich's variances in the user's units.
        """
        metric, theta = inverse_at(optimum), optimum.theta
        if rule == "trace":
            lever = self.rows.equation.basis.to_original @ metric
            sampling = self.rows.frame.sampling
            u, whole = (sampling.unit_totals(self._scores(theta, at).T).T for at in (0, 1))
            metric, v, weights = lever.T @ lever, whole - u, sampling.unit_counts
        else:
            u = self.true_equation.by_row(theta)[1]
            v = -self._checked_scores(self.guess[:, self.checked], theta)
            if self.strata is not None:
                for score in v:
                    score -= self.strata.means(score)[self.strata.checked_codes]
            weights = self.checked_weights * (1 / self.probabilities - 1)
        shared, own = (np.sum(metric * ((v * weights) @ other.T)) for other in (u, v))
        return float(np.clip(-shared / own, 0, 1)) if own > 0 else 0.0
