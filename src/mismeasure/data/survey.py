"""What the user says about how the rows were sampled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mismeasure.data.arguments import as_names, real_number
from mismeasure.data.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Survey:
    """The design of a sample survey, by the names of its columns. Every part is optional.

    Args:
        weights: Sampling weights; they may be whole numbers.
        strata: The strata.
        cluster: The first-stage units, read within strata. Without them each row is one.
        population: The number of first-stage units in the population of the row's stratum.
        within: 1 or true in the rows of the subpopulation that is wanted.
        replicates: Columns of replicate weights, in place of strata and clusters.
        scale: What multiplies the replicates' sum of squares, as the survey's manual gives it.
    """

    weights: str | None = None
    strata: str | None = None
    cluster: str | None = None
    population: str | None = None
    within: str | None = None
    replicates: Sequence[str] | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        _check_names(self, "weights", "strata", "cluster", "population", "within")
        if self.replicates is None:
            if self.scale is not None:
                raise InputError("scale belongs to replicate weights; name them with replicates.")
            return
        object.__setattr__(self, "replicates", tuple(as_names("replicates", self.replicates)))
        if len(set(self.replicates)) < max(len(self.replicates), 2) or not self.weights:
            raise InputError("replicates takes two or more different columns, and needs weights.")
        if self.scale is None or not 0 < real_number("scale", self.scale) < np.inf:
            raise InputError(
                "Replicate weights need a scale above 0: the factor on their sum of squares, such "
                "as 1/R for R bootstrap replicates or (R − 1)/R for the jackknife."
            )
        if self.strata or self.cluster or self.population:
            raise InputError("Replicate weights take the place of strata, cluster and population.")

    @property
    def columns(self) -> list[str]:
        named = [self.weights, self.strata, self.cluster, self.population, self.within]
        return [name for name in named if name] + list(self.replicates or ())


@dataclass(frozen=True)
class SamplingOptions:
    """The arguments that every method of rows takes, as docs/sampling.md describes them."""

    counts: str | None = None
    repeats: str | None = None
    weights: str | None = None
    cluster: str | None = None
    survey: Survey | None = None

    def __post_init__(self) -> None:
        _check_names(self, "counts", "repeats", "weights", "cluster")
        if self.repeats and not self.counts:
            raise InputError("repeats says what counts repeat, so it needs counts.")
        if self.survey is None:
            return
        if not isinstance(self.survey, Survey):
            raise InputError("survey takes mm.Survey(weights=, strata=, cluster=, ...).")
        if self.weights:
            raise InputError("With a survey, name the weights inside it, not beside it.")
        if self.cluster and self.survey != Survey(weights=self.survey.weights):
            raise InputError(
                "Only a survey of weights alone goes with cluster; name the first-stage units "
                "inside the survey."
            )

    @property
    def columns(self) -> list[str]:
        named = [name for name in (self.cluster, self.counts, self.weights) if name]
        return named + (self.survey.columns if self.survey else [])


def _check_names(options: object, *names: str) -> None:
    for name in names:
        if not isinstance(value := getattr(options, name), str | None):
            raise InputError(f"{name} is a column's name, not {type(value).__name__}.")
