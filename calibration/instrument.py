"""A misclassified regressor with an instrument. The tests and benchmarks use these designs too."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import mismeasure as mm
from calibration.harness import Event, Interval, Study

TITLE = "A misclassified regressor with an instrument"

ERROR = mm.Misclassified("x", instrument="v")
RATES = (0.1, 0.2)


def report(random, truth, rates=RATES):
    return (random.random(len(truth)) < np.where(truth, 1 - rates[1], rates[0])).astype(int)


def basic(random, n, effect=1.0, prevalence=(0.3, 0.7), rates=RATES):
    v = random.integers(len(prevalence), size=n)
    truth = random.random(n) < np.take(prevalence, v)
    y = 1 + effect * truth + random.normal(size=n)
    return pd.DataFrame({"y": y, "x": report(random, truth, rates), "v": v})


def readings(random, n):
    """Two readings of a rare condition, and a two-valued outcome."""
    truth = random.random(n) < 0.12
    x, v = report(random, truth, (0.02, 0.23)), report(random, truth, (0.01, 0.1))
    return pd.DataFrame({"y": 1 * (random.random(n) < 0.1 + 0.34 * truth), "x": x, "v": v})


def stratified(random, n):
    """Four equal strata with effects 0.5 to 2, averaging 1.25; one has no false negatives."""
    g, v = random.integers(4, size=n), random.integers(2, size=n)
    truth = random.random(n) < 0.2 + 0.5 * v + 0.03 * g
    y = g + 0.5 * (1 + g) * truth + random.normal(size=n)
    x = report(random, truth, (0.05 + 0.03 * g, 0.07 * g))
    return pd.DataFrame({"y": y, "x": x, "v": v, "g": np.array(list("abcd"))[g]})


def covariates(random, n, count=4, strength=2.0):
    z = random.normal(size=(n, count))
    v = 1 * (random.random(n) < expit(z[:, 0]))
    truth = random.random(n) < expit(strength * (v - 0.5) + 0.5 * z[:, 0] - 0.5 * z[:, -1])
    y = 1 + truth + 0.5 * z.sum(axis=1) + random.normal(size=n)
    frame = pd.DataFrame(z).add_prefix("z")
    return frame.assign(y=y, x=report(random, truth), v=v)


def curved(random, n, effect=1.0, errors=1.0, values=2):
    """The effect is `effect` · (1 + z/2). w is a second covariate, which shifts nothing."""
    z = random.uniform(-1, 1, n)
    v = random.binomial(values - 1, expit(z / 2))
    truth = random.random(n) < expit(-1 + 2 * v / (values - 1) * values**0.5 / 2**0.5 + z / 2)
    y = np.sin(2 * z) + effect * (1 + z / 2) * truth + random.normal(0, 0.5, n)
    x = report(random, truth, (errors * (0.1 + 0.05 * z), errors * (0.2 - 0.05 * z)))
    return pd.DataFrame({"y": y, "x": x, "v": v, "z": z, "w": random.normal(size=n)})


def choice(random, n, errors=1.0, link=expit, coefficients=(-1, 2, 1)):
    z, v = random.uniform(-1, 1, n), random.integers(2, size=n)
    truth = random.random(n) < expit(-1.25 + 2.5 * v + z / 2)
    y = random.random(n) < link(np.dot(coefficients, [np.ones(n), truth, z]))
    x = report(random, truth, (errors * expit(-2 + z / 2), errors * expit(-1.5 - z / 2)))
    return pd.DataFrame({"y": 1 * y, "x": x, "v": v, "z": z})


def endogenous(random, n, rates=RATES):
    """The effect is 1. w is a second report."""
    v, taste = random.integers(2, size=n), random.normal(size=n)
    truth = taste > np.where(v, -1.036, 1.036)
    y = truth + 0.5 * taste + random.normal(0, 0.75**0.5, n)
    x, w = report(random, truth, rates), report(random, truth, (0.15, 0.1))
    return pd.DataFrame({"y": y, "x": x, "v": v, "w": w})


def clustered(random, clusters, size):
    """The instrument is given to whole clusters, which share part of the noise."""
    school = np.arange(clusters).repeat(size)
    v, z = school % 2, random.uniform(-1, 1, len(school))
    truth = random.random(len(v)) < 0.25 + 0.5 * v
    y = truth + z + random.normal(0, 0.3, clusters)[school] + random.normal(0, 0.7, len(v))
    return pd.DataFrame({"y": y, "x": report(random, truth), "v": v, "z": z, "school": school})


def intervals(fit, **truths):
    limits = fit.conf_int()
    return {
        name: Interval(truth, fit.params[name], *limits.loc[name]) for name, truth in truths.items()
    }


def rejects(test):
    return Event(test.pvalue < 0.05 if test.available else None)


def effect_only(fit, truth):
    """The interval of the closed form's effect, without the cost of profiling the others."""
    lower, upper = fit.conf_int(terms=["x"]).loc["x"]
    return {"x": Interval(truth, fit.params["x"], lower, upper)}


def point(fit, at, **truths):
    (row,) = fit.curve(at).to_dict("records")
    return {
        f"{name} at 0": Interval(truth, row[name], row[f"{name}_lower"], row[f"{name}_upper"])
        for name, truth in truths.items()
    }


def closed_form(n, random):
    fit = mm.regress("y ~ x", basic(random, n), error=ERROR)
    return intervals(fit, Intercept=1, x=1, false_positive=0.1, false_negative=0.2)


def four_values(random):
    fit = mm.regress("y ~ x", basic(random, 2000, prevalence=(0.2, 0.4, 0.6, 0.8)), error=ERROR)
    return effect_only(fit, 1) | {"overidentification": rejects(fit.overidentification_test())}


def no_errors(random):
    fit = mm.regress("y ~ x", basic(random, 2000, rates=(0, 0)), error=ERROR)
    doubted = any(finding.code == "assumptions_rejected" for finding in fit.findings)
    return effect_only(fit, 1) | {
        "cell test": rejects(fit.misclassification_test()),
        "assumptions_rejected": Event(doubted, at_most=True),
    }


def no_effect(random):
    fit = mm.regress("y ~ x", basic(random, 1000, effect=0), error=ERROR)
    return effect_only(fit, 0) | {"test of no effect": rejects(fit.no_effect_test())}


def one_effect(design, truth, random, formula="y ~ x", **options):
    return effect_only(mm.regress(formula, design(random), error=ERROR, **options), truth)


def strata(random):
    return intervals(mm.regress("y ~ x + g", stratified(random, 4000), error=ERROR), x=1.25)


def linear(random):
    fit = mm.regress("y ~ x + z0 + z1 + z2 + z3", covariates(random, 2000), error=ERROR)
    return intervals(fit, x=1, z0=0.5, false_negative=0.2)


def kernel(n, random, values=2):
    data = curved(random, n, values=values)
    fit = mm.regress("y ~ x + z", data, error=ERROR, method="kernel", trim=(-0.8, 0.8))
    return intervals(fit, x=1) | point(fit, 0, effect=1, mean_0=0, false_positive=0.1)


def surface(random):
    fit = mm.regress("y ~ x + z + w", curved(random, 4000), error=ERROR, trim={"z": (-0.8, 0.8)})
    return intervals(fit, x=1) | point(fit, {"z": [0], "w": [0]}, effect=1)


def kernel_no_effect(random):
    return intervals(mm.regress("y ~ x + z", curved(random, 2000, effect=0), error=ERROR), x=0)


def kernel_no_errors(random):
    fit = mm.regress("y ~ x + z", curved(random, 2000, errors=0), error=ERROR, trim=(-0.8, 0.8))
    forms = ("kernel", "parametric")
    tests = {f"{form} test": rejects(fit.misclassification_test(form)) for form in forms}
    return intervals(fit, x=1) | tests


def binary_choice(method, n, random):
    fit = mm.regress("y ~ x + z", choice(random, n), error=ERROR, method=method)
    rates = {"false_positive": 0.1228, "false_negative": 0.1864} if method == "sieve" else {}
    return intervals(fit, Intercept=-1, x=2, z=1, **rates)


def choice_no_errors(random):
    data = choice(random, 1000, 0, ndtr, (-0.5, 1, 0.5))
    fit = mm.regress("y ~ x + z", data, error=ERROR, family="probit")
    return intervals(fit, x=1) | {"likelihood-ratio test": rejects(fit.misclassification_test())}


def second_report(random):
    fit = mm.regress("y ~ x", endogenous(random, 2000), error=ERROR, second_report="w")
    return intervals(fit, x=1)


def bounds(random):
    """The truth is at an end of each pair of bounds, where the interval is most likely to miss."""
    caps = {"max_false_positive": 0.1, "max_false_negative": 0.2}
    alone = mm.Misclassified("x")
    fits = {
        "exogenous": mm.regress("y ~ x", basic(random, 500), error=alone, method="bounds", **caps),
        "endogenous": mm.regress(
            "y ~ x", endogenous(random, 500, (0, 0)), error=ERROR, endogenous=True
        ),
    }
    limits = {name: fit.conf_int().loc["x"] for name, fit in fits.items()}
    return {
        f"{name}: interval misses": Event(not lower <= 1 <= upper, at_most=True)
        for name, (lower, upper) in limits.items()
    }


STUDIES = [
    Study("Closed form, n = 500", partial(closed_form, 500)),
    Study("Closed form, n = 2,000", partial(closed_form, 2000)),
    Study("Four values, n = 2,000", four_values),
    Study("No errors, n = 2,000", no_errors),
    Study("No effect, n = 1,000", no_effect, awkward=True),
    Study(
        "Weak instrument (F = 6), n = 1,000",
        partial(one_effect, partial(basic, n=1000, prevalence=(0.45, 0.55)), 1),
        awkward=True,
    ),
    Study(
        "Two-valued outcome, rare condition, n = 600",
        partial(one_effect, partial(readings, n=600), 0.34),
        awkward=True,
    ),
    Study(
        "40 clusters of 25",
        partial(one_effect, partial(clustered, clusters=40, size=25), 1, cluster="school"),
    ),
    Study("Four strata, n = 4,000", strata),
    Study("Linear, four covariates, n = 2,000", linear),
    Study("Kernel, three values, n = 1,500", partial(kernel, 1500, values=3)),
    Study("Kernel, n = 4,000", partial(kernel, 4000)),
    Study("Kernel, two covariates, n = 4,000", surface),
    Study("Kernel, no effect, n = 2,000", kernel_no_effect, awkward=True),
    Study("Kernel, no errors, n = 2,000", kernel_no_errors),
    Study("Sieve, n = 1,000", partial(binary_choice, "sieve", 1000)),
    Study("Sieve, n = 4,000", partial(binary_choice, "sieve", 4000)),
    Study("Sieve, probit, no errors, n = 1,000", choice_no_errors, awkward=True),
    Study("Minimum distance, n = 4,000", partial(binary_choice, "minimum_distance", 4000)),
    Study("Endogenous with a second report, n = 2,000", second_report),
    Study("Bounds, n = 500", bounds),
]
