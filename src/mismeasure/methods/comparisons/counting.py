"""Counting statements by triple and by pair. Only what occurs is stored, never objects squared."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mismeasure.data.arrays import Floats, Ints

Codes: TypeAlias = NDArray[np.int32]

# Three objects and an answer must fit in one 64-bit key.
MAX_OBJECTS = 1_000_000
# bincount copies its arguments, which is cheap while the copies are small.
CHUNK = 2**18


@dataclass(frozen=True)
class TripleCounts:
    """The distinct triples, and how often each of their members was called central."""

    members: Codes  # (3, triples), ascending down each column
    votes: Codes  # (3, triples)
    size: int  # the number of objects

    @classmethod
    def count(cls, statements: Codes, size: int) -> Self:
        """`statements` is (3, m), with the central object first."""
        central, left, right = statements
        low, high = statements.min(axis=0), statements.max(axis=0)
        bits = size.bit_length()
        keys = _pack([low, central + left + right - low - high, high], bits)
        keys <<= 2
        keys += (central > left).view(np.int8) + (central > right)
        keys, votes = _tally(keys, outcomes=3)
        return cls(_unpack(keys, 3, bits), votes, size)

    @property
    def answers(self) -> Codes:
        return np.asarray(self.votes.sum(axis=0, dtype=np.int32))

    def by_object(self, values: ArrayLike) -> Floats:
        """Each object's sum of values that are given by member, by triple or once for all."""
        spread, sums = np.broadcast_to(values, self.members.shape), np.zeros(self.size)
        for start in range(0, spread.shape[1], CHUNK):
            part = np.s_[:, start : start + CHUNK]
            sums += np.bincount(self.members[part].ravel(), spread[part].ravel(), self.size)
        return sums


@dataclass(frozen=True)
class PairCounts:
    """The pairs that occur, and how often the third object was called central between them."""

    ends: Codes  # (2, pairs), the lower first, in ascending order
    share: Floats
    statements: Codes
    size: int

    @classmethod
    def count(cls, statements: Codes, size: int) -> Self:
        bits = size.bit_length()
        keys = np.empty(statements.shape, np.int64)
        for third in range(3):
            one, other = statements[third - 1], statements[third - 2]
            keys[third] = _pack([np.minimum(one, other), np.maximum(one, other)], bits)
        keys <<= 2
        keys[0] += 1
        distinct, (outside, inside) = _tally(keys.ravel(), outcomes=2)
        del keys
        total = inside + outside
        return cls(_unpack(distinct, 2, bits), inside / total, total, size)


def _pack(parts: list[Codes], bits: int) -> Ints:
    keys = parts[0].astype(np.int64)
    for part in parts[1:]:
        keys <<= bits
        keys |= part
    return keys


def _unpack(keys: Ints, count: int, bits: int) -> Codes:
    """Undo `_pack`, using up `keys`."""
    parts = np.empty((count, len(keys)), np.int32)
    for part in parts[::-1]:
        np.bitwise_and(keys, 2**bits - 1, out=part, casting="unsafe")
        keys >>= bits
    return parts


def _tally(keys: Ints, outcomes: int) -> tuple[Ints, Codes]:
    """Distinct keys, and (outcomes, keys) counts of the outcome held in each key's last two bits.

    Uses up `keys`. Sorting plain integers in place is quicker and leaner than hashing them.
    """
    keys.sort()
    outcome = keys.astype(np.int8) & 3
    keys >>= 2
    is_last = np.append(keys[1:] != keys[:-1], True)
    so_far = np.zeros((outcomes, np.count_nonzero(is_last) + 1), np.int32)
    for value, row in enumerate(so_far):
        row[1:] = np.cumsum(outcome == value, dtype=np.int32)[is_last]
    return keys[is_last], np.diff(so_far)
