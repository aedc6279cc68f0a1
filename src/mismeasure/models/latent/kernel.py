"""Each row's likelihood over both true classes, with its derivatives by the linear predictors."""

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.compiled import in_place
from mismeasure.models.families.glm import Terms

# The predictors: of the true value, of each rate, of the outcome if truly 0 or 1, and of log σ.
TRUTH, FALSE_POSITIVE, FALSE_NEGATIVE, IF_0, IF_1, LOG_SIGMA = range(6)


@in_place
def label_rows(
    prior: Floats,
    false_positive: Floats,
    false_negative: Floats,
    label: Floats,
    truth: Floats,
    densities: Floats,
    totals: Floats,
    s: Floats,
    h: Floats,
) -> None:
    """L = Σₜ P(t | x) P(label | t) f(y | t), over the values t that `truth` allows.

    The first three arrays hold a probability, its complement and two derivatives; `densities` holds
    f(y | t). Any but the first may have one column for all rows. This fills `totals` with L, `s`
    with the slopes of log L and `h` with ss′ − L″/L. Nothing is divided by a rate, which may be 0.
    """
    # Unsigned indices spare the checks for negative ones.
    last_j, last_k = np.uintp(false_positive.shape[1] - 1), np.uintp(false_negative.shape[1] - 1)
    last = np.uintp(densities.shape[1] - 1)
    for i in range(np.uintp(len(label))):
        p, q, f, bend = prior[0, i], prior[1, i], prior[2, i], prior[3, i]
        j, k, at = np.minimum(i, last_j), np.minimum(i, last_k), np.minimum(i, last)
        one, zero, sign = label[i], 1 - label[i], 2 * label[i] - 1
        b0 = one * false_positive[0, j] + zero * false_positive[1, j]
        b1 = zero * false_negative[0, k] + one * false_negative[1, k]
        slope0, bend0 = sign * false_positive[2, j], sign * false_positive[3, j]
        slope1, bend1 = -sign * false_negative[2, k], -sign * false_negative[3, k]
        c0, c1 = densities[0, at] * (truth[i] != 1), densities[1, at] * (truth[i] != 0)
        totals[i] = total = c0 * q * b0 + c1 * p * b1
        c0, c1 = c0 / total, c1 / total
        st, s0, s1 = f * (c1 * b1 - c0 * b0), c0 * q * slope0, c1 * p * slope1
        s[0, i], s[1, i], s[2, i] = st, s0, s1
        h[0, 0, i] = st * st - bend * (c1 * b1 - c0 * b0)
        h[1, 0, i], h[1, 1, i] = s0 * st + f * c0 * slope0, s0 * s0 - c0 * q * bend0
        h[2, 0, i], h[2, 2, i] = s1 * st - f * c1 * slope1, s1 * s1 - c1 * p * bend1
        h[2, 1, i] = s1 * s0
        if len(s) > IF_0:
            s[IF_0, i], s[IF_1, i] = c0 * q * b0, c1 * p * b1


def outcome_rows(if_0: Terms, if_1: Terms, s: Floats, h: Floats) -> None:
    """Complete `s` and `h` for a regressor. `label_rows` has left the posterior in s[IF_0:].

    The outcome meets the other predictors only through the posterior, whose slopes are d.
    """
    (log0, r0, h0), (log1, r1, h1) = if_0, if_1
    w0, w1 = s[IF_0].copy(), s[IF_1].copy()
    mixed = w0 * w1
    # The true value's model is a logit, so its predictor moves the posterior's logit one for one.
    d = np.array([mixed, -w1 * s[FALSE_POSITIVE], w0 * s[FALSE_NEGATIVE]])
    s[IF_0], h[IF_0, :IF_0], h[IF_0, IF_0] = w0 * r0, r0 * d, w0 * h0 - mixed * r0 * r0
    s[IF_1], h[IF_1, :IF_0], h[IF_1, IF_1] = w1 * r1, -r1 * d, w1 * h1 - mixed * r1 * r1
    h[IF_1, IF_0] = mixed * r0 * r1
    if len(s) > LOG_SIGMA:
        square, gap = -2 * (w0 * log0 + w1 * log1), 2 * (log0 - log1)
        s[LOG_SIGMA], h[LOG_SIGMA, :IF_0] = square - 1, -gap * d
        h[LOG_SIGMA, IF_0] = r0 * (2 * w0 + mixed * gap)
        h[LOG_SIGMA, IF_1] = r1 * (2 * w1 - mixed * gap)
        h[LOG_SIGMA, LOG_SIGMA] = 2 * square - mixed * gap * gap
