"""From a solution and its sampling to estimates. Every standard error of rows is decided here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.sampling import Sampling
from mismeasure.inference.estimates import TESTED_ROLES, Estimates, Parameter
from mismeasure.inference.optimise import Convergence
from mismeasure.inference.profile import Profile
from mismeasure.inference.sandwich import Influence, sandwich

FEW_DF = 4
FEW_SURVEY_UNITS = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class Solution:
    """What every estimator hands over, in the user's units."""

    parameters: tuple[Parameter, ...]
    values: Floats  # where the search ended, also for what is undetermined
    undetermined: Bools
    influence: Callable[[], Influence]
    convergence: Convergence = field(default_factory=lambda: Convergence("converged"))
    # The rest is for a likelihood.
    loglik: float = np.nan
    model_covariance: Floats | None = None  # NaN for a parameter on a bound
    model_df: Floats | float = np.inf
    profile: Callable[[int, float], Profile] | None = None  # of a parameter, given its error

    @classmethod
    def of_equation(
        cls, parameters: Iterable[Parameter], values: Floats, influence: Influence
    ) -> Self:
        """Where there is no likelihood. A value that is NaN is undetermined."""
        return cls(
            parameters=tuple(parameters),
            values=values,
            undetermined=np.isnan(values),
            influence=partial(replace, influence),
        )

    def including(self, parameters: Sequence[Parameter]) -> "Solution":
        """With these parameters, among which its own stand in order. The others are aliased."""
        own = np.flatnonzero([parameter in self.parameters for parameter in parameters])
        if len(own) == len(parameters):
            return self
        spread, model = np.eye(len(parameters))[:, own], np.full((len(parameters),) * 2, np.nan)
        model[np.ix_(own, own)] = self.model_covariance
        df = np.full(len(parameters), np.inf)
        df[own] = self.model_df
        return replace(
            self,
            parameters=tuple(parameters),
            values=spread @ self.values,
            undetermined=spread @ ~self.undetermined == 0,
            influence=partial(_spread_influence, self.influence, spread),
            model_covariance=model,
            model_df=df,
            profile=self.profile and partial(_own_profile, self.profile, own.tolist()),
        )


def _spread_influence(influence: Callable[[], Influence], spread: Floats) -> Influence:
    own = influence()
    outside = spread @ np.broadcast_to(own.outside, (spread.shape[1],) * 2) @ spread.T
    return replace(own, bread=spread @ np.asarray(own.bread), outside=outside)


def _own_profile(
    profile: Callable[[int, float], Profile], own: list[int], index: int, error: float
) -> Profile:
    return profile(own.index(index), error)


def variance(solution: Solution, sampling: Sampling, robust: bool = False) -> Estimates:
    """By the information where a likelihood describes the rows, and otherwise by the sandwich.

    `robust` asks for the sandwich even so.
    """
    known = solution.parameters, solution.values, solution.undetermined
    model = solution.model_covariance
    if model is not None and sampling.is_independent and not robust:
        df = np.full(len(model), solution.model_df, np.float64)
        return Estimates(*known, model, df, "observed information")
    influence = solution.influence()
    if model is not None and sampling.is_independent:
        influence = replace(influence, is_heavy_tailed=True)
    found = sandwich(influence, sampling)
    covariance = found.covariance
    if model is not None:
        covariance = np.where(np.isnan(model), np.nan, covariance)
    df = np.where(solution.undetermined | np.isnan(covariance.diagonal()), sampling.df, found.df)
    if sampling.is_independent:  # the rows' scores are not worth keeping
        return Estimates(*known, covariance, df, "sandwich", True)
    return Estimates(*known, covariance, df, f"sandwich over {sampling}", True, found.df_of)


def profile_of(solution: Solution, estimates: Estimates, index: int) -> Profile:
    """One parameter's profile; under a sandwich, scaled to agree with it near its top."""
    assert solution.profile is not None
    profile = solution.profile(index, estimates.errors[index])
    profile = replace(profile, is_tested=estimates.parameters[index].role in TESTED_ROLES)
    if not estimates.is_sandwich or solution.model_covariance is None:
        return profile
    with np.errstate(all="ignore"):
        effects = estimates.errors**2 / solution.model_covariance.diagonal()
    known = effects[effects > 0]
    # A parameter on a bound has no variance, and takes the others' mean design effect.
    effect = effects[index] if effects[index] > 0 else known.mean() if len(known) else 1.0
    return replace(profile, design_effect=float(effect), df=float(estimates.df[index]))


def variance_findings(estimates: Estimates, sampling: Sampling) -> Iterator[Finding]:
    def named(marked: Bools) -> str:
        return listing(map(quoted, compress(estimates.names, marked)))

    if sampling.is_independent:
        return
    if names := named(np.isnan(estimates.df)):
        yield Finding(
            "single_cluster",
            f"The estimate of {names} rests on a single cluster, so nothing shows how it would "
            "vary, and it has no standard error or interval. Use finer clusters.",
        )
    survey = sampling.survey
    is_plain_survey = survey and len(survey.n_units) == 1 and sampling.cluster is not None
    if is_plain_survey and sampling.n_units < FEW_SURVEY_UNITS:
        yield Finding(
            "few_clusters",
            f"With only {sampling.n_units} units, a survey's usual intervals are too narrow. Name "
            "the units in cluster= (--cluster), beside a survey of weights alone, to correct that.",
        )
    elif sampling.cluster is not None and (names := named(estimates.df < FEW_DF)):
        yield Finding(
            "few_clusters",
            f"So few clusters inform {names} that there are under {FEW_DF} degrees of freedom. "
            "The intervals allow for that, and are wide; more clusters would narrow them.",
        )
    if survey and (n_lonely := np.sum((survey.n_units == 1) & (survey.sampled_share < 1))):
        yield Finding(
            "lonely_stratum",
            f"In {counted(n_lonely, 'stratum', 'strata')} there is only one unit. It is compared "
            "with the mean of all, which errs on the wide side; merge such strata with others.",
        )
