"""Which estimator answers a request that has no instrument."""

from typing import Any

from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice
from mismeasure.data.knowledge import Misclassified
from mismeasure.methods.regression.by_design import DesignRegression
from mismeasure.methods.regression.by_equation import ScoreRegression
from mismeasure.methods.regression.by_likelihood import LikelihoodRegression
from mismeasure.methods.regression.options import Problem, options_for
from mismeasure.methods.regression.result import Regression
from mismeasure.models.corrected_score import shape_test
from mismeasure.models.latent.kernel import FAMILIES
from mismeasure.results.result import require_rows

ESTIMATORS: dict[str, type[Regression]] = {
    "likelihood": LikelihoodRegression,
    "design": DesignRegression,
    "score": ScoreRegression,
}
SHAPE_LEVEL = 0.01  # its kurtosis term makes the test reject more often than it says


def regress_without_instrument(
    formula: str,
    data: Data,
    *,
    error: Misclassified,
    family: str | None,
    method: str | None,
    cluster: str | None,
    weights: str | None,
    **options: Any,
) -> Regression:
    if family is not None:
        check_choice("family", family, FAMILIES)
    if method == "design" and not error.truth:
        raise InputError("The design method needs checked rows; name their column with truth=.")
    settings = options_for(method or ("design" if error.truth else "likelihood"), options)
    problem = Problem.read(formula, data, error, family, cluster, weights, settings)
    return ESTIMATORS[method].of(problem) if method else _by_default(problem)


def _by_default(problem: Problem) -> Regression:
    """The likelihood, unless an estimator that assumes less is at hand and is needed."""
    if problem.error.truth:
        return DesignRegression.of(problem)
    model = problem.sample.model
    if model.is_binary or None in problem.error.error_rates:
        return LikelihoodRegression.of(problem)
    if model.is_outcome:
        return ScoreRegression.of(problem)
    fit = LikelihoodRegression.of(problem)
    test = shape_test(require_rows(fit.fitted))
    return ScoreRegression.of(problem).because_of(test) if test.pvalue < SHAPE_LEVEL else fit
