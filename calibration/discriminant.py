"""The classical tests under their nulls, and error estimates against the true error."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

import mismeasure as mm
from calibration.harness import Estimate, Event, Interval, Study

TITLE = "Discriminant analysis and error rates"


def sample(random, sizes, p, shift=()):
    """Independent standard normal variables; the last group is shifted."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    values = random.standard_normal((len(codes), p))
    values[codes == len(sizes) - 1, : len(shift)] += shift
    return pd.DataFrame(values).add_prefix("x").assign(g=codes)


def true_error(fit, shift=()):
    """Of a two-group rule, where both groups are equally likely."""
    slopes = fit.fisher.reindex(fit.candidates, fill_value=0).to_numpy()
    if not slopes.any():
        return 0.5
    length, second = np.linalg.norm(slopes), slopes[: len(shift)] @ np.array(shift)
    return (ndtr(fit.cutoff / length) + ndtr((second - fit.cutoff) / length)) / 2


def tests(sizes, p, random):
    frame = sample(random, sizes, p)
    alike = mm.discriminant("g ~ .", frame)
    on_a_line = mm.discriminant("g ~ .", frame.assign(x0=frame["x0"] + 3 * frame["g"]))
    pvalues = {
        "Wilks' lambda, Rao's F": alike.wilks_test.pvalue,
        "F of one variable": alike.univariate["pvalue"].iloc[0],
        "Hotelling's test of a distance": alike.distances["pvalue"].iloc[0],
        "Bartlett's test of the second function": on_a_line.canonical["pvalue"].iloc[1],
        "Box's M": alike.box_m.f.pvalue,
    }
    return {name: Event(pvalue < 0.05) for name, pvalue in pvalues.items()}


def default_error(sizes, p, shift, select, random):
    fit = mm.discriminant("g ~ .", sample(random, sizes, p, shift), priors="equal", select=select)
    return {"Default error estimate": Estimate(true_error(fit, shift), fit.error().weighted_rate)}


def bayes(sizes, p, shift, random):
    fit = mm.discriminant("g ~ .", sample(random, sizes, p, shift), priors="equal")
    error = fit.error("bayes")
    limits = error.rate - 2 * error.rms, error.rate + 2 * error.rms
    return {"Bayesian estimate ± 2 RMS": Interval(true_error(fit, shift), error.rate, *limits)}


def planned(p, rms, half, random):
    """The worst case: groups that coincide, so that every rule errs half the time."""
    frame = sample(random, (half, half), p)
    first, second = frame.groupby("g").mean().to_numpy()
    rule = second - first, (first @ first - second @ second) / 2
    prior = {"covariance": np.eye(p), "nu": half, "prior_means": np.zeros((2, p))}
    error = mm.bayes_error(rule, frame, "g", class_probability=0.5, **prior)
    return {
        "Squared error over the wanted RMS²": Estimate(1, (error.rate - 0.5) ** 2 / rms**2, 0.1)
    }


FIVE = mm.Stepwise(max_variables=5)
STUDIES = [
    Study("3 groups of 10, 3 variables", partial(tests, (10, 10, 10), 3), runs=2000),
    Study("3 groups of 300, 8 variables", partial(tests, (300, 300, 300), 8)),
    Study("Groups of 7, 15 and 100, 4 variables", partial(tests, (7, 15, 100), 4), awkward=True),
    Study("2 × 20 rows, 5 of 500 noise variables", partial(default_error, (20, 20), 500, (), FIVE)),
    Study(
        "2 × 20 rows, stepwise on 8 noise variables", partial(default_error, (20, 20), 8, (), "sas")
    ),
    Study(
        "2 × 500 rows, 10 variables, no selection",
        partial(default_error, (500, 500), 10, (1.5,), None),
    ),
    Study(
        "10 and 30 rows, 5 of 100 variables, 3 of them real",
        partial(default_error, (10, 30), 100, (1.5, 1.5, 1.5), FIVE),
        awkward=True,
    ),
    Study("2 × 20 rows, 2 variables", partial(bayes, (20, 20), 2, (2,))),
    Study("2 × 25 rows, 7 variables", partial(bayes, (25, 25), 7, (1.7,))),
    Study("2 × 300 rows, 10 variables", partial(bayes, (300, 300), 10, (1.5,))),
    Study("2 × 20 rows, 20 variables", partial(bayes, (20, 20), 20, (1.4,)), awkward=True),
    Study("10 and 60 rows, 5 variables", partial(bayes, (10, 60), 5, (1.4,)), awkward=True),
    Study(
        "Planned for RMS 0.05, 8 variables",
        partial(planned, 8, 0.05, mm.sample_size(8, 0.05).n // 2),
    ),
]
