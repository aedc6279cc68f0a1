"""Classifying rows by rules that have not seen them, and smoothing for rules that have."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtr

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.errors import InputError
from mismeasure.inference.progress import with_progress
from mismeasure.inference.resampling import bootstrap_counts, replicate
from mismeasure.methods.discriminant.rule import Procedure, Rule, Trained, blocks
from mismeasure.methods.discriminant.scatter import SINGULAR, Sample
from mismeasure.methods.discriminant.selection import select

REDRAWS = 50
NEIGHBOUR_QUERIES = 2_000
BOLSTERING_DRAWS = 200_000


def confusion(codes: Ints, calls: Floats) -> Floats:
    """[true, predicted], from each row's share of calls for each group: (groups, rows)."""
    return np.array([np.bincount(codes, share, len(calls)) for share in calls], float).T


def as_shares(calls: Ints, groups: int) -> Floats:
    """A call of -1, for a row that was not tested, has no share."""
    return np.asarray(calls == np.arange(groups)[:, None], np.float64)


def held_out(procedure: Procedure, sample: Sample, test: Bools) -> Floats:
    """Posteriors of the test rows, from the whole procedure run on the others."""
    rule = procedure.train(sample.rows(np.flatnonzero(~test))).rule
    return rule.posterior(sample.values.compress(test, axis=1)[rule.columns])


def cross_validated(procedure: Procedure, sample: Sample, folds: Ints) -> Floats:
    posterior = np.empty((len(sample.counts), len(sample)))
    count = int(folds.max()) + 1
    for fold in with_progress(range(count), count, "Cross-validating"):
        posterior[:, folds == fold] = held_out(procedure, sample, folds == fold)
    return posterior


def shuffled_within_groups(codes: Ints, random: np.random.Generator) -> Ints:
    """Each row's place in a random order that lists the groups one after another."""
    return np.lexsort((random.random(len(codes)), codes)).argsort()


def leave_one_out(procedure: Procedure, sample: Sample) -> Floats:
    """Posteriors with the selection repeated for each row. Folds that agree share one fit."""
    assert procedure.stepwise is not None
    rows_choosing = defaultdict(list)
    for row in with_progress(range(len(sample)), len(sample), "Repeating the selection"):
        chosen = select(sample.scatter_without(row), procedure.stepwise, procedure.forced)
        rows_choosing[tuple(chosen.columns.tolist())].append(row)
    posterior = np.empty((len(sample.counts), len(sample)))
    fixed = procedure.without_selection
    for columns, rows in rows_choosing.items():
        trained = fixed.train(sample.columns(np.array(columns, np.intp)))
        posterior[:, rows] = leave_one_out_fixed(fixed, trained, np.array(rows))
    return posterior


def leave_one_out_fixed(procedure: Procedure, trained: Trained, rows: Ints | None = None) -> Floats:
    """Posteriors for fixed variables, by downdating one fit (Sherman–Morrison)."""
    sample, rule = trained.sample, trained.rule
    part = slice(None) if rows is None else rows
    downdate = _downdate_linear if rule.is_linear else _downdate_quadratic
    with np.errstate(all="ignore"):
        deviances, share_kept = downdate(rule, sample, part)
        posterior = rule.weigh(deviances)
    # A row that alone gives a group, or a direction's variance, must really be left out.
    everyone = np.arange(len(sample))
    for place in np.flatnonzero(~(share_kept > SINGULAR)):
        test = everyone == everyone[part][place]
        posterior[:, place] = held_out(procedure.without_selection, sample, test)[:, 0]
    return posterior


def _downdate_linear(rule: Rule, sample: Sample, part: slice | Ints) -> tuple[Floats, Floats]:
    codes, residuals, df = sample.codes[part], sample.centred[:, part], sample.scatter.df
    whitener = rule.whiteners[0] / np.sqrt(df)
    means = (rule.means - rule.priors @ rule.means) @ whitener.T
    leverage, along = np.empty(len(codes)), np.empty((len(means), len(codes)))
    for rows in blocks(len(codes), len(residuals)):
        white = whitener @ residuals[:, rows]
        leverage[rows], along[:, rows] = np.einsum("ji,ji->i", white, white), means @ white
    own = codes, np.arange(len(codes))
    apart = np.array([((means - mean) ** 2).sum(axis=1) for mean in means])
    c, share_kept = _removal(sample.counts[codes], leverage)
    overlap = leverage + along[own] - along  # of the residual with the offset from each mean
    squares = 2 * overlap - leverage + apart.take(codes, axis=1) + c / share_kept * overlap**2
    squares[own] = c**2 * leverage / share_kept
    return (df - 1) * squares, share_kept


def _downdate_quadratic(rule: Rule, sample: Sample, part: slice | Ints) -> tuple[Floats, Floats]:
    codes = sample.codes[part]
    own, n = (codes, np.arange(len(codes))), sample.counts[codes]
    deviances = rule.deviances(sample.values[:, part])
    log_determinant = rule.log_determinants[codes]
    leverage = (deviances[own] - log_determinant) / (n - 1)
    c, share_kept = _removal(n, leverage)
    log_determinant += np.log(share_kept) + len(rule.columns) * np.log((n - 1) / (n - 2))
    deviances[own] = (n - 2) * c**2 * leverage / share_kept + log_determinant
    return deviances, np.where(n > 2, share_kept, 0)


def _removal(n: Ints, leverage: Floats) -> tuple[Floats, Floats]:
    """n/(n−1), and the share of the scatter matrix's determinant that outlasts the row."""
    c = n / (n - 1)
    return c, 1 - c * leverage


def bootstrap(
    procedure: Procedure, sample: Sample, dependent: int, resamples: int | Ints, seed: int
) -> tuple[Floats, int]:
    """Each row's share of calls among the resamples that omit it, and the number of redraws.

    `resamples` is their number, or how often each draws each row: (resamples, rows).
    A resample with more than `dependent` dependent columns is singular, and is drawn again.
    """
    if isinstance(resamples, int):
        task = partial(_draw, procedure, sample, dependent)
        results = replicate(task, resamples, seed, "Resampling")
    else:
        results = [(_omitted(procedure, sample, counts)[0], 0) for counts in resamples]
    tally = sum(as_shares(calls, len(sample.counts)) for calls, _ in results)
    shares = tally / np.sum(tally, axis=0).clip(1)
    return shares, sum(redrawn for _, redrawn in results)


def _draw(
    procedure: Procedure, sample: Sample, dependent: int, random: np.random.Generator
) -> tuple[Ints, int]:
    for redrawn in range(REDRAWS):
        counts = bootstrap_counts(random, np.ones(len(sample))).astype(np.intp)
        calls, trained = _omitted(procedure, sample, counts)
        is_singular = trained.selection is None and len(trained.dependent) > dependent
        if trained.sample.counts.all() and not (is_singular or trained.singular):
            return calls, redrawn
    raise InputError(
        f"{REDRAWS} resamples in a row lacked a group or had too few distinct rows for the "
        "variables; use leave-one-out ('loo') instead."
    )


def _omitted(procedure: Procedure, sample: Sample, counts: Ints) -> tuple[Ints, Trained]:
    trained = procedure.train(sample.rows(np.repeat(np.arange(len(sample)), counts)))
    values = sample.values.compress(counts == 0, axis=1)[trained.rule.columns]
    calls: Any = np.full(len(sample), -1, np.int16)  # small, as every resample's are kept
    calls[counts == 0] = trained.rule.decide(trained.rule.posterior(values))
    return calls, trained


def estimate_632(apparent: float, omitted: float, no_information: float | None = None) -> float:
    """Efron's .632 estimate; given the no-information rate, Efron and Tibshirani's .632+."""
    rate = 0.368 * apparent + 0.632 * omitted
    if no_information is None or min(omitted, no_information) <= apparent:
        return rate
    excess = min(omitted, no_information) - apparent
    overfitting = excess / (no_information - apparent)
    return rate + excess * 0.368 * 0.632 * overfitting / (1 - 0.368 * overfitting)


def bolstering_widths(sample: Sample, random: np.random.Generator) -> Floats:
    """For each group, the kernel that holds half its mass within the nearest neighbour's reach."""
    reach = np.zeros(len(sample.counts))
    for group in np.flatnonzero(sample.counts > 1).tolist():
        own = sample.group(group).centred
        lengths = np.einsum("ji,ji->i", own, own)
        # A mean over so many rows is precise enough, and keeps the work linear.
        asked = random.permutation(len(lengths))[:NEIGHBOUR_QUERIES]
        nearest = []
        for rows in np.array_split(asked, -(-len(asked) // 64)):
            squares = (-2 * own[:, rows].T) @ own
            squares += lengths
            squares[np.arange(len(rows)), rows] = np.inf
            nearest += np.linalg.norm(own[:, rows] - own[:, squares.argmin(1)], axis=0).tolist()
        reach[group] = np.mean(nearest)
    return np.asarray(reach / np.sqrt(chdtri(max(len(sample.values), 1), 0.5)))


def bolstered(trained: Trained, widths: Floats, random: np.random.Generator) -> Floats:
    """Each row's share of calls for each group, when a normal kernel is spread around it."""
    rule, values, spread = trained.rule, trained.sample.values, widths[trained.sample.codes]
    if rule.has_boundary:
        slopes, constant = rule.boundary()
        margin, scale = slopes @ values + constant, spread * np.linalg.norm(slopes)
        second = np.where(scale > 0, ndtr(margin / np.where(scale > 0, scale, 1)), margin > 0)
        return np.array([1 - second, second])
    draws = -(-BOLSTERING_DRAWS // len(spread))
    shares = np.zeros((len(rule.means), len(spread)))
    for _ in range(draws):
        moved = values + spread * random.standard_normal(values.shape)
        shares += as_shares(rule.decide(rule.posterior(moved)), len(shares))
    return shares / draws
