"""`mm.discriminant`, and `mm.bayes_error` for its rule or a linear rule from anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.parse import Formula, read_formula
from mismeasure.data.names import spelt
from mismeasure.methods.classification.arguments import finite_array
from mismeasure.methods.classification.discriminant.canonical import CanonicalAnalysis
from mismeasure.methods.classification.discriminant.findings import training_findings
from mismeasure.methods.classification.discriminant.frame import read_frame
from mismeasure.methods.classification.discriminant.result import Discriminant
from mismeasure.methods.classification.discriminant.rule import fit_rule
from mismeasure.methods.classification.discriminant.selection import Stepwise, stepwise_of
from mismeasure.methods.classification.discriminant.training import RuleTraining
from mismeasure.methods.classification.error.bayes import AFTER_SELECTION, LinearRule, estimate
from mismeasure.methods.classification.error.result import BayesError
from mismeasure.results.result import recorded, require_rows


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
    frame = read_frame(parsed, dataset, levels)
    grouped, labels, candidates = frame.grouped, frame.groups.labels, frame.predictors
    procedure, trained = fit_rule(grouped, labels, candidates, rule, priors, costs, stepwise)
    training = RuleTraining(frame, procedure, trained, str(priors) == "proportional")
    return Discriminant(
        group=parsed.response_columns[0],
        levels=labels,
        level_values=frame.level_values,
        row_count=frame.row_count,
        candidates=candidates.names,
        univariate_ratios=grouped.scatter.ratios,
        predictors=candidates.take(trained.rule.columns),
        classifier=trained.rule,
        analysis=CanonicalAnalysis(grouped.counts, trained.grouped.means, trained.grouped.pooled),
        stepwise=stepwise,
        path=trained.steps,
        training=training,
        findings=tuple(training_findings(training)),
    )


@recorded
def bayes_error(
    rule: Any,
    data: Data = None,
    group: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    levels: Sequence[object] | None = None,
    **options: Any,
) -> BayesError:
    """The expected error of a linear rule for two normal groups, given the data, and its RMS.

    `rule` is a fit of `mm.discriminant`, a fitted linear scikit-learn classifier, or a pair
    (a, b) that calls the second of `levels` where a·x + b > 0. It may have been fitted to `data`,
    but its variables must not have been chosen there. Options:

    covariance: "common", "separate", "spherical", or the known matrix.
    prior: "empirical" or "flat"; or give `nu` and `prior_means`, `prior_df` and `prior_scale`.
    class_probability: that of the first group, or the counts of a beta prior for it.
    """
    if isinstance(rule, Discriminant) and data is None:
        return require_rows(rule.training).bayes(**options)
    group = group or (rule.group if isinstance(rule, Discriminant) else None)
    if data is None or group is None:
        raise InputError("Give the data, and the name of its column of groups as group=.")
    linear = _linear_rule(rule)
    names = linear.columns or ([columns] if isinstance(columns, str) else columns)
    dataset = Dataset.open(data, [group, *(names or ())], everything=names is None)
    if names is None:
        place = dataset.header.position(group)
        names = [name for index, name in enumerate(dataset.header.names) if index != place]
    if len(names) != len(linear.slopes):
        raise InputError(
            f"The rule has {counted(len(linear.slopes), 'coefficient')} for "
            f"{counted(len(names), 'column')}; name its columns, in order, with columns=."
        )
    formula = Formula((spelt(group),), tuple((spelt(name),) for name in names))
    frame = read_frame(formula, dataset, linear.levels or levels)
    labels = frame.groups.labels
    if len(labels) != 2:
        raise InputError(f"The Bayesian estimate is for two groups, not {listing(labels)}.")
    if frame.predictors.design:
        text = listing(map(quoted, frame.predictors.design.formula.covariate_columns))
        raise InputError(f"A linear rule needs numbers, but {text} holds categories.")
    result = estimate(linear, frame.grouped, labels, options)
    findings = [*dataset.findings, *result.findings]
    if frame.row_count.left_out:
        findings.append(Finding("rows_left_out", f"Rows used: {frame.row_count}."))
    return replace(result, findings=tuple(findings))


def _linear_rule(rule: Any) -> LinearRule:
    was_selected = getattr(rule, "stepwise", None) or getattr(rule, "select", None)
    steps = getattr(rule, "named_steps", {}).values()
    if was_selected or any(hasattr(step, "get_support") for step in steps):
        raise InputError(AFTER_SELECTION)
    if isinstance(rule, Discriminant):
        if rule.predictors.design:
            raise InputError("For a formula with categories or functions, leave data out.")
        priors, counts = rule.classifier.priors, rule.analysis.counts
        first = None if np.allclose(priors, counts / counts.sum()) else float(priors[0])
        return LinearRule(*rule.classifier.boundary(), rule.selected, rule.levels, first)
    if all(hasattr(rule, name) for name in ("coef_", "intercept_", "classes_")):
        if len(rule.classes_) != 2:
            raise InputError(f"The Bayesian estimate is for two groups, not {len(rule.classes_)}.")
        names = list(rule.feature_names_in_) if hasattr(rule, "feature_names_in_") else None
        slopes, constant = np.ravel(rule.coef_), float(np.ravel(rule.intercept_)[0])
        return LinearRule(slopes.astype(np.float64), constant, names, rule.classes_.tolist())
    if not (isinstance(rule, tuple | list) and len(rule) == 2):
        raise InputError(
            "rule must be a fit of mm.discriminant, a fitted linear scikit-learn classifier with "
            f"coef_, or a pair (coefficients, constant), not {type(rule).__name__}. For a "
            "pipeline, pass its last step and the transformed data."
        )
    given, names = rule[0], None
    if isinstance(given, Mapping | pd.Series):
        names, given = list(dict(given)), list(dict(given).values())
    slopes = finite_array("The coefficients", given, (np.size(given),), "one for each column")
    constant = float(finite_array("The constant", rule[1], (), "b in a·x + b"))
    return LinearRule(slopes, constant, names)
