"""The k-relative neighbourhood graph, which joins two objects if fewer than k lie between them.

After Kleindessner and von Luxburg (2017), JMLR 18(58).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from mismeasure.data.arrays import Bools, Floats
from mismeasure.methods.comparisons.counting import Codes, PairCounts, TripleCounts
from mismeasure.methods.comparisons.noise import signal


def edges(pairs: PairCounts, rate: float, reach: float) -> Bools:
    """The pairs whose lens holds less than the share `reach` of the objects, after correction.

    The true graph joins every object to its k nearest, which sets a least number of edges.
    Keeping that many stops the graph from emptying when the error rate is unknown or too low.
    """
    joined = pairs.share < rate / 2 + signal(rate) * reach
    least = int(len(joined) * min(reach * (pairs.size - 2) / (pairs.size - 1), 1))
    if np.count_nonzero(joined) < least:
        joined = pairs.share <= np.partition(pairs.share, least - 1)[least - 1]
    return joined


def upper_triangle(ends: Codes, values: ArrayLike, size: int) -> csr_array:
    """Half of the symmetric matrix that holds a value for each pair. The first ends are sorted."""
    starts = np.searchsorted(ends[0], np.arange(size + 1, dtype=np.int32)).astype(np.int32)
    return csr_array((np.asarray(values, np.float64), ends[1], starts), (size, size))


def symmetric_product(upper: csr_array, columns: Floats) -> Floats:
    return np.asarray(upper @ columns + upper.T @ columns)


def central_share(central: ArrayLike, statements: ArrayLike) -> Floats:
    """With one further statement of average worth, so that a share of few wins nothing by luck."""
    return np.asarray(np.add(central, 1 / 3) / np.add(statements, 1))


def separate_sets(triples: TripleCounts) -> int:
    """Into how many sets the objects fall that no triple links to one another."""
    from scipy.sparse.csgraph import connected_components

    # A few triples for each object nearly always link them all, which spares reading the rest.
    for step in (1 + triples.members.shape[1] // (8 * triples.size), 1):
        members = triples.members[:, ::step]
        ends = np.array([members[0].repeat(2), members[1:].T.ravel()])
        links = upper_triangle(ends, np.ones(ends.shape[1]), triples.size)
        n_sets, _ = connected_components(links, directed=False)
        if n_sets == 1:
            break
    return int(n_sets)
