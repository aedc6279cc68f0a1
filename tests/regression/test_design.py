"""The design-based estimate holds however rows were picked and whatever the errors are."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import mismeasure as mm
from tests.regression.simulated import codes, simulate

CHECKED = mm.Misclassified("w", truth="t")
DATA = simulate()
LARGE = simulate(30_000)
CHANCES = {
    "at random": lambda d, y: 0.15,
    "by label": lambda d, y: np.where(d.w, 0.3, 0.05),
    "by outcome": lambda d, y: np.where(y > y.median(), 0.4, 0.05),
    "smoothly by outcome": lambda d, y: 0.03 + 0.5 * expit(2 * (y - y.mean()) / y.std() - 2),
    "by a covariate": lambda d, y: np.where(d.x > 0.5, 0.4, 0.05),
}


@pytest.mark.parametrize("picked", CHANCES)
@pytest.mark.parametrize("family", ["linear", "logit", "poisson"])
def test_differential_errors_in_a_regressor(family, picked):
    random, y = np.random.default_rng(1), LARGE[family]
    shift = np.where(LARGE.true, -1, 1) * ((y - y.mean()) / y.std()).clip(-2, 2)
    data = LARGE.assign(w=LARGE.true ^ (random.random(len(y)) < expit(shift - 1.3)))
    data["t"] = data.true.where(random.random(len(y)) < CHANCES[picked](data, y))
    fit = mm.regress(f"{family} ~ w * x", data, family, error=CHECKED)
    truth = [-0.8 if family == "logit" else 0.2, 1, 0.5, 0]
    assert (abs(fit.params - truth) < 3.5 * fit.std_errors).all()
    assert (abs(fit.naive["estimate"] - truth) > 4 * fit.naive["std_error"]).any()


def test_differential_errors_in_an_outcome_mislead_the_likelihood_and_the_test_says_so():
    random, data = np.random.default_rng(2), LARGE.head(6000)
    wrong = random.random(len(data)) < expit(np.where(data.true, -1, 1) * data.x - 2)
    fit = mm.regress("w ~ x", data.assign(w=data.true ^ wrong), error=CHECKED)
    assert abs(fit.params["x"] - 2) < 3 * fit.std_errors["x"]
    assert abs(fit.likelihood.params["x"] - 2) > 4 * fit.likelihood.std_errors["x"]
    assert fit.differential_test().pvalue < 1e-6
    assert list(fit.compare().index.unique("estimator")) == ["corrected", "naive", "likelihood"]


@pytest.mark.parametrize("family", ["linear", "logit", "probit", "poisson"])
@pytest.mark.parametrize("formula", ["w ~ x", "{} ~ w * x"])
def test_with_every_row_checked_it_is_the_ordinary_fit_with_robust_errors(formula, family):
    formula = formula.format(family)
    fit = mm.regress(formula, DATA, family, error=mm.Misclassified("w", truth="true"))
    model = getattr(smf, family, smf.ols)(formula, DATA.assign(w=DATA.true))
    ordinary = model.fit(cov_type="HC0", disp=0)
    np.testing.assert_allclose(fit.params, ordinary.params, atol=1e-6)
    np.testing.assert_allclose(fit.std_errors, ordinary.bse, rtol=1e-5)
    assert "checked" in str(fit).lower()


def test_unchecked_rows_add_precision():
    fit = mm.regress("linear ~ w + x", DATA, error=CHECKED)
    alone = mm.regress("linear ~ w + x", DATA, error=CHECKED, tuning=0)
    assert (fit.std_errors < 0.9 * alone.std_errors).all()


def test_p_true_is_the_truth_where_checked_and_calibrated_elsewhere():
    p_true, seen = (
        mm.regress("linear ~ w + x", LARGE, error=CHECKED).predict().p_true,
        LARGE.t.notna(),
    )
    assert p_true[seen].equals(LARGE.t[seen].rename("p_true"))
    for _, part in LARGE[~seen].groupby((p_true[~seen] * 4).astype(int)):
        assert p_true[part.index].mean() == pytest.approx(part.true.mean(), abs=0.04)


def test_a_label_never_found_wrong_is_not_taken_for_perfect():
    data = DATA.assign(w=DATA.true)
    few = mm.regress("w ~ x", data.assign(t=data.t.where(data.index < 200)), error=CHECKED)
    assert (few.std_errors > 1.5 * few.naive["std_error"]).all()


@pytest.mark.parametrize(
    ("unchecked", "message"),
    [
        ("w == 0", "No row with w = 0, logit = 0 is checked"),
        ("w == 1 and logit == 0", "No row with w = 1, logit = 0 is checked"),
        ("x > 0.3", r"x from 0\.[23]"),
    ],
)
def test_a_stratum_with_no_checked_row_is_named(unchecked, message):
    data = DATA.assign(t=DATA.t.mask(DATA.eval(unchecked)))
    with pytest.raises(mm.InputError, match=message):
        mm.regress("logit ~ w + x", data, error=CHECKED)


def test_a_level_that_the_checked_rows_cannot_determine_is_left_empty():
    data = DATA.assign(g=DATA.g.mask(DATA.t.isna() & (DATA.index < 12), "rare"))
    fit = mm.regress("w ~ x + g", data, error=CHECKED)
    assert (fit.undetermined, codes(fit)) == (("g[T.rare]",), {"too_few_checked"})
    assert abs(fit.params["x"] - 2) < 3 * fit.std_errors["x"]


def test_probabilities_that_the_data_belie_are_noticed():
    right, wrong = (mm.Misclassified("w", truth="t", probability=p) for p in (0.25, 0.5))
    assert codes(mm.regress("w ~ x", DATA, error=right)) == set()
    assert codes(mm.regress("w ~ x", DATA, error=wrong)) == {"probability_mismatch"}
