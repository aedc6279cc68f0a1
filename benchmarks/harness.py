"""Timing our code and its peers in one run, and measuring memory in a process of its own."""

import resource
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

PATIENCE_SECONDS = 1.0


def seconds(job, runs=2):
    """The best wall-clock time of at least `runs` runs, and of more if they fit in a second."""
    times = []
    while len(times) < runs or (sum(times[1:]) < PATIENCE_SECONDS and len(times) < 50):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


@cache
def has_r(package):
    command = ["Rscript", "-e", f"library({package})"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def r_seconds(package, code, frame, setup=""):
    """Time R `code` on `frame`, which it knows as `d`. None if R or the package is not there.

    Loading and `setup` are not timed. Code that takes under a second gets the best of three runs.
    """
    if not has_r(package):
        return None
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "d.csv"), index=False)
        Path(folder, "job.R").write_text(f"""
            suppressMessages(library({package}))
            d <- read.csv("d.csv", stringsAsFactors = TRUE)
            {setup}
            once <- function() system.time({{ {code} }})[["elapsed"]]
            best <- once()
            if (best < 1) best <- min(best, once(), once())
            cat("\\n", best)
        """)
        done = subprocess.run(["Rscript", "job.R"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return float(done.stdout.split()[-1])


def isolated(prepare, *args, runs=2):
    """Seconds and peak megabytes, data included, of the job that `prepare(*args)` returns.

    `prepare` must be a module-level function, because it runs in a new process.
    """
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_measure, prepare, args, runs).result()


def _measure(prepare, args, runs):
    return seconds(prepare(*args), runs), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _duration(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1000:.3g} ms"


class Bench:
    """Prints one table row for each measurement, as soon as it is made."""

    def __init__(self):
        print("| Job | mismeasure | Peak memory | Beside | Ratio | Target |")
        print("|---|--:|--:|---|--:|---|")

    def row(self, job, ours, *, memory=None, peer="", theirs=None, target=""):
        """`ours` and `theirs` are seconds. The ratio is theirs over ours."""
        beside = peer and f"{peer}: {_duration(theirs) if theirs else 'not installed'}"
        times = theirs / ours if theirs else None
        ratio = "" if times is None else f"{times:,.0f}×" if times >= 10 else f"{times:.2f}×"
        cells = [job, _duration(ours), f"{memory:,.0f} MB" if memory else "", beside, ratio, target]
        print("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |", flush=True)
