"""The covariance of estimates from each row's influence on them, however the rows were sampled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.sampling import Sampling

CHUNK = 16_384
# A cluster with less leverage than this needs no correction of its own.
SMALL_LEVERAGE = 0.01
FULL_LEVERAGE = 1 - 1e-8


@dataclass(frozen=True)
class Influence:
    """The estimates err by about `bread` times the weighted sum of the rows' scores."""

    scores: Floats  # (rows, scores), unweighted
    bread: Floats | None = None  # (estimates, scores); None for the identity
    outside: Floats | float = 0.0  # covariance that is not from these rows
    is_heavy_tailed: bool = False  # whether a few rows may carry a variance, as checked rows do


class Sandwich(NamedTuple):
    covariance: Floats
    # The df of functions with these gradients; NaN for one that rests on a single cluster.
    df_of: Callable[[Floats], Floats]

    @property
    def df(self) -> Floats:
        return self.df_of(np.eye(len(self.covariance)))


def sandwich(influence: Influence, sampling: Sampling) -> Sandwich:
    """Bias-reduced for plain clusters; as surveys publish it for weights and designs."""
    scores = influence.scores
    bread = np.eye(scores.shape[1]) if influence.bread is None else influence.bread
    df_of: Callable[[Floats], Floats] = partial(_design_df, sampling.df)
    if sampling.cluster is not None and sampling.survey is None:
        clusters = _BiasReduced(scores, bread, sampling)
        return Sandwich(clusters.covariance() + influence.outside, clusters.df_of)
    if influence.is_heavy_tailed and sampling.cluster is None:
        df_of = partial(_fourth_moment_df, scores, bread, sampling)
    return Sandwich(bread @ total_covariance(scores, sampling) @ bread.T + influence.outside, df_of)


def total_covariance(scores: Any, sampling: Sampling) -> Floats:
    """Of the weighted totals of `scores`, dense or sparse, by plain linearisation.

    In strata h with n_h of N_h units: Σ_h (1 − n_h/N_h) n_h/(n_h − 1) Σ_g (S_g − S̄_h)(S_g − S̄_h)′.
    """
    if sampling.is_independent:
        return _sum_of_products(scores, sampling.weights)
    survey, counts = sampling.survey, sampling.unit_counts
    if survey is None:
        return _sum_of_products(sampling.unit_totals(scores), counts * (1 + 1 / sampling.df))
    if survey.replicates is not None:
        moves = (survey.replicates - sampling.weights[:, None]).T @ scores
        return np.asarray(survey.scale * moves.T @ moves)
    from scipy.sparse import csc_array

    totals, strata, sizes = sampling.unit_totals(scores), sampling.unit_strata, survey.n_units
    # A stratum's only unit is compared with 0, the mean of all.
    is_centred = sizes > 1
    factors = (1 - survey.sampled_share) * np.where(is_centred, sizes / (sizes - 1).clip(1), 1)
    shape = len(sizes), len(strata)
    by_stratum = csc_array((counts, strata, np.arange(len(strata) + 1)), shape) @ totals
    between = _sum_of_products(by_stratum, is_centred * factors / sizes.clip(1))
    return _sum_of_products(totals, counts * factors[strata]) - between


def _sum_of_products(rows: Any, weights: Floats) -> Floats:
    """Σ weight · row row′."""
    if not isinstance(rows, np.ndarray):
        return np.asarray((rows.T @ (rows * weights[:, None])).toarray())
    return np.asarray(sum((rows[at].T * weights[at]) @ rows[at] for at in _chunks(len(rows))))


def _chunks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, n_rows, CHUNK))


def _design_df(df: float, jacobian: Floats) -> Floats:
    return np.full(len(jacobian), df if df >= 1 else np.nan, np.float64)


def _fourth_moment_df(
    scores: Floats, bread: Floats, sampling: Sampling, jacobian: Floats
) -> Floats:
    """Satterthwaite's: a variance that rests on a few heavily weighted rows has few."""
    levers = jacobian @ bread
    levers /= np.linalg.norm(levers, axis=1, keepdims=True).clip(1e-300)  # fourth powers follow
    counts, weights = sampling.counts, sampling.weights_in_unit
    second, fourth = np.zeros((2, len(levers)))
    for rows in _chunks(len(counts)):
        squares = np.square(levers @ scores[rows].T * weights[rows])
        second += squares @ counts[rows]
        fourth += np.square(squares) @ counts[rows]
    noise = (fourth / np.square(second).clip(1e-300) - 1 / counts.sum()).clip(1e-12)
    return np.asarray(np.minimum(2 / noise, max(min(counts.sum() - 1, sampling.df), 1)))


class _BiasReduced:
    """CR2 with Bell and McCaffrey's df, but with each cluster's leverage taken from the scores.

    With the scores whitened so that Σ w zz′ = I, cluster g has the leverage L_g = Σ_g w zz′, and
    its total is raised by (I − L_g)^(−1/2). Only the eigenvectors of large L_g are found; they
    stand one after another in `axes`.
    """

    def __init__(self, scores: Floats, bread: Floats, sampling: Sampling) -> None:
        self.sampling, self.counts = sampling, sampling.unit_counts
        spread = _sum_of_products(scores, sampling.weights)
        sizes = np.sqrt(spread.diagonal()).clip(1e-150)
        variances, directions = np.linalg.eigh(spread / sizes / sizes[:, None])
        is_used = variances > 1e-12 * variances[-1]
        roots, directions = np.sqrt(variances[is_used]), directions[:, is_used]
        self.white = scores @ (directions / roots / sizes[:, None])
        self.bread = bread @ (directions * roots * sizes[:, None])
        traces = sampling.unit_totals(np.einsum("ij,ij->i", self.white, self.white))
        self.large = np.flatnonzero(traces > SMALL_LEVERAGE)
        parts = list(self._decompositions())
        self.leverages = np.concatenate([np.empty(0), *(values for values, _ in parts)])
        self.axes = np.vstack([self.white[:0], *(axes for _, axes in parts)])
        self.starts = np.cumsum([0, *(len(values) for values, _ in parts)])[:-1]
        is_partial = self.leverages < FULL_LEVERAGE
        self.factors = is_partial / np.sqrt(np.where(is_partial, 1 - self.leverages, 1))

    def covariance(self) -> Floats:
        totals = self.sampling.unit_totals(self.white)
        owners = self.large.repeat(np.diff(self.starts, append=len(self.axes)))
        along = self.factors * np.einsum("ij,ij->i", self.axes, totals[owners])
        totals *= np.sqrt(1 + 1 / self.sampling.df)
        totals[self.large] = self._by_cluster(self.axes * along[:, None])
        return np.asarray(self.bread @ _sum_of_products(totals, self.counts) @ self.bread.T)

    def df_of(self, jacobian: Floats) -> Floats:
        levers = jacobian @ self.bread
        lengths = np.linalg.norm(levers, axis=1)
        levers = levers / lengths.clip(1e-300)[:, None]
        along = self.axes @ levers.T
        # What each cluster is expected to add to each variance.
        shares = self.sampling.unit_totals(np.square(self.white @ levers.T))
        shares[self.large] = self._by_cluster(along.T**2 * self.leverages * (self.factors > 0), 1).T
        totals, noise = self.counts @ shares, self.counts @ shares**2
        counts = self.counts[self.large]
        for at, pulls in enumerate(along.T * self.leverages * self.factors):
            shared = self._by_cluster(self.axes * pulls[:, None])
            own = counts @ np.square(shared).sum(axis=1) ** 2
            noise[at] += np.square((shared.T * counts) @ shared).sum() - own
        df = np.minimum(totals**2 / noise.clip(1e-300), self.sampling.df)
        return np.select([lengths == 0, totals < 0.5], [self.sampling.df, np.nan], df)

    def _by_cluster(self, values: Floats, axis: int = 0) -> Floats:
        """Sums over the eigenvectors of each large cluster."""
        return np.asarray(np.add.reduceat(values, self.starts, axis))

    def _decompositions(self) -> Iterator[tuple[Floats, Floats]]:
        """For each large cluster, the eigenvalues of L_g and their eigenvectors as rows."""
        cluster, roots = np.asarray(self.sampling.cluster), np.sqrt(self.sampling.weights_in_unit)
        members = np.flatnonzero(np.isin(cluster, self.large, kind="table"))
        members = members[np.argsort(cluster[members], kind="stable")]
        ends = np.bincount(cluster)[self.large].cumsum()
        for rows in np.split(members, ends)[:-1]:
            block = self.white[rows] * roots[rows, None]
            if len(rows) < block.shape[1]:
                _, singular, axes = np.linalg.svd(block, full_matrices=False)
                yield singular**2, axes
            else:
                values, axes = np.linalg.eigh(block.T @ block)
                yield values.clip(0), axes.T
