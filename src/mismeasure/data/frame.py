"""The rows that a model is fitted to. This is the only place where rows are left out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.findings import Finding, RowCount
from mismeasure.data.formula.design import Design, Unseen
from mismeasure.data.formula.parse import Formula, Term, covariates_in
from mismeasure.data.knowledge import Misclassified
from mismeasure.data.names import fold
from mismeasure.data.sampling import Sampling, read_sampling, reasons_to_leave_out, subpopulation
from mismeasure.data.survey import SamplingOptions


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """Matrices are (rows, columns), under the names of their designs: "location", "scale" ..."""

    formula: Formula
    dataset: Dataset  # every row
    used: Dataset
    row_count: RowCount
    sampling: Sampling
    sampling_findings: tuple[Finding, ...] = ()
    designs: Mapping[str, Design] = field(default_factory=dict)
    matrices: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        formula: Formula,
        dataset: Dataset,
        options: SamplingOptions,
        needed: Iterable[str] = (),
        error: Misclassified | None = None,
    ) -> Self:
        """The rows that hold the formula's columns and those `needed` besides."""
        dataset.refuse_totals(formula.amounts)
        reasons = reasons_to_leave_out(options, dataset)
        missing = {f"missing {n}": dataset.missing(n) for n in [*formula.columns, *needed]}
        keep, row_count = dataset.complete([], subpopulation(options, dataset) | missing | reasons)
        used = dataset.take(keep)
        groupings = {
            ":".join(t.groups): used.groups(*t.groups, are_names=True).codes for t in formula.random
        }
        sampling, findings = read_sampling(options, dataset, keep, groupings), []
        survey = sampling.survey
        if survey and survey.sampled_share.any() and error and error.error_rates != (0, 0):
            no_share = replace(survey, sampled_share=np.zeros(len(survey.n_units)))
            sampling = replace(sampling, survey=no_share)
            message = "Even a census with a fallible label is uncertain, so the size of the"
            findings.append(Finding("population_ignored", f"{message} population is not used."))
        return cls(formula, dataset, used, row_count, sampling, tuple(findings))

    @classmethod
    def of_new_rows(cls, designs: Mapping[str, Design], rows: Dataset, unseen: Unseen) -> Self:
        """Rows to predict at, complete or not."""
        matrices = {name: design.matrix(rows, unseen) for name, design in designs.items()}
        sampling = Sampling.independent(np.ones(len(rows)))
        formula = designs["location"].formula
        return cls(formula, rows, rows, RowCount(len(rows)), sampling, (), designs, matrices)

    @property
    def findings(self) -> list[Finding]:
        """Those made in reading, up to now."""
        return [*self.dataset.findings, *self.sampling_findings]

    @property
    def weights(self) -> Floats:
        return self.sampling.weights

    @cached_property
    def offset(self) -> Floats:
        return self.designs["location"].offset(self.used)

    def with_design(self, name: str, design: Design, matrix: Floats) -> Self:
        designs, matrices = {**self.designs, name: design}, {**self.matrices, name: matrix}
        return replace(self, designs=designs, matrices=matrices)

    def at(self, columns: Mapping[str, Floats], unseen: Unseen = "missing") -> Self:
        """The same rows with other values in some columns."""
        used, matrices = self.used, dict(self.matrices)
        for column, values in columns.items():
            used = used.replace(column, values)
        for name, design in self.designs.items():
            if set(map(fold, design.formula.covariate_columns)) & set(map(fold, columns)):
                matrices[name] = design.matrix(used, unseen)
        return replace(self, used=used, matrices=matrices)

    def with_terms(self, terms: str | Sequence[str | Term]) -> Self:
        """The same rows with other fixed terms, whose designs are yet to be learnt."""
        parsed = (
            [term] if isinstance(term, tuple) else covariates_in("terms", term).terms
            for term in (terms if isinstance(terms, list | tuple) else [terms])
        )
        formula = self.formula.with_terms(dict.fromkeys(chain.from_iterable(parsed)))
        for name in Formula(terms=formula.terms).columns:
            if fold(name) in map(fold, formula.response_columns):
                raise InputError(f"{quoted(name)} is both the outcome and a covariate.")
            problem = f"refit keeps the fit's rows, but {quoted(name)} is empty"
            self.used.refuse(self.used.missing(name), problem)
        return replace(self, formula=formula, designs={}, matrices={})
