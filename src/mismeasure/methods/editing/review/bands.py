"""Settling the bottom of a ranking without sorting it.

Records are added up in bands of score. Bands from the bottom up in which no order of the records
could break a threshold are settled by those sums, and only the records above them are ranked.
"""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.methods.editing.core.chunks import chunks
from mismeasure.methods.editing.review.ranking import ERROR, squared_deviation
from mismeasure.methods.editing.review.records import RecordScores, ReviewRecords
from mismeasure.methods.editing.review.targets import ReviewTargets

RANKED_BEYOND = 1_000  # records that get a rank below the last that may be needed
_LOWEST, _HIGHEST = np.array([2.0**-50, 1.0]).view(np.int64).tolist()
_HALF_OCTAVES = 51  # a float's bits from here up
_MOST_ENTRIES = 1_000_000


@dataclass(frozen=True)
class ScoreBands:
    """They add across partitions."""

    shift: int
    sums: Floats  # (bands, domains, terms, p)
    sizes: Floats  # likewise, of the absolute values
    counts: Ints

    @classmethod
    def of(cls, records: ReviewRecords, scores: RecordScores, n_records: int) -> Self:
        """With many domains the bands are wider, so that they cost no more than the records."""
        shape, shift = (len(records.domains.labels), *records.term_shape), _HALF_OCTAVES
        most = min(_MOST_ENTRIES // prod(shape), n_records // (8 * shape[0]))
        while (count := 1 + (_HIGHEST >> shift) - (_LOWEST >> shift)) > max(most, 1):
            shift += 1
        sums, sizes = np.zeros((2, count, *shape))
        bands = cls(shift, sums, sizes, np.zeros(count, np.intp))
        for chunk in chunks(len(records), prod(shape[1:])):
            terms, band = records.terms(chunk), bands.band_of(scores.score[chunk])
            records.domains.add(terms, chunk, sums, sizes, band)
            bands.counts[:] += np.bincount(band, minlength=count)
        return bands

    def __add__(self, other: "ScoreBands") -> "ScoreBands":
        sums, sizes = self.sums + other.sums, self.sizes + other.sizes
        return ScoreBands(self.shift, sums, sizes, self.counts + other.counts)

    def band_of(self, scores: Floats) -> Ints:
        bands = (scores.view(np.intp) >> self.shift) - (_LOWEST >> self.shift)
        return np.asarray(bands.clip(0, len(self.counts) - 1))

    def settle(self, targets: ReviewTargets) -> tuple[int, Floats]:
        """The lowest band that must be ranked, and the sums of the records below it."""
        beneath = np.concatenate([np.zeros_like(self.sums[:1]), self.sums.cumsum(axis=0)[:-1]])
        # The most that each sum could reach on the way through a band, either way.
        worst = abs(beneath + self.sums / 2) + self.sizes / 2
        margin = np.sqrt(targets.caution * squared_deviation(worst))
        is_safe = (worst[:, :, ERROR] + margin <= targets.allowed).all(axis=(1, 2))
        at_or_above, options = self.counts[::-1].cumsum()[::-1], targets.options
        if options.cutoff is not None:
            is_safe[self.band_of(np.array([options.cutoff], np.float64))] = False
        wanted = max(at_or_above[~is_safe].max(initial=0), options.budget or 0) + RANKED_BEYOND
        cut = max(int(np.count_nonzero(at_or_above >= wanted)) - 1, 0)
        return cut, beneath[cut]
