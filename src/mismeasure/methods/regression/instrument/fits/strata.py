"""The closed form in each stratum of discrete covariates, and the average effect."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import Unseen
from mismeasure.data.records import Axes
from mismeasure.display.blocks import Block, Table, number
from mismeasure.inference.intervals import Guarded
from mismeasure.methods.regression.instrument.cells import (
    EFFECT,
    QUANTITIES,
    RATES,
    CellMeans,
    raw_values,
)
from mismeasure.methods.regression.instrument.checks import (
    cell_tests,
    no_effect_test,
    overidentification_test,
)
from mismeasure.methods.regression.instrument.constrained import Correction
from mismeasure.methods.regression.instrument.covariates import Layout, split
from mismeasure.methods.regression.instrument.findings import (
    IMPLAUSIBLE_RATE,
    WEAK_F,
    implausible,
    rejected,
)
from mismeasure.methods.regression.instrument.frame import InstrumentFrame
from mismeasure.methods.regression.instrument.result import InstrumentFit
from mismeasure.methods.regression.instrument.rows import InstrumentRows
from mismeasure.results.result import Plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_STRATA = 30


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StrataFit(InstrumentFit):
    """Its one parameter is the effect averaged over rows."""

    kind = "instrument.strata"
    has_coefficients = False

    layout: Layout
    corrections: Annotated[tuple[Correction, ...], Axes("strata")]
    # Of no effect in each stratum, where the rows were not independent and the cells cannot tell.
    robust_pvalues: Annotated[Floats | None, Axes("strata")] = None

    def strata(self, level: float = 0.95) -> pd.DataFrame:
        """Each stratum's fit, with the effect's profile interval, and its raw closed form."""
        return self._strata(len(self.corrections), level)

    def _strata(self, count: int, level: float = 0.95) -> pd.DataFrame:
        lines, robust = [], self.robust_pvalues
        for at, fit in enumerate(self.corrections[:count]):
            pvalue = no_effect_test([fit.cells]).pvalue if robust is None else robust[at]
            lower, upper = Guarded(fit.profile(EFFECT), pvalue).limits(level)
            raw = np.where(fit.raw.discriminant > 0, fit.raw.values, np.nan)
            lines.append(
                {"rows": round(fit.cells.counts.sum())}
                | dict(zip(QUANTITIES, fit.lead.values, strict=True))
                | {"std_error": fit.errors[EFFECT], "lower": lower, "upper": upper}
                | {"first_stage_f": float(fit.cells.first_stage), "admissible": fit.admissible}
                | {f"raw_{name}": value for name, value in zip(QUANTITIES, raw, strict=True)}
            )
        index = pd.Index(self.layout.strata[:count], name=self.layout.stratum_name)
        return pd.DataFrame(lines, index)

    def _predicted(self, dataset: Dataset, unseen: Unseen) -> Floats:
        values = [fit.lead.values for fit in self.corrections]
        table = np.vstack([*values, np.full(len(QUANTITIES), np.nan)])
        return table[self.layout.locate(dataset, unseen)[1]]

    def _answer(self) -> str:
        effects = pd.Series([fit.lead.values[EFFECT] for fit in self.corrections])
        return (
            f"{self._effect_sentence(', averaged over rows,')} Across {len(effects)} strata the "
            f"effect runs from {number(effects.min(), 3)} to {number(effects.max(), 3)}."
        )

    def _description(self) -> str:
        return f"closed form in each stratum of {self.layout.stratum_name}"

    def _tables(self) -> list[Block]:
        shown = ["rows", "effect", "lower", "upper", *QUANTITIES[RATES], "admissible"]
        note = "lower and upper bound a 95% profile interval."
        if len(self.corrections) > SHOWN_STRATA:
            note += f" These are the first {SHOWN_STRATA}; strata() has all."
        return [Table("Strata", self._strata(SHOWN_STRATA)[shown], note)]

    def _plots(self) -> Plots:
        return {"strata": self._strata_plot} | super()._plots()

    def _strata_plot(self) -> "Figure":
        from mismeasure.display.intervals import plot_intervals

        table = self._strata(SHOWN_STRATA).rename(columns={"effect": "estimate"})
        average = pd.DataFrame([self._effect()], ["average"], ["estimate", "lower", "upper"])
        title = f"{self._effect_label}, by {self.layout.stratum_name}"
        shown = pd.concat([table[average.columns], average])
        return plot_intervals({"": shown}, title, "Lines are 95% intervals", 0, len(table))

    def _lengths(self) -> dict[str, int]:
        return {"parameters": 1, "strata": len(self.layout.strata)}

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"strata": self.strata()}


def fit_strata(data: InstrumentFrame) -> StrataFit:
    layout, _, codes = Layout.learn(data, few=None)
    rows, members = data.rows, split(codes)
    parts = [rows.take(own) for own in members]
    strata = _informative_cells(data, layout, parts)
    corrections = [Correction.of(cells, rows.is_binary) for cells in strata]
    influence, effects = np.empty(len(codes)), np.empty(len(codes))
    for own, part, fit in zip(members, parts, corrections, strict=True):
        # The raw effects are averaged, because constraints would bias every stratum the same way.
        effects[own] = fit.raw.values[EFFECT]
        gradient = (fit.raw if fit.raw.discriminant > 0 else fit.lead).jacobian[EFFECT]
        influence[own] = part.total * fit.cells.row_influence(gradient, part)
    average = rows.mean(effects)
    influence = (effects - average + influence) / rows.total
    tests = cell_tests(strata) | {"no_effect": no_effect_test(strata, rows.is_clustered)}
    tests["overidentification"] = overidentification_test(corrections)
    robust_pvalues = None
    if not rows.sampling.is_independent:
        by_stratum = (no_effect_test([cells], rows.is_clustered) for cells in strata)
        robust_pvalues = np.array([test.pvalue for test in by_stratum])
    return StrataFit._of(
        data,
        rows.estimate(data.regressor, float(average), influence),
        [*_findings(layout, corrections), *rejected(tests["overidentification"])],
        method="moments",
        resampler=partial(_average, members),
        tests=tests,
        test_form="cell",
        robust_pvalues=robust_pvalues,
        layout=layout,
        corrections=tuple(corrections),
    )


def _informative_cells(
    data: InstrumentFrame, layout: Layout, parts: list[InstrumentRows]
) -> list[CellMeans]:
    strata = [CellMeans.of(part.reweighted(part.weights)) for part in parts]
    is_lone = [part.is_clustered and part.sampling.n_units < 2 for part in parts]
    faults = {
        f"{quoted(data.regressor)} does not vary with the instrument": [
            not cells.is_informative for cells in strata
        ],
        "there is only one cluster": is_lone,
    }
    for fault, marks in faults.items():
        if labels := [quoted(s) for s, mark in zip(layout.strata, marks, strict=True) if mark]:
            raise InputError(
                f"Where {layout.stratum_name} is {listing(labels)}, {fault}; merge strata, or "
                "use method='linear'."
            )
    return strata if data.rows.sampling.is_independent else list(map(CellMeans.of, parts))


def _average(members: list[Ints], rows: InstrumentRows) -> Floats:
    parts = [rows.take(own) for own in members]
    totals = [part.total * raw_values(CellMeans.of(part))[EFFECT] for part in parts if part.total]
    return np.array([sum(totals) / rows.total])


def _findings(layout: Layout, fits: list[Correction]) -> list[Finding]:
    def where(is_marked: Callable[[Correction], Any]) -> str:
        labels = [quoted(s) for s, fit in zip(layout.strata, fits, strict=True) if is_marked(fit)]
        return f" where {layout.stratum_name} is {listing(labels)}" if labels else ""

    findings = []
    if place := where(lambda fit: fit.cells.first_stage < WEAK_F):
        message = (
            f"The instrument is weak (F below {WEAK_F}){place}, so the average may be far "
            "off; merge strata, or use method='linear'."
        )
        findings.append(Finding("weak_strata", message))
    if place := where(lambda fit: not fit.admissible):
        message = (
            f"The closed form is not admissible{place}, as often happens by chance. Those strata "
            "show the nearest possible population; the average keeps their raw effects, "
            "which are 0 where there is no real root."
        )
        findings.append(Finding("inadmissible", message))
    highest = pd.DataFrame([fit.lead.values[RATES] for fit in fits]).max().to_numpy()
    place = where(lambda fit: fit.lead.values[RATES].max() > IMPLAUSIBLE_RATE)
    return findings + implausible(highest, f" at its highest{place}")
