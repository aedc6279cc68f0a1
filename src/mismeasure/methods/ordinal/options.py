"""A call of `mm.ordinal`, parsed and checked before any number is computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_limit, listing, quoted
from mismeasure.data.findings import Finding, RowCount
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula, Term, read_formula
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.names import fold

MAX_CATEGORIES = 100
MAX_NODES = 101
NO_TERMS = Formula()


@dataclass(frozen=True)
class Request:
    formula: Formula
    dataset: Dataset  # every row
    used: Dataset  # the rows that can be used
    row_count: RowCount
    link: str = "logit"
    levels: Sequence[object] | None = None
    nodes: int | None = None  # None for automatic
    weights: str | None = None
    nominal: Formula = NO_TERMS
    scale: Formula = NO_TERMS
    trend: Formula = NO_TERMS
    trend_scores: Sequence[float] | None = None
    cluster: str | None = None
    error: Misclassified | None = None

    @classmethod
    def open(cls, text: str, data: Data, **options: Any) -> Self:
        """`options` are fields, with `nominal`, `scale` and `trend` as the user wrote them."""
        sides: dict[str, Any] = {
            name: side(name, options.pop(name, None)) for name in ("nominal", "scale", "trend")
        }
        needed = [column for formula in sides.values() for column in formula.columns]
        weights, cluster, error = map(options.get, ("weights", "cluster", "error"))
        if not isinstance(error, Misclassified | None):
            raise InputError("error takes mm.Misclassified(outcome, ...).")
        formula, dataset = read_formula(
            text, data, *needed, weights, cluster, error.truth if error else None
        )
        # The thresholds are the intercepts, and a trend is a change in an effect that is there.
        terms = dict.fromkeys([*formula.terms, *sides["trend"].terms])
        formula = replace(formula, intercept=True, terms=tuple(sorted(terms, key=len)))
        idle = {"with weight 0": dataset.weights(weights) == 0} if weights else None
        keep, row_count = dataset.complete([*formula.columns, *needed, cluster], idle)
        request = cls(formula, dataset, dataset.take(keep), row_count, **options, **sides)
        random = [c for term in formula.random for c in (*term.effects.columns, *term.groups)]
        request._check([*needed, *random])
        return request

    def with_terms(self, terms: str | Sequence[str | Term]) -> Self:
        """Other fixed terms on the same rows."""
        parsed = (
            [term] if isinstance(term, tuple) else side("terms", term).terms
            for term in (terms if isinstance(terms, list | tuple) else [terms])
        )
        formula = self.formula.with_terms(dict.fromkeys(chain.from_iterable(parsed)))
        columns = Formula(terms=formula.terms).columns
        self._check(list(columns))
        for name in columns:
            self.used.refuse(
                self.used.missing(name), f"refit keeps the fit's rows, but {quoted(name)} is empty"
            )
        return replace(self, formula=formula)

    @property
    def response(self) -> str:
        outcome = expression(self.formula.single_response())
        if not outcome.is_column and outcome.function != "C":
            raise InputError(f"The outcome must be a column, not {quoted(outcome.text)}.")
        return outcome.columns[0]

    @property
    def nobs(self) -> float:
        total = float(self.used.weights(self.weights).sum())
        return int(total) if total.is_integer() else total

    @property
    def label(self) -> str:
        """The model in a few words."""
        sides = {"nominal": self.nominal, "scale": self.scale, "trend": self.trend}
        words = [f"{name} ~ {side.right_side}" for name, side in sides.items() if side.terms]
        words += [self.link] * (self.link != "logit") + ["misclassified"] * bool(self.error)
        return ", ".join([self.formula.right_side, *words])

    def outcome(self) -> tuple[Ints, tuple[str, ...], list[Finding]]:
        """Each row's category, the categories, and a note of any that were dropped."""
        # A set would put the categories in an order that changes from run to run.
        if self.levels is not None and np.asarray(self.levels, object).ndim != 1:
            raise InputError("levels takes a list of the categories, from lowest to highest.")
        groups: Groups = self.used.ordered(self.response, self.levels)
        advice = "; cut a score into classes with mm.percentile_classes (--classes)"
        check_limit(
            f"categories of {quoted(self.response)}", len(groups.labels), MAX_CATEGORIES, advice
        )
        present = np.bincount(groups.codes, minlength=len(groups.labels)) > 0
        if present.sum() < 2:
            raise InputError(
                f"{quoted(self.response)} has only one value in the rows that are used."
            )
        # A category that is never recorded may still be true.
        if present.all() or self.error:
            return groups.codes, groups.labels, []
        kept = [label for label, seen in zip(groups.labels, present, strict=True) if seen]
        empty = listing(quoted(label) for label in groups.labels if label not in kept)
        message = f"No row of {self.response} is {empty}; the model has only the other categories."
        return groups.recode(kept), tuple(kept), [Finding("empty_category", message)]

    def scores_of_cuts(self, cuts: int) -> Floats:
        if self.trend.terms and cuts < 2:
            raise InputError("A trend in the odds needs at least three categories.")
        if self.trend_scores is None:
            return np.arange(float(cuts))
        try:
            scores = np.array(self.trend_scores, np.float64)
        except (TypeError, ValueError):
            scores = np.empty(0)
        if scores.shape != (cuts,) or not np.isfinite(scores).all() or not np.ptp(scores):
            raise InputError(
                f"trend_scores needs {cuts} numbers, one for each threshold, not all equal."
            )
        return scores

    def _check(self, covariates: list[str]) -> None:
        if fold(self.response) in map(fold, covariates):
            raise InputError(f"{quoted(self.response)} is both the outcome and a covariate.")
        if self.cluster and self.formula.random:
            raise InputError(
                "cluster gives robust errors in place of random effects; use one or the other."
            )
        if both := set(self.nominal.terms) & set(self.trend.terms):
            raise InputError(f"{quoted(':'.join(min(both)))} can be nominal or a trend, not both.")
        if self.trend_scores is not None and not self.trend.terms:
            raise InputError("trend_scores goes with trend, which names the covariates.")


def side(option: str, given: object) -> Formula:
    """Covariates as '~ a + b', 'a + b' or ['a', 'b']."""
    if isinstance(given, list | tuple):
        given = " + ".join(map(str, given)) or None
    if not isinstance(given, str | None):
        raise InputError(f"{option} names covariates, as in 'a + b', not {type(given).__name__}.")
    formula = NO_TERMS if given is None else Formula.parse(given)
    if formula.responses or formula.random or formula.offsets:
        raise InputError(f"{option} takes only covariates, as in '~ a + b', not {quoted(given)}.")
    return replace(formula, intercept=True)


def nodes_of(quadrature: object) -> int | None:
    if isinstance(quadrature, str) and quadrature in ("auto", "laplace"):
        return None if quadrature == "auto" else 1
    nodes = whole_number("quadrature is 'auto' or a number of nodes, which", quadrature, 1)
    check_limit("quadrature nodes", nodes, MAX_NODES)
    return nodes
