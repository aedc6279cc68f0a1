"""Sieve maximum likelihood for a binary outcome.

It is the latent-class likelihood, with series as designs. The parameters are the outcome's
coefficients, the series of each rate's logit, and the series of the prevalence's logit at each
value of the instrument.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from scipy.special import expit, logit

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.algebra import transformed
from mismeasure.inference.identifiability import Flat, Runaway, generalised_inverse
from mismeasure.inference.optimise import Optimum, maximise
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.models.latent.likelihood import LatentClass
from mismeasure.models.predictors import Predictors
from mismeasure.models.solve import Curvature

# With more rows than this the starts are tried on a part of them.
TRIAL_ROWS = 20_000
# The share of the largest possible rates at which searches start.
STARTS = (0.3, 0.7)
LARGEST_STEP = 2.0
# A rate that accounts for less than this part of one row is 0, and gets this logit.
VANISHED, ZERO_LOGIT = 0.05, -30.0
# A rate is near 0 unless it lies this many errors above.
CLEAR = 3
# The steepest logits, by standard deviation of a covariate. A free one can turn into a step
# that sets a single row apart.
STEEPEST_RATE, STEEPEST_PREVALENCE = 3.0, 10.0


@dataclass(frozen=True)
class Sieve:
    rows: InstrumentRows
    link: int
    designs: Floats  # (truth, rows, coefficients), standardised
    rates: Floats  # (rows, terms of a rate's series)
    prevalence: Floats  # (rows, terms of the prevalence's series)

    @cached_property
    def blocks(self) -> list[slice]:
        """Where the coefficients, each rate and the prevalence lie among the parameters."""
        rate, prevalence = self.rates.shape[1], self.prevalence.shape[1] * self.rows.n_values
        ends = accumulate([0, self.designs.shape[2], rate, rate, prevalence])
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def likelihood(self) -> LatentClass:
        rows, blocks = self.rows, self.blocks
        at_value = rows.v[:, None] == np.arange(rows.n_values)
        prevalence = (at_value[:, :, None] * self.prevalence[:, None]).reshape(len(rows.v), -1)
        matrices = prevalence, self.rates, self.rates, *self.designs
        identity = np.eye(blocks[-1].stop)
        embedding = np.vstack([identity[blocks[at]] for at in (3, 1, 2, 0, 0)])
        return LatentClass(
            Predictors(matrices, tuple(np.zeros(m.shape[1]) for m in matrices), embedding),
            self.link,
            label=rows.x,
            truth=np.full(len(rows.x), np.nan),
            y=rows.y,
            offset=np.zeros(len(rows.x)),
            weights=rows.weights,
            knowledge=(None, None),
            varies=(True, True),
            has_checked_rows=True,  # so that the search may pass to where the classes are swapped
            parameters=(),
            jacobian=identity,
        )

    @cached_property
    def limits(self) -> Floats:
        limits = np.full(self.blocks[-1].stop, np.inf)
        limits[self.blocks[3]] = STEEPEST_PREVALENCE
        limits[self.blocks[3]][:: self.prevalence.shape[1]] = np.inf
        for block in self.blocks[1:3]:
            limits[block][1:] = STEEPEST_RATE
        return limits

    def solve(self, start: Floats) -> Optimum:
        return maximise(
            self.likelihood,
            start,
            lower=-self.limits,
            upper=self.limits,
            max_step=lambda _: LARGEST_STEP,
            watch=Runaway(),
            tolerance=1e-9,
        )

    def fit(self, naive: Floats) -> Optimum:
        """The best of a few searches from the uncorrected coefficients."""
        trial, count = self, len(self.rates)
        if count > TRIAL_ROWS:
            members = np.random.default_rng(0).choice(count, TRIAL_ROWS, replace=False)
            if (part := self._take(members)).blocks == self.blocks:
                trial = part
        searches = (trial.solve(self._start(naive, share)) for share in STARTS)
        best = max(searches, key=lambda optimum: optimum.point.value)
        best = best if trial is self else self.solve(best.theta)
        return replace(best, theta=self.settled(best.theta))

    def mean_rates(self, theta: Floats) -> tuple[Floats, Floats]:
        """Both rates averaged over rows, and their derivatives by the parameters."""
        means, jacobian = np.empty(2), np.zeros((2, len(theta)))
        for which, block in enumerate(self.blocks[1:3]):
            rate = expit(self.rates @ theta[block])
            means[which] = self.rows.mean(rate)
            jacobian[which, block] = self.rows.mean(self.rates * (rate * (1 - rate))[:, None])
        return means, jacobian

    def settled(self, theta: Floats) -> Floats:
        """The same fit with the labels the right way round, and a vanishing rate at its limit."""
        coefficients, first, second, prevalence = (theta[block] for block in self.blocks)
        if self.mean_rates(theta)[0].sum() > 1:
            stacked = self.designs.reshape(-1, len(coefficients))
            flipped = np.linalg.lstsq(stacked, (self.designs[::-1] @ coefficients).ravel())[0]
            theta = np.r_[flipped, -second, -first, -prevalence]
        theta = theta.copy()
        for block, mean in zip(self.blocks[1:3], self.mean_rates(theta)[0], strict=True):
            if mean * self.rows.total < VANISHED:
                theta[block] = 0
                theta[block.start] = ZERO_LOGIT
        return theta

    def curvature(self, theta: Floats, change: Floats) -> tuple[Curvature, Bools]:
        """For `change` times the coefficients, and the mean rates; and which are undetermined.

        Near a rate of 0 the curvature in its logit misleads or vanishes. The information is then
        taken from the scores in the rates themselves, as if they could pass below 0.
        """
        means, by_rates = self.mean_rates(theta)
        jacobian = np.vstack([change @ np.eye(len(change), len(theta)), by_rates])
        free, point = np.abs(theta) < self.limits, self.likelihood(theta)
        assert point is not None
        inverse, is_lost = _inverted(np.asarray(point.information), free, jacobian)
        variances = transformed(inverse, by_rates).diagonal()
        if not is_lost[-2:].any() and (means**2 > CLEAR**2 * variances).all():
            return Curvature(jacobian, inverse, self.likelihood, theta), is_lost
        for row, block in zip(jacobian[-2:], self.blocks[1:3], strict=True):
            row[block], free[block] = self.rows.mean(self.rates), True
        scores = self.by_row(theta)[1]
        inverse, is_lost = _inverted((scores * self.rows.weights) @ scores.T, free, jacobian)
        return Curvature(jacobian, inverse, self, theta), is_lost

    def by_row(self, theta: Floats) -> tuple[Floats, Floats]:
        """With the scores in the rates themselves, not in their logits."""
        logs, scores = self.likelihood.by_row(theta)
        for block in self.blocks[1:3]:
            logits = self.rates @ theta[block]
            scores[block] /= expit(logits) * expit(-logits) + 1e-300
        return logs, scores

    def _take(self, members: Ints) -> Self:
        return replace(
            self,
            rows=self.rows.take(members),
            designs=self.designs[:, members],
            rates=self.rates[members],
            prevalence=self.prevalence[members],
        )

    def _start(self, naive: Floats, share: float) -> Floats:
        reported = self.rows.reported.clip(0.02, 0.98)
        rates = share * np.array([reported.min(), 1 - reported.max()])
        theta = np.zeros(self.blocks[-1].stop)
        theta[self.blocks[0]] = naive
        theta[[block.start for block in self.blocks[1:3]]] = logit(rates)
        prevalence = (reported - rates[0]) / (1 - rates.sum())
        theta[self.blocks[3]][:: self.prevalence.shape[1]] = logit(prevalence)
        return theta


def _inverted(information: Floats, free: Bools, jacobian: Floats) -> tuple[Floats, Bools]:
    """A slope that rests on its limit is taken as known."""
    flat = Flat.at(information, free)
    inverse = generalised_inverse(information, flat.count, free)
    inverse[~free] = inverse[:, ~free] = 0
    return inverse, flat.undetermined(jacobian)
