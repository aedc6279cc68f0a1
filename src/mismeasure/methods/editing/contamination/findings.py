"""What the user should know about a contamination fit, in plain sentences."""

from collections.abc import Iterator

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import number, percent
from mismeasure.methods.editing.contamination.mixture.model import ContaminationModel
from mismeasure.methods.editing.contamination.mixture.parameters import FIRST_UNIT
from mismeasure.methods.editing.contamination.mixture.tally import EditingTally
from mismeasure.methods.editing.contamination.strata import (
    OWN,
    ContaminationSolution,
    smallest_stratum,
)
from mismeasure.methods.editing.core.transform import EditingTransform

NEAR_PERFECT_INFLATION = 1e4
ABOUT_ROWS = ("possible_unit_errors", "true_zeros", "unscored_rows")


def exact_rows(solution: ContaminationSolution, tally: EditingTally) -> int:
    """In a degenerate fit, every row that is not exact is an outlier."""
    return tally.informative - tally.outliers if solution.main.mixture.collapsed.any() else 0


def about_the_fit(
    solution: ContaminationSolution, tally: EditingTally, nobs: int, block_errors: Floats
) -> Iterator[Finding]:
    main = solution.main
    rate, inflation = main.mixture.parameters.rate, main.mixture.parameters.inflation
    if exact := exact_rows(solution, tally):
        yield Finding(
            "degenerate",
            f"{counted(exact, 'row')} fit the model exactly, as when last period's value is "
            "copied, so the likelihood has no maximum and every other row looks wrong. Do not use "
            "these estimates: leave the exact rows out and fit again.",
        )
        return
    yield from main.mixture.convergence.findings()
    extra = solution.n_parameters - solution.n_parameters_gaussian
    if 2 * (solution.loglik - solution.loglik_gaussian) < extra * np.log(nobs):
        yield Finding(
            "gaussian_preferred",
            "BIC prefers the plain Gaussian model: these data give little evidence of any errors. "
            "If you know the rate and inflation from an earlier round, fix them.",
        )
    if main.rate_undetermined:
        yield Finding(
            "rate_undetermined",
            "The data cannot tell errors from ordinary spread, so the rate is undetermined. "
            f"Predictions take it as {percent(rate)}, its starting value.",
        )
    elif rate > 0.5:
        yield Finding(
            "errors_are_majority",
            f"The model calls {percent(rate)} of the rows wrong. More likely the data hold two "
            "kinds of unit, or many copied values; add a covariate or strata, or fix the rate.",
        )
    if np.isnan(block_errors).any():
        yield Finding(
            "no_standard_errors",
            "The likelihood is flat in some direction, so there are no standard errors. Fixing "
            "the rate or the inflation may bring them back.",
        )
    if tally.outliers and tally.largest_evidence > tally.evidence / 2:
        yield Finding(
            "dominant_row",
            "One value is so far out that it sets the size of all errors and can hide the others. "
            "Mend or empty it, and fit again.",
            str(tally.largest),
        )
    if inflation > NEAR_PERFECT_INFLATION:
        yield Finding(
            "near_perfect_fit",
            f"Errors have {number(inflation, 3)} times the ordinary variance. If no value is "
            "wild, either most rows obey an identity, such as a total and its main part (then "
            "drop one of those columns), or skewed values need the lognormal family.",
        )


def _has_biased_shares(solution: ContaminationSolution) -> bool:
    """Their bias falls with a stratum's rows, but their standard errors with all the rows."""
    counts = solution.main.solver.counts
    is_free = solution.main.mixture.free[:FIRST_UNIT].any()
    return bool(is_free and len(counts) > max(counts.mean() / 4, 1))


def about_the_strata(
    solution: ContaminationSolution, transform: EditingTransform
) -> Iterator[Finding]:
    if _has_biased_shares(solution):
        yield Finding(
            "many_small_strata",
            "So many small strata absorb some of their own errors: the rate comes out a little low "
            "and the inflation high, by more than their standard errors allow, so they get no "
            "intervals. Merge similar strata, or fix both from a fit without strata.",
        )
    pooled = np.flatnonzero(solution.status != OWN).tolist()
    if pooled:
        least = smallest_stratum(len(transform.centre), len(transform.responses))
        names = listing((quoted(transform.strata[index]) for index in pooled), len(pooled))
        count = counted(len(pooled), "stratum", "strata")
        yield Finding(
            "pooled_strata",
            f"The fit of all rows together stands in for {count} ({names}), for want of {least} "
            "usable rows or of variation in them. Merge such strata with similar ones if they "
            "are unlike the rest.",
        )
    lacking = solution.pooled.solver.counts[0] - solution.stratum_counts.sum()
    if transform.by and lacking:
        yield Finding(
            "missing_stratum",
            f"The fit of all rows together stands in for {counted(lacking, 'row')} with no "
            f"{listing(map(quoted, transform.by))}.",
        )


def about_the_rows(tally: EditingTally, model: ContaminationModel) -> Iterator[Finding]:
    transform, has_unit_errors = model.transform, len(model.main.shifts) > 1
    if tally.thousandfold.count and transform.is_lognormal and not has_unit_errors:
        yield Finding(
            "possible_unit_errors",
            f"Values about 1,000 times too large or small, as if in the wrong unit, are in "
            f"{counted(tally.thousandfold.count, 'row')}. Give unit_errors=1000 (--unit-errors "
            "1000), or 0.001 for too small, to have them recognised and corrected.",
            str(tally.thousandfold),
        )
    if tally.zeros.any():
        named = zip(tally.zeros, transform.responses, strict=True)
        counts = listing(f"{count:,} in {quoted(name)}" for count, name in named if count)
        yield Finding(
            "true_zeros",
            f"Zeros are taken as true ({counts}). If 0 means no answer, empty those cells.",
        )
    if tally.unscored.count:
        yield Finding(
            "unscored_rows",
            f"For want of a covariate, {counted(tally.unscored.count, 'row')} cannot be fitted or "
            "predicted. A review judges them by what else they hold, with a wider margin.",
            str(tally.unscored),
        )
