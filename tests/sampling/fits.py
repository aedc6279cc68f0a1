"""One table with clusters, strata and weights, and a call on it for every kind of fit."""

from functools import partial

import numpy as np
import pytest

import mismeasure as mm
from tests import examples

_RANDOM = np.random.default_rng(1)
DATA = examples.table(900).reset_index(drop=True)
DATA = DATA.assign(
    n=_RANDOM.integers(1, 4, len(DATA)),
    w=_RANDOM.uniform(0.5, 3, len(DATA)),
    g=(24 * _RANDOM.random(len(DATA)) ** 1.5).astype(int),
)
DATA = DATA.assign(stratum=DATA["g"] % 4, copies=1 + DATA["g"] % 3)
EXACT = mm.Misclassified("label", sensitivity=1, specificity=1)
KNOWN = mm.Misclassified("label", sensitivity=0.85, specificity=0.9)
COUNTED = mm.Misclassified("label", false_positive=(8, 80), false_negative=(11, 70))
CHECKED = mm.Misclassified("label", truth="checked")
INSTRUMENT = mm.Misclassified("label", instrument="v")
FITS = {
    "likelihood": partial(mm.regress, "label ~ v + z", error=COUNTED),
    "regressor": partial(mm.regress, "choice ~ label + z", error=KNOWN),
    "score": partial(mm.regress, "y ~ label + z", error=COUNTED, method="score"),
    "two-phase": partial(mm.regress, "choice ~ label + z", error=CHECKED),
    "closed form": partial(mm.regress, "y ~ label", error=INSTRUMENT),
    "linear": partial(mm.regress, "y ~ label + z", error=INSTRUMENT, method="linear"),
    "strata": partial(mm.regress, "y ~ label + region", error=INSTRUMENT, method="moments"),
    "sieve": partial(mm.regress, "choice ~ label + z", error=INSTRUMENT, method="sieve"),
    "second report": partial(mm.regress, "y ~ label", error=INSTRUMENT, second_report="second"),
    "bounds": partial(mm.regress, "y ~ label", error=INSTRUMENT, endogenous=True),
    "ordinal": partial(mm.ordinal, "grade ~ z + I(2 * z) + v", scale="v"),
    "wrong grades": partial(
        mm.ordinal, "grade ~ z", error=mm.Misclassified("grade", up=(8, 80), down=0.1)
    ),
    "stereotype": partial(mm.stereotype, "grade ~ z + label"),
    "prevalence": partial(mm.prevalence, error=KNOWN, by="region"),
    "checked prevalence": partial(mm.prevalence, error=CHECKED, by="region"),
    "accuracy": partial(mm.accuracy, label="label", truth="checked"),
}
SAMPLINGS = {
    "independent": {},
    "weights": {"weights": "w"},
    "clusters": {"cluster": "g"},
    "weighted clusters": {"cluster": "g", "weights": "w"},
    "survey": {"survey": mm.Survey(weights="w", strata="stratum", cluster="g")},
}
every_fit = pytest.mark.parametrize("fit", FITS.values(), ids=list(FITS))
every_sampling = pytest.mark.parametrize("sampling", SAMPLINGS.values(), ids=list(SAMPLINGS))


def assert_same(first, second, rtol=2e-4):
    columns = ["estimate", "std_error", "lower", "upper", "df"]
    np.testing.assert_allclose(first.tidy()[columns], second.tidy()[columns], rtol, atol=2e-5)
    assert first.nobs == second.nobs


def codes(fit):
    return [finding.code for finding in fit.findings]
