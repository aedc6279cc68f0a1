"""The means of (x, y, xy) at each value of the instrument, and Mahajan's closed form in them.

Everything here works on many sets of cells at once, such as the nodes of a grid.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.inference.algebra import score_spread
from mismeasure.methods.regression.instrument.rows import Sample

QUANTITIES = ("effect", "mean_0", "mean_1", "false_positive", "false_negative")
EFFECT, MEAN_0, MEAN_1, FALSE_POSITIVE, FALSE_NEGATIVE = range(len(QUANTITIES))
RATES = slice(FALSE_POSITIVE, None)
ROUNDING = 1e-10

# (x, y, xy) as a linear function of (1, y), where x is 0 and where it is 1.
_IN_Y = np.array([[[0.0, 0], [0, 1], [0, 0]], [[1, 0], [0, 1], [0, 1]]])


@dataclass(frozen=True)
class Cells:
    """Means in which y has been replaced by (y − origin)/unit."""

    means: Floats  # (..., values, 3)
    covariance: Floats  # (..., 3·values, 3·values)
    counts: Floats  # (..., values), effective numbers of rows
    origin: float = 0.0
    unit: float = 1.0

    @classmethod
    def from_sums(cls, first: Floats, second: Floats, origin: float, unit: float) -> Self:
        """Independent cells from Σ a·(1, y, y²) and Σ a²·(1, y, y²), each (..., values, x, 3).

        The rows' shares a add to 1 in each cell.
        """
        means = np.einsum("xaj,...xj->...a", _IN_Y, first[..., :2])
        deviations = _deviations(means)
        products = second[..., [[0, 1], [1, 2]]]
        blocks = (deviations @ products @ deviations.mT).sum(axis=-3)
        size = means.shape[-2]
        covariance = np.einsum("...kab,kl->...kalb", blocks, np.eye(size))
        covariance = covariance.reshape(*means.shape[:-2], 3 * size, 3 * size)
        return cls(means, covariance, 1 / second[..., 0].sum(axis=-1), origin, unit)

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """The plain means at those values of the instrument that occur."""
        weighted = sample.weights * sample.standard
        powers = (sample.counts, sample.totals(weighted), sample.totals(weighted * sample.standard))
        sums = np.stack(powers, axis=-1)
        occurs = sums[..., 0].any(axis=1)
        counts = sums[occurs, :, :1].sum(axis=1, keepdims=True)
        first = sums[occurs] / counts
        cells = cls.from_sums(first, first / counts, sample.origin, sample.unit)
        if sample.clusters is None:
            return cells
        _, clusters = np.unique(sample.clusters, return_inverse=True)
        position = (np.cumsum(occurs) - 1)[sample.v]
        terms = moments(sample.x, sample.standard) - cells.means[position]
        terms *= (sample.weights / cells.counts[position])[:, None]
        totals = np.zeros((clusters.max() + 1, *cells.means.shape))
        np.add.at(totals, (clusters, position), terms)
        covariance = score_spread(totals.reshape(len(totals), -1), np.arange(len(totals)))
        return replace(cells, covariance=covariance)

    @property
    def reported(self) -> Floats:
        """The share of rows with x = 1 in each cell."""
        return self.means[..., 0]

    @property
    def is_informative(self) -> Bools:
        return np.asarray(np.ptp(self.reported, axis=-1) > ROUNDING)

    @property
    def first_stage(self) -> Floats:
        """The F statistic of equal shares, which takes the cells as independent."""
        variances = self.covariance.diagonal(0, -2, -1)[..., ::3]
        precision = 1 / np.maximum(variances, 0.5 / self.counts**2)
        pooled = np.average(self.reported, -1, precision, keepdims=True)
        squares = (precision * (self.reported - pooled) ** 2).sum(axis=-1)
        return np.asarray(squares / (self.counts.shape[-1] - 1))

    def regular_covariance(self) -> Floats:
        """The covariance, with one row's worth of spread added to cells where it is singular.

        A cell that happens to hold no x = 1 would otherwise prove that there can be none.
        """
        size = self.counts.shape[-1]
        split = self.covariance.reshape(*self.counts.shape, 3, size, 3)
        smallest = np.linalg.eigvalsh(np.einsum("...kakb->...kab", split))[..., 0]
        added = (smallest * self.counts < 1e-9) / self.counts**2 + 1e-12 / self.counts
        return np.asarray(self.covariance + added.repeat(3, axis=-1)[..., None] * np.eye(3 * size))

    def influence(self, gradient: Floats) -> Floats:
        """gradient · ((x, y, xy) − means), as intercept and slope in y: (..., values, x, 2)."""
        gradient = gradient.reshape(self.means.shape)
        return np.asarray(np.einsum("...a,...xaj->...xj", gradient, _deviations(self.means)))

    def row_influence(self, gradient: Floats, sample: Sample) -> Floats:
        """How one unit in each row of the cells' own sample moves a function of their means."""
        _, position = np.unique(sample.v, return_inverse=True)
        intercepts, slopes = self.influence(gradient)[position, sample.cell % 2].T
        return np.asarray((intercepts + slopes * sample.standard) / self.counts[position])


def moments(x: Floats, y: Floats) -> Floats:
    return np.column_stack([x, y, x * y])


def _deviations(means: Floats) -> Floats:
    return np.asarray(_IN_Y - means[..., None, :, None] * [1, 0])


@dataclass(frozen=True)
class ClosedForm:
    """The raw solution in y's own units. With no real root the effect is 0 and the rates NaN."""

    values: Floats  # (..., QUANTITIES)
    jacobian: Floats  # (..., QUANTITIES, 3·values), by the cells' means
    covariance: Floats
    discriminant: Floats
    misfit: Floats  # Hansen's J, on 2·values − 4 degrees of freedom

    @property
    def errors(self) -> Floats:
        return np.asarray(np.sqrt(self.covariance.diagonal(0, -2, -1).clip(0)))

    def _is_consistent(self) -> bool:
        return self.values.shape[-1:] == (len(QUANTITIES),)


def solve(cells: Cells) -> ClosedForm:
    """From the lines E[y] = k + θp and E[xy] = A + Bp in the share p of reports.

    With D = (B − k)² + 4θA, the effect is sign(θ)√D. The cells must be informative.
    """
    lines, by_means, misfit = _fit_lines(cells)
    k, theta, a, b = np.moveaxis(lines[..., None], -2, 0)
    dk, dtheta, da, db = np.moveaxis(by_means, -2, 0)
    discriminant = (b - k) ** 2 + 4 * theta * a
    is_real = (discriminant > 0) & (theta != 0)
    effect = np.where(is_real, np.copysign(np.abs(discriminant) ** 0.5, theta), np.nan)
    theta = np.where(is_real, theta, np.nan)
    deffect = ((b - k) * (db - dk) + 2 * a * dtheta + 2 * theta * da) / effect
    low, high = (b - k - effect) / (2 * theta), (b - k + effect) / (2 * theta)
    effect = np.nan_to_num(effect)
    values = [effect, (b + k - effect) / 2, (b + k + effect) / 2, low, 1 - high]
    derivatives = [
        deffect,
        (db + dk - deffect) / 2,
        (db + dk + deffect) / 2,
        ((db - dk - deffect) / 2 - low * dtheta) / theta,
        (high * dtheta - (db - dk + deffect) / 2) / theta,
    ]
    jacobian = np.stack(derivatives, axis=-2) * units(cells)[:, None]
    return ClosedForm(
        in_own_units(np.concatenate(values, axis=-1), cells),
        jacobian,
        jacobian @ cells.covariance @ jacobian.mT,
        np.asarray(discriminant[..., 0] * cells.unit**2),
        misfit,
    )


def raw_values(cells: Cells) -> Floats:
    """The closed form of one resample's cells; NaN if they say nothing."""
    return solve(cells).values if cells.is_informative else np.full(len(QUANTITIES), np.nan)


def units(cells: Cells) -> Floats:
    return np.array([cells.unit] * 3 + [1, 1])


def in_own_units(quantities: Floats, cells: Cells) -> Floats:
    return np.asarray(quantities * units(cells) + np.array([0, 1, 1, 0, 0]) * cells.origin)


def is_admissible(values: Floats, cells: Cells, is_binary: bool) -> Bools:
    """Whether some population has these values, and shares of reports like the cells'."""
    false_positive, false_negative = np.moveaxis(values[..., RATES], -1, 0)
    margins = [
        false_positive,
        false_negative,
        cells.reported.min(axis=-1) - false_positive,
        1 - false_negative - cells.reported.max(axis=-1),
    ]
    if is_binary:
        margins += [0.5 - np.abs(values[..., mean] - 0.5) for mean in (MEAN_0, MEAN_1)]
    return np.asarray(np.min(margins, axis=0) >= -ROUNDING)


def _fit_lines(cells: Cells) -> tuple[Floats, Floats, Floats]:
    """(k, θ, A, B) by two-step GMM, their derivatives by the means, and the misfit."""
    *batch, size = cells.counts.shape
    # Centring the shares keeps the equations well conditioned when the instrument is weak.
    centre = cells.reported.mean(axis=-1)
    basis = np.stack([np.ones_like(cells.reported), cells.reported - centre[..., None]], axis=-1)
    design = np.einsum("...kj,ab->...kabj", basis, np.eye(2)).reshape(*batch, 2 * size, 4)
    targets = cells.means[..., 1:].reshape(*batch, 2 * size, 1)

    def estimator(weighted: Floats) -> Floats:
        return np.linalg.solve(weighted.mT @ design, weighted.mT).astype(np.float64)

    def residuals_by_means(lines: Floats) -> Floats:
        block = np.concatenate([-lines[..., 1::2, :], np.tile(np.eye(2), (*batch, 1, 1))], axis=-1)
        return np.asarray(np.einsum("...ab,kl->...kalb", block, np.eye(size))).reshape(
            *batch, 2 * size, 3 * size
        )

    fitting = estimator(design * cells.counts.repeat(2, axis=-1)[..., None])
    by_means = residuals_by_means(fitting @ targets)
    misfit = np.zeros(batch)
    if size > 2:
        weight = np.linalg.inv(by_means @ cells.regular_covariance() @ by_means.mT)
        fitting = estimator(weight @ design)
        residuals = targets - design @ fitting @ targets
        misfit = (residuals.mT @ weight @ residuals)[..., 0, 0]
    fitting[..., ::2, :] -= centre[..., None, None] * fitting[..., 1::2, :]
    return (fitting @ targets)[..., 0], fitting @ by_means, misfit
