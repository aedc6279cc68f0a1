"""True prevalence, for everyone and then for each group, from rates or from checked rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import xlog1py, xlogy

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import rows_by_code
from mismeasure.data.knowledge import Rate, share
from mismeasure.inference.intervals import beta_interval, critical_value, wilson_interval
from mismeasure.inference.optimise import Point, maximise
from mismeasure.inference.profile import HeldSearch, Profile
from mismeasure.inference.sandwich import Influence, sandwich, total_covariance
from mismeasure.methods.descriptive.cells import LabelCounts, LabelledRows


def apparent(cells: LabelCounts) -> tuple[Floats, Floats]:
    """The share labelled 1, and the number of rows behind it."""
    weight = np.vstack([cells.weight.sum(axis=0), cells.weight])
    return weight[:, 1] / weight.sum(axis=1), np.r_[cells.total_rows, cells.rows]


def _with_overall(overall: float, variances: Floats, cells: LabelCounts) -> Floats:
    """The covariance of a weighted mean of independent groups, and of the groups."""
    covariance = np.diag(np.r_[overall, variances])
    shares = cells.weight.sum(axis=1) / cells.weight.sum()
    covariance[0, 1:] = covariance[1:, 0] = variances * shares
    return covariance


@dataclass(frozen=True)
class FromRates:
    """Rogan and Gladen's estimate. Neither it nor its limits are yet cut to [0, 1]."""

    cells: LabelCounts
    knowledge: tuple[Rate, Rate]

    @property
    def rates(self) -> Floats:
        return np.array([share(rate) for rate in self.knowledge])

    @property
    def studied(self) -> Floats:
        """The size of each rate's validation study; infinite if the rate is known."""
        return np.array([rate[1] if isinstance(rate, tuple) else np.inf for rate in self.knowledge])

    def methods(self, is_independent: bool) -> tuple[str, ...]:
        if np.isfinite(self.studied).any():
            return "lang_reiczigel", "profile"
        return "wilson" if is_independent else "korn_graubard", "profile"

    def estimates(self) -> Floats:
        return _undone(apparent(self.cells)[0], self.rates)

    def covariance(self) -> Floats:
        """What independent rows give, with the rates taken as known."""
        q, rows = apparent(self.cells)
        variances = q * (1 - q) / rows / (1 - self.rates.sum()) ** 2
        return _with_overall(variances[0], variances[1:], self.cells)

    def outside(self) -> Floats:
        """The covariance that comes from the validation studies."""
        p, rates = self.estimates(), self.rates
        slopes = np.column_stack([p - 1, p]) / (1 - rates.sum())
        return np.asarray((slopes * rates * (1 - rates) / self.studied) @ slopes.T)

    def contributions(self, rows: LabelledRows) -> Floats:
        """For each row, a number whose mean is the prevalence."""
        return _undone(rows.label, self.rates)

    def limits(self, level: float, method: str, factors: Floats) -> Floats:
        """Each estimate is taken to rest on its rows times its factor."""
        q, rows = apparent(self.cells)
        rows = rows * factors
        if method == "korn_graubard":
            return _undone(np.array(beta_interval(q * rows, rows, level)), self.rates)
        if method == "wilson":
            return _undone(np.array(wilson_interval(q * rows, rows, level)), self.rates)
        if method == "profile":
            return np.array([self._profile(*part, level) for part in zip(q, rows, strict=True)]).T
        z, studied = critical_value(level), self.studied + 2
        q, rows = (q * rows + z * z / 2) / (rows + z * z), rows + z * z
        rates = self.rates + (1 - 2 * self.rates) / studied  # one more error, and one more success
        p, (of_zeros, of_ones) = _undone(q, rates), rates * (1 - rates) / studied
        if rates.sum() >= 1:
            return np.array([np.zeros(len(q)), np.ones(len(q))])
        centre = p + 2 * z * z * (p * of_ones - (1 - p) * of_zeros)
        variance = q * (1 - q) / rows + p**2 * of_ones + (1 - p) ** 2 * of_zeros
        margin = z * np.sqrt(variance) / (1 - rates.sum())
        return np.array([centre - margin, centre + margin])

    def _profile(self, q: float, rows: float, level: float) -> tuple[float, float]:
        is_known = np.isinf(self.studied)
        totals = np.r_[rows, np.where(is_known, 0, self.studied)]
        counts = totals * np.r_[q, self.rates]

        def objective(theta: Floats) -> Point | None:
            p, a, b = theta
            if a + b >= 1:
                return None
            probabilities = np.array([a + (1 - a - b) * p, a, b]).clip(1e-13, 1 - 1e-13)
            slopes = np.array([[1 - a - b, 1 - p, -p], [0, 1, 0], [0, 0, 1]])
            value = (xlogy(counts, probabilities) + xlog1py(totals - counts, -probabilities)).sum()
            ones, zeros = counts / probabilities, (totals - counts) / (1 - probabilities)
            information = (slopes.T * (ones / probabilities + zeros / (1 - probabilities))) @ slopes
            information[0, 1:] = information[1:, 0] = information[0, 1:] + ones[0] - zeros[0]
            return Point(float(value), (ones - zeros) @ slopes, information)

        lower = np.r_[0, np.where(is_known, self.rates, 0)]
        upper = np.r_[1, np.where(is_known, self.rates, 1)]
        start = np.r_[_undone(np.asarray(q), self.rates).clip(0.01, 0.99), self.rates]
        best = maximise(objective, start, lower=lower, upper=upper)
        step = np.sqrt((q * (1 - q) + 1 / rows) / rows) / (1 - self.rates.sum())
        search = partial(HeldSearch, objective, best, 0, (lower, upper))
        return Profile(search, best.theta[0], step, (0, 1)).limits(level)


def _undone(labelled: Floats, rates: Floats) -> Floats:
    return np.asarray((labelled - rates[0]) / (1 - rates.sum()))


@dataclass(frozen=True)
class FromChecks:
    """Each cell's share of true 1s, weighted by its size; right however cells were sampled."""

    cells: LabelCounts

    def methods(self, is_independent: bool) -> tuple[str, ...]:
        return ("wilson",)

    @property
    def rates(self) -> Floats:
        table = self.cells.table
        with np.errstate(invalid="ignore"):
            return np.asarray(table[[0, 1], [1, 0]] / table.sum(axis=1))

    def estimates(self) -> Floats:
        return self._sum(self.cells.truly_one)

    def covariance(self) -> Floats:
        u = self.cells.truly_one
        within = u * (1 - u) / self.cells.checked.clip(1e-300)
        variances = self._sum(within, power=2) + self._between()
        return _with_overall(variances[0], variances[1:], self.cells)

    def outside(self) -> Floats:
        return np.zeros((1 + len(self.cells.groups),) * 2)

    def contributions(self, rows: LabelledRows) -> Floats:
        """For each row, a number whose mean is the prevalence."""
        of_cell = self.cells.truly_one[rows.group, rows.label.astype(np.intp)]
        return np.asarray(of_cell + rows.true_residuals())

    def limits(self, level: float, method: str, factors: Floats) -> Floats:
        """Each estimate is taken to rest on its rows times its factor."""
        overall = FromChecks(self.cells.scaled(factors[0]))
        groups = FromChecks(self.cells.scaled(factors[1:]))
        return np.hstack([overall._limits(level)[:, :1], groups._limits(level)[:, 1:]])

    def _limits(self, level: float) -> Floats:
        gaps = self.cells.truly_one_limits(level) - self.cells.truly_one
        between = critical_value(level) ** 2 * self._between()
        below, above = (np.sqrt(self._sum(gap**2, power=2) + between) for gap in gaps)
        return np.array([self.estimates() - below, self.estimates() + above])

    def _sum(self, values: Floats, power: int = 1) -> Floats:
        """Over cells, weighted by a power of their shares of the whole, and of their group."""
        weight = self.cells.weight
        overall = ((weight / weight.sum()) ** power * values).sum()
        shares = weight / weight.sum(axis=1, keepdims=True)
        return np.asarray(np.r_[overall, (shares**power * values).sum(axis=1)])

    def _between(self) -> Floats:
        """The variance that comes from the sizes of the cells."""
        spread = self._sum(self.cells.truly_one**2) - self.estimates() ** 2
        return np.asarray(spread.clip(0) / apparent(self.cells)[1])


def robust_shares(
    rows: LabelledRows, contributions: Floats, means: Floats
) -> tuple[Floats, Floats]:
    """The covariance and df of the mean of `contributions`, overall and in each group.

    Each group is a subpopulation with leverages and df of its own, so they are taken one by one.
    """
    from scipy.sparse import csr_array, hstack

    sampling, sizes = rows.frame.sampling, rows.counts.weight.sum(axis=1)
    overall = (contributions - means[0])[:, None] / sizes.sum()
    within = (contributions - means[1:][rows.group]) / sizes[rows.group]
    found = [sandwich(Influence(overall), sampling)]
    if len(sizes) == 1:
        return np.full((2, 2), found[0].covariance), found[0].df.repeat(2)
    for members in rows_by_code(rows.group):
        found.append(sandwich(Influence(within[members, None]), sampling.take(members)))
    by_group = csr_array((within, rows.group, np.arange(len(within) + 1)))
    joint = total_covariance(hstack([csr_array(overall), by_group], "csr"), sampling)
    variances = np.array([each.covariance[0, 0] for each in found])
    scales = np.sqrt(variances.clip(0) / joint.diagonal().clip(1e-300))
    return joint * np.outer(scales, scales), np.concatenate([each.df for each in found])
