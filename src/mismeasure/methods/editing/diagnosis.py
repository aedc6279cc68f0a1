"""What the user should know about a contamination fit, in plain sentences."""

from collections.abc import Iterator

import numpy as np

from mismeasure.data.errors import counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.display.blocks import number, percent
from mismeasure.methods.editing.estimation import OWN, Estimation, smallest_stratum
from mismeasure.methods.editing.parameters import FIRST_UNIT
from mismeasure.methods.editing.recipe import Recipe
from mismeasure.methods.editing.tally import Tally

NEAR_PERFECT_INFLATION = 1e4
ABOUT_ROWS = ("possible_unit_errors", "true_zeros", "unscored_rows")


def exact_rows(estimation: Estimation, tally: Tally) -> int:
    """In a degenerate fit, every row that is not exact is an outlier."""
    return tally.informative - tally.outliers if estimation.main.mixture.collapsed.any() else 0


def about_the_fit(
    estimation: Estimation, tally: Tally, nobs: int, has_errors: bool
) -> Iterator[Finding]:
    main = estimation.main
    at = main.mixture.parameters
    if exact := exact_rows(estimation, tally):
        yield Finding(
            "degenerate",
            f"{counted(exact, 'row')} fit the model exactly, as when last period's value is "
            "copied, so the likelihood has no maximum and every other row looks wrong. Do not use "
            "these estimates: leave the exact rows out and fit again.",
        )
        return
    yield from main.mixture.convergence.findings()
    extra = estimation.n_parameters - estimation.n_parameters_gaussian
    if 2 * (estimation.loglik - estimation.loglik_gaussian) < extra * np.log(nobs):
        yield Finding(
            "gaussian_preferred",
            "BIC prefers the plain Gaussian model: these data give little evidence of any errors. "
            "If you know the rate and inflation from an earlier round, fix them.",
        )
    if main.rate_undetermined:
        yield Finding(
            "rate_undetermined",
            "The data cannot tell errors from ordinary spread, so the rate is undetermined. "
            f"Predictions take it as {percent(at.rate)}, its starting value.",
        )
    elif at.rate > 0.5:
        yield Finding(
            "errors_are_majority",
            f"The model calls {percent(at.rate)} of the rows wrong. More likely the data hold two "
            "kinds of unit, or many copied values; add a covariate or strata, or fix the rate.",
        )
    if not has_errors:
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
    if at.inflation > NEAR_PERFECT_INFLATION:
        yield Finding(
            "near_perfect_fit",
            f"Errors have {number(at.inflation, 3)} times the ordinary variance. If no value is "
            "wild, either most rows obey an identity, such as a total and its main part (then "
            "drop one of those columns), or skewed values need the lognormal family.",
        )


def has_biased_shares(estimation: Estimation) -> bool:
    """Their bias falls with a stratum's rows, but their standard errors with all the rows."""
    counts = estimation.main.problem.counts
    is_free = estimation.main.mixture.free[:FIRST_UNIT].any()
    return bool(is_free and len(counts) > max(counts.mean() / 4, 1))


def about_the_strata(estimation: Estimation, recipe: Recipe) -> Iterator[Finding]:
    if has_biased_shares(estimation):
        yield Finding(
            "many_small_strata",
            "So many small strata absorb some of their own errors: the rate comes out a little low "
            "and the inflation high, by more than their standard errors allow, so they get no "
            "intervals. Merge similar strata, or fix both from a fit without strata.",
        )
    if len(pooled := np.flatnonzero(estimation.status != OWN)):
        least = smallest_stratum(len(recipe.centre), len(recipe.responses))
        names = listing((quoted(recipe.strata[at]) for at in pooled.tolist()), len(pooled))
        count = counted(len(pooled), "stratum", "strata")
        yield Finding(
            "pooled_strata",
            f"The fit of all rows together stands in for {count} ({names}), for want of {least} "
            "usable rows or of variation in them. Merge such strata with similar ones if they "
            "are unlike the rest.",
        )
    if recipe.by and (
        lacking := estimation.pooled.problem.counts[0] - estimation.stratum_counts.sum()
    ):
        yield Finding(
            "missing_stratum",
            f"The fit of all rows together stands in for {counted(lacking, 'row')} with no "
            f"{listing(map(quoted, recipe.by))}.",
        )


def about_the_rows(tally: Tally, recipe: Recipe, has_unit_errors: bool) -> Iterator[Finding]:
    if tally.thousandfold.count and recipe.is_lognormal and not has_unit_errors:
        yield Finding(
            "possible_unit_errors",
            f"Values about 1,000 times too large or small, as if in the wrong unit, are in "
            f"{counted(tally.thousandfold.count, 'row')}. Give unit_errors=1000 (--unit-errors "
            "1000), or 0.001 for too small, to have them recognised and corrected.",
            str(tally.thousandfold),
        )
    if tally.zeros.any():
        named = zip(tally.zeros, recipe.responses, strict=True)
        counts = listing(f"{count:,} in {quoted(name)}" for count, name in named if count)
        yield Finding(
            "true_zeros",
            f"Zeros are taken as true ({counts}). If 0 means no answer, empty those cells.",
        )
    if tally.unscored.count:
        yield Finding(
            "unscored_rows",
            f"For want of a covariate, {counted(tally.unscored.count, 'row')} cannot be predicted "
            "or scored, and totals leave them out. Check them by other means.",
            str(tally.unscored),
        )
