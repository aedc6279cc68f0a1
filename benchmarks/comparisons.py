"""Comparisons: every function, the growth to ten million statements, and an embedding beside it."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import mismeasure as mm
from benchmarks.harness import isolated, seconds
from calibration.comparisons import clustered_points, statements

TITLE = "Comparisons"
# Simulating in pieces keeps the simulation's own memory out of the peak.
PIECES = 50
EMBEDDING = """
import sys, timeit, numpy
from cblearn.embedding import SOE
triplets = numpy.loadtxt(sys.stdin, int)
model = SOE(2, n_init=1, random_state=0)
print(min(timeit.repeat(lambda: model.fit(triplets), number=1, repeat=3)))
"""


def simulate(objects, count):
    """Statements on three unequal clusters, 10% of them wrong, and labels for half the objects."""
    random = np.random.default_rng(0)
    points, truth = clustered_points(random, np.array([4, 3, 3]) * objects // 10)
    data = np.vstack([statements(random, points, count // PIECES, 0.1) for _ in range(PIECES)])
    return data, pd.Series(truth[: objects // 2])


def depth_only(objects, count):
    data, _ = simulate(objects, count)
    return lambda: mm.comparisons(data).outliers()


def everything(objects, count):
    data, labels = simulate(objects, count)
    return lambda: mm.comparisons(data, clusters=3, labels=labels)


def embedding_seconds(data):
    """Soft ordinal embedding in the true dimension, from one start where its default is ten.

    cblearn needs NumPy 1, so CBLEARN_PYTHON names the interpreter of an environment of its own.
    """
    if not (python := os.environ.get("CBLEARN_PYTHON")):
        return None
    triplets = "\n".join(f"{b} {a} {c}\n{c} {a} {b}" for a, b, c in data.tolist())
    return float(subprocess.check_output([python, "-c", EMBEDDING], input=triplets, text=True))


def run(bench):
    for count in (5_000, 50_000):
        bench.row(
            f"Depth, clusters and classes: {count:,} statements, 150 objects",
            seconds(everything(150, count)),
            peer="cblearn, the embedding alone",
            theirs=embedding_seconds(simulate(150, count)[0]),
        )
    for job, prepare in [("Depth", depth_only), ("Depth, clusters and classes", everything)]:
        for objects, count in [(10_000, 1_000_000), (100_000, 10_000_000)]:
            ours, memory = isolated(prepare, objects, count)
            size = f"{count:,} statements, {objects:,} objects"
            bench.row(f"{job}: {size}", ours, memory=memory, target="linear in the statements")
    each_function(bench)


def each_function(bench):
    data, labels = simulate(2_000, 1_000_000)
    names = np.array([f"object {at}" for at in range(2_000)], object)
    frame = pd.DataFrame(names[data], columns=["central", "left", "right"])
    frame["left"] = frame["left"].mask(frame.index % 100 == 0)
    labels.index = names[labels.index]
    polars, fit = pl.from_pandas(frame), mm.comparisons(frame)

    def fresh():
        """The fit without the pair counts that it keeps from its first use of the graph."""
        return replace(fit, statements=replace(fit.statements))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "statements.csv")
        frame.to_csv(path, index=False)
        command = [sys.executable, "-m", "mismeasure", "compare", path, "--clusters", "3"]
        jobs = {
            "1,000,000 statements, 2,000 text labels, empty cells": lambda: mm.comparisons(frame),
            "the same from polars": lambda: mm.comparisons(polars),
            "`table`": fit.table,
            "`summary`": lambda: str(fit.summary()),
            "`graph`": lambda: fresh().graph(),
            "`cluster(3)`": lambda: fresh().cluster(3),
            "`cluster(20)`": lambda: fresh().cluster(20),
            "`classify`": lambda: fresh().classify(labels),
            '`classify(method="depth")`': lambda: fit.classify(labels, method="depth"),
            "`class_depths`": lambda: fit.class_depths(labels),
            "`plot`": lambda: fit.plot(path=Path(folder, "depth.png")),
            "`report`": lambda: fit.report(Path(folder, "report.html")),
            "`mismeasure compare --clusters 3`, whole process": lambda: subprocess.run(
                command, check=True, capture_output=True
            ),
        }
        for job, work in jobs.items():
            bench.row(job, seconds(work))
