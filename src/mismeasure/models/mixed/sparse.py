"""Sparse algebra for H = I + M′WM, the curvature of the log-likelihood in the random effects.

The effects of the finest grouping, and of those it is nested in, are eliminated first. That fills
nothing in but the block of the remaining, crossed effects, which is held dense.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.errors import check_limit
from mismeasure.inference.compiled import in_place, inlined
from mismeasure.models.families.cumulative import Grouping

MAX_CROSSED_EFFECTS = 5_000

# Unsigned, so that kernels need not allow for negative positions.
Positions: TypeAlias = NDArray[np.uint32]


class ClusterRepeats(NamedTuple):
    """How many independent clusters a cluster stands for, at each of its parts."""

    rows: Floats | float
    effects: Floats | float
    entries: Floats | float  # of H


class Pattern:
    """Where each row's effects lie in the vector u, and their products among the entries of H.

    Sparse column j has the entries starts[j] to starts[j + 1], the diagonal first, in the rows
    `below`. The dense block follows them as a square, of which the upper triangle is used.
    """

    def __init__(self, groupings: Sequence[Grouping]) -> None:
        nested, crossed = _elimination_order(groupings)
        owners = [at for at, grouping in enumerate(groupings) for _ in range(grouping.width)]
        order = [j for at in nested + crossed for j, owner in enumerate(owners) if owner == at]
        counts = [groupings[owner].count for owner in owners]
        firsts = dict(zip(order, accumulate([0, *(counts[j] for j in order)]), strict=False))
        self.spans = [slice(firsts[j], firsts[j] + count) for j, count in enumerate(counts)]
        self.size = sum(counts)
        self.dense = sum(groupings[at].count * groupings[at].width for at in crossed)
        self.sparse = self.size - self.dense
        advice = "; drop a crossed grouping, or merge its levels"
        check_limit("crossed random effects", self.dense, MAX_CROSSED_EFFECTS, advice)
        index = np.array([firsts[j] + groupings[owner].codes for j, owner in enumerate(owners)])
        self.index = index.astype(np.uint32)  # (effects, rows)
        self._locate(index, order)

    def _locate(self, index: Ints, order: list[int]) -> None:
        self.slots = np.empty((len(index), *index.shape), np.uint32)  # (effects, effects, rows)
        keys, filled = [np.empty(0, np.intp)], 0
        for rank, j in enumerate(order):
            later = order[rank:]
            if self.spans[j].start < self.sparse:
                distinct, slots = np.unique(
                    index[j] * self.size + index[later], return_inverse=True
                )
                keys.append(distinct)
                slots += filled
                filled += len(distinct)
            else:
                slots = filled + (index[j] - self.sparse) * self.dense + index[later] - self.sparse
            self.slots[j, later] = self.slots[later, j] = slots
        columns, self.below = np.divmod(np.concatenate(keys), self.size)
        self.starts = np.searchsorted(columns, np.arange(self.sparse + 1))
        self.diagonal = np.r_[self.starts[:-1], filled + np.arange(self.dense) * (self.dense + 1)]

    def repeats(self, of_rows: Floats | None) -> ClusterRepeats:
        """Every grouping must lie within the one that repeats."""
        if of_rows is None:
            return ClusterRepeats(1.0, 1.0, 1.0)
        effects, entries = np.ones(self.size), np.ones(len(self.below) + self.dense**2)
        effects[self.index], entries[self.slots] = of_rows, of_rows
        return ClusterRepeats(of_rows, effects, entries)

    def spread(self, m: Floats, u: Floats, base: Floats | None = None) -> Floats:
        """base + Mu, where `m` holds the entries of M: (effects, rows)."""
        total = np.zeros(m.shape[1]) if base is None else base.copy()
        _gather(u, self.index, m, total)
        return total

    def collect(self, m: Floats, by_row: Floats) -> Floats:
        """M′ by_row."""
        total = np.zeros(self.size)
        _scatter(total, self.index, m, by_row)
        return total

    def times_rows(self, entries: Floats, m: Floats) -> Floats:
        """G m_i for each row i, at that row's own effects, from the entries of a symmetric G."""
        products = np.zeros(m.shape)
        for slots, product in zip(self.slots, products, strict=True):
            _gather(entries, slots, m, product)
        return products

    def curvature(self, m: Floats, w: Floats) -> Floats:
        """The entries of H."""
        entries = np.zeros(len(self.below) + self.dense**2)
        entries[self.diagonal] = 1
        for j in range(len(m)):
            _scatter(entries, self.slots[j, : j + 1], m[: j + 1], w * m[j])
        return entries

    def factorise(self, m: Floats, w: Floats) -> "Factor | None":
        """None unless H is positive definite."""
        entries = self.curvature(m, w)
        if not _eliminate(entries, self.starts, self.below, self.dense):
            return None
        if self.dense and lapack.dpotrf(self.square(entries), True, False, True)[1]:
            return None
        return Factor(self, entries)

    def square(self, entries: Floats) -> Floats:
        """The dense block, as a view that LAPACK can overwrite."""
        return entries[len(self.below) :].reshape(self.dense, self.dense).T


@dataclass(frozen=True)
class Factor:
    """H as LDL′ in the sparse columns, and as a Cholesky factor in the dense block."""

    pattern: Pattern
    entries: Floats

    def log_determinant(self, repeats: Floats | float) -> float:
        """With each effect counted as often as its cluster repeats."""
        logs = repeats * np.log(self.entries[self.pattern.diagonal])
        return float(logs.sum() + logs[self.pattern.sparse :].sum())

    def solve(self, right: Floats) -> Floats:
        pattern, x = self.pattern, right.copy()
        _substitute(self.entries, pattern.starts, pattern.below, x, False)
        if pattern.dense:
            rest = x[pattern.sparse :]
            rest[:] = lapack.dpotrs(pattern.square(self.entries), rest, True)[0]
        _substitute(self.entries, pattern.starts, pattern.below, x, True)
        return x

    def inverse(self) -> Floats:
        """The entries of H⁻¹ on the pattern of H."""
        pattern, inverse = self.pattern, self.entries.copy()
        if pattern.dense:
            lapack.dpotri(pattern.square(inverse), True, True)
        _invert(self.entries, pattern.starts, pattern.below, pattern.dense, inverse)
        return inverse


def _elimination_order(groupings: Sequence[Grouping]) -> tuple[list[int], list[int]]:
    """The terms of a chain of nested groupings, finest first; and the others."""
    finest, *others = sorted(range(len(groupings)), key=lambda at: -groupings[at].count)
    nested, crossed = [finest], list[int]()
    for at in others:
        (nested if groupings[nested[-1]].determines(groupings[at].codes) else crossed).append(at)
    return nested, crossed


@in_place
def _gather(source: Floats, positions: Positions, m: Floats, out: Floats) -> None:
    for j in range(len(m)):
        for i in range(len(out)):
            out[i] += source[positions[j, i]] * m[j, i]


@in_place
def _scatter(target: Floats, positions: Positions, m: Floats, by_row: Floats) -> None:
    for j in range(len(m)):
        for i in range(len(by_row)):
            target[positions[j, i]] += m[j, i] * by_row[i]


@inlined
def _slot(starts: Ints, below: Ints, dense: int, column: int, row: int) -> int:
    """The position of an entry with column ≤ row."""
    sparse = len(starts) - 1
    if column >= sparse:
        return len(below) + (column - sparse) * dense + row - sparse
    low, high = starts[column], starts[column + 1] - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if below[middle] < row else (low, middle)
    return int(low)


@in_place
def _eliminate(entries: Floats, starts: Ints, below: Ints, dense: int) -> bool:
    for j in range(len(starts) - 1):
        pivot = entries[starts[j]]
        if not pivot > 0:
            return False
        for a in range(starts[j] + 1, starts[j + 1]):
            ratio = entries[a] / pivot
            for b in range(a, starts[j + 1]):
                entries[_slot(starts, below, dense, below[a], below[b])] -= ratio * entries[b]
            entries[a] = ratio
    return True


@in_place
def _substitute(factor: Floats, starts: Ints, below: Ints, x: Floats, backwards: bool) -> None:
    if backwards:
        for j in range(len(starts) - 2, -1, -1):
            x[j] /= factor[starts[j]]
            for a in range(starts[j] + 1, starts[j + 1]):
                x[j] -= factor[a] * x[below[a]]
    else:
        for j in range(len(starts) - 1):
            for a in range(starts[j] + 1, starts[j + 1]):
                x[below[a]] -= factor[a] * x[j]


@in_place
def _invert(factor: Floats, starts: Ints, below: Ints, dense: int, inverse: Floats) -> None:
    """Takahashi's recurrence, from the last sparse column to the first."""
    for j in range(len(starts) - 2, -1, -1):
        first, end = starts[j] + 1, starts[j + 1]
        for a in range(first, end):
            inverse[a] = 0.0
        diagonal = 1 / factor[starts[j]]
        for a in range(first, end):
            total = 0.0
            for b in range(a, end):
                entry = inverse[_slot(starts, below, dense, below[a], below[b])]
                total += entry * factor[b]
                inverse[b] -= entry * factor[a] if b > a else 0.0
            inverse[a] -= total
            diagonal -= factor[a] * inverse[a]
        inverse[starts[j]] = diagonal
