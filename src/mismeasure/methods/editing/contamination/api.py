"""The public function that fits the contamination model."""

from collections.abc import Sequence

from mismeasure.data.arguments import as_names
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice, check_fraction
from mismeasure.methods.editing.contamination import findings, fitting, strata
from mismeasure.methods.editing.contamination.mixture.components import UnitErrors, unit_shifts
from mismeasure.methods.editing.contamination.mixture.solve import ContaminationOptions
from mismeasure.methods.editing.contamination.mixture.tally import tally_of
from mismeasure.methods.editing.contamination.result import ContaminationFit
from mismeasure.methods.editing.core.transform import FAMILIES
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
    start_rate: float = ContaminationOptions.rate,
    start_inflation: float = ContaminationOptions.inflation,
    tolerance: float = ContaminationOptions.tolerance,
    max_iterations: int = ContaminationOptions.max_iterations,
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
    frame = fitting.read_frame(formula, data, family, tuple(as_names("by", by)))
    options = ContaminationOptions(
        unit_shifts(unit_errors, len(frame.transform.responses)),
        start_rate if rate is None else rate,
        start_inflation if inflation is None else inflation,
        fixed_rate=rate is not None,
        fixed_inflation=inflation is not None,
        tolerance=tolerance,
        max_iterations=max_iterations,
    )
    strata.check_size(frame.transform, len(options.shifts))
    return _fit(frame, options, incomplete, outlier_threshold)


def _fit(
    frame: fitting.AnyFrame,
    options: ContaminationOptions,
    incomplete: str,
    outlier_threshold: float,
) -> ContaminationFit:
    used, row_count = fitting.used_cells(frame.census, incomplete)
    solution = strata.solve(frame, used, options)
    model = fitting.model_of(solution, frame.transform, outlier_threshold)
    estimates, block_errors = fitting.estimates_of(solution.main, model, options)
    scored = fitting.assess(model, frame)
    tally = tally_of(scored)
    return ContaminationFit(
        estimates=estimates,
        block_errors=block_errors,
        model=model,
        nobs=row_count.used,
        row_count=row_count,
        loglik=solution.loglik,
        n_parameters=solution.n_parameters,
        loglik_gaussian=solution.loglik_gaussian,
        n_parameters_gaussian=solution.n_parameters_gaussian,
        convergence=solution.main.mixture.convergence,
        trace=solution.main.mixture.trace,
        n_outliers=tally.outliers,
        n_exact_rows=findings.exact_rows(solution, tally),
        stratum_status=solution.status,
        stratum_counts=solution.stratum_counts,
        findings=(
            *findings.about_the_fit(solution, tally, row_count.used, block_errors),
            *findings.about_the_strata(solution, frame.transform),
            *findings.about_the_rows(tally, model),
            *scored.dataset.findings,
        ),
        assessed=scored,
    )
