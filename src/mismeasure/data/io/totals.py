"""Finding a row that is the sum or the mean of others, and so no record.

A match counts only if chance would hardly give it. That takes amounts with several digits, since
grades and small counts often add up to their neighbour.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints

SHORTEST_RUN = 5
CHANCE = 3e-4  # how often a table without a total may be refused
LOOSEST = 0.005  # the most that rounding may move a total, as a share of it
FURTHER_COLUMN = 0.05  # the least chance that is counted for one, since columns move together
MOST_COLUMNS = 8
SEARCHED_ROWS = 2_000  # beyond these, a total shows by its size
_DECIMALS = 10.0 ** np.arange(-9, 13)


class TotalRow(NamedTuple):
    row: int
    start: int  # of the run that it sums up, in which it may stand itself
    stop: int
    rivals: float  # how many matches of this kind were open to chance


def find_total(columns: Sequence[Floats]) -> TotalRow | None:
    """NaN is an empty cell."""
    amounts = [column for column in columns[:MOST_COLUMNS] if _has_digits(column)]
    if not amounts:
        return None
    lead = next((column for column in amounts if not (column[:50] < 0).any()), amounts[0])
    for candidate in _candidates(lead):
        if _is_total(candidate, columns[:MOST_COLUMNS]):
            return candidate
    return None


def _has_digits(column: Floats) -> bool:
    some = column[:: 1 + len(column) // 50]
    return bool((some % 1 > 0).any() or np.nansum(abs(some)) > 100)


def _candidates(values: Floats) -> Iterator[TotalRow]:
    """Rows that come near to a sum or a mean in one column."""
    n, has_gaps = len(values), bool(np.isnan(total := values.sum()))
    is_present = ~np.isnan(values) if has_gaps else np.ones(n, bool)
    if has_gaps:
        total = (values := np.where(is_present, values, 0)).sum()
    if (count := np.count_nonzero(is_present)) <= SHORTEST_RUN:
        return
    largest, first, last = values.argmax(), is_present.argmax(), n - 1 - is_present[::-1].argmax()
    for row in {int(largest), int(first), int(last)}:
        others = total - values[row]
        if (
            min(abs(values[row] - x) - LOOSEST * abs(x) for x in (others, others / (count - 1)))
            <= 0
        ):
            yield TotalRow(row, 0, n, 1)
    if n > SEARCHED_ROWS:
        if 1000 * values[largest] > n * abs(values[:SEARCHED_ROWS]).mean():
            yield from _beside_its_run(values, int(largest))
        values, is_present, n = values[:SEARCHED_ROWS], is_present[:SEARCHED_ROWS], SEARCHED_ROWS
    yield from _after_their_runs(values, is_present)
    for row, start, stop, rivals in _after_their_runs(values[::-1], is_present[::-1]):
        yield TotalRow(n - 1 - row, n - stop, n - start, rivals)


def _beside_its_run(values: Floats, row: int) -> Iterator[TotalRow]:
    """The runs on either side of a very large value that come nearest to it."""
    for side, outward in (-1, values[:row][::-1]), (1, values[row + 1 :]):
        sums = outward.cumsum()
        reached = int(np.append(sums >= values[row], True).argmax())
        for length in (reached, reached + 1):
            if (
                SHORTEST_RUN <= length <= len(sums)
                and abs(sums[length - 1] / values[row] - 1) <= LOOSEST
            ):
                start, stop = sorted([row, row + side * length + (side > 0)])
                yield TotalRow(row, start, stop, length)


def _after_their_runs(values: Floats, is_present: Bools) -> Iterator[TotalRow]:
    before = np.concatenate([[0], values.cumsum()])
    nearest = before[SHORTEST_RUN:-1] - before[: -SHORTEST_RUN - 1]
    rows = SHORTEST_RUN + np.flatnonzero(abs(values[SHORTEST_RUN:]) > (1 - LOOSEST) * abs(nearest))
    wanted = before[rows] - values[rows]
    above = before.searchsorted(wanted).clip(1, len(values))
    starts = above - (wanted - before[above - 1] < before[above] - wanted)
    starts = np.where(
        abs(wanted) <= LOOSEST * abs(values[rows]), 0, starts.clip(0, rows - SHORTEST_RUN)
    )
    misses = abs((before[starts] - wanted) / values[rows])
    near = np.flatnonzero(misses <= LOOSEST)
    # A run could have ended at any of its rows, and so could all the longer ones.
    lengths = rows - starts
    n_longer = len(rows) - np.sort(lengths).searchsorted(lengths[near])
    rivals = SHORTEST_RUN * np.where(starts[near], n_longer * lengths[near], 1)
    yield from _nearest(rows[near], starts[near], misses[near], rivals)
    # A mean is looked for only after the first run, which is where the first one must stand.
    rows = SHORTEST_RUN + np.flatnonzero(values[SHORTEST_RUN:])
    misses = abs(before[rows] / is_present.cumsum()[rows - 1].clip(1) / values[rows] - 1)
    yield from _nearest(rows, 0 * rows, misses, np.full(len(rows), len(rows)))


def _nearest(rows: Ints, starts: Ints, misses: Floats, rivals: Ints) -> Iterator[TotalRow]:
    near = np.flatnonzero((misses <= LOOSEST) & (misses * rivals * FURTHER_COLUMN**2 < CHANCE))
    for at in near[np.argsort((misses * rivals)[near])[:3]].tolist():
        yield TotalRow(int(rows[at]), int(starts[at]), int(rows[at]), float(rivals[at]))


def _is_total(candidate: TotalRow, columns: Sequence[Floats]) -> bool:
    """Every amount of the row must be the run's sum or its mean, to within rounding."""
    (row, start, stop, rivals), chances = candidate, []
    for column in columns:
        if np.isnan(value := column[row]):
            continue
        run = np.concatenate([column[start : min(row, stop)], column[max(row + 1, start) : stop]])
        if not len(run := run[~np.isnan(run)]):
            continue
        step, own = _last_digit(run[:50]), _last_digit(np.array([value]))
        # The terms may be rounded after they were added, and so may the total.
        slack = max(min(own / 2, LOOSEST * abs(value)), step / 2, 1e-13 * abs(value))
        if (miss := abs(value - run.sum())) <= slack + step * (len(run) / 3) ** 0.5:
            width, scale = max(2 * miss, step), abs(value) * (np.count_nonzero(run) >= SHORTEST_RUN)
        elif (miss := abs(value - run.mean())) <= slack:
            width, scale = max(2 * miss, min(step, own)), np.median(abs(run - np.median(run)))
        else:
            return False
        # Among few distinct values, such as doses, any of them is a likely match.
        is_varied = len(np.unique(run[:50])) > min(len(run), 50) / 2
        chances.append(min(width / scale, 1) if scale and is_varied else 1)
    best, *others = sorted(chances) or [1]
    return bool(rivals * best * prod(max(chance, FURTHER_COLUMN) for chance in others[:2]) < CHANCE)


def _last_digit(values: Floats) -> float:
    """The largest power of ten of which all are multiples."""
    ratios = values[:, None] / _DECIMALS
    is_multiple = (abs(ratios - ratios.round()) <= 1e-14 * abs(ratios)).all(axis=0)
    return float(_DECIMALS[is_multiple].max(initial=0))
