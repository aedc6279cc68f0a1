"""Log-likelihoods in which each row depends on the parameters through a few linear predictors.

A row kernel gives derivatives by the predictors, and `sweep` turns them into a gradient and an
information matrix. Rows go through in cache-sized chunks, and the designs are never copied whole.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.compiled import in_place
from mismeasure.inference.optimise import Point

CHUNK = 8_040  # not a power of 2, which would put every array's rows on the same cache lines
BLOCK = 512  # rows of a wide design that fit in the second cache
CACHED_CELLS = 64_000  # of a matrix that is being transposed

# (rows, their predictors, slopes to fill, curvatures to fill) -> the rows' log-likelihoods
RowKernel: TypeAlias = Callable[[slice, list[Floats], Floats, Floats], Floats]


class _Chunk(NamedTuple):
    rows: slice
    columns: Floats  # (columns, rows), centred
    logs: Floats
    slopes: Floats  # (predictors, rows)
    curvatures: Floats  # (predictors, predictors, rows), lower triangle


@dataclass(frozen=True)
class Predictors:
    """Each predictor is its centred matrix times its share of `embedding` θ."""

    matrices: tuple[Floats | None, ...]  # (rows, columns); None where a predictor is one number
    centres: tuple[Floats, ...]
    embedding: Floats  # (all columns, parameters)

    @cached_property
    def slots(self) -> Ints:
        """The predictor to which each column belongs."""
        return np.repeat(range(len(self.centres)), [len(centre) for centre in self.centres])

    @cached_property
    def size(self) -> int:
        return next(len(matrix) for matrix in self.matrices if matrix is not None)

    def take(self, rows: Ints) -> Self:
        matrices = tuple(None if m is None else m.take(rows, axis=0) for m in self.matrices)
        return replace(self, matrices=matrices)

    def positions(self, slot: int) -> Ints:
        """Of the parameters that enter one predictor."""
        return np.flatnonzero(self.embedding[self.slots == slot].any(axis=0))

    def columns(self, slot: int) -> Floats:
        """What multiplies those parameters: (parameters, rows)."""
        rotation = self.embedding[self.slots == slot][:, self.positions(slot)]
        return np.asarray((np.asarray(self.matrices[slot]) - self.centres[slot]) @ rotation).T

    def sweep(self, rows_at: RowKernel, theta: Floats, weights: Floats) -> Point:
        count, value = len(self.slots), 0.0
        gradient, information, scratch = np.zeros(count), np.zeros((count, count)), np.empty(BLOCK)
        with np.errstate(all="ignore"):
            for rows, columns, logs, slopes, curvatures in self._chunks(rows_at, theta):
                own = weights[rows]
                value += float(own @ logs)
                _add(columns, self.slots, own, slopes, curvatures, scratch, gradient, information)
            turn = self.embedding
            return Point(value, gradient @ turn, turn.T @ information @ turn)

    def by_row(self, rows_at: RowKernel, theta: Floats) -> tuple[Floats, Floats]:
        """Each row's log-likelihood, and its scores: (parameters, rows)."""
        logs, scores = np.empty(self.size), np.empty((len(theta), self.size))
        with np.errstate(all="ignore"):
            for chunk in self._chunks(rows_at, theta):
                logs[chunk.rows] = chunk.logs
                by_column = chunk.slopes[self.slots]
                by_column *= chunk.columns
                np.matmul(self.embedding.T, by_column, out=scores[:, chunk.rows])
        return logs, scores

    def _chunks(self, rows_at: RowKernel, theta: Floats) -> Iterator[_Chunk]:
        """Each chunk's arrays are overwritten by the next."""
        coefficients, n_predictors = self.embedding @ theta, len(self.matrices)
        spans = [slice(*ends) for ends in pairwise(accumulate([0, *map(len, self.centres)]))]
        columns = np.empty((0, 0))
        for start in range(0, self.size, CHUNK):
            n_rows = min(CHUNK, self.size - start)
            if n_rows != columns.shape[1]:
                columns = np.ones((len(self.slots), n_rows))
                slopes = np.empty((n_predictors, n_rows))
                curvatures = np.zeros((n_predictors, n_predictors, n_rows))
            rows, eta = slice(start, start + n_rows), []
            for matrix, centre, own in zip(self.matrices, self.centres, spans, strict=True):
                if matrix is None:
                    eta.append(coefficients[own])
                else:
                    _load(matrix[rows], centre, columns[own])
                    eta.append(coefficients[own] @ columns[own])
            yield _Chunk(rows, columns, rows_at(rows, eta, slopes, curvatures), slopes, curvatures)


def _load(matrix: Floats, centre: Floats, columns: Floats) -> None:
    step = CACHED_CELLS // len(centre)
    for first in range(0, len(matrix), step):
        rows = slice(first, first + step)
        np.subtract(matrix[rows].T, centre[:, None], out=columns[:, rows])


@in_place
def _add(
    columns: Floats,
    slots: Ints,
    weights: Floats,
    slopes: Floats,
    curvatures: Floats,
    weighted: Floats,
    gradient: Floats,
    information: Floats,
) -> None:
    for first in range(0, len(weights), BLOCK):
        size = min(BLOCK, len(weights) - first)
        for j in range(len(slots)):
            w, column, slope = weights[first:], columns[j, first:], slopes[slots[j], first:]
            total = 0.0
            for i in range(size):
                total += w[i] * slope[i] * column[i]
            gradient[j] += total
            for k in range(j + 1):
                if k == 0 or slots[k] != slots[k - 1]:
                    curvature = curvatures[slots[j], slots[k], first:]
                    for i in range(size):
                        weighted[i] = w[i] * curvature[i] * column[i]
                other, total = columns[k, first:], 0.0
                for i in range(size):
                    total += weighted[i] * other[i]
                information[j, k] += total
                information[k, j] = information[j, k]
