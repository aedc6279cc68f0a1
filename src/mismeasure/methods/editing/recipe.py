"""How a table becomes the model's arrays: logarithms, true zeros, the design and the strata."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit, quoted
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula
from mismeasure.methods.editing.cells import MAX_RESPONSES, Cells

FAMILIES = ("lognormal", "normal")
RESERVED = ("p_error", "outlier", "pattern", "unit_error")
LARGEST_VALUE = 1e100  # its square must not overflow
SAMPLED_ROWS = 2_000


@dataclass(frozen=True)
class Arrays:
    reported: Floats  # (p, rows)
    offset: Floats  # (rows,), or empty
    cells: Cells


@dataclass(frozen=True)
class Recipe:
    design: Design
    family: str
    centre: Floats  # taken off x, so that a year or a large count does not cost digits
    by: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls, formula: Formula, dataset: Dataset, family: str, by: tuple[str, ...]
    ) -> tuple[Self, Floats]:
        """The recipe, and its design matrix for these rows."""
        design, x = Design.learn(as_fitted(formula, family, dataset), dataset)
        centre = np.zeros(x.shape[1])
        sample = x[:: 1 + len(x) // SAMPLED_ROWS]
        sample = np.sort(sample[~np.isnan(sample).any(axis=1)], axis=0)
        if formula.intercept and len(sample):
            centre[1:] = sample[len(sample) // 4 : 1 + 3 * len(sample) // 4, 1:].mean(axis=0)
        return cls(design, family, centre, by, dataset.groups(*by).labels if by else ()), x

    @property
    def responses(self) -> list[str]:
        return self.design.formula.response_columns

    @property
    def columns(self) -> list[str]:
        return [*self.design.formula.columns, *self.by]

    @property
    def is_lognormal(self) -> bool:
        return self.family == "lognormal"

    @property
    def fitted_formula(self) -> str:
        formula = self.design.formula
        logged = tuple(f"log({response})" for response in formula.responses)
        return str(replace(formula, responses=logged) if self.is_lognormal else formula)

    @property
    def uncentre(self) -> Floats:
        """The matrix that takes coefficients of the centred design to those of the user's."""
        matrix = np.eye(len(self.centre))
        matrix[:1] -= self.centre
        return matrix

    def arrays(self, dataset: Dataset, x: Floats | None = None) -> Arrays:
        x = self.design.matrix(dataset) if x is None else x
        reported = np.stack([self._response(dataset, name) for name in self.responses])
        z = reported
        if self.is_lognormal:
            with np.errstate(divide="ignore"):
                z = np.log(reported)
            # A zero is taken as true, and says nothing about how large the others should be.
            z[reported == 0] = np.nan
        offset = np.zeros(0)
        if self.design.formula.offsets:
            offset = self.design.offset(dataset)
            z, x = z - offset, np.where(np.isnan(offset)[:, None], np.nan, x)
        x = np.require(x, requirements=["C", "W"])
        return Arrays(reported, offset, Cells.of(x, z, self._stratum(dataset), self.centre))

    def _response(self, dataset: Dataset, name: str) -> Floats:
        values = dataset.numbers(name)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if self.is_lognormal and low < 0:
            advice = "mend or empty those cells, or use the normal family"
            dataset.refuse(values < 0, f"{quoted(name)} is negative", advice)
        if max(-low, high) > LARGEST_VALUE:
            dataset.refuse(abs(values) > LARGEST_VALUE, f"{quoted(name)} is beyond 1e100")
        return values

    def _stratum(self, dataset: Dataset) -> Ints | None:
        """A missing or unseen stratum gets the code after the last."""
        if not self.by:
            return None
        codes = dataset.groups(*self.by).recode(self.strata)
        codes[codes < 0] = len(self.strata)
        return codes

    def _is_consistent(self) -> bool:
        return self.family in FAMILIES and self.centre.shape == (len(self.design.names),)


def as_fitted(formula: Formula, family: str, dataset: Dataset | None) -> Formula:
    """Check the formula. Under lognormal, log each plain numeric covariate that is no dummy."""
    check_limit("responses", len(formula.responses), MAX_RESPONSES)
    if formula.random:
        raise InputError("This model takes no random effects; give strata with by= (--by).")
    if not formula.terms and not formula.intercept:
        raise InputError("The formula needs an intercept or a covariate.")
    for response in map(expression, formula.responses):
        if not response.is_column:
            raise InputError(
                f"Left of ~ write plain columns, not {response.text}; the lognormal family takes "
                "logarithms itself."
            )
        if response.label in RESERVED:
            raise InputError(f"Predictions have a column {quoted(response.label)}; rename yours.")
    if family != "lognormal":
        return formula
    return formula.with_terms(
        dict.fromkeys(
            tuple(f"log({factor})" if _is_logged(factor, dataset) else factor for factor in term)
            for term in formula.terms
        )
    )


def _is_logged(factor: str, dataset: Dataset | None) -> bool:
    name = expression(factor).label
    if not expression(factor).is_column or dataset is None:
        return expression(factor).is_column
    if not dataset.is_numeric(name):
        return False
    values = dataset.numbers(name)
    if np.fmin.reduce(values) > 0:
        return True
    if not ((values != 0) & (values != 1) & (values == values)).any():
        return False
    dataset.refuse(
        values <= 0,
        f"The lognormal family logs {quoted(name)}, which is 0 or less",
        f"write log1p({factor}), or I({factor}) to use it as it is",
    )
    return True


def robust_spread(arrays: Arrays, responses: list[str]) -> Floats:
    """A scale of each response on the model's scale, which a few wild values do not move."""
    cells, spread = arrays.cells, []
    for j, name in enumerate(responses):
        is_observed = cells.census.observed[:, j].repeat(cells.census.count)
        stride = 1 + len(is_observed) // SAMPLED_ROWS
        values = np.unique(cells.z[j, ::stride][is_observed[::stride]])
        if len(values) < 2:
            values = np.unique(cells.z[j, is_observed])
        if len(values) == 1:
            raise InputError(f"{quoted(name)} has the same value in every row, apart from zeros.")
        # A response with no value at all is refused when the fit starts.
        spread.append(values[3 * len(values) // 4] - values[len(values) // 4] if len(values) else 1)
    return np.array(spread, np.float64)
