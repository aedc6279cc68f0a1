"""What a contamination fit keeps and saves, and plain views of it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.records import Among, Axes
from mismeasure.methods.editing.contamination.mixture.model import ContaminationModel
from mismeasure.methods.editing.contamination.mixture.parameters import block_size
from mismeasure.methods.editing.contamination.strata import STATUSES
from mismeasure.methods.editing.core.transform import block_table
from mismeasure.results.fit import Fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ContaminationState(Fit):
    model: ContaminationModel
    # Of each block's coefficients by response, then of the lower triangle of its Σ.
    block_errors: Annotated[Floats, Axes("main blocks", "block parameters")]
    loglik_gaussian: float
    n_parameters_gaussian: int
    n_outliers: int
    n_exact_rows: int  # above 0 only in a degenerate fit
    trace: Annotated[Floats, Axes("iterates", "shared parameters")]  # along the search
    stratum_status: Annotated[Ints, Axes("strata"), Among(range(len(STATUSES)))]
    stratum_counts: Annotated[Ints, Axes("strata")]

    @property
    def family(self) -> str:
        return self.model.transform.family

    @property
    def formula(self) -> str:
        """As fitted, with its logarithms written out."""
        return self.model.transform.fitted_formula

    @property
    def rate(self) -> float:
        """The share of records that carry an error."""
        return np.nan if "rate" in self.undetermined else self.model.main.rate

    @property
    def inflation(self) -> float:
        """An error's variance over the ordinary variance."""
        return self.model.main.inflation

    @property
    def unit_shares(self) -> "pd.Series[float]":
        return pd.Series(self.model.main.shares, self.model.unit_labels, name="share")

    @property
    def coef(self) -> pd.DataFrame:
        """Terms by responses; with strata, for each stratum that has its own fit."""
        return self._by_block(self.model.transform.uncentre @ self.model.main.coef, "term")

    @property
    def sigma(self) -> pd.DataFrame:
        """The covariance of true values around their regression, on the model's scale."""
        return self._by_block(self.model.main.sigma, "response")

    @property
    def coef_errors(self) -> pd.DataFrame:
        _, q, p = self.model.main.coef.shape
        return self._by_block(self.block_errors[:, : q * p].reshape(-1, p, q).mT, "term")

    @property
    def sigma_errors(self) -> pd.DataFrame:
        _, q, p = self.model.main.coef.shape
        errors, (j, k) = np.empty(self.model.main.factor.shape), np.tril_indices(p)
        errors[:, j, k] = errors[:, k, j] = self.block_errors[:, q * p :]
        return self._by_block(errors, "response")

    @property
    def aic_gaussian(self) -> float:
        return 2 * self.n_parameters_gaussian - 2 * self.loglik_gaussian

    @property
    def bic_gaussian(self) -> float:
        return float(self.n_parameters_gaussian * np.log(self.nobs) - 2 * self.loglik_gaussian)

    @property
    def strata(self) -> pd.DataFrame:
        """Each stratum's usable rows and status: own, or why the pooled fit stands in."""
        status = [STATUSES[code] for code in self.stratum_status]
        index = pd.Index(self.model.transform.strata, name="stratum")
        return pd.DataFrame({"rows": self.stratum_counts, "status": status}, index)

    def _by_block(self, values: Floats, rows: str) -> pd.DataFrame:
        return block_table(self.model.transform, values, rows, self.model.own_strata)

    def _lengths(self) -> dict[str, int]:
        """The model checks "strata" and "shared parameters" against its own."""
        blocks, q, p = self.model.main.coef.shape
        return super()._lengths() | {
            "main blocks": blocks,
            "block parameters": block_size(q, p),
            "iterates": len(self.convergence.path),
        }
