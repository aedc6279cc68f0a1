"""The options of `mismeasure regress` for a regressor with a second report or an instrument."""

from dataclasses import dataclass
from typing import Any

from cyclopts import Parameter


@Parameter(name="*", group="With an instrument, or with bounds", show_default=False)
@dataclass(frozen=True, kw_only=True)
class InstrumentOptions:
    bandwidth: tuple[float, ...] = ()
    """The kernel's width, in the covariate's units. Repeat for each continuous covariate."""
    trim: tuple[tuple[float, float], ...] = ()
    """LOW HIGH: the range to average the effect over; by default the 10th to 90th percentile.
    Repeat for each continuous covariate."""
    rate_degree: int | None = None
    """The highest power of the covariates in the sieve's error rates; 1 by default."""
    prevalence_degree: int | None = None
    """The highest power of the covariates in the sieve's true prevalence; 2 by default."""
    max_false_positive: float | None = None
    """A cap on the false-positive rate, which narrows the bounds."""
    max_false_negative: float | None = None
    """A cap on the false-negative rate, which narrows the bounds."""
    endogenous: bool | None = None
    """The true regressor may be correlated with the outcome's noise: give bounds."""
    second_report: str | None = None
    """Another report of an endogenous regressor, which turns its bounds into an estimate."""
    bootstrap: int | None = None
    """Take errors and intervals from this many resamples."""
    seed: int | None = None
    """The seed of the resamples."""

    def given(self) -> dict[str, Any]:
        """The options that were set, as keywords of `mm.regress`."""
        return {name: value for name, value in vars(self).items() if value not in (None, ())}
