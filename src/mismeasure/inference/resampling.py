"""Repeating random work, on any joblib backend, with results that depend only on the seed."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_limit
from mismeasure.data.sampling import Sampling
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


def resampled_weights(random: np.random.Generator, sampling: Sampling) -> Floats:
    """The rows' weights in one resample of the units, which takes no account of strata."""
    size = sampling.n_units
    if sampling.is_independent:
        return random.multinomial(size, sampling.counts / size).astype(np.float64)
    ends = sampling.unit_counts.cumsum()
    drawn = random.integers(size, size=size)
    drawn = drawn if size == len(ends) else np.searchsorted(ends, drawn, side="right")
    times = np.bincount(drawn, minlength=len(ends))
    of_row = times if sampling.cluster is None else times[sampling.cluster]
    return sampling.weights_in_unit * of_row
