"""Bolstered resubstitution: a normal kernel, with a width for each group, around every row."""

from collections.abc import Callable
from math import ceil

import numpy as np
from scipy.special import chdtri, ndtr

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import indicators
from mismeasure.data.findings import Finding
from mismeasure.methods.classification.scatter import GroupedRows

NEIGHBOUR_QUERIES = 2_000
BOLSTERING_DRAWS = 200_000
UNITS = Finding(
    "units",
    "Bolstering spreads rows equally in all directions, so it depends on the units. Unless the "
    "variables share one, write them as scale(x).",
)


def kernel_widths(grouped: GroupedRows, random: np.random.Generator) -> Floats:
    """For each group, the kernel that holds half its mass within the nearest neighbour's reach."""
    reach = np.zeros(len(grouped.counts))
    for group in np.flatnonzero(grouped.counts > 1).tolist():
        own = grouped.group(group).centred
        lengths = np.einsum("ji,ji->i", own, own)
        # A mean over so many rows is precise enough, and keeps the work linear.
        asked = random.permutation(len(lengths))[:NEIGHBOUR_QUERIES]
        nearest = []
        for rows in np.array_split(asked, ceil(len(asked) / 64)):
            squares = (-2 * own[:, rows].T) @ own
            squares += lengths
            squares[np.arange(len(rows)), rows] = np.inf
            nearest += np.linalg.norm(own[:, rows] - own[:, squares.argmin(1)], axis=0).tolist()
        reach[group] = np.mean(nearest)
    return np.asarray(reach / np.sqrt(chdtri(max(len(grouped.values), 1), 0.5)))


def exact_shares(grouped: GroupedRows, widths: Floats, slopes: Floats, constant: float) -> Floats:
    """Each kernel's mass on either side of a linear boundary: (2, rows)."""
    margin = slopes @ grouped.values + constant
    scale = widths[grouped.codes] * np.linalg.norm(slopes)
    second = np.where(scale > 0, ndtr(margin / np.where(scale > 0, scale, 1)), margin > 0)
    return np.array([1 - second, second])


def simulated_shares(
    grouped: GroupedRows,
    widths: Floats,
    classify: Callable[[Floats], Ints],
    random: np.random.Generator,
) -> Floats:
    """Each kernel's share of calls for each group: (groups, rows)."""
    draws, spread = ceil(BOLSTERING_DRAWS / len(grouped)), widths[grouped.codes]
    shares = np.zeros((len(widths), len(grouped)))
    for _ in range(draws):
        moved = grouped.values + spread * random.standard_normal(grouped.values.shape)
        shares += indicators(classify(moved), len(widths))
    return shares / draws
