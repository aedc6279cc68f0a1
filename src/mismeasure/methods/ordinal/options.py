"""A call of `mm.ordinal` or `mm.stereotype`, parsed and checked before any number is computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_limit, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula, read_formula
from mismeasure.data.frame import ModelFrame
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.names import fold
from mismeasure.data.survey import SamplingOptions

MAX_CATEGORIES = 100
MAX_NODES = 101
NO_TERMS = Formula()


@dataclass(frozen=True)
class OrdinalOptions:
    levels: Sequence[object] | None = None
    link: str = "logit"
    nodes: int | None = None  # None for automatic
    nominal: Formula = NO_TERMS
    scale: Formula = NO_TERMS
    trend: Formula = NO_TERMS
    trend_scores: Sequence[float] | None = None
    error: Misclassified | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.error, Misclassified | None):
            raise InputError("error takes mm.Misclassified(outcome, ...).")
        if both := set(self.nominal.terms) & set(self.trend.terms):
            raise InputError(f"{quoted(':'.join(min(both)))} can be nominal or a trend, not both.")
        if self.trend_scores is not None and not self.trend.terms:
            raise InputError("trend_scores goes with trend, which names the covariates.")

    @property
    def sides(self) -> dict[str, Formula]:
        return {"nominal": self.nominal, "scale": self.scale, "trend": self.trend}

    def read(self, text: str, data: Data, sampling: SamplingOptions) -> ModelFrame:
        needed = [column for side in self.sides.values() for column in side.columns]
        truth = self.error.truth if self.error else None
        formula, dataset = read_formula(text, data, *needed, *sampling.columns, truth)
        response = expression(formula.single_response())
        if not response.is_column and response.function != "C":
            raise InputError(f"The outcome must be a column, not {quoted(response.text)}.")
        random = [c for term in formula.random for c in (*term.effects.columns, *term.groups)]
        if fold(response.columns[0]) in map(fold, [*needed, *random]):
            raise InputError(f"{quoted(response.columns[0])} is both the outcome and a covariate.")
        # The thresholds are the intercepts, and a trend is a change in an effect that is there.
        terms = dict.fromkeys([*formula.terms, *self.trend.terms])
        formula = replace(formula, intercept=True, terms=tuple(sorted(terms, key=len)))
        if self.levels is not None and np.asarray(self.levels, object).ndim == 1:
            dataset.take_as_written(response.columns[0], self.levels)
        return ModelFrame.read(formula, dataset, sampling, needed, self.error)

    def label(self, formula: Formula) -> str:
        """The model in a few words."""
        words = [formula.right_side]
        words += [f"{name} ~ {side.right_side}" for name, side in self.sides.items() if side.terms]
        if self.link != "logit":
            words.append(self.link)
        if self.error:
            words.append("misclassified")
        return ", ".join(words)

    def outcome(self, frame: ModelFrame) -> tuple[Ints, tuple[str, ...], list[Finding]]:
        """Each row's category, the categories, and a note of any that were dropped."""
        # A set would put the categories in an order that changes from run to run.
        if self.levels is not None and np.asarray(self.levels, object).ndim != 1:
            raise InputError("levels takes a list of the categories, from lowest to highest.")
        response = frame.formula.response_columns[0]
        groups = frame.used.ordered(response, self.levels)
        advice = "; cut a score into classes with mm.percentile_classes (--classes)"
        check_limit(f"categories of {quoted(response)}", len(groups.labels), MAX_CATEGORIES, advice)
        present = np.bincount(groups.codes, minlength=len(groups.labels)) > 0
        if present.sum() < 2:
            raise InputError(f"{quoted(response)} has only one value in the rows that are used.")
        # A category that is never recorded may still be true.
        if present.all() or self.error:
            return groups.codes, groups.labels, []
        kept = [label for label, seen in zip(groups.labels, present, strict=True) if seen]
        empty = listing(quoted(label) for label in groups.labels if label not in kept)
        message = f"No row of {response} is {empty}; the model has only the other categories."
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


def nodes_of(quadrature: object) -> int | None:
    if isinstance(quadrature, str) and quadrature in ("auto", "laplace"):
        return None if quadrature == "auto" else 1
    nodes = whole_number("quadrature is 'auto' or a number of nodes, which", quadrature, 1)
    check_limit("quadrature nodes", nodes, MAX_NODES)
    return nodes
