"""mismeasure edit"""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.output import RowOutput
from mismeasure.cli.options.reading import DataFile, Reading, split
from mismeasure.data.errors import InputError, quoted

Repeated = Annotated[tuple[str, ...], Parameter(show_default=False)]


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class EditModelOptions:
    family: Literal["lognormal", "normal"] = "lognormal"
    """lognormal logs the responses and numeric covariates, which suits amounts of money."""
    by: Repeated = ()
    """A column that forms strata, each with its own regression. Repeat for several."""
    unit_errors: Annotated[tuple[float, ...], Parameter(show_default=False)] = ()
    """Recognise values that are too large by this factor, such as 1000. Repeat for several."""
    rate: float | None = None
    """Fix the share of records that carry an error."""
    inflation: float | None = None
    """Fix an error's variance, as a multiple of the ordinary variance."""
    incomplete: Literal["use", "drop"] = "use"
    """Whether rows with gaps help to fit the model. All rows are ranked."""
    outlier_threshold: float = 0.5
    """The probability of error above which a record is flagged."""
    start_rate: float = 0.05
    """Where the search for the rate starts."""
    start_inflation: float = 3.0
    """Where the search for the inflation starts."""
    tolerance: float = 1e-10
    """Stop when the next step, in standard errors and squared, is below this."""
    max_iterations: int = 500
    """The most steps that the search may take."""


@Parameter(name="*", group="Review")
@dataclass(frozen=True, kw_only=True)
class EditReviewOptions:
    threshold: Repeated = ()
    """The error that may stay in a total: 1% by default. NAME=VALUE by response or domain."""
    weights: str | None = None
    """A column of sampling weights."""
    domain: Repeated = ()
    """A column that forms domains, each of whose totals must meet the threshold."""
    totals: Repeated = ()
    """Totals to measure errors against, given like --threshold; by default the predicted ones."""
    rule: Literal["cautious", "expected"] = "cautious"
    """cautious bounds the actual error with 95% confidence; expected (SeleMix's) only its mean."""
    budget: int | None = None
    """Select this many records, whatever the threshold needs."""


def edit(
    file: DataFile,
    formula: str,
    /,
    *,
    model: EditModelOptions = EditModelOptions(),
    accuracy: EditReviewOptions = EditReviewOptions(),
    reading: Reading = Reading(),
    output: RowOutput = RowOutput(),
) -> None:
    """Find the wrong records in a survey, and how few must be checked.

    Parameters
    ----------
    file
        The survey, with one row for each record.
    formula
        Error-prone columns ~ trusted ones, as in "turnover + costs ~ staff" or "turnover ~ 1".
    """
    output.check(file)
    strata, domains = split(model.by), split(accuracy.domain)
    threshold = _numbers("--threshold", accuracy.threshold)
    totals = _numbers("--totals", accuracy.totals)
    data = reading.open(file, *strata, *domains, accuracy.weights, *output.ids, formula=formula)
    options = asdict(model)
    options.update(by=strata or None, unit_errors=list(model.unit_errors) or None)
    fit = mm.contamination(formula, data, **options)
    review = fit.review(
        0.01 if threshold is None else threshold,
        accuracy.weights,
        totals,
        domains or None,
        accuracy.rule,
        budget=accuracy.budget,
        ids=tuple(output.ids),
    )
    output.write_rows(review.ranked, data)
    output.emit(review, saved=fit)


def _numbers(option: str, values: tuple[str, ...]) -> Any:
    """'0.01' or '1%'; 'a,b' in the order of the responses; or 'name=a,name=b'."""
    parts = [part.rpartition("=") for part in split(values)]
    try:
        numbers = [float(v.removesuffix("%")) / (100 if v.endswith("%") else 1) for *_, v in parts]
    except ValueError:
        numbers = []
    names = [name for name, *_ in parts if name]
    if len(numbers) < len(parts) or len(names) not in (0, len(parts)):
        raise InputError(
            f"{option} takes numbers or NAME=NUMBER pairs, not {quoted(','.join(values))}."
        )
    return dict(zip(names, numbers, strict=True)) if names else numbers or None
