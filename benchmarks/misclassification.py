"""Misclassified labels: regression, prevalence, accuracy and counts."""

import io
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm
from benchmarks.harness import isolated, r_seconds, seconds

TITLE = "Misclassified labels"
OUTCOME, REGRESSOR = "w ~ x1 + x2 + x3 + x4", "y ~ w * x1 + x2 + region"
UNKNOWN, CHECKED = mm.Misclassified("w"), mm.Misclassified("w", truth="t")
COUNTS = mm.Misclassified("w", false_positive=(10, 200), false_negative=(20, 200))


def simulate(n):
    """Rates of 0.05 and 0.10, with a tenth of the rows checked."""
    random = np.random.default_rng(0)
    x = random.normal(size=(n, 4))
    truth = random.random(n) < expit(x @ [1.5, 1, -0.5, 0.3] - 1)
    return pd.DataFrame(x, columns=["x1", "x2", "x3", "x4"]).assign(
        w=1 * (truth ^ (random.random(n) < np.where(truth, 0.1, 0.05))),
        t=np.where(random.random(n) < 0.1, truth, np.nan),
        y=truth + x[:, 0] + random.normal(size=n),
    )


def untidy(n):
    """With text labels, 20 regions of unequal size, clusters and missing cells."""
    data, random = simulate(n), np.random.default_rng(1)
    words, sizes = {0: "no", 1: "yes"}, 1 / np.arange(2, 22)
    return data.assign(
        w=data.w.map(words),
        t=data.t.map(words),
        x2=data.x2.mask(random.random(n) < 0.03),
        region=random.choice([f"r{at}" for at in range(20)], n, p=sizes / sizes.sum()),
        site=(random.random(n) ** 2 * 500).astype(int),
    )


def fitting(make, n, formula, error, method=None):
    data = make(n)
    return lambda: mm.regress(formula, data, error=error, method=method).std_errors


def once(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def statsmodels_seconds(data):
    if not find_spec("statsmodels"):
        return None
    import statsmodels.formula.api as smf

    return seconds(lambda: smf.logit(OUTCOME, data).fit(disp=0).bse)


def ppi_seconds(data):
    """Its first call, which compiles in every process, and a later one."""
    if not find_spec("ppi_py"):
        return None, None
    from ppi_py import ppi_logistic_ci

    def job():
        x, seen = np.c_[np.ones(len(data)), data.iloc[:, :4]], data.t.notna().to_numpy()
        truth, label = data.t.to_numpy(), data.w.to_numpy(float)
        ppi_logistic_ci(x[seen], truth[seen], label[seen], x[~seen], label[~seen], alpha=0.05)

    return once(job), seconds(job)


def first_design_fit(n):
    """The first call in a new process, after the imports."""
    code = (
        "from benchmarks.misclassification import *\n"
        "import mismeasure.methods.regression.choice\n"
        f"print(once(fitting(simulate, {n}, OUTCOME, CHECKED)))"
    )
    return float(subprocess.run([sys.executable, "-c", code], capture_output=True).stdout)


def beside_peers(bench):
    bench.row(
        "Outcome, both rates, 10,000 rows",
        seconds(fitting(simulate, 10_000, OUTCOME, UNKNOWN)),
        peer="logistic4p",
        theirs=r_seconds(
            "logistic4p", "logistic4p(d[1:4], d$w, model = 'fp.fn')", simulate(10_000)
        ),
        target="300×",
    )
    ours, memory = isolated(fitting, simulate, 1_000_000, OUTCOME, UNKNOWN)
    bench.row(
        "Outcome, both rates, 1,000,000 rows",
        ours,
        memory=memory,
        peer="statsmodels' uncorrected logit",
        theirs=statsmodels_seconds(simulate(1_000_000)),
        target="2×, under 1 GB",
    )
    job, peer = "Design-based logit, 100,000 rows", {"peer": "ppi-python", "target": "50×"}
    later = seconds(fitting(simulate, 100_000, OUTCOME, CHECKED))
    first_theirs, later_theirs = ppi_seconds(simulate(100_000))
    bench.row(
        f"{job}, first call in a process", first_design_fit(100_000), theirs=first_theirs, **peer
    )
    bench.row(f"{job}, later calls", later, theirs=later_theirs, **peer)


def at_two_sizes(bench):
    jobs = {
        "Outcome on 20 regions, both rates": ("w ~ x1 + x2 + region", UNKNOWN),
        "Regressor on 20 regions, design-based": (REGRESSOR, CHECKED),
        "Regressor on 20 regions, validation counts": (REGRESSOR, COUNTS),
    }
    for name, arguments in jobs.items():
        for n in (50_000, 500_000):
            ours, memory = isolated(fitting, untidy, n, *arguments)
            bench.row(f"{name}, {n:,} rows", ours, memory=memory)


def the_rest(bench, folder):
    import polars as pl

    small, data = simulate(10_000), untidy(50_000)
    frame, varying = pl.from_pandas(data), mm.Misclassified("w", truth="t", rates="~ x1")
    fit = mm.regress(REGRESSOR, data, error=CHECKED)

    def outcome():
        return mm.regress(OUTCOME, small, error=UNKNOWN)

    jobs = {
        "Fit and 7 profile intervals, 10,000 rows": lambda: outcome().conf_int(),
        "Fit and summary with tests and the other link, 10,000 rows": lambda: str(outcome()),
        "Fit and sensitivity analysis, 10,000 rows": lambda: outcome().sensitivity(),
        "Probit with varying rates, 50,000 rows": lambda: mm.regress(
            OUTCOME, data, "probit", error=varying, method="likelihood"
        ),
        "Regressor from polars, 500 clusters, 50,000 rows": lambda: mm.regress(
            REGRESSOR, frame, error=CHECKED, cluster="site"
        ),
        "Regressor by corrected score, 50,000 rows": lambda: mm.regress(
            REGRESSOR, data, error=COUNTS, method="score"
        ),
        "Predictions, 50,000 rows": fit.predict,
        "Plot of coefficients": lambda: fit.plot().savefig(io.BytesIO()),
        "Report": lambda: fit.report(folder / "report.html"),
        "Prevalence by region, 50,000 rows": lambda: mm.prevalence(
            data, COUNTS, by="region"
        ).tidy(),
        "Accuracy, 50,000 rows": lambda: mm.accuracy(data, "w", "t").tidy(),
        "Counts, with all three intervals": lambda: str(
            mm.count_rates([[40, 6], [3, 25]], [410, 290], (2, 20))
        ),
    }
    for name, job in jobs.items():
        bench.row(name, seconds(job))
    data.to_csv(path := folder / "data.csv", index=False)
    commands = {
        "regress": [path, REGRESSOR, "--error", "w", "--truth", "t", "--out", folder / "rows.csv"],
        "prevalence": [path, "--error", "w", "--truth", "t", "--by", "region"],
        "accuracy": [path, "--label", "w", "--truth", "t"],
        "counts": ["--validation", "40,6,3,25", "--main", "410,290", "--exposure", "2,20"],
    }
    for name, arguments in commands.items():
        line = [sys.executable, "-m", "mismeasure", name, *arguments]
        ours = seconds(lambda line=line: subprocess.run(line, capture_output=True, check=True))
        bench.row(f"`mismeasure {name}`, whole process", ours)


def run(bench):
    beside_peers(bench)
    at_two_sizes(bench)
    with tempfile.TemporaryDirectory() as folder:
        the_rest(bench, Path(folder))
