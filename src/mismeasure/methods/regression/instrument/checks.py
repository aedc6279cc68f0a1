"""Tests of misclassification, of no effect and of the assumptions.

E[y | x, v] is free of v exactly when both rates are 0. The rows with x = 1 test the false-positive
rate, and those with x = 0 the false-negative rate.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.formula.design import aliased_columns
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.regression.instrument.cells import Cells
from mismeasure.methods.regression.instrument.plain import Plain
from mismeasure.methods.regression.instrument.rows import Sample

FORMS = ("cell", "kernel", "parametric")
# For each rate that can be tested, the values of x whose rows test it.
TESTED = {"both": (0, 1), "false_positive": (1,), "false_negative": (0,)}
OTHER_CAUSES = "an endogenous regressor or a direct effect of the instrument also rejects"

# These stand in for the tests where a method cannot make them.
_NO_EFFECT = HypothesisTest(
    "No effect", "the true regressor has no effect", note="go by the interval"
)
_OVERIDENTIFICATION = HypothesisTest(
    "Overidentification",
    "the instrument acts only through the true regressor",
    note="it needs the method 'moments' and an instrument with three or more values",
)


@dataclass(frozen=True)
class Diagnostics:
    form: str  # of the tests for misclassification
    misclassification: dict[str, HypothesisTest]  # by what is TESTED
    no_effect: HypothesisTest = _NO_EFFECT
    overidentification: HypothesisTest = _OVERIDENTIFICATION


def _titles(form: str, tested: str) -> tuple[str, str]:
    if tested == "both":
        return f"Misclassification ({form} form)", "both error rates are 0"
    rate = tested.replace("_", " ")
    return f"{rate.capitalize()}s ({form} form)", f"the {rate.replace(' ', '-')} rate is 0"


def unavailable(form: str, reason: str) -> dict[str, HypothesisTest]:
    return {tested: HypothesisTest(*_titles(form, tested), note=reason) for tested in TESTED}


def cell_tests(
    strata: Sequence[Cells], independent: bool, form: str = "cell"
) -> dict[str, HypothesisTest]:
    tests = {}
    for tested, reports in TESTED.items():
        sets = [[x] for x in reports]
        parts = [_equal_means(cells, sets, *_titles(form, tested)) for cells in strata]
        tests[tested] = _combined(parts, independent)
    return tests


def no_effect_test(strata: Sequence[Cells], independent: bool) -> HypothesisTest:
    """That y has one mean in all cells of x and v. It holds however weak the instrument is."""
    name, null = _NO_EFFECT.name, _NO_EFFECT.null
    return _combined([_equal_means(cells, [[0, 1]], name, null) for cells in strata], independent)


def overidentification_test(
    strata: Sequence[Cells], misfits: Sequence[float], independent: bool
) -> HypothesisTest:
    name, null = _OVERIDENTIFICATION.name, _OVERIDENTIFICATION.null
    parts = [
        HypothesisTest.chi_square(name, null, misfit, 2 * len(cells.counts) - 4)
        for cells, misfit in zip(strata, misfits, strict=True)
        if len(cells.counts) > 2
    ]
    return _combined(parts, independent) if parts else _OVERIDENTIFICATION


def with_zero(
    limits: Iterable[float], no_effect: HypothesisTest, level: float
) -> tuple[float, float]:
    """An interval for the effect, extended to 0 unless the test of no effect rejects.

    At an effect of 0 the rates are not identified, and no other interval is valid there.
    """
    ends = [*limits, *[0.0] * (no_effect.pvalue > 1 - level)]
    return float(np.min(ends)), float(np.max(ends))


def parametric_tests(sample: Sample, covariates: Floats, family: str) -> dict[str, HypothesisTest]:
    """Add v·x and v·(1 − x) to a regression of y on x and on the covariates for each x."""
    x, z = sample.x[:, None], covariates - sample.mean(covariates)
    base = np.hstack([np.ones_like(x), x, z * x, z * (1 - x)])
    # The reference for each x is its commonest value of v, which is surely there.
    is_reference = np.arange(sample.n_values)[:, None] == sample.counts.argmax(axis=0)
    extended = _Extended(sample, base, ~is_reference, family)
    return {
        tested: extended.test(xs, *_titles("parametric", tested)) for tested, xs in TESTED.items()
    }


def parametric_no_effect_test(sample: Sample, family: str) -> HypothesisTest:
    """Add the cells of x and v to a regression of y on the covariates."""
    base = np.column_stack([np.ones(len(sample.y)), sample.covariates])
    others = np.arange(sample.counts.size).reshape(-1, 2) != sample.counts.argmax()
    return _Extended(sample, base, others, family).test((0, 1), _NO_EFFECT.name, _NO_EFFECT.null)


class _Extended:
    """A regression with indicators added for some of the cells, (values of v, x)."""

    def __init__(self, sample: Sample, base: Floats, added: Bools, family: str) -> None:
        cells = np.flatnonzero(added & (sample.counts >= 2))
        matrix = np.hstack([base, sample.cell[:, None] == cells])
        kept = ~aliased_columns(matrix)
        self.sample, self.family, self.matrix = sample, family, matrix[:, kept]
        self.report = np.r_[np.full(base.shape[1], -1), cells % 2][kept]
        self.full = Plain.of(sample, self.matrix, family)

    def test(self, reports: Sequence[int], name: str, null: str) -> HypothesisTest:
        """That the indicators for these values of x add nothing."""
        full, tested = self.full, np.isin(self.report, reports)
        if self.family == "linear" or self.sample.clusters is not None or not tested.any():
            covariance = full.covariance[tested][:, tested]
            return HypothesisTest.wald(name, null, full.coefficients[tested], covariance)
        nested = Plain.of(self.sample, self.matrix[:, ~tested], self.family).loglik
        return HypothesisTest.likelihood_ratio(name, null, full.loglik, nested, int(tested.sum()))


def _equal_means(cells: Cells, sets: list[list[int]], name: str, null: str) -> HypothesisTest:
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
    covariance = jacobian @ cells.covariance @ jacobian.T
    # A cell in which y happens not to vary gets the variance of all rows.
    is_constant = covariance.diagonal() * counts.ravel() < 1e-10
    covariance += np.diag(is_constant / np.maximum(counts.ravel(), 1))
    members = (np.eye(2 * len(p))[(is_used & np.isin([0, 1], xs)).ravel()] for xs in sets)
    contrasts = np.vstack([np.diff(rows, axis=0) for rows in members])
    if not len(contrasts):
        return HypothesisTest(name, null, note="there are no two cells to compare")
    return HypothesisTest.wald(
        name, null, contrasts @ means.ravel(), contrasts @ covariance @ contrasts.T
    )


def _combined(tests: Sequence[HypothesisTest], independent: bool) -> HypothesisTest:
    """The strata's tests as one: their sum, or Bonferroni's rule if clusters link the strata."""
    made = [test for test in tests if test.available]
    if len(made) < 2:
        return (made or tests)[0]
    if independent:
        statistic, df = np.sum([(test.statistic, test.df) for test in made], axis=0)
        return HypothesisTest.chi_square(made[0].name, made[0].null, statistic, int(df))
    strongest = min(made, key=lambda test: test.pvalue)
    note = f"the strongest of {len(made)} strata, with Bonferroni's correction"
    return replace(strongest, pvalue=min(len(made) * strongest.pvalue, 1.0), note=note)
