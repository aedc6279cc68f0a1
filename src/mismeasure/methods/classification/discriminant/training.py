"""A fit's rows and what was done to them, from which every estimate of its error follows."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.errors import InputError, check_choice, counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.methods.classification.arguments import generator
from mismeasure.methods.classification.discriminant.canonical import BoxTest, box_test
from mismeasure.methods.classification.discriminant.frame import DiscriminantFrame
from mismeasure.methods.classification.discriminant.leave_one_out import (
    leave_one_out,
    leave_one_out_fixed,
)
from mismeasure.methods.classification.discriminant.rule import (
    NormalRule,
    RuleProcedure,
    TrainedRule,
)
from mismeasure.methods.classification.error.bayes import AFTER_SELECTION, bayes_estimate
from mismeasure.methods.classification.error.bolstered import (
    UNITS,
    bolstering_widths,
    exact_shares,
    simulated_shares,
)
from mismeasure.methods.classification.error.resampled import (
    as_shares,
    bootstrap_estimate,
    confusion,
    cross_validated,
    out_of_bag_confusion,
    stratified_folds,
    stratified_test_rows,
)
from mismeasure.methods.classification.error.result import BayesError, ErrorEstimate, share_wrong
from mismeasure.methods.classification.scatter import GroupedRows

# Leave-one-out repeats a selection once for each row. Past so many steps in all, ten folds do.
MOST_REPEATED_STEPS = 30_000
ALREADY_CHOSEN = " on the variables already chosen (optimistic)"


@dataclass(frozen=True, eq=False)
class RuleTraining:
    """Each estimate is a method, whose keywords are that estimate's options."""

    frame: DiscriminantFrame
    procedure: RuleProcedure
    trained: TrainedRule
    is_proportional: bool  # whether the priors were taken from the rows

    @property
    def default_method(self) -> str:
        selection, stepwise = self.trained.selection, self.procedure.stepwise
        if selection is None or stepwise is None:
            return "loo"
        grouped = self.frame.grouped
        start = len(grouped.values) if stepwise.direction == "backward" else len(stepwise.force)
        steps = start + len(selection.steps) + 2
        return "loo" if len(grouped) * steps <= MOST_REPEATED_STEPS else "kfold"

    @cached_property
    def default_error(self) -> ErrorEstimate:
        return self.error(self.default_method)

    @cached_property
    def box_m(self) -> BoxTest:
        return box_test(self.trained.grouped)

    def error(self, method: str, **options: Any) -> ErrorEstimate:
        methods: dict[str, Callable[..., ErrorEstimate]] = {
            "apparent": self.apparent,
            "loo": self.loo,
            "kfold": self.kfold,
            "holdout": self.holdout,
            "632": partial(self.bootstrap, "632"),
            "632+": partial(self.bootstrap, "632+"),
            "bolstered": self.bolstered,
            "bayes": self.bayes,
        }
        check_choice("method", method, methods)
        known = inspect.signature(methods[method]).parameters
        strays = [name for name in options if name not in known]
        if strays and method != "bayes":
            offer = f"it takes {listing(known)}" if known else "it takes none"
            raise InputError(f"{quoted(method)} has no option {listing(strays)}; {offer}.")
        return methods[method](**options)

    def apparent(self) -> ErrorEstimate:
        posterior = self.trained.rule.posterior(self.trained.grouped.values)
        return self._counted("apparent", "reclassifying the fitted rows (optimistic)", posterior)

    def loo(self, *, reselect: bool = True) -> ErrorEstimate:
        name = "leave-one-out"
        if self.procedure.stepwise and reselect:
            posterior = leave_one_out(self.procedure, self.frame.grouped)
            return self._counted("loo", self._repeating(name), posterior)
        description = name + ALREADY_CHOSEN if self.procedure.stepwise else name
        return self._counted("loo", description, leave_one_out_fixed(self.procedure, self.trained))

    def kfold(self, *, folds: Any = None, seed: int = 0) -> ErrorEstimate:
        grouped = self.frame.grouped
        folds = min(10, len(grouped)) if folds is None else folds
        if isinstance(folds, Real):
            codes = stratified_folds(grouped.codes, folds, seed)
        else:
            codes = pd.factorize(self.frame.per_row("folds", folds))[0]
            if codes.min() < 0 or codes.max() < 1:
                raise InputError("folds must label every row, with at least two labels.")
        held_out = partial(self.procedure.held_out, grouped)
        posterior = cross_validated(held_out, codes, len(grouped.counts))
        name = f"{codes.max() + 1}-fold cross-validation"
        return self._counted("kfold", self._repeating(name), posterior)

    def holdout(self, *, test: Any = 1 / 3, seed: int = 0) -> ErrorEstimate:
        if isinstance(test, Real):
            is_test = stratified_test_rows(self.frame.grouped.codes, float(test), seed)
        else:
            marks = self.frame.per_row("test", test)
            if set(marks.tolist()) != {0, 1}:
                raise InputError("test must be true or 1 for test rows, and false or 0 for others.")
            is_test = marks.astype(bool)
        posterior = self.procedure.held_out(self.frame.grouped, is_test)
        name = f"holding out {counted(int(is_test.sum()), 'row')}"
        return self._counted("holdout", self._repeating(name), posterior, is_test)

    def bootstrap(self, method: str, *, resamples: Any = 200, seed: int = 0) -> ErrorEstimate:
        grouped = self.frame.grouped
        classify = partial(_classify_omitted, self.procedure, grouped, len(self.trained.dependent))
        omitted, n_redrawn = out_of_bag_confusion(classify, grouped.codes, resamples, seed)
        description = self._repeating(f"the .{method} bootstrap")
        return bootstrap_estimate(method, description, self.apparent(), omitted, n_redrawn)

    def bolstered(self, *, semi: bool = False, seed: int = 0) -> ErrorEstimate:
        rule, grouped, random = self.trained.rule, self.trained.grouped, generator(seed)
        widths = bolstering_widths(grouped, random)
        if rule.has_boundary:
            shares = exact_shares(grouped, widths, *rule.boundary())
        else:
            shares = simulated_shares(grouped, widths, rule.classify, random)
        description, findings = "bolstered resubstitution", [UNITS]
        if semi:
            calls = rule.classify(grouped.values)
            shares = np.where(calls == grouped.codes, shares, as_shares(calls, len(shares)))
            description = f"semi-{description}"
        if self.procedure.stepwise:
            description += ALREADY_CHOSEN
            message = "Bolstering cannot repeat the selection, so it is too low; use 'loo'."
            findings.append(Finding("optimistic", message))
        estimate = self._estimate("bolstered", description, confusion(grouped.codes, shares))
        return replace(estimate, widths=tuple(widths.tolist()), findings=tuple(findings))

    def bayes(self, **options: Any) -> BayesError:
        if self.procedure.stepwise:
            raise InputError(AFTER_SELECTION)
        rule, grouped, levels = self.trained.rule, self.trained.grouped, self.frame.groups.labels
        first = None if self.is_proportional else float(rule.priors[0])
        return bayes_estimate(grouped, rule.boundary(), levels, options, first, rule.costs)

    def _repeating(self, name: str) -> str:
        return f"{name} with the selection repeated" if self.procedure.stepwise else name

    def _counted(
        self, method: str, description: str, posterior: Floats, tested: Bools | None = None
    ) -> ErrorEstimate:
        frame, rule, groups = self.frame, self.trained.rule, len(posterior)
        codes, known = frame.grouped.codes, frame.used
        if tested is not None:
            codes, known = codes[tested], known.copy()
            known[known] = tested
        pairs = codes * groups + rule.decide(posterior)
        calls = np.bincount(pairs, minlength=groups**2).reshape(groups, groups)
        # The estimate holds no reference to the fit, which would keep the rows in memory.
        levels, values = frame.groups.labels, frame.level_values
        rows = partial(tabulate, rule, levels, values, frame.dataset.index, posterior, known)
        estimate = self._estimate(method, description, calls.astype(float))
        return replace(estimate, errors=int(calls.sum() - calls.trace()), rows=rows)

    def _estimate(self, method: str, description: str, calls: Floats) -> ErrorEstimate:
        return ErrorEstimate(
            method=method,
            description=description,
            levels=self.frame.groups.labels,
            calls=calls,
            priors=self.procedure.priors,
            costs=self.procedure.costs,
            rate=share_wrong(calls),
        )


def _classify_omitted(
    procedure: RuleProcedure, grouped: GroupedRows, n_dependent: int, counts: Ints
) -> tuple[Ints, bool]:
    """A resample with more than `n_dependent` dependent columns is singular, and of no use."""
    trained = procedure.train(grouped.take(np.repeat(np.arange(len(grouped)), counts)))
    values = grouped.values.compress(counts == 0, axis=1)[trained.rule.columns]
    calls: Any = np.full(len(grouped), -1, np.int16)  # small, as every resample's are kept
    calls[counts == 0] = trained.rule.classify(values)
    is_singular = trained.selection is None and len(trained.dependent) > n_dependent
    return calls, bool(trained.grouped.counts.all()) and not (is_singular or trained.singular)


def tabulate(
    rule: NormalRule,
    levels: tuple[str, ...],
    values: tuple[Any, ...],
    index: "pd.Index[Any]",
    posterior: Floats,
    known: Bools,
) -> pd.DataFrame:
    """The calls and posteriors of the `known` rows, among all those of `index`."""
    calls, filled = np.full(len(index), -1), np.full((len(posterior), len(index)), np.nan)
    calls[known], filled[:, known] = rule.decide(posterior), posterior
    predicted = pd.Categorical.from_codes(calls, pd.Index(values))
    shares = {f"p_{level}": share for level, share in zip(levels, filled, strict=True)}
    return pd.DataFrame({"predicted": predicted, **shares}, index, copy=False)
