import os
import shlex
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import seconds

TITLE = "Whole processes"
JOBS = {
    "edit": 'edit d.csv "sales ~ staff"',
    "regress": 'regress d.csv "label ~ x" --error label --sensitivity 0.9 --specificity 0.9',
    "regress with checked rows": 'regress d.csv "y ~ label + x" --error label --truth checked',
    "regress with an instrument": 'regress d.csv "y ~ label" --error label --instrument second',
    "prevalence": "prevalence d.csv label --truth checked",
    "ordinal": 'ordinal d.csv "grade ~ x + (1 | group)"',
    "discriminant": 'discriminant d.csv "grade ~ x + y"',
    "plan": "plan --variables 8 --rms 0.05",
    "compare": "compare d.csv --central a --objects b,c",
}


def small_file(path, rows=1000):
    random = np.random.default_rng(0)
    x, staff = random.normal(size=rows), random.lognormal(2, 1, rows)
    true = x + random.logistic(size=rows) > 0
    label, second = 1 * (true ^ (random.random((2, rows)) < 0.1))
    triples = random.random((rows, 20)).argsort(axis=1)[:, :3]
    columns = {
        "x": x,
        "y": true + random.normal(size=rows),
        "label": label,
        "second": second,
        "checked": np.where(random.random(rows) < 0.2, true, np.nan),
        "staff": staff,
        "sales": staff * np.exp(0.3 * random.standard_t(3, rows)),
        "grade": np.digitize(x + random.logistic(size=rows), [-1, 1]),
        "group": random.integers(40, size=rows),
    }
    pd.DataFrame(columns | dict(zip("abc", triples.T, strict=True))).to_csv(path, index=False)


def run(bench):
    with tempfile.TemporaryDirectory() as folder:

        def python(arguments, cache="cache"):
            environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, cache))}
            command = [sys.executable, *shlex.split(arguments)]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

        small_file(Path(folder, "d.csv"))
        importing = seconds(partial(python, "-c 'import pandas'"))
        beside = {"peer": "importing pandas", "theirs": importing}
        bench.row(
            "`--help`", seconds(partial(python, "-m mismeasure --help")), **beside, target="1×"
        )
        for name, arguments in JOBS.items():
            job = partial(python, f"-m mismeasure {arguments}", name)
            start = time.perf_counter()
            job()
            bench.row(
                f"{name}, first use with an empty cache", time.perf_counter() - start, target="10 s"
            )
            bench.row(f"{name}, 1,000 rows", seconds(job), **beside, target="0.25×")
