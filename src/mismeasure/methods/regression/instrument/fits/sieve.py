"""Sieve maximum likelihood for a binary outcome.

A row's likelihood is L₀ + L₁, one term for each true value. The parameters are the outcome's
coefficients, the series of each rate's logit, and the series of the prevalence's logit at each
value of the instrument.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.inference.algebra import transformed
from mismeasure.inference.identifiability import Flat, Runaway, generalised_inverse
from mismeasure.inference.links import link_values
from mismeasure.inference.optimise import Optimum, Point, maximise
from mismeasure.methods.regression.instrument.rows import Sample

CHUNK_ROWS = 8_192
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
    sample: Sample
    link: int
    designs: Floats  # (truth, rows, coefficients), standardised
    rates: Floats  # (rows, terms of a rate's series)
    prevalence: Floats  # (rows, terms of the prevalence's series)

    @cached_property
    def blocks(self) -> list[slice]:
        """Where the coefficients, each rate and the prevalence lie among the parameters."""
        rate, prevalence = self.rates.shape[1], self.prevalence.shape[1] * self.sample.n_values
        ends = accumulate([0, self.designs.shape[2], rate, rate, prevalence])
        return [slice(*pair) for pair in pairwise(ends)]

    def __call__(self, theta: Floats) -> Point:
        value, gradient, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta),) * 2)
        for rows in self._chunks():
            logs, scores, part = self._evaluate(theta, rows)
            weights = self.sample.weights[rows]
            value += float(weights @ logs)
            gradient += scores @ weights
            information += part
        return Point(value, gradient, information)

    def scores(self, theta: Floats) -> Floats:
        return np.hstack([self._evaluate(theta, rows)[1] for rows in self._chunks()]).T

    @cached_property
    def limits(self) -> Floats:
        limits = np.full(self.blocks[-1].stop, np.inf)
        limits[self.blocks[3]] = STEEPEST_PREVALENCE
        limits[self.blocks[3]][:: self.prevalence.shape[1]] = np.inf
        for block in self.blocks[1:3]:
            limits[block][1:] = STEEPEST_RATE
        return limits

    def climb(self, start: Floats) -> Optimum:
        return maximise(
            self,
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
            rows = np.random.default_rng(0).choice(count, TRIAL_ROWS, replace=False)
            if (part := self._take(rows)).blocks == self.blocks:
                trial = part
        searches = (trial.climb(self._start(naive, share)) for share in STARTS)
        best = max(searches, key=lambda optimum: optimum.point.value)
        best = best if trial is self else self.climb(best.theta)
        return replace(best, theta=self.settled(best.theta))

    def mean_rates(self, theta: Floats) -> tuple[Floats, Floats]:
        """Both rates averaged over rows, and their derivatives by the parameters."""
        means, jacobian = np.empty(2), np.zeros((2, len(theta)))
        for which, block in enumerate(self.blocks[1:3]):
            rate = expit(self.rates @ theta[block])
            means[which] = self.sample.mean(rate)
            jacobian[which, block] = self.sample.mean(self.rates * (rate * (1 - rate))[:, None])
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
            if mean * self.sample.total < VANISHED:
                theta[block] = 0
                theta[block.start] = ZERO_LOGIT
        return theta

    def covariance(self, theta: Floats, change: Floats) -> tuple[Floats, Bools]:
        """Of `change` times the coefficients, and the mean rates; and which are undetermined.

        Near a rate of 0 the curvature in its logit misleads or vanishes. The information is then
        taken from the scores in the rates themselves, as if they could pass below 0.
        """
        means, by_rates = self.mean_rates(theta)
        jacobian = np.vstack([change @ np.eye(len(change), len(theta)), by_rates])
        free = np.abs(theta) < self.limits
        scores = None if self.sample.clusters is None else self.scores(theta)
        covariance, is_lost = self._invert(self(theta).information, free, scores, jacobian)
        if not is_lost[-2:].any() and (means**2 > CLEAR**2 * covariance.diagonal()[-2:]).all():
            return covariance, is_lost
        scores = self.scores(theta)
        for row, block in zip(jacobian[-2:], self.blocks[1:3], strict=True):
            logits = self.rates @ theta[block]
            scores[:, block] /= (expit(logits) * expit(-logits) + 1e-300)[:, None]
            row[block], free[block] = self.sample.mean(self.rates), True
        information = replace(self.sample, clusters=None).spread(scores)
        return self._invert(information, free, scores, jacobian)

    def _invert(
        self, information: Any, free: Bools, scores: Floats | None, jacobian: Floats
    ) -> tuple[Floats, Bools]:
        flat = Flat.at(information, free)
        covariance = generalised_inverse(information, flat.count, free)
        covariance[~free] = covariance[:, ~free] = 0
        if scores is not None and self.sample.clusters is not None:
            covariance = covariance @ self.sample.spread(scores) @ covariance
        return transformed(covariance, jacobian), flat.undetermined(jacobian)

    def _take(self, rows: Ints) -> Self:
        return replace(
            self,
            sample=self.sample.take(rows),
            designs=self.designs[:, rows],
            rates=self.rates[rows],
            prevalence=self.prevalence[rows],
        )

    def _chunks(self) -> Iterator[slice]:
        return (slice(at, at + CHUNK_ROWS) for at in range(0, len(self.rates), CHUNK_ROWS))

    def _start(self, naive: Floats, share: float) -> Floats:
        reported = self.sample.reported.clip(0.02, 0.98)
        rates = share * np.array([reported.min(), 1 - reported.max()])
        theta = np.zeros(self.blocks[-1].stop)
        theta[self.blocks[0]] = naive
        theta[[block.start for block in self.blocks[1:3]]] = logit(rates)
        prevalence = (reported - rates[0]) / (1 - rates.sum())
        theta[self.blocks[3]][:: self.prevalence.shape[1]] = logit(prevalence)
        return theta

    def _evaluate(self, theta: Floats, rows: slice) -> tuple[Floats, Floats, Floats]:
        """The rows' log-likelihoods, their scores (parameters, rows), and their information.

        By Louis's identity that is the information if the truth were known, less the variance of
        the score over the two true values.
        """
        sample, blocks = self.sample, self.blocks
        x, weights, sign = sample.x[rows], sample.weights[rows], 2 * sample.y[rows] - 1
        designs, series = self.designs[:, rows].mT, self.rates[rows].T
        at_value = sample.v[rows] == np.arange(sample.n_values)[:, None]
        spread = (at_value[:, None] * self.prevalence[rows].T).reshape(-1, len(x))
        chance, _, density, slope, _ = link_values(self.link, sign * (theta[blocks[0]] @ designs))
        chance = np.maximum(chance, 1e-300)
        # For each truth: the chance of the report that was made, and the sign of an error.
        is_wrong = np.array([2 * x - 1, 1 - 2 * x])
        reported = expit(is_wrong * (np.array([theta[blocks[1]], theta[blocks[2]]]) @ series))
        prior = expit(np.outer([-1, 1], theta[blocks[3]] @ spread))
        joint = prior * reported * chance + 1e-300
        likelihood = joint.sum(axis=0)
        posterior, ratio = joint / likelihood, density / chance
        known = np.zeros((2, len(theta), len(x)))
        known[:, blocks[0]] = (sign * ratio)[:, None] * designs
        known[0, blocks[3]], known[1, blocks[3]] = -prior[1] * spread, prior[0] * spread
        information = np.zeros((len(theta), len(theta)))
        curvatures = [(blocks[3], spread, prior[0] * prior[1])]
        for truth, (share, made) in enumerate(zip(posterior, reported, strict=True)):
            known[truth, blocks[1 + truth]] = is_wrong[truth] * (1 - made) * series
            bend = ratio[truth] ** 2 - slope[truth] / chance[truth]
            curvatures.append((blocks[0], designs[truth], share * bend))
            curvatures.append((blocks[1 + truth], series, share * made * (1 - made)))
        for block, basis, curvature in curvatures:
            information[block, block] += (basis * (weights * curvature)) @ basis.T
        gap = known[1] - known[0]
        information -= (gap * (weights * posterior[0] * posterior[1])) @ gap.T
        return np.log(likelihood), known[0] + posterior[1] * gap, information
