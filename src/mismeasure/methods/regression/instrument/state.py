"""What a fit with an instrument, or of bounds, keeps."""

from dataclasses import dataclass
from itertools import compress
from typing import Annotated

from mismeasure.data.arrays import Floats
from mismeasure.data.formula.parse import Formula, Term
from mismeasure.data.records import Axes
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.regression.instrument.checks import NO_EFFECT, OVERIDENTIFICATION
from mismeasure.results.regression import RegressionFit

CORRECTED = "corrected"


@dataclass(frozen=True)
class Approach:
    """An estimate with its 95% interval; or no estimate, and the two ends of a pair of bounds."""

    name: str
    assumes: str
    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InstrumentState(RegressionFit):
    """`tests` holds those of misclassification by what is TESTED, and any others by their names."""

    method: str
    family: str = "linear"
    regressor: str
    instrument: str | None
    first_stage_f: float
    reduced_form_f: float
    is_binary: bool  # whether the outcome is
    facts: dict[str, str]
    approaches: tuple[Approach, ...]  # the others, the naive one first
    test_form: str  # of the tests for misclassification
    draws: Annotated[Floats | None, Axes("resamples", "parameters")] = None

    def no_effect_test(self) -> HypothesisTest:
        return self.tests.get("no_effect", NO_EFFECT)

    def overidentification_test(self) -> HypothesisTest:
        return self.tests.get("overidentification", OVERIDENTIFICATION)

    @property
    def required_terms(self) -> tuple[Term, ...]:
        is_own = (Formula(terms=(t,)).columns == [self.regressor] for t in self.formula.terms)
        return tuple(compress(self.formula.terms, is_own))

    @property
    def has_likelihood(self) -> bool:
        return False  # even the sieve's series change with the terms, which spoils the ratio

    def _inputs(self) -> list[str]:
        return [name for name in self.formula.covariate_columns if name != self.regressor]

    def _outcome(self) -> str:
        return self.formula.single_response()
