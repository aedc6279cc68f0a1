import resource
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster

import mismeasure as mm
from benchmarks.editing import FORMULA, survey, whole_job
from benchmarks.harness import isolated

TITLE = "Beyond memory"
PARTITIONS, ROWS = 100, 1_000_000


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def write_partition(number, folder):
    # One population: the seed also draws the level of the responses, which is taken out again.
    frame = survey(ROWS, seed=number)
    responses = frame[["turnover", "costs"]]
    frame[responses.columns] = responses / responses.div(frame["staff"], axis=0).median()
    frame.to_parquet(Path(folder, f"part{number}.parquet"), index=False, use_dictionary=False)


def run(bench):
    in_memory, _ = isolated(whole_job, 10**7, {}, "editing", runs=3)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, memory_limit="2GB", **options) as cluster,
        Client(cluster) as client,
    ):
        client.gather(client.map(write_partition, range(PARTITIONS), folder=folder))
        for model in ("editing", "contamination"):
            start = time.perf_counter()
            review = getattr(mm, model)(FORMULA, folder).review()
            taken, target = time.perf_counter() - start, "2,000 MB a worker"
            if model == "editing":
                target += f"; at most 20 times 10 million in memory (is {taken / in_memory:.1f})"
            bench.row(
                f"{model}: {PARTITIONS * ROWS:,} rows in Parquet, fitted and ranked on two workers "
                f"({review.n_selected:,} selected)",
                taken,
                memory=max(client.run(peak_megabytes).values()),
                target=target,
            )
