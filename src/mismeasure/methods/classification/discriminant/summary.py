"""A discriminant analysis in words and tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mismeasure.data.errors import counted, listing
from mismeasure.display.blocks import Block, Facts, Table, number, percent, pvalue
from mismeasure.display.summary import Summary
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.methods.classification.discriminant.state import DiscriminantState, ErrorAssessment
from mismeasure.methods.classification.error.result import has_plain_costs

MOST_ROWS = 30
MOST_GROUPS = 8
MOST_FUNCTIONS = 2


def summarise(fit: DiscriminantState, assessment: ErrorAssessment) -> Summary:
    blocks = [
        *_errors(fit, assessment),
        *_selection(fit),
        *_functions(fit),
        _model(fit, assessment),
    ]
    spread = "one covariance matrix" if fit.rule == "linear" else "a covariance matrix each"
    assumptions = [
        f"Posteriors and tests take the groups to be normal, with {spread}. Resampled error rates "
        "do not need that.",
        "Rows are independent, their groups are right, and new rows resemble them.",
    ]
    title = f"{fit.rule.capitalize()} discriminant analysis of {fit.group}"
    return Summary(title, _answer(fit, assessment), blocks, assumptions)


def _answer(fit: DiscriminantState, assessment: ErrorAssessment) -> str:
    error, apparent = assessment.error, assessment.optimistic[-1]
    sentences = [
        f"The rule's error rate is estimated at {error.size}, by {error.description}.",
        f"On the rows that it was fitted to it is {apparent.size}, which is optimistic.",
    ]
    if abs(error.weighted_rate - error.rate) >= 0.005:
        sentences.append(f"Weighted by the priors, the estimate is {percent(error.weighted_rate)}.")
    baseline = 1 - fit.classifier.priors.max()
    if error.weighted_rate >= baseline and fit.selected and has_plain_costs(error.costs):
        likeliest = fit.levels[fit.classifier.priors.argmax()]
        sentences.append(f"Always calling {likeliest} errs no more often: {percent(baseline)}.")
    if fit.stepwise:
        kept = f"{len(fit.selected):,} of {counted(len(fit.candidates), 'variable')}"
        names = f": {listing(fit.selected, most=10)}" if fit.selected else ""
        sentences.append(f"Selection kept {kept}{names}.")
    return " ".join(sentences)


def _cut(title: str, table: pd.DataFrame, whole: str, note: str = "") -> Table:
    if len(table) > MOST_ROWS:
        note = f"The first {MOST_ROWS} of {len(table):,} rows; all are in fit.{whole}. {note}"
    return Table(title, table.head(MOST_ROWS), note.strip(), {"share": percent, "error": percent})


def _errors(fit: DiscriminantState, assessment: ErrorAssessment) -> Iterator[Block]:
    error = assessment.error
    estimates = {each.description: each for each in [error, *assessment.optimistic]}
    sizes = [each.size for each in estimates.values()]
    yield Table("Error rate", pd.DataFrame({"estimate": estimates.keys(), "error": sizes}))
    if len(fit.levels) <= MOST_GROUPS:
        yield error.table("Confusion matrix, for the first estimate")
    groups = fit.priors.to_frame().assign(error=error.group_rates.to_numpy())
    groups.insert(0, "rows", fit.analysis.counts)
    centroids = fit.centroids.iloc[:, :MOST_FUNCTIONS].add_prefix("centroid ")
    yield _cut("Groups", groups.join(centroids), "priors")


def _selection(fit: DiscriminantState) -> Iterator[Block]:
    if fit.path:
        note = "F and p are criteria, not tests: they ignore the search."
        yield _cut("Steps", fit.steps, "steps", note)
    if len(fit.candidates) > MOST_ROWS:
        ranked = fit.univariate.sort_values("F", ascending=False, kind="stable").head(10)
        note = f"The strongest 10 of {len(fit.candidates):,} in fit.univariate; p is not adjusted."
        yield Table("Each variable by itself", ranked, note)
    elif fit.candidates:
        yield Table("Each variable by itself", fit.univariate)


def _functions(fit: DiscriminantState) -> Iterator[Block]:
    if not fit.selected:
        return
    canonical, distances = fit.canonical, fit.distances
    if fit.stepwise:
        canonical, distances = canonical[["eigenvalue", "share", "correlation"]], distances[["D2"]]
    yield _cut("Canonical functions", canonical, "canonical")
    tables = {"raw": fit.params, "standardised": fit.standardised, "structure": fit.structure}
    parts = [
        table.iloc[:, :MOST_FUNCTIONS].add_prefix(f"{name} ") for name, table in tables.items()
    ]
    note = "Later functions are in fit.tidy()." if len(canonical) > MOST_FUNCTIONS else ""
    yield _cut("Coefficients", pd.concat(parts, axis=1).rename_axis("term"), "tidy()", note)
    yield _cut("Mahalanobis distances", distances, "distances")


def _test(test: HypothesisTest) -> str:
    df = " and ".join(f"{part:,.1f}".removesuffix(".0") for part in np.atleast_1d(test.df))
    return f"F {number(test.statistic)} on {df} df, p-value {pvalue(test.pvalue)}"


def _model(fit: DiscriminantState, assessment: ErrorAssessment) -> Facts:
    facts = {"Rows": str(fit.row_count)}
    if fit.stepwise:
        facts["Selection"] = str(fit.stepwise)
    if not has_plain_costs(fit.classifier.costs):
        facts["Expected cost"] = f"{number(assessment.error.cost)} a row"
    if not fit.selected:
        return Facts("Model", facts)
    test = "no valid test after selection" if fit.stepwise else _test(fit.wilks_test)
    facts["Wilks' lambda"] = f"{number(fit.wilks)}; {test}"
    box = assessment.box
    facts["Box's M"] = f"{number(box.m)}; {_test(box.f)}" if box.f.available else box.f.note
    cutoff = fit.score_cutoff
    if cutoff is not None:
        first, second = fit.centroids["LD1"]
        side = "at least" if first > second else "at most"
        facts["Cut-off"] = f"call {fit.levels[0]} if LD1 is {side} {number(round(cutoff, 9))}"
    return Facts("Model", facts)
