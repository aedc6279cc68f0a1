"""mismeasure edit"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.output import RowOutput, identified
from mismeasure.cli.options.reading import DataFile, Reading, split
from mismeasure.data.errors import InputError, listing, quoted

if TYPE_CHECKING:
    from mismeasure.data.dataset import Dataset
    from mismeasure.data.io.file import File
    from mismeasure.methods.editing.review.result import Review

Repeated = Annotated[tuple[str, ...], Parameter(show_default=False)]
Files = Annotated[tuple[Path, ...], Parameter(show_default=False, consume_multiple=1)]


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class EditModelOptions:
    by: Repeated = ()
    """A column that forms strata, each with its own regression. Repeat for several."""
    unit_errors: Annotated[tuple[float, ...], Parameter(show_default=False)] = ()
    """A further factor by which values may be wrong, such as 12. Repeat for several."""
    fit: Path | None = None
    """A fit that --save wrote, to use in place of a formula."""
    model: Literal["editing", "contamination"] | None = None
    """editing knows the errors of real surveys, and is the default. contamination is SeleMix's."""


@Parameter(name="*", group="The contamination model (any of these chooses it)")
@dataclass(frozen=True, kw_only=True)
class ContaminationFlags:
    family: Literal["lognormal", "normal"] | None = None
    """lognormal, the default, logs the responses and numeric covariates."""
    rate: float | None = None
    """Fix the share of records that carry an error."""
    inflation: float | None = None
    """Fix an error's variance, as a multiple of the ordinary variance."""
    incomplete: Literal["use", "drop"] | None = None
    """Whether rows with gaps help to fit the model, as they do by default. All rows are ranked."""
    outlier_threshold: float | None = None
    """The probability of error above which a record is flagged: 0.5."""
    start_rate: float | None = None
    """Where the search for the rate starts: 0.05."""
    start_inflation: float | None = None
    """Where the search for the inflation starts: 3."""
    tolerance: float | None = None
    """Stop when the next step, in standard errors and squared, is below this: 1e-10."""
    max_iterations: int | None = None
    """The most steps that the search may take: 500."""
    rule: Literal["cautious", "expected"] = "cautious"
    """expected, SeleMix's rule, bounds only the mean of the error that stays."""


@Parameter(name="*", group="Accuracy")
@dataclass(frozen=True, kw_only=True)
class EditReviewOptions:
    threshold: Repeated = ()
    """The error that may stay in a total: 1%. NAME=VALUE by response, domain or table."""
    weights: str | None = None
    """A column of sampling weights."""
    domains: Repeated = ()
    """Tables whose totals must meet the threshold too, as in region,sector,sector:size."""
    domain: Repeated = ()
    """A column whose domains take the place of the overall totals. Several are crossed."""
    totals: Repeated = ()
    """Totals to measure errors against, given like --threshold; by default the predicted ones."""
    budget: int | None = None
    """Check this many records in all, whatever the threshold needs."""
    cutoff: float | None = None
    """For an early batch, with --fit and --totals: select the scores from this one up."""


@Parameter(name="*", group="Checking")
@dataclass(frozen=True, kw_only=True)
class EditCycleOptions:
    worksheet: Path | None = None
    """Write the records to check as .xlsx or .csv, with empty cells for their true values."""
    checked: Files = ()
    """All the worksheets filled in so far, or tables of identifiers and true values."""
    audit: Annotated[tuple[int, ...] | None, Parameter(consume_multiple=(0, 1))] = None
    """Draw a random sample of the rest: of this size, or without one until the threshold is met."""
    seed: int | None = None
    """Which sample the audit draws: 0, or that of its worksheet."""
    audited: Files = ()
    """Checks made in the audit. Its own worksheets count as these wherever they are given."""
    corrected: Path | None = None
    """Write the input with the checked values in it."""
    log: Path | None = None
    """Write a line for each changed cell."""


def edit(
    file: DataFile,
    formula: str | None = None,
    /,
    *,
    accuracy: EditReviewOptions = EditReviewOptions(),
    cycle: EditCycleOptions = EditCycleOptions(),
    model: EditModelOptions = EditModelOptions(),
    mixture: ContaminationFlags = ContaminationFlags(),
    reading: Reading = Reading(),
    output: RowOutput = RowOutput(),
) -> None:
    """Find the wrong records in a survey, enter what was checked, and write the corrected file.

    Parameters
    ----------
    file
        The survey, with one row for each record.
    formula
        Error-prone columns ~ trusted ones, as in "turnover + costs ~ staff" or "turnover ~ 1".
    """
    from mismeasure.data.io.writing import write_table

    tables = [cycle.worksheet, cycle.corrected, cycle.log]
    output.check(file, model.fit, *cycle.checked, *cycle.audited, tables=tables)
    threshold = _numbers("--threshold", accuracy.threshold)
    totals = _numbers("--totals", accuracy.totals)
    crossed, published = (
        split(accuracy.domain),
        [table.split(":") for table in split(accuracy.domains)],
    )
    columns = [*crossed, *chain(*published), accuracy.weights, *output.ids]
    fit, data = _fit(file, formula, model, mixture, reading, columns)
    review = fit.review(
        0.01 if threshold is None else threshold,
        accuracy.weights,
        totals,
        crossed or None,
        mixture.rule,
        domains=published or None,
        budget=accuracy.budget,
        cutoff=accuracy.cutoff,
        ids=tuple(output.ids),
        data=data if model.fit else None,
    )
    review = _after_checks(review, cycle, reading)
    # The worksheet goes first, since it can still be refused.
    if cycle.worksheet:
        review.worksheet(cycle.worksheet)
    if cycle.corrected:
        review._write_corrected(cycle.corrected)
    if cycle.log:
        write_table(identified(review.log.set_index("row"), data, output.ids), cycle.log)
    output.write_rows(review.ranked, data)
    output.emit(review, saved=fit)


def _fit(
    file: Path,
    formula: str | None,
    model: EditModelOptions,
    mixture: ContaminationFlags,
    reading: Reading,
    columns: list[str | None],
) -> tuple[Any, "Dataset"]:
    options = {name: value for name, value in vars(mixture).items() if value is not None}
    is_expected = options.pop("rule") == "expected"
    if model.fit:
        if formula or options or replace(model, fit=None) != EditModelOptions():
            raise InputError("--fit holds the formula and the model's options; leave those out.")
        fit = mm.load(model.fit)
        if not hasattr(fit, "review"):
            raise InputError(f"{quoted(model.fit, 200)} is not a fit of mismeasure edit.")
        return fit, reading.open(file, *fit._inputs(), *columns)
    if formula is None:
        raise InputError('Give a formula, such as "turnover + costs ~ staff", or --fit.')
    if options and model.model == "editing":
        flags = listing(f"--{name.replace('_', '-')}" for name in options)
        raise InputError(f"Only --model contamination takes {flags}.")
    name = model.model or ("contamination" if options or is_expected else "editing")
    strata, factors = split(model.by), list(model.unit_errors)
    data = reading.open(file, *strata, *columns, formula=formula)
    fit = getattr(mm, name)(
        formula, data, by=strata or None, unit_errors=factors or None, **options
    )
    return fit, data


def _after_checks(review: "Review", cycle: EditCycleOptions, reading: Reading) -> "Review":
    if cycle.checked or cycle.audited:
        review = review.update(
            *(_files(paths, reading) for paths in (cycle.checked, cycle.audited))
        )
    if cycle.audit is not None:
        return review.audit(next(iter(cycle.audit), None), cycle.seed)
    if cycle.seed is None:
        return review
    if not (audit := review.stage.audit):
        raise InputError("--seed chooses the sample of an audit; give --audit too.")
    return review.audit(None if audit.is_open_ended else audit.n, cycle.seed)


def _files(paths: Iterable[Path], reading: Reading) -> list["File"]:
    """Checks have the data's decimal mark and missing codes, but a layout of their own."""
    missing = [code for code in reading.missing if "=" not in code]
    return [mm.File(path, decimal=reading.decimal, missing=missing) for path in paths]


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
