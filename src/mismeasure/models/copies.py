"""Weighted copies of each row: the one idea behind every correction of a wrong column.

A row stands once for each value that the column might truly have. Its shares in these copies add
up to 1 and may be negative. Two-phase estimation and the corrected score differ only in the shares.
"""

from dataclasses import dataclass
from functools import reduce
from operator import iadd

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.optimise import Point
from mismeasure.models.family import Equation


@dataclass(frozen=True)
class Copies:
    """An equation over the same rows, whatever the family and whichever column is wrong."""

    versions: tuple[Equation, ...]  # in one basis
    shares: Floats  # (versions, rows)

    def __call__(self, theta: Floats, weights: Floats) -> Point | None:
        value, gradient, information = 0.0, np.zeros(len(theta)), np.zeros((len(theta),) * 2)
        for version, shares in zip(self.versions, self.shares, strict=True):
            if (point := version(theta, weights * shares)) is None:
                return None
            value += point.value
            gradient += point.gradient
            information += np.asarray(point.information)
        return Point(value, gradient, information)

    def by_row(self, theta: Floats) -> tuple[Floats, Floats]:
        parts = [version.by_row(theta) for version in self.versions]
        for (logs, scores), shares in zip(parts, self.shares, strict=True):
            logs *= shares
            scores *= shares
        # They are added in place, because the scores are as large as the design.
        logs, scores = (reduce(iadd, each) for each in zip(*parts, strict=True))
        return logs, scores
