"""Counts, weights, clusters and survey designs as arrays. Nothing else reads those columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import Groups, is_constant_within, representatives
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_choice, counted, quoted
from mismeasure.data.names import fold
from mismeasure.data.survey import SamplingOptions, Survey


@dataclass(frozen=True)
class SurveyDesign:
    """The strata as they were before any row was left out; or the replicate weights."""

    stratum: Ints  # of each row
    n_units: Floats  # in each stratum
    sampled_share: Floats  # of each stratum's population; 0 if that is unknown
    replicates: Floats | None = None  # (rows, replicates), scaled like the weights
    scale: float = 1.0

    def take(self, rows: Ints | Bools) -> Self:
        replicates = None if self.replicates is None else self.replicates[rows]
        return replace(self, stratum=self.stratum[rows], replicates=replicates)


@dataclass(frozen=True, eq=False)
class Sampling:
    """How the rows that are used were sampled. A unit is a cluster, or else one repeat of a row."""

    counts: Floats
    weights: Floats  # each row's count times its sampling weight, which has mean 1
    cluster: Ints | None = None  # numbered from 0, with no gaps
    repeats: Floats | None = None  # for each row, how many clusters its own stands for
    survey: SurveyDesign | None = None
    options: SamplingOptions = field(default_factory=SamplingOptions)

    @classmethod
    def independent(cls, counts: Floats) -> Self:
        return cls(counts, counts)

    @property
    def is_independent(self) -> bool:
        """Whether a likelihood describes the rows: no weights, clusters or survey."""
        return self.cluster is None and self.survey is None

    @property
    def nobs(self) -> int:
        return round(float(self.counts.sum()))

    @property
    def squared_weights(self) -> Floats:
        """Summed over each row's repeats."""
        return self.weights if self.weights is self.counts else self.weights**2 / self.counts

    @cached_property
    def unit_counts(self) -> Floats:
        """How many independent units each cluster, or else each row, stands for."""
        if self.cluster is None:
            return self.counts
        rows = self._row_of_cluster
        return np.ones(len(rows)) if self.repeats is None else self.repeats[rows]

    @cached_property
    def n_units(self) -> int:
        return round(float(self.unit_counts.sum()))

    @property
    def unit_strata(self) -> Ints:
        assert self.survey is not None
        return self.survey.stratum[slice(None) if self.cluster is None else self._row_of_cluster]

    @property
    def weights_in_unit(self) -> Floats:
        """Each row's weight within one copy of its unit."""
        if self.cluster is None:
            return self.weights / self.counts
        return self.weights if self.repeats is None else self.weights / self.repeats

    @property
    def df(self) -> float:
        """The units less the strata, of those that hold a row."""
        if self.survey is None:
            return np.inf if self.cluster is None else self.n_units - 1
        if self.survey.replicates is not None:
            return float(self.survey.replicates.shape[1] - 1)
        return float(self.n_units - np.count_nonzero(np.bincount(self.survey.stratum)))

    def unit_totals(self, values: Any) -> Any:
        """Weighted sums of (rows, columns), dense or sparse, within one copy of each unit."""
        return self._to_units @ values

    def take(self, rows: Ints) -> Self:
        """Some of the rows, as a subpopulation of the same design."""
        counts = self.counts[rows]
        return replace(
            self,
            counts=counts,
            weights=counts if self.weights is self.counts else self.weights[rows],
            cluster=None if self.cluster is None else _renumbered(self.cluster[rows]),
            repeats=None if self.repeats is None else self.repeats[rows],
            survey=self.survey and self.survey.take(rows),
        )

    def __str__(self) -> str:
        """The units that a sandwich is taken over; nothing for independent rows."""
        options = self.options
        if self.survey is None:
            return f"{self.n_units:,} clusters of {options.cluster}" if options.cluster else ""
        if self.survey.replicates is not None:
            return f"{self.survey.replicates.shape[1]} replicate weights"
        units = counted(self.n_units, "weighted row" if self.cluster is None else "survey unit")
        n_strata = len(self.survey.n_units)
        return f"{units} in {n_strata:,} strata" if n_strata > 1 else units

    @cached_property
    def _to_units(self) -> Any:
        from scipy.sparse import csc_array

        starts = np.arange(len(self.counts) + 1)
        units = starts[:-1] if self.cluster is None else self.cluster
        return csc_array((self.weights_in_unit, units, starts))

    @cached_property
    def _row_of_cluster(self) -> Ints:
        assert self.cluster is not None
        return representatives(self.cluster)


def reasons_to_leave_out(options: SamplingOptions, dataset: Dataset) -> dict[str, Bools]:
    """A survey must be whole, but the plain arguments may be missing like any other column."""
    survey, reasons = options.survey or Survey(), {}
    for name in survey.columns:
        advice = "every row needs its place in the design, even if it is not used"
        dataset.refuse(dataset.missing(name), f"The survey's {quoted(name)} is empty", advice)
    for name in filter(None, (options.cluster, options.counts, options.weights)):
        reasons[f"missing {name}"] = dataset.missing(name)
    for noun, column in [("count", options.counts), ("weight", options.weights or survey.weights)]:
        if column:
            reasons[f"with {noun} 0"] = _not_negative(dataset, column, noun) == 0
    return reasons


def subpopulation(options: SamplingOptions, dataset: Dataset) -> dict[str, Bools]:
    """The reason to leave out the rows that the survey's `within` does not mark."""
    name = options.survey and options.survey.within
    return {f"outside {name}": dataset.binary(name, ("0", "1")).values == 0} if name else {}


def read_sampling(
    options: SamplingOptions, dataset: Dataset, keep: Bools, groupings: Mapping[str, Ints]
) -> Sampling:
    """`keep` marks the rows that are used, and `groupings` are those of their random effects."""
    used, survey = dataset.take(keep), options.survey
    if groupings and (options.weights or survey or options.cluster):
        raise InputError(
            "Random effects go with no cluster, sampling weights or survey, since each level would "
            "need weights of its own. Take the random term out, and name its grouping in cluster=."
        )
    counts = weights = _counts(used, options.counts)
    weight_column = options.weights or (survey and survey.weights)
    if weight_column:
        given = used.numbers(weight_column)
        if options.weights and not (given % 1).any():
            raise InputError(
                f"The weights {quoted(weight_column)} are whole numbers, which could mean either. "
                f"If they count repeated rows, give counts={weight_column!r} (--counts); if they "
                f"are sampling weights, survey=mm.Survey(weights={weight_column!r}) "
                f"(--survey weights={weight_column})."
            )
        weights = counts * (given / np.average(given, weights=counts))
    sampling = Sampling(counts, weights, options=options)
    if options.cluster:
        cluster = clusters_of(used, options.cluster).codes
        repeats = _repeats(options, counts, {options.cluster: cluster})
        return replace(sampling, cluster=cluster, repeats=repeats)
    if survey or options.weights:
        return _with_design(sampling, survey or Survey(weights=options.weights), dataset, keep)
    return replace(sampling, repeats=_repeats(options, counts, groupings))


def clusters_of(dataset: Dataset, *names: str) -> Groups:
    groups = dataset.groups(*names, are_names=True)
    if len(groups.labels) < 2:
        raise InputError(f"{quoted(':'.join(names))} has only one value, so it makes no clusters.")
    return groups


def _not_negative(dataset: Dataset, name: str, noun: str) -> Floats:
    values = dataset.numbers(name)
    dataset.refuse(values < 0, f"The {noun} {quoted(name)} is negative")
    return values


def _counts(dataset: Dataset, name: str | None) -> Floats:
    """An empty count, which only a row that is left out can have, is 0."""
    if name is None:
        return np.ones(len(dataset))
    counts = np.nan_to_num(dataset.numbers(name))
    advice = "give sampling weights as weights= (--weights)"
    dataset.refuse(counts % 1 != 0, f"The count {quoted(name)} is not a whole number", advice)
    return counts


def _repeats(
    options: SamplingOptions, counts: Floats, groupings: Mapping[str, Ints]
) -> Floats | None:
    """The counts, if they repeat whole clusters."""
    if options.counts is None:
        return None
    named = next((name for name in groupings if fold(name) == fold(options.repeats)), None)
    if options.repeats and named:
        if not is_constant_within(groupings[named], counts):
            raise InputError(f"{quoted(options.counts)} varies within {named}, which it repeats.")
        if not all(is_constant_within(codes, groupings[named]) for codes in groupings.values()):
            raise InputError(f"repeats names the outermost grouping, which {quoted(named)} is not.")
        return counts
    if options.repeats:
        check_choice("repeats", options.repeats, ["rows", *groupings])
    elif counts.max() > 1:
        for name, codes in groupings.items():
            if is_constant_within(codes, counts):
                raise InputError(
                    f"{quoted(options.counts)} is the same throughout each {name}. If each count "
                    f"is that many separate clusters, give repeats={name!r} (--repeats); if it "
                    "repeats rows within one cluster, repeats='rows'."
                )
    return None


def _with_design(sampling: Sampling, survey: Survey, dataset: Dataset, keep: Bools) -> Sampling:
    """A row that is left out has a score of 0, and its unit still counts in its stratum."""
    options, counts = sampling.options, _counts(dataset, sampling.options.counts)
    stratum = (
        dataset.groups(survey.strata, are_names=True).codes
        if survey.strata
        else np.zeros(len(keep), np.intp)
    )
    if survey.cluster:
        cluster = clusters_of(dataset, *filter(None, (survey.strata, survey.cluster))).codes
        used_cluster = _renumbered(cluster[keep])
        repeats = _repeats(options, sampling.counts, {survey.cluster: used_cluster})
        sampling = replace(sampling, cluster=used_cluster, repeats=repeats)
        units = np.zeros(cluster.max() + 1)
        np.maximum.at(units, cluster, counts.clip(max=1) if repeats is None else counts)
        n_units = np.bincount(stratum[representatives(cluster)], units).astype(np.float64)
    else:
        _repeats(options, counts, {})
        n_units = np.bincount(stratum, counts).astype(np.float64)
    design = SurveyDesign(stratum[keep], n_units, np.zeros(len(n_units)))
    if survey.population:
        population = _population(dataset, survey.population, stratum, n_units)
        design = replace(design, sampled_share=n_units / population.clip(1))
    if survey.replicates and survey.weights and survey.scale:
        columns = [_not_negative(dataset, name, "weight")[keep] for name in survey.replicates]
        rescaled = np.array(columns) * (sampling.weights / dataset.numbers(survey.weights)[keep])
        design = replace(design, replicates=rescaled.T, scale=survey.scale)
    return replace(sampling, survey=design)


def _population(dataset: Dataset, name: str, stratum: Ints, n_units: Floats) -> Floats:
    sizes = dataset.numbers(name)
    population = sizes[representatives(stratum)]
    subject = f"The population {quoted(name)}"
    dataset.refuse(sizes != population[stratum], f"{subject} varies within a stratum")
    advice = "it is the number of first-stage units in the stratum's population"
    dataset.refuse(sizes < n_units[stratum], f"{subject} is below its sample", advice)
    return population


def _renumbered(codes: Ints) -> Ints:
    return np.asarray((np.cumsum(np.bincount(codes) > 0) - 1)[codes])
