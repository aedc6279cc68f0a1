"""The options of `mm.regress` without an instrument."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from mismeasure.data.arguments import as_names
from mismeasure.data.errors import InputError, check_choice, quoted, suggestion
from mismeasure.data.formula.parse import formula_columns
from mismeasure.data.knowledge import Misclassified


@dataclass(frozen=True)
class LikelihoodOptions:
    covariance: str = "observed"
    truth_model: str | None = None

    def __post_init__(self) -> None:
        check_choice("covariance", self.covariance, ("observed", "expected", "robust"))

    @property
    def columns(self) -> list[str]:
        return formula_columns(self.truth_model) if self.truth_model else []


@dataclass(frozen=True)
class TwoPhaseOptions(LikelihoodOptions):
    """It has the likelihood's options too, for the likelihood beside it."""

    strata: str | Sequence[str] | None = None
    guess: str = "fitted"
    tuning: float | str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("guess", self.guess, ("fitted", "label"))
        if not (isinstance(self.tuning, int | float) and 0 <= self.tuning <= 1):
            check_choice("tuning, if not a number from 0 to 1,", self.tuning, ("auto", "trace"))

    @property
    def strata_columns(self) -> list[str]:
        return as_names("strata", self.strata)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *self.strata_columns]


def options_for(method: str, given: dict[str, Any]) -> LikelihoodOptions:
    kind = TwoPhaseOptions if method == "design" else LikelihoodOptions
    known = [option.name for option in fields(kind)]
    for name in given.keys() & {part.name for part in fields(Misclassified)}:
        raise InputError(f"{name} belongs inside error=mm.Misclassified(column, {name}=...).")
    for name in given.keys() - known:
        raise InputError(
            f"The {method} method has no option {quoted(name)}; {suggestion(name, known)}"
        )
    return kind(**given)


@dataclass(frozen=True)
class RegressionOptions:
    error: Misclassified
    family: str | None
    settings: LikelihoodOptions
    positive: object = None  # the event of an outcome that is not the wrong column
