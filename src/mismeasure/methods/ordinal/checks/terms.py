"""Tests of the assumption that each effect is the same at every threshold, and on one scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import listing
from mismeasure.data.formula.design import aliased_columns
from mismeasure.data.formula.parse import term_label
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.progress import with_progress
from mismeasure.methods.ordinal.checks.brant import brant
from mismeasure.methods.ordinal.fitting import MAX_PARAMETERS, FittedRows
from mismeasure.models.families.cumulative import CumulativeDesigns
from mismeasure.models.family import coefficients
from mismeasure.results.checks import SIGNIFICANT, Check, frame_of, table_of


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TermCheck(Check):
    """An assumption tested for all terms together, and for each alone."""

    assumption: str
    remedy: str  # the option of mm.ordinal that relaxes it
    by_term: tuple[HypothesisTest, ...]
    brant: HypothesisTest | None = None
    brant_by_column: tuple[HypothesisTest, ...] = ()

    @property
    def terms(self) -> pd.DataFrame:
        return frame_of(self.by_term, "term")

    @property
    def brant_columns(self) -> pd.DataFrame:
        return frame_of(self.brant_by_column, "column")

    def tidy(self) -> pd.DataFrame:
        return frame_of([self.test, *self.by_term], "term")

    def _content(self) -> dict[str, Any]:
        more = {"terms": self.terms, "brant": self.brant, "brant_columns": self.brant_columns}
        return super()._content() | more

    def _summary(self) -> Summary:
        answer = self._verdict(self.assumption)
        # Bonferroni's bound, so that one term among many is not blamed by chance.
        failing = [t.name for t in self.by_term if t.pvalue * len(self.by_term) < SIGNIFICANT]
        if failing:
            answer += (
                f" It fails for {listing(failing)}; refit with "
                f"{self.remedy}={' + '.join(failing)!r}."
            )
        blocks = [table_of(self.assumption.capitalize(), [self.test, *self.by_term], "term")]
        if self.brant and self.brant.available:
            blocks.append(table_of("Brant's test", [self.brant, *self.brant_by_column], "column"))
        return Summary(f"Test of {self.assumption}", answer, blocks if self.by_term else [])


def proportional_odds(fitted: FittedRows) -> TermCheck:
    """Each term, and all together, is given an effect of its own at every threshold."""
    assumption = "proportional odds" if fitted.model.link == "logit" else "parallel effects"
    check = _check(fitted, assumption, "nominal", _made_nominal)
    overall, by_column = brant(fitted)
    return replace(check, brant=overall, brant_by_column=by_column)


def constant_scale(fitted: FittedRows) -> TermCheck:
    """Each term, and all together, is given an effect on the scale."""
    return _check(fitted, "a constant scale", "scale", _made_scale)


# The designs of a wider model, its starting values, and the contrasts that are 0 in the narrower.
Widened = tuple[CumulativeDesigns, Floats | None, Floats]


def _check(
    fitted: FittedRows,
    assumption: str,
    remedy: str,
    widen: Callable[[FittedRows, list[int]], Widened],
) -> TermCheck:
    model = fitted.model
    terms: dict[str, list[int]] = {}
    for at, parameter in enumerate(coefficients(model.designs["location"])):
        terms.setdefault(term_label(parameter.term or ()), []).append(at)

    def test(name: str, chosen: list[int]) -> HypothesisTest:
        return _test(fitted, name, assumption, *widen(fitted, chosen))

    if len(model.levels) < 3 or not terms:
        reason = "it needs three categories and a covariate with one effect on all of them"
        overall, by_term = HypothesisTest("all terms", assumption, note=reason), []
    else:
        by_term = [test(*term) for term in with_progress(terms.items(), len(terms), "Refitting")]
        overall = replace(by_term[0], name="all terms")
        if len(terms) > 1:
            overall = test("all terms", list(range(len(model.columns("location")))))
    return TermCheck(test=overall, assumption=assumption, remedy=remedy, by_term=tuple(by_term))


def _test(
    fitted: FittedRows,
    name: str,
    null: str,
    designs: CumulativeDesigns,
    start: Floats | None,
    contrasts: Floats,
) -> HypothesisTest:
    df = designs.spans[-1].stop - fitted.rows.designs.spans[-1].stop
    if df <= 0 or designs.spans[-1].stop > MAX_PARAMETERS:
        reason = "the model already allows it" if df <= 0 else "it would need too many parameters"
        return HypothesisTest(name, null, note=reason)
    is_robust = not fitted.frame.sampling.is_independent
    wider = fitted.refitted(designs, start, errors=is_robust)
    if is_robust:
        padding = (0, 0), (0, len(wider.values) - contrasts.shape[1])
        return fitted.estimates_at(wider).test(np.pad(contrasts, padding), name, null)
    test = HypothesisTest.likelihood_ratio(name, null, wider.loglik, fitted.optimum.loglik, df)
    if designs.meeting(wider.values).any():
        return replace(test, note="thresholds were kept from crossing, so the test is cautious")
    return test


def new_columns(present: Floats, candidates: Floats) -> Floats:
    """The candidates that an intercept and the present columns do not span."""
    whole = np.column_stack([np.ones(len(present)), present, candidates])
    return candidates[:, ~aliased_columns(whole)[1 + present.shape[1] :]]


def _made_nominal(fitted: FittedRows, chosen: list[int]) -> Widened:
    model, old, values = fitted.model, fitted.rows.designs, fitted.optimum.values
    cuts, names = len(old.trend_scores), [model.columns("location")[at] for at in chosen]
    trends = [name not in names for name in model.columns("trend")]
    designs = replace(
        old,
        location=np.delete(old.location, chosen, axis=1),
        nominal=np.hstack([old.nominal, old.location[:, chosen]]),
        trend=old.trend[:, np.array(trends, bool)],
    )
    theta, beta, gamma, *_ = (values[span] for span in old.spans)
    moved = np.repeat(-beta[chosen], cuts)
    start = np.r_[theta, np.delete(beta, chosen), gamma, moved, values[old.spans[2].stop :]]
    contrasts, end = [], designs.spans[2].stop
    for at, name in enumerate(names):
        has_trend = name in model.columns("trend")
        allowed = [np.ones(cuts), old.trend_scores] if has_trend else [np.ones(cuts)]
        block = np.zeros((cuts - len(allowed), end))
        first = end - cuts * (len(names) - at)
        block[:, first : first + cuts] = np.linalg.svd(allowed)[2][len(allowed) :]
        contrasts.append(block)
    return designs, start if all(trends) else None, np.vstack(contrasts)


def _made_scale(fitted: FittedRows, chosen: list[int]) -> Widened:
    old = fitted.rows.designs
    added, end = new_columns(old.scale, old.location[:, chosen]), old.spans[-1].stop
    # Centring leaves the model as it is, unless an offset fixes the scale's unit.
    if not old.offset.any():
        added = added - added.mean(axis=0)
    start = np.insert(fitted.optimum.values, end, np.zeros(added.shape[1]))
    contrasts = np.eye(end + added.shape[1])[end:]
    return replace(old, scale=np.hstack([old.scale, added])), start, contrasts
