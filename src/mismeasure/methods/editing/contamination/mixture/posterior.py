"""For a run of rows from one cell: their white residuals, and how likely each is to be wrong.

With e the white residual, d = e′e, κ = λ/α and n observed responses, the log odds of an error are

    g = logit w − (n/2) log α + κd/2        (Di Zio and Guarnera 2013)
"""

import math

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.inference.compiled import subroutine

RUN = 256  # rows at a time, so that the work arrays stay in the fastest cache

# The rows of `state`, which is (classes, STATES, RUN): d, P(error), 1 − P(error), P(class).
DISTANCE, WRONG, RIGHT, CLASS, STATES = range(5)
WHITENER, PROJECTOR, _BASIS, _COMBINATION, MATRICES = range(5)


def work_arrays(classes: int, q: int, p: int) -> tuple[Floats, Floats, Floats, Floats]:
    """`matrices`, `residual`, `v` and `state`, which the subroutines here fill."""
    v, state = np.empty((classes, q + p, RUN)), np.ones((classes, STATES, RUN))
    return np.empty((MATRICES, p, p)), np.empty((p, RUN)), v, state


@subroutine
def whiten(
    factor: Floats, block: int, observed: Bools, cell: int, matrices: Floats
) -> tuple[float, int]:
    """Fill the whitener W, the pseudo-inverse of L's observed rows, and the projector WL.

    Returns ½ log|Σ| over the observed responses, and their number. Gram-Schmidt works on L
    itself, because forming Σ would square its condition number.
    """
    p = factor.shape[1]
    for a in range(p):
        for b in range(p):
            matrices[WHITENER, a, b] = matrices[PROJECTOR, a, b] = 0.0
            matrices[_BASIS, a, b] = factor[block, a, b] * observed[cell, a]
            matrices[_COMBINATION, a, b] = a == b
    half_log_determinant, seen = 0.0, 0
    for j in range(p):
        if not observed[cell, j]:
            continue
        for earlier in range(j + 1):
            overlap = 0.0
            for b in range(p):
                overlap += matrices[_BASIS, earlier, b] * matrices[_BASIS, j, b]
            for part in range(_BASIS, MATRICES):
                for b in range(p):
                    if earlier < j:
                        matrices[part, j, b] -= overlap * matrices[part, earlier, b]
                    else:
                        matrices[part, j, b] /= math.sqrt(overlap)
        half_log_determinant += 0.5 * math.log(overlap)
        seen += 1
        for a in range(p):
            for b in range(p):
                matrices[WHITENER, a, b] += matrices[_BASIS, j, a] * matrices[_COMBINATION, j, b]
                matrices[PROJECTOR, a, b] += matrices[_BASIS, j, a] * matrices[_BASIS, j, b]
    return half_log_determinant, seen


@subroutine
def white_residuals(
    x: Floats,
    z: Floats,
    first: int,
    size: int,
    coef: Floats,
    block: int,
    shifts: Floats,
    matrices: Floats,
    residual: Floats,
    v: Floats,
    state: Floats,
) -> None:
    """Fill v = (x, e), which is (classes, q + p, RUN), and the distances, for each class."""
    q, p = len(x), len(z)
    # An unsigned position spares the test for a negative index, which would stop vectorisation.
    start = np.uint64(first)
    for c in range(len(shifts)):
        for a in range(q):
            for i in range(size):
                v[c, a, i] = x[a, start + np.uint64(i)]
        for j in range(p):
            shift = shifts[c, j]
            for i in range(size):
                residual[j, i] = z[j, start + np.uint64(i)] - shift
                v[c, q + j, i] = 0.0
            for a in range(q):
                slope = coef[block, a, j]
                for i in range(size):
                    residual[j, i] -= slope * v[c, a, i]
        for i in range(size):
            state[c, DISTANCE, i] = 0.0
        for j in range(p):
            for k in range(p):
                weight = matrices[WHITENER, j, k]
                if weight != 0:
                    for i in range(size):
                        v[c, q + j, i] += weight * residual[k, i]
            for i in range(size):
                state[c, DISTANCE, i] += v[c, q + j, i] * v[c, q + j, i]


@subroutine
def error_probabilities(
    state: Floats, size: int, seen: int, shared: Floats, log_shares: Floats
) -> float:
    """Fill the probabilities. Returns the log-likelihood, short of the Gaussian constants."""
    log_alpha, logit_rate = shared[0], shared[1]
    shrink = math.exp(-log_alpha)
    log_right = -math.log1p(math.exp(logit_rate))
    log_wrong = log_right + logit_rate - 0.5 * seen * log_alpha
    classes = len(log_shares)
    # Each likelihood is its larger part times a factor in [1, 2]: one logarithm serves the run.
    factors = 1.0
    for c in range(classes):
        for i in range(size):
            right = log_right - 0.5 * state[c, DISTANCE, i]
            wrong = log_wrong - 0.5 * state[c, DISTANCE, i] * shrink
            state[c, CLASS, i] = max(right, wrong) + log_shares[c]
            state[c, WRONG, i] = wrong - right
        for i in range(size):
            state[c, RIGHT, i] = math.exp(-min(abs(state[c, WRONG, i]), 700.0))
        for i in range(size):
            odds, is_wrong = state[c, RIGHT, i], state[c, WRONG, i] > 0
            larger = 1 / (1 + odds)
            factors *= 1 + odds
            state[c, WRONG, i] = larger if is_wrong else odds * larger
            state[c, RIGHT, i] = odds * larger if is_wrong else larger
    loglik = 0.0
    if classes == 1:
        for i in range(size):
            loglik += state[0, CLASS, i]
            state[0, CLASS, i] = 1.0
        return loglik + math.log(factors)
    for i in range(size):
        top, total = -math.inf, 0.0
        for c in range(classes):
            top = max(top, state[c, CLASS, i])
        for c in range(classes):
            larger = max(state[c, WRONG, i], state[c, RIGHT, i])
            state[c, CLASS, i] = math.exp(max(state[c, CLASS, i] - top, -300.0)) / larger
            total += state[c, CLASS, i]
        for c in range(classes):
            state[c, CLASS, i] /= total
        loglik += top + math.log(total)
    return loglik
