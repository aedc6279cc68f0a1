"""`mm.discriminant`, and what it has to say about the data."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data
from mismeasure.data.errors import listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.parse import read_formula
from mismeasure.methods.discriminant.analysis import Analysis
from mismeasure.methods.discriminant.estimates import Training
from mismeasure.methods.discriminant.predictors import prepare
from mismeasure.methods.discriminant.result import Discriminant
from mismeasure.methods.discriminant.rule import fit_rule
from mismeasure.methods.discriminant.scatter import SINGULAR, Sample
from mismeasure.methods.discriminant.selection import Stepwise, stepwise_of
from mismeasure.results.result import recorded

FEWEST_SERIAL_ROWS = 20


@recorded
def discriminant(
    formula: str,
    data: Data,
    rule: str = "linear",
    priors: Any = "proportional",
    costs: Any = None,
    select: Stepwise | str | None = None,
    levels: Sequence[object] | None = None,
) -> Discriminant:
    """Fit a linear or quadratic rule that tells the groups left of ~ apart.

    `priors` is "proportional", "equal", or a number for each group. `costs[true][predicted]` is
    the price of each call. Both may be labelled by group, or follow the order of `levels`.
    `select` is a `Stepwise`, "sas", "spss", "forward", "backward" or "both".
    """
    stepwise = stepwise_of(select)
    parsed, dataset = read_formula(formula, data)
    prepared = prepare(parsed, dataset, levels)
    sample, labels, candidates = prepared.sample, prepared.groups.labels, prepared.predictors
    names, forced = candidates.names, candidates.forced(stepwise)
    procedure, trained = fit_rule(sample, labels, names, rule, priors, costs, stepwise, forced)
    training = Training(prepared, procedure, trained, is_proportional=str(priors) == "proportional")
    values, ratios = prepared.groups.values, _univariate_ratios(sample)
    return Discriminant(
        group=parsed.response_columns[0],
        levels=labels,
        level_values=values if all(type(v) in (str, int, float, bool) for v in values) else labels,
        row_count=prepared.row_count,
        candidates=names,
        univariate_ratios=ratios,
        predictors=candidates.take(trained.rule.columns),
        classifier=trained.rule,
        analysis=Analysis(sample.counts, trained.sample.means, trained.sample.pooled),
        stepwise=stepwise,
        path=trained.selection.steps if trained.selection else (),
        training=training,
        findings=(
            *dataset.findings,
            *_column_findings(training, ratios),
            *_serial_findings(training),
            *_size_findings(training),
        ),
    )


def _univariate_ratios(sample: Sample) -> Floats:
    """Each candidate's between-group over its within-group sum of squares."""
    scatter = sample.scatter
    squares = (scatter.between**2).sum(axis=0)
    with np.errstate(all="ignore"):
        flat = np.where(scatter.is_rounding(squares), np.nan, np.inf)
        return np.where(scatter.is_rounding(scatter.diagonal), flat, squares / scatter.diagonal)


def _named(names: Sequence[str], places: Iterable[int]) -> str:
    return listing((quoted(names[at]) for at in places), most=8)


def _column_findings(training: Training, ratios: Floats) -> Iterator[Finding]:
    names, dependent = training.prepared.predictors.names, training.trained.dependent
    if len(constant := np.flatnonzero(np.isnan(ratios))):
        yield Finding("constant", f"Left out for being constant: {_named(names, constant)}.")
    if len(separating := np.flatnonzero(np.isinf(ratios))):
        yield Finding(
            "separating",
            f"Constant within every group but different between them: {_named(names, separating)}. "
            "That separates groups perfectly, with no variance for a normal model, so it is left "
            "out. Check whether it restates the group; if not, classify by it directly.",
        )
    hidden = _separates_in_combination(training)
    if hidden:
        yield Finding(
            "separating",
            f"Combined with the variables in the rule, {_named(names, hidden)} is constant within "
            "groups but differs between them. That separates groups perfectly, and it is left "
            "out. Check whether it was computed from the group.",
        )
    if redundant := [at for at in dependent.tolist() if at not in hidden]:
        yield Finding(
            "dependent",
            f"Left out for following from variables in the rule: {_named(names, redundant)}.",
        )


def _serial_findings(training: Training) -> Iterator[Finding]:
    """In data that is sorted by group, a row number predicts the group and flatters the rule."""
    values, columns = training.trained.sample.values, training.trained.rule.columns
    # The first rows rule out nearly every variable, which spares a pass over it.
    rising = np.flatnonzero((np.diff(values[:, :FEWEST_SERIAL_ROWS]) >= 1).all(axis=1))
    steps = np.diff(values[rising])
    serial = columns[rising[((steps >= 1) & (steps % 1 == 0)).all(axis=1)]]
    if len(serial) and values.shape[1] >= FEWEST_SERIAL_ROWS:
        yield Finding(
            "row_number",
            f"The rule uses {_named(training.prepared.predictors.names, serial)}, which rises with "
            "every row like a row number. If it is one, the error rate is too low: take it out, "
            "as in 'group ~ . - id' (or name it with --id).",
        )


def _separates_in_combination(training: Training) -> list[int]:
    """The dependent columns whose exact relation to the rule's variables shifts between groups."""
    trained = training.trained
    if not len(trained.dependent):
        return []
    others, inside = training.prepared.sample.columns(trained.dependent), trained.sample
    slopes = np.linalg.solve(inside.within, inside.centred @ others.centred.T)
    within = ((others.centred - slopes.T @ inside.centred) ** 2).sum(axis=1)
    between = ((others.scatter.between - inside.scatter.between @ slopes) ** 2).sum(axis=0)
    tolerance = training.procedure.stepwise.tolerance if training.procedure.stepwise else SINGULAR
    floor = tolerance * others.scatter.diagonal
    return list(trained.dependent[(within <= floor) & (between > 10 * floor)].tolist())


def _size_findings(training: Training) -> Iterator[Finding]:
    sample, rule = training.prepared.sample, training.trained.rule
    width, levels = len(rule.columns), training.prepared.groups.labels
    needed = 2 if rule.is_linear else width + 2
    if (is_tiny := sample.counts < needed).any():
        fate = "count as errors" if rule.is_linear else "are classified with fewer variables"
        yield Finding(
            "tiny_group",
            f"Fewer than {needed} rows are in {_named(levels, np.flatnonzero(is_tiny))}, too few "
            f"to leave one out: when left out they {fate}. Check the spelling, or merge groups.",
            training.prepared.dataset.take(training.prepared.used).rows(is_tiny[sample.codes]),
        )
    if not width:
        yield Finding(
            "empty_selection",
            "No variable qualified, so the rule gives every row the same group, by priors and "
            "costs alone.",
        )
    elif 2 * width > sample.scatter.df:
        yield Finding(
            "overfitted",
            f"The rule fits {width:,} variables to {len(sample):,} rows, and so fits their noise. "
            "Fewer will probably do better: set max_variables in mm.Stepwise (--max-variables).",
        )
