"""A fit to comparisons in words and tables."""

from math import isnan

import pandas as pd

from mismeasure.data.errors import counted, listing, quoted
from mismeasure.display.blocks import Block, Facts, Table, percent
from mismeasure.display.summary import Summary
from mismeasure.methods.comparisons.classes import BASES, NOT_COMPARED, ClassVotes
from mismeasure.methods.comparisons.state import ComparisonsState

SHOWN = 5
ASSUMPTIONS = (
    "The central object is the one opposite the longest of the three distances.",
    "Triples were drawn at random from all the objects.",
    "Answers are independent and equally often wrong on any triple, naming either other object.",
)
FORMATS = dict.fromkeys(["depth", "lower", "upper"], "{:.3f}".format)


def summarise(fit: ComparisonsState) -> Summary:
    table = fit.table().sort_values("rank")
    depths = table.drop(columns=["rank", "vote", "basis"], errors="ignore")
    note = "Depth is the share of pairs that an object lies between, with a 95% interval."
    caution = "Some objects are always last: an outlier stands apart from the next by a gap."
    blocks: list[Block] = [
        _facts(fit),
        Table("Most central", depths.head(SHOWN), note, FORMATS),
        Table("Least central", depths[::-1].head(SHOWN), caution, FORMATS),
    ]
    sentences = [_on_depth(table), _on_errors(fit)]
    if fit.clusters is not None:
        blocks.append(_clusters(table))
    if fit.votes is not None:
        blocks.append(_classes(table))
        sentences.append(_on_classes(fit.votes))
    return Summary("Comparisons of three", " ".join(sentences), blocks, ASSUMPTIONS)


def _on_depth(table: pd.DataFrame) -> str:
    n_as_deep = int((table["upper"].iloc[1:] >= table["depth"].iloc[0]).sum())
    caveat = f", though {counted(n_as_deep, 'other')} may be as deep" if n_as_deep else ""
    others = table.index[1:]
    least = listing(map(quoted, others[::-1][:3]))
    return (
        f"Of {len(table):,} objects, {quoted(table.index[0])} is the most central{caveat}. "
        f"The least central are {least}."
    )


def _on_errors(fit: ComparisonsState) -> str:
    if not fit.is_corrected:
        return "Nothing is corrected for wrong answers."
    if fit.is_rate_given:
        return f"The results allow for {percent(fit.error_rate)} wrong answers, as given."
    lower, upper = map(percent, fit.repeats.interval())
    return (
        f"An estimated {percent(fit.error_rate)} of the answers are wrong (95% interval {lower} "
        f"to {upper}), and the results allow for that."
    )


def _on_classes(votes: ClassVotes) -> str:
    return (
        f"Voting recovers {percent(votes.accuracy)} of the {(votes.given >= 0).sum():,} known "
        "classes, each from the others."
    )


def _facts(fit: ComparisonsState) -> Facts:
    agreement = fit.repeats.agreement
    agreeing = "" if isnan(agreement) else f", whose answers agree {percent(agreement)} of the time"
    items = {
        "Central object": f"column {quoted(fit.central)}",
        "Rows": str(fit.row_count),
        "Statements": f"{fit.nobs:,.0f} on {counted(fit.depths.triples.sum() // 3, 'triple')}",
        "Asked again": counted(fit.repeats.triples, "triple") + agreeing,
    }
    return Facts("Data", items)


def _clusters(table: pd.DataFrame) -> Table:
    members = table.reset_index().groupby("cluster")["object"]
    examples = members.agg(lambda objects: listing(objects.head(3), len(objects)))
    sizes = pd.DataFrame({"objects": members.size(), "such as": examples})
    return Table("Clusters", sizes, "With few statements, sizes come out more equal than they are.")


def _classes(table: pd.DataFrame) -> Table:
    counts = pd.crosstab(table["class"], table["basis"])
    unseen = int((table["basis"] == BASES[NOT_COMPARED]).sum())
    note = "Objects by what their class rests on; the closest class settles what a vote does not."
    if unseen:
        note += f" No class for {counted(unseen, 'object')} never seen with a labelled one."
    return Table("Classes", counts, note)
