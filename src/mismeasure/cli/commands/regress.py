"""`mismeasure regress`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.instrument import InstrumentOptions
from mismeasure.cli.options.knowledge import GROUP, Knowledge, numbers
from mismeasure.cli.options.output import RowOutput
from mismeasure.cli.options.reading import DataFile, Reading, split
from mismeasure.cli.options.sampling import Sampled
from mismeasure.data.errors import InputError, quoted

if TYPE_CHECKING:
    from mismeasure.data.dataset import Dataset


@Parameter(name="*", group="Estimation", show_default=False)
@dataclass(frozen=True, kw_only=True)
class EstimatorOptions:
    covariance: Literal["observed", "expected", "robust"] | None = None
    """Where the likelihood's standard errors come from; by default the observed information."""
    truth_model: str | None = None
    """The covariates of a regressor's true value, as in '~ age'; by default the other terms."""
    strata: tuple[str, ...] = ()
    """The columns within which rows were checked at random; by default found from the data."""
    guess: Literal["fitted", "label"] | None = None
    """What stands in for an unchecked true value in the design method."""
    tuning: float | Literal["auto", "trace"] | None = None
    """The design method's weight on unchecked rows, from 0 to 1; by default the most precise."""

    def given(self) -> dict[str, Any]:
        options = vars(self) | {"strata": split(self.strata) or None}
        return {name: value for name, value in options.items() if value is not None}


@Parameter(name="*", group="Sensitivity analysis")
@dataclass(frozen=True, kw_only=True)
class AssumedRates:
    sensitivity_of: str | None = None
    """Show how this coefficient moves over a grid of assumed rates, in place of the fit."""
    false_positives: str | None = None
    """The false-positive rates to assume, as in 0,0.05,0.1."""
    false_negatives: str | None = None
    """The false-negative rates to assume."""
    threshold: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None
    """The conclusion is whether the coefficient differs from this; by default 0."""

    def given(self) -> dict[str, Any]:
        options = {
            "false_positive": self.false_positives
            and numbers("--false-positives", self.false_positives),
            "false_negative": self.false_negatives
            and numbers("--false-negatives", self.false_negatives),
            "threshold": self.threshold,
        }
        options = {name: value for name, value in options.items() if value is not None}
        if options and not self.sensitivity_of:
            raise InputError("A grid of rates or a threshold needs --sensitivity-of TERM.")
        return options


def regress(
    file: DataFile,
    formula: str,
    /,
    *,
    error: Annotated[str, Parameter(alias="--label", group=GROUP)],
    knowledge: Knowledge = Knowledge(),
    equal: Annotated[bool, Parameter(group=GROUP, show_default=False)] = False,
    rates: Annotated[str, Parameter(group=GROUP)] = "~ 1",
    instrument: Annotated[str | None, Parameter(group=GROUP)] = None,
    family: Literal["linear", "logit", "probit", "poisson"] | None = None,
    method: str | None = None,
    sampled: Sampled = Sampled(),
    estimation: EstimatorOptions = EstimatorOptions(),
    grid: AssumedRates = AssumedRates(),
    instrument_options: InstrumentOptions = InstrumentOptions(),
    reading: Reading = Reading(),
    output: RowOutput = RowOutput(),
) -> None:
    """Regression in which the outcome or a regressor is a label with errors.

    Args:
        file: The data.
        formula: Such as "y ~ label + x".
        error: The column that is sometimes wrong.
        equal: The two error rates are unknown but the same.
        rates: The covariates on which the error rates depend, as in '~ age'.
        instrument: A second report of a misclassified regressor, or an instrument for it.
        family: By default logit for a two-valued outcome, otherwise linear.
        method: design (the default with --truth), likelihood or score; with an instrument,
            moments, linear, kernel, sieve or minimum_distance; or bounds.
    """
    output.check(file)
    known = knowledge.about(error, equal=equal, rates=rates, instrument=instrument)
    options, assumed = estimation.given() | instrument_options.given(), grid.given()
    others = [*sampled.columns(), instrument_options.second_report, *split(estimation.strata)]
    dataset = reading.open(file, *known.columns, *others, *output.ids, formula=formula)
    if knowledge.positive:
        of_label, options["positive"] = _events(knowledge, error, formula, dataset)
        known = replace(known, positive=of_label)
    fit = mm.regress(
        formula, dataset, family, error=known, method=method, **sampled.arguments(), **options
    )
    shown = fit
    if grid.sensitivity_of:
        if not hasattr(fit, "sensitivity"):
            raise InputError("--sensitivity-of goes with the likelihood and design methods.")
        shown = fit.sensitivity(grid.sensitivity_of, **assumed)
    output.write_rows(fit.predict, dataset)
    output.emit(shown, saved=fit)


def _events(knowledge: Knowledge, label: str, formula: str, dataset: "Dataset") -> list[str | None]:
    """Of the label and of the outcome: each takes the value of --positive that it holds."""
    from mismeasure.data.formula.parse import Formula

    columns = [label, Formula.parse(formula).response_columns[0]]
    held = [dataset.as_found(name).labels for name in columns]
    events = [
        knowledge.event_in(name, own if len(own) < 5 else ())
        for name, own in zip(columns, held, strict=True)
    ]
    for text in knowledge.positive:
        if text not in events and text.partition("=")[2] not in events:
            raise InputError(
                f"--positive {quoted(text)} is a value of neither the label nor the outcome."
            )
    return events
