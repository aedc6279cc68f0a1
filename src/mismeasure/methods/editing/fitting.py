"""The public function that fits the contamination model."""

from collections.abc import Sequence

import numpy as np

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Bools
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice, check_fraction
from mismeasure.data.findings import RowCount
from mismeasure.methods.editing import diagnosis
from mismeasure.methods.editing.cells import Census
from mismeasure.methods.editing.climb import Settings
from mismeasure.methods.editing.estimates import Estimates, plausible_steps
from mismeasure.methods.editing.estimation import OWN, check_size, estimate
from mismeasure.methods.editing.model import ContaminationModel
from mismeasure.methods.editing.opening import open_rows
from mismeasure.methods.editing.recipe import FAMILIES
from mismeasure.methods.editing.result import ContaminationFit
from mismeasure.methods.editing.units import UnitErrors, unit_shifts
from mismeasure.results.result import recorded


@recorded
def contamination(
    formula: str,
    data: Data,
    family: str = "lognormal",
    *,
    by: str | Sequence[str] | None = None,
    rate: float | None = None,
    inflation: float | None = None,
    incomplete: str = "use",
    unit_errors: UnitErrors = None,
    outlier_threshold: float = 0.5,
    start_rate: float = Settings.rate,
    start_inflation: float = Settings.inflation,
    tolerance: float = Settings.tolerance,
    max_iterations: int = Settings.max_iterations,
) -> ContaminationFit:
    """Fit a model in which a share of the records carry an error, and find those records.

    Args:
        formula: Error-prone columns ~ trusted ones, as in "turnover + costs ~ staff".
        data: A pandas, polars or Dask frame, a file, or a folder of Parquet files.
        family: "lognormal" logs the responses and each plain numeric covariate; "normal" logs
            nothing.
        by: Columns that form strata. Each has its own coefficients and covariance; all share the
            rate and the inflation.
        rate, inflation: Fix the share of records with an error, or an error's variance over the
            ordinary one.
        incomplete: "use" fits on every row with some response; "drop" on complete rows. All are
            predicted.
        unit_errors: A factor such as 1000, by which all responses or any one may be too large; a
            list of such factors; or a list of lists with a factor for each response.
        outlier_threshold: The probability of error above which a record is an outlier.
        tolerance: The search stops when its next step, in standard errors and squared, is below
            this.
    """
    check_choice("family", family, FAMILIES)
    check_choice("incomplete", incomplete, ("use", "drop"))
    check_fraction("outlier_threshold", outlier_threshold)
    if unit_errors is not None and unit_errors is not False and family != "lognormal":
        raise InputError("unit_errors needs the lognormal family.")
    rows = open_rows(formula, data, family, tuple(as_names("by", by)))
    recipe = rows.recipe
    settings = Settings(
        unit_shifts(unit_errors, len(recipe.responses)),
        start_rate if rate is None else rate,
        start_inflation if inflation is None else inflation,
        fixed_rate=rate is not None,
        fixed_inflation=inflation is not None,
        tolerance=tolerance,
        max_iterations=max_iterations,
    )
    check_size(len(recipe.centre), len(recipe.responses), len(recipe.strata), len(settings.shifts))
    used, row_count = _used_cells(rows.census, incomplete)
    estimation = estimate(rows, used, recipe, rows.spread(), settings)
    model = ContaminationModel(
        recipe,
        estimation.pooled.mixture.parameters,
        plausible_steps(estimation),
        outlier_threshold,
        estimation.stratified.mixture.parameters if estimation.stratified else None,
        tuple(np.flatnonzero(estimation.status == OWN).tolist()),
    )
    sample = rows.scored(model)
    tally, estimates = sample.tally(), Estimates.of(estimation, model, settings)
    findings = (
        *diagnosis.about_the_fit(estimation, tally, row_count.used, estimates.has_errors),
        *diagnosis.about_the_strata(estimation, recipe),
        *diagnosis.about_the_rows(tally, recipe, len(settings.shifts) > 1),
        *sample.findings,
    )
    return ContaminationFit(
        names=estimates.names,
        estimates=estimates.values,
        covariance=estimates.covariance,
        undetermined=("rate",) * estimation.main.rate_undetermined,
        block_errors=estimates.block_errors,
        model=model,
        nobs=row_count.used,
        row_count=row_count,
        loglik=estimation.loglik,
        n_parameters=estimation.n_parameters,
        loglik_gaussian=estimation.loglik_gaussian,
        n_parameters_gaussian=estimation.n_parameters_gaussian,
        convergence=estimation.main.mixture.convergence,
        trace=estimation.main.mixture.trace,
        n_outliers=tally.outliers,
        n_exact_rows=diagnosis.exact_rows(estimation, tally),
        stratum_status=estimation.status,
        stratum_counts=estimation.stratum_counts,
        findings=findings,
        sample=sample,
    )


def _used_cells(census: Census, incomplete: str) -> tuple[Bools, RowCount]:
    used = census.informative
    reasons = {
        "missing a covariate": ~census.has_covariates,
        "with no response but zeros or gaps": census.has_covariates & ~used,
    }
    if incomplete == "drop":
        reasons["incomplete"] = used & ~census.observed.all(axis=1)
        used = used & ~reasons["incomplete"]
    left_out = {
        why: int(census.count[cells].sum()) for why, cells in reasons.items() if cells.any()
    }
    return used, RowCount(int(census.count.sum()), left_out)
