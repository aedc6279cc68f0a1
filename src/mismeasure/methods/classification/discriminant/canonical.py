"""Canonical functions, and the classical tests."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy.special import chdtrc

from mismeasure.data.arrays import Floats
from mismeasure.data.records import Axes
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.classification.scatter import GroupedRows, GroupMeans, independent, whitener

SAME_MEANS = "the groups have the same means"


@dataclass(frozen=True, eq=False)
class CanonicalAnalysis(GroupMeans):
    """Sufficient statistics for the variables in the rule. Groups count by size."""

    covariance: Annotated[Floats, Axes("variables", "variables")]  # pooled within groups

    @cached_property
    def _canonical(self) -> tuple[Floats, Floats]:
        white = whitener(self.covariance)
        _, roots, directions = np.linalg.svd(self.between @ white.T, full_matrices=False)
        count = min(len(white), len(self.counts) - 1)
        raw = directions[:count] @ white
        signs = [np.sign(row[np.abs(row).argmax()]) for row in raw * self.deviations]
        return roots[:count] ** 2 / self.df, raw.T * signs

    @property
    def deviations(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    @property
    def eigenvalues(self) -> Floats:
        return self._canonical[0]

    @property
    def coefficients(self) -> Floats:
        """(variables, functions), scaled so that scores have variance 1 within groups."""
        return self._canonical[1]

    @property
    def log_wilks(self) -> float:
        return float(-np.log1p(self.eigenvalues).sum())

    def scores(self, values: Floats) -> Floats:
        """(rows, functions) from (rows, variables)."""
        return (values - self.centre) @ self.coefficients

    @property
    def _bartlett_factor(self) -> float:
        groups, p = self.means.shape
        return float(self.counts.sum() - 1 - (groups + p) / 2)

    def rao_test(self) -> HypothesisTest:
        name, p, m = "Wilks' lambda (Rao's F)", len(self.covariance), len(self.counts) - 1
        if not p:
            return HypothesisTest(name, SAME_MEANS, note="the rule has no variables")
        t = ((p * p * m * m - 4) / (p * p + m * m - 5)) ** 0.5 if p * p + m * m > 5 else 1
        df = (p * m, t * self._bartlett_factor - p * m / 2 + 1)
        statistic = np.expm1(-self.log_wilks / t) * df[1] / df[0]
        return HypothesisTest.f(name, SAME_MEANS, statistic, df)

    def bartlett_tests(self) -> dict[str, Any]:
        """Columns for each function's test that it and all later ones separate nothing."""
        (groups, p), skipped = self.means.shape, np.arange(len(self.eigenvalues))
        log_wilks = np.array([-np.log1p(self.eigenvalues[first:]).sum() for first in skipped])
        statistic, df = -self._bartlett_factor * log_wilks, (p - skipped) * (groups - 1 - skipped)
        return {"chi_square": statistic, "df": df, "pvalue": chdtrc(df, statistic)}


@dataclass(frozen=True)
class BoxTest:
    """Box's M, with both of its approximate tests."""

    m: float
    chi_square: HypothesisTest
    f: HypothesisTest


def box_test(grouped: GroupedRows) -> BoxTest:
    name, null = "Box's M", "the groups have the same covariance matrix"
    groups, p = grouped.means.shape
    df, dfs = grouped.df, grouped.counts - 1
    log_determinants = []
    if 0 < p <= dfs.min():
        for group in range(groups):
            alone = grouped.group(group)
            if independent(alone).all():
                log_determinants.append(np.linalg.slogdet(alone.pooled)[1])
    if len(log_determinants) < groups:
        note = "a group's covariance matrix is singular" if p else "the rule has no variables"
        unavailable = HypothesisTest(name, null, note=note)
        return BoxTest(np.nan, unavailable, unavailable)
    m = max(float(df * np.linalg.slogdet(grouped.pooled)[1] - dfs @ log_determinants), 0.0)
    df1 = (groups - 1) * p * (p + 1) // 2
    c1 = ((1 / dfs).sum() - 1 / df) * (2 * p * p + 3 * p - 1) / (6 * (p + 1) * (groups - 1))
    c2 = ((1 / dfs**2).sum() - 1 / df**2) * (p - 1) * (p + 2) / (6 * (groups - 1))
    df2 = float((df1 + 2) / abs(c2 - c1**2))
    if c2 > c1**2:
        statistic = m * (1 - c1 - df1 / df2) / df1
    else:
        bound = df2 / (1 - c1 + 2 / df2)
        statistic = df2 * m / (df1 * (bound - m)) if m < bound else np.inf
    chi_square = HypothesisTest.chi_square(name, null, m * (1 - c1), df1)
    return BoxTest(m, chi_square, HypothesisTest.f(name, null, statistic, (df1, df2)))
