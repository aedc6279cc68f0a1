"""The covariates of the fitted rows, to be changed and predicted from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import merged_rows
from mismeasure.data.dataset import Dataset
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.expressions import expression
from mismeasure.data.frame import ModelFrame


@dataclass(frozen=True)
class Covariates:
    """The distinct rows, and each one's share of the weight."""

    table: pd.DataFrame
    shares: Floats
    in_terms: tuple[str, ...]  # the columns that are more than an offset

    @classmethod
    def of(cls, frame: ModelFrame) -> Self:
        used, designs = frame.used, frame.designs.values()
        order = {
            expression(factor).columns[0]: levels
            for design in designs
            for factor, levels in design.levels.items()
        }
        columns: dict[str, Any] = {}
        for name in covariates_of(frame.designs):
            if name in order or not used.holds_numbers(name):
                levels = order.get(name, used.groups(name).labels)
                codes = used.as_found(name).recode(levels)
                columns[name] = pd.Categorical.from_codes(codes, pd.Index(levels))
            else:
                columns[name] = used.numbers(name)
        keys = (getattr(column, "codes", column).astype(float) for column in columns.values())
        rows, weights, _ = merged_rows(keys, frame.weights)
        table = pd.DataFrame(columns, pd.RangeIndex(len(used))).iloc[rows]
        factors = (f for design in designs for term in design.formula.terms for f in term)
        in_terms = dict.fromkeys(column for f in factors for column in expression(f).columns)
        return cls(table, weights / weights.sum(), tuple(in_terms))

    def values(self, name: str) -> list[Any] | None:
        """The values of a categorical or 0/1 covariate, the reference first."""
        column = self.table[name]
        if isinstance(column.dtype, pd.CategoricalDtype):
            return list(column.cat.categories)
        return [0, 1] if column.isin([0, 1]).all() else None

    def typical(self, name: str) -> Any:
        """The commonest value of a categorical or 0/1 covariate, and the median of any other."""
        column = self.table[name]
        if self.values(name):
            return pd.Series(self.shares, column.index).groupby(column).sum().idxmax()
        return np.quantile(column, 0.5, weights=self.shares, method="inverted_cdf")

    def setting(self, name: str, values: Any) -> Dataset:
        column = pd.Series(values, self.table.index, self.table[name].dtype)
        return made_up(self.table.assign(**{name: column}))


def made_up(frame: pd.DataFrame) -> Dataset:
    """Rows of our own making, the last of which must never be taken for a row of totals."""
    doubled = Dataset.open(frame.iloc[np.r_[0 : len(frame), -1]])
    return doubled.take(np.arange(len(frame) + 1) < len(frame))


def covariates_of(designs: Mapping[str, Design]) -> list[str]:
    """The columns that a prediction needs."""
    names = (name for design in designs.values() for name in design.formula.covariate_columns)
    return list(dict.fromkeys(names))
