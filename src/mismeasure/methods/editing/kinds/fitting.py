"""From a sample of the rows to the model."""

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit, counted, quoted
from mismeasure.data.formula.design import refuse_aliased
from mismeasure.inference.estimates import Estimates, Parameter, Role
from mismeasure.methods.editing.core.covariates import CovariateMoments, RowRegression
from mismeasure.methods.editing.core.transform import EditingTransform
from mismeasure.methods.editing.kinds.catalogue import kinds_with
from mismeasure.methods.editing.kinds.model import EditingModel, KindsAssessment, shift_flagged
from mismeasure.methods.editing.kinds.posterior import log_residuals
from mismeasure.methods.editing.kinds.sample import FittedSample, ReportedRows, RowCensus
from mismeasure.methods.editing.kinds.solve import STEPS, BlockRows
from mismeasure.methods.editing.kinds.zeros import ZerosAndSigns

SMALLEST_STRATUM = 5  # usable rows
LEAST_FLAGGED = 10
MAX_STRATA_ENTRIES = 50_000_000
SIGHT = 3.0  # an error stands out beyond this many units of scale


def survey_part(
    transform: EditingTransform, dataset: Dataset, rows: ReportedRows | None = None
) -> tuple[FittedSample, RowCensus]:
    rows = rows or ReportedRows.of(transform, dataset)
    census = RowCensus.of(rows, dataset, len(transform.strata))
    return FittedSample.of(transform, dataset, rows), census


def check_model_size(transform: EditingTransform) -> None:
    entries = (len(transform.centre) + len(transform.responses)) ** 2
    check_limit(
        "strata for a model of this size", len(transform.strata), MAX_STRATA_ENTRIES // entries
    )


def fit_model(
    transform: EditingTransform, sample: FittedSample, factors: tuple[float, ...]
) -> EditingModel:
    rows, kinds = sample.rows, kinds_with(factors)
    is_usable = rows.has_covariates & rows.has_values
    everyone = _block_rows(transform, sample, np.where(is_usable, 0, -1))
    _refuse_unfit(transform, everyone)

    n_strata = len(transform.strata)
    seen = (abs(rows.reported) > 0) * is_usable * sample.counts
    usable = np.bincount(rows.stratum, is_usable * sample.counts, n_strata + 1)
    is_own = usable >= SMALLEST_STRATUM
    is_own[-1] = False
    block_of_stratum = np.where(is_own, is_own.cumsum(), 0)
    block = block_of_stratum[rows.stratum]
    # Beside strata, the fit of all rows only stands in for a few, and need not be as exact.
    solutions = [everyone.solve(kinds, STEPS // 4 if is_own.any() else STEPS)]
    if is_own.any():
        strata = _block_rows(transform, sample, np.where(is_usable, block - 1, -1))
        solutions.append(strata.solve(kinds, STEPS))
    coef = np.concatenate([solution.coef for solution in solutions])
    sigma = np.concatenate([solution.sigma for solution in solutions])

    moments = CovariateMoments.of(rows.x, sample.counts)
    regression = RowRegression.of(rows.x, block, transform.with_offset(coef), sigma, moments)
    shifts = _flag_shifts(sample, regression.centre)
    shift_flagged(regression.centre, rows.flags, shifts)
    zeros = ZerosAndSigns.fit(rows.reported, regression.centre, rows.flags, block, sample.counts)
    sight = np.exp(SIGHT * np.average(np.sqrt(regression.variances), axis=1, weights=seen))
    shares = solutions[-1].shares
    return EditingModel(
        transform, coef, sigma, block_of_stratum, moments, shifts, zeros, factors, shares, sight
    )


def _flag_shifts(sample: FittedSample, centre: Floats) -> Floats:
    """Median residuals. Where a row has several flags, each accounts for an equal part."""
    reported, flags = sample.rows.reported, sample.rows.flags
    shifts, parts = np.zeros((len(flags), len(reported))), flags.sum(axis=0)
    for flag, j in np.ndindex(shifts.shape):
        rows = np.flatnonzero(flags[flag] & (abs(reported[j]) > 0))
        if (counts := sample.counts[rows]).sum() >= LEAST_FLAGGED:
            residuals = log_residuals(reported[j, rows], centre[j, rows]) / parts[rows]
            shifts[flag, j] = np.quantile(residuals, 0.5, weights=counts, method="inverted_cdf")
    return shifts


def _block_rows(transform: EditingTransform, sample: FittedSample, block: Ints) -> BlockRows:
    """Rows whose block is −1 are left out."""
    order = np.argsort(block, kind="stable")[np.count_nonzero(block < 0) :]
    rows, q = sample.rows.take(order), len(transform.centre)
    z = log_residuals(rows.reported, rows.x[q:].sum(axis=0))
    return BlockRows(rows.x[:q], z, abs(rows.reported) > 0, block[order], sample.counts[order])


def _refuse_unfit(transform: EditingTransform, rows: BlockRows) -> None:
    least = len(rows.x) + len(rows.z) + 2
    for name, count in zip(transform.responses, rows.is_observed @ rows.counts, strict=True):
        if count < least:
            raise InputError(
                f"{quoted(name)} has {counted(count, 'value')} other than 0 in rows whose "
                f"covariates are known, and this model needs {least}. Use fewer columns, or write "
                "I(x) for a covariate that is often 0 or less, so that it is not logged."
            )
    refuse_aliased(rows.x.T, transform.design.names)


def estimates_of(model: EditingModel) -> Estimates:
    """The shares, and without strata the regression. Reweighting gives no standard errors."""
    parameters = [Parameter(f"share({kind.name})", Role.RATE) for kind in model.kinds]
    values = model.shares
    if len(model.coef) == 1:
        terms, responses = model.transform.design.names, model.transform.responses
        parameters[:0] = [Parameter(f"{y}:{term}") for y in responses for term in terms]
        values = np.r_[(model.transform.uncentre @ model.coef[0]).T.ravel(), values]
    return Estimates.normal(parameters, values, np.full((len(values),) * 2, np.nan))


def flagged_by_kind(assessed: KindsAssessment, counts: Floats | None = None) -> Ints:
    n_kinds = len(assessed.shares.kinds)
    return np.bincount(assessed.flagged_kinds + 1, counts, n_kinds + 1)[1:].astype(np.intp)
