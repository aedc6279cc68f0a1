"""The public function that fits the model of real surveys' errors."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from mismeasure.data.arguments import as_names, real_number
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_limit
from mismeasure.data.partitions import Partitions
from mismeasure.methods.editing.core.assessment import AnyAssessment, AssessedPartitions
from mismeasure.methods.editing.core.rows import check_partitionable, in_memory, open_for_fit
from mismeasure.methods.editing.core.transform import EditingTransform, as_fitted
from mismeasure.methods.editing.kinds import findings, fitting
from mismeasure.methods.editing.kinds.catalogue import exact_kind, kinds_with
from mismeasure.methods.editing.kinds.result import EditingFit
from mismeasure.methods.editing.kinds.sample import FittedSample, ReportedRows, without_unloggable
from mismeasure.results.result import recorded

MAX_FACTORS = 20


@recorded
def editing(
    formula: str,
    data: Data,
    *,
    by: str | Sequence[str] | None = None,
    unit_errors: float | Sequence[float] | None = None,
) -> EditingFit:
    """Fit a model of the errors that surveys have, in order to find the records worth checking.

    It knows values that are too low or high, wild, in the wrong thousands, falsely 0 or of the
    wrong sign, and allows for true values with heavy tails.

    Args:
        formula: Error-prone columns ~ trusted ones, as in "turnover + costs ~ staff". Amounts on
            both sides are logged.
        data: A pandas, polars or Dask frame, a file, or a folder of Parquet files.
        by: Columns that form strata, each with its own regression.
        unit_errors: Further factors by which values may be wrong, such as 12 or 0.01.
    """
    factors, strata = _factors(unit_errors), tuple(as_names("by", by))
    parsed, rows = open_for_fit(formula, data, strata)
    dataset = in_memory(rows)
    fitted = as_fitted(parsed, "lognormal", dataset)
    known, _ = without_unloggable(fitted, dataset)
    transform, x = EditingTransform.learn(fitted, known, "lognormal", strata)
    fitting.check_model_size(transform)
    assessed: AnyAssessment
    if isinstance(rows, Partitions):
        check_partitionable(transform)
        parts = rows.map(partial(fitting.survey_part, transform), transform.columns)
        samples, censuses = zip(*parts, strict=True)
        sample, census = FittedSample.joined(samples, transform), reduce(add, censuses)
        model = fitting.fit_model(transform, sample, factors)
        assessed = AssessedPartitions(model.assess, rows, transform.columns)
        # The sample says how many stand out, which spares a pass.
        judged = model.assess(Dataset.open({"count": sample.counts}), sample.rows)
        flagged, n_judged = fitting.flagged_by_kind(judged, sample.counts), int(sample.counts.sum())
    else:
        reported = ReportedRows.of(transform, dataset, x)
        del x
        sample, census = fitting.survey_part(transform, dataset, reported)
        model = fitting.fit_model(transform, sample, factors)
        assessed = judged = model.assess(dataset, reported)
        flagged, n_judged = fitting.flagged_by_kind(judged), len(dataset)
    return EditingFit(
        estimates=fitting.estimates_of(model),
        nobs=census.row_count.used,
        row_count=census.row_count,
        model=model,
        stratum_counts=census.by_stratum[:-1],
        n_judged=n_judged,
        flagged=flagged,
        findings=(
            *findings.about_the_model(model),
            *findings.about_the_census(census, transform),
            *dataset.findings,
        ),
        assessed=assessed,
    )


def _factors(unit_errors: float | Sequence[float] | None) -> tuple[float, ...]:
    """Without those that the model knows already."""
    given: Any = [] if unit_errors is None else unit_errors
    factors: list[float] = []
    for value in given if isinstance(given, list | tuple) else [given]:
        factor = real_number("unit_errors", value)
        if not 1e-12 <= factor <= 1e12 or factor == 1:
            raise InputError(f"unit_errors takes factors such as 12 or 0.01, not {value}.")
        if exact_kind(kinds_with(factors), np.log(factor)) is None:
            factors.append(factor)
        check_limit("kinds of unit error", len(factors), MAX_FACTORS)
    return tuple(sorted(factors))
