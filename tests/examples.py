"""One simulated table, and a call on it for every kind of result."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm

ROWS = 607


def table(n=ROWS, seed=0):
    random = np.random.default_rng(seed)
    z, v, school = random.uniform(-1, 1, n), random.integers(2, size=n), np.arange(n) % 12
    truth = random.random(n) < expit(-1.5 + 3 * v + z / 2)
    label, second = 1 * (random.random((2, n)) < np.where(truth, 0.85, 0.1))
    staff = np.ceil(random.lognormal(3, 1, n))
    noise = random.normal(0, 0.3, (2, n)) * np.where(random.random(n) < 0.08, 5, 1)
    ability = truth + z + np.sin(school) + random.logistic(size=n)
    trio = random.random((n, 15)).argsort(axis=1)[:, :3]
    low, middle, high = np.char.add("item ", np.sort(trio).T.astype(str))
    columns = {
        "z": z,
        "v": v,
        "region": random.choice(["North", "Süd $x_1$", "West"], n),
        "school": [f"school {number}" for number in school],
        "label": label,
        "second": second,
        "checked": np.where(random.random(n) < 0.4, truth, np.nan),
        "y": 1 + 2 * truth + z + random.normal(0, 0.7, n),
        "choice": 1 * (random.random(n) < expit(-1.5 + 3 * truth + z)),
        "grade": 1 + np.digitize(ability, [-1, 0.5, 2]),
        "staff": staff.astype(int),
        "turnover": 120 * staff * np.exp(noise[0]),
        "costs": np.where(random.random(n) < 0.05, np.nan, 90 * staff * np.exp(noise[1])),
        "central": middle,
        "left": low,
        "right": high,
    }
    return pd.DataFrame(columns, [f"record {seed}-{number}" for number in range(n)])


CHECKED = "error=mm.Misclassified('label', truth='checked')"
COUNTED = "error=mm.Misclassified('label', false_positive=(8, 80), false_negative=(11, 70))"
INSTRUMENT = "error=mm.Misclassified('label', instrument='v')"
# Results that can be saved.
FITS = {
    "editing": "mm.editing('turnover + costs ~ staff', data, by='region', unit_errors=12)",
    "contamination": "mm.contamination('turnover + costs ~ staff', data, by='region')",
    "design": f"mm.regress('y ~ label + poly(z, 2) + region', data, {CHECKED})",
    "likelihood": f"mm.regress('label ~ v + scale(z)', data, {COUNTED})",
    "score": f"mm.regress('y ~ label + z', data, {COUNTED}, method='score')",
    "regressor": f"mm.regress('y ~ label + z', data, {COUNTED})",
    "prevalence": f"mm.prevalence(data, {COUNTED}, by='region')",
    "accuracy": "mm.accuracy(data, label='label', truth='checked')",
    "counts": "mm.count_rates([[40, 6], [4, 30]], [410, 380], (2, 20))",
    "moments": f"mm.regress('y ~ label', data, {INSTRUMENT})",
    "strata": f"mm.regress('y ~ label + region', data, {INSTRUMENT}, method='moments')",
    "kernel": f"mm.regress('y ~ label + z', data, {INSTRUMENT}, method='kernel')",
    "sieve": f"mm.regress('choice ~ label + z', data, {INSTRUMENT}, method='sieve')",
    "bounds": "mm.regress('y ~ label', data, error=mm.Misclassified('label'), method='bounds')",
    "second_report": f"mm.regress('y ~ label', data, {INSTRUMENT}, second_report='second')",
    "ordinal": "mm.ordinal('grade ~ z + region', data, scale='~ v')",
    "multilevel": "mm.ordinal('grade ~ z + label + (1 | school)', data)",
    "stereotype": "mm.stereotype('grade ~ z + label', data)",
    "discriminant": "mm.discriminant('grade ~ y + z + log(staff) + v', data, select='sas')",
    "comparisons": "mm.comparisons(data, central='central', objects=['left', 'right'], clusters=2)",
}
OTHERS = {
    "review": FITS["contamination"] + ".review()",
    "sensitivity": FITS["likelihood"]
    + ".sensitivity('v', false_positive=[0, 0.1], false_negative=[0, 0.1])",
    "error": FITS["discriminant"] + ".error('loo')",
    "bayes_error": "mm.bayes_error(({'y': 1}, -2), data, 'label')",
    "goodness_of_fit": "mm.ordinal('grade ~ z + v', data).goodness_of_fit()",
    "proportional_odds": "mm.ordinal('grade ~ z + v', data).proportional_odds_test()",
    "alternatives": "mm.ordinal('grade ~ z + v', data).alternatives()",
    "stepwise": "mm.stepwise(mm.ordinal('grade ~ z + v + region', data))",
    "error_moments": "mm.error_moments(p=5, n=(20, 20), nu=50, prior_means=[1, -1])",
    "sample_size": "mm.sample_size(p=8, rms=0.05)",
}
CALLS = FITS | OTHERS
NO_PREDICTIONS = {"prevalence", "accuracy", "counts", "bounds", "second_report", "comparisons"}


def evaluate(call):
    return eval(call, {"mm": mm, "data": table()})


@cache
def result(name):
    return evaluate(CALLS[name])
