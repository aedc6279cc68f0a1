"""Lens depth: the share of an object's triples in which it is the central one.

Each distinct triple counts once, with its answers averaged. Otherwise the few triples that are
asked again and again, to check on those who answer, would decide the depth of their members.
"""

from dataclasses import dataclass
from math import comb
from typing import Annotated, Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.records import Axes
from mismeasure.inference.intervals import wilson_interval
from mismeasure.methods.comparisons.counting import TripleCounts
from mismeasure.methods.comparisons.noise import corrected, signal

# Ranks draw each share towards the mean of 1/3 as this many further triples would, so that an
# object seen twice is neither the medoid nor an outlier by luck.
PRIOR_TRIPLES = 12


@dataclass(frozen=True)
class Depths:
    """One entry for each object."""

    triples: Annotated[Ints, Axes("objects")]
    share: Annotated[Floats, Axes("objects")]  # as seen, wrong answers included
    noise_left: Annotated[Floats, Axes("objects")]  # of its variance, once repeats are averaged

    @classmethod
    def of(cls, triples: TripleCounts) -> Self:
        weight, count = 1 / triples.answers, triples.by_object(1.0)
        share = triples.by_object(triples.votes * weight) / count
        return cls(count.astype(np.intp), share, triples.by_object(weight) / count)

    @property
    def order(self) -> Ints:
        """The objects, deepest first."""
        shrunk = (self.share * self.triples + PRIOR_TRIPLES / 3) / (self.triples + PRIOR_TRIPLES)
        return np.argsort(-shrunk, kind="stable")

    def estimate(self, rate: float) -> Floats:
        return corrected(self.share, rate).clip(0, 1)

    def interval(
        self, rate: float, rate_limits: tuple[float, float], level: float
    ) -> tuple[Floats, Floats]:
        """Wilson's limits, widened in quadrature by what the error rate's own limits would do."""
        size = self._effective_size(rate)
        depth = corrected(self.share, rate)
        lower, upper = wilson_interval(self.share * size, size, level)
        moved = np.array([corrected(self.share, limit) - depth for limit in rate_limits])
        below = np.hypot(depth - corrected(lower, rate), moved.min(axis=0))
        above = np.hypot(corrected(upper, rate) - depth, moved.max(axis=0))
        return (depth - below).clip(0, 1), (depth + above).clip(0, 1)

    def _effective_size(self, rate: float) -> Floats:
        """The number of independent answers that would be as precise.

        The variance from the choice of triples vanishes as they run out, and that from wrong
        answers as they are repeated.
        """
        depth = self.estimate(rate).clip(1e-9, 1 - 1e-9)
        seen = rate / 2 + signal(rate) * depth
        from_choice = signal(rate) ** 2 * depth * (1 - depth) / (seen * (1 - seen))
        unasked = 1 - self.triples / comb(len(depth) - 1, 2)
        variance = from_choice * unasked + (1 - from_choice) * self.noise_left
        return np.asarray(self.triples / np.maximum(variance, 1e-24))


def depths_by_class(triples: TripleCounts, classes: Ints) -> Floats:
    """(objects, classes): depth among the triples whose other two members are of that class.

    It is NaN where there is no such triple. `classes` is -1 for objects without a label.
    """
    count = int(classes.max()) + 1
    central, seen = np.zeros((2, triples.size * count))
    of_member, answers = classes.astype(np.int32)[triples.members], triples.answers
    for member in range(3):
        other = of_member[member - 1]
        alike = np.flatnonzero((other == of_member[member - 2]) & (other >= 0))
        cells = triples.members[member, alike] * np.intp(count) + other[alike]
        central += np.bincount(cells, triples.votes[member, alike] / answers[alike], len(seen))
        seen += np.bincount(cells, minlength=len(seen))
    return (central / np.where(seen, seen, np.nan)).reshape(-1, count)
