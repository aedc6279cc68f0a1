"""A fit of `mm.editing` in sentences and tables."""

import pandas as pd

from mismeasure.data.errors import counted
from mismeasure.display.blocks import Block, Table, percent
from mismeasure.display.summary import Summary
from mismeasure.methods.editing.core.wording import NOT_FOR_OVERWRITING, strata_table
from mismeasure.methods.editing.kinds.state import EditingState


def summarise(fit: EditingState) -> Summary:
    kinds = pd.DataFrame({"records": fit.flagged, "allowed for": fit.shares})
    note = (
        "records counts those whose likeliest error is of this kind. The share that is allowed for "
        "never falls below that of a usual survey, so it is no estimate of the errors."
    )
    blocks: list[Block] = [
        fit._fit_facts({"Formula": fit.formula}),
        Table("Kinds of error", kinds, note, {"allowed for": percent}),
    ]
    if fit.model.transform.by:
        blocks.append(strata_table(fit.strata))
    assumptions = [
        "The logs of true values have heavy tails around the regression, and the covariates are "
        "right.",
        "An error multiplies one value or all of a record, or gives a false zero or sign.",
        NOT_FOR_OVERWRITING,
    ]
    return Summary("Editing model", _answer(fit), blocks, assumptions)


def _answer(fit: EditingState) -> str:
    sampled = "a sample of " if fit.n_judged < fit.row_count.total else ""
    flagged = int(fit.flagged.sum())
    return (
        f"Of {sampled}{counted(fit.n_judged, 'record')}, {flagged:,} "
        f"({percent(flagged / fit.n_judged)}) {'is' if flagged == 1 else 'are'} more likely wrong "
        f"than right. Errors stand out from a factor of about {fit.model.sight_in_words}."
    )
