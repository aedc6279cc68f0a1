"""What clusters and a survey design add to a fit."""

import numpy as np

import mismeasure as mm
from benchmarks.harness import seconds
from benchmarks.misclassification import CHECKED, OUTCOME, UNKNOWN, simulate

TITLE = "Clusters and surveys"
ROWS = 1_000_000
INSTRUMENT = mm.Misclassified("w", instrument="v")
FITS = {
    "Outcome, both rates": lambda data, **how: mm.regress(OUTCOME, data, error=UNKNOWN, **how),
    "Design-based logit": lambda data, **how: mm.regress(OUTCOME, data, error=CHECKED, **how),
    "Instrument": lambda data, **how: mm.regress("y ~ w", data, error=INSTRUMENT, **how),
    "Ordinal": lambda data, **how: mm.ordinal("grade ~ x1 + x2 + x3 + x4", data, **how),
    "Prevalence": lambda data, **how: mm.prevalence(data, CHECKED, **how),
}
SAMPLINGS = {
    "8 clusters": {"cluster": "region"},
    "20,000 clusters": {"cluster": "site"},
    "a survey of 50 strata": {"survey": mm.Survey(weights="p", cluster="site", strata="stratum")},
}


def run(bench):
    data, random = simulate(ROWS), np.random.default_rng(1)
    site = random.integers(20_000, size=ROWS)
    data = data.assign(
        v=np.digitize(data.x2, [-0.5, 0.5]),
        grade=np.digitize(data.y, [-1, 0, 1]),
        site=site,
        region=site % 8,
        stratum=site % 50,
        p=random.lognormal(size=ROWS),
    )
    for name, fit in FITS.items():
        alone = seconds(lambda fit=fit: fit(data).std_errors)
        for sampling, how in SAMPLINGS.items():
            bench.row(
                f"{name}, {ROWS:,} rows, {sampling}",
                seconds(lambda fit=fit, how=how: fit(data, **how).std_errors),
                peer="independent rows",
                theirs=alone,
                target="adds under 1.5 s" if "cluster" in how else "",
            )
