"""A contamination model with known parameters, and what it says about any rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_choice, check_fraction
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.parse import Formula, term_label
from mismeasure.methods.editing.cells import Census
from mismeasure.methods.editing.climb import Settings
from mismeasure.methods.editing.parameters import LOG_ALPHA, Parameters
from mismeasure.methods.editing.prediction import MAHALANOBIS, P_ERROR, UNIT_CLASS, Predictions
from mismeasure.methods.editing.recipe import FAMILIES, Arrays, Recipe, as_fitted
from mismeasure.methods.editing.units import unit_labels


@dataclass(frozen=True)
class ContaminationModel:
    """What a fit keeps in order to predict. `given` builds one from published parameters."""

    recipe: Recipe
    pooled: Parameters
    steps: Floats  # plausible errors of the main parameters, in local coordinates
    outlier_threshold: float = 0.5
    stratified: Parameters | None = None
    own_strata: tuple[int, ...] = ()  # the strata that are the blocks of `stratified`

    @classmethod
    def given(
        cls,
        formula: str,
        *,
        coef: ArrayLike,
        sigma: ArrayLike,
        rate: float,
        inflation: float,
        family: str = "lognormal",
        outlier_threshold: float = 0.5,
    ) -> Self:
        """`coef` is terms by responses, the intercept first. Covariates must be numeric."""
        check_choice("family", family, FAMILIES)
        check_fraction("outlier_threshold", outlier_threshold)
        parsed = as_fitted(Formula.parse(formula), family, None)
        names = ("Intercept",) * parsed.intercept + tuple(map(term_label, parsed.terms))
        q, p = len(names), len(parsed.responses)
        settings = Settings(np.zeros((1, p)), rate, inflation)
        try:
            coefficients = np.array(coef, np.float64, order="C").reshape(1, *np.shape(coef))
            covariance = np.array(sigma, np.float64).reshape(1, p, p)
            factor = np.linalg.cholesky(covariance).astype(float)
            at = Parameters(coefficients, factor, settings.start, settings.shifts)
            is_valid = at._is_consistent() and np.allclose(covariance, covariance.mT)
        except ValueError:
            is_valid = False
        if not is_valid or np.shape(coef) != (q, p):
            raise InputError(
                f"coef must be {q} by {p} (terms by responses), and sigma {p} by {p}, symmetric "
                "and positive definite."
            )
        design = Design(
            parsed, {}, names=names, term_of=tuple(range(-parsed.intercept, q - parsed.intercept))
        )
        return cls(Recipe(design, family, np.zeros(q)), at, np.zeros((0, 0)), outlier_threshold)

    @property
    def main(self) -> Parameters:
        return self.stratified or self.pooled

    @property
    def unit_labels(self) -> list[str]:
        return unit_labels(self.pooled.shifts, self.recipe.responses)

    def predict(self, data: Data) -> pd.DataFrame:
        """For every row: the expected true values, p_error, outlier and pattern."""
        return self.score(Dataset.open(data, self.recipe.columns)).frame()

    def alternatives(self) -> Iterator[Self]:
        """Models that fit the data about as well: this one moved by each step, both ways."""
        theta = self.main.packed()
        for step in (*self.steps, *-self.steps):
            at = self.main.unpacked(self.main.retract(theta, theta + step))
            at.shared[LOG_ALPHA] = max(at.shared[LOG_ALPHA], 0)
            yield replace(self, stratified=at) if self.stratified else replace(self, pooled=at)

    def score(self, dataset: Dataset, arrays: Arrays | None = None) -> "Scored":
        arrays = arrays or self.recipe.arrays(dataset)
        census = arrays.cells.census
        predictions = Predictions.unknown(dataset.index, arrays.reported)
        block = self._block_of(census)
        fallback = np.where(census.has_covariates & (block < 0), 0, -1)
        for at, block_of_cell in (self.stratified, block), (self.pooled, fallback):
            if at is not None and block_of_cell.max() >= 0:
                predictions.fill(arrays, block_of_cell, at, self.recipe.is_lognormal)
        return Scored(self, predictions)

    def _block_of(self, census: Census) -> Ints:
        block = np.full(len(self.recipe.strata) + 1, -1)
        block[list(self.own_strata)] = np.arange(len(self.own_strata))
        return np.where(census.has_covariates, block[census.stratum], -1)

    def _is_consistent(self) -> bool:
        shape = (len(self.recipe.centre), len(self.recipe.responses))
        own, stratified = self.own_strata, self.stratified
        if self.steps.size and self.steps.shape[1:] != self.main.packed().shape:
            return False
        if stratified is None:
            return self.pooled.coef.shape == (1, *shape) and not own
        return (
            (self.pooled.coef.shape, stratified.coef.shape) == ((1, *shape), (len(own), *shape))
            and np.array_equal(stratified.shifts, self.pooled.shifts)
            and all(0 <= stratum < len(self.recipe.strata) for stratum in own)
        )


@dataclass(frozen=True)
class Scored:
    """Rows with the model's opinion of them."""

    model: ContaminationModel
    predictions: Predictions

    @property
    def p_error(self) -> Floats:
        return np.asarray(self.predictions.lines[P_ERROR])

    @property
    def distance(self) -> Floats:
        """Squared Mahalanobis distances, after the likeliest unit error is put right."""
        return np.asarray(self.predictions.lines[MAHALANOBIS])

    @property
    def modelled(self) -> Bools:
        """(p, rows): the cells that the model takes as evidence."""
        reported = self.predictions.reported
        return reported > 0 if self.model.recipe.is_lognormal else ~np.isnan(reported)

    @cached_property
    def has_evidence(self) -> Bools:
        return np.asarray(self.modelled.any(axis=0))

    @cached_property
    def outlier(self) -> Bools:
        return (self.p_error > self.model.outlier_threshold) & self.has_evidence

    def unit_classes(self, rows: Ints | slice = slice(None)) -> Ints:
        """Each row's likeliest unit error, if it is an outlier; else 0."""
        likeliest = self.predictions.lines[UNIT_CLASS, rows]
        return np.where(self.outlier[rows], likeliest, 0).astype(np.intp)

    def variances(self) -> pd.DataFrame:
        named = enumerate(self.model.recipe.responses, len(self.predictions.reported))
        return pd.DataFrame({name: self.predictions.column(line) for line, name in named})

    def frame(self) -> pd.DataFrame:
        predictions, units = self.predictions, self.model.unit_labels
        named = enumerate(self.model.recipe.responses)
        columns: dict[str, Any] = {name: predictions.column(line) for line, name in named}
        columns["p_error"] = predictions.column(P_ERROR)
        columns |= {"outlier": self.outlier.copy(), "pattern": self._patterns()}
        if len(units) > 1:
            columns["unit_error"] = pd.Categorical.from_codes(self.unit_classes(), pd.Index(units))
        return pd.DataFrame(columns, predictions.index, copy=False)

    def _patterns(self) -> "pd.Categorical[Any]":
        """A digit for each response: 1 if it was reported, 0 if it is missing."""
        reported = self.predictions.reported
        bits = np.zeros(reported.shape[1], np.min_scalar_type(2 ** len(reported) - 1))
        for values in reported:
            bits = bits << 1 | ~np.isnan(values)
        codes, kinds = pd.factorize(bits, size_hint=64)
        labels = pd.Index([f"{kind:0{len(reported)}b}" for kind in kinds])
        return pd.Categorical.from_codes(codes, labels, validate=False)
