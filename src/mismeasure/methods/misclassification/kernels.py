"""Log-likelihoods in which each row depends on the parameters through a few linear predictors.

A row kernel gives derivatives by the predictors, and `Predictors.sweep` turns them into a gradient
and an information matrix, one cache-sized chunk of rows at a time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.compiled import inlined, kernel
from mismeasure.inference.links import LOGIT, link_at
from mismeasure.inference.optimise import Point

# The first two share their codes with the links.
FAMILIES = ("logit", "probit", "linear", "poisson")
LINEAR, POISSON = 2, 3
# The predictors: of the true value, of each rate, of the outcome if truly 0 or 1, and of log σ.
TRUTH, FALSE_POSITIVE, FALSE_NEGATIVE, IF_0, IF_1, LOG_SIGMA = range(6)
CHUNK = 2_048

# (rows, their predictors, scores to fill, curvatures to fill) -> the rows' log-likelihoods
RowKernel: TypeAlias = Callable[[slice, Floats, Floats, Floats], Floats]


@dataclass(frozen=True)
class Predictors:
    """Column j adds `columns[j] * theta[positions[j]]` to the predictor `slots[j]`."""

    columns: Floats  # (columns, rows), in the order of their slots
    slots: Ints
    positions: Ints

    def take(self, rows: Ints) -> Self:
        return replace(self, columns=self.columns.take(rows, axis=1))

    def sweep(self, rows_at: RowKernel, theta: Floats, weights: Floats) -> Point:
        gradient, information = np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
        count, coefficients, value = int(self.slots[-1]) + 1, theta[self.positions], 0.0
        for start in range(0, len(weights), CHUNK):
            rows = slice(start, start + CHUNK)
            size = len(weights[rows])
            eta, scores = np.zeros((count, size)), np.empty((count, size))
            curvatures = np.empty((count, count, size))
            _predict(self.columns, self.slots, coefficients, start, eta)
            logs = rows_at(rows, eta, scores, curvatures)
            value += _accumulate(
                self.columns, self.slots, self.positions, start, weights[rows],
                logs, scores, curvatures, gradient, information,
            )  # fmt: skip
        return Point(value, gradient, information)

    def by_row(self, rows_at: RowKernel, theta: Floats) -> tuple[Floats, Floats]:
        """Each row's log-likelihood, and its scores: (parameters, rows)."""
        logs, by_slot = [], []

        def keep(rows: slice, eta: Floats, scores: Floats, curvatures: Floats) -> Floats:
            logs.append(rows_at(rows, eta, scores, curvatures))
            by_slot.append(scores)
            return logs[-1]

        self.sweep(keep, theta, np.zeros(self.columns.shape[1]))
        slopes, scores = np.hstack(by_slot), np.zeros((len(theta), self.columns.shape[1]))
        for column, slot, position in zip(self.columns, self.slots, self.positions, strict=True):
            scores[position] += column * slopes[slot]
        return np.concatenate(logs), scores


@kernel
def _predict(columns: Floats, slots: Ints, coefficients: Floats, start: int, eta: Floats) -> None:
    for j in range(len(slots)):
        column, predictor = columns[j, start:], eta[slots[j]]
        for i in range(len(predictor)):
            predictor[i] += coefficients[j] * column[i]


@kernel
def _accumulate(
    columns: Floats,
    slots: Ints,
    positions: Ints,
    start: int,
    weights: Floats,
    logs: Floats,
    scores: Floats,
    curvatures: Floats,
    gradient: Floats,
    information: Floats,
) -> float:
    weighted = np.empty(len(weights))
    for j in range(len(slots)):
        column, score, total = columns[j, start:], scores[slots[j]], 0.0
        for i in range(len(weights)):
            total += weights[i] * score[i] * column[i]
        gradient[positions[j]] += total
        for k in range(j + 1):
            if k == 0 or slots[k] != slots[k - 1]:
                curvature = curvatures[slots[j], slots[k]]
                for i in range(len(weights)):
                    weighted[i] = weights[i] * curvature[i] * column[i]
            other, total = columns[k, start:], 0.0
            for i in range(len(weights)):
                total += weighted[i] * other[i]
            information[positions[j], positions[k]] += total
            if k < j:
                information[positions[k], positions[j]] += total
    value = 0.0
    for i in range(len(weights)):
        value += weights[i] * logs[i]
    return value


@kernel
def glm_rows(family: int, eta: Floats, offset: Floats, y: Floats, sigma: float) -> Floats:
    """Log-density less its constant, its slope in η, and minus its curvature: (3, rows)."""
    out = np.empty((3, len(eta)))
    for i in range(len(eta)):
        a = eta[i] + offset[i]
        if family == LINEAR:
            e = (y[i] - a) / sigma
            log, slope, curvature = -0.5 * e * e, e / sigma, 1 / (sigma * sigma)
        elif family == POISSON:
            mean = math.exp(a)
            log, slope, curvature = y[i] * a - mean, y[i] - mean, mean
        else:
            sign = 2 * y[i] - 1  # both links are symmetric
            p, _, f, bend, _ = link_at(family, sign * a)
            p = max(p, 1e-300)
            log, slope = math.log(p), sign * f / p
            curvature = slope * slope - bend / p
        out[0, i], out[1, i], out[2, i] = log, slope, curvature
    return out


@kernel
def _logistic(a: float) -> tuple[float, float, float, float]:
    p, q, f, bend, _ = link_at(LOGIT, a)
    return p, q, f, bend


@inlined
def _label_chance(varies: bool, a: float, is_error: bool) -> tuple[float, float, float]:
    """P(label | true value), with two derivatives by the rate's predictor."""
    rate, rest, slope, bend = _logistic(a) if varies else (a, 1 - a, 1.0, 0.0)
    return (rate, slope, bend) if is_error else (rest, -slope, -bend)


@kernel
def mixture_rows(
    link: int,
    varies: tuple[bool, bool],
    label: Floats,
    truth: Floats,
    eta: Floats,
    if_0: Floats,
    if_1: Floats,
    scores: Floats,
    curvatures: Floats,
) -> Floats:
    """log L for L = Σₜ P(t | x) P(label | t) f(y | t), over the values t that `truth` allows.

    `if_0` and `if_1` are `glm_rows` of the outcome, and empty if the label is the outcome.
    The curvature is ss′ − L″/L, lower triangle only. Nothing is divided by a rate, which may be 0.
    """
    logs = np.empty(len(label))
    s, h, count = scores, curvatures, len(eta)
    for i in range(len(label)):
        p, q, f, bend, _ = link_at(link, eta[TRUTH, i])
        b0, slope0, bend0 = _label_chance(varies[0], eta[FALSE_POSITIVE, i], label[i] == 1)
        b1, slope1, bend1 = _label_chance(varies[1], eta[FALSE_NEGATIVE, i], label[i] == 0)
        c0, c1, shift = 1.0 * (truth[i] != 1), 1.0 * (truth[i] != 0), 0.0
        if count > IF_0:
            log0, log1 = if_0[0, i] if c0 else -np.inf, if_1[0, i] if c1 else -np.inf
            shift = max(log0, log1)
            c0, c1 = math.exp(log0 - shift), math.exp(log1 - shift)
        total = c0 * q * b0 + c1 * p * b1
        logs[i] = math.log(total) + shift
        c0, c1 = c0 / total, c1 / total
        t0, t1 = -f * c0 * b0, f * c1 * b1
        st, s0, s1 = t0 + t1, c0 * q * slope0, c1 * p * slope1
        s[0, i], s[1, i], s[2, i] = st, s0, s1
        h[0, 0, i] = st * st - bend * (c1 * b1 - c0 * b0)
        h[1, 0, i], h[1, 1, i] = s0 * st + f * c0 * slope0, s0 * s0 - c0 * q * bend0
        h[2, 0, i], h[2, 2, i] = s1 * st - f * c1 * slope1, s1 * s1 - c1 * p * bend1
        h[2, 1, i] = s1 * s0
        if count > IF_0:
            # The outcome meets the rest only through the posterior, whose slopes are d.
            w0, w1, r0, r1 = c0 * q * b0, c1 * p * b1, if_0[1, i], if_1[1, i]
            d, mixed = (w0 * t1 - w1 * t0, -w1 * s0, w0 * s1), w0 * w1
            gap = 2 * (if_0[0, i] - if_1[0, i])  # between the two scores of log σ
            for k in range(IF_0):
                h[3, k, i], h[4, k, i] = r0 * d[k], -r1 * d[k]
                if count > LOG_SIGMA:
                    h[5, k, i] = -gap * d[k]
            s[3, i], s[4, i] = w0 * r0, w1 * r1
            h[3, 3, i], h[4, 3, i] = w0 * if_0[2, i] - mixed * r0 * r0, mixed * r0 * r1
            h[4, 4, i] = w1 * if_1[2, i] - mixed * r1 * r1
            if count > LOG_SIGMA:
                square = -2 * (w0 * if_0[0, i] + w1 * if_1[0, i])
                logs[i] -= eta[LOG_SIGMA, i]
                s[5, i], h[5, 5, i] = square - 1, 2 * square - mixed * gap * gap
                h[5, 3, i], h[5, 4, i] = r0 * (2 * w0 + mixed * gap), r1 * (2 * w1 - mixed * gap)
    return logs
