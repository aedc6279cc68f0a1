"""`mm.regress`: one call, whatever is known about the errors."""

from dataclasses import replace
from typing import Any

from mismeasure.data.columns import label_of
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice
from mismeasure.data.formula.parse import Formula
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.labels import check_binary
from mismeasure.data.names import fold
from mismeasure.data.survey import SamplingOptions, Survey
from mismeasure.results.result import recorded

METHODS = ("likelihood", "design", "score")
INSTRUMENT_METHODS = ("moments", "linear", "kernel", "sieve", "minimum_distance", "bounds")


@recorded
def regress(
    formula: str,
    data: Data,
    family: str | None = None,
    *,
    error: Misclassified,
    method: str | None = None,
    positive: object = None,
    counts: str | None = None,
    repeats: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    survey: Survey | None = None,
    **options: Any,
) -> Any:
    """Regression in which the outcome, or one regressor, is a two-valued label with errors.

    Args:
        formula: Such as "y ~ label + x". It names the label; the fit is about its true value.
        data: A pandas or polars frame, or a path.
        family: linear, logit, probit or poisson. By default logit for a two-valued outcome,
            otherwise linear.
        error: Which column is wrong, and what is known about its errors.
        method: design (the default with checked rows), likelihood or score; with an instrument,
            moments, linear, kernel, sieve or minimum_distance; or bounds.
        positive: The event of a two-valued outcome, unless its values are such as no and yes.
        counts, repeats, weights, cluster, survey: How the rows were sampled: a column that counts
            repeated rows, the grouping that it repeats, a column of sampling weights, a column of
            clusters, or a `mm.Survey`.
        **options: For the likelihood, `covariance` and `truth_model`; for the design method,
            also `strata`, `guess` and `tuning`. The instrument methods have their own.
    """
    check_binary(error)
    if method is not None:
        check_choice("method", method, (*METHODS, *INSTRUMENT_METHODS))
    if positive is not None and fold(error.column) in map(
        fold, Formula.parse(formula).response_columns
    ):
        if error.positive is not None and fold(label_of(error.positive)) != fold(
            label_of(positive)
        ):
            raise InputError("positive differs from that of the error, which is about the outcome.")
        error = replace(error, positive=positive)
    sampling = SamplingOptions(counts, repeats, weights, cluster, survey)
    arguments = error, family, method, sampling, positive
    # Each half is imported only when it is used; most instrument methods need no compiler.
    if error.instrument is not None or method in INSTRUMENT_METHODS:
        from mismeasure.methods.regression.instrument.api import regress_with_instrument

        return regress_with_instrument(formula, data, *arguments, options)
    from mismeasure.methods.regression.choice import regress_without_instrument

    return regress_without_instrument(formula, data, *arguments, options)
