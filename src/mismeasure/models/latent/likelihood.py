"""One likelihood for a misclassified outcome or regressor, whatever is known of the rates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, gammaln

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.knowledge import RATE_NAMES, Rate
from mismeasure.inference.basis import Basis
from mismeasure.inference.estimates import Parameter, Role, error_rate
from mismeasure.inference.links import LOGIT
from mismeasure.inference.optimise import Point
from mismeasure.models.error_model import ErrorModel
from mismeasure.models.families.glm import LINEAR, POISSON, glm_rows, link_rows
from mismeasure.models.labelled import LabelledFrame
from mismeasure.models.latent.kernel import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    IF_0,
    IF_1,
    LOG_SIGMA,
    TRUTH,
    label_rows,
    outcome_rows,
)
from mismeasure.models.predictors import Predictors

RATE_SLOTS = (FALSE_POSITIVE, FALSE_NEGATIVE)
_NO_OUTCOME = np.ones((2, 1))


@dataclass(frozen=True)
class LatentClass:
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
    parameters: tuple[Parameter, ...]  # those that are reported,
    jacobian: Floats  # which are jacobian @ θ

    @cached_property
    def error_model(self) -> ErrorModel:
        return ErrorModel.binary(self.knowledge)

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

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

    @np.errstate(all="ignore")
    def __call__(self, theta: Floats) -> Point | None:
        # Swapping the classes fits as well, unless checked rows say which is which.
        if not self.has_checked_rows and self.typical_rates(theta).sum() >= 1:
            return None
        rows = self.predictors.sweep(self._rows_at, theta, self.weights)
        counts = self._evidence(theta)
        information = np.asarray(rows.information) + np.asarray(counts.information)
        if not np.isfinite(information).all():  # some label is all but impossible
            return None
        return Point(rows.value + counts.value, rows.gradient + counts.gradient, information)

    def _evidence(self, theta: Floats) -> Point:
        """What the validation counts add."""
        own = self.error_model.evidence(theta[self.rate_positions])
        spread = np.eye(len(theta))[:, self.rate_positions]
        information = spread @ np.asarray(own.information) @ spread.T
        return Point(own.value, spread @ own.gradient, information)

    def outside_information(self, theta: Floats) -> Floats:
        return np.asarray(self._evidence(theta).information)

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
        information, positions = np.zeros((len(theta), len(theta))), self.rate_positions
        variances = theta[positions] * (1 - theta[positions])
        variances[variances == 0] = 1
        information[positions, positions] = self.error_model.trials / variances
        for version in [self, replace(self, label=1 - self.label)] if is_exact else [self]:
            logs, scores = version.by_row(theta)
            # A label that is impossible here adds no usable term.
            roots = np.sqrt(self.weights * (np.exp(logs) if is_exact else 1))
            is_usable = np.isfinite(scores) & (roots > 0)
            scores = np.where(is_usable, scores, 0).clip(-1e100, 1e100) * roots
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

    parameters: list[list[Parameter]]  # one list for each time that they are reported
    basis: Basis
    matrices: dict[int, Floats | None]


def latent_class(rows: LabelledFrame, whiten: bool = True) -> LatentClass:
    """Without `whiten`, θ is in the user's units."""
    blocks, error = list(_blocks(rows, whiten)), rows.error
    owners = sorted((slot, at) for at, block in enumerate(blocks) for slot in block.matrices)
    ends = np.cumsum([len(block.basis.centre) for block in blocks])
    rotations = np.split(block_diag(*(block.basis.rotation for block in blocks)), ends[:-1])
    predictors = Predictors(
        tuple(blocks[at].matrices[slot] for slot, at in owners),
        tuple(blocks[at].basis.centre for _, at in owners),
        np.vstack([rotations[at] for _, at in owners]),
    )
    first_varies, second_varies = (error.rates_vary and r is None for r in error.error_rates)
    return LatentClass(
        predictors,
        rows.family.code,
        rows.label.values,
        rows.truth,
        rows.outcome,
        rows.frame.offset,
        rows.frame.weights,
        error.error_rates,
        (first_varies, second_varies),
        error.truth is not None,
        tuple(chain.from_iterable(chain(*block.parameters) for block in blocks)),
        block_diag(*(np.tile(b.basis.to_original, (len(b.parameters), 1)) for b in blocks)),
    )


def _blocks(rows: LabelledFrame, whiten: bool) -> Iterator[_Block]:
    """In the order in which parameters are reported."""
    frame, error = rows.frame, rows.error

    def auxiliary(design: str, prefixes: list[str], slots: list[int]) -> _Block:
        names, matrix = frame.designs[design].names, frame.matrices[design]
        reported = [[Parameter(f"{p}:{name}", Role.AUXILIARY) for name in names] for p in prefixes]
        basis = Basis.of_design(matrix, names) if whiten else Basis.identity(len(names))
        return _Block(reported, basis, dict.fromkeys(slots, matrix))

    basis = rows.equation.basis if whiten else Basis.identity(len(rows.family.parameters))
    if rows.is_outcome:
        yield _Block([rows.family.parameters], basis, {TRUTH: frame.matrices["location"]})
    else:
        if_0, if_1 = rows.if_true
        yield _Block([rows.family.parameters], basis, {IF_0: if_0, IF_1: if_1})
        if rows.family.code == LINEAR:
            log_sigma = Parameter("log_sigma", Role.QUANTITY)
            yield _Block([[log_sigma]], Basis.identity(1), {LOG_SIGMA: None})
        yield auxiliary("truth", ["truth"], [TRUTH])
    for sides in [(0, 1)] if error.equal else [(0,), (1,)]:
        known, slots = error.error_rates[sides[0]], [RATE_SLOTS[side] for side in sides]
        names = [RATE_NAMES[side] for side in sides]
        if error.rates_vary and known is None:
            yield auxiliary("rates", [f"logit_{name}" for name in names], slots)
        else:
            reported = [] if isinstance(known, float) else [[error_rate(name)] for name in names]
            yield _Block(reported, Basis.identity(1), dict.fromkeys(slots))
