"""Tests as a result, and as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.errors import listing
from mismeasure.display.blocks import Table, pvalue
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.results.result import Result

SIGNIFICANT = 0.05


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Check(Result):
    """Several tests of one thing. `statistic`, `df` and `pvalue` are those of the leading one."""

    test: HypothesisTest

    @property
    def statistic(self) -> float:
        return self.test.statistic

    @property
    def df(self) -> float | tuple[float, float]:
        return self.test.df

    @property
    def pvalue(self) -> float:
        return self.test.pvalue

    def _content(self) -> dict[str, Any]:
        return dict(vars(self.test))

    def _verdict(self, against: str) -> str:
        if not self.test.available:
            return f"There is no test: {self.test.note}."
        evidence = "There is evidence" if self.pvalue < SIGNIFICANT else "There is no evidence"
        p = f"= {pvalue(self.pvalue)}".replace("= <", "< ")
        return f"{evidence} against {against} ({self.statistic:.3f} on {self.df} df, p {p})."


def frame_of(tests: Sequence[HypothesisTest], label: str) -> pd.DataFrame:
    rows = [(test.statistic, test.df, test.pvalue) for test in tests]
    index = pd.Index([test.name for test in tests], name=label)
    return pd.DataFrame(rows, index, ["statistic", "df", "pvalue"])


def table_of(title: str, tests: Sequence[HypothesisTest], label: str, note: str = "") -> Table:
    """Each test's own note follows `note`."""
    named: dict[str, list[str]] = {}
    for test in tests:
        named.setdefault(test.note, []).append(test.name)
    notes = [note, *(f"{listing(names)}: {text}." for text, names in named.items() if text)]
    return Table(title, frame_of(tests, label), " ".join(filter(None, notes)), {"df": _shown_df})


def _shown_df(df: float | tuple[float, float]) -> str:
    return listing(f"{part:.0f}" for part in np.atleast_1d(df))
