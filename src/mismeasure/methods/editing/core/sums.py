"""Adding up rows by group."""

from collections.abc import Iterator

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.compiled import in_place


@in_place
def add_by_group(terms: Floats, group: Ints, sums: Floats) -> None:
    """Add `terms`, (width, rows), to `sums`, (groups, width)."""
    for i in range(len(group)):
        own = sums[group[i]]
        for term in range(len(terms)):
            own[term] += terms[term, i]


def chunks(count: int, width: int) -> Iterator[slice]:
    """Runs of rows so short that `width` numbers for each stay in the processor's cache."""
    step = int(np.clip(2**16 // width, 256, 8_192))
    return (slice(first, min(first + step, count)) for first in range(0, count, step))
