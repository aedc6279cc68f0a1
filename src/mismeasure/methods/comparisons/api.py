"""`mm.comparisons`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mismeasure.data.arguments import real_number
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError
from mismeasure.inference.estimates import Estimates, Parameter, Role
from mismeasure.methods.comparisons.depth import Depths
from mismeasure.methods.comparisons.findings import error_findings, triple_findings
from mismeasure.methods.comparisons.noise import GUESSING, Repeats
from mismeasure.methods.comparisons.result import Comparisons
from mismeasure.methods.comparisons.statements import KnownClasses, Statements
from mismeasure.results.result import recorded


@recorded
def comparisons(
    data: Data,
    *,
    central: str | None = None,
    objects: Sequence[str] | None = None,
    error_rate: float | None = None,
    weights: str | None = None,
    clusters: int | None = None,
    labels: Data | None = None,
    method: str = "graph",
    neighbours: int | None = None,
) -> Comparisons:
    """Learn from statements that "A is the most central of A, B and C".

    `data` has three objects to a row, the central one first: a table, a file, an array or a list.
    In a wider table, `central` names the column of the answer, and `objects` the columns of the
    other two or of all three. `weights` counts how often each statement was made.

    `error_rate` is the probability of a wrong answer; without it, it is estimated from the triples
    that occur more than once. `clusters` and `labels` add the results of `cluster` and `classify`
    to the summary and the table, and `method` and `neighbours` are passed on to them.
    """
    if error_rate is not None and not 0 <= real_number("error_rate", error_rate) < GUESSING:
        raise InputError(
            "error_rate must be at least 0 and below 2/3, the rate of pure guessing, not "
            f"{error_rate}."
        )
    if labels is None and method != "graph":
        raise InputError("method says how to classify, and needs labels (--labels).")
    if labels is None and clusters is None and neighbours is not None:
        raise InputError("neighbours needs clusters (--clusters) or labels (--labels).")
    statements = Statements.read(data, central, objects, weights)
    triples, n_statements = statements.triples, statements.codes.shape[1]
    repeats, depths = Repeats.among(triples), Depths.of(triples)
    rate, variance = (repeats.rate, repeats.variance) if error_rate is None else (error_rate, 0)
    values, covariance = np.array([rate], float), np.array([[variance]], float)
    fit = Comparisons(
        estimates=Estimates.normal([Parameter("error_rate", Role.RATE)], values, covariance),
        nobs=n_statements,
        row_count=statements.row_count,
        findings=(
            *statements.findings,
            *error_findings(repeats, error_rate),
            *triple_findings(triples, depths, n_statements),
        ),
        object_labels=statements.objects.labels,
        is_numbered=all(type(value) is int for value in statements.objects.values),
        central=statements.central,
        is_rate_given=error_rate is not None,
        repeats=repeats,
        depths=depths,
        statements=statements,
    )
    if clusters is not None:
        fit = replace(fit, clusters=np.asarray(fit.cluster(clusters, neighbours=neighbours)))
    if labels is None:
        return fit
    known = KnownClasses.read(labels, fit.object_labels)
    votes, findings = fit._vote(known.given, method, neighbours), (*fit.findings, *known.findings)
    return replace(fit, votes=votes, class_labels=known.classes.labels, findings=findings)
