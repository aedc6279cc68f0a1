import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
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


def edit(source, target):
    """Seconds and peak megabytes of the whole process."""
    command = [sys.executable, "-m", "mismeasure", "edit", source, FORMULA, "--id", "firm"]
    start = time.perf_counter()
    process = subprocess.Popen([*command, "--out", target], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def in_a_small_process(job, *args):
    """A child's peak memory starts from that of its parent."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(job, *args).result()


def reading(path):
    return lambda: Dataset.open(path, COLUMNS).matrix(COLUMNS)


def whole_command(bench, folder, frame):
    source, target = folder / "firms.csv", folder / "review.csv"
    frame.to_csv(source, index=False)
    ours, memory = min(in_a_small_process(edit, source, target) for _ in range(4))
    review = pd.read_csv(target)
    theirs = seconds(lambda: (pd.read_csv(source), review.to_csv(target, index=False)))
    bench.row(
        f"`mismeasure edit --out`, whole process: 1,000,000 rows in, {review.shape[1]} columns out",
        ours,
        memory=memory,
        peer="pandas, only reading and writing",
        theirs=theirs,
        target="3×; 700 MB",
    )
    return review


def large_files(bench, folder, frame):
    frame.to_csv(path := folder / "a.csv", index=False)
    pandas = seconds(partial(pd.read_csv, path))
    from_file, from_frame = (
        seconds(partial(mm.contamination, FORMULA, d), runs=12) for d in (path, frame)
    )
    job = "What a fit from CSV costs over one from a frame, 1,000,000 rows"
    bench.row(job, from_file - from_frame, peer="pandas", theirs=pandas, target="0.67×")
    plain, memory = isolated(reading, path)
    bench.row("Read CSV, 1,000,000 rows", plain, memory=memory, peer="pandas", theirs=pandas)
    header, body = path.read_bytes().split(b"\n", 1)
    accented = frame.replace({"region": {"South": "Süd"}})
    for name, (table, options) in {
        "decimal commas": (frame, {"sep": ";", "decimal": ","}),
        "Windows-1252": (accented, {"encoding": "cp1252"}),
    }.items():
        table.to_csv(path, index=False, **options)
        ours, memory = isolated(reading, path)
        target = f"at most twice the plain file (is {ours / plain:.1f})"
        bench.row(f"The same with {name}", ours, memory=memory, target=target)
    path.write_bytes(header + b"\n" + body * 10)
    ours, memory = isolated(reading, path, runs=4)
    bench.row(
        "Read CSV, 10,000,000 rows",
        ours,
        memory=memory,
        target=f"linear ({ours / plain:.1f} times)",
    )
    for width in (2_000, 20_000):
        wide = pd.DataFrame(np.random.default_rng(0).normal(size=(200, width)).round(4))
        wide.add_prefix("x").to_csv(path, index=False)
        ours, memory = isolated(reading_all, path)
        theirs = seconds(partial(pd.read_csv, path))
        bench.row(
            f"Read CSV, 200 rows of {width:,} columns",
            ours,
            memory=memory,
            peer="pandas",
            theirs=theirs,
        )


def reading_all(path):
    def job():
        dataset = Dataset.open(path, ["x0"], everything=True)
        return dataset.numeric(dataset.header.names), dataset.matrix(dataset.header.names)

    return job


def readers(bench, folder, frame):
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
        large_files(bench, folder, frame)
        readers(bench, folder, frame)
        writers(bench, folder, review)
        results(bench, folder, frame)
