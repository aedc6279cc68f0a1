import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

import mismeasure as mm
from benchmarks.harness import isolated, seconds
from mismeasure.data.dataset import Dataset
from mismeasure.data.io.writing import write_table

TITLE = "Files, reports and saved fits"
FORMULA = "turnover + costs ~ staff"
COLUMNS = ["turnover", "costs", "staff"]


def firms(n):
    random = np.random.default_rng(0)
    staff = np.ceil(random.lognormal(2.5, 1, n))
    noise = random.normal(0, 0.3, (2, n)) * np.where(random.random(n) < 0.04, 5, 1)
    turnover, costs = (staff * [[120], [90]] * np.exp(noise)).round(2)
    return pd.DataFrame(
        {
            "firm": [f"F{number:07}" for number in range(n)],
            "region": random.choice(["North", "South", "East", "West"], n),
            "staff": staff.astype(int),
            "turnover": turnover,
            "costs": np.where(random.random(n) < 0.02, np.nan, costs),
        }
    )


def once(job):
    """For jobs of many seconds, where a warm-up changes nothing."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def edit(source, target):
    command = [sys.executable, "-m", "mismeasure", "edit", source, FORMULA, "--id", "firm"]
    subprocess.run([*command, "--out", target], check=True, capture_output=True)


def reading(path):
    return lambda: Dataset.open(path, COLUMNS).matrix(COLUMNS)


def whole_command(bench, folder, frame):
    source, target = folder / "firms.csv", folder / "review.csv"
    frame[:1000].to_csv(source, index=False)
    edit(source, target)  # compiles the kernels
    frame.to_csv(source, index=False)
    ours = once(lambda: edit(source, target))
    review = pd.read_csv(target)
    theirs = once(lambda: (pd.read_csv(source), review.to_csv(target, index=False)))
    bench.row(
        f"`mismeasure edit --out`, whole process: 1,000,000 rows in, {review.shape[1]} columns out",
        ours,
        peer="pandas, only reading and writing",
        theirs=theirs,
        target="1×",
    )
    return review


def readers(bench, folder, frame):
    for n in (100_000, 1_000_000):
        frame[:n].to_csv(path := folder / "a.csv", index=False)
        ours, memory = isolated(reading, path)
        theirs = seconds(partial(pd.read_csv, path))
        bench.row(f"Read CSV, {n:,} rows", ours, memory=memory, peer="pandas", theirs=theirs)
    small = frame[:20_000]
    to_semicolons = partial(pd.DataFrame.to_csv, sep=";", decimal=",", index=False)
    formats = {
        "csv": (to_semicolons, partial(pd.read_csv, sep=";", decimal=",")),
        "xlsx": (write_table, partial(pd.read_excel, engine="calamine")),
        "sav": (pyreadstat.write_sav, pd.read_spss),
        "dta": (pyreadstat.write_dta, pd.read_stata),
        "parquet": (write_table, pd.read_parquet),
    }
    for suffix, (write, peer) in formats.items():
        write(small, path := folder / f"a.{suffix}")
        name = "CSV with decimal commas" if suffix == "csv" else f".{suffix}"
        ours, theirs = seconds(reading(path)), seconds(partial(peer, path))
        bench.row(f"Read {name}, 20,000 rows", ours, peer="pandas", theirs=theirs)


def writers(bench, folder, review):
    for suffix, n, peer in [
        ("csv", 100_000, pd.DataFrame.to_csv),
        ("parquet", 100_000, pd.DataFrame.to_parquet),
        ("xlsx", 10_000, pd.DataFrame.to_excel),
    ]:
        table, path = review[:n], folder / f"out.{suffix}"
        ours = seconds(partial(write_table, table, path))
        theirs = seconds(partial(peer, table, path, index=False))
        bench.row(f"Write .{suffix}, {n:,} rows", ours, peer="pandas", theirs=theirs)


def results(bench, folder, frame):
    page, saved = folder / "report.html", folder / "fit.json"
    for n in (100_000, 1_000_000):
        fit = mm.contamination(FORMULA, frame[:n])
        ours = seconds(partial(fit.review().report, page))
        bench.row(f"Report of a review of {n:,} rows ({page.stat().st_size / 1e6:.1f} MB)", ours)
    ours = seconds(lambda: (fit.save(saved), mm.load(saved)))
    bench.row(f"Save and load that fit ({saved.stat().st_size / 1e3:.0f} kB)", ours)


def run(bench):
    frame = firms(1_000_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        review = whole_command(bench, folder, frame)
        readers(bench, folder, frame)
        writers(bench, folder, review)
        results(bench, folder, frame)
