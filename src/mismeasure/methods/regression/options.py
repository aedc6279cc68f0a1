"""A request for a regression, checked, with the rows that it will use."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mismeasure.data.arguments import as_names
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_choice, quoted, suggestion
from mismeasure.data.findings import Finding, RowCount
from mismeasure.data.formula.parse import Formula, formula_columns, read_formula
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.labels import (
    like_a_survey,
    read_weights,
    usable_rows,
)
from mismeasure.methods.regression.frame import Sample, involves, learn

FEW_CLUSTERS = 20


@dataclass(frozen=True)
class LikelihoodOptions:
    covariance: str = "observed"
    truth_model: str | None = None

    def __post_init__(self) -> None:
        check_choice("covariance", self.covariance, ("observed", "expected", "robust"))

    @property
    def columns(self) -> list[str]:
        return formula_columns(self.truth_model) if self.truth_model else []


@dataclass(frozen=True)
class DesignOptions(LikelihoodOptions):
    """It has the likelihood's options too, for the likelihood beside it."""

    strata: str | Sequence[str] | None = None
    guess: str = "fitted"
    tuning: float | str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("guess", self.guess, ("fitted", "label"))
        if not (isinstance(self.tuning, int | float) and 0 <= self.tuning <= 1):
            check_choice("tuning, if not a number from 0 to 1,", self.tuning, ("auto", "trace"))

    @property
    def strata_columns(self) -> list[str]:
        return as_names("strata", self.strata)

    @property
    def columns(self) -> list[str]:
        return [*super().columns, *self.strata_columns]


def options_for(method: str, given: dict[str, Any]) -> LikelihoodOptions:
    kind = DesignOptions if method == "design" else LikelihoodOptions
    known = [option.name for option in fields(kind)]
    for name in given.keys() & {part.name for part in fields(Misclassified)}:
        raise InputError(f"{name} belongs inside error=mm.Misclassified(column, {name}=...).")
    for name in given.keys() - known:
        raise InputError(
            f"The {method} method has no option {quoted(name)}; {suggestion(name, known)}"
        )
    return kind(**given)


@dataclass(frozen=True, eq=False)
class Problem:
    formula: Formula
    error: Misclassified
    family: str | None
    cluster: str | None
    weights: str | None
    options: LikelihoodOptions
    everything: Dataset
    used: Dataset
    row_count: RowCount

    @classmethod
    def read(
        cls,
        text: str,
        data: Data,
        error: Misclassified,
        family: str | None,
        cluster: str | None,
        weights: str | None,
        options: LikelihoodOptions,
    ) -> Self:
        chance = error.probability if isinstance(error.probability, str) else None
        apart = (error.truth, chance, cluster, weights)
        formula, dataset = read_formula(text, data, *apart, *error.columns, *options.columns)
        if "." in text:
            # The dot takes in the label and the covariates of the rates, like any other column.
            formula, _ = read_formula(text, dataset, *apart)
        needed = [*formula.columns, *formula_columns(error.rates), *options.columns]
        if error.truth and any(involves((f"`{name}`",), error.truth) for name in needed):
            raise InputError(
                f"The formula should name the label {quoted(error.column)}, not its true value "
                f"{quoted(error.truth)}; the fit is about the true value all the same."
            )
        used, row_count = usable_rows(dataset, [*needed, cluster], weights)
        return cls(formula, error, family, cluster, weights, options, dataset, used, row_count)

    @cached_property
    def sample(self) -> Sample:
        sample = learn(self.formula, self.used, self.error, self.family, self._truth_model())
        weights, clusters = sample.weights, None
        if self.weights is not None:
            weights, are_sampling = read_weights(self.used, self.weights)
            clusters = np.arange(len(weights)) if are_sampling else None
        if self.cluster is not None:
            groups = self.used.groups(self.cluster)
            if len(groups.labels) < 2:
                raise InputError(f"{quoted(self.cluster)} has one value, so it makes no clusters.")
            clusters = groups.codes
        return replace(sample, weights=weights, clusters=clusters)

    @property
    def findings(self) -> list[Finding]:
        of_weights = read_weights(self.used, self.weights)[1] if self.weights else []
        if self.sample.clusters is None:
            of_weights += like_a_survey(self.weights, self.sample.weights)
        return [*self.everything.findings, *of_weights, *self._few_clusters()]

    @property
    def covariance(self) -> str:
        return self.options.covariance if self.sample.clusters is None else "robust"

    @property
    def sandwich(self) -> str:
        """Robust standard errors, in words."""
        if self.cluster is None:
            return "sandwich"
        count = len(self.used.groups(self.cluster).labels)
        return f"sandwich over {count:,} clusters of {self.cluster}"

    @property
    def nobs(self) -> int:
        return round(float(self.sample.weights.sum()))

    def _few_clusters(self) -> list[Finding]:
        if self.cluster is None:
            return []
        count = len(self.used.groups(self.cluster).labels)
        message = (
            f"With only {count} clusters of {self.cluster} the intervals can be far too narrow, "
            "above all for terms that are constant within clusters. Use finer clusters, or none."
        )
        is_few = count < FEW_CLUSTERS or count <= len(self.sample.model.design.names)
        return [Finding("few_clusters", message)] * is_few

    def _truth_model(self) -> Formula | None:
        if self.options.truth_model is None:
            return None
        model = Formula.parse(self.options.truth_model)
        own = [self.error.column, *self.formula.response_columns]
        uses_own = any(involves(term, name) for term in model.terms for name in own)
        if uses_own or model.responses or model.random or model.offsets or not model.intercept:
            raise InputError("truth_model takes covariates other than the label, as in '~ age'.")
        return model
