"""What a fitted cumulative model has to tell its user."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.inference.estimates import Role
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.identifiability import (
    no_finite_maximum,
    not_identified,
    weak_identification,
)
from mismeasure.methods.ordinal.fitting import FittedRows
from mismeasure.models.error_model import MAX_FREE_CLASSES, ErrorModel
from mismeasure.models.families.cumulative import CumulativeRows
from mismeasure.models.families.cumulative_kernel import SMALLEST
from mismeasure.models.mixed.search import CumulativeSearch, solve_cumulative

FEW_CLUSTERS = 5
SMALL_CLUSTER = 5  # rows for each random effect, below which Laplace shrinks variances
_MORE_EVIDENCE = "Give checked rows or validation counts, or fix the rates and use sensitivity()."


def of_cumulative(fitted: FittedRows) -> tuple[Finding, ...]:
    checks = _dropped, _flatness, _crossing, _boundaries, _clusters, _error_rates, _known_errors
    found: dict[str, Finding] = {}
    for finding in chain.from_iterable(check(fitted) for check in checks):
        found.setdefault(finding.code, finding)
    return (*fitted.optimum.convergence.findings(), *found.values())


def refuse_outliers(fitted: FittedRows) -> None:
    """The search cannot pass the point at which a row's probability underflows."""
    if fitted.optimum.convergence.status != "stalled":
        return
    model, rows, values = fitted.model, fitted.rows, fitted.optimum.values
    of_labels = model.probabilities(values, rows.designs, None) @ model.matrix(values)
    own = of_labels[np.arange(len(of_labels)), rows.label]
    fitted.frame.used.refuse(
        own[fitted.places] < 1e30 * SMALLEST,
        "A covariate is so extreme that the model gives "
        f"{quoted(fitted.frame.formula.response_columns[0])} no chance of its value",
        "look for a typing error or a code for missing values",
    )


def aliasing(names: Sequence[str]) -> Iterator[Finding]:
    if names:
        yield Finding(
            "aliased",
            f"The other terms determine {listing(map(quoted, names))}, so there is no estimate. "
            "The rest of the fit is valid, and as it would be without.",
        )


def separation(names: Sequence[str]) -> Finding:
    return Finding(
        "separation",
        "The covariates predict some categories perfectly (separation), so there is no finite "
        f"estimate of {listing(map(quoted, names), most=8)}. Any other estimates hold, and so do "
        "likelihood-ratio tests. Merge sparse categories or levels, or drop the term.",
    )


def _named(fitted: FittedRows, chosen: Bools) -> list[str]:
    return list(compress(fitted.model.names, chosen))


def _dropped(fitted: FittedRows) -> Iterator[Finding]:
    nominal, scale = (fitted.model.designs[name].aliased_names for name in ("nominal", "scale"))
    yield from aliasing([*fitted.aliased, *nominal, *scale])


def _flatness(fitted: FittedRows) -> Iterator[Finding]:
    optimum, model = fitted.optimum, fitted.model
    names = _named(fitted, optimum.undetermined)
    has_infinite_effect = (optimum.undetermined & (model.roles != Role.THRESHOLD)).any()
    if optimum.is_structural:
        advice = _MORE_EVIDENCE if model.error_model.is_unvalidated else "Simplify the model."
        yield not_identified(names, len(optimum.values) - optimum.flat, len(optimum.values), advice)
    elif has_infinite_effect and not model.error_model.is_exact:
        advice = "Errors alone can explain the exceptions to these effects; check the error rates."
        yield no_finite_maximum(names, advice)
    elif names and not model.error_model.is_exact:
        yield _contradiction(f"the likelihood is highest at infinite {listing(map(quoted, names))}")
    elif names:
        yield separation(names)
    elif np.isnan(optimum.covariance.diagonal()[~optimum.on_bound]).any():
        can_refine = optimum.nodes == 1 and len({term.name for term in model.random}) == 1
        advice = "give quadrature=9, or simplify the model" if can_refine else "simplify the model"
        message = f"The likelihood has no clear peak, so there are no standard errors; {advice}."
        yield Finding("no_standard_errors", message)


def _contradiction(symptom: str) -> Finding:
    return Finding(
        "errors_contradict_data",
        f"The error rates contradict the data: {symptom}. Check that the matrix has true "
        "categories as rows and does not overstate errors; with few rows, merge rare categories.",
    )


def _crossing(fitted: FittedRows) -> Iterator[Finding]:
    model, rows = fitted.model, fitted.rows
    meets = rows.designs.meeting(fitted.optimum.values)
    if not meets.any():
        return
    squeezed = listing(quoted(model.levels[at + 1]) for at in np.flatnonzero(meets.any(axis=0)))
    if len(meets) == 1:
        yield _contradiction(f"no row is left for a true {squeezed}")
        return
    n_rows = counted(rows.weights[meets.any(axis=1)].sum(), "row")
    yield Finding(
        "crossing_thresholds",
        f"The thresholds around {squeezed} would cross in {n_rows}. They are held together there, "
        "so that its probability is 0 and not negative, and standard errors are too small. Merge "
        "categories, or use a scale effect in place of the nominal or trend effect.",
    )


def _boundaries(fitted: FittedRows) -> Iterator[Finding]:
    optimum, roles = fitted.optimum, fitted.model.roles
    if names := _named(fitted, optimum.on_bound & (roles == Role.DEVIATION)):
        yield Finding(
            "zero_variance",
            f"The estimate of {listing(names)} is 0: the clusters differ no more than chance would "
            "make them. The fit is valid, and equals one without that effect.",
        )
    is_singular = optimum.on_bound & (roles == Role.CORRELATION) & (optimum.values != 0)
    if names := _named(fitted, is_singular):
        yield Finding(
            "singular_correlation",
            f"The estimate of {listing(names)} is at the edge of what is possible: one effect "
            "follows from the others. The fit is valid, but try fewer effects, or || for |.",
        )


def _clusters(fitted: FittedRows) -> Iterator[Finding]:
    rows, optimum = fitted.rows, fitted.optimum
    counts = {term.name: term.n_clusters for term in fitted.model.random}
    few = [f"{name} has {count}" for name, count in counts.items() if count < FEW_CLUSTERS]
    if few:
        yield Finding(
            "few_clusters",
            f"There are few clusters ({listing(few)}), so their variation is poorly known and "
            "intervals may be too short. Consider a fixed effect for each.",
        )
    effects = sum(rows.n_clusters(grouping) * grouping.width for grouping in rows.groupings)
    if optimum.nodes == 1 and rows.weights.sum() < SMALL_CLUSTER * effects:
        advice = "Give quadrature=9." if len(counts) == 1 else "Read them as lower bounds."
        yield Finding(
            "small_clusters",
            f"With so few rows in a cluster, the Laplace approximation shrinks variances. {advice}",
        )
    if not optimum.is_adaptive:
        yield Finding(
            "plain_quadrature",
            "Some clusters fit a range of effects about equally well, so the nodes were not "
            "adapted to them. The fit is valid, but the clusters' own effects are rough.",
        )
    if not optimum.is_stable:
        yield Finding(
            "unstable_quadrature",
            f"The log-likelihood still changes at {optimum.nodes} nodes, as it does when most "
            "clusters hold one category only. Estimates are rough; try the probit or logit link.",
        )


def _error_rates(fitted: FittedRows) -> Iterator[Finding]:
    rows, optimum, error_model = fitted.rows, fitted.optimum, fitted.model.error_model
    if error_model.is_unvalidated and not optimum.is_structural:
        yield Finding(
            "rates_from_shape",
            f"With nothing to validate them, error rates rest on the shape of the "
            f"{fitted.model.link} curve, and another link gives other rates. {_MORE_EVIDENCE}",
        )
        yield from weak_identification(_rate_error(rows, optimum.values), _MORE_EVIDENCE)


def _known_errors(fitted: FittedRows) -> Iterator[Finding]:
    """Each check has a chance below 1 in 1,000 of objecting to the true matrix."""
    rows, optimum, error_model = fitted.rows, fitted.optimum, fitted.model.error_model
    if error_model.names or error_model.is_exact:
        return
    if (error_model.known.diagonal() < error_model.known.max(axis=1)).any():
        yield Finding(
            "unusual_errors",
            "By the given rates, some true category is more often recorded as another than as "
            "itself. Check them, and that the categories run from lowest to highest.",
        )
    if (rows.truth < 0).all():
        plain = replace(rows, error_model=ErrorModel.fixed(np.eye(rows.categories)))
        without_errors = solve_cumulative(plain, optimum.nodes, optimum.values, errors=False)
        gain = without_errors.loglik - optimum.loglik
        if gain > np.log(1_000):
            yield _contradiction(
                f"a model with no errors fits better, by {gain:.1f} in log-likelihood"
            )
    elif rows.categories <= MAX_FREE_CLASSES and (test := _test_of_matrix(fitted)).pvalue < 0.001:
        yield _contradiction(f"the checked rows show others ({test.statistic:.1f} on {test.df} df)")


def _rate_error(rows: CumulativeRows, values: Floats) -> float:
    """The largest standard error of a rate, as if none rested on a bound."""
    search = CumulativeSearch(rows)
    likelihood, theta = search.likelihood, search.start(values)
    point = likelihood(theta)
    information = likelihood.rough_information(theta, point.extra if point else None)
    return float(np.sqrt(np.abs(np.linalg.inv(information).diagonal()[likelihood.rates].max())))


def _test_of_matrix(fitted: FittedRows) -> HypothesisTest:
    rows, optimum = fitted.rows, fitted.optimum
    checked, known = np.zeros((rows.categories,) * 2), rows.truth >= 0
    np.add.at(checked, (rows.truth[known], rows.label[known]), rows.weights[known])
    free = ErrorModel.free(fitted.model.levels).validated(0 * checked, checked)
    loglik = solve_cumulative(replace(rows, error_model=free), optimum.nodes, errors=False).loglik
    null = "the matrix is right"
    return HypothesisTest.likelihood_ratio("Matrix", null, loglik, optimum.loglik, len(free.names))
