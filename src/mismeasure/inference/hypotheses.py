"""Hypothesis tests as results that can explain themselves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtrc, fdtrc

from mismeasure.data.arrays import Floats
from mismeasure.inference.algebra import invert_information


@dataclass(frozen=True, repr=False)
class HypothesisTest:
    """A test of `null`. If it cannot be made, its numbers are NaN and `note` says why."""

    name: str
    null: str
    statistic: float = np.nan
    df: float | tuple[float, float] = np.nan
    pvalue: float = np.nan
    note: str = ""

    @classmethod
    def chi_square(cls, name: str, null: str, statistic: float, df: float, note: str = "") -> Self:
        statistic = max(float(statistic), 0.0)
        return cls(name, null, statistic, df, float(chdtrc(df, statistic)), note)

    @classmethod
    def f(cls, name: str, null: str, statistic: float, df: tuple[float, float]) -> Self:
        return cls(name, null, float(statistic), df, float(fdtrc(*df, statistic)))

    @classmethod
    def wald(cls, name: str, null: str, estimates: Floats, covariance: Floats) -> Self:
        """That the estimates are all 0."""
        statistic = float(estimates @ invert_information(covariance) @ estimates)
        if np.isnan(statistic) or not len(estimates):
            return cls(name, null, note="the estimates to be tested have no covariance matrix")
        return cls.chi_square(name, null, statistic, len(estimates))

    @classmethod
    def hotelling(
        cls, name: str, null: str, estimates: Floats, covariance: Floats, df: Floats
    ) -> Self:
        """Wald's statistic, referred to F because each estimate's variance has only `df`."""
        test, n_tested = cls.wald(name, null, estimates, covariance), len(estimates)
        if not test.available or np.isinf(df).all():
            return test
        mean_df = n_tested / (1 / df).sum()
        error_df = mean_df - n_tested + 1
        if not error_df > 0:
            return cls(name, null, note="there are too few clusters for a robust test")
        ratio = test.statistic * error_df / (mean_df * n_tested)
        return replace(test, pvalue=float(fdtrc(n_tested, error_df, ratio)))

    @classmethod
    def likelihood_ratio(cls, name: str, null: str, full: float, nested: float, df: int) -> Self:
        return cls.chi_square(name, null, 2 * (full - nested), df)

    @property
    def available(self) -> bool:
        return not np.isnan(self.pvalue)

    def __repr__(self) -> str:
        if not self.available:
            return f"{self.name}: not available ({self.note})"
        df = " and ".join(f"{part:.6g}" for part in np.atleast_1d(self.df))
        result = f"{self.name}: {self.statistic:.4g} on {df} df, p = {self.pvalue:.3g}"
        return f"{result} (null: {self.null}){self.note and '; ' + self.note}"
