"""Forward, backward and two-way search over the terms of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

DIRECTIONS = ("forward", "backward", "both")


@dataclass(frozen=True)
class Step:
    """A term's entry or removal, with the criterion that decides it."""

    action: str  # enter | remove
    term: int
    statistic: float
    df: float | tuple[float, float]
    pvalue: float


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
