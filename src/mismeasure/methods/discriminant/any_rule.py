"""`mm.bayes_error`: the Bayesian estimate for a linear rule from anywhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.expressions import spelt
from mismeasure.data.formula.parse import Formula
from mismeasure.methods.discriminant.arguments import finite_array
from mismeasure.methods.discriminant.bayes import (
    AFTER_SELECTION,
    BayesError,
    BayesOptions,
    bayes_of_training,
    estimate,
)
from mismeasure.methods.discriminant.predictors import prepare
from mismeasure.methods.discriminant.result import Discriminant
from mismeasure.results.result import recorded, require_rows


@dataclass(frozen=True)
class _Linear:
    slopes: Floats
    constant: float
    columns: Sequence[str] | None = None
    levels: Sequence[object] | None = None
    class_probability: float | None = None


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
        return bayes_of_training(require_rows(rule.training), **options)
    group = group or (rule.group if isinstance(rule, Discriminant) else None)
    if data is None or group is None:
        raise InputError("Give the data, and the name of its column of groups as group=.")
    linear = _linear(rule)
    names = linear.columns or ([columns] if isinstance(columns, str) else columns)
    dataset = Dataset.open(data, [group, *(names or ())], everything=names is None)
    if names is None:
        place = dataset.header.position(group)
        names = [name for at, name in enumerate(dataset.header.names) if at != place]
    if len(names) != len(linear.slopes):
        raise InputError(
            f"The rule has {counted(len(linear.slopes), 'coefficient')} for "
            f"{counted(len(names), 'column')}; name its columns, in order, with columns=."
        )
    formula = Formula((spelt(group),), tuple((spelt(name),) for name in names))
    prepared = prepare(formula, dataset, linear.levels or levels)
    labels = prepared.groups.labels
    if len(labels) != 2:
        raise InputError(f"The Bayesian estimate is for two groups, not {listing(labels)}.")
    if design := prepared.predictors.design:
        text = listing(map(quoted, design.formula.covariate_columns))
        raise InputError(f"A linear rule needs numbers, but {text} holds categories.")
    boundary = linear.slopes, linear.constant
    result = estimate(
        prepared.sample, boundary, labels, BayesOptions.of(options), linear.class_probability
    )
    findings = [*dataset.findings, *result.findings]
    if prepared.row_count.left_out:
        findings.append(Finding("rows_left_out", f"Rows used: {prepared.row_count}."))
    return replace(result, findings=tuple(findings))


def _linear(rule: Any) -> _Linear:
    was_selected = getattr(rule, "stepwise", None) or getattr(rule, "select", None)
    if was_selected or (hasattr(rule, "named_steps") and _selects(rule)):
        raise InputError(AFTER_SELECTION)
    if isinstance(rule, Discriminant):
        if rule.predictors.design:
            raise InputError("For a formula with categories or functions, leave data out.")
        priors, counts = rule.classifier.priors, rule.analysis.counts
        first = None if np.allclose(priors, counts / counts.sum()) else float(priors[0])
        return _Linear(*rule.classifier.boundary(), rule.selected, rule.levels, first)
    if all(hasattr(rule, name) for name in ("coef_", "intercept_", "classes_")):
        if len(rule.classes_) != 2:
            raise InputError(f"The Bayesian estimate is for two groups, not {len(rule.classes_)}.")
        names = list(rule.feature_names_in_) if hasattr(rule, "feature_names_in_") else None
        slopes, constant = np.ravel(rule.coef_), float(np.ravel(rule.intercept_)[0])
        return _Linear(slopes.astype(np.float64), constant, names, rule.classes_.tolist())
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
    return _Linear(slopes, float(finite_array("The constant", rule[1], (), "b in a·x + b")), names)


def _selects(pipeline: Any) -> bool:
    return any(hasattr(step, "get_support") for step in pipeline.named_steps.values())
