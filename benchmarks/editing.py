import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import mismeasure as mm
from benchmarks.harness import isolated, r_seconds, seconds

TITLE = "Selective editing"
FORMULA = "turnover + costs ~ staff"
SELEMIX = """
    edit <- function(d) {
        y <- d[c("turnover", "costs")]
        sel.edit(y, ml.est(y, d$staff, model = "LN")$ypred)
    }
"""
CASES = {"complete": {}, "10% of cells missing": {"gaps": 0.1}, "1,000 strata": {"strata": 1000}}
# With the most that each may take, in plain jobs of the contamination model.
EDITING_CASES = {
    "2 responses": ({}, 2.5),
    "3 responses, 20 strata": ({"responses": 3, "strata": 20}, 5),
    "10 responses, 20% gaps": ({"responses": 10, "gaps": 0.2}, 10),
}
RESPONSES = ["turnover", "costs", *(f"y{number}" for number in range(3, 11))]
TIMED_STRATA = 10


def survey(rows, gaps=0.0, strata=1, seed=1, responses=2):
    random = np.random.default_rng(seed)
    stratum = random.integers(strata, size=rows)
    staff = random.lognormal(3, 1, rows)
    loadings = np.diag(np.full(responses, 0.3))
    loadings[0] = [0.4, *[0.25] * (responses - 1)]
    values = random.normal(size=(rows, responses)) @ loadings
    values[random.random(rows) < 0.05] *= 11**0.5
    values += random.normal(1, 0.3, (strata, responses))[stratum]
    values = np.exp(values, out=values) * staff[:, None]
    values[random.random((rows, responses)) < gaps] = np.nan
    columns = dict(zip(RESPONSES, values.T, strict=False)) | {"staff": staff}
    return pd.DataFrame(columns | ({"stratum": stratum} if strata > 1 else {}))


def whole_job(rows, design, model="contamination"):
    """Fit, any standard errors, predictions, and the review with its table of every row."""
    frame = survey(rows, **design)
    formula = " + ".join(RESPONSES[: design.get("responses", 2)]) + " ~ staff"

    def job():
        fit = getattr(mm, model)(formula, frame, by="stratum" if "stratum" in frame else None)
        review = fit.review()
        return fit.std_errors, fit.predict(), review.rows, review.table

    return job


def selemix_seconds(frame):
    if "stratum" not in frame:
        return "SeleMix", r_seconds("SeleMix", "edit(d)", frame, SELEMIX)
    # All strata would take it many minutes.
    few = frame[frame["stratum"] < TIMED_STRATA]
    code = "for (part in split(d, d$stratum)) try(edit(part), silent = TRUE)"
    part = r_seconds("SeleMix", code, few, SELEMIX)
    return f"SeleMix by stratum, from {TIMED_STRATA} of them", part and part * len(frame) / len(few)


def run(bench):
    for name, design in CASES.items():
        peer, theirs = selemix_seconds(survey(100_000, **design))
        ours = seconds(whole_job(100_000, design))
        bench.row(
            f"contamination: 100,000 rows, {name}", ours, peer=peer, theirs=theirs, target="500×"
        )
        if not design:
            editing_jobs(bench, ours, theirs)
    growth(bench, "editing", "2 responses", {})
    for name, design in CASES.items():
        growth(bench, "contamination", name, design)
    other_inputs(bench)


def editing_jobs(bench, plain, selemix):
    for name, (design, most) in EDITING_CASES.items():
        ours = seconds(whole_job(100_000, design, "editing"))
        target = f"at most {most} plain contamination jobs (is {ours / plain:.1f})"
        beside = {}
        if not design:
            beside, target = {"peer": "SeleMix", "theirs": selemix}, f"{target}; 500×"
        bench.row(f"editing: 100,000 rows, {name}", ours, target=target, **beside)


def growth(bench, model, name, design):
    # Both sizes get as many runs: a virtual machine is slow to hand out gigabytes at first.
    small, memory = isolated(whole_job, 10**6, design, model, runs=6)
    bench.row(f"{model}: 1 million rows, {name}", small, memory=memory)
    large, memory = isolated(whole_job, 10**7, design, model, runs=6)
    target = f"at most 13 times 1 million (is {large / small:.1f}); 3,000 MB"
    bench.row(f"{model}: 10 million rows, {name}", large, memory=memory, target=target)


def other_inputs(bench):
    formula = "turnover + costs + investment ~ staff"
    for rows in (3_000, 100_000):
        firms = mm.example_survey(rows, seed=5)
        polars = pl.from_pandas(firms)
        fit = mm.contamination(formula, firms)
        jobs = {
            "fit with a factor, from polars": lambda d=polars: mm.contamination(
                f"{formula} + sector", d
            ),
            "fit with strata and unit errors": lambda d=firms: mm.contamination(
                formula, d, by="sector", unit_errors=1000
            ),
            "predict new rows": lambda f=fit, d=firms: f.predict(d),
            "review by domain, weighted": lambda f=fit: (
                f.review(weights="weight", by="sector").table
            ),
        }
        for name, job in jobs.items():
            bench.row(f"Example survey, {rows:,} rows: {name}", seconds(job))
    with tempfile.TemporaryDirectory() as folder:
        review = fit.review()
        job = f"Example survey, {rows:,} rows: report with five plots"
        bench.row(job, seconds(lambda: review.report(Path(folder, "report.html"))))
