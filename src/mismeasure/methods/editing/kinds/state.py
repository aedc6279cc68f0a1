"""What a fit of `mm.editing` keeps and saves, and plain views of it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.records import Axes
from mismeasure.methods.editing.core.transform import block_table
from mismeasure.methods.editing.kinds.model import EditingModel
from mismeasure.results.fit import Fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EditingState(Fit):
    model: EditingModel
    stratum_counts: Annotated[Ints, Axes("strata")]
    n_judged: int  # all the rows, or a sample of partitioned ones
    flagged: Annotated[Ints, Axes("kinds")]  # the outliers among those, by their likeliest kind

    @property
    def formula(self) -> str:
        """As fitted, with its logarithms written out."""
        return self.model.transform.fitted_formula

    @property
    def coef(self) -> pd.DataFrame:
        """Terms by responses; with strata, for each stratum that has its own fit."""
        return self._by_block(self.model.transform.uncentre @ self.model.coef, "term")

    @property
    def sigma(self) -> pd.DataFrame:
        """The scale of the logs of true values around their regression."""
        return self._by_block(self.model.sigma, "response")

    @property
    def shares(self) -> "pd.Series[float]":
        """The share of records that is allowed for, by kind of error."""
        names = pd.Index([kind.name for kind in self.model.kinds], name="kind")
        return pd.Series(self.model.shares, names, name="share", copy=True)

    @property
    def sight(self) -> "pd.Series[float]":
        """By response, the factor under which an error does not stand out."""
        return pd.Series(self.model.sight, self.model.transform.responses, name="sight", copy=True)

    @property
    def strata(self) -> pd.DataFrame:
        """Each stratum's usable rows, and whether they bear a fit of its own."""
        status = np.where(self.model.block_of_stratum[:-1] > 0, "own", "too_small")
        index = pd.Index(self.model.transform.strata, name="stratum")
        return pd.DataFrame({"rows": self.stratum_counts, "status": status}, index)

    def _by_block(self, values: Floats, rows: str) -> pd.DataFrame:
        own = np.flatnonzero(self.model.block_of_stratum)
        blocks = self.model.block_of_stratum[own] if len(own) else [0]
        return block_table(self.model.transform, values[blocks], rows, own.tolist())
