"""Where a review stands, given its progress."""

from dataclasses import dataclass, replace
from typing import Self

from mismeasure.methods.editing.review.allowance import select_in_memory
from mismeasure.methods.editing.review.cycle.audit import Audit, AuditSample
from mismeasure.methods.editing.review.cycle.progress import Progress
from mismeasure.methods.editing.review.records import ReviewRecords
from mismeasure.methods.editing.review.state import ReviewSelection, TotalErrors


@dataclass(frozen=True)
class ReviewStage:
    start: ReviewRecords  # as the model saw them before any check
    first: ReviewSelection
    progress: Progress
    listed: ReviewSelection  # by the model, after the checks that came before any audit
    selection: ReviewSelection  # what is to check now
    audit: Audit | None = None

    @classmethod
    def of(cls, start: ReviewRecords, first: ReviewSelection) -> Self:
        return cls(start, first, Progress(start.checked), first, first)

    @property
    def errors(self) -> TotalErrors:
        return self.audit.errors if self.audit else self.selection.errors

    def at(self, progress: Progress) -> Self:
        listed, checked, request = self.listed, progress.listed, progress.audit
        if len(checked) != len(self.progress.listed):
            assessed = self.start.assessed.informed(checked.rows, checked.truth)
            records = replace(self.start, assessed=assessed, checked=checked)
            listed = select_in_memory(records, self.first.targets.options)
        if request is None:
            return replace(self, progress=progress, listed=listed, selection=listed)
        seed = request.seed or 0
        if self.audit and self.audit.sample.seed == seed:
            sample = self.audit.sample
        else:
            sample = AuditSample.draw(listed, seed)
        records = replace(listed.records, checked=progress.checked)
        audit = Audit.of(sample, request.size, listed, records)
        count, scores = len(audit.pending), records.scores(listed.targets)
        selection = replace(
            listed, records=records, scores=scores, head=audit.pending, needed=count, count=count
        )
        return replace(self, progress=progress, listed=listed, selection=selection, audit=audit)
