"""Estimates of how often a fitted rule will be wrong."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.errors import InputError, check_fraction, counted
from mismeasure.data.findings import Finding
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Facts, Table, percent
from mismeasure.display.summary import Summary
from mismeasure.methods.discriminant import validation
from mismeasure.methods.discriminant.arguments import generator
from mismeasure.methods.discriminant.predictors import Prepared
from mismeasure.methods.discriminant.rule import Procedure, Trained, has_plain_costs
from mismeasure.results.result import Result, require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Leave-one-out repeats a selection once for each row. Past so many steps in all, ten folds do.
MOST_REPEATED_STEPS = 30_000


@dataclass(frozen=True, eq=False)
class Training:
    """A fit's rows, and what was done to them."""

    prepared: Prepared
    procedure: Procedure
    trained: Trained
    is_proportional: bool  # whether the priors were taken from the sample

    @property
    def default_method(self) -> str:
        selection, stepwise = self.trained.selection, self.procedure.stepwise
        if selection is None or stepwise is None:
            return "loo"
        sample = self.prepared.sample
        start = len(sample.values) if stepwise.direction == "backward" else len(stepwise.force)
        steps = start + len(selection.steps) + 2
        return "loo" if len(sample) * steps <= MOST_REPEATED_STEPS else "kfold"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ErrorEstimate(Result):
    """`rate` is the share of rows called wrongly. `rms` is NaN unless the method gives one."""

    method: str
    description: str
    levels: tuple[str, ...]
    calls: Floats  # [true, predicted]; fractional where the method averages
    priors: Floats
    costs: Floats
    rate: float
    errors: int | None = None
    rms: float = np.nan
    out_of_bag: float = np.nan  # the leave-one-out bootstrap's rate
    no_information: float = np.nan
    widths: tuple[float, ...] = ()  # of the bolstering kernels
    rows: Callable[[], pd.DataFrame] | None = field(default=None, metadata=NOT_SAVED)

    @property
    def confusion(self) -> pd.DataFrame:
        calls = self.calls if self.errors is None else self.calls.round().astype(int)
        true, predicted = (pd.Index(self.levels, name=name) for name in ("true", "predicted"))
        return pd.DataFrame(calls, true, predicted, copy=True)

    @property
    def _shares(self) -> Floats:
        totals = self.calls.sum(axis=1, keepdims=True)
        return np.asarray(self.calls / np.where(totals > 0, totals, np.nan))

    @property
    def group_rates(self) -> "pd.Series[float]":
        wrong = (self._shares * (1 - np.eye(len(self.levels)))).sum(axis=1)
        return pd.Series(wrong, list(self.levels), name="error")

    @property
    def weighted_rate(self) -> float:
        """The error in a population whose groups occur as the priors say."""
        return float(self.priors @ self.group_rates.to_numpy())

    @property
    def cost(self) -> float:
        """The expected cost of a call, under the priors."""
        return float(self.priors @ (self._shares * self.costs).sum(axis=1))

    def predictions(self) -> pd.DataFrame:
        """Each row's call and posteriors from the rule that was tested on it."""
        if self.errors is None:
            raise InputError(f"The {self.method} estimate makes no single call for each row.")
        return require_rows(self.rows)()

    def table(self, title: str = "Confusion matrix") -> Table:
        frame = self.confusion.rename(columns=lambda level: f"called {level}")
        note = "" if self.errors is not None else "Counts are expected values."
        frame = frame.assign(error=self.group_rates.to_numpy())
        return Table(title, frame, note, {"error": percent})

    @property
    def size(self) -> str:
        """'13% (8 of 60)'."""
        count = f" ({self.errors:,} of {self.calls.sum():,.0f})" if self.errors is not None else ""
        return percent(self.rate) + count

    def _summary(self) -> Summary:
        facts = {
            "Weighted by the priors": percent(self.weighted_rate),
            "Priors": ", ".join(map("{} {:.3g}".format, self.levels, self.priors)),
        }
        if not has_plain_costs(self.costs):
            facts["Expected cost"] = f"{self.cost:.4g}"
        if not np.isnan(self.out_of_bag):
            facts["On rows not drawn"] = percent(self.out_of_bag)
            facts["With no information"] = percent(self.no_information)
        answer = f"The error rate is {self.size}, by {self.description}."
        return Summary("Error rate", answer, [self.table(), Facts("Details", facts)])

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        return {"confusion": self._plot_confusion}

    def _plot_confusion(self) -> "Figure":
        from mismeasure.methods.discriminant import plots

        return plots.confusion(self.confusion, self.size, self.description)

    def _content(self) -> dict[str, Any]:
        names = ["method", "description", "rate", "errors", "rms", "weighted_rate", "cost"]
        names += ["group_rates", "confusion"]
        names += ["out_of_bag", "no_information"] * (not np.isnan(self.out_of_bag))
        return {name: getattr(self, name) for name in [*names, *["widths"] * bool(self.widths)]}


# Turns the posteriors of the tested rows, and which of the input rows those are, into a frame.
Tabulate = Callable[[Floats, Bools], pd.DataFrame]


@dataclass(frozen=True)
class Estimator:
    """Each public method is one estimate, and its keywords are that estimate's options."""

    training: Training
    tabulate: Tabulate

    def apparent(self) -> ErrorEstimate:
        trained = self.training.trained
        posterior = trained.rule.posterior(trained.sample.values)
        return self._counted("apparent", "reclassifying the fitted rows (optimistic)", posterior)

    def loo(self, *, reselect: bool = True) -> ErrorEstimate:
        procedure, trained = self.training.procedure, self.training.trained
        if procedure.stepwise and reselect:
            posterior = validation.leave_one_out(procedure, self.training.prepared.sample)
            return self._counted("loo", self._repeating("leave-one-out"), posterior)
        description = "leave-one-out"
        if procedure.stepwise:
            description += " on the variables already chosen (optimistic)"
        return self._counted("loo", description, validation.leave_one_out_fixed(procedure, trained))

    def kfold(self, *, folds: Any = None, seed: int = 0) -> ErrorEstimate:
        sample = self.training.prepared.sample
        folds = min(10, len(sample)) if folds is None else folds
        if isinstance(folds, Real):
            if folds not in range(2, len(sample) + 1):
                raise InputError(f"folds must be a whole number from 2 to {len(sample):,}.")
            codes = validation.shuffled_within_groups(sample.codes, generator(seed))
            codes %= int(float(folds))
        else:
            codes = pd.factorize(self._per_row("folds", folds))[0]
            if codes.min() < 0 or codes.max() < 1:
                raise InputError("folds must label every row, with at least two labels.")
        posterior = validation.cross_validated(self.training.procedure, sample, codes)
        name = f"{codes.max() + 1}-fold cross-validation"
        return self._counted("kfold", self._repeating(name), posterior)

    def holdout(self, *, test: Any = 1 / 3, seed: int = 0) -> ErrorEstimate:
        sample = self.training.prepared.sample
        if isinstance(test, Real):
            check_fraction("test", float(test))
            place = validation.shuffled_within_groups(sample.codes, generator(seed))
            place -= (sample.counts.cumsum() - sample.counts)[sample.codes]
            wanted = np.rint(float(test) * sample.counts).clip(1, sample.counts - 1)
            is_test = place < wanted[sample.codes]
        else:
            is_test = self._per_row("test", test)
            if set(is_test.tolist()) != {0, 1}:
                raise InputError("test must be true or 1 for test rows, and false or 0 for others.")
        is_test = is_test.astype(bool)
        posterior = validation.held_out(self.training.procedure, sample, is_test)
        name = f"holding out {counted(int(is_test.sum()), 'row')}"
        return self._counted("holdout", self._repeating(name), posterior, is_test)

    def bootstrap(self, method: str, *, resamples: Any = 200, seed: int = 0) -> ErrorEstimate:
        training, sample = self.training, self.training.prepared.sample
        plan, seed = _resamples(resamples, len(sample)), whole_number("seed", seed, 0)
        dependent = len(training.trained.dependent)
        shares, redrawn = validation.bootstrap(training.procedure, sample, dependent, plan, seed)
        omitted, apparent = validation.confusion(sample.codes, shares), self.apparent()
        if not omitted.any():
            raise InputError("No resample left a row out; use more resamples.")
        out_of_bag = _share_wrong(omitted)
        chance = float(1 - sample.counts @ apparent.calls.sum(axis=0) / len(sample) ** 2)
        rate = validation.estimate_632(apparent.rate, out_of_bag, chance if "+" in method else None)
        weight = (rate - apparent.rate) / gap if (gap := out_of_bag - apparent.rate) else 0.632
        calls = (1 - weight) * apparent.calls + weight * omitted * len(sample) / omitted.sum()
        message = f"{counted(redrawn, 'resample')} lacked a group or was singular, and was redrawn."
        findings = [Finding("redrawn", message)] * bool(redrawn)
        if method == "632" and out_of_bag > 2 * apparent.rate:
            message = "The rule overfits, which makes the .632 estimate too low; use '632+'."
            findings.append(Finding("optimistic", message))
        return self._estimate(
            method,
            self._repeating(f"the .{method} bootstrap"),
            calls,
            rate=rate,
            out_of_bag=out_of_bag,
            no_information=chance,
            findings=tuple(findings),
        )

    def bolstered(self, *, semi: bool = False, seed: int = 0) -> ErrorEstimate:
        trained, random = self.training.trained, generator(seed)
        rule, sample = trained.rule, trained.sample
        widths = validation.bolstering_widths(sample, random)
        shares = validation.bolstered(trained, widths, random)
        if semi:
            calls = rule.decide(rule.posterior(sample.values))
            shares = np.where(
                calls == sample.codes, shares, validation.as_shares(calls, len(shares))
            )
        description = "semi-" * semi + "bolstered resubstitution"
        message = (
            "Bolstering spreads rows equally in all directions, so it depends on the units. Unless "
            "the variables share one, write them as scale(x)."
        )
        findings = [Finding("units", message)]
        if trained.selection:
            description += " on the variables already chosen (optimistic)"
            message = "Bolstering cannot repeat the selection, so it is too low; use 'loo'."
            findings.append(Finding("optimistic", message))
        matrix = validation.confusion(sample.codes, shares)
        details = {"widths": tuple(widths.tolist()), "findings": tuple(findings)}
        return self._estimate("bolstered", description, matrix, **details)

    def _repeating(self, name: str) -> str:
        return f"{name} with the selection repeated" if self.training.procedure.stepwise else name

    def _per_row(self, option: str, values: Any) -> Any:
        """A column's name, or a value for each input row."""
        dataset, used = self.training.prepared.dataset, self.training.prepared.used
        if isinstance(values, str):
            values = dataset.numbers(values) if dataset.is_numeric(values) else dataset.raw(values)
        if isinstance(values, pd.Series) and not values.index.equals(dataset.index):
            raise InputError(f"{option} must be indexed like the data.")
        values = np.asarray(values)
        if values.shape != used.shape:
            raise InputError(f"{option} must have a value for each of the {len(used):,} rows.")
        return values[used]

    def _counted(
        self, method: str, description: str, posterior: Floats, tested: Bools | None = None
    ) -> ErrorEstimate:
        codes, mask = self.training.prepared.sample.codes, self.training.prepared.used
        if tested is not None:
            codes, mask = codes[tested], mask.copy()
            mask[mask] = tested
        groups = len(posterior)
        pairs = codes * groups + self.training.trained.rule.decide(posterior)
        calls = np.bincount(pairs, minlength=groups**2).reshape(groups, groups)
        errors, rows = int(calls.sum() - calls.trace()), partial(self.tabulate, posterior, mask)
        return self._estimate(method, description, calls.astype(float), errors=errors, rows=rows)

    def _estimate(
        self, method: str, description: str, calls: Floats, **details: Any
    ) -> ErrorEstimate:
        details.setdefault("rate", _share_wrong(calls))
        return ErrorEstimate(
            method=method,
            description=description,
            levels=self.training.prepared.groups.labels,
            calls=calls,
            priors=self.training.procedure.priors,
            costs=self.training.procedure.costs,
            **details,
        )


def _share_wrong(calls: Floats) -> float:
    return float((calls.sum() - calls.trace()) / calls.sum())


def _resamples(resamples: Any, rows: int) -> int | Ints:
    if np.isscalar(resamples):
        return whole_number("resamples", resamples, 1)
    counts = np.asarray(resamples)
    is_table = counts.dtype.kind in "iuf" and counts.shape[1:] == (rows,) and counts.size
    if not (is_table and (counts >= 0).all() and (counts.sum(axis=1) == rows).all()):
        raise InputError(
            f"resamples must be a whole number, or rows of {rows:,} counts that sum to {rows:,}."
        )
    return counts.astype(np.intp)
