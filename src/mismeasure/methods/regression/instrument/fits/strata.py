"""The closed form in each stratum of discrete covariates, and the average effect."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Block, Table, number
from mismeasure.methods.regression.instrument import checks as diagnostics
from mismeasure.methods.regression.instrument import findings as advice
from mismeasure.methods.regression.instrument.cells import (
    EFFECT,
    QUANTITIES,
    RATES,
    Cells,
    raw_values,
)
from mismeasure.methods.regression.instrument.checks import Diagnostics
from mismeasure.methods.regression.instrument.constrained import Correction
from mismeasure.methods.regression.instrument.covariates import Layout, Unseen, split
from mismeasure.methods.regression.instrument.frame import Problem
from mismeasure.methods.regression.instrument.result import InstrumentFit
from mismeasure.methods.regression.instrument.rows import Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN_STRATA = 30


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StrataFit(InstrumentFit):
    """Its one parameter is the effect averaged over rows."""

    kind = "instrument.strata"

    layout: Layout
    corrections: tuple[Correction, ...]

    def strata(self, level: float = 0.95) -> pd.DataFrame:
        """Each stratum's fit, with the effect's profile interval, and its raw closed form."""
        return self._strata(len(self.corrections), level)

    def _strata(self, count: int, level: float = 0.95) -> pd.DataFrame:
        rows, level = [], self._widened(level)
        for fit in self.corrections[:count]:
            no_effect = diagnostics.no_effect_test([fit.cells], True)
            lower, upper = diagnostics.with_zero(fit.interval(EFFECT, level), no_effect, level)
            raw = np.where(fit.raw.discriminant > 0, fit.raw.values, np.nan)
            rows.append(
                {"rows": round(fit.cells.counts.sum())}
                | dict(zip(QUANTITIES, fit.lead.values, strict=True))
                | {"std_error": fit.lead.errors[EFFECT], "lower": lower, "upper": upper}
                | {"first_stage_f": float(fit.cells.first_stage), "admissible": fit.admissible}
                | {f"raw_{name}": value for name, value in zip(QUANTITIES, raw, strict=True)}
            )
        index = pd.Index(self.layout.strata[:count], name=self.layout.stratum_name)
        return pd.DataFrame(rows, index)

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

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        return {"strata": self._strata_plot} | super()._plots()

    def _strata_plot(self) -> "Figure":
        from mismeasure.methods.regression.instrument import plots

        table = self._strata(SHOWN_STRATA)[["effect", "lower", "upper"]]
        average = pd.DataFrame([self._effect()], ["average"], table.columns)
        title = f"{self._effect_label}, by {self.layout.stratum_name}"
        return plots.intervals(pd.concat([table, average]), title, len(table))

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"strata": self.strata()}


def fit_strata(problem: Problem) -> StrataFit:
    layout, _, codes = Layout.learn(problem, few=None)
    sample, members = problem.sample, split(codes)
    parts = [sample.take(rows) for rows in members]
    strata = _informative_cells(problem, layout, parts)
    corrections = [Correction.of(cells, sample.is_binary) for cells in strata]
    influence, effects = np.empty(len(codes)), np.empty(len(codes))
    for rows, part, fit in zip(members, parts, corrections, strict=True):
        # The raw effects are averaged, because constraints would bias every stratum the same way.
        effects[rows] = fit.raw.values[EFFECT]
        gradient = (fit.raw if fit.raw.discriminant > 0 else fit.lead).jacobian[EFFECT]
        influence[rows] = part.total * fit.cells.row_influence(gradient, part)
    average = sample.mean(effects)
    independent = sample.clusters is None
    misfits = [float(fit.raw.misfit) for fit in corrections]
    tests = Diagnostics(
        "cell",
        diagnostics.cell_tests(strata, independent),
        diagnostics.no_effect_test(strata, independent),
        diagnostics.overidentification_test(strata, misfits, independent),
    )
    return StrataFit.of(
        problem,
        partial(_average, members),
        [*_findings(layout, corrections), *advice.rejected(tests.overidentification)],
        method="moments",
        names=(problem.regressor,),
        estimates=np.array([average]),
        covariance=sample.spread((effects - average + influence)[:, None] / sample.total),
        diagnostics=tests,
        layout=layout,
        corrections=tuple(corrections),
    )


def _informative_cells(problem: Problem, layout: Layout, parts: list[Sample]) -> list[Cells]:
    strata = [Cells.of(replace(part, clusters=None)) for part in parts]
    is_lone = [part.clusters is not None and np.ptp(part.clusters) == 0 for part in parts]
    faults = {
        f"{quoted(problem.regressor)} does not vary with the instrument": [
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
    return strata if problem.sample.clusters is None else list(map(Cells.of, parts))


def _average(members: list[Ints], sample: Sample) -> Floats:
    parts = [sample.take(rows) for rows in members]
    totals = [part.total * raw_values(Cells.of(part))[EFFECT] for part in parts if part.total]
    return np.array([sum(totals) / sample.total])


def _findings(layout: Layout, fits: list[Correction]) -> list[Finding]:
    def where(is_marked: Callable[[Correction], Any]) -> str:
        labels = [quoted(s) for s, fit in zip(layout.strata, fits, strict=True) if is_marked(fit)]
        return f" where {layout.stratum_name} is {listing(labels)}" if labels else ""

    findings = []
    if place := where(lambda fit: fit.cells.first_stage < advice.WEAK_F):
        message = (
            f"The instrument is weak (F below {advice.WEAK_F}){place}, so the average may be far "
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
    place = where(lambda fit: fit.lead.values[RATES].max() > advice.IMPLAUSIBLE_RATE)
    return findings + advice.implausible(highest, f" at its highest{place}")
