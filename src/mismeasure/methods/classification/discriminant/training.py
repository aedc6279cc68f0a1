"""A fit's rows and what was done to them, from which every estimate of its error follows."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import indicators
from mismeasure.data.errors import InputError, check_choice, counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.inference.progress import with_progress
from mismeasure.methods.classification.arguments import generator
from mismeasure.methods.classification.discriminant.frame import DiscriminantFrame
from mismeasure.methods.classification.discriminant.rule import RuleProcedure, TrainedRule, blocks
from mismeasure.methods.classification.discriminant.selection import select
from mismeasure.methods.classification.error import bayes, bolstered, resampled
from mismeasure.methods.classification.error.result import BayesError, ErrorEstimate, share_wrong
from mismeasure.methods.classification.scatter import SINGULAR, GroupedRows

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
        grouped, stepwise = self.frame.grouped, self.procedure.stepwise
        if stepwise is None:
            return "loo"
        start = len(grouped.values) if stepwise.direction == "backward" else len(stepwise.force)
        steps = start + len(self.trained.steps) + 2
        return "loo" if len(grouped) * steps <= MOST_REPEATED_STEPS else "kfold"

    @cached_property
    def default_error(self) -> ErrorEstimate:
        return self.error(self.default_method)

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
            posterior = _leave_one_out(self.procedure, self.frame.grouped)
            return self._counted("loo", self._repeating(name), posterior)
        description = name + ALREADY_CHOSEN if self.procedure.stepwise else name
        return self._counted("loo", description, _leave_one_out_fixed(self.procedure, self.trained))

    def kfold(self, *, folds: Any = None, seed: int = 0) -> ErrorEstimate:
        grouped = self.frame.grouped
        folds = min(10, len(grouped)) if folds is None else folds
        if isinstance(folds, Real):
            codes = resampled.stratified_folds(grouped.codes, folds, seed)
        else:
            codes = pd.factorize(self.frame.per_row("folds", folds))[0]
            if codes.min() < 0 or codes.max() < 1:
                raise InputError("folds must label every row, with at least two labels.")
        held_out = partial(self.procedure.held_out, grouped)
        posterior = resampled.cross_validated(held_out, codes, len(grouped.counts))
        name = f"{codes.max() + 1}-fold cross-validation"
        return self._counted("kfold", self._repeating(name), posterior)

    def holdout(self, *, test: Any = 1 / 3, seed: int = 0) -> ErrorEstimate:
        if isinstance(test, Real):
            is_test = resampled.stratified_test_rows(self.frame.grouped.codes, float(test), seed)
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
        omitted, n_redrawn = resampled.out_of_bag(classify, grouped.codes, resamples, seed)
        description = self._repeating(f"the .{method} bootstrap")
        return resampled.estimate_632(method, description, self.apparent(), omitted, n_redrawn)

    def bolstered(self, *, semi: bool = False, seed: int = 0) -> ErrorEstimate:
        rule, grouped, random = self.trained.rule, self.trained.grouped, generator(seed)
        widths = bolstered.kernel_widths(grouped, random)
        if rule.has_boundary:
            shares = bolstered.exact_shares(grouped, widths, *rule.boundary())
        else:
            shares = bolstered.simulated_shares(grouped, widths, rule.classify, random)
        description, findings = "bolstered resubstitution", [bolstered.UNITS]
        if semi:
            calls = rule.classify(grouped.values)
            is_wrong = calls != grouped.codes
            shares[:, is_wrong] = indicators(calls[is_wrong], len(shares))
            description = f"semi-{description}"
        if self.procedure.stepwise:
            description += ALREADY_CHOSEN
            message = "Bolstering cannot repeat the selection, so it is too low; use 'loo'."
            findings.append(Finding("optimistic", message))
        estimate = self._estimate(
            "bolstered", description, resampled.confusion(grouped.codes, shares)
        )
        return replace(estimate, widths=tuple(widths.tolist()), findings=tuple(findings))

    def bayes(self, **options: Any) -> BayesError:
        if self.procedure.stepwise:
            raise InputError(bayes.AFTER_SELECTION)
        rule, levels = self.trained.rule, self.frame.groups.labels
        first = None if self.is_proportional else float(rule.priors[0])
        linear = bayes.LinearRule(*rule.boundary(), first_probability=first)
        estimate = bayes.estimate(linear, self.trained.grouped, levels, options)
        return replace(estimate, costs=rule.costs)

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
        rows = partial(rule.tabulate, levels, values, frame.dataset.index, posterior, known)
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


def _leave_one_out(procedure: RuleProcedure, grouped: GroupedRows) -> Floats:
    """Posteriors with the selection repeated for each row. Folds that agree share one fit."""
    assert procedure.stepwise is not None
    rows_choosing = defaultdict(list)
    for row in with_progress(range(len(grouped)), len(grouped), "Repeating the selection"):
        chosen = select(grouped.scatter_without(row), procedure.stepwise, procedure.forced)
        rows_choosing[tuple(chosen.columns.tolist())].append(row)
    posterior = np.empty((len(grouped.counts), len(grouped)))
    fixed = replace(procedure, stepwise=None)
    for columns, rows in rows_choosing.items():
        trained = fixed.train(grouped.columns(np.array(columns, np.intp)))
        posterior[:, rows] = _leave_one_out_fixed(fixed, trained, np.array(rows))
    return posterior


def _leave_one_out_fixed(
    procedure: RuleProcedure, trained: TrainedRule, rows: Ints | None = None
) -> Floats:
    """Posteriors for fixed variables, by downdating one fit (Sherman–Morrison)."""
    grouped, rule = trained.grouped, trained.rule
    part = slice(None) if rows is None else rows
    downdate = _downdate_linear if rule.is_linear else _downdate_quadratic
    with np.errstate(all="ignore"):
        deviances, share_kept = downdate(trained, part)
        posterior = rule.posterior_from(deviances)
    # A row that alone gives a group, or a direction's variance, must really be left out.
    everyone = np.arange(len(grouped))
    for place in np.flatnonzero(~(share_kept > SINGULAR)):
        test = everyone == everyone[part][place]
        posterior[:, place] = replace(procedure, stepwise=None).held_out(grouped, test)[:, 0]
    return posterior


def _downdate_linear(trained: TrainedRule, part: slice | Ints) -> tuple[Floats, Floats]:
    rule, grouped = trained.rule, trained.grouped
    codes, residuals, df = grouped.codes[part], grouped.centred[:, part], grouped.df
    whitener = rule.whiteners[0] / np.sqrt(df)
    means = (rule.means - rule.priors @ rule.means) @ whitener.T
    leverage, along = np.empty(len(codes)), np.empty((len(means), len(codes)))
    for rows in blocks(len(codes), len(residuals)):
        white = whitener @ residuals[:, rows]
        leverage[rows], along[:, rows] = np.einsum("ji,ji->i", white, white), means @ white
    own = codes, np.arange(len(codes))
    apart = np.array([((means - mean) ** 2).sum(axis=1) for mean in means])
    c, share_kept = _removal(grouped.counts[codes], leverage)
    overlap = leverage + along[own] - along  # of the residual with the offset from each mean
    squares = 2 * overlap - leverage + apart.take(codes, axis=1) + c / share_kept * overlap**2
    squares[own] = c**2 * leverage / share_kept
    return (df - 1) * squares, share_kept


def _downdate_quadratic(trained: TrainedRule, part: slice | Ints) -> tuple[Floats, Floats]:
    rule, grouped = trained.rule, trained.grouped
    codes = grouped.codes[part]
    own, n = (codes, np.arange(len(codes))), grouped.counts[codes]
    deviances = rule.deviances(grouped.values[:, part])
    log_determinant = rule.log_determinants[codes]
    leverage = (deviances[own] - log_determinant) / (n - 1)
    c, share_kept = _removal(n, leverage)
    log_determinant += np.log(share_kept) + len(rule.columns) * np.log((n - 1) / (n - 2))
    deviances[own] = (n - 2) * c**2 * leverage / share_kept + log_determinant
    return deviances, np.where(n > 2, share_kept, 0)


def _removal(n: Ints, leverage: Floats) -> tuple[Floats, Floats]:
    """n/(n−1), and the share of the scatter matrix's determinant that outlasts the row."""
    c = n / (n - 1)
    return c, 1 - c * leverage


def _classify_omitted(
    procedure: RuleProcedure, grouped: GroupedRows, n_dependent: int, counts: Ints
) -> tuple[Ints, bool]:
    """A resample with more than `n_dependent` dependent columns is singular, and of no use."""
    trained = procedure.train(grouped.take(np.repeat(np.arange(len(grouped)), counts)))
    values = grouped.values.compress(counts == 0, axis=1)[trained.rule.columns]
    calls: Any = np.full(len(grouped), -1, np.int16)  # small, as every resample's are kept
    calls[counts == 0] = trained.rule.classify(values)
    is_singular = procedure.stepwise is None and len(trained.dependent) > n_dependent
    return calls, bool(trained.grouped.counts.all()) and not (is_singular or trained.singular)
