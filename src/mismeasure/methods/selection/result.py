"""The result of a stepwise selection."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from mismeasure.data.errors import listing
from mismeasure.data.formula import term_label
from mismeasure.display.blocks import Table
from mismeasure.display.presented import Presented
from mismeasure.display.summary import Summary
from mismeasure.inference.search import Step

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = ["step", "action", "term", "statistic", "df", "pvalue", "taken"]


@dataclass(frozen=True)
class Trial:
    """One test of one term."""

    number: int  # of the step that was being decided
    term: str
    step: Step
    taken: bool = False


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Selection(Presented):
    model: Any
    direction: str
    test: str
    enter: float
    remove: float
    trials: tuple[Trial, ...]

    @cached_property
    def fit(self) -> Any:
        """The chosen model."""
        return replace(self.model, call=f"{self.call}.fit", source=self.source)

    @property
    def selected(self) -> list[str]:
        return list(map(term_label, self.model.formula.terms))

    @property
    def candidates(self) -> pd.DataFrame:
        """Every test that was made, and whether its step was taken."""
        rows = [
            (t.number, t.step.action, t.term, t.step.statistic, t.step.df, t.step.pvalue, t.taken)
            for t in self.trials
        ]
        return pd.DataFrame(rows, columns=_COLUMNS).astype({"taken": bool}).set_index("step")

    @property
    def steps(self) -> pd.DataFrame:
        """The steps that were taken: action, term, statistic, df and pvalue."""
        return self.candidates.query("taken").drop(columns="taken")

    def tidy(self) -> pd.DataFrame:
        return self.steps

    def _content(self) -> dict[str, Any]:
        return {"selected": self.selected, "steps": self.steps, "fit": self.model}

    def _summary(self) -> Summary:
        chosen, steps, tests = self.model.summary(), self.steps, self.candidates
        last = tests[tests.index > len(steps)].drop(columns="taken").set_index("term")
        test = "Wald" if self.test == "wald" else "likelihood-ratio"
        way = "Two-way" if self.direction == "both" else self.direction.capitalize()
        answer = (
            f"{way} selection by {test} tests keeps {listing(self.selected, most=12) or 'no term'}."
        )
        rules = [f"enters at p < {self.enter:g}", f"leaves at p > {self.remove:g}"]
        rule = " and ".join(rules[self.direction == "backward" : 2 - (self.direction == "forward")])
        tables = [Table("Steps", steps, f"A term {rule}."), Table("Steps not taken", last)]
        caveat = (
            "P-values and intervals take no account of the selection, so they flatter the model."
        )
        return Summary(
            "Stepwise selection",
            f"{answer} {chosen.answer}",
            [*(table for table in tables if len(table.frame)), *chosen.blocks],
            [caveat, *chosen.assumptions],
        )

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        return dict(self.model._plots())
