"""Forward, backward and two-way search over the terms of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, runtime_checkable

from mismeasure.data.formula.parse import Formula, Term

DIRECTIONS = ("forward", "backward", "both")


@dataclass(frozen=True)
class Step:
    """A term's entry or removal, with the criterion that decides it."""

    action: str  # enter | remove
    term: int
    statistic: float
    df: float | tuple[float, float]
    pvalue: float


@runtime_checkable
class Refittable(Protocol):
    """What `mm.stepwise` needs of a regression, besides what every `Fit` has."""

    @property
    def formula(self) -> Formula: ...

    @property
    def required_terms(self) -> tuple[Term, ...]:
        """Terms that every model must hold, such as a misclassified regressor."""

    @property
    def has_likelihood(self) -> bool:
        """Whether likelihood ratios hold: not with cluster-robust errors, nor for moments."""

    def parameters_of(self, term: Term) -> list[str]:
        """The names of a term's parameters."""

    def refit(self, terms: Sequence[Term]) -> Self:
        """The same model, options and rows with other fixed terms; there may be none."""


class Searchable(Protocol):
    def strongest_outside(self) -> Step | None:
        """The best term that may enter, if there is one."""

    def weakest_inside(self) -> Step | None:
        """The worst term that may leave, if there is one."""

    def take(self, step: Step) -> None: ...


def search(
    model: Searchable,
    direction: str,
    enters: Callable[[Step], bool],
    leaves: Callable[[Step], bool],
    max_steps: int,
) -> list[Step]:
    """Change the model one term at a time until no term qualifies. Removal is tried first."""
    steps: list[Step] = []
    moved: frozenset[int] = frozenset()
    visited = {moved}
    while len(steps) < max_steps:
        step = model.weakest_inside() if direction != "forward" else None
        if step is None or not leaves(step):
            step = model.strongest_outside() if direction != "backward" else None
            if step is None or not enters(step):
                break
        moved ^= {step.term}
        if moved in visited:
            break
        visited.add(moved)
        model.take(step)
        steps.append(step)
    return steps
