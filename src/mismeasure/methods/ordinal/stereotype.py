"""A fitted ordered stereotype model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_limit, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.parse import Formula, Term
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Table
from mismeasure.display.summary import Summary
from mismeasure.inference.identifiability import without
from mismeasure.methods.ordinal import plots
from mismeasure.methods.ordinal.findings import aliasing, separation
from mismeasure.methods.ordinal.fitting import MAX_PARAMETERS
from mismeasure.methods.ordinal.options import Request
from mismeasure.methods.ordinal.summary import strongest_effects
from mismeasure.models.families.cumulative import distinct_rows
from mismeasure.models.families.multinomial import Scored, fit_scores, log_chances
from mismeasure.models.mixed.model import Part
from mismeasure.models.mixed.prediction import prediction_frame, rows_to_predict
from mismeasure.results import anova as comparison
from mismeasure.results.grid import Covariates
from mismeasure.results.legacy import PresentedFit
from mismeasure.results.result import recorded, require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WEAK_EVIDENCE = 20.0  # of twice the log-likelihood that covariates gain, beyond their number


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StereotypeFit(PresentedFit):
    """The result of `mm.stereotype`. `values` is where the search stopped, undetermined or not."""

    kind = "stereotype"

    response: str
    levels: tuple[str, ...]
    location: Part
    values: Floats
    request: Request | None = field(default=None, metadata=NOT_SAVED)

    required_terms = ()
    has_likelihood = True

    @classmethod
    def of(cls, request: Request) -> Self:
        if request.formula.random or request.formula.offsets:
            raise InputError("The stereotype model takes no random effects and no offset.")
        categories, levels, findings = request.outcome()
        location, x = Part.identified(*Part.learn(request.formula, request.used))
        check_limit("parameters", 2 * len(levels) + x.shape[1], MAX_PARAMETERS)
        rows, weights = distinct_rows([categories, *x.T], request.used.weights(request.weights))
        scored = fit_scores(x[rows], categories[rows], weights, len(levels))
        names = [f"Intercept[{level}]" for level in levels[1:]]
        names += [*(f"score[{level}]" for level in levels[1:-1]), *location.names]
        totals = np.bincount(categories[rows], weights)
        gain = 2 * (scored.loglik - totals @ np.log(totals / totals.sum())) - x.shape[1]
        undetermined = tuple(compress(names, scored.undetermined))
        findings += [*aliasing(location.dropped), *scored.convergence.findings()]
        findings += _diagnose(scored, levels, undetermined, gain) if x.size else []
        if undetermined and not x.size:
            findings.append(Finding("weak_scores", "Without covariates there are no scores."))
        aliased = 0, len(location.dropped)
        estimates, covariance = without(
            np.pad(scored.undetermined, aliased, constant_values=True),
            np.pad(scored.values, aliased),
            np.pad(scored.covariance, aliased),
        )
        return cls(
            names=(*names, *location.dropped),
            estimates=estimates,
            covariance=covariance,
            nobs=request.nobs,
            row_count=request.row_count,
            loglik=scored.loglik,
            n_parameters=len(names) if x.size else len(levels) - 1,
            convergence=scored.convergence,
            undetermined=(*undetermined, *location.dropped),
            findings=(*request.used.findings, *findings),
            response=request.response,
            levels=levels,
            location=location,
            values=scored.values,
            request=request,
        )

    @property
    def coef(self) -> "pd.Series[float]":
        """Log odds ratios of the highest category against the lowest."""
        return self.params.iloc[2 * len(self.levels) - 3 :]

    @property
    def scores(self) -> "pd.Series[float]":
        """φ: where each category lies between the lowest and the highest."""
        return pd.Series(self._parts(self.estimates)[1], list(self.levels), name="score")

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Of the highest category against the lowest."""
        table = self.tidy(level).loc[self.coef.index, ["estimate", "lower", "upper"]]
        return table.clip(upper=700).apply(np.exp).rename(columns={"estimate": "odds_ratio"})

    def predict(self, data: Data = None) -> pd.DataFrame:
        """Each category's probability and the likeliest category, for every row."""
        dataset, unseen = rows_to_predict(data, self._inputs(), self.request)
        alpha, phi, beta = self._parts(self.values)
        chances = np.exp(log_chances(alpha, phi, self.location.matrix(dataset, unseen) @ beta))
        return prediction_frame(chances.T, self.levels, dataset.index)

    @recorded
    def compare(self, *others: PresentedFit) -> comparison.Comparison:
        """AIC and BIC of fits to the same rows, with likelihood-ratio tests of nested ones."""
        return comparison.compare([self, *others])

    @property
    def formula(self) -> Formula:
        return self.location.design.formula

    def parameters_of(self, term: Term) -> list[str]:
        return self.location.names_of(term)

    def refit(self, terms: str | Sequence[str | Term]) -> Self:
        return self.of(require_rows(self.request).with_terms(terms))

    def _parts(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        alpha, phi, beta = np.split(values, [len(self.levels) - 1, 2 * len(self.levels) - 3])
        return np.r_[0, alpha], np.r_[0, phi, 1], beta

    def _contestant(self, laplace: bool = False) -> comparison.Contestant:
        request = require_rows(self.request)
        # Without covariates the scores mean nothing, and no ratio against that model is χ².
        family = "stereotype", bool(self.location.kept)
        label = f"{request.label}, stereotype"
        return comparison.Contestant(label, self, request, family, frozenset(self.location.names))

    def _interval(self, level: float) -> tuple[Floats, Floats]:
        lower, upper = super()._interval(level)
        scores = slice(len(self.levels) - 1, 2 * len(self.levels) - 3)
        lower[scores], upper[scores] = lower[scores].clip(0), upper[scores].clip(max=1)
        return lower, upper

    def _tested_against_zero(self) -> list[bool]:
        return [at >= 2 * len(self.levels) - 3 for at in range(len(self.names))]

    def _is_consistent(self) -> bool:
        size = 2 * len(self.levels) - 3 + len(self.location.kept)
        return super()._is_consistent() and self.values.shape == (size,)

    def _inputs(self) -> list[str]:
        return self.formula.covariate_columns

    def _outcome(self) -> str:
        return self.response

    def _content(self) -> dict[str, Any]:
        model = {"formula": str(self.formula), "levels": self.levels, "scores": self.scores}
        return model | super()._content()

    def _summary(self) -> Summary:
        tidy, cuts = self.tidy(), len(self.levels) - 1
        effects, untested = tidy.iloc[2 * cuts - 1 :], tidy.drop(columns=["statistic", "pvalue"])
        ends = f"{quoted(self.levels[-1])} against {quoted(self.levels[0])}"
        answer = " ".join(strongest_effects(effects, self.response, as_odds=True))
        tables = [
            Table("Effects", effects, f"Log odds of {ends}; lower and upper bound a 95% interval."),
            Table(
                "Scores", untested.iloc[cuts : 2 * cuts - 1], "The lowest is 0 and the highest 1."
            ),
            Table("Intercepts", untested.iloc[:cuts]),
        ]
        facts = {"Formula": str(self.formula), "Categories": " < ".join(self.levels)}
        return Summary(
            "Ordered stereotype regression",
            f"{answer} Odds are those of {ends}.".strip(),
            [*(table for table in tables if len(table.frame)), self._fit_facts(facts)],
            ["Rows are independent.", "All covariates space the categories in the same way."],
        )

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        if self.request is None or not self.formula.terms:
            return {}
        covariates = partial(Covariates.of, self.request, [self.location])
        return {
            "probabilities": partial(plots.probabilities, self.predict, covariates, self.response)
        }


def _diagnose(
    scored: Scored, levels: tuple[str, ...], undetermined: tuple[str, ...], gain: float
) -> Iterator[Finding]:
    if scored.tied.any():
        pairs = compress(pairwise(map(quoted, levels)), scored.tied)
        yield Finding(
            "tied_scores",
            f"The covariates cannot tell {listing(f'{a} from {b}' for a, b in pairs)}: their "
            "scores are equal, and standard errors take that as known. Consider merging them.",
        )
    if gain < WEAK_EVIDENCE and len(levels) > 2:
        yield Finding(
            "weak_scores",
            "The covariates explain so little that the scores are hardly determined, and p-values "
            "are too small. Test the effects with mm.ordinal.",
        )
    if undetermined:
        yield separation(undetermined)
