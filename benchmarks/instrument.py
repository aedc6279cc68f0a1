"""A misclassified regressor with an instrument. No peer fits these, so OLS is the yardstick."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import mismeasure as mm
from benchmarks.harness import isolated, seconds
from calibration import instrument as designs
from calibration.instrument import ERROR

TITLE = "A misclassified regressor with an instrument"

MILLION = 1_000_000


def closed_form(rows):
    data = designs.basic(np.random.default_rng(0), rows)
    return lambda: mm.regress("y ~ x", data, error=ERROR).std_errors


def kernel_curve(rows):
    data = designs.curved(np.random.default_rng(0), rows)
    return lambda: mm.regress("y ~ x + z", data, error=ERROR).curve()


def ols(formula, design):
    from statsmodels.formula.api import ols

    data = design(np.random.default_rng(0), MILLION)
    return seconds(lambda: ols(formula, data).fit().bse)


def survey(rows):
    """Text, uneven groups, a skewed covariate, a three-valued instrument and empty cells."""
    random = np.random.default_rng(1)
    data = designs.curved(random, rows, values=3)
    shares = 1 / np.arange(1, 41)
    return data.assign(
        x=data.x.map({0: "no", 1: "yes"}),
        event=(data.y > 0.5).map({False: "no", True: "yes"}),
        y=data.y.mask(random.random(rows) < 0.02),
        income=np.exp(data.z + data.w / 4),
        region=np.char.add("r", random.choice(40, rows, p=shares / shares.sum()).astype(str)),
        sex=random.choice(["f", "m"], rows),
        firm=random.zipf(1.5, rows) % 2000 + 2000 * random.integers(20, size=rows),
        **{f"c{k}": random.normal(size=rows) for k in range(5)},
    )


def run(bench):
    for job, prepare, formula, design, target in [
        ("Closed form", closed_form, "y ~ x", designs.basic, "at least 0.5×"),
        ("Kernel curve with bands", kernel_curve, "y ~ x + z", designs.curved, "at least 0.2×"),
    ]:
        ours, theirs = seconds(prepare(MILLION)), ols(formula, design)
        bench.row(
            f"{job}, 1,000,000 rows", ours, peer="statsmodels OLS", theirs=theirs, target=target
        )
        for rows in (MILLION, 10 * MILLION):
            ours, memory = isolated(prepare, rows)
            bench.row(f"{job}, {rows:,} rows, alone", ours, memory=memory, target="linear")
    data = survey(100_000)
    _methods(bench, data)
    _extras(bench, data)


def _methods(bench, data):
    many = "x + region + sex + income + c0 + c1 + c2 + c3 + c4"
    for job, formula, options in [
        ("Closed form", "y ~ x", {}),
        ("Closed form by cluster", "y ~ x", {"cluster": "firm"}),
        ("80 strata", "y ~ x + region + sex", {"method": "moments"}),
        ("Linear, 47 columns", f"y ~ {many}", {}),
        ("Kernel, skewed covariate, 2 strata", "y ~ x + income + sex", {}),
        ("Kernel by cluster (resampled bands)", "y ~ x + z", {"cluster": "firm"}),
        ("Kernel, 2 covariates", "y ~ x + z + w", {}),
        ("Kernel, 3 covariates", "y ~ x + z + w + c0", {}),
        ("Sieve logit", "event ~ x + income + sex", {}),
        (
            "Sieve probit, 6 covariates",
            "event ~ x + z + w + sex + c0 + c1 + c2",
            {"family": "probit"},
        ),
        ("Minimum distance", "event ~ x + z + sex", {"method": "minimum_distance"}),
        ("Endogenous bounds, 47 columns", f"y ~ {many}", {"endogenous": True}),
    ]:
        fit = partial(mm.regress, formula, data, error=ERROR, **options)
        bench.row(f"{job}, 100,000 rows, to the summary", seconds(lambda f=fit: str(f())))
    frame, alone = pl.DataFrame(data.to_dict("list"), nan_to_null=True), mm.Misclassified("x")
    bench.row(
        "Bounds without an instrument, polars, 100,000 rows",
        seconds(lambda: mm.regress("y ~ x + region", frame, error=alone, method="bounds").tidy()),
    )


def _extras(bench, data):
    closed, curve = (mm.regress(formula, data, error=ERROR) for formula in ("y ~ x", "y ~ x + z"))
    sieve = mm.regress("event ~ x + z", data.head(5_000), error=ERROR)
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(file := Path(folder, "survey.csv"), index=False)
        command = [sys.executable, "-m", "mismeasure", "regress", file, "y ~ x + z"]
        command += ["--error", "x", "--instrument", "v", "--out", Path(folder, "rows.csv")]
        for job, work in {
            "Closed form, 1,000 resamples of 100,000 rows": closed.bootstrap,
            "Kernel, 100 resamples of 100,000 rows": partial(curve.bootstrap, 100),
            "Sieve, 100 resamples of 5,000 rows": partial(sieve.bootstrap, 100),
            "Parametric test, 100,000 rows": partial(curve.misclassification_test, "parametric"),
            "Kernel predictions, 100,000 rows": partial(curve.predict, data),
            "Kernel report with four plots": partial(curve.report, Path(folder, "report.html")),
            "`mismeasure regress`, kernel, 100,000 rows out, whole process": partial(
                subprocess.run, command, check=True, capture_output=True
            ),
        }.items():
            bench.row(job, seconds(work))
