"""The public function that reviews records from any predictions."""

from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.methods.editing.core.assessment import Assessment
from mismeasure.methods.editing.review.domains import aligned
from mismeasure.methods.editing.review.result import Review
from mismeasure.methods.editing.review.targets import ReviewOptions
from mismeasure.results.result import recorded


@recorded
def review(
    observed: Any,
    predicted: Any,
    threshold: Any = 0.01,
    weights: Any = None,
    totals: Any = None,
    by: Any = None,
    rule: str | None = None,
    *,
    variance: Any = None,
    budget: int | None = None,
) -> Review:
    """Choose the records to check from any predictions of their true values, such as last year's.

    `observed`, `predicted` and `variance` are frames, series or arrays, with a column for each
    response. The rule is "cautious" if the `variance` of the true values is given, and otherwise
    "expected". The other arguments are those of a fit's `review`.
    """
    dataset = Dataset.open(_as_table(observed))
    # Columns that serve as weights or domains are no responses.
    taken = [option for option in (weights, by) if isinstance(option, str)]
    responses = [name for name in dataset.header.names if name not in taken]
    dataset.refuse_totals(responses)
    reported = np.array(dataset.matrix(responses).T, order="C")
    expected = np.array(_columns(predicted, "predicted", dataset, responses).T, order="C")
    variances = np.zeros(reported.shape)
    is_reported, is_predicted = ~np.isnan(reported), ~np.isnan(expected)
    if variance is not None:
        variances[:] = _columns(variance, "variance", dataset, responses).T
        is_invalid = ~(variances >= 0) & is_reported & is_predicted
        dataset.refuse(np.asarray(is_invalid.any(axis=0)), "The variance is negative or missing")
    elif rule == "cautious":
        raise InputError("The cautious rule needs the variance of the true values; pass variance=.")
    findings = list(dataset.findings)
    unscored = np.asarray((is_reported & ~is_predicted).any(axis=0))
    if unscored.any():
        message = "Values without a prediction are not scored, and totals leave them out."
        findings.append(Finding("unscored_rows", message, dataset.rows(unscored)))
    assessed = Assessment(
        dataset=dataset,
        responses=responses,
        reported=reported,
        expected=expected,
        variance=variances,
        has_variances=variance is not None,
    )
    rule = rule or ("expected" if variance is None else "cautious")
    return Review.of(
        assessed, ReviewOptions(threshold, weights, totals, by, rule, budget, (), None), findings
    )


def _as_table(values: Any) -> Any:
    if isinstance(values, pd.Series):
        return values.to_frame(values.name or "y")
    if hasattr(values, "columns") or isinstance(values, dict):
        return values
    if np.ndim(values) not in (1, 2):
        raise InputError("Give values as a frame, a series or an array with a row for each record.")
    frame = pd.DataFrame(np.asarray(values))
    names = ["y"] if frame.shape[1] == 1 else [f"y{j + 1}" for j in range(frame.shape[1])]
    return frame.set_axis(names, axis=1)


def _columns(values: Any, name: str, observed: Dataset, responses: list[str]) -> Floats:
    """Matched to the responses by name if they all occur, or else by position."""
    table = _as_table(values)
    if isinstance(values, pd.Series | pd.DataFrame):
        table = aligned(table, observed.index, name)
    dataset = Dataset.open(table)
    names = responses if all(r in dataset.header for r in responses) else dataset.header.names
    if len(dataset) != len(observed) or len(names) != len(responses):
        raise InputError(
            f"{name} needs {counted(len(observed), 'row')} and a column for each of "
            f"{listing(map(quoted, responses))}."
        )
    return dataset.matrix(names)
