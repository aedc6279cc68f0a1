"""What a corrected regression keeps, whichever estimator made it."""

from dataclasses import dataclass, field
from typing import Annotated

import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.formula.parse import Term, involves
from mismeasure.data.knowledge import RATE_NAMES, Misclassified
from mismeasure.data.records import Among, Axes
from mismeasure.models.families.glm import FAMILIES
from mismeasure.results.regression import RegressionFit

COLUMNS = ["estimate", "std_error", "lower", "upper"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LabelState(RegressionFit):
    method: str
    family: Annotated[str, Among(FAMILIES)]
    error: Misclassified
    labels: tuple[str, str]
    outcome_labels: tuple[str, str] | None
    error_rates: Annotated[Floats, Axes(2)]
    # Other estimators' coefficients, each (coefficients, COLUMNS); filled when first asked for.
    beside: dict[str, Floats] = field(default_factory=dict)

    @property
    def rates(self) -> "pd.Series[float]":
        """Both error rates, known or estimated."""
        return pd.Series(self.error_rates, list(RATE_NAMES), name="rate", copy=True)

    @property
    def is_outcome(self) -> bool:
        """Whether the label is the outcome, and not a regressor."""
        return "truth" not in self.designs

    @property
    def required_terms(self) -> tuple[Term, ...]:
        held = [term for term in self.formula.terms if involves(term, self.error.column)]
        return tuple(held[:1])

    @property
    def has_likelihood(self) -> bool:
        # The model for a regressor's true value changes with the terms, which spoils the ratio.
        return self.is_outcome and super().has_likelihood

    @property
    def focus(self) -> str:
        """The coefficient that a reader looks at first."""
        terms = self.required_terms or self.formula.terms
        return self.parameters_of(terms[0])[0] if terms else self.names[0]

    def _lengths(self) -> dict[str, int]:
        n_coefficients = len(self.designs["location"].names)
        return {"parameters": max(len(self.names), n_coefficients)}
