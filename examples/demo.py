"""Edit a simulated business survey, then use its known truth to see what the review achieved."""

import shlex
from pathlib import Path

import pandas as pd

from mismeasure.cli import main

SURVEY, OUT = Path("examples/firms.csv"), Path("build/demo")
RESPONSES = ["turnover", "costs", "investment"]

OUT.mkdir(parents=True, exist_ok=True)
arguments = shlex.split(f"""
    edit {SURVEY.as_posix()} "{" + ".join(RESPONSES)} ~ staff"
    --by sector --weights weight --unit-errors 1000 --id firm
    --out {OUT.as_posix()}/review.csv --report {OUT.as_posix()}/review.html
""")
print(f"$ mismeasure {shlex.join(arguments)}\n", flush=True)
if status := main(arguments):
    raise SystemExit(status)

firms = pd.read_csv(SURVEY, index_col="firm")
reviewed = pd.read_csv(OUT / "review.csv", index_col="firm").query("selected").index
truth = firms[[f"true_{name}" for name in RESPONSES]].set_axis(RESPONSES, axis=1)
errors = (firms[RESPONSES] - truth).mul(firms["weight"], axis=0) / (firms["weight"] @ truth)
before, after = errors.sum(), errors.drop(reviewed).sum()

print(f"\nThe ranked list and a report with plots are in {OUT}.")
print("\nThis survey is simulated, so the real error in its totals is known:")
for name in RESPONSES:
    print(f"  {name:<10} {before[name]:+9.2%} as reported, {after[name]:+.2%} after the review")
removed = 1 - after.abs().sum() / before.abs().sum()
print(
    f"Reviewing {len(reviewed)} of {len(firms):,} records ({len(reviewed) / len(firms):.1%}) "
    f"removed {removed:.2%} of the error."
)
