"""Repeating random work, on any joblib backend, with results that depend only on the seed."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.errors import InputError, check_limit
from mismeasure.inference.progress import with_progress

Outcome = TypeVar("Outcome")

MAX_REPLICATES = 1_000_000
BATCH = 20


def replicate(
    task: Callable[[np.random.Generator], Outcome], count: int, seed: int, description: str
) -> list[Outcome]:
    """Run `task` `count` times, each on a random stream of its own.

    The work is serial unless the caller is inside `joblib.parallel_config(n_jobs=...)`.
    """
    from joblib import Parallel, delayed

    if count < 1 or seed < 0:
        raise InputError("The number of resamples must be at least 1, and the seed 0 or more.")
    check_limit("resamples", count, MAX_REPLICATES)
    batches = [range(start, min(start + BATCH, count)) for start in range(0, count, BATCH)]
    done = Parallel(return_as="generator")(delayed(_run)(task, seed, batch) for batch in batches)
    return [result for batch in with_progress(done, len(batches), description) for result in batch]


def _run(task: Callable[[np.random.Generator], Outcome], seed: int, batch: range) -> list[Outcome]:
    return [task(np.random.default_rng([seed, number])) for number in batch]


def bootstrap_counts(
    random: np.random.Generator, weights: Floats, clusters: Ints | None = None
) -> Floats:
    """Frequency weights of one resample of the units that `weights` count, or of clusters."""
    if clusters is not None:
        size = int(clusters.max()) + 1
        return weights * np.bincount(random.integers(size, size=size), minlength=size)[clusters]
    total = weights.sum()
    return random.multinomial(round(total), weights / total).astype(np.float64)
