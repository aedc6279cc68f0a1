"""What a fitted cumulative model has to tell its user."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.identifiability import (
    no_finite_maximum,
    not_identified,
    weak_identification,
)
from mismeasure.methods.ordinal.fitting import Solution
from mismeasure.methods.ordinal.knowledge import MAX_FREE_CATEGORIES, free_recording
from mismeasure.models.error_model import Recording
from mismeasure.models.families.cumulative import Sample
from mismeasure.models.families.cumulative_kernel import SMALLEST
from mismeasure.models.mixed.model import Role
from mismeasure.models.mixed.prediction import probabilities
from mismeasure.models.mixed.search import Problem, estimate

FEW_CLUSTERS, FEW_ROBUST_CLUSTERS = 5, 20
SMALL_CLUSTER = 5  # rows for each random effect, below which Laplace shrinks variances
_MORE_EVIDENCE = "Give checked rows or validation counts, or fix the rates and use sensitivity()."


def diagnose(solution: Solution) -> tuple[Finding, ...]:
    checks = _dropped, _flatness, _crossing, _boundaries, _clusters, _error_rates, _known_errors
    found: dict[str, Finding] = {}
    for finding in chain.from_iterable(check(solution) for check in checks):
        found.setdefault(finding.code, finding)
    return (*solution.findings, *solution.estimate.convergence.findings(), *found.values())


def refuse_outliers(solution: Solution) -> None:
    """The search cannot pass the point at which a row's probability underflows."""
    if solution.estimate.convergence.status != "stalled":
        return
    request, model, values = solution.request, solution.model, solution.estimate.values
    chances = probabilities(model, values, model.columns(request.used, "missing"), None)
    own = (chances @ model.matrix(values))[np.arange(len(chances)), request.outcome()[0]]
    request.used.refuse(
        own < 1e30 * SMALLEST,
        f"A covariate is so extreme that the model gives {quoted(request.response)} no chance of "
        "its value",
        "look for a typing error or a code for missing values",
    )


def aliased(solution: Solution) -> list[str]:
    """A column that is also nominal has only moved."""
    model = solution.model
    return [name for name in model.location.dropped if name not in model.nominal.names]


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


def _named(solution: Solution, chosen: Bools) -> list[str]:
    return list(compress(solution.model.names, chosen))


def _dropped(solution: Solution) -> Iterator[Finding]:
    model = solution.model
    yield from aliasing([*aliased(solution), *model.nominal.dropped, *model.scale.dropped])
    if solution.request.weights and (solution.sample.weights % 1).any():
        yield Finding(
            "fractional_weights",
            "Weights count repeated rows, but these are not whole numbers. If they are survey "
            "weights, the standard errors hold only with cluster=.",
        )


def _flatness(solution: Solution) -> Iterator[Finding]:
    fitted, model = solution.estimate, solution.model
    names = _named(solution, fitted.undetermined)
    if fitted.is_structural:
        advice = _MORE_EVIDENCE if model.recording.is_unvalidated else "Simplify the model."
        yield not_identified(names, len(fitted.values) - fitted.flat, len(fitted.values), advice)
    elif (
        fitted.undetermined & (model.roles != Role.THRESHOLD)
    ).any() and not model.recording.is_exact:
        advice = "Errors alone can explain the exceptions to these effects; check the error rates."
        yield no_finite_maximum(names, advice)
    elif names and not model.recording.is_exact:
        yield _contradiction(f"the likelihood is highest at infinite {listing(map(quoted, names))}")
    elif names:
        yield separation(names)
    elif np.isnan(fitted.covariance.diagonal()[~fitted.on_bound]).any():
        can_refine = fitted.nodes == 1 and len({term.name for term in model.random}) == 1
        yield Finding(
            "no_standard_errors",
            "The likelihood has no clear peak, so there are no standard errors; "
            f"{'give quadrature=9, or ' * can_refine}simplify the model.",
        )


def _contradiction(symptom: str) -> Finding:
    return Finding(
        "errors_contradict_data",
        f"The error rates contradict the data: {symptom}. Check that the matrix has true "
        "categories as rows and does not overstate errors; with few rows, merge rare categories.",
    )


def _crossing(solution: Solution) -> Iterator[Finding]:
    model, sample = solution.model, solution.sample
    meets = sample.columns.meeting(solution.estimate.values)
    if not meets.any():
        return
    squeezed = listing(quoted(model.levels[at + 1]) for at in np.flatnonzero(meets.any(axis=0)))
    if len(meets) == 1:
        yield _contradiction(f"no row is left for a true {squeezed}")
        return
    rows = counted(sample.weights[meets.any(axis=1)].sum(), "row")
    yield Finding(
        "crossing_thresholds",
        f"The thresholds around {squeezed} would cross in {rows}. They are held together there, "
        "so that its probability is 0 and not negative, and standard errors are too small. Merge "
        "categories, or use a scale effect in place of the nominal or trend effect.",
    )


def _boundaries(solution: Solution) -> Iterator[Finding]:
    fitted, roles = solution.estimate, solution.model.roles
    if names := _named(solution, fitted.on_bound & (roles == Role.DEVIATION)):
        yield Finding(
            "zero_variance",
            f"The estimate of {listing(names)} is 0: the clusters differ no more than chance would "
            "make them. The fit is valid, and equals one without that effect.",
        )
    if names := _named(
        solution, fitted.on_bound & (roles == Role.CORRELATION) & (fitted.values != 0)
    ):
        yield Finding(
            "singular_correlation",
            f"The estimate of {listing(names)} is at the edge of what is possible: one effect "
            "follows from the others. The fit is valid, but try fewer effects, or || for |.",
        )


def _clusters(solution: Solution) -> Iterator[Finding]:
    sample, fitted = solution.sample, solution.estimate
    counts = {term.name: len(term.labels) for term in solution.model.random}
    few = [f"{name} has {count}" for name, count in counts.items() if count < FEW_CLUSTERS]
    if sample.clusters is not None and (count := sample.clusters.max() + 1) < FEW_ROBUST_CLUSTERS:
        few.append(f"{solution.request.cluster} has {count}")
    if few:
        yield Finding(
            "few_clusters",
            f"There are few clusters ({listing(few)}), so their variation is poorly known and "
            "intervals may be too short. Consider a fixed effect for each.",
        )
    effects = sum(grouping.count * grouping.width for grouping in sample.groupings)
    if fitted.nodes == 1 and sample.weights.sum() < SMALL_CLUSTER * effects:
        advice = "Give quadrature=9." if len(counts) == 1 else "Read them as lower bounds."
        yield Finding(
            "small_clusters",
            f"With so few rows in a cluster, the Laplace approximation shrinks variances. {advice}",
        )
    if not fitted.is_adaptive:
        yield Finding(
            "plain_quadrature",
            "Some clusters fit a range of effects about equally well, so the nodes were not "
            "adapted to them. The fit is valid, but the clusters' own effects are rough.",
        )
    if not fitted.is_stable:
        yield Finding(
            "unstable_quadrature",
            f"The log-likelihood still changes at {fitted.nodes} nodes, as it does when most "
            "clusters hold one category only. Estimates are rough; try the probit or logit link.",
        )


def _error_rates(solution: Solution) -> Iterator[Finding]:
    sample, fitted, recording = solution.sample, solution.estimate, solution.model.recording
    if recording.is_unvalidated and not fitted.is_structural:
        yield Finding(
            "rates_from_shape",
            f"With nothing to validate them, error rates rest on the shape of the "
            f"{solution.model.link} curve, and another link gives other rates. {_MORE_EVIDENCE}",
        )
        yield from weak_identification(_rate_error(sample, fitted.values), _MORE_EVIDENCE)


def _known_errors(solution: Solution) -> Iterator[Finding]:
    """Each check has a chance below 1 in 1,000 of objecting to the true matrix."""
    sample, fitted, recording = solution.sample, solution.estimate, solution.model.recording
    if recording.names or recording.is_exact:
        return
    if (recording.known.diagonal() < recording.known.max(axis=1)).any():
        yield Finding(
            "unusual_errors",
            "By the given rates, some true category is more often recorded as another than as "
            "itself. Check them, and that the categories run from lowest to highest.",
        )
    if (sample.truth < 0).all():
        plain = replace(sample, recording=Recording.fixed(np.eye(sample.categories)))
        gain = estimate(plain, fitted.nodes, fitted.values, errors=False).loglik - fitted.loglik
        if gain > np.log(1_000):
            yield _contradiction(
                f"a model with no errors fits better, by {gain:.1f} in log-likelihood"
            )
    elif (
        sample.categories <= MAX_FREE_CATEGORIES
        and (test := _test_of_matrix(solution)).pvalue < 0.001
    ):
        yield _contradiction(f"the checked rows show others ({test.statistic:.1f} on {test.df} df)")


def _rate_error(sample: Sample, values: Floats) -> float:
    """The largest standard error of a rate, as if none rested on a bound."""
    problem = Problem(sample)
    likelihood, theta = problem.likelihood, problem.start(values)
    point = likelihood(theta)
    information = likelihood.rough_information(theta, point.extra if point else None)
    return float(np.sqrt(np.abs(np.linalg.inv(information).diagonal()[likelihood.rates].max())))


def _test_of_matrix(solution: Solution) -> HypothesisTest:
    sample, fitted = solution.sample, solution.estimate
    checked, known = np.zeros((sample.categories,) * 2), sample.truth >= 0
    np.add.at(checked, (sample.truth[known], sample.recorded[known]), sample.weights[known])
    free = free_recording(solution.model.levels).validated(0 * checked, checked)
    loglik = estimate(replace(sample, recording=free), fitted.nodes, errors=False).loglik
    null = "the matrix is right"
    return HypothesisTest.likelihood_ratio("Matrix", null, loglik, fitted.loglik, len(free.names))
