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
from mismeasure.methods.editing.contamination.mixture.cells import SortedCells
from mismeasure.methods.editing.contamination.mixture.components import unit_labels
from mismeasure.methods.editing.contamination.mixture.frame import MixtureFrame, on_model_scale
from mismeasure.methods.editing.contamination.mixture.parameters import (
    LOG_ALPHA,
    EditingParameters,
    block_size,
)
from mismeasure.methods.editing.contamination.mixture.prediction import (
    MAHALANOBIS,
    P_ERROR,
    UNIT_CLASS,
    blank_lines,
    fill_lines,
)
from mismeasure.methods.editing.contamination.mixture.solve import ContaminationOptions
from mismeasure.methods.editing.core.assessment import Assessment, OrdinaryValues
from mismeasure.methods.editing.core.covariates import CovariateMoments, RowRegression
from mismeasure.methods.editing.core.transform import FAMILIES, MAX_LOG, EditingTransform, as_fitted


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
        return self.assess(Dataset.open(data, self.transform.columns)).table()

    def alternatives(self) -> Iterator[Self]:
        """Models that fit the data about as well: this one moved by each step, both ways."""
        for step in (*self.steps, *-self.steps):
            new = self.main.moved(step)
            new.shared[LOG_ALPHA] = max(new.shared[LOG_ALPHA], 0)
            yield replace(self, stratified=new) if self.stratified else replace(self, pooled=new)

    def assess(self, dataset: Dataset, frame: MixtureFrame | None = None) -> "MixtureAssessment":
        frame = frame or MixtureFrame.of(self.transform, dataset)
        lines, census = blank_lines(*frame.reported.shape), frame.census
        block = np.where(census.has_covariates, self._block_of_stratum[census.stratum], -1)
        fallback = np.where(census.has_covariates & (block < 0), 0, -1)
        for parameters, block_of_cell in (self.stratified, block), (self.pooled, fallback):
            if parameters is not None and block_of_cell.max() >= 0:
                fill_lines(lines, frame, block_of_cell, parameters)
        return MixtureAssessment.of(self, frame, lines)

    def regression(
        self, dataset: Dataset, moments: CovariateMoments | None = None
    ) -> RowRegression:
        x, fits = (
            self.transform.covariates(dataset),
            [self.pooled, *filter(None, [self.stratified])],
        )
        return RowRegression.of(
            x,
            1 + self._block_of_stratum[self.transform.stratum(dataset)],
            self.transform.with_offset(np.concatenate([fit.coef for fit in fits])),
            np.concatenate([fit.sigma for fit in fits]),
            moments or CovariateMoments.of(x),
        )

    @property
    def _block_of_stratum(self) -> Ints:
        """−1 where the pooled fit stands in, as it does for the code after the last."""
        block = np.full(len(self.transform.strata) + 1, -1)
        block[list(self.own_strata)] = np.arange(len(self.own_strata))
        return block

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


@dataclass(frozen=True, kw_only=True)
class MixtureAssessment(Assessment):
    model: ContaminationModel
    p_error: Floats
    lines: Floats  # as from `blank_lines`
    frame: MixtureFrame | None  # kept only if the model has alternatives to predict with
    moments: CovariateMoments | None = None  # by which rows with unknown covariates were judged

    @classmethod
    def of(cls, model: ContaminationModel, frame: MixtureFrame, lines: Floats) -> Self:
        return cls(
            dataset=frame.dataset,
            responses=model.transform.responses,
            covariate_columns=model.transform.covariate_columns,
            reported=frame.reported,
            model=model,
            has_alternatives=bool(model.steps.size),
            frame=frame if model.steps.size else None,
            **_named(lines),
        )

    def completed(self, moments: CovariateMoments) -> Self:
        """With predictions for the rows that lack a covariate, which a review must not skip."""
        is_unknown, transform = np.isnan(self.p_error), self.model.transform
        if not is_unknown.any():
            return self
        dataset = self.dataset.take(is_unknown)
        regression, reported = self.model.regression(dataset, moments), self.reported[:, is_unknown]
        # Each row's centre serves as its covariates, and each widened Σ makes a block.
        (p, rows), z = reported.shape, on_model_scale(transform, dataset, reported)
        cells = SortedCells.of(regression.centre.T.copy(), z.copy(), regression.which, np.zeros(p))
        frame = MixtureFrame(transform, dataset, reported.copy(), np.zeros(0), cells)
        factor = np.linalg.cholesky(regression.sigma).astype(float)
        parameters = replace(
            self.model.main, coef=np.tile(np.eye(p), (len(factor), 1, 1)), factor=factor
        )
        own, lines = blank_lines(p, rows), self.lines.copy()
        fill_lines(own, frame, cells.census.stratum, parameters)
        lines[:, is_unknown] = own
        return replace(self, moments=moments, **_named(lines))

    @property
    def condition(self) -> str:
        return (
            "if errors are as the contamination model has them. It misses false zeros and small "
            "errors: mm.editing allows for more kinds of error, and an audit for all"
        )

    @property
    def distance(self) -> Floats:
        """Squared Mahalanobis distances, after the likeliest unit error is put right."""
        return np.asarray(self.lines[MAHALANOBIS])

    @property
    def modelled(self) -> Bools:
        """(p, rows): the cells that the model takes as evidence."""
        return self.reported > 0 if self.model.transform.is_lognormal else ~np.isnan(self.reported)

    @cached_property
    def has_evidence(self) -> Bools:
        return np.asarray(self.modelled.any(axis=0))

    @cached_property
    def outlier(self) -> Bools:
        return (self.p_error > self.model.outlier_threshold) & self.has_evidence

    def alternatives(self) -> Iterator[Assessment]:
        for model in self.model.alternatives():
            other = model.assess(self.dataset, self.frame)
            if self.moments:
                np.copyto(other.lines, self.lines, where=np.isnan(other.lines))
            yield other

    def ordinary(self) -> OrdinaryValues:
        regression = self.model.regression(self.dataset, self.moments)
        size, deviation = abs(regression.centre), np.sqrt(regression.variances)
        if self.model.transform.is_lognormal:
            size = np.exp(regression.centre.clip(None, MAX_LOG))
            deviation *= size
        return OrdinaryValues(size, deviation, self._share_of_zeros())

    def reasons(self, rows: Ints, suspect: Ints) -> tuple[Ints, list[str]]:
        codes, phrases = super().reasons(rows, suspect)
        phrases += [phrase.replace(" is ", " is far ") for phrase in phrases]
        codes, unit = codes + 2 * self.outlier[rows], self._unit_classes(rows)
        units = [f"wrong unit: {label}" for label in self.model.unit_labels[1:]]
        return np.where(unit > 0, len(phrases) + unit - 1, codes), phrases + units

    def _unit_classes(self, rows: Ints | slice = slice(None)) -> Ints:
        """Each row's likeliest unit error, if it is an outlier; else 0."""
        return np.where(self.outlier[rows], self.lines[UNIT_CLASS, rows], 0).astype(np.intp)

    def _about_rows(self) -> dict[str, Any]:
        columns, units = super()._about_rows(), pd.Index(self.model.unit_labels)
        if len(units) > 1:
            columns["unit_error"] = pd.Categorical.from_codes(self._unit_classes(), units)
        return columns


def _named(lines: Floats) -> dict[str, Any]:
    p = (len(lines) - 3) // 2
    return {
        "lines": lines,
        "expected": lines[:p],
        "variance": lines[p : 2 * p],
        "p_error": lines[P_ERROR],
    }
