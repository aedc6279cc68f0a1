"""The model with known parameters, and what it says about any rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import counted, listing, printable
from mismeasure.data.findings import Finding
from mismeasure.data.records import Among, Axes
from mismeasure.display.blocks import number
from mismeasure.methods.editing.core.assessment import Assessment, OrdinaryValues
from mismeasure.methods.editing.core.covariates import CovariateMoments, RowRegression
from mismeasure.methods.editing.core.transform import MAX_LOG, EditingTransform, logged_columns
from mismeasure.methods.editing.kinds.catalogue import (
    SEVERAL,
    SIGN,
    ZERO,
    ErrorKind,
    ErrorShares,
    error_classes,
    kinds_with,
)
from mismeasure.methods.editing.kinds.kernel import Detail
from mismeasure.methods.editing.kinds.learning import learnt_shares
from mismeasure.methods.editing.kinds.posterior import PlacedRows, RowPosterior, in_chunks
from mismeasure.methods.editing.kinds.sample import ReportedRows
from mismeasure.methods.editing.kinds.zeros import ZerosAndSigns

LIKELY = 0.5


@dataclass(frozen=True)
class EditingModel:
    """Block 0 is the fit of all rows together. The strata with a fit of their own follow."""

    transform: EditingTransform
    coef: Annotated[Floats, Axes("blocks", "coefficients", "responses")]
    sigma: Annotated[Floats, Axes("blocks", "responses", "responses")]
    block_of_stratum: Annotated[Ints, Axes("strata and none"), Among("blocks")]
    moments: CovariateMoments
    # How far from their regression the rows with each flag lie: a firm without staff is small.
    flag_shifts: Annotated[Floats, Axes("flags", "responses")]
    zeros: ZerosAndSigns
    factors: tuple[float, ...]  # the user's own kinds of error
    shares: Annotated[Floats, Axes("kinds")]
    sight: Annotated[Floats, Axes("responses")]  # errors by a smaller factor do not stand out

    @property
    def kinds(self) -> tuple[ErrorKind, ...]:
        return kinds_with(self.factors)

    @property
    def sight_in_words(self) -> str:
        named = zip(self.sight, map(printable, self.transform.responses), strict=True)
        return listing(f"{number(factor, 2 if factor > 1.15 else 3)} in {y}" for factor, y in named)

    def place(self, rows: ReportedRows) -> PlacedRows:
        block, coef = self.block_of_stratum[rows.stratum], self.transform.with_offset(self.coef)
        regression = RowRegression.of(rows.x, block, coef, self.sigma, self.moments)
        shift_flagged(regression.centre, rows.flags, self.flag_shifts)
        return PlacedRows(rows.reported, regression, rows.flags, block)

    def assess(self, dataset: Dataset, rows: ReportedRows | None = None) -> "KindsAssessment":
        placed = self.place(rows or ReportedRows.of(self.transform, dataset))
        return KindsAssessment.of(
            self, dataset, placed, ErrorShares.unchecked(self.kinds, self.shares)
        )

    def _lengths(self) -> dict[str, int]:
        if not all(factor > 0 for factor in self.factors):
            raise ValueError("a factor must be above 0")
        formula, q = self.transform.design.formula, len(self.transform.design.names)
        return {
            "coefficients": q,
            "responses": len(self.transform.responses),
            "strata": len(self.transform.strata),
            "strata and none": len(self.transform.strata) + 1,
            "moments": 1 + q + bool(formula.offsets),
            "flags": 1 + len(logged_columns(formula)),
            "size and flags": 2 + len(logged_columns(formula)),
            "kinds": len(self.kinds),
        }


def shift_flagged(centre: Floats, flags: Bools, shifts: Floats) -> None:
    for is_flagged, shift in zip(flags, shifts, strict=True):
        centre[:, is_flagged] += shift[:, None]


@dataclass(frozen=True, kw_only=True)
class KindsAssessment(Assessment):
    model: EditingModel
    placed: PlacedRows
    shares: ErrorShares
    p_error: Floats
    likeliest: NDArray[np.int16]  # as in `RowPosterior`

    @classmethod
    def of(
        cls, model: EditingModel, dataset: Dataset, placed: PlacedRows, shares: ErrorShares
    ) -> Self:
        names, shape = ("expected", "variance", "typical", "p_cell"), placed.reported.shape
        lines: dict[str, Any] = {name: np.empty(shape) for name in names}
        p_error, likeliest = np.empty(len(dataset)), np.empty(shape, np.int16)
        for chunk, part in in_chunks(placed, model.zeros, shares):
            for name in names:
                lines[name][:, chunk] = getattr(part.cells, name)
            p_error[chunk], likeliest[:, chunk] = part.p_error, part.likeliest
        return cls(
            dataset=dataset,
            responses=model.transform.responses,
            covariate_columns=model.transform.covariate_columns,
            reported=placed.reported,
            p_error=p_error,
            model=model,
            placed=placed,
            shares=shares,
            likeliest=likeliest,
            **lines,
        )

    @property
    def condition(self) -> str:
        return (
            f"as to errors that stand out. Those under a factor of {self.model.sight_in_words} do "
            "not, nor do lost minus signs, or false zeros where zeros are common. Only an audit "
            "bounds them"
        )

    @cached_property
    def outlier(self) -> Bools:
        return self.p_error > LIKELY

    @property
    def findings(self) -> Sequence[Finding]:
        learnt = [kind for kind in self.shares.kinds if kind.cells]
        return [Finding("shared_error", self._about_shared(kind)) for kind in learnt]

    def _about_shared(self, kind: ErrorKind) -> str:
        cells = sorted(set(chain(*kind.cells)))
        names = (
            listing(printable(self.responses[j]) for j in cells)
            if all(kind.cells)
            else "all values"
        )
        return (
            f"Checks found a shared error: {kind.name} in {names}, "
            f"{counted(len(kind.cells), 'record')}. The list now looks for more. It may have one "
            "cause, such as a tax or a wrong period, that can be mended at the source."
        )

    @property
    def n_doubts(self) -> int:
        return len(self.shares.kinds)

    def doubts(self, rows: Ints | slice, weights: Floats, out: Floats) -> None:
        posterior = RowPosterior(
            self.placed.take(rows), self.model.zeros, self.shares, Detail.CHANGES
        )
        posterior.doubts(weights, out)

    def informed(self, rows: Ints, truth: Floats) -> Self:
        shares = learnt_shares(self.shares, self.model.zeros, self.placed.take(rows), truth)
        return self.of(self.model, self.dataset, self.placed, shares)

    def ordinary(self) -> OrdinaryValues:
        regression = self.placed.regression
        size, p_zero = np.exp(regression.centre.clip(None, MAX_LOG)), np.zeros_like(self.reported)
        for chunk, part in in_chunks(self.placed, self.model.zeros, self.shares):
            unreported, p_zero[:, chunk] = part.cells.unreported, part.p_zero
            np.copyto(size[:, chunk], unreported, where=unreported > 0)
        return OrdinaryValues(size, size * np.sqrt(regression.variances), p_zero)

    def reasons(self, rows: Ints, suspect: Ints) -> tuple[Ints, list[str]]:
        kinds, classes = self.shares.kinds, error_classes(self.shares.kinds, len(self.responses))
        phrases = [kind.phrase for kind in kinds[: SEVERAL + 1]]
        n_cells = classes.cells.sum(axis=1).repeat(np.diff(classes.starts))
        for kind, count in zip(classes.kind, n_cells, strict=True):
            phrases.append(
                kinds[kind].phrase + (", like the record's other values" if count > 1 else "")
            )
        return self.likeliest[suspect, rows].astype(np.intp), phrases

    @cached_property
    def flagged_kinds(self) -> NDArray[np.int8]:
        """The likeliest kind of error in each outlier, and −1 for other rows."""
        rows, kinds = np.flatnonzero(self.outlier), np.full(len(self.dataset), -1, np.int8)
        classes = error_classes(self.shares.kinds, len(self.responses))
        likeliest = self.likeliest[self.p_cell[:, rows].argmax(axis=0), rows]
        kinds[rows] = np.r_[ZERO, SIGN, SEVERAL, classes.kind][likeliest]
        return kinds

    def _about_rows(self) -> dict[str, Any]:
        names = pd.Index([kind.name for kind in self.shares.kinds])
        kinds = pd.Categorical.from_codes(self.flagged_kinds.copy(), names, validate=False)
        return super()._about_rows() | {"error_kind": kinds}
