"""What the summaries of both models say alike."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from mismeasure.data.arrays import Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import named_rows
from mismeasure.display.blocks import Table

SHOWN_STRATA = 20
NAMED_ROWS = 5
NOT_FOR_OVERWRITING = (
    "Predictions pull unusual but correct records towards the typical. Use them to choose what to "
    "check, not to overwrite the data."
)


@dataclass(frozen=True)
class NamedRows:
    """How many rows are of a kind, and the labels of the first few. They add across partitions."""

    count: int
    labels: tuple[Any, ...]

    @classmethod
    def of(cls, rows: Ints, dataset: Dataset) -> Self:
        return cls(len(rows), tuple(dataset.index[rows[:NAMED_ROWS]].tolist()))

    def __add__(self, other: "NamedRows") -> "NamedRows":
        return NamedRows(self.count + other.count, (self.labels + other.labels)[:NAMED_ROWS])

    def __str__(self) -> str:
        return named_rows(self.labels, self.count)


def strata_table(strata: pd.DataFrame) -> Table:
    strata = strata.sort_values("status", key=lambda status: status == "own", kind="stable")
    note = "Strata with status own have their own coefficients and covariance."
    if len(strata) > SHOWN_STRATA:
        note = f"The first {SHOWN_STRATA} of {len(strata):,}. {note}"
    return Table("Strata", strata.head(SHOWN_STRATA), note)
