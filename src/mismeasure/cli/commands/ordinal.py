"""mismeasure ordinal: regression for ordered categories."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.knowledge import GROUP, numbers, parse_rate
from mismeasure.cli.options.output import RowOutput
from mismeasure.cli.options.reading import DataFile, Reading, split
from mismeasure.cli.options.sampling import Sampled
from mismeasure.data.errors import InputError, listing

if TYPE_CHECKING:
    from mismeasure.data.dataset import Dataset
    from mismeasure.data.knowledge import Misclassified

Flag = Annotated[bool, Parameter(show_default=False)]


@Parameter(name="*", group="The model")
@dataclass(frozen=True, kw_only=True)
class Modelling:
    link: Literal["logit", "probit", "cloglog", "loglog", "cauchit"] = "logit"
    """The distribution of the latent variable."""
    quadrature: str = "auto"
    """Nodes for each random effect; 1 is the Laplace approximation."""
    nominal: str | None = None
    """Covariates, as 'a + b', with an effect of their own on each threshold."""
    scale: str | None = None
    """Covariates that change the spread."""
    trend: str | None = None
    """Covariates whose effect changes steadily from threshold to threshold."""

    def arguments(self) -> dict[str, Any]:
        nodes = int(self.quadrature) if self.quadrature.isdecimal() else self.quadrature
        return vars(self) | {"quadrature": nodes}

    def columns(self) -> list[str]:
        from mismeasure.data.formula.parse import formula_columns

        sides = filter(None, (self.nominal, self.scale, self.trend))
        return [name for side in sides for name in formula_columns(side)]


@Parameter(name="*", group=GROUP)
@dataclass(frozen=True, kw_only=True)
class Errors:
    matrix: Path | None = None
    """A file of known chances: a column called true, and one for each recorded category."""
    validation: Path | None = None
    """A file of counts from a validation study, laid out in the same way."""
    truth: str | None = None
    """A column with the true category in checked rows, empty elsewhere."""
    adjacent: Flag = False
    """Errors are of one step only; estimate how often they go down and up."""
    down: str | None = None
    """How often a category is recorded one too low: a rate such as 0.1, or counts such as 8/80."""
    up: str | None = None
    """How often a category is recorded one too high: a rate, or counts."""

    def about(self, column: str) -> "Misclassified | None":
        if self == Errors():
            return None
        rates: dict[str, Any] = {
            "down": parse_rate("--down", self.down),
            "up": parse_rate("--up", self.up),
        }
        known: dict[str, Any] = {
            "matrix": self.matrix,
            "counts": self.validation,
            "truth": self.truth,
        }
        return mm.Misclassified(column, adjacent=self.adjacent, **known | rates)


@Parameter(name="*", group="What to show, in place of the fit")
@dataclass(frozen=True, kw_only=True)
class Showing:
    goodness_of_fit: Flag = False
    """The tests on groups of similar predictions, and the test of proportional odds."""
    groups: int = 10
    """The number of those groups."""
    alternatives: Flag = False
    """A comparison with the trend odds, nominal and stereotype models."""
    sensitivity_of: str | None = None
    """This parameter under a range of assumed rates of one-step errors."""
    threshold: float = 0.0
    """The value that the sensitivity analysis compares it with."""

    def asked(self) -> list[str]:
        names = "goodness_of_fit", "alternatives", "sensitivity_of"
        return [f"--{name.replace('_', '-')}" for name in names if getattr(self, name)]

    def of(self, fit: Any) -> Any:
        if self.goodness_of_fit:
            return fit.goodness_of_fit(self.groups)
        if self.sensitivity_of:
            return fit.sensitivity(self.sensitivity_of, threshold=self.threshold)
        return fit.alternatives()


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Tables(RowOutput):
    marginal_effects: Path | None = None
    """Write the average marginal effects to this file."""
    random_effects: Path | None = None
    """Write each cluster's effects, with their standard errors, to this file."""

    def _tables(self) -> list[Path | None]:
        return [*super()._tables(), self.marginal_effects, self.random_effects]

    def write_tables(self, fit: Any) -> None:
        from mismeasure.data.io.writing import write_table

        if self.random_effects:
            write_table(fit.random_effects(), self.random_effects)
        if self.marginal_effects:
            write_table(fit.marginal_effects().reset_index(), self.marginal_effects)


def ordinal(
    file: DataFile,
    formula: str,
    /,
    *,
    levels: Annotated[
        tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)
    ] = (),
    classes: str | None = None,
    ties: Literal["up", "down"] = "up",
    stereotype: Flag = False,
    profile: Flag = False,
    select: Literal["forward", "backward", "both"] | None = None,
    test: Literal["wald", "lr"] = "wald",
    enter: float = 0.05,
    effects: Literal["mode", "zero", "marginal"] = "mode",
    modelling: Modelling = Modelling(),
    errors: Errors = Errors(),
    sampled: Sampled = Sampled(),
    showing: Showing = Showing(),
    reading: Reading = Reading(),
    output: Tables = Tables(),
) -> None:
    """Regression for grades and ratings, in clusters or not, recorded rightly or not.

    Args:
        file: The data.
        formula: Such as "grade ~ gender + age + (1 | school)".
        levels: The categories from lowest to highest, as low,medium,high, unless they are numbers.
        classes: Cut a score into this many classes of equal size, or at percentiles such as 25,75.
        ties: The class that a score on a cut point goes to.
        stereotype: Fit the ordered stereotype model.
        profile: Give profile-likelihood intervals for every parameter.
        select: Choose among the formula's terms step by step.
        test: The test that decides each step.
        enter: The p-value at which a term enters or leaves.
        effects: The random effects in the predictions of --out.
    """
    from mismeasure.data.formula.parse import Formula

    output.check(file, errors.matrix, errors.validation)
    if len(asked := showing.asked()) > 1:
        raise InputError(f"Give one of {listing(asked)} at a time.")
    cumulative = asked or profile or output.marginal_effects or output.random_effects
    if stereotype and (cumulative or modelling != Modelling() or errors != Errors()):
        raise InputError(
            "--stereotype goes with no other option of the model, its errors or tests."
        )
    needed = *sampled.columns(), errors.truth, *modelling.columns()
    dataset = reading.open(file, *needed, *output.ids, formula=formula)
    outcome = Formula.parse(formula).response_columns[0]
    dataset = dataset if classes is None else _cut(dataset, outcome, classes, ties)
    common: dict[str, Any] = {"levels": split(levels) or None, **sampled.arguments()}
    fit: Any
    shown: Any
    if stereotype:
        fit = shown = mm.stereotype(formula, dataset, **common)
    else:
        error = errors.about(outcome)
        fit = shown = mm.ordinal(formula, dataset, **common, **modelling.arguments(), error=error)
    if select:
        shown = mm.stepwise(fit, select, test, enter)
        fit = shown.fit
    if profile:
        fit = fit.with_profile_intervals()
        shown = replace(shown, model=fit) if select else fit
    if asked:
        shown = showing.of(fit)
        shown = replace(shown, findings=(*fit.findings, *shown.findings))
    output.write_tables(fit)
    output.write_rows(
        lambda: fit.predict() if stereotype else fit.predict(effects=effects), dataset
    )
    output.emit(shown, saved=fit)


def _cut(dataset: "Dataset", outcome: str, classes: str, ties: Literal["up", "down"]) -> "Dataset":
    import pandas as pd

    from mismeasure.data.findings import Finding

    wanted = int(classes) if classes.isdecimal() else numbers("--classes", classes)
    score = pd.Series(dataset.numbers(outcome), name=outcome)
    column = mm.percentile_classes(score, wanted, ties=ties)
    cuts = listing((f"{cut:g}" for cut in column.attrs["cuts"]), most=12)
    message = f"{outcome} was cut into classes at {cuts}; a score on a cut point went {ties}."
    dataset.findings.append(Finding("cut_into_classes", message))
    return dataset.replace(outcome, column.to_numpy(float, na_value=float("nan")))
