"""`mismeasure discriminant`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.output import RowOutput
from mismeasure.cli.options.reading import DataFile, Reading, split
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.names import fold

if TYPE_CHECKING:
    from mismeasure.methods.classification.discriminant.selection import Stepwise

Method = Literal["loo", "kfold", "holdout", "632", "632+", "bolstered", "bayes", "apparent"]
Names = Annotated[tuple[str, ...], Parameter(show_default=False)]


@Parameter(name="*", group="Selecting variables")
@dataclass(frozen=True, kw_only=True)
class SelectionOptions:
    select: Literal["forward", "backward", "both", "sas", "spss"] | None = None
    """The direction of selection, or a preset. Any other option here implies both."""
    p_enter: float | None = None
    """A variable enters if its p-value is at most this; 0.15 if not given."""
    p_remove: float | None = None
    """A variable leaves if its p-value is above this; 0.15 if not given."""
    f_enter: float | None = None
    """Enter by the F statistic in place of the p-value."""
    f_remove: float | None = None
    """Remove by the F statistic in place of the p-value."""
    max_variables: int | None = None
    """The most variables that the rule may hold."""
    tolerance: float | None = None
    """The share of its variance that each variable must have to itself; 0.001 if not given."""
    force: Names = ()
    """Variables that enter first and never leave, as a,b."""

    def stepwise(self) -> "Stepwise | None":
        from mismeasure.methods.classification.discriminant.selection import PRESETS

        settings: dict[str, Any] = vars(self) | {"select": None, "force": split(self.force) or None}
        changes = {name: value for name, value in settings.items() if value is not None}
        if changes.keys() & {"p_enter", "p_remove"}:
            if changes.keys() & {"f_enter", "f_remove"}:
                raise InputError("Select by p-values or by F statistics, not by both.")
            changes |= {"f_enter": None, "f_remove": None}  # a preset's would overrule them
        return (
            replace(PRESETS[self.select or "both"], **changes) if self.select or changes else None
        )


@Parameter(name="*", group="Estimating the error")
@dataclass(frozen=True, kw_only=True)
class ErrorRateOptions:
    error: Method | None = None
    """The estimate to lead with: loo, or kfold where repeating a selection would be slow."""
    folds: int | None = None
    """For kfold, which it selects; 10 if not given."""
    test: float | None = None
    """For holdout, which it selects: the share of rows to test on; a third if not given."""
    resamples: int | None = None
    """For 632 and for 632+, which it selects; 200 if not given."""
    seed: int | None = None
    """For kfold, holdout, the bootstraps and bolstering; 0 if not given."""

    @property
    def options(self) -> dict[str, Any]:
        return {k: value for k, value in vars(self).items() if k != "error" and value is not None}


def discriminant(
    file: DataFile,
    formula: str,
    /,
    *,
    rule: Literal["linear", "quadratic"] = "linear",
    priors: str = "proportional",
    costs: str | None = None,
    levels: Names = (),
    selecting: SelectionOptions = SelectionOptions(),
    estimating: ErrorRateOptions = ErrorRateOptions(),
    reading: Reading = Reading(),
    output: RowOutput = RowOutput(),
) -> None:
    """Tell groups apart, choose variables, and say how often the rule will be wrong.

    Args:
        file: The data, or - for standard input.
        formula: The column of groups and the variables, as in "group ~ x + z" or "group ~ .".
        rule: Whether the groups share a covariance matrix (linear) or have one each.
        priors: proportional, equal, a number for each group as in 0.3,0.7, or a=0.3,b=0.7.
        costs: A row for each true group with the cost of each call, as in "0,5;1,0".
        levels: The order of the groups in priors, costs and the output, as a,b.
    """
    output.check(file)
    stepwise = selecting.stepwise()
    dataset = reading.open(file, *output.ids, formula=formula)
    fit = mm.discriminant(
        _without(formula, output.ids),
        dataset,
        rule=rule,
        priors=priors if priors.isalpha() else _numbers("--priors", priors),
        costs=costs and [_numbers("--costs", row) for row in costs.split(";")],
        select=stepwise,
        levels=split(levels) or None,
    )
    if estimating.error or estimating.options:
        fit = fit.with_error(estimating.error, **estimating.options)
    output.write_rows(lambda: fit.predict().join(fit.scores()), dataset)
    output.emit(fit)


def _without(formula: str, identifiers: list[str]) -> str:
    """Keep `.` from taking identifiers for variables."""
    from mismeasure.data.formula.parse import formula_columns
    from mismeasure.data.names import spelt

    mentioned = set(map(fold, formula_columns(formula)))
    return " - ".join([formula, *(spelt(x) for x in identifiers if fold(x) not in mentioned)])


def _numbers(option: str, text: str) -> list[float] | dict[str, float]:
    parts = [part.rpartition("=") for part in split([text])]
    try:
        values = [float(number) for _, _, number in parts]
    except ValueError as error:
        raise InputError(f"{option} takes numbers between commas, not {quoted(text)}.") from error
    return dict(zip((name for name, _, _ in parts), values, strict=True)) if "=" in text else values
