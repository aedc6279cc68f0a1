"""Rows counted by group and label, with what checking found in each cell."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_limit, quoted
from mismeasure.data.findings import Finding, RowCount
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.labels import (
    like_a_survey,
    read_labels,
    read_probabilities,
    read_weights,
    usable_rows,
)
from mismeasure.inference.intervals import wilson_interval

MAX_GROUPS = 1_000


@dataclass(frozen=True)
class Cells:
    """Arrays are (groups, 2 labels). Under unequal weights, numbers of rows are effective ones."""

    labels: tuple[str, str]
    groups: tuple[str, ...]
    weight: Floats
    rows: Floats  # (groups,)
    checked: Floats
    truly_one: Floats  # the share of the checked rows; 0 if there are none
    row_count: RowCount
    n_checked: int

    @classmethod
    def read(
        cls, data: Data, error: Misclassified, by: list[str], weights: str | None
    ) -> tuple[Self, list[Finding]]:
        dataset = Dataset.open(data, [*error.columns, *by, weights])
        used, row_count = usable_rows(dataset, [error.column, *by], weights)
        label, truth = read_labels(used, error.column, error.truth)
        groups = used.groups(*by) if by else Groups(np.zeros(len(used), np.intp), ("",), ("",))
        check_limit("groups", len(groups.labels), MAX_GROUPS)
        weight, findings = read_weights(used, weights)
        unit = weight if findings else 1.0  # how much one observation weighs
        findings += like_a_survey(weights, weight)
        lift = (~np.isnan(truth)).astype(np.float64)
        if error.probability is not None:
            chances, doubts = read_probabilities(used, error.probability, lift > 0, weight)
            lift, findings = lift / chances, findings + doubts
        codes = 2 * groups.codes + label.values.astype(np.intp)

        def total(values: Floats) -> Floats:
            sums = np.bincount(codes, weight * values, 2 * len(groups.labels))
            return np.asarray(sums, np.float64).reshape(-1, 2)

        ones = np.ones(len(used))
        sizes, seen = total(ones), total(lift)
        cells = cls(
            label.labels,
            groups.labels,
            sizes,
            sizes.sum(axis=1) ** 2 / total(unit * ones).sum(axis=1),
            seen**2 / total(unit * lift**2).clip(1e-300),
            (total(lift * (truth == 1)) / seen.clip(1e-300)).clip(0, 1),
            row_count,
            int(np.count_nonzero(lift)),
        )
        if error.truth:
            cells._refuse_unchecked(error.column, ":".join(by))
        return cells, [*dataset.findings, *findings]

    @property
    def total_rows(self) -> float:
        sizes = self.weight.sum(axis=1)
        return float(sizes.sum() ** 2 / (sizes**2 / self.rows).sum())

    @property
    def table(self) -> Floats:
        """The estimated weight of each true value (rows) with each label (columns)."""
        ones = (self.weight * self.truly_one).sum(axis=0)
        return np.array([self.weight.sum(axis=0) - ones, ones])

    def truly_one_limits(self, level: float) -> Floats:
        rows = np.where(self.checked > 0, self.checked, 1)
        return np.array(wilson_interval(self.truly_one * rows, rows, level))

    def _refuse_unchecked(self, column: str, by: str) -> None:
        for group, label in np.argwhere((self.checked == 0) & (self.weight > 0)):
            where = f"{column} = {self.labels[label]}"
            where += f" and {by} = {quoted(self.groups[group])}" * bool(by)
            raise InputError(
                f"No row with {where} is checked (0 of {self.weight[group, label]:,.0f}), "
                f"so nothing shows their true values; check some{', or merge groups' * bool(by)}."
            )

    def _is_consistent(self) -> bool:
        shapes = {self.weight.shape, self.checked.shape, self.truly_one.shape}
        return shapes == {(len(self.groups), 2)} and self.rows.shape == (len(self.groups),)
