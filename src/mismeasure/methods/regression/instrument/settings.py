"""The options of `mm.regress` that belong to these methods."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from mismeasure.data.arguments import real_number, whole_number
from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, check_choice, check_limit, listing, quoted
from mismeasure.inference.resampling import MAX_REPLICATES

MAX_DEGREE = 6
FEWEST_RESAMPLES = 20

SMOOTHERS = ("kernel", "minimum_distance")
_METHODS_OF = {
    "bandwidth": SMOOTHERS,
    "trim": SMOOTHERS,
    "centre": SMOOTHERS,
    "rate_degree": ("sieve",),
    "prevalence_degree": ("sieve",),
    "endogenous": ("bounds",),
    "second_report": ("bounds",),
}


@dataclass(frozen=True, kw_only=True)
class InstrumentSettings:
    bandwidth: Any = None
    trim: Any = None
    centre: bool = True
    rate_degree: int = 1
    prevalence_degree: int = 2
    max_false_positive: float = 1.0
    max_false_negative: float = 1.0
    endogenous: bool = False
    second_report: str | None = None
    bootstrap: int = 0
    seed: int = 0

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        for name in options:
            check_choice("An option's name", name, [part.name for part in fields(cls)])
        return cls(**{name: value for name, value in options.items() if value is not None})

    def __post_init__(self) -> None:
        for name in ("rate_degree", "prevalence_degree"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 0))
            check_limit("powers in a series", getattr(self, name), MAX_DEGREE)
        for name in ("centre", "endogenous"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} is True or False, not {quoted(getattr(self, name))}.")
        _, seed = resampling(self.bootstrap or FEWEST_RESAMPLES, self.seed)
        object.__setattr__(self, "seed", seed)
        for name in ("max_false_positive", "max_false_negative"):
            if not 0 <= (cap := real_number(name, getattr(self, name))) <= 1:
                raise InputError(f"{name} must lie from 0 to 1, not {cap:g}.")
        if not isinstance(self.second_report, str | None):
            raise InputError("second_report is a column's name.")

    @property
    def caps(self) -> tuple[float, float]:
        return float(self.max_false_positive), float(self.max_false_negative)

    def check_for(self, method: str) -> None:
        """Refuse an option that the method would ignore."""
        for name, methods in _METHODS_OF.items():
            value, default = getattr(self, name), getattr(InstrumentSettings, name)
            is_given = value is not None if default is None else value != default
            if is_given and method not in methods:
                choices = " or ".join(map(quoted, methods))
                raise InputError(f"{name} goes with the method {choices}, not {quoted(method)}.")


def resampling(resamples: int, seed: int) -> tuple[int, int]:
    """Both, checked and as whole numbers."""
    resamples = whole_number("The number of resamples", resamples, FEWEST_RESAMPLES)
    check_limit("resamples", resamples, MAX_REPLICATES)
    return resamples, whole_number("seed", seed, 0)


def per_covariate(option: str, given: Any, names: Sequence[str], defaults: Floats) -> Floats:
    """An option's numbers, shaped like `defaults`: given in order, or by the covariates' names."""
    if given is None:
        return defaults
    if isinstance(given, Mapping):
        for name in given:
            check_choice(f"A covariate in {option}", name, names)
        given = [given.get(name, default) for name, default in zip(names, defaults, strict=True)]
    try:
        values = np.array(given, np.float64).reshape(defaults.shape)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if np.isnan(values).any():
        count = "one number" if defaults.ndim == 1 else "two numbers, low and high,"
        covariates = listing(map(quoted, names)) or "there is none"
        raise InputError(f"{option} takes {count} for each continuous covariate ({covariates}).")
    return values
