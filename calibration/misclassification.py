"""Misclassified labels: regression, prevalence, accuracy and counts."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm
from calibration.harness import Event, Interval, Study

TITLE = "Misclassified labels"


def mislabel(random, truth, false_positive, false_negative, shift=0.0):
    """`shift` raises the logit of one rate and lowers that of the other."""
    odds = np.where(truth, false_negative, false_positive)
    odds = odds / (1 - odds) * np.exp(np.where(truth, -shift, shift))
    return (truth ^ (random.random(len(truth)) < odds / (1 + odds))).astype(int)


def checked(random, truth, chance):
    return np.where(random.random(len(truth)) < chance, truth, np.nan)


def intervals(fit, truths, **options):
    limits = fit.conf_int(**options)
    return {n: Interval(value, fit.params[n], *limits.loc[n]) for n, value in truths.items()}


def outcome(random, n, rates=(0.05, 0.1)):
    x1, x2 = random.normal(size=n), random.integers(2, size=n)
    truth = random.random(n) < expit(-1 + 1.5 * x1 + x2)
    return pd.DataFrame({"w": mislabel(random, truth, *rates), "x1": x1, "x2": x2})


def both_rates(random, n):
    fit = mm.regress("w ~ x1 + x2", outcome(random, n), error=mm.Misclassified("w"))
    truths = {"x1": 1.5, "false_negative": 0.1}
    return intervals(fit, truths, terms=list(truths))


def validation_counts(random):
    counts = [(random.binomial(100, rate), 100) for rate in (0.05, 0.1)]
    error = mm.Misclassified("w", false_positive=counts[0], false_negative=counts[1])
    fit = mm.regress("w ~ x1 + x2", outcome(random, 2000), error=error)
    return intervals(fit, {"x1": 1.5}, terms=["x1"])


def no_errors(random):
    fit = mm.regress("w ~ x1 + x2", outcome(random, 2000, (0, 0)), error=mm.Misclassified("w"))
    return {"test of no misclassification": Event(fit.no_error_test().pvalue < 0.05)}


def checked_outcome(random, n, chances, intercept=-0.5, rates=(0.1, 0.15), cluster_size=None):
    """`chances` are those of being checked, by label. The errors depend on x."""
    x, draws, cluster = random.normal(size=n), random.random(n), np.arange(n) // (cluster_size or 1)
    if cluster_size:  # rows share part of x, and half of them their cluster's luck
        x = (x + random.normal(size=n)[cluster]) / np.sqrt(2)
        draws = np.where(random.random(n) < 0.5, random.random(n)[cluster], draws)
    truth = draws < expit(intercept + x)
    w = mislabel(random, truth, *rates, 0.8 * x)
    data = {"w": w, "x": x, "t": checked(random, truth, np.take(chances, w)), "g": cluster}
    error = mm.Misclassified("w", truth="t")
    fit = mm.regress("w ~ x", data, error=error, cluster=cluster_size and "g")
    return intervals(fit, {"Intercept": intercept, "x": 1})


def regressor(random, n, family, chance, shift):
    x = random.normal(size=n)
    truth = random.random(n) < expit(-0.5 + 0.8 * x)
    eta = truth + 0.5 * x
    if family == "linear":
        y = eta + (random.exponential(size=n) - 1 if shift else random.normal(size=n))
    else:
        y = (
            random.poisson(np.exp(eta))
            if family == "poisson"
            else random.random(n) < expit(eta - 2)
        )
    w = mislabel(random, truth, 0.1, 0.15, shift * (y - y.mean()) / y.std())
    return {"y": 1.0 * y, "w": w, "x": x, "t": checked(random, truth, chance(y))}


def checked_regressor(random, n, family, chance, shift=0.8):
    data = regressor(random, n, family, chance, shift)
    fit = mm.regress("y ~ w + x", data, family, error=mm.Misclassified("w", truth="t"))
    return intervals(fit, {"w": 1, "x": 0.5})


def regressor_likelihood(random, cluster=None):
    data = regressor(random, 1000, "linear", lambda y: 0.3, 0) | {"g": np.arange(1000) // 20}
    error = mm.Misclassified("w", truth="t")
    fit = mm.regress("y ~ w + x", data, error=error, method="likelihood", cluster=cluster)
    test = Event(fit.differential_test().pvalue < 0.05)
    return intervals(fit, {"w": 1}, terms=["w"]) | {"test of constant rates": test}


def overdispersed(random):
    data = regressor(random, 1000, "poisson", lambda y: 0, 0)
    data["y"] = random.poisson(data["y"])
    counts = [(random.binomial(200, rate), 200) for rate in (0.1, 0.15)]
    error = mm.Misclassified("w", false_positive=counts[0], false_negative=counts[1])
    return intervals(mm.regress("y ~ w + x", data, "poisson", error=error), {"w": 1})


def prevalence(random, share, n, studied, rates):
    truth = random.random(n) < share
    w = mislabel(random, truth, *rates)
    data = pd.DataFrame({"w": w, "t": checked(random, truth, np.take([1.5, 3], w) * studied / n)})
    counts = [(random.binomial(studied, rate), studied) for rate in rates]
    errors = {
        "known rates": mm.Misclassified("w", false_positive=rates[0], false_negative=rates[1]),
        "counts": mm.Misclassified("w", false_positive=counts[0], false_negative=counts[1]),
        "checked rows": mm.Misclassified("w", truth="t"),
    }
    fits = {name: mm.prevalence(data, error=error) for name, error in errors.items()}
    return {n: Interval(share, fit.estimate, *fit.conf_int().iloc[0]) for n, fit in fits.items()}


def accuracy(random, n, chances):
    truth = random.random(n) < 0.3
    w = mislabel(random, truth, 0.1, 0.2)
    fit = mm.accuracy({"w": w, "t": checked(random, truth, np.take(chances, w))}, "w", "t")
    truths = {"sensitivity": 0.8, "ppv": 24 / 31, "lr_positive": 8, "youden": 0.7, "f1": 48 / 61}
    return intervals(fit, truths)


def counts(random, rates, errors):
    cells = np.array(rates)[:, None] * [[1 - errors[0], errors[0]], [errors[1], 1 - errors[1]]]
    fit = mm.count_rates(random.poisson(cells), random.poisson(10 * cells.sum(axis=0)), (1, 10))
    return intervals(fit, {"rate_1": rates[0], "error_1": errors[0]})


STUDIES = [
    Study("Outcome, both rates estimated, 1,000 rows", partial(both_rates, n=1000)),
    Study("Outcome, both rates estimated, 5,000 rows", partial(both_rates, n=5000)),
    Study("Outcome, rates from 100 + 100 validated, 2,000 rows", validation_counts),
    Study("Outcome with no errors, 2,000 rows", no_errors),
    Study(
        "Outcome, differential errors, 100 of 500 rows checked at random",
        partial(checked_outcome, n=500, chances=(0.2, 0.2)),
    ),
    Study(
        "Outcome, differential errors, 30 clusters of 50, checked by label",
        partial(checked_outcome, n=1500, chances=(0.1, 0.3), cluster_size=50),
    ),
    Study(
        "Rare outcome (4%), 300 of 3,000 rows checked by label",
        partial(checked_outcome, n=3000, chances=(0.07, 0.6), intercept=-3.5, rates=(0.02, 0.2)),
        awkward=True,
    ),
    Study(
        "Regressor, linear with skewed noise, differential errors, checked more as y rises",
        partial(checked_regressor, n=2000, family="linear", chance=lambda y: expit(0.6 * y - 2)),
    ),
    Study(
        "Regressor, logit, differential errors, case-cohort sample of 4,000 rows",
        partial(checked_regressor, n=4000, family="logit", chance=lambda y: np.where(y, 1, 0.15)),
    ),
    Study(
        "Regressor, Poisson, differential errors, 150 of 1,000 rows checked at random",
        partial(checked_regressor, n=1000, family="poisson", chance=lambda y: 0.15),
    ),
    Study("Regressor, linear, by likelihood, 300 of 1,000 rows checked", regressor_likelihood),
    Study(
        "Regressor, linear, by likelihood, in 50 clusters",
        partial(regressor_likelihood, cluster="g"),
    ),
    Study("Regressor, overdispersed counts, rates from 200 + 200 validated", overdispersed),
    Study(
        "Prevalence 30%, 1,000 rows",
        partial(prevalence, share=0.3, n=1000, studied=100, rates=(0.1, 0.15)),
    ),
    Study(
        "Prevalence 2%, 2,000 rows",
        partial(prevalence, share=0.02, n=2000, studied=100, rates=(0.02, 0.1)),
        awkward=True,
    ),
    Study("Accuracy, 150 rows", partial(accuracy, n=150, chances=(1, 1))),
    Study("Accuracy, 3,000 rows checked by label", partial(accuracy, n=3000, chances=(0.1, 0.4))),
    Study("Counts, 50 validated events", partial(counts, rates=(30, 20), errors=(0.25, 0.15))),
    Study(
        "Counts, 20 validated events, errors of 5%",
        partial(counts, rates=(10, 10), errors=(0.05, 0.05)),
        awkward=True,
        runs=2000,  # its coverage, near 94%, is close enough to the limit to need more
    ),
]
