"""Edit a simulated business survey from file to corrected file. Its known truth plays the clerk."""

import json
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import pandas as pd

from mismeasure.cli import main

SURVEY, OUT = Path("examples/firms.csv"), Path("build/demo")
RESPONSES = ["turnover", "costs", "investment"]
FORMULA = " + ".join(RESPONSES) + " ~ staff"
EDIT = f'edit {SURVEY.as_posix()} "{FORMULA}" --by sector --weights weight --id firm'

firms = pd.read_csv(SURVEY, index_col="firm")
truth = firms[[f"true_{name}" for name in RESPONSES]].set_axis(RESPONSES, axis=1)
truth = truth.where(firms[RESPONSES].notna())


def edit(options, is_shown=False):
    arguments = shlex.split(f"{EDIT} {options}")
    if is_shown:
        print(f"$ mismeasure {shlex.join(arguments)}\n", flush=True)
    if status := main(arguments):
        raise SystemExit(status)


def quietly(options):
    with redirect_stdout(StringIO()) as printed, redirect_stderr(StringIO()):
        edit(f"{options} --json")
    return json.loads(printed.getvalue())


def fill_in(worksheet, count):
    sheet = pd.read_csv(worksheet, index_col="firm").head(count)
    sheet.assign(**truth.loc[sheet.index]).to_csv(worksheet)


def real_errors(path):
    values = pd.read_csv(path, index_col="firm")[RESPONSES]
    weights = firms["weight"]
    return (values - truth).mul(weights, axis=0).sum() / truth.mul(weights, axis=0).sum()


shutil.rmtree(OUT, ignore_errors=True)
OUT.mkdir(parents=True)
folder, sheets, state = OUT.as_posix(), [], {"done": False, "n_checked": 0}
edit(
    f"--worksheet {folder}/todo1.csv --out {folder}/review.csv --report {folder}/review.html", True
)
print("\nThe clerk works from the top, and enters the checks a few at a time:")
while not state["done"]:
    sheets.append(f"{folder}/todo{len(sheets) + 1}.csv")
    fill_in(sheets[-1], max(10, state["n_checked"] // 3))
    state = quietly(
        f"--checked {' '.join(sheets)} --worksheet {folder}/todo{len(sheets) + 1}.csv "
        f"--corrected {folder}/corrected.csv --log {folder}/log.csv"
    )
    print(f"  {state['n_checked']:3} checked, {state['n_selected']:3} still on the list")

before, after = real_errors(SURVEY), real_errors(OUT / "corrected.csv")
print("\nThis survey is simulated, so the real error in its totals is known:")
for name in RESPONSES:
    print(
        f"  {name:<10} {before[name]:+9.2%} as reported, {after[name]:+.2%} in the corrected file"
    )
print(
    f"Checking {state['n_checked']} of {len(firms):,} records removed "
    f"{1 - after.abs().sum() / before.abs().sum():.2%} of the error. The worksheets, the report, "
    f"the corrected file and its log are in {OUT}."
)
