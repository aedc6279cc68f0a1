"""Wrong answers: their rate from repeated triples, and the correction of shares for them.

A wrong answer names either other object equally often, so at error rate ε a true share p is seen
as ε/2 + (1 − 3ε/2)p, and two answers to one triple agree with probability (1 + 2(1 − 3ε/2)²)/3.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.intervals import wilson_interval
from mismeasure.methods.comparisons.counting import TripleCounts

GUESSING = 2 / 3  # the error rate of answers picked at random
FEWEST_REPEATED = 20


def signal(rate: float) -> float:
    """The factor by which wrong answers shrink differences between shares."""
    return 1 - rate / GUESSING


def corrected(share: Floats, rate: float) -> Floats:
    return (share - rate / 2) / signal(rate)


def _rate_at(agreement: float) -> float:
    return float(GUESSING * (1 - np.sqrt(max(3 * agreement - 1, 0) / 2)))


@dataclass(frozen=True)
class Repeats:
    """How well the answers to triples that were asked more than once agree."""

    triples: int
    agreement: float = np.nan  # NaN if the triples are too few
    worth: float = np.nan  # the number of independent pairs of answers that would be as precise

    @classmethod
    def among(cls, triples: TripleCounts) -> Self:
        votes = triples.votes[:, triples.answers > 1].astype(np.float64)
        answers = votes.sum(axis=0)
        if len(answers) < FEWEST_REPEATED:
            return cls(len(answers))
        agreeing = (votes * (votes - 1)).sum(axis=0) / (answers * (answers - 1))
        agreement = float(np.average(agreeing, weights=answers))
        return cls(len(answers), agreement, _effective_size(agreeing, answers, agreement))

    @property
    def rate(self) -> float:
        return _rate_at(self.agreement)

    @property
    def variance(self) -> float:
        """Of `rate`, by the delta method."""
        if not self.rate < GUESSING:
            return np.nan
        return self.agreement * (1 - self.agreement) / self.worth / (2 * signal(self.rate)) ** 2

    @property
    def beat_guessing(self) -> bool:
        return self.interval()[1] < GUESSING

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        lower, upper = wilson_interval(self.agreement * self.worth, self.worth, level)
        return _rate_at(float(upper)), _rate_at(float(lower))


def _effective_size(agreeing: Floats, answers: Floats, agreement: float) -> float:
    """Pairs of answers overlap, and some triples are harder than others; allow for the worse."""
    rate, weights = _rate_at(agreement), answers / answers.sum()
    # Hoeffding's variance of a U-statistic, from the correlation of pairs that share an answer.
    overlap = signal(rate) ** 2 * (1 - rate) / (max(agreement, 1 / 3) * (1 + signal(rate)))
    expected = weights**2 @ ((2 + 4 * (answers - 2) * overlap) / (answers * (answers - 1)))
    if not 0 < agreement < 1:
        return float(1 / expected)
    observed = weights**2 @ (agreeing - agreement) ** 2 / (agreement * (1 - agreement))
    return float(1 / max(expected, observed))
