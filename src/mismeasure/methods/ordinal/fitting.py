"""From a request to its arrays, and from those to estimates."""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import Groups
from mismeasure.data.errors import InputError, check_limit, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import aliased_columns
from mismeasure.data.formula.parse import RandomTerm
from mismeasure.inference.links import link_code
from mismeasure.methods.ordinal.knowledge import read_knowledge
from mismeasure.methods.ordinal.options import Request
from mismeasure.models.families.cumulative import Columns, Grouping, Sample
from mismeasure.models.mixed.model import Model, Part, RandomPart, stacked
from mismeasure.models.mixed.search import Estimate, estimate

MAX_PARAMETERS = 1_000
MAX_EFFECTS = 20
MAX_GRID = 4_000
MAX_GRID_CELLS = 30_000_000


@dataclass(frozen=True)
class Solution:
    """A fitted model with its rows."""

    request: Request
    model: Model
    sample: Sample
    estimate: Estimate
    findings: tuple[Finding, ...]  # those made in reading the rows

    def refitted(self, columns: Columns, start: Floats | None, errors: bool) -> Estimate:
        """With other fixed designs, and the same approximation."""
        return estimate(replace(self.sample, columns=columns), self.estimate.nodes, start, errors)


def solve(request: Request) -> Solution:
    used, link = request.used, link_code(request.link)
    recorded, levels, findings = request.outcome()
    recording, truth = read_knowledge(request, recorded, levels)
    trend_scores = request.scores_of_cuts(len(levels) - 1)
    (nominal, n), (trend, t), (scale, v) = (
        Part.identified(*Part.learn(formula, used))
        for formula in (request.nominal, request.trend, request.scale)
    )
    location, x = Part.identified(*Part.learn(request.formula, used), beside=n)
    fixed = len(trend_scores) * (1 + n.shape[1]) + x.shape[1] + t.shape[1] + v.shape[1]
    check_limit("parameters", fixed, MAX_PARAMETERS)
    weights = np.array(used.weights(request.weights))
    terms = [_random_term(term, request, weights) for term in request.formula.random]
    z = stacked([matrix for _, matrix, _ in terms], len(used))
    check_limit("random effects for each row", len(z), MAX_EFFECTS)
    sample = Sample(
        link,
        Columns(x, n, t, v, location.design.offset(used), z, trend_scores),
        tuple(Grouping(groups.codes, len(groups.labels), m.shape[1]) for _, m, groups in terms),
        weights,
        recorded,
        truth,
        recording,
        _clusters(request, request.cluster).codes if request.cluster else None,
    ).collapsed()
    _check_terms_differ(request, sample)
    fitted = estimate(sample, _nodes(request, sample))
    random = tuple(
        RandomPart(
            part,
            term.groups,
            groups.labels,
            *fitted.modes[at],
            moments=(matrix.T * weights) @ matrix / weights.sum(),
            within=_enclosing(request, sample, at),
        )
        for at, (term, (part, matrix, groups)) in enumerate(
            zip(request.formula.random, terms, strict=True)
        )
    )
    parts = location, nominal, trend, scale
    model = Model(request.link, request.response, levels, *parts, trend_scores, random, recording)
    return Solution(request, model, sample, fitted, (*used.findings, *findings))


def _clusters(request: Request, *names: str) -> Groups:
    groups = request.used.groups(*names)
    if len(groups.labels) < 2:
        raise InputError(f"{quoted(':'.join(names))} has only one value, so it makes no clusters.")
    return groups


def _random_term(
    term: RandomTerm, request: Request, weights: Floats
) -> tuple[Part, Floats, Groups]:
    groups = _clusters(request, *term.groups)
    if len(groups.labels) == len(weights) and weights.max() <= 1:
        raise InputError(
            f"Every cluster of {term} has one row, so its effect cannot be told from the row's own "
            "variation; take it out of the formula."
        )
    part, matrix = Part.learn(term.effects, request.used)
    if aliased_columns(matrix).any():
        raise InputError(f"The effects in {term} are collinear or constant; take one out.")
    return part, matrix, groups


def _enclosing(request: Request, sample: Sample, at: int) -> tuple[str, ...]:
    own, pairs = sample.groupings[at], zip(request.formula.random, sample.groupings, strict=True)
    names = (":".join(term.groups) for term, other in pairs if own.determines(other.codes))
    return tuple(dict.fromkeys(names))


def _check_terms_differ(request: Request, sample: Sample) -> None:
    terms = list(zip(request.formula.random, sample.groupings, strict=True))
    for at, (first, own) in enumerate(terms):
        for second, other in terms[:at]:
            shared = set(first.effects.terms) & set(second.effects.terms)
            is_repeated = shared or (first.effects.intercept and second.effects.intercept)
            if is_repeated and own.count == other.count and own.determines(other.codes):
                raise InputError(
                    f"{second} and {first} give the same clusters the same effect; keep one."
                )


def _nodes(request: Request, sample: Sample) -> int | None:
    effects, nodes = len(sample.columns.random), request.nodes
    if nodes is None or nodes == 1 or not effects:
        return nodes if effects == 1 else 1
    if len({term.groups for term in request.formula.random}) > 1:
        raise InputError(
            "Quadrature needs all random effects to share one grouping; for nested or crossed "
            "ones leave quadrature at 'auto', which is Laplace."
        )
    points, advice = nodes**effects, "; use fewer nodes"
    check_limit("points in the quadrature grid", points, MAX_GRID, advice)
    cells = points * effects * sample.groupings[0].count
    check_limit("quadrature points times random effects", cells, MAX_GRID_CELLS, advice)
    return nodes
