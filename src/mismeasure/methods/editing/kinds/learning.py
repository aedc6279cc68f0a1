"""What checks teach about how common each kind of error is. B and Σ stay as they were fitted.

Each share has a gamma prior of shape 1. Its count is the errors found, and its exposure the
evidence for that kind in all the records that were checked:

    θ = (1 + found)/(1/θ⁰ + Σ L/(1 + Σ θ̄L))
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.special import pdtrc

from mismeasure.data.arrays import Floats
from mismeasure.methods.editing.core.transform import MAX_LOG
from mismeasure.methods.editing.kinds.catalogue import (
    EVERY_CELL,
    HIGH,
    LOW,
    SAME_FACTOR,
    SEVERAL,
    SIGN,
    SLIGHTLY_HIGH,
    SLIGHTLY_LOW,
    WILD,
    ZERO,
    ErrorKind,
    ErrorShares,
    exact_kind,
)
from mismeasure.methods.editing.kinds.posterior import PlacedRows, in_chunks
from mismeasure.methods.editing.kinds.zeros import ZerosAndSigns

ROUNDS = 6
# Bounds on the log of reported over true: what is no more than rounding, slight, and not yet wild.
ROUNDING, SLIGHT, TAME = 0.02, 0.5, 3.5
SHARED_WIDTH = 0.01  # factors this near may have one cause
CHANCE_MATCHES = 0.1  # how often unrelated errors may pass for a shared one
DENSEST = 0.5  # the most that the density of unrelated errors' logs is taken to be
MOST_SHARED = 20


class FoundError(NamedTuple):
    shift: float  # NaN if the cells are off by different factors
    cells: tuple[int, ...]


def learnt_shares(
    fitted: ErrorShares, zeros: ZerosAndSigns, checked: PlacedRows, truth: Floats
) -> ErrorShares:
    errors = list(_errors_of_size(checked.reported, truth))
    unexplained = [e for e in errors if exact_kind(fitted.kinds, e.shift) is None]
    shared = tuple(islice(_shared_kinds(unexplained), MOST_SHARED))
    kinds, prior = fitted.kinds + shared, np.r_[fitted.shares, [kind.prior for kind in shared]]
    found = np.bincount([_kind_of(e.shift, kinds) for e in errors], minlength=len(kinds))
    found[ZERO] = np.count_nonzero((checked.reported == 0) & (abs(truth) > 0))
    found[SIGN] = np.count_nonzero(np.sign(checked.reported) * np.sign(truth) < 0)
    most = np.maximum([kind.most_learnt for kind in kinds], prior)
    shares = ErrorShares(kinds, prior, prior, found)
    for _ in range(ROUNDS):
        exposure = sum(part.evidence for _, part in in_chunks(checked, zeros, shares))
        learnt = np.minimum((1 + found) / (1 / prior + exposure), most)
        shares = ErrorShares(kinds, learnt, np.maximum(learnt, prior), found)
    return shares


def _errors_of_size(reported: Floats, truth: Floats) -> Iterator[FoundError]:
    is_observed = abs(reported) > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        shifts = np.where(is_observed, np.log(abs(reported / truth)), 0).clip(-MAX_LOG, MAX_LOG)
    is_wrong = abs(shifts) > ROUNDING
    for row in np.flatnonzero(is_wrong.any(axis=0)):
        cells = np.flatnonzero(is_wrong[:, row])
        own = shifts[cells, row]
        is_every = len(cells) > 1 and len(cells) == is_observed[:, row].sum()
        shift = own.mean() if np.ptp(own) <= SAME_FACTOR else np.nan
        yield FoundError(float(shift), EVERY_CELL if is_every else tuple(cells.tolist()))


def _kind_of(shift: float, kinds: Sequence[ErrorKind]) -> int:
    if np.isnan(shift):
        return SEVERAL
    if (exact := exact_kind(kinds, shift)) is not None:
        return exact
    if abs(shift) > TAME:
        return WILD
    if abs(shift) < SLIGHT:
        return SLIGHTLY_LOW if shift < 0 else SLIGHTLY_HIGH
    return LOW if shift < 0 else HIGH


def _shared_kinds(errors: Sequence[FoundError]) -> Iterator[ErrorKind]:
    """Factors that more records have in common than chance would give, the commonest first."""
    errors = sorted(error for error in errors if abs(error.shift) < MAX_LOG)
    while len(errors) > 1:
        shifts = np.array([error.shift for error in errors])
        counts = np.searchsorted(shifts, shifts + SHARED_WIDTH, "right") - np.arange(len(shifts))
        first, count = int(counts.argmax()), int(counts.max())
        by_chance = DENSEST * SHARED_WIDTH * (len(errors) - 1)
        if count < 2 or len(errors) * pdtrc(count - 2, by_chance) > CHANCE_MATCHES:
            return
        members = errors[first : first + count]
        shift = float(np.median([error.shift for error in members]))
        yield ErrorKind.shared(float(np.exp(shift)), tuple(sorted(e.cells for e in members)))
        errors = [error for error in errors if abs(error.shift - shift) >= SAME_FACTOR]
