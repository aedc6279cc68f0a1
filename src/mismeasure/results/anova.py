"""Several fits to the same rows, side by side."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from scipy.special import chdtrc

from mismeasure.data.errors import InputError
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Table
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.results.checks import Check, frame_of
from mismeasure.results.fit import Fit
from mismeasure.results.regression import RegressionFit
from mismeasure.results.result import require_rows

CRITERIA = ("loglik", "aic", "bic")
NAME, NULL = "Likelihood ratio", "the smaller model is enough"


@dataclass(frozen=True)
class Candidate:
    """A fit is nested in one of the same `family` that has all its `parameters`, and more."""

    label: str
    fit: RegressionFit
    data: Hashable  # what else than the rows the likelihood is of
    family: Hashable
    parameters: frozenset[str]
    bounded: frozenset[str] = frozenset()  # parameters that cannot be negative
    is_laplace: bool = False

    def contains(self, other: "Candidate") -> bool:
        is_larger = self.fit.n_parameters > other.fit.n_parameters
        return is_larger and self.family == other.family and self.parameters >= other.parameters

    def has_data_of(self, other: "Candidate") -> bool:
        ours, theirs = (require_rows(each.fit.frame).used.index for each in (self, other))
        return self.data == other.data and ours.sort_values().equals(theirs.sort_values())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Check):
    """`statistic`, `df` and `pvalue` are those of the last test in the table."""

    labels: tuple[str, ...]
    fits: tuple[Fit, ...]
    against: tuple[int | None, ...]
    tests: tuple[HypothesisTest, ...]

    @property
    def table(self) -> pd.DataFrame:
        """One row for each model. `against` numbers the nested one that it is tested against."""
        columns = {
            "model": self.labels,
            "parameters": [fit.n_parameters for fit in self.fits],
            **{name: [getattr(fit, name) for fit in self.fits] for name in CRITERIA},
            "against": pd.array(self.against, "Int64"),
        }
        index = pd.RangeIndex(1, len(self.fits) + 1, name="no")
        return pd.DataFrame(columns, index).join(frame_of(self.tests, "no").set_axis(index))

    def tidy(self) -> pd.DataFrame:
        return self.table

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"models": self.table.astype({"against": float})}

    def _summary(self) -> Summary:
        table = self.table
        by_aic, by_bic = (self.labels[int(table[name].argmin())] for name in ("aic", "bic"))
        answer = f"AIC and BIC both prefer {by_aic}."
        if by_aic != by_bic:
            answer = f"AIC prefers {by_aic}; BIC prefers {by_bic}."
        notes = (f"No. {at}: {test.note}." for at, test in enumerate(self.tests, 1) if test.note)
        formats = dict.fromkeys(CRITERIA, "{:,.2f}".format) | {"df": "{:.0f}".format}
        return Summary(
            "Comparison of models", answer, [Table("Models", table, " ".join(notes), formats)]
        )


def compare(fits: Sequence[Any], labels: Sequence[str] | None = None) -> Comparison:
    """Each fit is tested against the largest that is nested in it."""
    if len(fits) < 2 or not all(hasattr(fit, "_candidate") for fit in fits):
        raise InputError("compare takes other results of mm.ordinal or mm.stereotype.")
    if not all(fit.has_likelihood for fit in fits):
        raise InputError(
            "Likelihoods ignore cluster=, weights and surveys, so compare fits made without them."
        )
    given: list[Candidate] = [fit._candidate() for fit in fits]
    if not all(given[0].has_data_of(other) for other in given[1:]):
        raise InputError(
            "The fits differ in their rows, outcome, counts or validation data, so their "
            "likelihoods cannot be compared; drop incomplete rows first, or use fit.refit(terms)."
        )
    is_laplace = any(model.is_laplace for model in given)
    models: list[Candidate] = [fit._candidate(True) for fit in fits] if is_laplace else given
    findings = [f for model in models for f in model.fit.convergence.findings()]
    if any(model.fit is not fit for model, fit in zip(models, fits, strict=True)):
        message = "Fits by quadrature were made again by Laplace's method, like the others."
        findings.append(Finding("refitted", message))
    against, tests = [], []
    for model in models:
        nested = [at for at, other in enumerate(models) if model.contains(other)]
        at = max(nested, key=lambda at: models[at].fit.n_parameters, default=None)
        against.append(None if at is None else at + 1)
        tests.append(HypothesisTest(NAME, NULL) if at is None else _test(model, models[at]))
    none = HypothesisTest(NAME, NULL, note="no model is nested in another")
    return Comparison(
        test=next((test for test in reversed(tests) if test.available), none),
        labels=tuple(labels or (model.label for model in models)),
        fits=tuple(model.fit for model in models),
        against=tuple(against),
        tests=tuple(tests),
        findings=tuple(findings),
    )


def _test(larger: Candidate, smaller: Candidate) -> HypothesisTest:
    df = larger.fit.n_parameters - smaller.fit.n_parameters
    test = HypothesisTest.likelihood_ratio(NAME, NULL, larger.fit.loglik, smaller.fit.loglik, df)
    bounded = len(larger.bounded - smaller.bounded)
    if bounded > 1:
        return replace(test, note="several parameters are tested at their bound, so p is too large")
    if bounded and test.statistic > 1e-6:
        pvalue = (test.pvalue + (chdtrc(df - 1, test.statistic) if df > 1 else 0)) / 2
        note = f"one parameter is tested at its bound, so p is the mean of {df - 1} and {df} df"
        return replace(test, pvalue=float(pvalue), note=note)
    return test
