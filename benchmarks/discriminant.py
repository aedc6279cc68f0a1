"""Discriminant analysis beside klaR, MASS and scikit-learn."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import mismeasure as mm
from benchmarks.harness import isolated, r_seconds, seconds

TITLE = "Discriminant analysis and error rates"
TEN = mm.Stepwise("forward", max_variables=10)


def groups(rows, columns, shares=(1, 1, 1)):
    """Twenty of the variables differ a little between groups."""
    random = np.random.default_rng(0)
    codes = random.choice(len(shares), rows, p=np.divide(shares, sum(shares)))
    values = random.standard_normal((rows, columns))
    values[:, :20] += 0.3 * random.standard_normal((len(shares), min(columns, 20)))[codes]
    return pd.DataFrame(values).add_prefix("x").assign(g=pd.Series(codes).map("g{}".format))


def untidy(rows):
    """Twelve unbalanced groups, a category with 30 levels, and missing cells."""
    frame, random = groups(rows, 20, range(1, 13)), np.random.default_rng(1)
    frame["x3"] = frame["x3"].mask(random.random(rows) < 0.05)
    return frame.assign(site=pd.Series(random.integers(30, size=rows)).map("s{}".format))


def honest_error(rows, columns, shares, select):
    frame = groups(rows, columns, shares)
    return lambda: mm.discriminant("g ~ .", frame, select=select).error()


def command(*arguments):
    line = [sys.executable, "-m", "mismeasure", *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def beside_peers(bench):
    frame, select = groups(1_000, 50), mm.Stepwise("forward", p_enter=0.2)
    bench.row(
        "Forward selection, 1,000 × 50",
        seconds(lambda: mm.discriminant("g ~ .", frame, select=select)),
        peer="klaR greedy.wilks",
        theirs=r_seconds("klaR", "greedy.wilks(g ~ ., data = d, niveau = 0.2)", frame),
        target="100×",
    )
    ours, memory = isolated(honest_error, 100_000, 50, (1, 1, 1), None)
    theirs = r_seconds("MASS", "lda(g ~ ., data = d, CV = TRUE)", groups(100_000, 50))
    job = "Fit and leave-one-out, 100,000 × 50"
    bench.row(job, ours, memory=memory, peer="MASS lda", theirs=theirs, target="10×")
    # A strict level stops klaR after a few steps; at its default it would run for minutes.
    code = "greedy.wilks(g ~ ., data = d, niveau = 0.001)"
    theirs = r_seconds("klaR", code, groups(100, 2_000, (1, 1)))
    for name, select in [("10 variables", TEN), ("no cap on variables", "both")]:
        ours, memory = isolated(honest_error, 100, 20_000, (1, 1), select)
        bench.row(
            f"Leave-one-out with selection inside, 100 × 20,000, {name}",
            ours,
            memory=memory,
            peer="a few steps of greedy.wilks on 100 × 2,000",
            theirs=theirs,
            target="1×, 500 MB" if select is TEN else "500 MB",
        )


def beside_scikit_learn(bench):
    # Imported here, so that it does not count in the memory of the isolated jobs.
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    frame = groups(100_000, 50)
    X, y = frame.drop(columns="g"), frame["g"]
    bench.row(
        "DiscriminantClassifier, fit and predict, 100,000 × 50",
        seconds(lambda: mm.DiscriminantClassifier().fit(X, y).predict(X)),
        peer="scikit-learn, lsqr",
        theirs=seconds(lambda: LinearDiscriminantAnalysis("lsqr").fit(X, y).predict(X)),
    )


def ten_times_the_size(bench):
    for job, *arguments in [
        ("Fit and leave-one-out, 1,000,000 × 50", 1_000_000, 50, (1, 1, 1), None),
        ("Stepwise and its default error, 10,000 × 50", 10_000, 50, (1, 1, 1), "both"),
        ("Leave-one-out with selection inside, 100 × 200,000", 100, 200_000, (1, 1), TEN),
    ]:
        ours, memory = isolated(honest_error, *arguments)
        bench.row(job, ours, memory=memory)


def everything_else(bench, folder):
    import polars as pl

    frame, two, wide = untidy(5_000), groups(300, 20, (1, 4)), groups(100, 20_000, (1, 1))
    polars, wide_polars = (pl.from_pandas(each) for each in (frame, wide))
    fit, linear = mm.discriminant("g ~ .", frame, select="sas"), mm.discriminant("g ~ .", two)
    X, y, plan = wide.drop(columns="g"), wide["g"], mm.sample_size(8, 0.05)
    setting = (15, 20, 50, None, [1, -1])
    jobs = {
        "Stepwise, 5,000 untidy rows, 12 groups": lambda: mm.discriminant(
            "g ~ .", frame, select="sas"
        ),
        "The same from polars": lambda: mm.discriminant("g ~ .", polars, select="sas"),
        "Backward, with its summary": lambda: str(
            mm.discriminant("g ~ .", frame, select="backward")
        ),
        "Quadratic, with its summary": lambda: str(
            mm.discriminant("g ~ . - site", frame, "quadratic")
        ),
        "Predict those rows": lambda: fit.predict(frame),
        **{
            f"error('{method}') on those rows": lambda method=method: fit.error(method, seed=1)
            for method in ["kfold", "holdout", "632+", "bolstered"]
        },
        "Report with all plots": lambda: fit.report(folder / "report.html"),
        "Forward selection, 100 × 20,000": lambda: mm.discriminant("g ~ .", wide, select=TEN),
        "The same, from polars": lambda: mm.discriminant("g ~ .", wide_polars, select=TEN),
        "StepwiseSelector, 100 × 20,000": lambda: mm.StepwiseSelector(TEN).fit(X, y),
        "bayes_error, 300 × 20": lambda: mm.bayes_error(linear),
        **{
            f"error_moments, {method}": lambda m=method: mm.error_moments(*setting, method=m)
            for method in ["exact", "raudys", "monte_carlo"]
        },
        "sample_size": lambda: mm.sample_size(128, 0.02),
        "sample_size, unequal classes": lambda: mm.sample_size(8, 0.02, class_probability=0.2),
        "Plot RMS against sample size": lambda: plan.plot(path=folder / "plot.png"),
    }
    for name, job in jobs.items():
        bench.row(name, seconds(job))
    for name, table in [("300 × 20", two), ("100 × 20,000", wide)]:
        table.to_csv(folder / "in.csv", index=False, float_format="%.5f")
        ours = command("discriminant", folder / "in.csv", "g ~ .", "--max-variables", 10)
        bench.row(f"mismeasure discriminant, stepwise, {name}", ours)
    bench.row("mismeasure plan", command("plan", "--variables", 8, "--rms", 0.05))


def run(bench):
    beside_peers(bench)
    beside_scikit_learn(bench)
    ten_times_the_size(bench)
    with tempfile.TemporaryDirectory() as folder:
        everything_else(bench, Path(folder))
