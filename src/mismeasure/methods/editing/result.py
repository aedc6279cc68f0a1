"""A fitted contamination model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Data
from mismeasure.data.errors import counted
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Block, Table, number, percent
from mismeasure.display.summary import Summary
from mismeasure.inference.intervals import wald_interval
from mismeasure.methods.editing import diagnosis
from mismeasure.methods.editing.estimation import STATUSES
from mismeasure.methods.editing.model import ContaminationModel
from mismeasure.methods.editing.opening import Sample, open_sample
from mismeasure.methods.editing.reviewing import Review
from mismeasure.methods.editing.targets import Request
from mismeasure.results.legacy import PresentedFit
from mismeasure.results.result import recorded, require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_STRATA = 20
_KINDS = {
    "cov": "coefficient",
    "var": "positive",
    "inflation": "positive",
    "rate": "share",
    "unit": "share",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ContaminationFit(PresentedFit):
    kind = "contamination"

    model: ContaminationModel
    block_errors: Floats
    loglik_gaussian: float
    n_parameters_gaussian: int
    n_outliers: int
    n_exact_rows: int  # above 0 only in a degenerate fit
    trace: Floats  # the shared parameters along the search
    stratum_status: Ints
    stratum_counts: Ints
    sample: Sample | None = field(default=None, metadata=NOT_SAVED)

    @property
    def family(self) -> str:
        return self.model.recipe.family

    @property
    def formula(self) -> str:
        """As fitted, with its logarithms written out."""
        return self.model.recipe.fitted_formula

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
        return self._by_block(self.model.recipe.uncentre @ self.model.main.coef, "term")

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
        index = pd.Index(self.model.recipe.strata, name="stratum")
        return pd.DataFrame({"rows": self.stratum_counts, "status": status}, index)

    def predict(self, data: Data = None) -> Any:
        """For every row: the expected true value of each response, p_error, outlier and pattern.

        The frame is a Dask frame if the data was partitioned, and otherwise a pandas frame.
        """
        return self._sample(data).predictions(variances=False)

    def predict_variance(self, data: Data = None) -> Any:
        """The variance of each true value, given what its row reported."""
        return self._sample(data).predictions(variances=True)

    @recorded
    def review(
        self,
        threshold: Any = 0.01,
        weights: Any = None,
        totals: Any = None,
        by: Any = None,
        rule: str = "cautious",
        *,
        budget: int | None = None,
        ids: str | Sequence[str] = (),
        data: Data = None,
    ) -> Review:
        """Choose the records to check so that each total is right to within `threshold`.

        Args:
            threshold: The error that may stay, as a share of the total: one number, one for each
                response (a list or a dict), or with `by` a dict of either for each domain.
            weights: Sampling weights: a column's name, or a value for each row.
            totals: What errors are a share of, one for each response (and domain). By default
                predicted.
            by: Columns that form domains, each of whose totals must meet the threshold.
            rule: "cautious" bounds the actual error with 95% confidence; "expected" only its mean.
            budget: Select this many records, whatever the threshold needs.
            ids: Columns that identify records, to show in the table.
            data: Other rows to review with this fit.
        """
        request, sample = Request(threshold, totals, rule, budget), self._sample(data)
        selection = sample.select(request, weights, by, as_names("ids", ids))
        findings = list(self.findings)
        if data is not None:
            has_units = len(self.model.unit_labels) > 1
            findings = [
                *(finding for finding in findings if finding.code not in diagnosis.ABOUT_ROWS),
                *diagnosis.about_the_rows(sample.tally(), self.model.recipe, has_units),
            ]
        return Review.of(selection, [*findings, *sample.findings], self, sample)

    def _sample(self, data: Data) -> Sample:
        return require_rows(self.sample) if data is None else open_sample(self.model, data)

    def _by_block(self, values: Floats, rows: str) -> pd.DataFrame:
        recipe = self.model.recipe
        labels = recipe.design.names if rows == "term" else recipe.responses
        index: pd.Index[Any] = pd.Index(labels, name=rows)
        if self.model.stratified:
            strata = [recipe.strata[at] for at in self.model.own_strata]
            index = pd.MultiIndex.from_product([strata, labels], names=["stratum", rows])
        return pd.DataFrame(values.reshape(len(index), -1), index, recipe.responses, copy=True)

    def _kinds(self) -> list[str]:
        """What each named parameter is: coefficient, positive or share."""
        count = 0 if self.model.stratified else self.model.pooled.coef.size
        others = (_KINDS[name.partition("(")[0]] for name in self.names[count:])
        return [*["coefficient"] * count, *others]

    def _interval(self, level: float) -> tuple[Floats, Floats]:
        """Wald limits on the scale on which each parameter is unbounded."""
        kinds, values, errors = (
            np.array(self._kinds(), str),
            self.estimates,
            np.sqrt(self._variances()),
        )
        limits = np.array(wald_interval(values, errors, level))
        with np.errstate(all="ignore"):
            on_log = np.exp(wald_interval(np.log(values), errors / values, level))
            on_logit = expit(wald_interval(logit(values), errors / values / (1 - values), level))
        lower, upper = np.select(
            [kinds == "positive", kinds == "share"], [on_log, on_logit], limits
        )
        if any(finding.code == "many_small_strata" for finding in self.findings):
            is_biased = np.isin(self.names, ["rate", "inflation"])
            lower[is_biased] = upper[is_biased] = np.nan
        return lower, upper

    def _tested_against_zero(self) -> list[bool]:
        return [kind == "coefficient" for kind in self._kinds()]

    def _outcome(self) -> str:
        return ", ".join(self.model.recipe.responses)

    def _inputs(self) -> list[str]:
        return self.model.recipe.columns

    def _is_consistent(self) -> bool:
        at, strata = self.model.main, (len(self.model.recipe.strata),)
        return (
            super()._is_consistent()
            and len(self._kinds()) == len(self.names)
            and self.block_errors.shape == (len(at.coef), at.pairs.shape[1])
            and self.trace.shape == (len(self.convergence.path), len(at.shared))
            and self.stratum_status.shape == self.stratum_counts.shape == strata
            and set(self.stratum_status) <= set(range(len(STATUSES)))
        )

    def _content(self) -> dict[str, Any]:
        content = {
            "family": self.family,
            "formula": self.formula,
            "rate": self.rate,
            "inflation": self.inflation,
            "n_outliers": self.n_outliers,
            "n_exact_rows": self.n_exact_rows,
            **super()._content(),
            "loglik_gaussian": self.loglik_gaussian,
            "aic_gaussian": self.aic_gaussian,
            "bic_gaussian": self.bic_gaussian,
        }
        coef, sigma = self.coef, self.sigma
        if not self.model.stratified:
            return content | {"coef": coef, "sigma": sigma, "strata": self.strata}
        own = coef.index.unique("stratum")
        by_stratum = {
            "coef": {s: coef.loc[s] for s in own},
            "sigma": {s: sigma.loc[s] for s in own},
        }
        return content | by_stratum | {"strata": self.strata}

    def _answer(self) -> str:
        if self.n_exact_rows:
            return "The fit is degenerate, and its estimates mean nothing; see the finding."
        flagged = f"{counted(self.n_outliers, 'record')} of {self.row_count.total:,}"
        threshold = percent(self.model.outlier_threshold)
        answer = f"The probability of an error is above {threshold} for {flagged}."
        if np.isnan(self.rate):
            return f"The data show no sign of errors. {answer}"
        rate = f"About {percent(self.rate)} of the records carry an error"
        if slips := self.unit_shares.iloc[1:].sum():
            rate += f", and {percent(slips)} are in the wrong unit"
        return f"{rate}. {answer}"

    def _blocks(self) -> list[Block]:
        fixed = {name: " (fixed)" * (name not in self.names) for name in ("rate", "inflation")}
        inflation = number(self.inflation, 3) + fixed["inflation"]
        gaussian = f"AIC {self.aic_gaussian:,.1f}, BIC {self.bic_gaussian:,.1f}"
        facts = {
            "Family": self.family,
            "Formula": self.formula,
            "Error rate": "undetermined"
            if np.isnan(self.rate)
            else percent(self.rate) + fixed["rate"],
            "Inflation": f"{inflation}: an error's variance over the ordinary one",
            "Without errors": f"log-likelihood {self.loglik_gaussian:,.2f} ({gaussian})",
        }
        blocks: list[Block] = [self._fit_facts(facts)]
        blocks += [self._parameter_table()] if self.names else []
        if self.model.recipe.by:
            strata = self.strata.sort_values("status", key=lambda s: s == "own", kind="stable")
            note = "Strata with status own have their own coefficients and covariance."
            if len(strata) > SHOWN_STRATA:
                note = f"The first {SHOWN_STRATA} of {len(strata):,}. {note}"
            blocks.append(Table("Strata", strata.head(SHOWN_STRATA), note))
        return blocks

    def _assumptions(self) -> list[str]:
        return [
            f"True values are {self.family} around the regression, and the covariates are right.",
            "An error hits a whole record, and is a wider version of the ordinary spread.",
            "Predictions pull unusual but correct records towards the typical. Use them to choose "
            "what to check, not to overwrite the data.",
        ]

    def _summary(self) -> Summary:
        return Summary("Contamination model", self._answer(), self._blocks(), self._assumptions())

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        from mismeasure.methods.editing import plots

        path = {"path": partial(plots.search_path, self.convergence.path, self.trace)}
        return (plots.of_sample(self.sample.shown) if self.sample else {}) | path
