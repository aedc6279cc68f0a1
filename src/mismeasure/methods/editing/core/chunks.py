"""Working through rows a few at a time."""

import threading
from collections.abc import Iterator
from math import prod

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.compiled import in_place

_THREAD = threading.local()


def chunks(count: int, width: int) -> Iterator[slice]:
    """Runs of rows so short that `width` numbers for each stay in the processor's cache."""
    # Whole vectors leave no slow remainder, and an odd number spreads lines over the cache.
    step = 64 * (int(np.clip(2**11 // width, 4, 128)) | 1)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def scratch(name: str, *shape: int, fill: float | None = 0.0) -> Floats:
    """An array for one chunk, valid until this thread asks for the same name again.

    Dask's workers hand freed memory straight back, and fetching it anew would double their time.
    It starts on a line of the cache, so that no vector is read from two.
    """
    size, held = prod(shape), vars(_THREAD)
    if name not in held or len(held[name]) < size:
        spare = np.empty(size + 8)
        held[name] = spare[-spare.ctypes.data % 64 // 8 :]
    array: Floats = held[name][:size].reshape(shape)
    if fill is not None:
        array.fill(fill)
    return array


@in_place
def add_by_group(terms: Floats, group: Ints, sums: Floats, sizes: Floats) -> None:
    """Add `terms`, (width, rows), to `sums`, (groups, width); their sizes too, if there is room."""
    for i in range(len(group)):
        own = np.uint64(group[i])
        for term in range(len(terms)):
            sums[own, term] += terms[term, i]
            if len(sizes):
                sizes[own, term] += abs(terms[term, i])
