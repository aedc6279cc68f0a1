"""Classifying rows by rules that have not seen them, whatever procedure makes the rules.

`codes` holds each row's true group. Posteriors and shares of calls are (groups, rows).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import indicators
from mismeasure.data.errors import InputError, check_fraction, counted
from mismeasure.data.findings import Finding
from mismeasure.inference.progress import with_progress
from mismeasure.inference.resampling import replicate
from mismeasure.methods.classification.arguments import generator
from mismeasure.methods.classification.error.result import ErrorEstimate, share_wrong

REDRAWS = 50
# From how often a resample draws each row: the calls of those not drawn, -1 for the others, and
# whether the resample could support the rule.
ClassifyOmitted = Callable[[Ints], tuple[Ints, bool]]


def confusion(codes: Ints, calls: Floats) -> Floats:
    """[true, predicted], from each row's share of calls for each group."""
    return np.array([np.bincount(codes, share, len(calls)) for share in calls], float).T


def stratified_folds(codes: Ints, folds: Any, seed: int) -> Ints:
    if folds not in range(2, len(codes) + 1):
        raise InputError(f"folds must be a whole number from 2 to {len(codes):,}.")
    return _shuffled_within_groups(codes, seed) % int(folds)


def stratified_test_rows(codes: Ints, share: float, seed: int) -> Bools:
    check_fraction("test", share)
    counts = np.bincount(codes)
    place_in_group = _shuffled_within_groups(codes, seed) - (counts.cumsum() - counts)[codes]
    wanted = np.rint(share * counts).clip(1, counts - 1)
    return np.asarray(place_in_group < wanted[codes])


def _shuffled_within_groups(codes: Ints, seed: int) -> Ints:
    """Each row's place in a random order that lists the groups one after another."""
    return np.lexsort((generator(seed).random(len(codes)), codes)).argsort()


def cross_validated(held_out: Callable[[Bools], Floats], folds: Ints, n_groups: int) -> Floats:
    """`held_out` gives the posteriors of the marked rows, by a rule made from the others."""
    posterior, n_folds = np.empty((n_groups, len(folds))), int(folds.max()) + 1
    for fold in with_progress(range(n_folds), n_folds, "Cross-validating"):
        posterior[:, folds == fold] = held_out(folds == fold)
    return posterior


def out_of_bag(
    classify: ClassifyOmitted, codes: Ints, resamples: Any, seed: int
) -> tuple[Floats, int]:
    """The confusion matrix of rows not drawn, each counting once, and the number of redraws.

    `resamples` is their number, or how often each draws each row: (resamples, rows).
    """
    resamples, seed = _checked_resamples(resamples, len(codes)), whole_number("seed", seed, 0)
    if isinstance(resamples, int):
        results = replicate(partial(_draw, classify, len(codes)), resamples, seed, "Resampling")
    else:
        results = [(classify(counts)[0], 0) for counts in resamples]
    n_groups = int(codes.max()) + 1
    tally = sum(indicators(calls, n_groups) for calls, _ in results)
    if not np.any(tally):
        raise InputError("No resample left a row out; use more resamples.")
    shares = tally / np.sum(tally, axis=0).clip(1)
    return confusion(codes, shares), sum(n_redrawn for _, n_redrawn in results)


def _checked_resamples(resamples: Any, rows: int) -> int | Ints:
    if np.isscalar(resamples):
        return whole_number("resamples", resamples, 1)
    counts = np.asarray(resamples)
    is_table = counts.dtype.kind in "iuf" and counts.shape[1:] == (rows,) and counts.size
    if not (is_table and (counts >= 0).all() and (counts.sum(axis=1) == rows).all()):
        raise InputError(
            f"resamples must be a whole number, or rows of {rows:,} counts that sum to {rows:,}."
        )
    return counts.astype(np.intp)


def _draw(classify: ClassifyOmitted, rows: int, random: np.random.Generator) -> tuple[Ints, int]:
    for n_redrawn in range(REDRAWS):
        calls, is_usable = classify(random.multinomial(rows, np.full(rows, 1 / rows)))
        if is_usable:
            return calls, n_redrawn
    raise InputError(
        f"{REDRAWS} resamples in a row lacked a group or had too few distinct rows for the "
        "variables; use leave-one-out ('loo') instead."
    )


def estimate_632(
    method: str, description: str, apparent: ErrorEstimate, omitted: Floats, n_redrawn: int
) -> ErrorEstimate:
    """Efron's .632 estimate, or Efron and Tibshirani's .632+. `omitted` is a confusion matrix."""
    omitted_rate, n_rows = share_wrong(omitted), apparent.calls.sum()
    no_information = float(1 - apparent.calls.sum(axis=1) @ apparent.calls.sum(axis=0) / n_rows**2)
    rate = 0.368 * apparent.rate + 0.632 * omitted_rate
    excess = min(omitted_rate, no_information) - apparent.rate
    if method == "632+" and excess > 0:
        overfitting = excess / (no_information - apparent.rate)
        rate += excess * 0.368 * 0.632 * overfitting / (1 - 0.368 * overfitting)
    gap = omitted_rate - apparent.rate
    weight = (rate - apparent.rate) / gap if gap else 0.632
    findings = []
    if n_redrawn:
        message = f"{counted(n_redrawn, 'resample')} lacked a group or was singular"
        findings.append(Finding("redrawn", f"{message}, and was redrawn."))
    if method == "632" and omitted_rate > 2 * apparent.rate:
        message = "The rule overfits, which makes the .632 estimate too low; use '632+'."
        findings.append(Finding("optimistic", message))
    return replace(
        apparent,
        method=method,
        description=description,
        calls=(1 - weight) * apparent.calls + weight * omitted * n_rows / omitted.sum(),
        rate=rate,
        errors=None,
        out_of_bag=omitted_rate,
        no_information=no_information,
        rows=None,
        findings=tuple(findings),
    )
