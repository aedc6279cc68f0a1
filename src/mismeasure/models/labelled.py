"""The rows of a regression in which the outcome, or one regressor, is a fallible label."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Binary
from mismeasure.data.formula.design import Design
from mismeasure.data.frame import ModelFrame
from mismeasure.data.knowledge import Misclassified
from mismeasure.inference.intervals import wilson_interval
from mismeasure.models.copies import Copies
from mismeasure.models.families.glm import Glm, GlmEquation
from mismeasure.models.family import Equation

CONTRADICTION_LEVEL = 0.999


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    """The designs are "location"; "rates" if those vary; and "truth" for a regressor's class."""

    frame: ModelFrame
    family: Glm
    error: Misclassified
    label: Binary
    truth: Floats  # NaN where unchecked
    outcome: Floats
    outcome_labels: tuple[str, str] | None
    if_true: tuple[Floats, ...]  # for a regressor, the design with it at 0 and at 1

    @classmethod
    def of(
        cls,
        frame: ModelFrame,
        family: Glm,
        error: Misclassified,
        label: Binary,
        truth: Floats,
        outcome: Floats,
        outcome_labels: tuple[str, str] | None,
    ) -> Self:
        if_true: tuple[Floats, ...] = ()
        if "truth" in frame.designs:
            # One more design gives both: each row's own, and that with its label turned.
            turned = frame.at({error.column: 1 - label.values}).matrices["location"]
            own, is_zero = frame.matrices["location"], (label.values == 0)[:, None]
            if_true = turned, np.where(is_zero, turned, own)
            np.copyto(turned, own, where=is_zero)
        return cls(frame, family, error, label, truth, outcome, outcome_labels, if_true)

    @property
    def is_outcome(self) -> bool:
        """Whether the label is the outcome, and not a regressor."""
        return not self.if_true

    @property
    def covariates(self) -> tuple[Design, Floats]:
        """Those of the true class."""
        name = "location" if self.is_outcome else "truth"
        return self.frame.designs[name], self.frame.matrices[name]

    @cached_property
    def checked_rows(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.truth))

    @cached_property
    def equation(self) -> GlmEquation:
        """The ordinary model, with every label taken as true."""
        return self.family.equation(self.frame, self.outcome)

    def copies(self, shares: Floats, rows: Ints | slice = slice(None)) -> Equation:
        """The model of some rows, each of which is of every true class by its `shares`."""
        if self.is_outcome:  # the score is linear in the outcome, so its mean will do
            return replace(self.equation.take(rows), y=shares[1])
        versions = (replace(self.equation, matrix=matrix).take(rows) for matrix in self.if_true)
        return Copies(tuple(versions), shares)

    def assuming(self, error: Misclassified, family: Glm | None = None) -> Self:
        """The same rows under other knowledge of the errors, with the same rate formula or none."""
        truth = self.truth if error.truth else np.full(len(self.truth), np.nan)
        return replace(self, error=error, family=family or self.family, truth=truth)

    def contradicted_rate(self) -> int | None:
        """Which known rate, if any, would alone give clearly more of a label than was seen."""
        sampling = self.frame.sampling
        share = min(np.average(self.label.values, weights=sampling.weights), 1)
        size = sampling.weights.sum()
        if not sampling.is_independent:  # at worst, a cluster says no more than one row
            unit_weights = sampling.unit_totals(np.ones(len(self.truth)))
            size = size**2 / (sampling.unit_counts @ unit_weights**2)
        lower, upper = wilson_interval(share * size, size, CONTRADICTION_LEVEL)
        most = upper, 1 - lower
        for at, rate in enumerate(self.error.error_rates):
            if isinstance(rate, float) and rate > most[at]:
                return at
        return None
