"""The regression that rests on how rows were chosen for checking, not on a model of the errors."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.data.errors import InputError, counted, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.labels import read_probabilities
from mismeasure.display.blocks import Block
from mismeasure.methods.regression.by_equation import EquationRegression
from mismeasure.methods.regression.frame import Sample
from mismeasure.methods.regression.options import DesignOptions, Problem
from mismeasure.models.two_phase.equation import Equation, Solution
from mismeasure.models.two_phase.guess import guess_from_checks
from mismeasure.models.two_phase.strata import Strata, find_strata


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DesignRegression(EquationRegression):
    kind = "regression.design"

    tuning: float  # λ: 0 uses the checked rows alone
    n_checked: int
    checking: str  # how rows are taken to have been chosen, in words

    @classmethod
    def of(cls, problem: Problem) -> Self:
        sample, options = problem.sample, problem.options
        assert isinstance(options, DesignOptions)
        rows = sample.checked_rows
        if problem.error.probability is None:
            strata = _strata(problem, options)
            chances = strata.shares_checked()[strata.checked_codes]
            checking = (
                f"at random within strata of {listing(strata.by)}" if strata.by else "at random"
            )
            findings = strata.findings()
        elif options.strata is None:
            strata, checking = None, "with the given probabilities"
            chances, findings = read_probabilities(
                problem.used, problem.error.probability, ~np.isnan(sample.truth), sample.weights
            )
            chances = chances[rows]
        else:
            raise InputError("Give the probability of being checked or the strata, not both.")
        coefficients, guess = guess_from_checks(sample)
        guess = sample.label if options.guess == "label" else guess
        solution = Equation(sample, guess, chances, strata).solve(options.tuning)
        names, estimate = sample.model.design.names, solution.estimate
        undetermined = tuple(compress(names, np.isnan(estimate.values)))
        rates = _rates(sample, chances)
        return cls._made(
            problem,
            names,
            estimate,
            findings + _diagnose(solution, undetermined, rates),
            method="design",
            error_rates=rates,
            convergence=solution.convergence,
            tuning=solution.tuning,
            n_checked=len(rows),
            checking=checking,
            guess=coefficients,
        )

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"n_checked": self.n_checked, "tuning": self.tuning}

    def _describe(self) -> tuple[dict[str, str], list[Block], list[str]]:
        facts = {
            "Method": f"design-based, with weight {self.tuning:.2f} on the unchecked rows",
            "Checked": counted(self.n_checked, "row"),
        }
        assumptions = [
            f"Rows were chosen for checking {self.checking}, not for looking wrong.",
            f"{self.model.error.truth} is right wherever it is given.",
            "Nothing about the errors: they may follow any pattern.",
        ]
        return facts, [self._parameter_table("Corrected estimates")], assumptions


def _strata(problem: Problem, options: DesignOptions) -> Strata:
    if options.strata is None:
        return find_strata(problem.sample)
    if columns := options.strata_columns:
        return Strata.of(problem.sample, columns, problem.used.groups(*columns))
    return Strata.single(problem.sample)


def _rates(sample: Sample, chances: Floats) -> Floats:
    """The share of wrong labels among true 0s and true 1s, with checked rows weighted up."""
    rows = sample.checked_rows
    cells = (2 * sample.truth[rows] + sample.label[rows]).astype(np.intp)
    table = np.bincount(cells, sample.weights[rows] / chances, 4).reshape(2, 2)
    if not table.sum(axis=1).all():
        raise InputError(
            f"Every checked row has the same value of {quoted(sample.model.error.truth)}, so the "
            "other class is never seen; check more rows."
        )
    return np.asarray(table[[0, 1], [1, 0]] / table.sum(axis=1))


def _diagnose(solution: Solution, undetermined: tuple[str, ...], rates: Floats) -> list[Finding]:
    findings = solution.convergence.findings()
    if undetermined:
        message = (
            f"The checked rows cannot determine {listing(map(quoted, undetermined))}: some group "
            "has none of them, or shows only one outcome among them. Check more rows there, merge "
            'groups, or use method="likelihood", which assumes more.'
        )
        findings.append(Finding("too_few_checked", message))
    elif solution.fell_back:
        message = "Using the unchecked rows gave no solution, so the estimate rests on the checked"
        findings.append(Finding("checked_rows_only", f"{message} rows alone. Check more rows."))
    if rates.sum() > 1:
        message = "The label is wrong more often than chance. See that it is coded like the truth."
        findings.append(Finding("label_reversed", message))
    return findings
