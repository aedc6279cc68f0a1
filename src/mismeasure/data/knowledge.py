"""What the user knows about the errors in one column."""

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from mismeasure.data.errors import InputError, listing, quoted
from mismeasure.data.formula.parse import Formula, formula_columns
from mismeasure.data.names import fold

# A known rate, or (count, out of) from a validation study.
Rate: TypeAlias = float | tuple[int, int]

RATE_NAMES = ("false_positive", "false_negative")
_COMPLEMENTS = ("specificity", "sensitivity")


@dataclass(frozen=True)
class Misclassified:
    """Names a column whose labels are sometimes wrong, and says what is known of its errors.

    Args:
        column: The fallible label.
        positive: Which of its two values is the event, or 1, unless they are such as no and yes.
        false_positive: P(label 1 | truly 0): a known rate, or (errors, out of).
        false_negative: P(label 0 | truly 1), likewise.
        sensitivity: 1 − false_negative: a known rate, or (correct, out of).
        specificity: 1 − false_positive, likewise.
        equal: The two rates are unknown but the same.
        truth: A column with the true value in checked rows, empty elsewhere.
        probability: Each row's chance of being checked: a column or one number.
        rates: A formula, such as "~ age", for the logits of the rates.
        instrument: A second report of the same thing, or an instrument for it.
        matrix: For grades, P(recorded | true), with the true categories as rows.
        counts: For grades, such a table of counts from a validation study.
        adjacent: For grades, errors are of one step only.
        down: For grades, the chance of one step down: a known rate, or (errors, out of).
        up: The chance of one step up, likewise.
    """

    column: str
    _: KW_ONLY
    positive: Any = None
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
    counts: Any = None
    adjacent: bool = False
    down: Rate | None = None
    up: Rate | None = None

    def __post_init__(self) -> None:
        for name in (*RATE_NAMES, *_COMPLEMENTS, "down", "up"):
            object.__setattr__(self, name, _checked_rate(name, getattr(self, name)))
        if not isinstance(self.positive, str | Real | np.bool_ | None):
            raise InputError(f"positive is one value, not {type(self.positive).__name__}.")
        self._check_columns()
        self._check_rates()
        self._check_probability()

    @property
    def error_rates(self) -> tuple[Rate | None, Rate | None]:
        """The false-positive and false-negative rates, in whichever words they were given."""
        return (
            _complement(self.specificity) if self.false_positive is None else self.false_positive,
            _complement(self.sensitivity) if self.false_negative is None else self.false_negative,
        )

    @property
    def rates_vary(self) -> bool:
        return bool(formula_columns(self.rates))

    @property
    def is_about_grades(self) -> bool:
        given = (self.matrix, self.counts, self.down, self.up)
        return self.adjacent or any(part is not None for part in given)

    @property
    def columns(self) -> list[str]:
        """Every column that is named here, the label first."""
        named = [self.column, self.truth, self.probability, self.instrument]
        return [name for name in named if isinstance(name, str)] + formula_columns(self.rates)

    def _check_columns(self) -> None:
        named = {"column": self.column, "truth": self.truth, "instrument": self.instrument}
        for option, name in named.items():
            if not isinstance(name, str) and (name is not None or option == "column"):
                raise InputError(f"{option} is a column's name, not {type(name).__name__}.")
            if option != "column" and name is not None and fold(name) == fold(self.column):
                raise InputError(f"{option} must be another column than {quoted(self.column)}.")
        formula = Formula.parse(self.rates)
        if formula.responses or formula.random or formula.offsets or not formula.intercept:
            raise InputError(f"rates takes covariates, as in '~ age', not {quoted(self.rates)}.")
        if {fold(self.column), fold(self.truth)} & set(map(fold, formula.columns)):
            raise InputError("The rates cannot depend on the label or on its true value.")

    def _check_rates(self) -> None:
        for pair in zip(RATE_NAMES, _COMPLEMENTS, strict=True):
            if all(getattr(self, name) is not None for name in pair):
                raise InputError(f"{listing(pair)} say the same thing; give one of them.")
        given = [rate for rate in self.error_rates if rate is not None]
        if (total := sum(map(share, given))) >= 1:
            raise InputError(
                f"The error rates add up to {total:.3g}, so the label would be no better than "
                "chance; sensitivity plus specificity must exceed 1. Check that false_positive "
                "and false_negative count errors, and sensitivity and specificity correct labels."
            )
        if given and self.equal:
            raise InputError("equal ties two unknown rates; give it or the rates, not both.")
        if (given or self.equal) and self.is_about_grades:
            raise InputError("Give the errors of a two-valued label or those of grades, not both.")
        if self.rates_vary and (len(given) == 2 or any(isinstance(r, tuple) for r in given)):
            raise InputError(
                "Rates that depend on covariates are estimated, so they go with at most one "
                "known rate and with no validation counts."
            )

    def _check_probability(self) -> None:
        chance = self.probability
        if chance is not None and self.truth is None:
            raise InputError("probability is the chance of being checked, so it needs truth.")
        if isinstance(chance, str | None):
            return
        if not isinstance(chance, Real) or not 0 < chance <= 1:
            raise InputError(
                f"probability is a column, or a number above 0 and at most 1, not {quoted(chance)}."
            )
        object.__setattr__(self, "probability", float(chance))


def share(rate: Rate) -> float:
    """A rate as a number."""
    return rate[0] / rate[1] if isinstance(rate, tuple) else rate


def _complement(rate: Rate | None) -> Rate | None:
    if isinstance(rate, tuple):
        return rate[1] - rate[0], rate[1]
    return None if rate is None else round(1 - rate, 15)


def _checked_rate(name: str, rate: Any) -> Rate | None:
    if rate is None:
        return None
    if isinstance(rate, Real) and not isinstance(rate, bool):
        value = float(rate)
        if not 0 <= value <= 1:
            hint = f"; for {value:g}% write {value / 100:g}" if 1 < value <= 100 else ""
            raise InputError(f"{name} must lie from 0 to 1, not {value:g}{hint}.")
        return value
    parts = list(rate) if isinstance(rate, tuple | list | np.ndarray) else []
    if len(parts) != 2 or not all(isinstance(p, Real) and float(p).is_integer() for p in parts):
        raise InputError(
            f"{name} is a rate or two whole numbers (count, out of), not {quoted(rate)}."
        )
    count, total = map(int, parts)
    if not 0 <= count <= total or not total:
        raise InputError(f"{name} is (count, out of), and {count} out of {total} is impossible.")
    return count, total
