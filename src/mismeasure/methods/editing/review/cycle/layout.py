"""What a worksheet's columns are called, and how it says which stage it belongs to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mismeasure.data.names import fold
from mismeasure.methods.editing.review.names import ROW

LIST_STAGE = "list"
_AUDIT_STAGE = re.compile(r"audit seed=(\d{1,30}) (size|sample)=(\d{1,12}) after=(\d{1,12})")


@dataclass(frozen=True, order=True)
class AuditStamp:
    """All that draws the audit's sample again."""

    seed: int
    n: int
    is_open_ended: bool
    n_before: int

    def __str__(self) -> str:
        size = "sample" if self.is_open_ended else "size"
        return f"audit seed={self.seed} {size}={self.n} after={self.n_before}"

    @classmethod
    def read(cls, text: str) -> Self | None:
        if not (found := _AUDIT_STAGE.fullmatch(text)):
            return None
        return cls(int(found[1]), int(found[3]), found[2] == "sample", int(found[4]))


@dataclass(frozen=True)
class WorksheetLayout:
    """True values go under the responses' own names. A column of ours gives way to the user's."""

    responses: Sequence[str]
    ids: Sequence[str]

    def own(self, name: str) -> str:
        taken = set(map(fold, [*self.responses, *self.ids]))
        while fold(name) in taken:
            name += "_"
        return name

    @property
    def identifiers(self) -> list[str]:
        return list(self.ids) or [self.own(ROW)]

    @property
    def reported(self) -> list[str]:
        return [self.own(f"reported_{name}") for name in self.responses]

    @property
    def confirmed(self) -> str:
        return self.own("confirmed")

    @property
    def stage(self) -> str:
        return self.own("stage")
