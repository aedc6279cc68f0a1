"""Stepwise selection by partial Wilks' lambda."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from mismeasure.data.arguments import real_number, whole_number
from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.errors import InputError, check_choice
from mismeasure.methods.classification.scatter import SINGULAR, Scatter
from mismeasure.results.search import DIRECTIONS, Step, search

MAX_VARIABLES = 2_000
# Criteria this close are tied, so that rounding, and with it the units, cannot decide.
TIE = 1e-10


@dataclass(frozen=True)
class Stepwise:
    """How variables are chosen. F criteria, if given, take the place of the p criteria.

    `tolerance` is the share of its within-group variance that every variable in the model must
    have to itself. The variables in `force` enter first and never leave.
    """

    direction: str = "both"
    p_enter: float = 0.15
    p_remove: float = 0.15
    f_enter: float | None = None
    f_remove: float | None = None
    max_variables: int | None = None
    tolerance: float = 0.001
    force: Sequence[str] = ()

    def __post_init__(self) -> None:
        names: Any = () if self.force is None else self.force
        if isinstance(names, str) or not np.iterable(names):
            names = [names]
        object.__setattr__(self, "force", tuple(dict.fromkeys(names)))
        check_choice("direction", self.direction, DIRECTIONS)
        if not all(0 < real_number(p, getattr(self, p)) <= 1 for p in ("p_enter", "p_remove")):
            raise InputError("p_enter and p_remove must be above 0 and at most 1.")
        if not all(real_number("An F criterion", limit) >= 0 for limit in self._f_limits or ()):
            raise InputError("f_enter and f_remove must be 0 or more.")
        if not SINGULAR <= real_number("tolerance", self.tolerance) < 1:
            raise InputError(f"tolerance must be at least {SINGULAR:g} and below 1.")
        most = self.max_variables
        if most is not None and whole_number("max_variables", most, 1) < len(self.force):
            raise InputError("max_variables must be no fewer than are forced.")
        enter, remove = self._f_limits or (self.p_enter, self.p_remove)
        can_cycle = enter < remove if self._f_limits else enter > remove
        if self.direction == "both" and can_cycle:
            wrong = "f_enter is below f_remove" if self._f_limits else "p_enter is above p_remove"
            raise InputError(
                f"{wrong} ({enter:g} against {remove:g}), so a variable could enter and "
                "leave for ever; set both, or select forward only."
            )

    @property
    def _f_limits(self) -> tuple[float, float] | None:
        given = [limit for limit in (self.f_enter, self.f_remove) if limit is not None]
        return (given[0], given[-1]) if given else None

    def enters(self, step: Step) -> bool:
        limits = self._f_limits
        return step.statistic >= limits[0] if limits else step.pvalue <= self.p_enter

    def leaves(self, step: Step) -> bool:
        limits = self._f_limits
        return step.statistic < limits[1] if limits else step.pvalue > self.p_remove

    def __str__(self) -> str:
        letter = "F" if self._f_limits else "p"
        enter, remove = self._f_limits or (self.p_enter, self.p_remove)
        parts = ["stepwise" if self.direction == "both" else self.direction]
        if self.direction != "backward":
            parts.append(f"{letter} to enter {enter:g}")
        if self.direction != "forward":
            parts.append(f"{letter} to remove {remove:g}")
        parts.append(f"tolerance {self.tolerance:g}")
        if self.max_variables is not None:
            parts.append(f"at most {self.max_variables}")
        if self.force:
            parts.append(f"forcing {', '.join(map(str, self.force))}")
        return ", ".join(parts)


PRESETS = {
    "sas": Stepwise(tolerance=1e-8),
    "spss": Stepwise(f_enter=3.84, f_remove=2.71),
    **{direction: Stepwise(direction) for direction in DIRECTIONS},
}


def stepwise_of(select: Stepwise | str | None) -> Stepwise | None:
    if select is None or isinstance(select, Stepwise):
        return select
    check_choice("select", select, PRESETS)
    return PRESETS[select]


class SelectedVariables(NamedTuple):
    columns: Ints  # in order of entry
    steps: tuple[Step, ...]
    dependent: Ints  # the candidates that tolerance keeps out


def select(scatter: Scatter, options: Stepwise, forced: Sequence[int] = ()) -> SelectedVariables:
    candidates = len(scatter.diagonal)
    most = int(options.max_variables or candidates)
    is_backward = options.direction == "backward"
    sweep = _SelectionSweep(scatter, options.tolerance, candidates if is_backward else most)
    skipped = sweep.enter_all(forced)
    sweep.n_forced = len(sweep.inside)
    if is_backward:
        skipped += sweep.enter_all(range(candidates))
    steps = search(
        sweep,
        options.direction,
        options.enters,
        lambda step: options.leaves(step) or len(sweep.inside) > most,
        max_steps=2 * candidates,
    )
    # Once the variables use up the rows, every other column depends on them by necessity.
    if not is_backward and 2 * len(sweep.inside) < scatter.df:
        skipped += np.flatnonzero(sweep.left <= options.tolerance * scatter.diagonal).tolist()
    dependent = np.array(sorted({*skipped} - {*sweep.inside}), np.intp)
    return SelectedVariables(np.array(sweep.inside, np.intp), tuple(steps), dependent)


class _SelectionSweep:
    """Gram–Schmidt on the variables in the model, in the inner product that W defines.

    With q variables inside, row i of each matrix below belongs to the i-th of q orthonormal
    directions. The total scatter W + HᵀH needs no sweep of its own, as H has so few rows: a
    candidate with residuals w and h has 1/Λ − 1 = hᵀ(I + ZᵀZ)⁻¹h / w.
    """

    def __init__(self, scatter: Scatter, tolerance: float, most: int) -> None:
        self.scatter, self.tolerance = scatter, tolerance
        self.inside: list[int] = []
        self.n_forced = 0  # so many of the first inside never leave
        self.left = scatter.diagonal.copy()  # w of every column
        self._between = scatter.between.copy()  # h of every column
        self._floor = np.where(scatter.is_flat, np.inf, tolerance * scatter.diagonal)
        self._df_between = int(np.count_nonzero(scatter.counts)) - 1
        self._df_within = scatter.df
        self._most = min(most, scatter.df, len(self.left), MAX_VARIABLES) if self._df_between else 0
        self._loadings = np.empty((self._most, len(self.left)))  # of every column
        self._basis = np.zeros((self._most, self._most))  # in terms of the variables inside
        self._centroids = np.empty((self._most, len(scatter.counts)))  # Z
        self._root: Floats | None = None

    def enter_all(self, columns: Sequence[int]) -> list[int]:
        """Enter columns in order, and return those that cannot."""
        skipped = []
        for column in columns:
            has_room = len(self.inside) < self._most and self.left[column] > self._floor[column]
            if has_room and self._tolerable(np.array([column]))[0]:
                self.take(Step("enter", column, np.nan, np.nan, np.nan))
            else:
                skipped.append(column)
        return skipped

    def strongest_outside(self) -> Step | None:
        if len(self.inside) == self._most:
            return None
        columns = (self.left > self._floor).nonzero()[0]
        gain = self._squared_lengths(self._between)[columns] / self.left[columns]
        batch = 1
        while len(columns):
            # The very best nearly always keeps the others' tolerance, so few are checked.
            bar = gain.max() if batch == 1 else np.sort(gain)[-batch:][0]
            is_top = gain >= bar - TIE * abs(bar)
            passed = is_top.nonzero()[0][self._tolerable(columns[is_top])]
            if len(passed):
                best = passed[_first_best(gain[passed])]
                return self._step("enter", columns[best], gain[best], len(self.inside))
            columns, gain, batch = columns[~is_top], gain[~is_top], batch * 16
        return None

    def weakest_inside(self) -> Step | None:
        size = len(self.inside)
        if size == self.n_forced:
            return None
        basis = self._basis[:size, self.n_forced : size]
        own = self._centroids[:size].T @ basis
        loss = self._squared_lengths(own) / np.einsum("ij,ij->j", basis, basis)
        worst = _first_best(-loss)
        gain = loss[worst] / max(1 - loss[worst], 1e-300)
        return self._step("remove", self.inside[self.n_forced + worst], gain, size - 1)

    def take(self, step: Step) -> None:
        move = self._enter if step.action == "enter" else self._remove
        move(step.term)
        self._root = None

    def _squared_lengths(self, vectors: Floats) -> Floats:
        """hᵀ(I + ZᵀZ)⁻¹h for each column h. ZᵀZ itself would swamp I if groups lie far apart."""
        if self._root is None:
            stacked = np.vstack([self._centroids[: len(self.inside)], np.eye(len(vectors))])
            _, sizes, directions = np.linalg.svd(stacked, full_matrices=False)
            self._root = np.asarray(directions / sizes[:, None])
        white = self._root @ vectors
        return np.asarray(np.einsum("kj,kj->j", white, white))

    def _step(self, action: str, column: int, gain: float, others: int) -> Step:
        df = (self._df_between, self._df_within - others)
        statistic = max(float(gain), 0.0) * df[1] / df[0]
        return Step(action, int(column), statistic, df, float(fdtrc(*df, statistic)))

    def _tolerable(self, columns: Ints) -> Bools:
        """Whether every variable inside would keep its tolerance, for each newcomer."""
        size = len(self.inside)
        basis = self._basis[:size, :size]
        slopes = basis.T @ self._loadings[:size].take(columns, axis=1)
        # Each one's variance inflation may grow by its slope² over the newcomer's residual.
        limit = 1 / (self.tolerance * self.scatter.diagonal[self.inside])
        room = limit - np.einsum("ij,ij->j", basis, basis)
        slopes /= np.sqrt(room.clip(1e-300))[:, None]
        return np.asarray(np.abs(slopes).max(axis=0, initial=0) < np.sqrt(self.left[columns]))

    def _enter(self, column: int) -> None:
        size, norm = len(self.inside), self.left[column] ** 0.5
        shared = self._loadings[:size, column]
        loading = (self.scatter.row(column) - shared @ self._loadings[:size]) / norm
        self._loadings[size] = loading
        self._basis[size, :size] = shared @ self._basis[:size, :size] / -norm
        self._basis[:size, size], self._basis[size, size] = 0, 1 / norm
        self._centroids[size] = self._between[:, column] / norm
        self._between -= self._centroids[size, :, None] * loading
        self.left -= loading**2
        self._floor[column] = np.inf
        self.inside.append(column)

    def _remove(self, column: int) -> None:
        """Reflect the directions so that only the last involves the column, then drop it."""
        place, last = self.inside.index(column), len(self.inside) - 1
        mirror: Floats = self._basis[: last + 1, place].copy()
        mirror[last] += np.copysign(np.sqrt(mirror @ mirror), mirror[last])
        mirror *= np.sqrt(2 / (mirror @ mirror))
        for matrix in (self._loadings, self._basis[:, : last + 1], self._centroids):
            matrix[: last + 1] -= mirror[:, None] * (mirror @ matrix[: last + 1])
        self._basis[:last, place:last] = self._basis[:last, place + 1 : last + 1]
        self._between += self._centroids[last, :, None] * self._loadings[last]
        self.left += self._loadings[last] ** 2
        self._floor[column] = self.tolerance * self.scatter.diagonal[column]
        del self.inside[place]


def _first_best(scores: Floats) -> int:
    best = scores.max()
    return int((scores >= best - TIE * abs(best)).argmax())
