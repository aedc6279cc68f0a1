"""From a frame to the arrays of a cumulative model, and from those to its maximum."""

from dataclasses import dataclass, replace

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.errors import InputError, check_limit
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import Design, aliased_columns
from mismeasure.data.formula.parse import Formula
from mismeasure.data.frame import ModelFrame
from mismeasure.inference.estimates import Estimates, Parameter, unnamed
from mismeasure.inference.variance import Solution, variance
from mismeasure.methods.ordinal.intervals import degrees_of_freedom
from mismeasure.methods.ordinal.knowledge import read_knowledge
from mismeasure.methods.ordinal.options import OrdinalOptions
from mismeasure.models.families.cumulative import (
    FIXED_DESIGNS,
    CumulativeDesigns,
    CumulativeRows,
    random_designs,
)
from mismeasure.models.mixed.model import CumulativeModel, RandomEffects
from mismeasure.models.mixed.profiles import Profiler
from mismeasure.models.mixed.search import CumulativeOptimum, solve_cumulative

MAX_PARAMETERS = 1_000
MAX_EFFECTS = 20
MAX_GRID = 4_000
MAX_GRID_CELLS = 30_000_000
PARAMETER_LIMIT = "parameters", MAX_PARAMETERS


@dataclass(frozen=True)
class FittedRows:
    """A fitted cumulative model with its rows, of which equal ones are merged."""

    frame: ModelFrame
    options: OrdinalOptions
    model: CumulativeModel
    rows: CumulativeRows
    places: Ints  # of the frame's rows among the merged ones
    optimum: CumulativeOptimum

    def solution(self) -> Solution:
        """With the aliased columns in their places among the effects."""
        model, own = self.model, self.model.parameters
        df = degrees_of_freedom(model, self.rows)
        profile = Profiler(self.rows, self.optimum, model.roles)
        solution = self.optimum.solution(own, self.places, model_df=df, profile=profile)
        cuts, design = len(model.levels) - 1, model.designs["location"]
        end = cuts + len(design.kept_names)
        effects = [*own[cuts:end], *map(Parameter, self.aliased)]
        effects.sort(key=lambda parameter: design.names.index(parameter.name))
        return solution.including([*own[:cuts], *effects, *own[end:]])

    @property
    def aliased(self) -> list[str]:
        """A column that is also nominal has only moved."""
        nominal = self.model.columns("nominal")
        aliased = self.model.designs["location"].aliased_names
        return [name for name in aliased if name not in nominal]

    def refitted(
        self, designs: CumulativeDesigns, start: Floats | None, errors: bool
    ) -> CumulativeOptimum:
        """With other fixed designs, and the same approximation."""
        rows = replace(self.rows, designs=designs)
        return solve_cumulative(rows, self.optimum.nodes, start, errors)

    def estimates_at(self, optimum: CumulativeOptimum) -> Estimates:
        """Of another model of the same rows."""
        solution = optimum.solution(unnamed(len(optimum.values)), self.places)
        return variance(solution, self.frame.sampling)


def fit_cumulative(frame: ModelFrame, options: OrdinalOptions) -> tuple[FittedRows, list[Finding]]:
    """The fit, and the findings that were made in reading the outcome."""
    label, levels, findings = options.outcome(frame)
    error_model, truth = read_knowledge(frame, options.error, label, levels)
    trend_scores = options.scores_of_cuts(len(levels) - 1)
    frame, formula = _with_designs(frame, options), frame.formula
    whole = CumulativeRows.of(frame, options.link, trend_scores, label, truth, error_model)
    check_limit("parameters", whole.designs.spans[-1].stop, MAX_PARAMETERS)
    check_limit("random effects for each row", len(whole.designs.random), MAX_EFFECTS)
    _check_clusters_have_rows(formula, whole)
    rows, places = whole.merged()
    _check_terms_differ(formula, rows)
    optimum = solve_cumulative(rows, _nodes(options.nodes, formula, rows))
    random = []
    for at, (term, name) in enumerate(zip(formula.random, random_designs(formula), strict=True)):
        z, shares = frame.matrices[name], frame.weights / frame.weights.sum()
        random.append(
            RandomEffects(
                frame.designs[name].names,
                term.groups,
                frame.used.groups(*term.groups, are_names=True).labels,
                rows.n_clusters(rows.groupings[at]),
                *optimum.modes[at],
                moments=(z.T * shares) @ z,
                within=_enclosing(formula, rows, at),
            )
        )
    model = CumulativeModel(
        options.link, levels, frame.designs, trend_scores, tuple(random), error_model
    )
    return FittedRows(frame, options, model, rows, places, optimum), findings


def _with_designs(frame: ModelFrame, options: OrdinalOptions) -> ModelFrame:
    formula, learnt = frame.formula, {}
    for name, side in options.sides.items():
        learnt[name] = Design.identified(*Design.learn(side, frame.used, PARAMETER_LIMIT))
    design, matrix = Design.learn(formula, frame.used, PARAMETER_LIMIT)
    learnt["location"] = design.identified(matrix, beside=learnt["nominal"][1])
    for name in FIXED_DESIGNS:
        frame = frame.with_design(name, *learnt[name])
    for name, term in zip(random_designs(formula), formula.random, strict=True):
        design, matrix = Design.learn(
            term.effects, frame.used, ("random effects for each row", MAX_EFFECTS)
        )
        if aliased_columns(matrix).any():
            raise InputError(f"The effects in {term} are collinear or constant; take one out.")
        frame = frame.with_design(name, design, matrix)
    return frame


def _check_clusters_have_rows(formula: Formula, rows: CumulativeRows) -> None:
    for term, grouping in zip(formula.random, rows.groupings, strict=True):
        if rows.n_clusters(grouping) == rows.weights.sum():
            raise InputError(
                f"Every cluster of {term} has one row, so its effect cannot be told from the row's "
                "own variation; take it out of the formula."
            )


def _enclosing(formula: Formula, rows: CumulativeRows, at: int) -> tuple[str, ...]:
    own, pairs = rows.groupings[at], zip(formula.random, rows.groupings, strict=True)
    names = (":".join(term.groups) for term, other in pairs if own.determines(other.codes))
    return tuple(dict.fromkeys(names))


def _check_terms_differ(formula: Formula, rows: CumulativeRows) -> None:
    terms = list(zip(formula.random, rows.groupings, strict=True))
    for at, (first, own) in enumerate(terms):
        for second, other in terms[:at]:
            shared = set(first.effects.terms) & set(second.effects.terms)
            is_repeated = shared or (first.effects.intercept and second.effects.intercept)
            if is_repeated and own.count == other.count and own.determines(other.codes):
                raise InputError(
                    f"{second} and {first} give the same clusters the same effect; keep one."
                )


def _nodes(nodes: int | None, formula: Formula, rows: CumulativeRows) -> int | None:
    effects = len(rows.designs.random)
    if nodes is None or nodes == 1 or not effects:
        return nodes if effects == 1 else 1
    if len({term.groups for term in formula.random}) > 1:
        raise InputError(
            "Quadrature needs all random effects to share one grouping; for nested or crossed "
            "ones leave quadrature at 'auto', which is Laplace."
        )
    points, advice = nodes**effects, "; use fewer nodes"
    check_limit("points in the quadrature grid", points, MAX_GRID, advice)
    cells = points * effects * rows.groupings[0].count
    check_limit("quadrature points times random effects", cells, MAX_GRID_CELLS, advice)
    return nodes
