"""The public functions that fit models of ordered categories."""

from collections.abc import Sequence
from typing import Literal

from mismeasure.data.dataset import Data
from mismeasure.data.formula.parse import covariates_in
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.survey import SamplingOptions, Survey
from mismeasure.methods.ordinal.options import OrdinalOptions, nodes_of
from mismeasure.methods.ordinal.result import OrdinalFit
from mismeasure.methods.ordinal.stereotype import StereotypeFit
from mismeasure.results.result import recorded


@recorded
def ordinal(
    formula: str,
    data: Data,
    *,
    link: str = "logit",
    levels: Sequence[object] | None = None,
    quadrature: int | Literal["auto", "laplace"] = "auto",
    nominal: str | Sequence[str] | None = None,
    scale: str | Sequence[str] | None = None,
    trend: str | Sequence[str] | None = None,
    trend_scores: Sequence[float] | None = None,
    counts: str | None = None,
    repeats: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    survey: Survey | None = None,
    error: Misclassified | None = None,
) -> OrdinalFit:
    """Fit P(Y ≤ k) = F(θ_k − x′β − z′b), so that a positive effect means higher categories.

    Args:
        formula: Such as "grade ~ gender + age + (1 | lea/school)", with lme4's random effects.
        data: A pandas or polars frame, or a path.
        link: logit, probit, cloglog, loglog or cauchit.
        levels: The categories from lowest to highest, unless they are numbers or ordered.
        quadrature: Nodes for each random effect; 1 is Laplace. "auto" takes as many as a single
            random effect needs, and Laplace for several.
        nominal: Covariates, as "a + b", with an effect of their own on each threshold.
        scale: Covariates that change the spread of the latent variable.
        trend: Covariates whose effect changes steadily from threshold to threshold.
        trend_scores: Each threshold's place in that trend; 0, 1, 2, ... by default.
        counts, repeats, weights, cluster, survey: How the rows were sampled: a column that counts
            repeated rows, the grouping that it repeats, a column of sampling weights, a column of
            clusters, or a `mm.Survey`.
        error: What is known about wrongly recorded categories of the outcome.
    """
    options = OrdinalOptions(
        levels=levels,
        link=link,
        nodes=nodes_of(quadrature),
        nominal=covariates_in("nominal", nominal),
        scale=covariates_in("scale", scale),
        trend=covariates_in("trend", trend),
        trend_scores=trend_scores,
        error=error,
    )
    sampling = SamplingOptions(counts, repeats, weights, cluster, survey)
    return OrdinalFit.fit(options.read(formula, data, sampling), options)


@recorded
def stereotype(
    formula: str,
    data: Data,
    *,
    levels: Sequence[object] | None = None,
    counts: str | None = None,
    repeats: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    survey: Survey | None = None,
) -> StereotypeFit:
    """Fit the ordered stereotype model, log(p_k/p_1) = α_k + φ_k x′β with 0 = φ_1 ≤ … ≤ φ_K = 1.

    Args:
        formula: Such as "pain ~ dose + age", with no random effects or offset.
        data: A pandas or polars frame, or a path.
        levels: The categories from lowest to highest, unless they are numbers or ordered.
        counts, repeats, weights, cluster, survey: How the rows were sampled: a column that counts
            repeated rows, the grouping that it repeats, a column of sampling weights, a column of
            clusters, or a `mm.Survey`.
    """
    options = OrdinalOptions(levels)
    sampling = SamplingOptions(counts, repeats, weights, cluster, survey)
    return StereotypeFit.fit(options.read(formula, data, sampling), options)
