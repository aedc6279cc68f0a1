"""Linear and quadratic rules, and the whole procedure that makes one from rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import label_of
from mismeasure.data.errors import InputError, check_choice, check_limit, counted, listing, quoted
from mismeasure.data.records import Among, Axes
from mismeasure.methods.classification.arguments import finite_array
from mismeasure.methods.classification.discriminant.frame import PredictorColumns
from mismeasure.methods.classification.discriminant.selection import MAX_VARIABLES, Stepwise, select
from mismeasure.methods.classification.scatter import GroupedRows, independent, whitener
from mismeasure.results.search import Step

BLOCK_CELLS = 50_000


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that fit the processor's cache."""
    size = max(BLOCK_CELLS // max(width, 1), 256)
    return (slice(start, start + size) for start in range(0, rows, size))


@dataclass(frozen=True, eq=False)
class NormalRule:
    """Normal groups that share one covariance matrix (linear) or have one each (quadratic)."""

    columns: Annotated[Ints, Axes("variables"), Among("candidates")]
    means: Annotated[Floats, Axes("groups", "variables")]
    whiteners: Annotated[Floats, Axes("covariances", "variables", "variables")]
    priors: Annotated[Floats, Axes("groups")]
    costs: Annotated[Floats, Axes("groups", "groups")]  # [true, predicted]

    def _lengths(self) -> dict[str, int]:
        return {"covariances": 1 if self.is_linear else len(self.means)}

    @property
    def is_linear(self) -> bool:
        return len(self.whiteners) == 1

    @property
    def has_boundary(self) -> bool:
        return self.is_linear and len(self.means) == 2

    @cached_property
    def log_determinants(self) -> Floats:
        """Of the covariance matrices."""
        return np.asarray(-2 * np.log(self.whiteners.diagonal(axis1=1, axis2=2)).sum(axis=1))

    @cached_property
    def _linear(self) -> tuple[Floats, Floats, Floats]:
        # Measuring from a central point keeps the digits of variables far from 0.
        centre = self.priors @ self.means
        white = (self.means - centre) @ self.whiteners[0].T
        return centre, white @ self.whiteners[0], (white**2).sum(axis=1)

    def deviances(self, values: Floats) -> Floats:
        """−2 log density but for a constant in each row: (groups, rows) from (columns, rows)."""
        result = np.empty((len(self.means), values.shape[1]))
        for rows in blocks(values.shape[1], len(values)):
            if self.is_linear:
                centre, slopes, lengths = self._linear
                centred = values[:, rows] - centre[:, None]
                result[:, rows] = lengths[:, None] - 2 * slopes @ centred
            else:
                for group, mean in enumerate(self.means):
                    white = self.whiteners[group] @ (values[:, rows] - mean[:, None])
                    result[group, rows] = np.einsum("ji,ji->i", white, white)
        return result if self.is_linear else result + self.log_determinants[:, None]

    def posterior_from(self, deviances: Floats) -> Floats:
        """Posterior probabilities, (groups, rows)."""
        with np.errstate(divide="ignore"):
            logs = np.log(self.priors)[:, None] - deviances / 2
        weights = np.exp(logs - logs.max(axis=0))
        return np.asarray(weights / weights.sum(axis=0))

    def posterior(self, values: Floats) -> Floats:
        return self.posterior_from(self.deviances(values))

    def decide(self, posterior: Floats) -> Ints:
        """The group of least expected cost; the first, if tied."""
        # Gains over the worst call keep tiny posteriors apart, where costs would round to 1.
        gains = self.costs.max(axis=1, keepdims=True) - self.costs
        return np.asarray((gains.T @ posterior).argmax(axis=0))

    def classify(self, values: Floats) -> Ints:
        return self.decide(self.posterior(values))

    def tabulate(
        self,
        levels: tuple[str, ...],
        values: tuple[Any, ...],
        index: "pd.Index[Any]",
        posterior: Floats,
        known: Bools,
    ) -> pd.DataFrame:
        """The calls and posteriors of the `known` rows, among all those of `index`."""
        calls, filled = np.full(len(index), -1), np.full((len(posterior), len(index)), np.nan)
        calls[known], filled[:, known] = self.decide(posterior), posterior
        predicted = pd.Categorical.from_codes(calls, pd.Index(values))
        shares = {f"p_{level}": share for level, share in zip(levels, filled, strict=True)}
        return pd.DataFrame({"predicted": predicted, **shares}, index, copy=False)

    def boundary(self) -> tuple[Floats, float]:
        """a and b of a linear rule for two groups: it calls the second where aᵀx + b > 0."""
        if not self.has_boundary:
            raise InputError("This needs a linear rule for two groups.")
        _, (first, second), _ = self._linear
        slopes = second - first
        risks = self.priors * (self.costs[[0, 1], [1, 0]] - self.costs.diagonal())
        return slopes, float(np.log(risks[1] / risks[0]) - slopes @ self.means.mean(axis=0))


@dataclass(frozen=True, eq=False)
class TrainedRule:
    rule: NormalRule
    grouped: GroupedRows  # the rule's columns of the rows that it was fitted to
    steps: tuple[Step, ...]  # of the selection
    dependent: Ints  # candidates that vary, but add nothing to earlier ones
    singular: dict[int, int]  # candidates lost to a quadratic rule, with the group at fault


@dataclass(frozen=True, eq=False)
class RuleProcedure:
    """Everything that is done to the rows. A resample repeats it all, with the same priors."""

    rule: str
    priors: Floats
    costs: Floats
    stepwise: Stepwise | None = None
    forced: tuple[int, ...] = ()

    def train(self, grouped: GroupedRows) -> TrainedRule:
        """Never fails: a column that these rows cannot support is left out, and listed."""
        steps: tuple[Step, ...] = ()
        columns, dependent = np.arange(len(grouped.values)), np.empty(0, np.intp)
        if self.stepwise:
            columns, steps, dependent = select(grouped.scatter, self.stepwise, self.forced)
        chosen = grouped.columns(columns)
        kept = independent(chosen)
        dependent = np.union1d(columns[~kept], dependent)
        dependent = dependent[~grouped.scatter.is_flat[dependent]]
        singular: dict[int, int] = {}
        if self.rule == "quadratic":
            for group in np.flatnonzero(grouped.counts).tolist():
                places = np.flatnonzero(kept)
                lost = places[~independent(chosen.group(group).columns(places))]
                singular |= dict.fromkeys(columns[lost].tolist(), group)
                kept[lost] = False
        chosen = chosen.columns(np.flatnonzero(kept))
        return TrainedRule(self._rule(chosen, columns[kept]), chosen, steps, dependent, singular)

    def held_out(self, grouped: GroupedRows, test: Bools) -> Floats:
        """Posteriors of the test rows, from the whole procedure run on the others."""
        rule = self.train(grouped.take(np.flatnonzero(~test))).rule
        return rule.posterior(grouped.values.compress(test, axis=1)[rule.columns])

    def _rule(self, grouped: GroupedRows, columns: Ints) -> NormalRule:
        covariances = [grouped.pooled]
        if self.rule == "quadratic":
            sizes = enumerate(grouped.counts)
            covariances = [(grouped.group(k) if n > 1 else grouped).pooled for k, n in sizes]
        whiteners = np.array([whitener(covariance) for covariance in covariances])
        priors = self.priors * (grouped.counts > 0)
        return NormalRule(columns, grouped.means, whiteners, priors / priors.sum(), self.costs)


def fit_rule(
    grouped: GroupedRows,
    levels: tuple[str, ...],
    predictors: PredictorColumns,
    rule: str,
    priors: Any,
    costs: Any,
    stepwise: Stepwise | None,
) -> tuple[RuleProcedure, TrainedRule]:
    """Train as the user asked. What a resample would quietly do without is refused here."""
    names, forced = predictors.names, predictors.forced(stepwise)
    check_choice("rule", rule, ("linear", "quadratic"))
    _check_width(grouped, stepwise)
    shares = _priors(priors, grouped.counts, levels)
    procedure = RuleProcedure(rule, shares, _costs(costs, levels), stepwise, forced)
    trained = procedure.train(grouped)
    _check_quadratic(trained, levels, names)
    lost = [quoted(names[column]) for column in forced if column not in trained.rule.columns]
    if lost:
        raise InputError(
            f"{listing(lost)} cannot be forced in: it is constant within groups, follows from "
            "the other forced variables, or exceeds max_variables."
        )
    return procedure, trained


def _check_width(grouped: GroupedRows, stepwise: Stepwise | None) -> None:
    width, df = len(grouped.values), grouped.df
    if not np.isfinite(grouped.scatter.diagonal).all():
        raise InputError("Some values are too large to be squared; use larger units.")
    if stepwise is None or stepwise.direction == "backward":
        remedy = "; choose among them with select='forward' (--select forward)"
        varying = np.count_nonzero(~grouped.scatter.is_flat)
        if varying > df:
            raise InputError(
                f"{counted(len(grouped), 'row')} in {len(grouped.counts)} groups can support "
                f"at most {counted(df, 'variable')} at once, not {varying:,}{remedy}."
            )
        check_limit("variables in the rule", width, MAX_VARIABLES, remedy)


def _check_quadratic(trained: TrainedRule, levels: tuple[str, ...], names: tuple[str, ...]) -> None:
    if not trained.singular:
        return
    group = next(iter(trained.singular.values()))
    size, width = trained.grouped.counts[group], len(trained.rule.columns) + len(trained.singular)
    lost = [quoted(names[column]) for column, by in trained.singular.items() if by == group]
    subject = f"each of {listing(lost)}" if len(lost) > 1 else lost[0]
    cause = f"{subject} is constant there or follows from others"
    if size <= width:
        cause = f"it has {counted(size, 'row')} for {counted(width, 'variable')}"
    raise InputError(
        f"The quadratic rule needs a covariance matrix for group {quoted(levels[group])}, but "
        f"{cause}; use fewer variables, or the linear rule."
    )


def _priors(priors: Any, counts: Ints, levels: tuple[str, ...]) -> Floats:
    if isinstance(priors, str):
        check_choice("priors", priors, ("proportional", "equal"))
        priors = counts if priors == "proportional" else np.ones(len(counts))
    shares = _numbers("priors", _by_level("priors", priors, levels), (len(levels),), levels)
    if not (shares > 0).all():
        raise InputError("Every prior must be above 0.")
    return np.asarray(shares / shares.sum())


def _costs(costs: Any, levels: tuple[str, ...]) -> Floats:
    if costs is None:
        return 1 - np.eye(len(levels))
    rows = _by_level("costs", costs, levels)
    rows = [_by_level("costs", row, levels) for row in rows] if np.iterable(rows) else rows
    matrix = _numbers("costs", rows, (len(levels), len(levels)), levels)
    if (matrix - matrix.diagonal()[:, None] + np.eye(len(levels)) <= 0).any():
        raise InputError("In each row of costs, every mistake must cost more than being right.")
    return matrix


def _by_level(option: str, values: Any, levels: tuple[str, ...]) -> Any:
    """Labelled values in the order of the groups. Others are taken to be in that order."""
    if isinstance(values, pd.DataFrame):
        values = dict(values.iterrows())
    if not isinstance(values, Mapping | pd.Series):
        return values
    labelled = {label_of(label): value for label, value in values.items()}
    if set(labelled) != set(levels):
        wanted, given = (listing(map(quoted, names), most=12) for names in (levels, labelled))
        raise InputError(f"{option} must name the groups {wanted}, not {given}.")
    return [labelled[level] for level in levels]


def _numbers(option: str, values: Any, shape: tuple[int, ...], levels: tuple[str, ...]) -> Floats:
    order = f"in the order {listing(map(quoted, levels), most=12)}"
    return finite_array(option, values, shape, order)
