"""How a table becomes the model's arrays: logarithms, true zeros, the design and the strata."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit, quoted
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula
from mismeasure.data.records import Among, Axes
from mismeasure.methods.editing.core.cells import MAX_RESPONSES, CellCensus, SortedCells
from mismeasure.methods.editing.core.likelihood import BlockSums, likelihood_sums
from mismeasure.methods.editing.core.parameters import EditingParameters

FAMILIES = ("lognormal", "normal")
RESERVED = ("p_error", "outlier", "pattern", "unit_error")
LARGEST_VALUE = 1e100  # its square must not overflow
THINNED_ROWS = 2_000


@dataclass(frozen=True)
class EditingTransform:
    design: Design
    family: Annotated[str, Among(FAMILIES)]
    # Taken off x, so that a year or a large count does not cost digits.
    centre: Annotated[Floats, Axes("coefficients")]
    by: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls, formula: Formula, dataset: Dataset, family: str, by: tuple[str, ...]
    ) -> tuple[Self, Floats]:
        """The transform, and its design matrix for these rows."""
        design, x = Design.learn(as_fitted(formula, family, dataset), dataset)
        centre = np.zeros(x.shape[1])
        thinned = x[:: 1 + len(x) // THINNED_ROWS]
        thinned = np.sort(thinned[~np.isnan(thinned).any(axis=1)], axis=0)
        if formula.intercept and len(thinned):
            middle_half = thinned[len(thinned) // 4 : 1 + 3 * len(thinned) // 4]
            centre[1:] = middle_half[:, 1:].mean(axis=0)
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

    def frame(self, dataset: Dataset, x: Floats | None = None) -> "EditingFrame":
        x = self.design.matrix(dataset) if x is None else x
        if x.shape[1] != len(self.centre):
            raise InputError("The saved fit is damaged: its design does not give its columns.")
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
        cells = SortedCells.of(x, z, self._stratum(dataset), self.centre)
        return EditingFrame(self, dataset, reported, offset, cells)

    def _response(self, dataset: Dataset, name: str) -> Floats:
        values = dataset.numbers(name)
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if self.is_lognormal and low < 0:
            remedy = "mend or empty those cells, or use the normal family"
            dataset.refuse(values < 0, f"{quoted(name)} is negative", remedy)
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


@dataclass(frozen=True)
class EditingFrame:
    """Rows held in memory, as arrays."""

    transform: EditingTransform
    dataset: Dataset
    reported: Floats  # (p, rows)
    offset: Floats  # (rows,), or empty
    cells: SortedCells

    @property
    def census(self) -> CellCensus:
        return self.cells.census

    def sums(self, block_of_cell: Ints, parameters: EditingParameters, mixed: bool) -> BlockSums:
        return likelihood_sums(self.cells, block_of_cell, parameters, mixed)

    def spread(self) -> Floats:
        """A scale of each response on the model's scale, which a few wild values do not move."""
        # A response with no value at all keeps this 1, and is refused when the fit starts.
        spread = np.ones(len(self.reported))
        for j, name in enumerate(self.transform.responses):
            is_observed = self.census.observed[:, j].repeat(self.census.count)
            stride = 1 + len(is_observed) // THINNED_ROWS
            values = np.unique(self.cells.z[j, ::stride][is_observed[::stride]])
            if len(values) < 2:
                values = np.unique(self.cells.z[j, is_observed])
            if len(values) == 1:
                message = f"{quoted(name)} has the same value in every row, apart from zeros."
                raise InputError(message)
            if len(values):
                spread[j] = values[3 * len(values) // 4] - values[len(values) // 4]
        return spread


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
