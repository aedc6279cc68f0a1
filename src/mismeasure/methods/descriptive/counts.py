"""`mm.count_rates`: the rates of two kinds of event that are sometimes taken for each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, counted, listing
from mismeasure.data.findings import Finding, RowCount
from mismeasure.display.blocks import Block, Facts, Table, number
from mismeasure.display.summary import Summary
from mismeasure.inference.estimates import Estimates, Parameter, Role, error_rate
from mismeasure.inference.identifiability import without
from mismeasure.inference.intervals import Interval, Untested
from mismeasure.methods.descriptive.double_sample import DoubleSample, parameters
from mismeasure.results.fit import Fit, estimate_table
from mismeasure.results.result import Plots, recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NAMES = ("rate_1", "rate_2", "error_1", "error_2")
PARAMETERS = [
    *(Parameter(name, Role.QUANTITY, bounds=(0, np.inf)) for name in NAMES[:2]),
    *map(error_rate, NAMES[2:]),
]
METHODS = ("score", "profile", "wald")
LARGEST = 1e12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CountRates(Fit):
    """`rate_i` is per unit of exposure; `error_i` is the chance that class i is mislabelled."""

    kind = "counts"

    sample: DoubleSample

    @property
    def naive(self) -> "pd.Series[float]":
        """The rate of each label."""
        labelled = self.sample.validation.sum(axis=0) + self.sample.main
        return pd.Series(labelled / self.sample.total, list(NAMES[:2]), name="naive")

    @property
    def _interval_methods(self) -> tuple[str, ...]:
        """Wald's covers far too seldom when errors are few."""
        return METHODS

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        @cache
        def limits(level: float) -> Floats:
            found = self.estimates.wald_limits(level)
            for at, name in enumerate(NAMES):
                if name in self.undetermined:
                    found[:, at] = (0, 1) if name.startswith("error") else np.nan
                elif method != "wald":
                    sample = self.sample.swapped() if at % 2 else self.sample
                    found[:, at] = sample.limits(at // 2, method or "score", level)
            return found

        return {name: Untested(limits, at) for at, name in enumerate(NAMES)}

    def _lengths(self) -> dict[str, int]:
        _checked(self.sample.validation, self.sample.main, self.sample.exposure)
        return {"parameters": len(NAMES)}

    def _content(self) -> dict[str, Any]:
        intervals = {method: self.conf_int(method=method) for method in METHODS}
        return super()._content() | {"naive": self.naive, "intervals": intervals}

    def _summary(self) -> Summary:
        table, sample = self.tidy(), self.sample
        answer = "The true rates cannot be determined"
        if not self.estimates.undetermined[:2].any():
            rates = table[["estimate", "lower", "upper"]].to_numpy()[:2]
            found = ("{} (95% interval {} to {})".format(*(number(x, 3) for x in r)) for r in rates)
            answer = f"The true rates of the two classes are {listing(found)} per unit of exposure"
        answer += f"; their labels alone give {listing(number(x, 3) for x in self.naive)}."
        others = [self.conf_int(method=method).add_prefix(f"{method}_") for method in METHODS[1:]]
        note = "lower and upper bound a 95% score interval. error_1 is the chance that an event"
        sizes = zip((sample.validation.sum(), sample.main.sum()), sample.exposure, strict=True)
        described = (f"{counted(count, 'event')} in exposure {size:g}" for count, size in sizes)
        blocks: list[Block] = [
            estimate_table("Estimates", table, f"{note} of class 1 is labelled 2."),
            Table("Other 95% intervals", pd.concat(others, axis=1).rename_axis("term")),
            Facts("Samples", dict(zip(("Validation", "Main"), described, strict=True))),
        ]
        assumed = [
            "Events are Poisson, and the two samples are separate, with the same rates and errors.",
            "An event may get the wrong label, but none is lost or invented.",
        ]
        return Summary("Rates of misclassified events", answer, blocks, assumed)

    def _plots(self) -> Plots:
        def rates() -> "Figure":
            from mismeasure.display.intervals import plot_intervals

            naive = self.naive.to_frame("estimate").assign(lower=np.nan, upper=np.nan)
            title = "True rates, with 95% intervals, beside the rates of the labels"
            tables = {"corrected": self.tidy().head(2), "naive": naive}
            return plot_intervals(tables, title, "events per unit of exposure")

        return {"rates": rates}


@recorded
def count_rates(validation: ArrayLike, main: ArrayLike, exposure: ArrayLike) -> CountRates:
    """Poisson rates of two classes, and how often each is mislabelled, by double sampling.

    Args:
        validation: [[n11, n12], [n21, n22]], where nij counts events of true class i with label j.
        main: [m1, m2], the events with each label in a separate sample that was not checked.
        exposure: That of the validation sample, and that of the main sample.
    """
    sample = _checked(validation, main, exposure)
    cells, checked = sample.cells(), sample.validation
    unchecked = (checked.sum(axis=0) == 0) & (sample.main > 0)
    hidden = np.r_[False, False, checked.sum(axis=1) == 0] | unchecked.any()
    estimates, covariance = without(hidden, parameters(cells), sample.covariance(cells))
    counts = np.r_[checked.ravel(), sample.main]
    constant = xlogy(counts, np.repeat(sample.exposure, [4, 2])).sum() - gammaln(counts + 1).sum()
    return CountRates(
        estimates=Estimates.normal(PARAMETERS, estimates, covariance),
        nobs=int(counts.sum()),
        row_count=RowCount(int(counts.sum())),
        loglik=np.nan if unchecked.any() else float(sample.loglik(cells) + constant),
        n_parameters=len(NAMES),
        sample=sample,
        findings=tuple(_findings(estimates, list(compress("12", unchecked)))),
    )


def _checked(validation: ArrayLike, main: ArrayLike, exposure: ArrayLike) -> DoubleSample:
    checked = _numbers("validation", validation, (2, 2), "[[n11, n12], [n21, n22]]")
    labelled = _numbers("main", main, (2,), "[m1, m2]")
    first, second = _numbers("exposure", exposure, (2,), "(validation, main)").tolist()
    if (checked % 1).any() or (labelled % 1).any():
        raise InputError("validation and main count events, so they must be whole numbers.")
    if not checked.any():
        raise InputError("The validation sample has no events, so nothing shows the errors.")
    if first < 1 / LARGEST or (second == 0 and labelled.any()):
        raise InputError("A sample with events needs an exposure above 0.")
    return DoubleSample(checked, labelled, (first, second))


def _numbers(name: str, given: ArrayLike, shape: tuple[int, ...], form: str) -> Floats:
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        values = np.empty(0)
    if values.shape != shape or not ((values >= 0) & (values <= LARGEST)).all():
        raise InputError(f"{name} must be {form}, with numbers from 0 to {LARGEST:.0e}.")
    return values


def _findings(estimates: Floats, unchecked: list[str]) -> list[Finding]:
    if unchecked:
        message = (
            f"No event with label {listing(unchecked)} was validated, so such events cannot be "
            "divided between the classes and nothing is determined. Validate some."
        )
        return [Finding("not_identified", message)]
    findings = []
    for name, value in zip(NAMES[2:], estimates[2:], strict=True):
        if np.isnan(value):
            message = f"No validated event is of class {name[-1]}, so {name} could be anything."
            findings.append(Finding("not_identified", f"{message} Validate more events."))
        elif value in (0, 1):
            message = f"{name} is estimated as {value:g}, where Wald's interval shrinks to a point."
            findings.append(Finding("rate_at_boundary", f"{message} Go by the score interval."))
    return findings
