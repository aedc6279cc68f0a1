"""Covariates as the methods that assume no shape see them: strata, points, and powers."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Annotated, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Groups, rows_by_code
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import check_limit, listing, quoted
from mismeasure.data.formula.design import Unseen, aliased_columns
from mismeasure.data.formula.expressions import expression
from mismeasure.data.names import spelt
from mismeasure.data.records import Among, Axes
from mismeasure.methods.regression.instrument.frame import InstrumentFrame, has_few_values
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.methods.regression.instrument.settings import MAX_DEGREE

# A column of numbers with no more values than this is discrete, unless a method needs otherwise.
FEW_VALUES = 10
MAX_STRATA = 500
_BASES = ("bs", "center", "poly", "scale")


@dataclass(frozen=True)
class Layout:
    discrete: tuple[str, ...]  # factors of the formula
    continuous: tuple[str, ...]
    strata: tuple[str, ...]  # the combinations of the discrete ones that occur

    @classmethod
    def learn(
        cls, data: InstrumentFrame, few: int | None = FEW_VALUES
    ) -> tuple[Self, Floats, Ints]:
        """The layout, each row's point and its stratum. With `few` None, all is discrete."""
        dataset, factors = data.frame.used, _factors(data)
        values = {factor: expression(factor).evaluate(dataset, {}) for factor in factors}
        continuous = tuple(
            factor
            for factor, value in values.items()
            if few is not None and not isinstance(value, Groups) and not has_few_values(value, few)
        )
        discrete = tuple(factor for factor in factors if factor not in continuous)
        groups = _crossed(discrete, dataset)
        return cls(discrete, continuous, groups.labels), _points(continuous, dataset), groups.codes

    @property
    def stratum_name(self) -> str:
        return ":".join(expression(factor).label for factor in self.discrete)

    @property
    def axis_names(self) -> list[str]:
        return [expression(factor).label for factor in self.continuous]

    def locate(self, dataset: Dataset, unseen: Unseen) -> tuple[Floats, Ints]:
        """Other rows' points and strata: NaN and −1 where a covariate is missing."""
        groups = _crossed(self.discrete, dataset)
        strata = groups.recode(self.strata)
        if unseen == "raise":
            new = listing(map(quoted, sorted(set(groups.labels) - set(self.strata))))
            problem = f"{self.stratum_name} holds {new}, which the fit has not seen,"
            dataset.refuse((strata < 0) & (groups.codes >= 0), problem)
        return _points(self.continuous, dataset), strata


def split(strata: Ints) -> list[Ints]:
    """The rows of each stratum."""
    advice = "; take out covariates, or use method='linear'"
    check_limit("strata", int(strata.max()) + 1, MAX_STRATA, advice)
    return rows_by_code(strata)


def _factors(data: InstrumentFrame) -> list[str]:
    """The covariates as written; but a column itself where several terms give it a shape."""
    written = dict.fromkeys(chain(*data.design.formula.terms, *data.modifiers))
    uses = Counter(chain.from_iterable(expression(factor).columns for factor in written))
    factors: list[str] = []
    for factor in map(expression, written):
        is_shape = any(f"{basis}(" in factor.text for basis in _BASES)
        is_shared = any(uses[column] > 1 for column in factor.columns)
        factors += map(spelt, factor.columns) if is_shape or is_shared else [factor.text]
    return list(dict.fromkeys(factors))


def _crossed(factors: tuple[str, ...], dataset: Dataset) -> Groups:
    if not factors:
        return Groups(np.zeros(len(dataset), np.intp), ("all",), ("all",))
    values = (expression(factor).evaluate(dataset, {}) for factor in factors)
    groups = (v if isinstance(v, Groups) else Groups.of(pd.Series(v)) for v in values)
    return reduce(Groups.crossed, groups)


def _points(factors: tuple[str, ...], dataset: Dataset) -> Floats:
    columns = [expression(factor).evaluate(dataset, {}, categorical=False) for factor in factors]
    return np.array(columns, np.float64).reshape(len(factors), len(dataset)).T


@dataclass(frozen=True)
class Series:
    """An intercept, then one power of one standardised covariate in each column."""

    centres: Annotated[Floats, Axes("covariates")]
    scales: Annotated[Floats, Axes("covariates")]
    columns: Annotated[Ints, Axes("powers"), Among("covariates")]
    powers: Annotated[Ints, Axes("powers"), Among(range(MAX_DEGREE + 1))]

    @classmethod
    def learn(cls, rows: InstrumentRows, degree: int) -> Self:
        centres = rows.mean(rows.covariates)
        scales = np.sqrt(rows.mean((rows.covariates - centres) ** 2))
        # The powers of an indicator say nothing new.
        is_indicator = ((rows.covariates == 0) | (rows.covariates == 1)).all(axis=0)
        powers, columns = np.nonzero(np.arange(degree)[:, None] < np.where(is_indicator, 1, degree))
        every = cls(centres, scales, columns, powers + 1)
        kept = ~aliased_columns(every.matrix(rows.covariates))[1:]
        return cls(centres, scales, columns[kept], every.powers[kept])

    def matrix(self, covariates: Floats) -> Floats:
        standard = ((covariates - self.centres) / self.scales).T
        matrix = np.ones((len(covariates), 1 + len(self.columns)), order="F")
        for at, (column, power) in enumerate(zip(self.columns, self.powers, strict=True), 1):
            for _ in range(power):  # far quicker than NumPy's power of a negative number
                matrix[:, at] *= standard[column]
        return matrix
