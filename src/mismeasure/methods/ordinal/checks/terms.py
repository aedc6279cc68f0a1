"""Tests of the assumption that each effect is the same at every threshold, and on one scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import listing
from mismeasure.data.formula.design import aliased_columns
from mismeasure.data.formula.parse import term_label
from mismeasure.display.blocks import Table, pvalue
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.progress import with_progress
from mismeasure.methods.ordinal.checks.brant import brant
from mismeasure.methods.ordinal.fitting import MAX_PARAMETERS, Solution
from mismeasure.models.families.cumulative import Columns
from mismeasure.results.result import Result

SIGNIFICANT = 0.05


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Check(Result):
    """Several tests of one thing. `statistic`, `df` and `pvalue` are those of the leading one."""

    test: HypothesisTest

    @property
    def statistic(self) -> float:
        return self.test.statistic

    @property
    def df(self) -> float | tuple[float, float]:
        return self.test.df

    @property
    def pvalue(self) -> float:
        return self.test.pvalue

    def _content(self) -> dict[str, Any]:
        return dict(vars(self.test))

    def _verdict(self, against: str) -> str:
        if not self.test.available:
            return f"There is no test: {self.test.note}."
        evidence = "There is evidence" if self.pvalue < SIGNIFICANT else "There is no evidence"
        p = pvalue(self.pvalue)
        return (
            f"{evidence} against {against} ({self.statistic:.3f} on {self.df} df, "
            f"p {'< ' + p[1:] if p[0] == '<' else '= ' + p})."
        )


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


def frame_of(tests: Sequence[HypothesisTest], label: str) -> pd.DataFrame:
    rows = [(test.statistic, test.df, test.pvalue) for test in tests]
    index = pd.Index([test.name for test in tests], name=label)
    return pd.DataFrame(rows, index, ["statistic", "df", "pvalue"])


def table_of(title: str, tests: Sequence[HypothesisTest], label: str) -> Table:
    notes: dict[str, list[str]] = {}
    for test in tests:
        notes.setdefault(test.note, []).append(test.name)
    note = " ".join(f"{listing(names)}: {text}." for text, names in notes.items() if text)
    return Table(title, frame_of(tests, label), note, {"df": "{:.0f}".format})


def proportional_odds(solution: Solution) -> TermCheck:
    """Each term, and all together, is given an effect of its own at every threshold."""
    assumption = "proportional odds" if solution.model.link == "logit" else "parallel effects"
    check = _check(solution, assumption, "nominal", _made_nominal)
    overall, by_column = brant(solution)
    return replace(check, brant=overall, brant_by_column=by_column)


def constant_scale(solution: Solution) -> TermCheck:
    """Each term, and all together, is given an effect on the scale."""
    return _check(solution, "a constant scale", "scale", _made_scale)


# The designs of a wider model, its starting values, and the contrasts that are 0 in the narrower.
Widened = tuple[Columns, Floats | None, Floats]


def _check(
    solution: Solution,
    assumption: str,
    remedy: str,
    widen: Callable[[Solution, list[int]], Widened],
) -> TermCheck:
    model = solution.model
    terms = {term_label(term): model.location.positions(term) for term in model.formula.terms}
    terms = {name: chosen for name, chosen in terms.items() if chosen}

    def test(name: str, chosen: list[int]) -> HypothesisTest:
        return _test(solution, name, assumption, *widen(solution, chosen))

    if len(model.levels) < 3 or not terms:
        reason = "it needs three categories and a covariate with one effect on all of them"
        overall, by_term = HypothesisTest("all terms", assumption, note=reason), []
    else:
        by_term = [test(*term) for term in with_progress(terms.items(), len(terms), "Refitting")]
        overall = replace(by_term[0], name="all terms")
        if len(terms) > 1:
            overall = test("all terms", list(range(len(model.location.kept))))
    return TermCheck(test=overall, assumption=assumption, remedy=remedy, by_term=tuple(by_term))


def _test(
    solution: Solution,
    name: str,
    null: str,
    columns: Columns,
    start: Floats | None,
    contrasts: Floats,
) -> HypothesisTest:
    fitted, is_robust = solution.estimate, solution.sample.clusters is not None
    df = columns.spans[-1].stop - solution.sample.columns.spans[-1].stop
    if df <= 0 or columns.spans[-1].stop > MAX_PARAMETERS:
        reason = "the model already allows it" if df <= 0 else "it would need too many parameters"
        return HypothesisTest(name, null, note=reason)
    wider = solution.refitted(columns, start, errors=is_robust)
    if is_robust:
        fixed = slice(contrasts.shape[1])
        covariance = contrasts @ wider.covariance[fixed, fixed] @ contrasts.T
        return robust_wald(solution, name, null, contrasts @ wider.values[fixed], covariance)
    test = HypothesisTest.likelihood_ratio(name, null, wider.loglik, fitted.loglik, df)
    if columns.meeting(wider.values).any():
        return replace(test, note="thresholds were kept from crossing, so the test is cautious")
    return test


def robust_wald(
    solution: Solution, name: str, null: str, estimates: Floats, covariance: Floats
) -> HypothesisTest:
    """Wald's statistic, with Hotelling's p-value for a covariance estimated from clusters."""
    assert solution.sample.clusters is not None
    test, spare = (
        HypothesisTest.wald(name, null, estimates, covariance),
        solution.sample.clusters.max(),
    )
    size = len(estimates)
    if not test.available or size > spare:
        return HypothesisTest(name, null, note="there are too few clusters for a robust test")
    ratio = test.statistic * (spare - size + 1) / (spare * size)
    return replace(
        test, pvalue=HypothesisTest.f(name, null, ratio, (size, spare - size + 1)).pvalue
    )


def new_columns(present: Floats, candidates: Floats) -> Floats:
    """The candidates that an intercept and the present columns do not span."""
    whole = np.column_stack([np.ones(len(present)), present, candidates])
    return candidates[:, ~aliased_columns(whole)[1 + present.shape[1] :]]


def _made_nominal(solution: Solution, chosen: list[int]) -> Widened:
    model, old, values = solution.model, solution.sample.columns, solution.estimate.values
    cuts, names = len(old.trend_scores), [model.location.names[at] for at in chosen]
    trends = [name not in names for name in model.trend.names]
    columns = replace(
        old,
        location=np.delete(old.location, chosen, axis=1),
        nominal=np.hstack([old.nominal, old.location[:, chosen]]),
        trend=old.trend[:, np.array(trends, bool)],
    )
    theta, beta, gamma, *_ = (values[span] for span in old.spans)
    moved = np.repeat(-beta[chosen], cuts)
    start = np.r_[theta, np.delete(beta, chosen), gamma, moved, values[old.spans[2].stop :]]
    contrasts, end = [], columns.spans[2].stop
    for at, name in enumerate(names):
        allowed = [np.ones(cuts), *[old.trend_scores] * (name in model.trend.names)]
        block = np.zeros((cuts - len(allowed), end))
        first = end - cuts * (len(names) - at)
        block[:, first : first + cuts] = np.linalg.svd(allowed)[2][len(allowed) :]
        contrasts.append(block)
    return columns, start if all(trends) else None, np.vstack(contrasts)


def _made_scale(solution: Solution, chosen: list[int]) -> Widened:
    old = solution.sample.columns
    added, end = new_columns(old.scale, old.location[:, chosen]), old.spans[-1].stop
    # Centring leaves the model as it is, unless an offset fixes the scale's unit.
    added = added - added.mean(axis=0) * (not old.offset.any())
    start = np.insert(solution.estimate.values, end, np.zeros(added.shape[1]))
    contrasts = np.eye(end + added.shape[1])[end:]
    return replace(old, scale=np.hstack([old.scale, added])), start, contrasts
