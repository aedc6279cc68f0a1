"""The means of (x, y, xy) at each value of the instrument, and Mahajan's closed form in them.

Everything here works on many sets of cells at once, such as the nodes of a grid.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.records import NOT_SAVED, Axes
from mismeasure.inference.estimates import Estimates, unnamed
from mismeasure.methods.regression.instrument.rows import InstrumentRows

QUANTITIES = ("effect", "mean_0", "mean_1", "false_positive", "false_negative")
EFFECT, MEAN_0, MEAN_1, FALSE_POSITIVE, FALSE_NEGATIVE = range(len(QUANTITIES))
RATES = slice(FALSE_POSITIVE, None)
ROUNDING = 1e-10

# (x, y, xy) as a linear function of (1, y), where x is 0 and where it is 1.
_IN_Y = np.array([[[0.0, 0], [0, 1], [0, 0]], [[1, 0], [0, 1], [0, 1]]])


@dataclass(frozen=True)
class CellMeans:
    """Means in which y has been replaced by (y − origin)/unit."""

    means: Floats  # (..., values, 3)
    covariance: Floats  # (..., 3·values, 3·values), as if no rows shared a cluster
    counts: Floats  # (..., values), effective numbers of rows
    origin: float = 0.0
    unit: float = 1.0
    # The means under weights, clusters or a survey; other estimates may follow them.
    robust: Estimates | None = field(default=None, metadata=NOT_SAVED)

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
    def of(cls, rows: InstrumentRows) -> Self:
        """The plain means at those values of the instrument that occur."""
        occurs, sampling = rows.counts.any(axis=1), rows.sampling
        totals = rows.counts[occurs].sum(axis=1)

        def sums(weights: Floats, counts: Floats) -> Floats:
            weighted = weights * rows.standard
            powers = (counts, rows.totals(weighted), rows.totals(weighted * rows.standard))
            return np.asarray(np.stack(powers, axis=-1)[occurs] / totals[:, None, None])

        first = squared = sums(rows.weights, rows.counts)
        if sampling.weights is not sampling.counts:
            squared = sums(sampling.squared_weights, rows.totals(sampling.squared_weights))
        cells = cls.from_sums(first, squared / totals[:, None, None], rows.origin, rows.unit)
        cells = replace(cells, counts=totals)
        if sampling.is_independent:
            return cells
        position = (np.cumsum(occurs) - 1)[rows.v]
        deviations = moments(rows.x, rows.standard) - cells.means.take(position, axis=0)
        influence = np.zeros((len(position), *cells.means.shape))
        influence[np.arange(len(position)), position] = deviations / totals[position, None]
        means = cells.means.ravel()
        robust = rows.estimates(unnamed(len(means)), means, influence.reshape(len(position), -1))
        return replace(cells, robust=robust)

    def spread(self, jacobian: Floats) -> tuple[Floats, Floats]:
        """The covariance and the df of functions of the means."""
        if self.robust is None:
            return jacobian @ self.covariance @ jacobian.T, np.full(len(jacobian), np.inf)
        padded = np.pad(jacobian, [(0, 0), (0, len(self.robust.values) - jacobian.shape[1])])
        return padded @ self.robust.covariance @ padded.T, self.robust.df_of(np.nan_to_num(padded))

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

    def row_influence(self, gradient: Floats, rows: InstrumentRows) -> Floats:
        """How one unit in each row of the cells' own sample moves a function of their means."""
        position = (np.cumsum(rows.counts.any(axis=1)) - 1)[rows.v]
        intercepts, slopes = self.influence(gradient)[position, rows.cell % 2].T
        return np.asarray((intercepts + slopes * rows.standard) / self.counts[position])


def moments(x: Floats, y: Floats) -> Floats:
    return np.column_stack([x, y, x * y])


def _deviations(means: Floats) -> Floats:
    return np.asarray(_IN_Y - means[..., None, :, None] * [1, 0])


@dataclass(frozen=True)
class ClosedForm:
    """The raw solution in y's own units. With no real root the effect is 0 and the rates NaN."""

    values: Annotated[Floats, Axes(len(QUANTITIES))]  # with leading axes for many sets of cells
    jacobian: Floats  # (..., QUANTITIES, 3·values), by the cells' means
    covariance: Floats
    discriminant: Floats
    misfit: Floats  # Hansen's J, on 2·values − 4 degrees of freedom

    @property
    def errors(self) -> Floats:
        return np.asarray(np.sqrt(self.covariance.diagonal(0, -2, -1).clip(0)))


def closed_form(cells: CellMeans) -> ClosedForm:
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


def raw_values(cells: CellMeans) -> Floats:
    """The closed form of one resample's cells; NaN if they say nothing."""
    return closed_form(cells).values if cells.is_informative else np.full(len(QUANTITIES), np.nan)


def units(cells: CellMeans) -> Floats:
    return np.array([cells.unit] * 3 + [1, 1])


def in_own_units(quantities: Floats, cells: CellMeans) -> Floats:
    return np.asarray(quantities * units(cells) + np.array([0, 1, 1, 0, 0]) * cells.origin)


def is_admissible(values: Floats, cells: CellMeans, is_binary: bool) -> Bools:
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


def off_the_lines(cells: CellMeans) -> tuple[Floats, Floats]:
    """The 2·values − 4 ways in which the means leave the two lines, and their gradients."""
    basis = np.column_stack([np.ones(len(cells.counts)), cells.reported])
    slopes = np.linalg.lstsq(basis, cells.means[:, 1:])[0][1]
    across = np.linalg.svd(basis)[0][:, 2:].T
    return (across @ cells.means[:, 1:]).ravel(), np.kron(across, np.c_[-slopes, np.eye(2)])


def _fit_lines(cells: CellMeans) -> tuple[Floats, Floats, Floats]:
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
        by_cell: Floats = np.einsum("...ab,kl->...kalb", block, np.eye(size))
        return by_cell.reshape(*batch, 2 * size, 3 * size)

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
