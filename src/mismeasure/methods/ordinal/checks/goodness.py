"""Goodness of fit, from groups of rows with similar predictions. Row order never matters."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import row_codes
from mismeasure.data.errors import InputError, check_choice, check_limit
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Table
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.ordinal import plots
from mismeasure.methods.ordinal.checks.terms import TermCheck, new_columns, proportional_odds
from mismeasure.methods.ordinal.fitting import FittedRows
from mismeasure.results.checks import Check, frame_of, table_of
from mismeasure.results.result import Plots, require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_GROUPS = 100
TIED = 1e-11  # scores this close differ by rounding alone
NULL = "the model fits"
_DEPENDENT = "it needs independent rows"


@dataclass(frozen=True)
class GroupCounts:
    """Rows in groups by predicted mean score, with counts of each recorded category."""

    levels: tuple[str, ...]
    numbers: Ints  # of the groups that hold rows, from 1
    observed: Floats  # (groups, K)
    expected: Floats

    def plot(self, within: str | None) -> "Figure":
        return plots.observed_and_expected(
            self.levels, self.numbers, self.observed, self.expected, within
        )

    def pearson(self, name: str, df: int) -> HypothesisTest:
        terms = (self.observed - self.expected) ** 2 / self.expected.clip(1e-300)
        return self._test(name, terms.sum(), df)

    def deviance(self, name: str, df: int) -> HypothesisTest:
        terms = xlogy(self.observed, self.observed / self.expected.clip(1e-300))
        return self._test(name, 2 * terms.sum(), df)

    def _test(self, name: str, statistic: float, df: int) -> HypothesisTest:
        if df <= 0:
            return HypothesisTest(name, NULL, note="there are too few groups")
        is_sparse = self.expected.min() < 1 or (self.expected < 5).mean() > 0.2
        note = "expected counts are small, so the p-value is rough" if is_sparse else ""
        return HypothesisTest.chi_square(name, NULL, statistic, df, note)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GoodnessOfFit(Check):
    """The test of adding the groups to the model, and the others that the model allows."""

    within: str | None
    grouped: GroupCounts
    wald: HypothesisTest
    likelihood_ratio: HypothesisTest
    hosmer_lemeshow: HypothesisTest
    pulkstenis_robinson: HypothesisTest
    pulkstenis_robinson_deviance: HypothesisTest
    fitted: FittedRows | None = field(default=None, metadata=NOT_SAVED)

    @property
    def lipsitz(self) -> HypothesisTest:
        """For a single-level model, the likelihood ratio goes by this name."""
        if self.within:
            return HypothesisTest("Lipsitz", NULL, note=_DEPENDENT)
        return self.likelihood_ratio

    @cached_property
    def proportional_odds(self) -> TermCheck:
        """The groups see curvature and little else, so this test comes with them."""
        return proportional_odds(require_rows(self.fitted))

    @property
    def table(self) -> pd.DataFrame:
        """For each group: its rows, and the observed and expected count of each category."""
        grouped, columns = self.grouped, {"rows": self.grouped.observed.sum(axis=1)}
        for k, level in enumerate(grouped.levels):
            columns[f"observed_{level}"] = grouped.observed[:, k]
            columns[f"expected_{level}"] = grouped.expected[:, k]
        return pd.DataFrame(columns, pd.Index(grouped.numbers, name="group"))

    def tidy(self) -> pd.DataFrame:
        return frame_of(self._tests(), "test")

    def _tests(self) -> list[HypothesisTest]:
        tables = self.hosmer_lemeshow, self.pulkstenis_robinson, self.pulkstenis_robinson_deviance
        tests = self.wald, self.likelihood_ratio, *tables
        return [test for test in tests if test.note != _DEPENDENT]

    def _content(self) -> dict[str, Any]:
        more = {"tests": self.tidy(), "groups": self.table}
        return super()._content() | more | {"proportional_odds": self.proportional_odds}

    def _summary(self) -> Summary:
        odds, table = self.proportional_odds.summary(), self.table
        note = "Groups follow the predicted mean score"
        note += f" within each {self.within}." if self.within else "."
        counts = {
            name: "{:,.0f}".format for name in table.columns if not name.startswith("expected")
        }
        blocks = [
            table_of("Tests on groups", self._tests(), "test"),
            *odds.blocks,
            Table("Groups", table, f"{note} Rows with equal scores stay together.", counts),
        ]
        answer = self._verdict("the model from groups of rows with similar predictions")
        if odds.blocks:
            answer += f" {odds.answer}"
        return Summary("Goodness of fit", answer, blocks)

    def _plots(self) -> Plots:
        return {"fit": partial(self.grouped.plot, self.within)}


def goodness_of_fit(fitted: FittedRows, groups: int, within: str | None) -> GoodnessOfFit:
    within, score, group = assign_groups(fitted, groups, within)
    rows, probabilities = fitted.rows, _label_probabilities(fitted)
    grouped = tabulate(fitted, group, probabilities)
    wald, ratio = _added_groups(fitted, group, within)
    names = "Hosmer-Lemeshow", "Pulkstenis-Robinson", "Pulkstenis-Robinson deviance"
    tables = [HypothesisTest(name, NULL, note=_DEPENDENT) for name in names]
    if not rows.groupings and fitted.frame.sampling.is_independent:
        df = (len(grouped.numbers) - 1) * (rows.categories - 1) - 1
        tables[0] = grouped.pearson(names[0], df)
        tables[1:] = _by_pattern(fitted, score, probabilities, names[1:])
        if ratio.available and not 6 <= groups < rows.weights.sum() / (5 * rows.categories):
            ratio = replace(ratio, note="it wants 6 groups or more, of 5 rows for each category")
    is_wald = wald.available and (bool(within) or not ratio.available)
    return GoodnessOfFit(
        test=wald if is_wald else ratio,
        within=within,
        grouped=grouped,
        wald=wald,
        likelihood_ratio=ratio,
        hosmer_lemeshow=tables[0],
        pulkstenis_robinson=tables[1],
        pulkstenis_robinson_deviance=tables[2],
        fitted=fitted,
    )


def assign_groups(
    fitted: FittedRows, groups: int, within: str | None
) -> tuple[str | None, Floats, Ints]:
    """The grouping to rank within, the finest by default; each row's score; and its group from 0.

    Scores leave out the random effects, whose modes depend on the outcome.
    """
    groups = whole_number("groups", groups, 2)
    check_limit("groups", groups, MAX_GROUPS)
    model, rows = fitted.model, fitted.rows
    clusters = {term.name: own for term, own in zip(model.random, rows.groupings, strict=True)}
    if within is None:
        within = max(clusters, key=lambda name: clusters[name].count, default=None)
    elif not clusters:
        raise InputError("within names a grouping of the random effects, and this model has none.")
    else:
        check_choice("within", within, clusters)
    probabilities = model.probabilities(fitted.optimum.values, rows.designs, None)
    score = probabilities @ np.arange(rows.categories)
    codes = clusters[within].codes if within else np.zeros(len(score), np.intp)
    lower, tied, total = ranks(score, codes, rows.weights)
    group = (groups * (2 * lower + tied) / (2 * total) + 1e-9).astype(np.intp)
    return within, score, group.clip(max=groups - 1)


def ranks(score: Floats, clusters: Ints, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """For each row, the weight in its cluster that scores lower, that ties with it, and in all."""
    order = np.lexsort((score, clusters))
    is_new = np.diff(clusters[order], prepend=-1) != 0
    is_new |= np.diff(score[order], prepend=0) > TIED
    tie = np.empty(len(score), np.intp)
    tie[order] = is_new.cumsum() - 1
    tied, total = np.bincount(tie, weights), np.bincount(clusters, weights)
    lower = (tied.cumsum() - tied)[tie] - (total.cumsum() - total)[clusters]
    return lower.astype(float), tied[tie].astype(float), total[clusters].astype(float)


def plot_fit(fitted: FittedRows, groups: int = 10, within: str | None = None) -> "Figure":
    within, _, group = assign_groups(fitted, groups, within)
    return tabulate(fitted, group, _label_probabilities(fitted)).plot(within)


def tabulate(fitted: FittedRows, group: Ints, probabilities: Floats) -> GroupCounts:
    rows, used = fitted.rows, np.flatnonzero(np.bincount(group))
    observed, expected = (
        np.column_stack([np.bincount(group, rows.weights * column) for column in table.T])[used]
        for table in (np.eye(rows.categories)[rows.label], probabilities)
    )
    return GroupCounts(
        fitted.model.levels, used + 1, observed.astype(float), expected.astype(float)
    )


def _label_probabilities(fitted: FittedRows) -> Floats:
    model, rows, values = fitted.model, fitted.rows, fitted.optimum.values
    probabilities = model.probabilities(values, rows.designs, [g.codes for g in rows.groupings])
    return probabilities @ model.matrix(values)


def _added_groups(
    fitted: FittedRows, group: Ints, within: str | None
) -> tuple[HypothesisTest, HypothesisTest]:
    """Wald's test and the likelihood ratio for indicators of the groups."""
    old, optimum = fitted.rows.designs, fitted.optimum
    wald, ratio = "Wald", "Likelihood ratio" if within else "Lipsitz"
    indicators = (group[:, None] == np.unique(group)[1:]).astype(float)
    added = new_columns(np.hstack([old.nominal, old.location]), indicators)
    if not (df := added.shape[1]):
        note = "the groups add nothing that the model does not hold"
        return HypothesisTest(wald, NULL, note=note), HypothesisTest(ratio, NULL, note=note)
    end = old.spans[1].stop
    start = np.insert(optimum.values, end, np.zeros(df))
    wider = fitted.refitted(replace(old, location=np.hstack([old.location, added])), start, True)
    new = slice(end, end + df)
    by_wald = fitted.estimates_at(wider).test(np.eye(len(start))[new], wald, NULL)
    if wider.undetermined[new].any():
        by_wald = HypothesisTest(wald, NULL, note="a group holds only an extreme category")
    if not fitted.frame.sampling.is_independent:
        return by_wald, HypothesisTest(ratio, NULL, note=_DEPENDENT)
    return by_wald, HypothesisTest.likelihood_ratio(ratio, NULL, wider.loglik, optimum.loglik, df)


def _by_pattern(
    fitted: FittedRows, score: Floats, probabilities: Floats, names: tuple[str, str]
) -> list[HypothesisTest]:
    """Pulkstenis and Robinson: each pattern of the two-valued columns is split at its median."""
    rows, columns = fitted.rows, fitted.rows.designs
    dummies = [x for x in columns.location.T if ((x == x.min()) | (x == x.max())).all()]
    if not 0 < len(dummies) < columns.location.shape[1]:
        note = "it needs both categorical and continuous covariates"
        return [HypothesisTest(name, NULL, note=note) for name in names]
    pattern = row_codes(dummies, len(score))
    lower, _, total = ranks(score, pattern, rows.weights)
    grouped = tabulate(fitted, 2 * pattern + (2 * lower >= total), probabilities)
    df = (len(grouped.numbers) - 1) * (rows.categories - 1) - len(dummies) - 1
    return [grouped.pearson(names[0], df), grouped.deviance(names[1], df)]
