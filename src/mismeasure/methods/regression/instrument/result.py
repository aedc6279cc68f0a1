"""What the fits with an instrument, and bounds, have in common."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_choice, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import Unseen
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.blocks import Block, percent
from mismeasure.display.summary import Summary
from mismeasure.inference.estimates import Estimates
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.intervals import Guarded, Interval, Percentile
from mismeasure.inference.resampling import replicate, resampled_weights
from mismeasure.inference.variance import Solution
from mismeasure.methods.regression.instrument import findings, summary
from mismeasure.methods.regression.instrument.bounds import InstrumentBounds, ReportBounds, possible
from mismeasure.methods.regression.instrument.cells import QUANTITIES
from mismeasure.methods.regression.instrument.checks import FORMS, OTHER_CAUSES, TESTED
from mismeasure.methods.regression.instrument.forms import in_form
from mismeasure.methods.regression.instrument.frame import InstrumentFrame
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.methods.regression.instrument.settings import resampling
from mismeasure.methods.regression.instrument.state import CORRECTED, Approach, InstrumentState
from mismeasure.results.result import Plots, recorded, require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The parameters on reweighted rows, NaN where a resample leaves one undefined.
Resampler: TypeAlias = Callable[[InstrumentRows], Floats]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InstrumentFit(InstrumentState):
    """A regression on a binary regressor whose true value is known for no row."""

    data: InstrumentFrame | None = field(default=None, metadata=NOT_SAVED)
    resampler: Resampler | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def _of(
        cls,
        data: InstrumentFrame,
        estimates: Estimates | Solution,
        own_findings: Sequence[Finding],
        **own: Any,
    ) -> Self:
        """A fit from its method's own fields."""
        fits, first_stage, reduced_form = data.regressions, np.nan, np.nan
        if data.instrument:
            first_stage, reduced_form = fits.strength(fits.x), fits.strength(fits.y)
        for_rates = np.nan if own["method"] == "bounds" else reduced_form
        source = f"instrument {quoted(data.instrument)}"
        leading = findings.strength(source, data.regressor, first_stage, for_rates)
        if data.rows.is_binary and own.get("family", "linear") == "linear":
            names = [parameter.name for parameter in estimates.parameters]
            leading += findings.impossible(estimates.values[names.index(data.regressor)])
        return cls.of(
            data.frame,
            estimates,
            [*leading, *own_findings, *data.findings],
            regressor=data.regressor,
            instrument=data.instrument,
            first_stage_f=first_stage,
            reduced_form_f=reduced_form,
            is_binary=data.rows.is_binary,
            facts=data.facts,
            approaches=_other_approaches(data),
            data=data,
            **own,
        )

    def comparison(self) -> pd.DataFrame:
        """The effect by each approach: estimate, lower, upper, and what it assumes."""
        estimates = [a for a in self.approaches if not np.isnan(a.estimate)]
        ranges = [a for a in self.approaches if np.isnan(a.estimate)]
        table = pd.DataFrame(map(vars, [*estimates, *self._corrected(), *ranges]))
        columns = ["estimate", "lower", "upper", "assumes"]
        return table.set_index("name").rename_axis("approach")[columns]

    def misclassification_test(
        self, form: str | None = None, rate: str = "both", at: Any = None
    ) -> HypothesisTest:
        """Test that `rate` is 0: "both", "false_positive" or "false_negative".

        `form` is "cell", "kernel" or "parametric"; by default the one that suits the method.
        `at` is the point of the kernel form, by default the middle of the trimmed range.
        """
        check_choice("rate", rate, TESTED)
        form = form or (self.test_form if at is None else "kernel")
        check_choice("form", form, FORMS)
        if at is not None and form != "kernel":
            raise InputError(f"at belongs to the kernel form, not to the {form} form.")
        tests = self.tests
        if self.method != "bounds" and (form != self.test_form or at is not None):
            tests = in_form(require_rows(self.data), form, self.family, at)
        test = tests[rate]
        note = "; ".join(filter(None, [test.note, OTHER_CAUSES]))
        return replace(test, note=note) if test.available else test

    @recorded
    def bootstrap(self, resamples: int = 1000, seed: int = 0) -> Self:
        """The same fit, with errors and percentile intervals from resampled rows or clusters."""
        rows = require_rows(self.data).rows
        resamples, seed = resampling(resamples, seed)
        if self.resampler is None:
            raise InputError("Bounds have an interval of their own, and take no bootstrap.")
        survey = rows.sampling.options.survey
        if survey and (survey.strata or survey.replicates or survey.within):
            raise InputError("The bootstrap takes no strata, replicate weights or subpopulation.")
        return self._with_draws(resampled(self.resampler, rows, resamples, seed), seed)

    def predict(self, data: Data = None) -> pd.DataFrame:
        """For each row: the effect, y's mean if the truth is 0 and if it is 1, and the rates."""
        rows, unseen = self._rows_to_predict(data)
        return pd.DataFrame(self._predicted(rows, unseen), rows.index, QUANTITIES)

    def _with_draws(self, draws: Floats, seed: int) -> Self:
        is_defined = np.isfinite(draws)
        kept = [f for f in self.findings if f.code != "undefined_resamples"]
        if not is_defined.all():
            message = (
                f"{percent(1 - is_defined.all(axis=1).mean())} of the resamples had no solution. "
                "One with no real root counts as an effect of 0 and says nothing of the rates; "
                "if there are many, the bootstrap is not to be trusted."
            )
            kept.append(Finding("undefined_resamples", message))
        estimates = replace(self.estimates, covariance=pd.DataFrame(draws).cov().to_numpy())
        return replace(self, draws=draws, estimates=estimates, findings=tuple(kept))

    def _predicted(self, dataset: Dataset, unseen: Unseen) -> Floats:
        """(rows, QUANTITIES). `unseen` is as in `Design.matrix`."""
        raise InputError("Bounds give no predictions.")

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        if self.draws is None:
            return self._own_intervals()
        return dict(zip(self.names, map(Percentile, self.draws.T, self.estimates.df), strict=True))

    def _own_intervals(self) -> dict[str, Interval]:
        """Those that are not Wald's, without a bootstrap."""
        return {}

    def _unless_no_effect(self, interval: Interval) -> Interval:
        """At an effect of 0 the rates are not identified, and no other interval is valid there."""
        return Guarded(interval, self.no_effect_test().pvalue)

    def _effect(self) -> tuple[float, float, float]:
        """The corrected difference in y's mean, with its 95% interval."""
        lower, upper = self.conf_int(terms=[self.regressor]).to_numpy()[0].tolist()
        return float(self.params[self.regressor]), lower, upper

    def _effect_sentence(self, scope: str = "") -> str:
        return summary.effect_sentence(self, self._effect(), scope)

    def _corrected(self) -> list[Approach]:
        assumes = "errors unrelated to y; exogenous; valid instrument"
        return [Approach(CORRECTED, assumes, *self._effect())]

    def _answer(self) -> str:
        raise NotImplementedError

    def _description(self) -> str:
        """The method, in a line."""
        raise NotImplementedError

    def _interval_note(self) -> str:
        return "lower and upper bound a 95% interval, by the delta method."

    def _tables(self) -> list[Block]:
        return []

    def _assumptions(self) -> list[str]:
        return summary.assumptions(self)

    def _made_tests(self) -> list[HypothesisTest]:
        return [test for test in self.tests.values() if test.available]

    def _summary(self) -> Summary:
        note = self._interval_note()
        if self.draws is not None:
            note = f"Errors and 95% percentile intervals are from {len(self.draws):,} resamples."
        blocks = [
            summary.facts(self, self._description()),
            self._parameter_table(note=note),
            summary.comparison_table(self, self.comparison()),
            *self._tables(),
        ]
        if tests := self._made_tests():
            blocks.append(summary.test_table(tests))
        title = "Regression on a misclassified regressor"
        return Summary(title, self._answer(), blocks, self._assumptions())

    def _plots(self) -> Plots:
        def comparison() -> "Figure":
            from mismeasure.display.intervals import plot_intervals

            table = self.comparison()
            leading = int(table.index.get_indexer(pd.Index([CORRECTED]))[0])
            scale = "Lines are 95% intervals; bars are bounds"
            return plot_intervals({"": table}, self._effect_label, scale, 0, leading)

        return {"comparison": comparison}

    @property
    def _effect_label(self) -> str:
        return f"Effect of {self.regressor} on {self._outcome()}"

    def _content(self) -> dict[str, Any]:
        return super()._content() | {
            "formula": str(self.formula),
            "method": self.method,
            "family": self.family,
            "first_stage_f": self.first_stage_f,
            "reduced_form_f": self.reduced_form_f,
            "comparison": self.comparison(),
            "tests": self._made_tests(),
        }


def _other_approaches(data: InstrumentFrame) -> tuple[Approach, ...]:
    """What they give on the same rows, and what each takes for granted."""
    fits, caps = data.regressions, data.settings.caps
    is_binary = data.rows.is_binary
    capped = "" if caps == (1, 1) else "; rates under their caps"
    slopes = {"naive": (fits.naive, "no errors; exogenous")}
    ranges = {"bounds, exogenous": (ReportBounds.of(fits, caps).ends, "errors unrelated to y")}
    if data.instrument:
        slopes["instrumental variable"] = (fits.wald, "no errors; valid instrument")
        ranges["bounds, endogenous"] = (InstrumentBounds.of(fits, caps).ends, "valid instrument")
    approaches = []
    for name, (slope, assumes) in slopes.items():
        found = data.rows.estimate(name, slope.estimate, slope.influence)
        approaches.append(Approach(name, assumes, slope.estimate, *found.wald(0).limits(0.95)))
    for name, (ends, assumes) in ranges.items():
        approaches.append(Approach(name, assumes + capped, np.nan, *possible(ends, is_binary)))
    return tuple(approaches)


def resampled(resampler: Resampler, rows: InstrumentRows, resamples: int, seed: int) -> Floats:
    return np.array(replicate(partial(_redraw, resampler, rows), resamples, seed, "Bootstrap"))


def _redraw(resampler: Resampler, rows: InstrumentRows, random: np.random.Generator) -> Floats:
    return resampler(rows.reweighted(resampled_weights(random, rows.sampling)))
