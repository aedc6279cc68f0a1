"""A review: the records to check, and the error that stays in the totals once they are right."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Block, Table, percent
from mismeasure.display.summary import Summary
from mismeasure.inference.intervals import wald_interval
from mismeasure.methods.editing.opening import Sample
from mismeasure.methods.editing.prediction import Predictions
from mismeasure.methods.editing.records import Records, aligned, domains_of, weights_of
from mismeasure.methods.editing.selection import Selection
from mismeasure.methods.editing.targets import LEVEL, Request
from mismeasure.results.result import Result, recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mismeasure.methods.editing.result import ContaminationFit

SHOWN_RECORDS = 10
SHOWN_TOTALS = 24
LISTED_BEYOND = 50  # unselected records that a report lists below the selected ones


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Review(Result):
    selection: Selection
    fit: "ContaminationFit | None" = None
    sample: Sample | None = None

    @classmethod
    def of(
        cls,
        selection: Selection,
        findings: Iterable[Finding],
        fit: "ContaminationFit | None" = None,
        sample: Sample | None = None,
    ) -> Self:
        own = list(selection.targets.findings)
        if selection.count < selection.needed:
            message = (
                f"A budget of {counted(selection.count, 'record')} does not reach the threshold, "
                f"which needs {selection.needed:,}."
            )
            own.append(Finding("budget_too_small", message))
        return cls(
            selection=selection,
            fit=fit,
            sample=sample,
            findings=tuple(dict.fromkeys([*own, *findings])),
        )

    @property
    def rule(self) -> str:
        return "cautious" if self.selection.targets.is_cautious else "expected"

    @property
    def n_selected(self) -> int:
        return self.selection.count

    @property
    def rows(self) -> "pd.Index[Any]":
        """The index labels of the records to check, worst first."""
        index = self.selection.records.index
        if not index.is_unique:
            raise InputError(
                "The data's index repeats labels, so they cannot name records; use "
                "review.table['selected'], or reset_index before fitting."
            )
        return index[self.selection.chosen]

    @cached_property
    def table(self) -> Any:
        """Every row, in the data's order, with its rank, score, suspect cell and reason."""
        return self.selection.table()

    def ranked(self, count: int | None = None) -> pd.DataFrame:
        """The table in the order of review, or its first `count` rows."""
        return self.selection.first(
            self.selection.size if count is None else whole_number("count", count, 0)
        )

    @property
    def totals(self) -> "pd.Series[float]":
        """What errors are measured against, by response (and domain)."""
        return self.remaining["total"]

    @property
    def remaining(self) -> pd.DataFrame:
        """For each total: its relative error before and after the review, with 95% limits."""
        targets, (left, selected) = self.selection.targets, self.selection.error_sums
        p = len(targets.responses)
        spread = np.sqrt(left[:, p:]) if self.selection.records.has_variances else np.nan
        lower, upper = wald_interval(left[:, :p], spread, LEVEL)
        columns = {
            "total": targets.totals,
            "before": (left + selected)[:, :p],
            "after": left[:, :p],
            "lower": lower,
            "upper": upper,
            "threshold": targets.thresholds,
        }
        index: pd.Index[Any] = pd.Index(targets.responses, name="response")
        if targets.domains:
            index = pd.MultiIndex.from_product(
                [targets.domains, index], names=["domain", "response"]
            )
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    def _content(self) -> dict[str, Any]:
        top = self.ranked(self.n_selected)
        content = {
            "n_selected": self.n_selected,
            "rule": self.rule,
            "selected": [
                {"row": row} | line
                for row, line in zip(top.index, top.to_dict("records"), strict=True)
            ],
            "remaining": self.remaining.reset_index().to_dict("records"),
        }
        return (self.fit._content() if self.fit else {}) | content

    def _answer(self) -> str:
        selection, remaining = self.selection, self.remaining
        thresholds = remaining["threshold"].unique()
        within = percent(thresholds[0]) if len(thresholds) == 1 else "its threshold"
        outlook = (
            "is, with 95% confidence," if selection.targets.is_cautious else "is expected to be"
        )
        if any(finding.code == "gaussian_preferred" for finding in self.findings):
            outlook = "is, as far as these data can show errors at all,"
        total = "the total" if len(remaining) == 1 else "each total"
        if self.fit and self.fit.n_exact_rows:
            return "The model's fit is degenerate, so this ranking means nothing; see the finding."
        if not selection.count and not selection.needed:
            return f"No record needs a review: the error in {total} {outlook} within {within}."
        share = percent(selection.count / selection.size)
        answer = f"Review {selection.count:,} of {counted(selection.size, 'record')} ({share})."
        if selection.count < selection.needed:
            return f"{answer} Bringing {total} within {within} would take {selection.needed:,}."
        return f"{answer} Once they are right, the error left in {total} {outlook} within {within}."

    def _records(self, title: str, count: int, note: str) -> Table:
        """The top of the ranking, showing only each record's suspect cell."""
        table, responses = self.selection.first(count), self.selection.targets.responses
        cell = np.arange(len(table)), table["suspect"].cat.codes.clip(0)
        shown = table.iloc[:, : self.selection.records.ids.shape[1]].copy()
        kept = [name for name in ("domain", "p_error", "suspect") if name in table]
        shown[kept] = table[kept]
        for kind in ("reported", "predicted"):
            shown[kind] = table[[f"{kind}_{name}" for name in responses]].to_numpy()[cell]
        shown["reason"] = table["reason"]
        if count > self.n_selected:
            shown[["rank", "selected"]] = table[["rank", "selected"]]
        shown.index = table.index.to_flat_index().rename("row")
        return Table(title, shown, note, {"p_error": "{:.2f}".format})

    def _totals(self) -> Table:
        remaining = self.remaining.dropna(axis=1, how="all").reset_index()
        note = (
            "before and after are the expected error as a share of the total, without and with "
            "the review"
            + "; lower and upper bound after with 95% confidence" * ("lower" in remaining)
            + "."
        )
        if len(remaining) > SHOWN_TOTALS:
            note = f"The {SHOWN_TOTALS} worst of {len(remaining):,}. {note}"
            remaining = remaining.loc[remaining["before"].abs().nlargest(SHOWN_TOTALS).index]
        signed = dict.fromkeys(
            ["before", "after", "lower", "upper"], lambda v: f"{100 * v:+z,.2f}%"
        )
        return Table("Error in the totals", remaining, note, signed | {"threshold": percent})

    def _row_note(self) -> str:
        counts_from_zero = self.selection.records.index[:2].tolist() == [0, 1]
        return "Values are those of the suspect cell." + " Rows count from 0." * counts_from_zero

    def _summary(self) -> Summary:
        blocks: list[Block] = [self._totals()]
        if count := min(self.n_selected, SHOWN_RECORDS):
            title = (
                "Records to review" if count == self.n_selected else f"The first {count} to review"
            )
            blocks.insert(0, self._records(title, count, self._row_note()))
        assumed = ["A reviewed record ends up right. Missing values add no error."]
        if self.fit:
            blocks, assumed = blocks + self.fit._blocks(), self.fit._assumptions() + assumed
        return Summary("Selective editing", self._answer(), blocks, assumed)

    def _listing(self) -> Table:
        return self._records("Review list", self.n_selected + LISTED_BEYOND, self._row_note())

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        from mismeasure.methods.editing import plots

        remaining = {"remaining": partial(plots.remaining_error, self.selection)}
        if self.fit is None or self.sample is None:
            return remaining | plots.of_selection(self.selection)
        of_sample = plots.of_sample(self.sample.shown, self.sample.is_selected(self.selection))
        return remaining | of_sample | {"path": self.fit._plots()["path"]}


@recorded
def review(
    observed: Any,
    predicted: Any,
    threshold: Any = 0.01,
    weights: Any = None,
    totals: Any = None,
    by: Any = None,
    rule: str | None = None,
    *,
    variance: Any = None,
    budget: int | None = None,
) -> Review:
    """Choose the records to check from any predictions of their true values, such as last year's.

    `observed`, `predicted` and `variance` are frames, series or arrays, with a column for each
    response. The rule is "cautious" if the `variance` of the true values is given, and otherwise
    "expected". The other arguments are those of a contamination fit's `review`.
    """
    dataset = Dataset.open(_as_table(observed))
    responses = [name for name in dataset.header.names if name not in _names_in(weights, by)]
    predictions = Predictions.unknown(
        dataset.index, np.array(dataset.matrix(responses).T, order="C")
    )
    predictions.expected[:] = _columns(predicted, "predicted", dataset, responses).T
    predictions.variance[:] = 0
    is_reported, is_predicted = ~np.isnan(predictions.reported), ~np.isnan(predictions.expected)
    if variance is not None:
        predictions.variance[:] = _columns(variance, "variance", dataset, responses).T
        is_invalid = ~(predictions.variance >= 0) & is_reported & is_predicted
        dataset.refuse(np.asarray(is_invalid.any(axis=0)), "The variance is negative or missing")
    elif rule == "cautious":
        raise InputError("The cautious rule needs the variance of the true values; pass variance=.")
    findings = list(dataset.findings)
    if (unscored := np.asarray((is_reported & ~is_predicted).any(axis=0))).any():
        message = "Values without a prediction are not scored, and totals leave them out."
        findings.append(Finding("unscored_rows", message, dataset.rows(unscored)))
    records = Records(
        responses,
        predictions,
        pd.DataFrame(index=dataset.index),
        weights_of(weights, dataset),
        *domains_of(by, dataset),
        has_variances=variance is not None,
    )
    rule = rule or ("expected" if variance is None else "cautious")
    return Review.of(Selection.of(records, Request(threshold, totals, rule, budget)), findings)


def _names_in(*options: Any) -> list[str]:
    """Columns of `observed` that serve as weights or domains are no responses."""
    return [option for option in options if isinstance(option, str)]


def _as_table(values: Any) -> Any:
    if isinstance(values, pd.Series):
        return values.to_frame(values.name or "y")
    if hasattr(values, "columns") or isinstance(values, dict):
        return values
    if np.ndim(values) not in (1, 2):
        raise InputError("Give values as a frame, a series or an array with a row for each record.")
    frame = pd.DataFrame(np.asarray(values))
    return frame.set_axis(
        ["y"] if frame.shape[1] == 1 else [f"y{j + 1}" for j in range(frame.shape[1])], axis=1
    )


def _columns(values: Any, name: str, observed: Dataset, responses: list[str]) -> Floats:
    """Matched to the responses by name if they all occur, or else by position."""
    table = _as_table(values)
    if isinstance(values, pd.Series | pd.DataFrame):
        table = aligned(table, observed.index, name)
    dataset = Dataset.open(table)
    names = responses if all(r in dataset.header for r in responses) else dataset.header.names
    if len(dataset) != len(observed) or len(names) != len(responses):
        raise InputError(
            f"{name} needs {counted(len(observed), 'row')} and a column for each of "
            f"{listing(map(quoted, responses))}."
        )
    return dataset.matrix(names)
