"""What there is to say about the statements: their errors, and the choice of triples."""

from collections.abc import Iterator
from math import comb, isnan

from mismeasure.data.errors import counted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import number, percent
from mismeasure.methods.comparisons.counting import TripleCounts
from mismeasure.methods.comparisons.depth import Depths
from mismeasure.methods.comparisons.graph import separate_sets
from mismeasure.methods.comparisons.noise import FEWEST_REPEATED, Repeats

FEW_FOR_EACH_PAIR = 3
# Noting a given rate only past this level keeps the note rare when the rate is right.
CONTRADICTION_LEVEL = 0.99


def error_findings(repeats: Repeats, given: float | None) -> Iterator[Finding]:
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


def triple_findings(triples: TripleCounts, depths: Depths, n_statements: int) -> Iterator[Finding]:
    counts = depths.triples
    n_sets = separate_sets(triples)
    if n_sets > 1:
        yield Finding(
            "separate_sets",
            f"The objects fall into {n_sets:,} sets that never meet in a triple, so depths compare "
            "only within a set and clusters will follow the sets. Analyse each by itself, or add "
            "triples that mix them.",
        )
    # Uniform draws give counts whose variance is at most their mean. The margin is for noise.
    if counts.var() > counts.mean() * (2 + 20 / triples.size) and counts.std() > counts.mean() / 4:
        yield Finding(
            "uneven_triples",
            f"Some objects are in far more triples than others ({counts.min():,} to "
            f"{counts.max():,}), so depth leans towards the frequent ones. Draw triples at random "
            "from all the objects.",
        )
    for_each_pair = 3 * n_statements / comb(triples.size, 2)
    if for_each_pair < FEW_FOR_EACH_PAIR and triples.members.shape[1] < comb(triples.size, 3):
        yield Finding(
            "few_statements",
            f"With {counted(n_statements, 'statement')}, a pair of objects meets "
            f"{number(for_each_pair, 2)} times on average, so the graph is rough. For clusters "
            "and classes an ordinal embedding is more accurate; or collect more statements.",
        )
