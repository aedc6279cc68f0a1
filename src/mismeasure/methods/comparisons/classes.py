"""Giving objects a class, from the classes of some. No object has a say in its own vote."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.records import Among, Axes
from mismeasure.methods.comparisons.counting import PairCounts, TripleCounts
from mismeasure.methods.comparisons.depth import depths_by_class
from mismeasure.methods.comparisons.graph import central_share, symmetric_product, upper_triangle

# What an object's class rests on.
BASES = ("given", "majority", "tie", "no neighbour", "not compared")
GIVEN, MAJORITY, TIE, NO_NEIGHBOUR, NOT_COMPARED = range(len(BASES))


@dataclass(frozen=True)
class ClassVotes:
    """For each object: its given class or -1, the class voted for or -1, and its basis."""

    given: Annotated[Ints, Axes("objects"), Among("classes", least=-1)]
    vote: Annotated[Ints, Axes("objects"), Among("classes", least=-1)]
    basis: Annotated[Ints, Axes("objects"), Among(range(len(BASES)))]

    @classmethod
    def decide(cls, given: Ints, scores: Floats, fallback: Floats) -> Self:
        """Both are (objects, classes). `fallback` settles ties, and is -inf without evidence."""
        best = scores.max(axis=1)
        leads = scores == best[:, None]
        is_unseen = np.isneginf(fallback).all(axis=1)
        vote = np.where(is_unseen, -1, np.where(leads, fallback, -np.inf).argmax(axis=1))
        cases = [given >= 0, is_unseen, best == 0, leads.sum(axis=1) > 1]
        basis = np.select(cases, [GIVEN, NOT_COMPARED, NO_NEIGHBOUR, TIE], MAJORITY)
        return cls(given, vote, basis)

    @property
    def classes(self) -> Ints:
        return np.where(self.given >= 0, self.given, self.vote)

    @property
    def accuracy(self) -> float:
        """The share of the given classes that the other objects vote for."""
        return float(np.mean((self.vote == self.given)[self.given >= 0]))


def vote_on_graph(pairs: PairCounts, joined: Bools, given: Ints) -> ClassVotes:
    """Each labelled neighbour has a vote. Ties go to the class with the fewest objects between.

    When few pairs have been seen, many edges are false and the largest class wins every vote.
    So votes count as a share of the pairs seen with each class, if that better recovers `given`.
    """
    members = (given[:, None] == np.arange(given.max() + 1)).astype(np.float64)
    votes, seen, between = (
        symmetric_product(upper_triangle(pairs.ends, values, pairs.size), members)
        for values in (joined, np.ones(len(joined)), pairs.share)
    )
    nearness = np.where(seen > 0, -central_share(between, seen), -np.inf)
    usual = votes.sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(1)
    shares = np.where(votes > 0, (votes + usual) / (seen + 1), 0)
    candidates = (ClassVotes.decide(given, scores, nearness) for scores in (votes, shares))
    return max(candidates, key=lambda candidate: candidate.accuracy)


def vote_on_depths(triples: TripleCounts, given: Ints, neighbours: int) -> ClassVotes:
    """The labelled objects whose depths in each class are most alike have a vote."""
    from scipy.spatial import KDTree

    seen = depths_by_class(triples, given)
    depths = np.nan_to_num(seen)
    labelled = np.flatnonzero(given >= 0)
    _, found = KDTree(depths[labelled]).query(depths, min(neighbours + 1, len(labelled)))
    voters = labelled[found]
    everyone = np.arange(len(given))[:, None]
    may_vote = voters != everyone
    may_vote &= may_vote.cumsum(axis=1) <= neighbours
    votes = np.zeros_like(depths)
    np.add.at(votes, (everyone, given[voters]), may_vote)
    is_unseen = np.isnan(seen).all(axis=1, keepdims=True)
    return ClassVotes.decide(given, votes, np.where(is_unseen, -np.inf, depths))
