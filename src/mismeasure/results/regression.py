"""What every regression has: its designs, profile intervals, kept tests, and refits."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np

from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import Design, Unseen
from mismeasure.data.formula.parse import Formula, Term
from mismeasure.data.frame import ModelFrame
from mismeasure.data.records import NOT_SAVED
from mismeasure.inference.estimates import Estimates
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.intervals import Interval, ZeroTest
from mismeasure.inference.profile import USUAL_LEVEL
from mismeasure.inference.variance import Solution, profile_of, variance, variance_findings
from mismeasure.results.fit import Fit
from mismeasure.results.result import require_rows


@dataclass(frozen=True)
class KeptInterval:
    """A profile at the usual level, as a saved fit keeps it."""

    lower: float
    upper: float
    statistic: float
    df: float
    pvalue: float

    def limits(self, level: float) -> tuple[float, float]:
        return require_rows((self.lower, self.upper) if level == USUAL_LEVEL else None)

    def test(self) -> ZeroTest:
        return ZeroTest(self.statistic, self.df, self.pvalue)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionFit(Fit):
    has_coefficients: ClassVar[bool] = True  # whether each term has its own

    formula: Formula
    designs: dict[str, Design]
    profiled: tuple[str, ...] = ()  # the parameters whose default interval is a profile
    # These two are filled when first asked for, or before saving.
    tests: dict[str, HypothesisTest] = field(default_factory=dict)
    intervals: dict[str, KeptInterval] = field(default_factory=dict)
    frame: ModelFrame | None = field(default=None, metadata=NOT_SAVED)
    solution: Solution | None = field(default=None, metadata=NOT_SAVED)
    fitter: Callable[[ModelFrame], Any] | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def of(
        cls,
        frame: ModelFrame,
        solution: Solution | Estimates,
        findings: Iterable[Finding],
        robust: bool = False,
        **own: Any,
    ) -> Self:
        """With the fields that every regression fills alike. `robust` is as in `variance`."""
        if isinstance(solution, Estimates):
            estimates = solution
        else:
            estimates = variance(solution, frame.sampling, robust)
            loglik = solution.loglik if frame.sampling.is_independent else np.nan
            own |= {"solution": solution, "loglik": loglik, "convergence": solution.convergence}
        if repeated := [name for name, n in Counter(estimates.names).items() if n > 1]:
            raise InputError(f"Two parameters would be called {repeated[0]!r}; rename the column.")
        return cls(
            estimates=estimates,
            nobs=frame.sampling.nobs,
            row_count=frame.row_count,
            findings=(*findings, *variance_findings(estimates, frame.sampling), *frame.findings),
            formula=frame.formula,
            designs=dict(frame.designs),
            frame=frame,
            **own,
        )

    def refit(self, terms: str | Sequence[str | Term]) -> Self:
        """The same rows and options with other fixed terms, as "a + b" or a list."""
        fit = require_rows(self.fitter)(require_rows(self.frame).with_terms(terms))
        return cast(Self, replace(fit, fitter=self.fitter, source=self.source))

    def parameters_of(self, term: Term) -> list[str]:
        """The names of a term's coefficients, less any that are aliased."""
        return [p.name for p in self.estimates.parameters if p.term == term]

    @property
    def required_terms(self) -> tuple[Term, ...]:
        """Terms that every refit must hold, such as a misclassified regressor."""
        return ()

    @property
    def has_likelihood(self) -> bool:
        """Whether likelihood ratios between its refits hold."""
        return not (np.isnan(self.loglik) or self.estimates.is_sandwich)

    def _test(self, name: str, make: Callable[[], HypothesisTest]) -> HypothesisTest:
        if name not in self.tests:
            self.tests[name] = make()
        return self.tests[name]

    def _rows_to_predict(self, data: Data) -> tuple[Dataset, Unseen]:
        """New rows, or the fit's own: among those, one that was left out may hold any category."""
        if data is None:
            return require_rows(self.frame).dataset, "missing"
        return Dataset.open(data, self._inputs()), "raise"

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        names = {None: self.profiled, "profile": self.names, "wald": ()}[method]
        return {name: self._profile(name) for name in names if name not in self.undetermined}

    @cached_property
    def _profiles(self) -> dict[str, Interval]:
        return dict(self.intervals)

    def _profile(self, name: str) -> Interval:
        if name not in self._profiles:
            index = self.names.index(name)
            self._profiles[name] = profile_of(require_rows(self.solution), self.estimates, index)
        return self._profiles[name]

    def _for_saving(self) -> Self:
        self.summary()
        columns = ["lower", "upper", "statistic", "df", "pvalue"]
        rows = self.tidy().loc[list(self.profiled), columns].to_numpy().tolist()
        kept = {name: KeptInterval(*row) for name, row in zip(self.profiled, rows, strict=True)}
        return replace(self, intervals=kept)

    def _inputs(self) -> list[str]:
        return self.formula.covariate_columns

    def _outcome(self) -> str:
        return self.formula.response_columns[0]
