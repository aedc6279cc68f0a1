"""Which estimator answers a call that has no instrument."""

from dataclasses import replace
from typing import Any

from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.survey import SamplingOptions
from mismeasure.methods.regression.checks import shape_test
from mismeasure.methods.regression.estimators import (
    LikelihoodRegression,
    ScoreRegression,
    TwoPhaseRegression,
)
from mismeasure.methods.regression.findings import of_shape
from mismeasure.methods.regression.fitting import learn, read_frame
from mismeasure.methods.regression.options import RegressionOptions, options_for
from mismeasure.methods.regression.result import Regression
from mismeasure.models.families.glm import FAMILIES
from mismeasure.models.labelled import LabelledFrame
from mismeasure.results.result import require_rows

ESTIMATORS: dict[str, type[Regression]] = {
    "likelihood": LikelihoodRegression,
    "design": TwoPhaseRegression,
    "score": ScoreRegression,
}
SHAPE_LEVEL = 0.01  # its kurtosis term makes the test reject more often than it says


def regress_without_instrument(
    formula: str,
    data: Data,
    error: Misclassified,
    family: str | None,
    method: str | None,
    sampling: SamplingOptions,
    positive: object,
    given: dict[str, Any],
) -> Regression:
    if family is not None:
        check_choice("family", family, FAMILIES)
    if method == "design" and not error.truth:
        raise InputError("The design method needs checked rows; name their column with truth=.")
    settings = options_for(method or ("design" if error.truth else "likelihood"), given)
    options = RegressionOptions(error, family, settings, positive)
    rows = learn(read_frame(formula, data, options, sampling), options)
    return ESTIMATORS[method].fit(rows, options) if method else _by_default(rows, options)


def _by_default(rows: LabelledFrame, options: RegressionOptions) -> Regression:
    """The likelihood, unless an estimator that assumes less is at hand and is needed."""
    if rows.error.truth:
        return TwoPhaseRegression.fit(rows, options)
    if rows.family.is_binary or None in rows.error.error_rates:
        return LikelihoodRegression.fit(rows, options)
    if rows.is_outcome:
        return ScoreRegression.fit(rows, options)
    fit = LikelihoodRegression.fit(rows, options)
    test = shape_test(require_rows(fit.optimum), rows)
    if not test.pvalue < SHAPE_LEVEL:
        return fit
    score = ScoreRegression.fit(rows, options)
    return replace(score, findings=(*score.findings, of_shape(test)))
