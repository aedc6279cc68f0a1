"""Tests of misclassification, of no effect and of the assumptions.

E[y | x, v] is free of v exactly when both rates are 0. The rows with x = 1 test the false-positive
rate, and those with x = 0 the false-negative rate.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.formula.design import aliased_columns
from mismeasure.inference.basis import Basis
from mismeasure.inference.estimates import unnamed
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.variance import Solution, variance
from mismeasure.methods.regression.instrument.cells import CellMeans, off_the_lines
from mismeasure.methods.regression.instrument.constrained import Correction
from mismeasure.methods.regression.instrument.rows import InstrumentRows

FORMS = ("cell", "kernel", "parametric")
# For each rate that can be tested, the values of x whose rows test it.
TESTED = {"both": (0, 1), "false_positive": (1,), "false_negative": (0,)}
OTHER_CAUSES = "an endogenous regressor or a direct effect of the instrument also rejects"

# These stand in for the tests where a method cannot make them.
NO_EFFECT = HypothesisTest(
    "No effect", "the true regressor has no effect", note="go by the interval"
)
OVERIDENTIFICATION = HypothesisTest(
    "Overidentification",
    "the instrument acts only through the true regressor",
    note="it needs the method 'moments' and an instrument with three or more values",
)


def _titles(form: str, tested: str) -> tuple[str, str]:
    if tested == "both":
        return f"Misclassification ({form} form)", "both error rates are 0"
    rate = tested.replace("_", " ")
    return f"{rate.capitalize()}s ({form} form)", f"the {rate.replace(' ', '-')} rate is 0"


def unavailable(form: str, reason: str) -> dict[str, HypothesisTest]:
    return {tested: HypothesisTest(*_titles(form, tested), note=reason) for tested in TESTED}


def cell_tests(strata: Sequence[CellMeans], form: str = "cell") -> dict[str, HypothesisTest]:
    tests = {}
    for tested, reports in TESTED.items():
        sets = [[x] for x in reports]
        parts = [_equal_means(cells, sets, *_titles(form, tested)) for cells in strata]
        tests[tested] = _combined(parts, strata)
    return tests


def no_effect_test(strata: Sequence[CellMeans], is_clustered: bool = False) -> HypothesisTest:
    """That y has one mean in all cells of x and v. It holds however weak the instrument is.

    A few clusters cannot bear a test of every cell, so with clusters it compares x = 1 with x = 0.
    """
    name, null = NO_EFFECT.name, NO_EFFECT.null
    parts = [_equal_means(cells, [[0, 1]], name, null, is_clustered) for cells in strata]
    return _combined(parts, strata)


def overidentification_test(fits: Sequence[Correction]) -> HypothesisTest:
    name, null, parts = OVERIDENTIFICATION.name, OVERIDENTIFICATION.null, []
    for fit in fits:
        df = 2 * len(fit.cells.counts) - 4
        if df and fit.cells.robust is None:
            parts.append(HypothesisTest.chi_square(name, null, float(fit.raw.misfit), df))
        elif df:
            gaps, jacobian = off_the_lines(fit.cells)
            parts.append(HypothesisTest.hotelling(name, null, gaps, *fit.cells.spread(jacobian)))
    return _combined(parts, [fit.cells for fit in fits]) if parts else OVERIDENTIFICATION


def ordinary_fit(rows: InstrumentRows, matrix: Floats, family: str) -> Solution:
    """Of the outcome on a matrix of full rank. A linear model is of y in standard units."""
    # The closed form has no need of compiled code, which is slow to load.
    from mismeasure.models.families.glm import FAMILIES, GlmEquation

    y = rows.standard if family == "linear" else rows.y.copy()
    basis = Basis.of_design(matrix, [""] * matrix.shape[1])
    equation = GlmEquation(FAMILIES.index(family), matrix, basis, y, np.zeros(len(y)))
    solution = equation.solution(rows.weights, unnamed(matrix.shape[1]))
    # Nothing says that a linear model's noise has one variance.
    return replace(solution, model_covariance=None) if family == "linear" else solution


def parametric_tests(
    rows: InstrumentRows, covariates: Floats, family: str
) -> dict[str, HypothesisTest]:
    """Add v·x and v·(1 − x) to a regression of y on x and on the covariates for each x."""
    x, z = rows.x[:, None], covariates - rows.mean(covariates)
    base = np.hstack([np.ones_like(x), x, z * x, z * (1 - x)])
    # The reference for each x is its commonest value of v, which is surely there.
    is_reference = np.arange(rows.n_values)[:, None] == rows.counts.argmax(axis=0)
    extended = _Extended(rows, base, ~is_reference, family)
    return {
        tested: extended.test(xs, *_titles("parametric", tested)) for tested, xs in TESTED.items()
    }


def parametric_no_effect_test(rows: InstrumentRows, family: str) -> HypothesisTest:
    """Add the cells of x and v to a regression of y on the covariates; with clusters, x alone."""
    base = np.column_stack([np.ones(len(rows.y)), rows.covariates])
    if rows.is_clustered:
        naive = variance(ordinary_fit(rows, np.column_stack([base, rows.x]), family), rows.sampling)
        return naive.test_of(naive.names[-1:], NO_EFFECT.name, NO_EFFECT.null)
    others = np.arange(rows.counts.size).reshape(-1, 2) != rows.counts.argmax()
    return _Extended(rows, base, others, family).test((0, 1), NO_EFFECT.name, NO_EFFECT.null)


class _Extended:
    """A regression with indicators added for some of the cells, (values of v, x)."""

    def __init__(self, rows: InstrumentRows, base: Floats, added: Bools, family: str) -> None:
        cells = np.flatnonzero(added & (rows.counts >= 2))
        matrix = np.hstack([base, rows.cell[:, None] == cells])
        kept = ~aliased_columns(matrix)
        self.rows, self.family, self.matrix = rows, family, matrix[:, kept]
        self.label = np.r_[np.full(base.shape[1], -1), cells % 2][kept]
        self.full = ordinary_fit(rows, self.matrix, family)
        self.estimates = variance(self.full, rows.sampling)

    def test(self, reports: Sequence[int], name: str, null: str) -> HypothesisTest:
        """That the indicators for these values of x add nothing."""
        tested = np.isin(self.label, reports)
        if self.estimates.is_sandwich or not tested.any():
            return self.estimates.test(np.eye(len(tested))[tested], name, null)
        nested = ordinary_fit(self.rows, self.matrix[:, ~tested], self.family).loglik
        df = int(tested.sum())
        return HypothesisTest.likelihood_ratio(name, null, self.full.loglik, nested, df)


def _equal_means(
    cells: CellMeans, sets: list[list[int]], name: str, null: str, by_label: bool = False
) -> HypothesisTest:
    """That within each set of values of x, y has one mean. Cells of under two rows are left out."""
    p, m, r = cells.means.T
    shares = np.column_stack([1 - p, p])
    counts = shares * cells.counts[:, None]
    is_used: Bools = counts > 1.5
    shares = np.where(is_used, shares, 1)
    means = np.column_stack([m - r, r]) / shares
    gradients = np.array([[0.0, 1, -1], [0, 0, 1]]) + means[..., None] * [[1, 0, 0], [-1, 0, 0]]
    jacobian = np.einsum("kxa,kl->kxla", gradients / shares[..., None], np.eye(len(p)))
    jacobian = jacobian.reshape(2 * len(p), -1)
    covariance, _ = cells.spread(jacobian)
    # A cell in which y happens not to vary gets the variance of all rows.
    is_constant = covariance.diagonal() * counts.ravel() < 1e-10
    covariance += np.diag(is_constant / np.maximum(counts.ravel(), 1))
    members = (np.eye(2 * len(p))[(is_used & np.isin([0, 1], xs)).ravel()] for xs in sets)
    contrasts = np.vstack([np.diff(chosen, axis=0) for chosen in members])
    if by_label and is_used.any(axis=0).all():
        weights = counts * is_used
        contrasts = (weights / weights.sum(axis=0) * [-1, 1]).reshape(1, -1)
    if not len(contrasts):
        return HypothesisTest(name, null, note="there are no two cells to compare")
    differences, (_, df) = contrasts @ means.ravel(), cells.spread(contrasts @ jacobian)
    covariance = contrasts @ covariance @ contrasts.T
    return HypothesisTest.hotelling(name, null, differences, covariance, df)


def _combined(tests: Sequence[HypothesisTest], strata: Sequence[CellMeans]) -> HypothesisTest:
    """The strata's tests as one: their sum, or Bonferroni's rule if sampling may link them."""
    made = [test for test in tests if test.available]
    if len(made) < 2:
        return (made or tests)[0]
    if strata[0].robust is None:
        statistic, df = np.sum([(test.statistic, test.df) for test in made], axis=0)
        return HypothesisTest.chi_square(made[0].name, made[0].null, statistic, int(df))
    strongest = min(made, key=lambda test: test.pvalue)
    note = f"the strongest of {len(made)} strata, with Bonferroni's correction"
    return replace(strongest, pvalue=min(len(made) * strongest.pvalue, 1.0), note=note)
