"""What a discriminant analysis has to say about its columns and its groups."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mismeasure.data.errors import listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.methods.classification.discriminant.training import RuleTraining
from mismeasure.methods.classification.scatter import SINGULAR

FEWEST_SERIAL_ROWS = 20


def training_findings(training: RuleTraining) -> Iterator[Finding]:
    yield from training.frame.dataset.findings
    yield from _column_findings(training)
    yield from _serial_findings(training)
    yield from _size_findings(training)


def _named(names: Sequence[str], places: Iterable[int]) -> str:
    return listing((quoted(names[index]) for index in places), most=8)


def _column_findings(training: RuleTraining) -> Iterator[Finding]:
    names, dependent = training.frame.predictors.names, training.trained.dependent
    ratios = training.frame.grouped.scatter.ratios
    constant, separating = np.flatnonzero(np.isnan(ratios)), np.flatnonzero(np.isinf(ratios))
    if len(constant):
        yield Finding("constant", f"Left out for being constant: {_named(names, constant)}.")
    if len(separating):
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
    redundant = [index for index in dependent.tolist() if index not in hidden]
    if redundant:
        yield Finding(
            "dependent",
            f"Left out for following from variables in the rule: {_named(names, redundant)}.",
        )


def _serial_findings(training: RuleTraining) -> Iterator[Finding]:
    """In data that is sorted by group, a row number predicts the group and flatters the rule."""
    values, columns = training.trained.grouped.values, training.trained.rule.columns
    # The first rows rule out nearly every variable, which spares a pass over it.
    rising = np.flatnonzero((np.diff(values[:, :FEWEST_SERIAL_ROWS]) >= 1).all(axis=1))
    steps = np.diff(values[rising])
    serial = columns[rising[((steps >= 1) & (steps % 1 == 0)).all(axis=1)]]
    if len(serial) and values.shape[1] >= FEWEST_SERIAL_ROWS:
        yield Finding(
            "row_number",
            f"The rule uses {_named(training.frame.predictors.names, serial)}, which rises with "
            "every row like a row number. If it is one, the error rate is too low: take it out, "
            "as in 'group ~ . - id' (or name it with --id).",
        )


def _separates_in_combination(training: RuleTraining) -> list[int]:
    """The dependent columns whose exact relation to the rule's variables shifts between groups."""
    trained = training.trained
    if not len(trained.dependent):
        return []
    others, inside = training.frame.grouped.columns(trained.dependent), trained.grouped
    slopes = np.linalg.solve(inside.within, inside.centred @ others.centred.T)
    within = ((others.centred - slopes.T @ inside.centred) ** 2).sum(axis=1)
    between = ((others.between - inside.between @ slopes) ** 2).sum(axis=0)
    tolerance = training.procedure.stepwise.tolerance if training.procedure.stepwise else SINGULAR
    floor = tolerance * others.scatter.diagonal
    return list(trained.dependent[(within <= floor) & (between > 10 * floor)].tolist())


def _size_findings(training: RuleTraining) -> Iterator[Finding]:
    grouped, rule = training.frame.grouped, training.trained.rule
    width, levels = len(rule.columns), training.frame.groups.labels
    needed = 2 if rule.is_linear else width + 2
    is_tiny = grouped.counts < needed
    if is_tiny.any():
        fate = "count as errors" if rule.is_linear else "are classified with fewer variables"
        yield Finding(
            "tiny_group",
            f"Fewer than {needed} rows are in {_named(levels, np.flatnonzero(is_tiny))}, too few "
            f"to leave one out: when left out they {fate}. Check the spelling, or merge groups.",
            training.frame.dataset.take(training.frame.used).rows(is_tiny[grouped.codes]),
        )
    if not width:
        yield Finding(
            "empty_selection",
            "No variable qualified, so the rule gives every row the same group, by priors and "
            "costs alone.",
        )
    elif 2 * width > grouped.df:
        yield Finding(
            "overfitted",
            f"The rule fits {width:,} variables to {len(grouped):,} rows, and so fits their noise. "
            "Fewer will probably do better: set max_variables in mm.Stepwise (--max-variables).",
        )
