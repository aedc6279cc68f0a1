"""What the user knows about the errors in one column."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

# A known rate, or (count, out of) from a validation study.
Rate: TypeAlias = float | tuple[int, int]


@dataclass(frozen=True)
class Misclassified:
    """Names a column whose labels are sometimes wrong, and says what is known of its errors."""

    column: str
    _: KW_ONLY
    false_positive: Rate | None = None
    false_negative: Rate | None = None
    sensitivity: Rate | None = None
    specificity: Rate | None = None
    equal: bool = False
    truth: str | None = None
    probability: str | float | None = None
    rates: str = "~ 1"
    instrument: str | None = None
    matrix: Any = None
