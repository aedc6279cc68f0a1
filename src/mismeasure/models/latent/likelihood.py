"""One likelihood for a misclassified outcome or regressor, whatever is known of the rates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, gammaln, xlog1py, xlogy

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.knowledge import RATE_NAMES, Rate
from mismeasure.inference.links import LOGIT
from mismeasure.inference.optimise import Point
from mismeasure.methods.regression.frame import Sample
from mismeasure.models.families.glm import Basis
from mismeasure.models.latent.kernel import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    IF_0,
    IF_1,
    LINEAR,
    LOG_SIGMA,
    POISSON,
    TRUTH,
    glm_rows,
    label_rows,
    link_rows,
    outcome_rows,
)
from mismeasure.models.predictors import Predictors

RATE_SLOTS = (FALSE_POSITIVE, FALSE_NEGATIVE)
_NO_OUTCOME = np.ones((2, 1))


@dataclass(frozen=True)
class Mixture:
    """The log-likelihood as a function of θ. Constant rates keep their own scale, to reach 0."""

    predictors: Predictors
    family: int
    label: Floats
    truth: Floats
    y: Floats
    offset: Floats
    weights: Floats
    knowledge: tuple[Rate | None, Rate | None]
    varies: tuple[bool, bool]
    has_checked_rows: bool
    names: tuple[str, ...]  # of the parameters that are reported,
    jacobian: Floats  # which are jacobian @ θ

    @property
    def is_outcome(self) -> bool:
        return len(self.predictors.matrices) == IF_0

    @property
    def link(self) -> int:
        return self.family if self.is_outcome else LOGIT

    @property
    def size(self) -> int:
        return int(self.jacobian.shape[1])

    def block(self, slot: int) -> Ints:
        """The positions in θ of one predictor's coefficients."""
        return self.predictors.positions(slot)

    @cached_property
    def rate_positions(self) -> list[int]:
        """Of each rate, or of its logit at the mean covariates."""
        return [int(self.block(slot)[0]) for slot in RATE_SLOTS]

    @property
    def unknown_rates(self) -> list[int]:
        """The positions of the rates that only the shape of the model can determine."""
        pairs = zip(self.rate_positions, self.knowledge, strict=True)
        return [] if self.has_checked_rows else sorted({at for at, rate in pairs if rate is None})

    def typical_rates(self, theta: Floats) -> Floats:
        rates = theta[self.rate_positions]
        return np.where(self.varies, expit(rates), rates)

    def bounds(self) -> tuple[Floats, Floats]:
        lower, upper = np.full(self.size, -np.inf), np.full(self.size, np.inf)
        for at, rate, varies in zip(self.rate_positions, self.knowledge, self.varies, strict=True):
            if not varies:
                lower[at], upper[at] = (rate, rate) if isinstance(rate, float) else (0, 1)
        return lower, upper

    @property
    def estimated(self) -> Bools:
        return np.less(*self.bounds())

    def __call__(self, theta: Floats) -> Point | None:
        # Swapping the classes fits as well, unless checked rows say which is which.
        if not self.has_checked_rows and self.typical_rates(theta).sum() >= 1:
            return None
        rows, counts = self.predictors.sweep(self._rows_at, theta, self.weights), self.counts(theta)
        information = np.asarray(rows.information) + np.asarray(counts.information)
        if not np.isfinite(information).all():  # some label is all but impossible
            return None
        return Point(rows.value + counts.value, rows.gradient + counts.gradient, information)

    def counts(self, theta: Floats, expected: bool = False) -> Point:
        """What the validation counts add."""
        value, gradient, curvature = 0.0, np.zeros(len(theta)), np.zeros(len(theta))
        for at, known in zip(self.rate_positions, self.knowledge, strict=True):
            if isinstance(known, tuple):
                rate, total = theta[at], known[1]
                wrong = rate * total if expected else known[0]
                value += xlogy(wrong, rate) + xlog1py(total - wrong, -rate)
                counts, sides = np.array([wrong, total - wrong]), np.array([rate, rate - 1])
                sides[sides == 0] = 1  # the count is then 0, or the value infinite
                gradient[at], curvature[at] = (counts / sides).sum(), (counts / sides**2).sum()
        return Point(value, gradient, np.diag(curvature))

    def constant(self) -> float:
        """The part of the log-likelihood that the kernels leave out."""
        if self.family == POISSON:
            return -float(self.weights @ gammaln(self.y + 1))
        return -0.5 * np.log(2 * np.pi) * self.weights.sum() if self.family == LINEAR else 0.0

    def by_row(self, theta: Floats) -> tuple[Floats, Floats]:
        """Each row's log-likelihood, and its scores: (parameters, rows)."""
        return self.predictors.by_row(self._rows_at, theta)

    def posterior(self, theta: Floats) -> Floats:
        """Each row's probability of being truly 1."""
        log_0, log_1 = (
            replace(self, truth=np.full(len(self.label), value)).by_row(theta)[0]
            for value in (0.0, 1.0)
        )
        # The probit link does not pass on the NaN of a level that the fit has not seen.
        log_1 += 0 * (theta[self.block(TRUTH)] @ self.predictors.columns(TRUTH))
        with np.errstate(invalid="ignore"):
            return np.where(np.isnan(self.truth), expit(log_1 - log_0), self.truth)

    def expected_information(self, theta: Floats) -> Floats:
        """Exact for an outcome without checked rows; otherwise Σ ss′, which estimates it."""
        is_exact = self.is_outcome and not self.has_checked_rows
        information = np.asarray(self.counts(theta, expected=True).information)
        for version in (self, replace(self, label=1 - self.label))[: 1 + is_exact]:
            logs, scores = version.by_row(theta)
            # A label that is impossible here adds no usable term.
            roots = np.sqrt(self.weights * (np.exp(logs) if is_exact else 1))
            scores = (
                np.where(np.isfinite(scores) & (roots > 0), scores, 0).clip(-1e100, 1e100) * roots
            )
            information = information + scores @ scores.T
        return information

    def take(self, rows: Ints, weights: Floats) -> Self:
        return replace(
            self,
            predictors=self.predictors.take(rows),
            label=self.label[rows],
            truth=self.truth[rows],
            y=self.y[rows],
            offset=self.offset[rows],
            weights=weights,
        )

    def _rows_at(self, rows: slice, eta: list[Floats], s: Floats, h: Floats) -> Floats:
        offset, label, truth = self.offset[rows], self.label[rows], self.truth[rows]
        prior = link_rows(self.link, eta[TRUTH] + offset if self.is_outcome else eta[TRUTH])
        first, second = (
            link_rows(LOGIT, rate) if varies else np.array([rate, 1 - rate, [1.0], [0.0]])
            for rate, varies in zip(eta[FALSE_POSITIVE:IF_0], self.varies, strict=True)
        )
        totals = np.empty(len(label))
        if self.is_outcome:
            label_rows(prior, first, second, label, truth, _NO_OUTCOME, totals, s, h)
            return np.log(totals)
        log_sigma = eta[LOG_SIGMA][0] if self.family == LINEAR else 0.0
        if_0, if_1 = (
            glm_rows(self.family, eta[slot] + offset, self.y[rows], np.exp(log_sigma))
            for slot in (IF_0, IF_1)
        )
        logs = np.where([truth == 1, truth == 0], -np.inf, [if_0[0], if_1[0]])
        largest = logs.max(axis=0)
        label_rows(prior, first, second, label, truth, np.exp(logs - largest), totals, s, h)
        outcome_rows(if_0, if_1, s, h)
        return np.asarray(np.log(totals) + largest - log_sigma)


@dataclass(frozen=True)
class _Block:
    """Coefficients with one basis, and the matrix that they multiply in each predictor."""

    names: list[list[str]]  # one list for each time that they are reported
    basis: Basis
    matrices: dict[int, Floats | None]


def mixture_of(sample: Sample, whiten: bool = True) -> Mixture:
    """Without `whiten`, θ is in the user's units."""
    model, blocks = sample.model, _blocks(sample, whiten)
    owners = sorted((slot, at) for at, block in enumerate(blocks) for slot in block.matrices)
    ends = np.cumsum([len(block.basis.centre) for block in blocks])
    rotations = np.split(block_diag(*(block.basis.rotation for block in blocks)), ends[:-1])
    predictors = Predictors(
        tuple(blocks[at].matrices[slot] for slot, at in owners),
        tuple(blocks[at].basis.centre for _, at in owners),
        np.vstack([rotations[at] for _, at in owners]),
    )
    knowledge = model.error.error_rates
    first_varies, second_varies = (model.error.rates_vary and r is None for r in knowledge)
    return Mixture(
        predictors,
        model.code,
        sample.label,
        sample.truth,
        sample.y,
        sample.offset,
        sample.weights,
        knowledge,
        (first_varies, second_varies),
        model.error.truth is not None,
        tuple(name for block in blocks for names in block.names for name in names),
        block_diag(*(np.tile(b.basis.to_original, (len(b.names), 1)) for b in blocks)),
    )


def _blocks(sample: Sample, whiten: bool) -> list[_Block]:
    """In the order in which parameters are reported."""
    model, error = sample.model, sample.model.error
    names = list(model.design.names)

    def basis_of(matrix: Floats, names: tuple[str, ...]) -> Basis:
        return Basis.whitening(matrix, names) if whiten else Basis.identity(len(names))

    basis = sample.basis if whiten else Basis.identity(len(names))
    if model.truth_design is None:
        blocks = [_Block([names], basis, {TRUTH: sample.matrix})]
    else:
        blocks = [_Block([names], basis, dict(zip((IF_0, IF_1), sample.if_true, strict=True)))]
        if model.code == LINEAR:
            blocks.append(_Block([["log_sigma"]], Basis.identity(1), {LOG_SIGMA: None}))
        terms = model.truth_design.names
        reported = [[f"truth:{term}" for term in terms]]
        blocks.append(
            _Block(reported, basis_of(sample.covariates, terms), {TRUTH: sample.covariates})
        )
    for sides in [(0, 1)] if error.equal else [(0,), (1,)]:
        matrix: Floats | None
        known, terms = error.error_rates[sides[0]], model.rate_design.names
        if error.rates_vary and known is None:
            reported = [[f"logit_{RATE_NAMES[side]}:{term}" for term in terms] for side in sides]
            matrix, basis = sample.rate_matrix, basis_of(sample.rate_matrix, terms)
        else:
            reported = [] if isinstance(known, float) else [[RATE_NAMES[side]] for side in sides]
            matrix, basis = None, Basis.identity(1)
        blocks.append(_Block(reported, basis, {RATE_SLOTS[side]: matrix for side in sides}))
    return blocks
