"""How a table becomes a model's arrays: responses, logged covariates and strata."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit, quoted
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula
from mismeasure.data.names import spelt
from mismeasure.data.records import Among, Axes

FAMILIES = ("lognormal", "normal")
RESERVED = ("p_error", "outlier", "pattern", "unit_error", "error_kind")
MAX_RESPONSES = 30
MAX_ALL_COEFFICIENTS = 2_000
LARGEST_VALUE = 1e100  # its square must not overflow
MAX_LOG = 340.0  # the square of its exponential is still finite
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
        """From the formula `as_fitted`: the transform, and its design matrix for these rows."""
        design, x = Design.learn(
            formula,
            dataset,
            ("coefficients for each response", MAX_ALL_COEFFICIENTS // len(formula.responses)),
        )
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
    def covariate_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.by, *self.design.formula.covariate_columns]))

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

    def matrix(self, dataset: Dataset) -> Floats:
        x = self.design.matrix(dataset)
        if x.shape[1] != len(self.centre):
            raise InputError("The saved fit is damaged: its design does not give its columns.")
        return x

    def covariates(self, dataset: Dataset, x: Floats | None = None) -> Floats:
        """(q, rows): the centred design, and below it the offset if there is one."""
        x = self.matrix(dataset) if x is None else x
        centred = np.subtract(x.T, self.centre[:, None], order="C")
        if not self.design.formula.offsets:
            return centred
        return np.vstack([centred, self.design.offset(dataset)])

    def with_offset(self, coef: Floats) -> Floats:
        """Coefficients, (blocks, q, p), for all that `covariates` gives."""
        return np.insert(coef, coef.shape[1], 1.0, axis=1) if self.design.formula.offsets else coef

    def reported(self, dataset: Dataset) -> Floats:
        """(p, rows)."""
        reported = np.stack([dataset.numbers(name) for name in self.responses])
        for name, values in zip(self.responses, reported, strict=True):
            if max(-np.fmin.reduce(values), np.fmax.reduce(values)) > LARGEST_VALUE:
                dataset.refuse(abs(values) > LARGEST_VALUE, f"{quoted(name)} is beyond 1e100")
        return reported

    def stratum(self, dataset: Dataset) -> Ints:
        """A missing or unseen stratum gets the code after the last."""
        if not self.by:
            return np.zeros(len(dataset), np.intp)
        codes = dataset.codes_among(self.by, self.strata)
        codes[codes < 0] = len(self.strata)
        return codes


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
                f"Left of ~ write plain columns, not {response.text}; the model takes logarithms "
                "itself."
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
    return bool(
        np.fmin.reduce(values) > 0 or ((values != 0) & (values != 1) & (values == values)).any()
    )


def logged_columns(formula: Formula) -> list[str]:
    """The covariates that must be above 0."""
    text = " ".join([*chain(*formula.terms), *formula.offsets])
    return [name for name in formula.covariate_columns if f"log({spelt(name)})" in text]


def block_table(
    transform: EditingTransform, values: Floats, rows: str, strata: Sequence[int]
) -> pd.DataFrame:
    """`values`, (blocks, terms or responses, p), of these strata; or of all rows, without any."""
    labels = transform.design.names if rows == "term" else transform.responses
    index: pd.Index[Any] = pd.Index(labels, name=rows)
    if strata:
        names = [transform.strata[code] for code in strata]
        index = pd.MultiIndex.from_product([names, labels], names=["stratum", rows])
    return pd.DataFrame(values.reshape(len(index), -1), index, transform.responses, copy=True)
