"""What has been checked, before and in an audit. A review follows from this and from its start."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools
from mismeasure.data.errors import InputError, counted
from mismeasure.methods.editing.review.cycle.audit import AuditSample
from mismeasure.methods.editing.review.cycle.layout import AuditStamp
from mismeasure.methods.editing.review.cycle.reading import CheckedLines
from mismeasure.methods.editing.review.names import RecordNames
from mismeasure.methods.editing.review.records import CheckedRecords


@dataclass(frozen=True)
class AuditRequest:
    checked: CheckedRecords  # since the audit began
    size: int | None = None
    seed: int | None = None  # None until the user or a worksheet states it
    is_sized: bool = False  # whether the user gave the size, or its absence


@dataclass(frozen=True)
class Progress:
    listed: CheckedRecords
    audit: AuditRequest | None = None

    @property
    def checked(self) -> CheckedRecords:
        return self.listed | self.audit.checked if self.audit else self.listed

    def begun(self) -> Self:
        """With an audit, if there was none."""
        request = self.audit or AuditRequest(CheckedRecords.none(len(self.listed.truth)))
        return replace(self, audit=request)

    def audited(self, size: int | None, seed: int | None) -> Self:
        request = self.begun().audit
        assert request is not None
        if len(request.checked) and seed is not None and request.seed not in (None, seed):
            raise InputError(
                f"This audit was drawn with seed {request.seed} and is partly checked, so it "
                f"cannot be drawn again with seed {seed}; leave the seed out."
            )
        seed = request.seed if seed is None else seed
        return replace(self, audit=replace(request, size=size, seed=seed, is_sized=True))

    def after(
        self, tables: Sequence[CheckedLines], audited: Sequence[CheckedLines], names: RecordNames
    ) -> Self:
        """Lines of `tables` count for the audit if it has begun, or if they say so."""
        _refuse_conflicts(self.checked, [*tables, *audited], names)
        listed, later = self.listed, [_checks(table, table.is_check) for table in audited]
        for table in tables:
            is_later = table.is_audited | (self.audit is not None)
            listed |= _checks(table, table.is_check & ~is_later)
            if is_later.any():
                later.append(_checks(table, table.is_check & is_later))
        progress = replace(self, listed=listed)
        if not later:
            return progress
        request = progress.begun().audit
        assert request is not None
        request = replace(request, checked=reduce(or_, later, request.checked))
        for table in [*tables, *audited]:
            for stamp in sorted(set(filter(None, table.stamps))):
                request = _as_stamped(request, stamp, table.title, len(listed))
        return replace(progress, audit=request)


def _checks(table: CheckedLines, lines: Bools) -> CheckedRecords:
    return CheckedRecords.none(len(table.truth)) | CheckedRecords(
        table.rows[lines], table.truth[:, lines]
    )


def _as_stamped(
    request: AuditRequest, stamp: AuditStamp, title: str, n_before: int
) -> AuditRequest:
    if request.seed not in (None, stamp.seed):
        raise InputError(
            f"The audit has seed {request.seed}, but that in {title} was drawn with seed "
            f"{stamp.seed}; an audit has only one sample."
        )
    if stamp.n_before != n_before:
        raise InputError(
            f"The audit in {title} was drawn after {counted(stamp.n_before, 'check')}, but "
            f"{n_before:,} came before it here. Give those checks as they were then, and later "
            "ones as audited."
        )
    if request.is_sized or (request.seed is not None and request.size is None):
        return replace(request, seed=stamp.seed)
    size = None if stamp.is_open_ended else max(stamp.n, request.size or 0)
    return replace(request, seed=stamp.seed, size=size)


def refuse_other_samples(tables: Iterable[CheckedLines], sample: AuditSample) -> None:
    """An audit's worksheet must list records of the sample that is drawn again here."""
    for table in tables:
        sizes = np.array([stamp.n if stamp else 0 for stamp in table.stamps])
        places = pd.Index(sample.rows).get_indexer(pd.Index(table.rows))
        if (is_other := (sizes > 0) & ((places < 0) | (places >= sizes))).any():
            raise InputError(
                f"The audit in {table.title} is not the one that this review draws "
                f"({table.dataset.where(is_other)}); use the data, formula and options that it "
                "was made with."
            )


def _refuse_conflicts(
    known: CheckedRecords, tables: Sequence[CheckedLines], names: RecordNames
) -> None:
    for table in tables:
        known |= _checks(table, table.is_check)
        if not len(known):
            continue
        first = known.truth[:, np.searchsorted(known.rows, table.rows).clip(None, len(known) - 1)]
        agrees = np.isclose(first, table.truth, 1e-12, 0, equal_nan=True).all(axis=0)
        if (differs := table.is_check & ~agrees).any():
            row = table.rows[differs][0]
            raise InputError(
                f"In {table.title}: {names.shown(row)} is checked more than once, with different "
                f"values; see {table.dataset.where(table.is_check & (table.rows == row))}, and "
                "keep only the right check."
            )
