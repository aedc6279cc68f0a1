"""How true categories turn into recorded ones, and what validation studies say about it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats

# Without validation, the right category must stay the likeliest, or the labels could trade places.
UNVALIDATED_CEILING = 1 / 3
USUAL_RATE = 0.05


@dataclass(frozen=True)
class Recording:
    """P(recorded l | true k) is (known + basis @ rates)[k, l].

    Outside studies add Σ counts · log(chances @ [1, rates]) to the log-likelihood. Of the `trials`
    in which they or the checked rows could have shown each rate's error, `errors` did.
    """

    known: Floats  # (K, K)
    basis: Floats  # (K, K, rates)
    names: tuple[str, ...]
    counts: Floats
    chances: Floats  # (counts, 1 + rates)
    errors: Floats
    trials: Floats

    @classmethod
    def estimated(cls, known: Floats, basis: Floats, names: tuple[str, ...]) -> Self:
        none = np.zeros(len(names))
        return cls(known, basis, names, np.empty(0), np.empty((0, 1 + len(names))), none, none)

    @classmethod
    def fixed(cls, matrix: Floats) -> Self:
        return cls.estimated(matrix, np.empty((*matrix.shape, 0)), ())

    def validated(self, studied: Floats, checked: Floats) -> Self:
        """With (true, recorded) counts from an outside study, and from the rows themselves."""
        cells, seen, raised = np.dstack([self.known, self.basis]), studied + checked, self.basis > 0
        return replace(
            self,
            counts=np.r_[self.counts, studied[studied > 0]],
            chances=np.vstack([self.chances, cells[studied > 0]]),
            errors=self.errors + np.tensordot(seen, raised),
            trials=self.trials + seen.sum(axis=1) @ raised.sum(axis=1),
        )

    def with_study(self, rate: int, errors: int, trials: int) -> Self:
        """With an outside study of one rate."""
        own = np.eye(len(self.names))[rate]
        counts, chances = np.array([errors, trials - errors]), np.array([[0, *own], [1, *-own]])
        return replace(
            self,
            counts=np.r_[self.counts, counts[counts > 0]],
            chances=np.vstack([self.chances, chances[counts > 0]]),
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
        """Rates that leave every category some chance of being recorded rightly."""
        rates = np.where(self.trials > 0, self.errors / (self.trials + 1), USUAL_RATE)
        needed = -(self.basis @ rates).diagonal() / self.known.diagonal().clip(1e-9)
        return np.asarray(rates / max(1, needed.max() / 0.95))

    def matrix(self, rates: Floats) -> Floats:
        return self.known + self.basis @ rates

    def evidence(self, rates: Floats) -> tuple[float, Floats, Floats]:
        """The outside studies' log-likelihood, with its gradient and information."""
        chance = self.chances[:, 0] + self.chances[:, 1:] @ rates
        scores = self.chances[:, 1:].T / chance
        value = float(self.counts @ np.log(chance))
        return value, scores @ self.counts, (scores * self.counts) @ scores.T
