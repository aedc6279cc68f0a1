"""Few and unequal clusters under every kind of fit, and shares from a stratified survey."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, softmax

import mismeasure as mm
from calibration.harness import Event, Interval, Study

TITLE = "Clusters and surveys"
CORRELATION = 0.15
RATES = (0.05, 0.15)
KNOWN = mm.Misclassified("w", false_positive=RATES[0], false_negative=RATES[1])
CHECKED = mm.Misclassified("w", truth="t")


class Clusters:
    """Lognormal sizes. Each draw is correlated within clusters, and normal in the margin."""

    def __init__(self, random, count, size=150):
        sizes = np.ceil(size * random.lognormal(-0.5, 1, count)).astype(int)
        self.random, self.count, self.of_row = random, count, np.arange(count).repeat(sizes)
        self.treated = self.of_row % 2

    def normal(self, correlation=CORRELATION):
        shared = self.random.normal(size=self.count)[self.of_row]
        own = self.random.normal(size=len(shared))
        return correlation**0.5 * shared + (1 - correlation) ** 0.5 * own

    def below(self, probability):
        return ndtr(self.normal()) < probability

    def label(self, truth):
        return 1 * (truth ^ self.below(np.where(truth, RATES[1], RATES[0])))

    def table(self, truth=None, **columns):
        if truth is not None:
            is_checked = self.random.random(len(truth)) < 0.3
            columns |= {"w": self.label(truth), "true": 1 * truth}
            columns["t"] = np.where(is_checked, truth, np.nan)
        return pd.DataFrame(columns | {"treated": self.treated, "g": self.of_row})


def intervals(fit, truths):
    limits = fit.conf_int(terms=list(truths))
    return {n: Interval(value, fit.params[n], *limits.loc[n]) for n, value in truths.items()}


def counted(random):
    first, second = ((random.binomial(300, rate), 300) for rate in RATES)
    return mm.Misclassified("w", false_positive=first, false_negative=second)


def outcome(random, count, error):
    clusters = Clusters(random, count)
    x = clusters.normal()
    data = clusters.table(clusters.below(expit(-0.5 + 0.7 * clusters.treated + 0.5 * x)), x=x)
    fit = mm.regress("w ~ treated + x", data, error=error or counted(random), cluster="g")
    return intervals(fit, {"treated": 0.7, "x": 0.5})


def regressor(random, count, error, method):
    clusters = Clusters(random, count)
    truth = clusters.below(0.4)
    data = clusters.table(truth, y=truth + 0.5 * clusters.treated + clusters.normal())
    fit = mm.regress("y ~ w + treated", data, error=error, method=method, cluster="g")
    return intervals(fit, {"w": 1, "treated": 0.5})


def constant_rates(random, count):
    clusters = Clusters(random, count)
    x = clusters.normal()
    data = clusters.table(clusters.below(expit(x)), x=x)
    test = mm.regress("w ~ x", data, error=CHECKED, cluster="g").differential_test()
    return {"test of constant rates": Event(test.pvalue < 0.05 if test.available else None, True)}


def grades(random, count, model):
    clusters = Clusters(random, count)
    x, uniform = clusters.normal(), ndtr(clusters.normal())
    eta = 0.7 * clusters.treated + 0.5 * x
    y = np.digitize(eta + logit(uniform), [-1, 0.2, 1.3])
    if model is mm.stereotype:
        below = softmax(np.outer(2 * eta, [0, 0.3, 0.7, 1]) - [0, 0, 0.3, 0.7], 1).cumsum(axis=1)
        y, truths = (uniform[:, None] > below).sum(axis=1), {"treated": 1.4, "x": 1}
    else:
        truths = {"treated": 0.7, "x": 0.5}
    return intervals(model("y ~ treated + x", clusters.table(y=y, x=x), cluster="g"), truths)


def shares(random, count):
    clusters = Clusters(random, count)
    data = clusters.table(clusters.below(0.3))
    errors = {"known rates": KNOWN, "validation counts": counted(random), "checked rows": CHECKED}
    found = {}
    for name, error in errors.items():
        fit = mm.prevalence(data, error, cluster="g")
        found[f"prevalence, {name}"] = Interval(0.3, fit.estimate, *fit.conf_int().iloc[0])
    for name, truth in {"all checked": "true", "some checked": "t"}.items():
        fit = mm.accuracy(data, "w", truth, cluster="g")
        for index, one in intervals(fit, {"sensitivity": 0.85, "youden": 0.8}).items():
            found[f"{index}, {name}"] = one
    return found


def instrument(random, count, formula, effect=1.0, **options):
    clusters = Clusters(random, count, size=400)
    z, v = clusters.normal(), 1 * clusters.below(0.5)
    truth, sector = clusters.below(0.2 + 0.6 * v), 1 * clusters.below(0.5)
    slope = 0.5 if "z" in formula else 0
    # The effect differs between clusters, so that the instrument's own noise is clustered too.
    effects = effect * (1 + 0.2 * random.normal(size=count))[clusters.of_row]
    y = effects * truth + slope * z + clusters.normal()
    if options.get("family") == "logit":
        y = 1 * clusters.below(expit(effect * truth + slope * z - 0.5))
    data = clusters.table(truth, y=y, z=z, v=v, sector=sector, second=clusters.label(truth))
    error = mm.Misclassified("w", instrument="v")
    fit = mm.regress(formula, data, error=error, cluster="g", **options)
    return intervals(fit, {"w": effect} | ({"z": slope} if "z" in fit.params else {}))


def survey_share(random, share):
    """15 strata of two units with 40 rows each, and unequal weights."""
    unit = np.arange(30).repeat(40)
    latent = 0.1**0.5 * random.normal(size=30)[unit] + 0.9**0.5 * random.normal(size=1200)
    columns = {"w": 1 * (ndtr(latent) < share), "weight": random.lognormal(0, 0.5, 1200)}
    data = pd.DataFrame(columns | {"stratum": unit // 2, "unit": unit})
    survey = mm.Survey(weights="weight", strata="stratum", cluster="unit")
    exact = mm.Misclassified("w", sensitivity=1, specificity=1)
    return intervals(mm.prevalence(data, exact, survey=survey), {"prevalence": share})


FITS = {
    "Outcome, known rates": partial(outcome, error=KNOWN),
    "Outcome, validation counts": partial(outcome, error=None),
    "Outcome, checked rows": partial(outcome, error=CHECKED),
    "Regressor, likelihood": partial(regressor, error=KNOWN, method="likelihood"),
    "Regressor, corrected score": partial(regressor, error=KNOWN, method="score"),
    "Regressor, checked rows": partial(regressor, error=CHECKED, method="design"),
    "Checked rows, constant rates": constant_rates,
    "Ordinal": partial(grades, model=mm.ordinal),
    "Stereotype": partial(grades, model=mm.stereotype),
    "Shares": shares,
    "Instrument, closed form": partial(instrument, formula="y ~ w"),
    "Instrument, closed form, no effect": partial(instrument, formula="y ~ w", effect=0.0),
    "Instrument, linear": partial(instrument, formula="y ~ w + z", method="linear"),
    "Instrument, strata": partial(instrument, formula="y ~ w + sector", method="moments"),
    "Instrument, sieve": partial(instrument, formula="y ~ w + z", family="logit", effect=1.5),
    "Instrument, second report": partial(instrument, formula="y ~ w", second_report="second"),
}
STUDIES = [
    *(
        Study(f"{name}, {count} clusters", partial(run, count=count), awkward=True)
        for name, run in FITS.items()
        for count in (6, 20)
    ),
    Study(
        "Instrument, kernel, 10 clusters",
        partial(instrument, count=10, formula="y ~ w + z", method="kernel"),
        awkward=True,
        runs=400,
    ),
    Study("Survey, share of 30%", partial(survey_share, share=0.3)),
    Study("Survey, share of 1%", partial(survey_share, share=0.01), awkward=True),
]
