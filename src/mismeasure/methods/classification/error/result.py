"""An estimate of how often a rule will be wrong, as people see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from textwrap import fill
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError
from mismeasure.data.records import NOT_SAVED, Axes
from mismeasure.display.blocks import Facts, Table, number, percent
from mismeasure.display.summary import Summary
from mismeasure.results.result import Plots, Result, require_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_NAMED_GROUPS = 40
MOST_NUMBERED_GROUPS = 15


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ErrorEstimate(Result):
    """`rate` is the share of rows called wrongly. `rms` is NaN unless the method gives one."""

    method: str
    description: str
    levels: Annotated[tuple[str, ...], Axes("groups")]
    calls: Annotated[Floats, Axes("groups", "groups")]  # [true, predicted]; may be averages
    priors: Annotated[Floats, Axes("groups")]
    costs: Annotated[Floats, Axes("groups", "groups")]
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

    def _plots(self) -> Plots:
        return {"confusion": self._plot_confusion}

    def _plot_confusion(self) -> "Figure":
        from mismeasure.display.figures import INK, new_figure

        counts, figure = self.confusion.to_numpy(), new_figure(6, 4.8)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(1e-300)
        axes = figure.subplots()
        image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100)
        figure.colorbar(image, label="Percent of the true group")
        if len(counts) <= MOST_NAMED_GROUPS:
            names = [name[:24] for name in self.levels]
            axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
            axes.set_yticks(range(len(names)), names)
        if len(counts) <= MOST_NUMBERED_GROUPS:
            for (row, column), count in np.ndenumerate(counts):
                colour = "white" if shares[row, column] > 0.55 else INK
                text = f"{count:,.1f}".removesuffix(".0")
                axes.text(column, row, text, ha="center", va="center", color=colour)
        title = fill(f"Error {self.size}, by {self.description}", 48)
        axes.set(xlabel="Called", ylabel="True", title=title)
        return figure

    def _content(self) -> dict[str, Any]:
        names = ["method", "description", "rate", "errors", "rms", "weighted_rate", "cost"]
        names += ["group_rates", "confusion"]
        if not np.isnan(self.out_of_bag):
            names += ["out_of_bag", "no_information"]
        if self.widths:
            names.append("widths")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BayesError(ErrorEstimate):
    """`rms` is the root mean square distance of `rate` from the true error, given the sample."""

    covariance: str
    prior: str
    class_covariance: Annotated[Floats, Axes(2, 2)]  # of the groups' error rates, given the prior
    rms_given_prior: float  # treats an empirical prior as known, and so is too small
    shrinkage: float = np.nan
    nu: float = np.nan

    def _summary(self) -> Summary:
        answer = (
            f"The rule's error rate is estimated at {percent(self.rate)}, give or take "
            f"{number(100 * self.rms, 2)} points (RMS)."
        )
        facts = {
            "Covariance": self.covariance,
            "Prior": self.prior,
            "Class probabilities": ", ".join(map("{} {:.3g}".format, self.levels, self.priors)),
        }
        if self.prior == "empirical":
            facts["Shrinkage"] = f"{percent(self.shrinkage)} of the difference between the means"
        assumptions = [
            "Both groups are normal.",
            "The variables were not chosen by looking at these rows.",
        ]
        blocks = (self.table(), Facts("Model", facts))
        return Summary("Bayesian error estimate", answer, blocks, assumptions)

    def _content(self) -> dict[str, Any]:
        names = ["covariance", "prior", "class_covariance", "rms_given_prior", "shrinkage", "nu"]
        return super()._content() | {name: getattr(self, name) for name in names}


def has_plain_costs(costs: Floats) -> bool:
    return np.array_equal(costs, 1 - np.eye(len(costs)))


def share_wrong(calls: Floats) -> float:
    return float((calls.sum() - calls.trace()) / calls.sum())
