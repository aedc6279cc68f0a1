"""Covariates as the methods that assume no shape see them: strata, and points to smooth over."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import check_limit, listing, quoted
from mismeasure.data.formula.expressions import expression, spelt
from mismeasure.methods.regression.instrument.frame import Problem, has_few_values

# A column of numbers with no more values than this is discrete, unless a method needs otherwise.
FEW_VALUES = 10
MAX_STRATA = 500
_BASES = ("bs", "center", "poly", "scale")

Unseen: TypeAlias = Literal["raise", "missing"]


@dataclass(frozen=True)
class Layout:
    discrete: tuple[str, ...]  # factors of the formula
    continuous: tuple[str, ...]
    strata: tuple[str, ...]  # the combinations of the discrete ones that occur

    @classmethod
    def learn(cls, problem: Problem, few: int | None = FEW_VALUES) -> tuple[Self, Floats, Ints]:
        """The layout, each row's point and its stratum. With `few` None, all is discrete."""
        dataset, factors = problem.dataset, _factors(problem)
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
    sizes = np.bincount(strata)
    advice = "; take out covariates, or use method='linear'"
    check_limit("strata", len(sizes), MAX_STRATA, advice)
    return np.split(np.argsort(strata.astype(np.int16), kind="stable"), np.cumsum(sizes)[:-1])


def _factors(problem: Problem) -> list[str]:
    """The covariates as written; but a column itself where several terms give it a shape."""
    written = dict.fromkeys(chain(*problem.design.formula.terms, *problem.modifiers))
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
