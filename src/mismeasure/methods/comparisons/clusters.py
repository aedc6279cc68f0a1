"""Normalised spectral clustering of the graph, with the cut chosen by the statements.

The graph has edges across gaps, so its best cut favours equal sizes and halves a large cluster
before it frees a small one. The statements do show gaps: an outsider is seldom central between two
members of a true cluster. So the graph is also cut into a few pieces too many, which are merged
again, and the partition with the fewest such intrusions is kept.
"""

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.methods.comparisons.classes import vote_on_graph
from mismeasure.methods.comparisons.counting import Codes, PairCounts
from mismeasure.methods.comparisons.graph import central_share, symmetric_product, upper_triangle

EXTRA_PIECES = 3
# Added to each degree, as a share of the mean, so that a stray fragment does not become a cluster.
REGULARISATION = 0.05


def find_clusters(statements: Codes, pairs: PairCounts, joined: Bools, count: int) -> Ints:
    """Each object's cluster, numbered from 0 by falling size."""
    most = min(count + EXTRA_PIECES, pairs.size - 1)
    vectors, has_edge = _spectrum(pairs, joined, most)
    candidates = []
    for size in range(count, most + 1):
        pieces = np.full(pairs.size, -1)
        pieces[has_edge] = _k_means(vectors[has_edge, :size])
        # No object is alone in the true graph, so one without an edge joins the nearest piece.
        if not has_edge.all():
            pieces = vote_on_graph(pairs, joined, pieces).classes.clip(0)
        candidates.append(_merge(statements, pieces, count))
    # Of the partitions with the most clusters, that with the least intrusion.
    clusters, _ = min(candidates, key=lambda found: (-found[0].max(), found[1]))
    return np.argsort(-np.bincount(clusters), kind="stable").argsort()[clusters]


def _spectrum(pairs: PairCounts, joined: Bools, count: int) -> tuple[Floats, Bools]:
    """The leading eigenvectors of the normalised graph, and which objects have an edge."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    ends = pairs.ends.compress(joined, axis=1)
    upper = upper_triangle(ends, np.ones(ends.shape[1]), pairs.size)
    degree = symmetric_product(upper, np.ones(pairs.size))
    scale = (degree + REGULARISATION * degree.mean()) ** -0.5
    normalised = LinearOperator(
        upper.shape, lambda x: scale * symmetric_product(upper, scale * x), dtype=np.float64
    )
    start = np.random.default_rng(0).normal(size=pairs.size)
    # The extra vectors are often noise, which converges slowly and to no purpose.
    _, vectors = eigsh(normalised, count, which="LA", v0=start, tol=1e-2)
    return vectors[:, ::-1], degree > 0


def _k_means(vectors: Floats) -> Ints:
    """Group the rows by direction, starting from the most nearly orthogonal: no random starts."""
    from scipy.cluster.vq import kmeans, vq
    from scipy.linalg import polar, qr

    _, pivots = qr(vectors.T, mode="r", pivoting=True)
    start, _ = polar(vectors[pivots[: vectors.shape[1]]])
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)
    centres, _ = kmeans(directions, start, thresh=1e-4)
    return np.unique(vq(directions, centres)[0], return_inverse=True)[1]


def _merge(statements: Codes, pieces: Ints, count: int) -> tuple[Ints, float]:
    """Join the two pieces that intrude most until `count` remain; and the intrusion then left."""
    size = int(pieces.max()) + 1
    central, left, right = pieces.astype(np.int32)[statements]
    table = np.bincount((central * size + left) * size + right, minlength=size**3)
    table = table.reshape(size, size, size)
    while True:
        # Counts by the outsider's piece and the pair's, then summed over the two ways round.
        inside = np.einsum("abb->ab", table)
        total = inside + np.einsum("bab->ab", table) + np.einsum("bba->ab", table)
        inside, total = np.triu(inside + inside.T, 1), np.triu(total + total.T, 1)
        if len(table) <= count:
            return pieces, float(central_share(inside.sum(), total.sum()))
        kept, gone = divmod(int(np.triu(central_share(inside, total), 1).argmax()), len(table))
        renumbered = np.insert(np.arange(len(table) - 1), gone, kept)
        merged = np.zeros(np.subtract(table.shape, 1), np.intp)
        np.add.at(merged, np.ix_(renumbered, renumbered, renumbered), table)
        pieces, table = renumbered[pieces], merged
