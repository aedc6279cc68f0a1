"""The public function, and what it has to say about the statements."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import comb, isnan

import numpy as np

from mismeasure.data.arguments import real_number
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, counted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import number, percent
from mismeasure.methods.comparisons.counting import Triples
from mismeasure.methods.comparisons.depth import Depths
from mismeasure.methods.comparisons.graph import separate_sets
from mismeasure.methods.comparisons.noise import FEWEST_REPEATED, GUESSING, Repeats
from mismeasure.methods.comparisons.result import Comparisons, Sample
from mismeasure.methods.comparisons.statements import Statements
from mismeasure.results.result import recorded

FEW_FOR_EACH_PAIR = 3
# Noting a given rate only past this level keeps the note rare when the rate is right.
CONTRADICTION_LEVEL = 0.99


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
    triples = Triples.count(statements.codes, len(statements.objects.labels))
    repeats, depths = Repeats.among(triples), Depths.of(triples)
    estimate = repeats.rate if error_rate is None else float(error_rate)
    fit = Comparisons(
        names=("error_rate",),
        estimates=np.array([estimate]),
        covariance=np.array([[repeats.variance if error_rate is None else 0.0]]),
        undetermined=("error_rate",) * isnan(estimate),
        nobs=statements.codes.shape[1],
        row_count=statements.row_count,
        findings=(
            *statements.findings,
            *_on_errors(repeats, error_rate),
            *_on_design(triples, depths, statements.codes.shape[1]),
        ),
        object_labels=statements.objects.labels,
        is_numbered=all(type(value) is int for value in statements.objects.values),
        central=statements.central,
        is_rate_given=error_rate is not None,
        repeats=repeats,
        depths=depths,
        sample=Sample(statements, triples),
    )
    if clusters is not None:
        fit = replace(fit, clusters=np.asarray(fit.cluster(clusters, neighbours=neighbours)))
    return fit if labels is None else fit._with_classes(labels, method, neighbours)


def _on_errors(repeats: Repeats, given: float | None) -> Iterator[Finding]:
    lower, upper = repeats.interval(CONTRADICTION_LEVEL)
    if given is not None:
        if given < lower or given > upper:
            yield Finding(
                "error_rate_contradicted",
                f"The repeated triples point to {percent(repeats.rate)} wrong answers, not the "
                f"{percent(given)} given. Unless the repeats are copies of one answer, leave out "
                "error_rate (--error-rate).",
            )
    elif isnan(repeats.rate):
        yield Finding(
            "error_rate_unknown",
            f"The error rate is unknown: it takes {FEWEST_REPEATED} triples that were asked more "
            f"than once, and the data has {repeats.triples}. The order of the depths holds, but "
            "wrong answers draw their values towards 1/3 and make the graph less exact. Ask some "
            "triples again, or give error_rate (--error-rate).",
        )
    elif not repeats.beat_guessing:
        yield Finding(
            "answers_like_guesses",
            f"Answers to the same triple agree {percent(repeats.agreement)} of the time, which "
            "cannot be told from guessing (33%), so nothing was corrected. Check the column of "
            "the central object, or ask more triples again.",
        )


def _on_design(triples: Triples, depths: Depths, statements: int) -> Iterator[Finding]:
    counts = depths.triples
    if (sets := separate_sets(triples)) > 1:
        yield Finding(
            "separate_sets",
            f"The objects fall into {sets:,} sets that never meet in a triple, so depths compare "
            "only within a set and clusters will follow the sets. Analyse each by itself, or add "
            "triples that mix them.",
        )
    # Uniform draws give counts whose variance is at most their mean. The margin is for chance.
    if counts.var() > counts.mean() * (2 + 20 / triples.size) and counts.std() > counts.mean() / 4:
        yield Finding(
            "uneven_triples",
            f"Some objects are in far more triples than others ({counts.min():,} to "
            f"{counts.max():,}), so depth leans towards the frequent ones. Draw triples at random "
            "from all the objects.",
        )
    for_each_pair = 3 * statements / comb(triples.size, 2)
    if for_each_pair < FEW_FOR_EACH_PAIR and triples.members.shape[1] < comb(triples.size, 3):
        yield Finding(
            "few_statements",
            f"With {counted(statements, 'statement')}, a pair of objects meets "
            f"{number(for_each_pair, 2)} times on average, so the graph is rough. For clusters "
            "and classes an ordinal embedding is more accurate; or collect more statements.",
        )
