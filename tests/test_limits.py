"""Input past a stated limit is refused by name, in a process short of memory and of time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import gzip, resource, sys, zipfile
import numpy as np, pandas as pd, python_calamine, xlsxwriter
import mismeasure as mm

n = 100_000
random = np.random.default_rng(0)
data = pd.DataFrame({"y": random.random(n) + 1, "x": random.random(n), "label": np.arange(n) % 2})
data = data.assign(grade=np.arange(n) % 3, a=np.arange(n).astype(str), v=np.arange(n) // 2 % 2)
data = data.assign(b=random.integers(20_000, size=n), c=random.integers(20_000, size=n))
data = data.assign(k=np.arange(n) % 1499)
wide = pd.DataFrame(random.random((50, 3_000)) + 1).add_prefix("x").assign(y=[1, 2] * 25)
columns = list(wide)[:-1]
known = mm.Misclassified("label", false_positive=0.1, false_negative=0.1)
with xlsxwriter.Workbook("far.xlsx") as book:
    sheet = book.add_worksheet()
    sheet.write(0, 0, "y"), sheet.write(1_048_575, 16_383, 1)
for name in ("bomb.csv.gz", "bomb.rds"):
    open(name, "wb").write(gzip.compress(bytes(10**7)) * 300)
for name in ("bomb.zip", "bomb.xlsx"):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("a.csv", "y")
        archive.filelist[0].file_size = 3 * 10**9
with open("huge.json", "wb") as file:
    file.truncate(10**10)

mm.contamination, mm.regress, mm.ordinal, mm.discriminant, mm.comparisons
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for call in sys.argv[1:]:
    try:
        eval(call)
        print("accepted")
    except Exception as error:
        print(repr(error))
"""
REFUSALS = {
    "mm.contamination('y ~ ' + 'x + ' * 10**6 + 'x', data)": "characters in the formula",
    "mm.contamination('y ~ ' + '(' * 5000 + 'x' + ')' * 5000, data)": "nested brackets",
    "mm.contamination('y ~ I(' + 'x + ' * 5000 + 'x)', data)": "characters in",
    "mm.contamination('y ~ ' + '*'.join(columns[:60]), wide)": "terms in the expanded formula",
    "mm.contamination('y ~ (.)^9', wide)": "terms in the expanded formula",
    "mm.contamination('y ~ poly(x, 1000000)', data)": "from 1 to 50",
    "mm.contamination('y ~ C(a)', data)": "coefficients",
    "mm.contamination('y ~ C(b):C(c)', data)": "coefficients",
    "mm.contamination(' + '.join(columns) + ' ~ 1', wide)": "responses",
    "mm.regress('y ~ label + C(a)', data, error=known)": "coefficients",
    "mm.regress('label ~ C(k)', data, error=known)": "coefficients",
    "mm.ordinal('grade ~ C(k)', data)": "parameters",
    "mm.stereotype('grade ~ C(k)', data)": "parameters",
    "mm.ordinal('grade ~ (C(k) | v)', data)": "random effects for each row",
    "mm.editing('y + x ~ C(k)', data)": "coefficients",
    "mm.discriminant('grade ~ C(b)', data)": "design columns",
    "mm.ordinal('grade ~ I(' + '-' * 380 + 'x)', data)": "steps within steps",
    "mm.editing('y ~ 1', 'bomb.csv.gz')": "when unpacked",
    "mm.editing('y ~ 1', 'bomb.rds')": "when unpacked",
    "mm.editing('y ~ 1', 'bomb.zip')": "when unpacked",
    "mm.editing('y ~ 1', 'bomb.xlsx')": "when unpacked",
    "mm.regress('y ~ label', data, error=mm.Misclassified('label', instrument='v'), "
    "bootstrap=10**12)": "resamples",
    "mm.ordinal('y ~ x', data)": "categories",
    "mm.ordinal('grade ~ x + (1 | b) + (1 | c)', data)": "crossed random effects",
    "mm.discriminant('a ~ x', data)": "groups",
    "mm.discriminant('y ~ .', wide)": "variables",
    "mm.sample_size(p=10**9, rms=0.05)": "variables",
    "mm.comparisons({'a': [1], 'b': [2], 'c': [3], 'n': [1e15]}, weights='n')": "statements",
    "mm.contamination('y ~ 1', 'far.xlsx')": "Cell limit",
    "mm.load('huge.json')": "bytes in a saved fit",
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if not Path("/proc/self/statm").exists():
        pytest.skip("the cap on memory needs Linux")
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *REFUSALS],
        cwd=tmp_path_factory.mktemp("limits"),
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return dict(zip(REFUSALS, done.stdout.splitlines(), strict=True))


@pytest.mark.parametrize("call", REFUSALS)
def test_the_refusal_names_the_limit(outcomes, call):
    assert outcomes[call].startswith("InputError")
    assert REFUSALS[call] in outcomes[call]
