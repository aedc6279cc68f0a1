"""A contamination model with known parameters, and what it says about any rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_choice, check_fraction
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.parse import Formula, term_label
from mismeasure.data.records import Among, Axes
from mismeasure.methods.editing.core import prediction
from mismeasure.methods.editing.core.cells import CellCensus
from mismeasure.methods.editing.core.components import unit_labels
from mismeasure.methods.editing.core.parameters import LOG_ALPHA, EditingParameters, block_size
from mismeasure.methods.editing.core.prediction import RecordPredictions
from mismeasure.methods.editing.core.solve import ContaminationOptions
from mismeasure.methods.editing.core.transform import (
    FAMILIES,
    EditingFrame,
    EditingTransform,
    as_fitted,
)


@dataclass(frozen=True)
class ContaminationModel:
    """What a fit keeps in order to predict. `given` builds one from published parameters."""

    transform: EditingTransform
    pooled: EditingParameters
    # Plausible errors of the main parameters, in local coordinates.
    steps: Annotated[Floats, Axes("draws", "coordinates")]
    outlier_threshold: float = 0.5
    stratified: EditingParameters | None = None
    # The strata that are the blocks of `stratified`.
    own_strata: Annotated[tuple[int, ...], Axes("own strata"), Among("strata")] = ()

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
        names, term_of = tuple(map(term_label, parsed.terms)), tuple(range(len(parsed.terms)))
        if parsed.intercept:
            names, term_of = ("Intercept", *names), (-1, *term_of)
        q, p = len(names), len(parsed.responses)
        options = ContaminationOptions(np.zeros((1, p)), rate, inflation)
        try:
            coefficients = np.array(coef, np.float64, order="C").reshape(1, *np.shape(coef))
            covariance = np.array(sigma, np.float64).reshape(1, p, p)
            factor = np.linalg.cholesky(covariance).astype(float)
            pooled = EditingParameters(coefficients, factor, options.start, options.shifts)
            is_valid = pooled.is_finite and np.allclose(covariance, covariance.mT)
        except ValueError:
            is_valid = False
        if not is_valid or np.shape(coef) != (q, p):
            raise InputError(
                f"coef must be {q} by {p} (terms by responses), and sigma {p} by {p}, symmetric "
                "and positive definite."
            )
        design = Design(parsed, {}, names=names, term_of=term_of)
        transform = EditingTransform(design, family, np.zeros(q))
        return cls(transform, pooled, np.zeros((0, 0)), outlier_threshold)

    @property
    def main(self) -> EditingParameters:
        return self.stratified or self.pooled

    @property
    def unit_labels(self) -> list[str]:
        return unit_labels(self.pooled.shifts, self.transform.responses)

    def predict(self, data: Data) -> pd.DataFrame:
        """For every row: the expected true values, p_error, outlier and pattern."""
        return self.score(Dataset.open(data, self.transform.columns)).table()

    def alternatives(self) -> Iterator[Self]:
        """Models that fit the data about as well: this one moved by each step, both ways."""
        theta = self.main.packed()
        for step in (*self.steps, *-self.steps):
            new = self.main.unpacked(self.main.retract(theta, theta + step))
            new.shared[LOG_ALPHA] = max(new.shared[LOG_ALPHA], 0)
            yield replace(self, stratified=new) if self.stratified else replace(self, pooled=new)

    def score(self, dataset: Dataset, frame: EditingFrame | None = None) -> "ScoredFrame":
        frame = frame or self.transform.frame(dataset)
        predictions = RecordPredictions.unknown(dataset.index, frame.reported)
        block = self._block_of(frame.census)
        fallback = np.where(frame.census.has_covariates & (block < 0), 0, -1)
        for parameters, block_of_cell in (self.stratified, block), (self.pooled, fallback):
            if parameters is not None and block_of_cell.max() >= 0:
                predictions.fill(frame, block_of_cell, parameters)
        return ScoredFrame(self, predictions, dataset, frame if self.steps.size else None)

    def _block_of(self, census: CellCensus) -> Ints:
        block = np.full(len(self.transform.strata) + 1, -1)
        block[list(self.own_strata)] = np.arange(len(self.own_strata))
        return np.where(census.has_covariates, block[census.stratum], -1)

    def _lengths(self) -> dict[str, int]:
        """It also refuses what no mark on a field can express."""
        pooled, main = self.pooled, self.main
        if len(pooled.coef) != 1 or not len(pooled.shifts):
            raise ValueError("the pooled fit needs one block, and the class without a unit error")
        if not (pooled.is_finite and main.is_finite and np.array_equal(main.shifts, pooled.shifts)):
            raise ValueError("both fits need finite parameters, and the same unit errors")
        q, p = len(self.transform.design.names), len(self.transform.responses)
        n_shared = len(pooled.shifts) + 1  # log α, logit w, and each class but the first
        return {
            "coefficients": q,
            "responses": p,
            "strata": len(self.transform.strata),
            "own strata": len(main.coef) if self.stratified else 0,
            "shared parameters": n_shared,
            "coordinates": len(main.coef) * block_size(q, p) + n_shared,
        }


@dataclass(frozen=True)
class ScoredRows:
    """Rows with the model's opinion of them."""

    model: ContaminationModel
    predictions: RecordPredictions

    @property
    def p_error(self) -> Floats:
        return np.asarray(self.predictions.lines[prediction.P_ERROR])

    @property
    def distance(self) -> Floats:
        """Squared Mahalanobis distances, after the likeliest unit error is put right."""
        return np.asarray(self.predictions.lines[prediction.MAHALANOBIS])

    @property
    def modelled(self) -> Bools:
        """(p, rows): the cells that the model takes as evidence."""
        reported = self.predictions.reported
        return reported > 0 if self.model.transform.is_lognormal else ~np.isnan(reported)

    @cached_property
    def has_evidence(self) -> Bools:
        return np.asarray(self.modelled.any(axis=0))

    @cached_property
    def outlier(self) -> Bools:
        return (self.p_error > self.model.outlier_threshold) & self.has_evidence

    def unit_classes(self, rows: Ints | slice = slice(None)) -> Ints:
        """Each row's likeliest unit error, if it is an outlier; else 0."""
        likeliest = self.predictions.lines[prediction.UNIT_CLASS, rows]
        return np.where(self.outlier[rows], likeliest, 0).astype(np.intp)

    def table(self, variances: bool = False) -> pd.DataFrame:
        """The expected true values with what is known of each row; or their variances alone."""
        predictions, units = self.predictions, self.model.unit_labels
        first_line = len(predictions.reported) if variances else 0
        named = enumerate(self.model.transform.responses, first_line)
        columns: dict[str, Any] = {name: predictions.column(line) for line, name in named}
        if variances:
            return pd.DataFrame(columns)
        columns["p_error"] = predictions.column(prediction.P_ERROR)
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


@dataclass(frozen=True)
class ScoredFrame(ScoredRows):
    """All the rows of a table in memory."""

    dataset: Dataset
    frame: EditingFrame | None  # kept only if the model has alternatives to predict with

    @property
    def shown(self) -> Self:
        """The rows to plot."""
        return self

    def alternatives(self) -> Iterator[RecordPredictions]:
        """Predictions by models that fit the data about as well."""
        others = self.model.alternatives()
        return (other.score(self.dataset, self.frame).predictions for other in others)
