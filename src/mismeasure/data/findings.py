"""What a result has to say about its data: findings, and the rows that it left out."""

from dataclasses import dataclass, field

from mismeasure.data.records import NOT_SAVED


@dataclass(frozen=True)
class Finding:
    """Something that the user should know. The message says what to do next.

    `where` names rows. It is kept apart from the message because saved fits leave it out.
    """

    code: str
    message: str
    where: str = field(default="", metadata=NOT_SAVED)

    def __str__(self) -> str:
        return f"{self.message} See {self.where}." if self.where else self.message


@dataclass(frozen=True)
class RowCount:
    """How many rows came in, and how many were left out of the fit for each reason."""

    total: int
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def used(self) -> int:
        return self.total - sum(self.left_out.values())

    def __str__(self) -> str:
        if not self.left_out:
            return f"{self.total:,}"
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        return f"{self.used:,} of {self.total:,} (left out: {reasons})"
