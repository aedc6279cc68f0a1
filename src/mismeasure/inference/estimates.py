"""Named estimates with their covariance: the one source of errors, p-values and Wald limits."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from functools import cached_property, partial
from itertools import compress
from typing import Annotated, Any, Literal, Self

import numpy as np
from scipy.special import expit, logit

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.records import NOT_SAVED, Axes
from mismeasure.inference.algebra import transformed
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.identifiability import without
from mismeasure.inference.intervals import Wald, two_sided, wald_interval


class Role(StrEnum):
    EFFECT = auto()  # a coefficient of the formula
    NOMINAL = auto()
    TREND = auto()
    SCALE = auto()
    AUXILIARY = auto()  # a coefficient in the model of the errors, or of a true regressor
    THRESHOLD = auto()
    SCORE = auto()
    DEVIATION = auto()
    CORRELATION = auto()
    RATE = auto()  # of error
    QUANTITY = auto()  # any other, such as a share or a variance


# For the other roles, 0 is on a bound or means nothing.
TESTED_ROLES = (Role.EFFECT, Role.NOMINAL, Role.TREND, Role.SCALE, Role.AUXILIARY)
# Each scale's map, its inverse and its slope.
_SCALES: dict[str, tuple[Callable[[Any], Any], ...]] = {
    "log": (np.log, np.exp, lambda value: 1 / value),
    "logit": (logit, expit, lambda value: 1 / (value * (1 - value))),
    "atanh": (np.arctanh, np.tanh, lambda value: 1 / (1 - value**2)),
}


@dataclass(frozen=True)
class Parameter:
    """Its Wald interval is formed on `scale`, and cut at `bounds`."""

    name: str
    role: Role = Role.EFFECT
    scale: Literal["identity", "log", "logit", "atanh"] = "identity"
    bounds: tuple[float, float] = (-np.inf, np.inf)
    term: tuple[str, ...] | None = None  # of the formula, if it is that term's coefficient


def unnamed(count: int) -> list[Parameter]:
    """For estimates that are only a step on the way."""
    return [Parameter(str(at)) for at in range(count)]


def error_rate(name: str) -> Parameter:
    return Parameter(name, Role.RATE, bounds=(0, 1))


@dataclass(frozen=True, eq=False)
class Estimates:
    """Where a parameter is undetermined, `values` may hold the point at which a search ended."""

    parameters: Annotated[tuple[Parameter, ...], Axes("parameters")]
    values: Annotated[Floats, Axes("parameters")]
    undetermined: Annotated[Bools, Axes("parameters")]
    covariance: Annotated[Floats, Axes("parameters", "parameters")]
    # Of each variance: infinite for a normal interval, and NaN if it rests on a single cluster.
    df: Annotated[Floats, Axes("parameters")]
    source: str = ""  # of the covariance, in words
    is_sandwich: bool = False
    # The df of functions with these gradients, where the rows can tell.
    df_from_rows: Callable[[Floats], Floats] | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def normal(cls, parameters: Iterable[Parameter], values: Floats, covariance: Floats) -> Self:
        """With normal intervals. A value that is NaN is undetermined."""
        df = np.full(len(values), np.inf)
        return cls(tuple(parameters), values, np.isnan(values), covariance, df)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @cached_property
    def determined(self) -> tuple[Floats, Floats]:
        """The values and their covariance, with NaN for what is undetermined."""
        _, covariance = without(self.undetermined | np.isnan(self.df), self.values, self.covariance)
        return np.where(self.undetermined, np.nan, self.values), covariance

    @property
    def errors(self) -> Floats:
        variances = self.determined[1].diagonal()
        return np.asarray(np.sqrt(variances.clip(0)))  # an exact 0 can round either way

    def has_role(self, *roles: Role) -> Bools:
        return np.array([parameter.role in roles for parameter in self.parameters], bool)

    def named(self, *roles: Role) -> list[str]:
        return list(compress(self.names, self.has_role(*roles)))

    def wald_limits(self, level: float) -> Floats:
        """(2, parameters)."""
        values, errors = self.determined[0], self.errors
        limits = np.array(wald_interval(values, errors, level, self.df))
        for at, parameter in enumerate(self.parameters):
            if parameter.scale in _SCALES:
                forward, back, slope = _SCALES[parameter.scale]
                with np.errstate(all="ignore"):
                    centre, error = forward(values[at]), errors[at] * slope(values[at])
                    limits[:, at] = back(wald_interval(centre, error, level, self.df[at]))
        return self.within_bounds(limits)

    def within_bounds(self, limits: Floats) -> Floats:
        bounds = np.reshape([parameter.bounds for parameter in self.parameters], (-1, 2))
        return np.asarray(limits.clip(*bounds.T))

    def wald(self, index: int) -> Wald:
        return Wald(self.determined[0][index], self.errors[index], self.df[index])

    def wald_tests(self) -> Floats:
        """Each parameter's statistic, df and p-value against 0: (3, parameters)."""
        with np.errstate(all="ignore"):
            ratios = self.determined[0] / self.errors
        statistics = np.where(self.has_role(*TESTED_ROLES), ratios, np.nan)
        return np.array([statistics, self.df, two_sided(statistics, self.df)])

    def df_of(self, jacobian: Floats) -> Floats:
        """Without rows, a function has the df of the parameter that it rests on most."""
        if self.df_from_rows is not None:
            return self.df_from_rows(jacobian)
        shares = jacobian**2 * np.nan_to_num(self.covariance.diagonal())
        return np.asarray(self.df[shares.argmax(axis=1)])

    def mapped(
        self, parameters: Iterable[Parameter], values: Floats, jacobian: Floats
    ) -> "Estimates":
        """Functions of the parameters, by the delta method. One on a bound counts as known."""
        covariance = jacobian @ np.nan_to_num(self.covariance) @ jacobian.T
        jacobian = np.nan_to_num(jacobian)
        return replace(
            Estimates.normal(parameters, values, covariance),
            df=self.df_of(jacobian),
            source=self.source,
            is_sandwich=self.is_sandwich,
            df_from_rows=self.df_from_rows and partial(_chained, self.df_from_rows, jacobian),
        )

    def test(self, contrasts: Floats, name: str, null: str) -> HypothesisTest:
        """Wald's test that these linear functions, (functions, parameters), are all 0."""
        values = contrasts @ np.nan_to_num(self.values)
        covariance, df = transformed(self.determined[1], contrasts), self.df_of(contrasts)
        if self.is_sandwich:
            return HypothesisTest.hotelling(name, null, values, covariance, df)
        test = HypothesisTest.wald(name, null, values, covariance)
        if not test.available or np.isinf(df).all():
            return test
        by_f = HypothesisTest.f(name, null, test.statistic / len(df), (len(df), df.min()))
        return replace(test, pvalue=by_f.pvalue)

    def test_of(self, names: Sequence[str], name: str, null: str) -> HypothesisTest:
        """That these parameters are all 0."""
        return self.test(np.eye(len(self.names))[list(map(self.names.index, names))], name, null)


def _chained(df_of: Callable[[Floats], Floats], inner: Floats, outer: Floats) -> Floats:
    return df_of(outer @ inner)
