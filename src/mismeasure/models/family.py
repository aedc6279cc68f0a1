"""What a model of the outcome offers to the estimators."""

from typing import Any, Protocol

from mismeasure.data.arrays import Floats
from mismeasure.data.formula.design import Design
from mismeasure.data.frame import ModelFrame
from mismeasure.inference.estimates import Parameter
from mismeasure.inference.optimise import Point


class HasScores(Protocol):
    def by_row(self, theta: Floats) -> tuple[Floats, Floats]:
        """Each row's log-likelihood, and its unweighted scores: (parameters, rows)."""


class Equation(HasScores, Protocol):
    """A sum over rows, in coordinates without units. Its weights may be negative."""

    def __call__(self, theta: Floats, weights: Floats) -> Point | None:
        """The weighted log-likelihood; None for parameters outside the model."""


class Family(Protocol):
    """A model with its designs, but without values for its parameters."""

    @property
    def parameters(self) -> list[Parameter]: ...

    def equation(self, frame: ModelFrame, outcome: Any) -> Equation:
        """Over the frame's own rows."""

    def mean(self, values: Floats, frame: ModelFrame) -> Floats:
        """The outcome's mean, (rows, 1); or the probability of each category."""


def coefficients(design: Design) -> list[Parameter]:
    terms = design.terms
    return [Parameter(name, term=terms[name]) for name in design.kept_names]
