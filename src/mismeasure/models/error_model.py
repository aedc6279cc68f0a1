"""How true classes turn into labels, and what validation studies say about it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Annotated, Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import check_limit
from mismeasure.data.knowledge import Rate
from mismeasure.data.records import Axes
from mismeasure.inference.optimise import Point

# Without validation, the right category must stay the likeliest, or the labels could trade places.
UNVALIDATED_CEILING = 1 / 3
USUAL_RATE = 0.05
MAX_FREE_CLASSES = 12


@dataclass(frozen=True)
class ErrorModel:
    """P(label l | true k) is (known + basis @ rates)[k, l].

    Outside studies add Σ counts · log(cells @ [1, rates]) to the log-likelihood. Of the `trials`
    in which they or the checked rows could have shown each rate's error, `errors` did.
    """

    known: Annotated[Floats, Axes("classes", "classes")]
    basis: Annotated[Floats, Axes("classes", "classes", "rates")]
    names: Annotated[tuple[str, ...], Axes("rates")]
    counts: Floats
    cells: Floats  # (counts, 1 + rates)
    errors: Floats
    trials: Annotated[Floats, Axes("rates")]

    @classmethod
    def estimated(cls, known: Floats, basis: Floats, names: tuple[str, ...]) -> Self:
        none = np.zeros(len(names))
        return cls(known, basis, names, np.empty(0), np.empty((0, 1 + len(names))), none, none)

    @classmethod
    def fixed(cls, matrix: Floats) -> Self:
        return cls.estimated(matrix, np.empty((*matrix.shape, 0)), ())

    @classmethod
    def free(cls, levels: Sequence[str]) -> Self:
        """Every error has a rate of its own."""
        advice = "; with so many, let errors be one step only (adjacent=True)"
        check_limit("categories for a free matrix", len(levels), MAX_FREE_CLASSES, advice)
        pairs = list(permutations(range(len(levels)), 2))
        basis = np.zeros((len(levels), len(levels), len(pairs)))
        for at, (true, label) in enumerate(pairs):
            basis[true, label, at], basis[true, true, at] = 1, -1
        names = tuple(f"error({levels[true]}->{levels[label]})" for true, label in pairs)
        return cls.estimated(np.eye(len(levels)), basis, names)

    @classmethod
    def binary(cls, rates: Iterable[Rate | None]) -> Self:
        """The false-positive and the false-negative rate, with any validation counts of each."""
        return cls.free(("0", "1")).with_studies(rates)

    @classmethod
    def adjacent(cls, size: int, down: Rate | None, up: Rate | None, equal: bool = False) -> Self:
        """Errors of one step. A rate that is a number is known, and any other is estimated."""
        known, moves, studies = np.eye(size), {}, []
        for name, rate, step in [("down", down, -1), ("up", up, 1)]:
            move = np.eye(size, k=step) - np.diag(np.eye(size, k=step).sum(axis=1))
            if isinstance(rate, float):
                known += rate * move
            else:
                moves[name] = move
                studies.append(rate)
        if equal:
            moves = {"down_and_up": moves["down"] + moves["up"]}
        basis = np.reshape(list(moves.values()), (-1, size, size)).transpose(1, 2, 0)
        return cls.estimated(known, basis, tuple(moves)).with_studies(studies)

    def with_studies(self, rates: Iterable[Rate | None]) -> Self:
        """With an outside study of each rate that is given as (errors, out of)."""
        model = self
        for at, rate in enumerate(rates):
            if isinstance(rate, tuple):
                model = model._with_study(at, *rate)
        return model

    def validated(self, studied: Floats, checked: Floats) -> Self:
        """With (true, label) counts from an outside study, and from the rows themselves."""
        cells = np.dstack([self.known, self.basis])
        seen, raised = studied + checked, self.basis > 0
        return replace(
            self,
            counts=np.r_[self.counts, studied[studied > 0]],
            cells=np.vstack([self.cells, cells[studied > 0]]),
            errors=self.errors + np.tensordot(seen, raised),
            trials=self.trials + seen.sum(axis=1) @ raised.sum(axis=1),
        )

    def _with_study(self, rate: int, errors: int, trials: int) -> Self:
        own = np.eye(len(self.names))[rate]
        counts, cells = np.array([errors, trials - errors]), np.array([[0, *own], [1, *-own]])
        return replace(
            self,
            counts=np.r_[self.counts, counts[counts > 0]],
            cells=np.vstack([self.cells, cells[counts > 0]]),
            errors=self.errors + errors * own,
            trials=self.trials + trials * own,
        )

    @property
    def is_exact(self) -> bool:
        return not self.names and bool((self.known.diagonal() == 1).all())

    @property
    def is_free(self) -> bool:
        """Whether every error has a rate of its own."""
        return len(self.names) == self.known.size - len(self.known)

    @property
    def is_unvalidated(self) -> bool:
        """Whether some rate rests on the shape of the link alone."""
        return not self.trials.all()

    @property
    def ceiling(self) -> Floats:
        return np.where(self.trials > 0, 1.0, UNVALIDATED_CEILING)

    @property
    def start(self) -> Floats:
        """Rates that leave every category some probability of being recorded rightly."""
        rates = np.where(self.trials > 0, self.errors / (self.trials + 1), USUAL_RATE)
        needed = -(self.basis @ rates).diagonal() / self.known.diagonal().clip(1e-9)
        return np.asarray(rates / max(1, needed.max() / 0.95))

    def matrix(self, rates: Floats) -> Floats:
        return self.known + self.basis @ rates

    def evidence(self, rates: Floats) -> Point:
        """The outside studies' log-likelihood, with its gradient and information."""
        probabilities = self.cells[:, 0] + self.cells[:, 1:] @ rates
        scores = self.cells[:, 1:].T / probabilities
        value = float(self.counts @ np.log(probabilities))
        return Point(value, scores @ self.counts, (scores * self.counts) @ scores.T)
