"""Selective editing under its own model: intervals, and how often a review misses its target."""

from functools import partial

import numpy as np
import pandas as pd

import mismeasure as mm
from calibration.harness import Event, Interval, Study

TITLE = "The contamination model"
RATE, INFLATION, VARIANCE, SLOPE, THRESHOLD = 0.05, 10.0, 0.16, 1.0, 0.01


def simulate(random, rows, responses=2, gaps=0.0, strata=1, rate=RATE, unit_share=0.0):
    """Reported values with their covariates, and the true values."""
    names = [f"y{j + 1}" for j in range(responses)]
    factor = np.linalg.cholesky(VARIANCE * (0.6 + 0.4 * np.eye(responses)))
    stratum, x = random.integers(strata, size=rows), random.lognormal(3, 1, rows)
    level = random.normal(1, 0.3, (strata, responses))[stratum]
    spread, error = random.normal(size=(2, rows, responses)) @ factor.T
    truth = x[:, None] ** SLOPE * np.exp(level + spread)
    reported = truth * np.exp((random.random((rows, 1)) < rate) * INFLATION**0.5 * error)
    reported[random.random(rows) < unit_share] *= 1000
    reported[random.random(truth.shape) < gaps] = np.nan
    frame = pd.DataFrame(reported, columns=names).assign(x=x, stratum=stratum)
    return frame, pd.DataFrame(truth, columns=names)


def error_left(review, frame, truth):
    """The error really left in each total, as a share of the total that the review used."""
    return (frame[truth.columns] - truth).drop(review.rows).sum() / review.totals


def one_survey(random, **design):
    frame, truth = simulate(random, **design)
    fit = mm.contamination(
        " + ".join(truth.columns) + " ~ x",
        frame,
        by="stratum" if "strata" in design else None,
        unit_errors=1000 if "unit_share" in design else None,
    )
    review = fit.review(THRESHOLD)
    left, limits, first = error_left(review, frame, truth), fit.conf_int(), review.remaining.iloc[0]
    truths = {
        "rate": design.get("rate", RATE),
        "inflation": INFLATION,
        "y1:log(x)": SLOPE,
        "log(x)": SLOPE,
        "var(y1)": VARIANCE,
        "unit(all × 1,000)": design.get("unit_share"),
    }
    return {
        "review misses its threshold": Event((left.abs() > THRESHOLD).any(), at_most=True),
        "error left": Interval(left.iloc[0], *first[["after", "lower", "upper"]]),
    } | {
        name: Interval(value, fit.params[name], *limits.loc[name])
        for name, value in truths.items()
        if name in fit.names
    }


def by_domain(random):
    frame, truth = simulate(random, 3000)
    frame["weight"], frame["domain"] = np.ceil(200 / frame["x"]).clip(1, 25), frame.index % 10
    review = mm.contamination("y1 + y2 ~ x", frame).review(THRESHOLD, "weight", by="domain")
    left = frame.drop(review.rows).query("domain == 0")
    first = review.remaining.loc[("0", "y1"), :]
    error = left["weight"] @ (left["y1"] - truth["y1"][left.index]) / first["total"]
    return {
        "one total misses its threshold": Event(abs(error) > THRESHOLD, at_most=True),
        "error left": Interval(error, *first[["after", "lower", "upper"]]),
    }


def study(name, awkward=False, **design):
    return Study(name, partial(one_survey, **design), awkward)


STUDIES = [
    study("300 rows, 2 responses", rows=300),
    study("1,000 rows, 2 responses", rows=1000),
    study("1,000 rows, 1 response", rows=1000, responses=1),
    study("1,000 rows, 5 responses, 10% gaps", rows=1000, responses=5, gaps=0.1),
    study("20,000 rows, 2 responses", rows=20_000),
    study("2,000 rows, 3% in the wrong unit", rows=2000, unit_share=0.03),
    study("2,000 rows in 10 strata", rows=2000, strata=10),
    Study("3,000 weighted rows in 10 domains", by_domain),
    study("2,000 rows in 50 strata", awkward=True, rows=2000, strata=50),
    study("10,000 rows in 100 strata", awkward=True, rows=10_000, strata=100),
    study("100 rows, 2 responses", awkward=True, rows=100),
]
