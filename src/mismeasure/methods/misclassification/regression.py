"""`mm.regress`: one call, whatever is known about the errors."""

from typing import Any

from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice
from mismeasure.data.misclassified import Misclassified
from mismeasure.inference.result import recorded
from mismeasure.methods.misclassification.by_design import DesignRegression
from mismeasure.methods.misclassification.by_likelihood import LikelihoodRegression
from mismeasure.methods.misclassification.kernels import FAMILIES
from mismeasure.methods.misclassification.labels import check_binary
from mismeasure.methods.misclassification.problem import Problem, options_for
from mismeasure.methods.misclassification.result import Regression

ESTIMATORS: dict[str, type[Regression]] = {
    "likelihood": LikelihoodRegression,
    "design": DesignRegression,
}
INSTRUMENT_METHODS = ("moments", "linear", "kernel", "sieve", "minimum_distance", "bounds")


@recorded
def regress(
    formula: str,
    data: Data,
    family: str | None = None,
    *,
    error: Misclassified,
    method: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    **options: Any,
) -> Any:
    """Regression in which the outcome, or one regressor, is a two-valued label with errors.

    Args:
        formula: Such as "y ~ label + x". It names the label; the fit is about its true value.
        data: A pandas or polars frame, or a path.
        family: linear, logit, probit or poisson. By default logit for a two-valued outcome,
            otherwise linear.
        error: Which column is wrong, and what is known about its errors.
        method: design (the default with checked rows) or likelihood; with an instrument, moments,
            linear, kernel, sieve or minimum_distance; or bounds.
        cluster: A column of groups within which rows may be correlated.
        weights: A column of frequency weights, or of sampling weights if not whole numbers.
        **options: For the likelihood, `covariance` and `truth_model`; for the design method,
            also `strata`, `guess` and `tuning`. The instrument methods have their own.
    """
    check_binary(error)
    if method is not None:
        check_choice("method", method, (*ESTIMATORS, *INSTRUMENT_METHODS))
    if error.instrument is not None or method in INSTRUMENT_METHODS:
        from mismeasure.methods.misclassification.instrument import regress_with_instrument

        return regress_with_instrument(
            formula, data, error=error, family=family, method=method, cluster=cluster,
            weights=weights, **options,
        )  # fmt: skip
    if family is not None:
        check_choice("family", family, FAMILIES)
    method = method or ("design" if error.truth else "likelihood")
    if method == "design" and not error.truth:
        raise InputError("The design method needs checked rows; name their column with truth=.")
    settings = options_for(method, options)
    return ESTIMATORS[method].of(
        Problem.read(formula, data, error, family, cluster, weights, settings)
    )
