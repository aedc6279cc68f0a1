"""What other approaches give on the same rows, and what each takes for granted."""

from dataclasses import dataclass

import numpy as np

from mismeasure.inference.intervals import wald_interval
from mismeasure.methods.regression.instrument.bounds import InstrumentBounds, ReportBounds
from mismeasure.methods.regression.instrument.frame import Problem

CORRECTED = "corrected"


@dataclass(frozen=True)
class Approach:
    """An estimate with its 95% interval; or no estimate, and the two ends of a pair of bounds."""

    name: str
    assumes: str
    estimate: float
    lower: float
    upper: float


def possible(ends: tuple[float, float], is_binary: bool) -> tuple[float, float]:
    """A difference of two probabilities lies from −1 to 1."""
    lower, upper = np.clip(ends, -1, 1) if is_binary else ends
    return float(lower), float(upper)


def other_approaches(problem: Problem) -> tuple[Approach, ...]:
    fits, caps = problem.regressions, problem.settings.caps
    is_binary = problem.sample.is_binary
    capped = "; rates under their caps" * (caps != (1, 1))
    slopes = {"naive": (fits.naive, "no errors; exogenous")}
    ranges = {"bounds, exogenous": (ReportBounds.of(fits, caps).ends, "errors unrelated to y")}
    if problem.instrument:
        slopes["instrumental variable"] = (fits.wald, "no errors; valid instrument")
        ranges["bounds, endogenous"] = (InstrumentBounds.of(fits, caps).ends, "valid instrument")
    approaches = []
    for name, (slope, assumes) in slopes.items():
        lower, upper = map(float, wald_interval(slope.estimate, fits.error(slope), 0.95))
        approaches.append(Approach(name, assumes, slope.estimate, lower, upper))
    for name, (ends, assumes) in ranges.items():
        approaches.append(Approach(name, assumes + capped, np.nan, *possible(ends, is_binary)))
    return tuple(approaches)
