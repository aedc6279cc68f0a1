"""The public functions that fit models of ordered categories."""

from collections.abc import Sequence
from typing import Literal

from mismeasure.data.dataset import Data
from mismeasure.data.knowledge import Misclassified
from mismeasure.methods.ordinal.options import Request, nodes_of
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
    weights: str | None = None,
    nominal: str | Sequence[str] | None = None,
    scale: str | Sequence[str] | None = None,
    trend: str | Sequence[str] | None = None,
    trend_scores: Sequence[float] | None = None,
    cluster: str | None = None,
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
        weights: A column that counts how often each row occurs.
        nominal: Covariates, as "a + b", with an effect of their own on each threshold.
        scale: Covariates that change the spread of the latent variable.
        trend: Covariates whose effect changes steadily from threshold to threshold.
        trend_scores: Each threshold's place in that trend; 0, 1, 2, ... by default.
        cluster: A column of clusters for robust errors, in a model without random effects.
        error: What is known about wrongly recorded categories of the outcome.
    """
    request = Request.open(
        formula,
        data,
        link=link,
        levels=levels,
        nodes=nodes_of(quadrature),
        weights=weights,
        nominal=nominal,
        scale=scale,
        trend=trend,
        trend_scores=trend_scores,
        cluster=cluster,
        error=error,
    )
    return OrdinalFit.of(request)


@recorded
def stereotype(
    formula: str, data: Data, *, levels: Sequence[object] | None = None, weights: str | None = None
) -> StereotypeFit:
    """Fit the ordered stereotype model, log(p_k/p_1) = α_k + φ_k x′β with 0 = φ_1 ≤ … ≤ φ_K = 1.

    Args:
        formula: Such as "pain ~ dose + age", with no random effects or offset.
        data: A pandas or polars frame, or a path.
        levels: The categories from lowest to highest, unless they are numbers or ordered.
        weights: A column that counts how often each row occurs.
    """
    return StereotypeFit.of(Request.open(formula, data, levels=levels, weights=weights))
