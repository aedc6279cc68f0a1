"""A contamination fit in sentences and tables."""

import numpy as np

from mismeasure.data.errors import counted
from mismeasure.display.blocks import Block, Facts, number, percent
from mismeasure.display.summary import Summary
from mismeasure.methods.editing.contamination.state import ContaminationState
from mismeasure.methods.editing.core.wording import NOT_FOR_OVERWRITING, strata_table


def summarise(fit: ContaminationState) -> Summary:
    blocks: list[Block] = [_facts(fit)]
    if fit.names:
        blocks.append(fit._parameter_table())
    if fit.model.transform.by:
        blocks.append(strata_table(fit.strata))
    assumptions = [
        f"True values are {fit.family} around the regression, and the covariates are right.",
        "An error hits a whole record, and is a wider version of the ordinary spread.",
        NOT_FOR_OVERWRITING,
    ]
    return Summary("Contamination model", _answer(fit), blocks, assumptions)


def _answer(fit: ContaminationState) -> str:
    if fit.n_exact_rows:
        return "The fit is degenerate, and its estimates mean nothing; see the finding."
    flagged = f"{counted(fit.n_outliers, 'record')} of {fit.row_count.total:,}"
    threshold = percent(fit.model.outlier_threshold)
    answer = f"The probability of an error is above {threshold} for {flagged}."
    if np.isnan(fit.rate):
        return f"The data show no sign of errors. {answer}"
    rate = f"About {percent(fit.rate)} of the records carry an error"
    if in_wrong_unit := fit.unit_shares.iloc[1:].sum():
        rate += f", and {percent(in_wrong_unit)} are in the wrong unit"
    return f"{rate}. {answer}"


def _facts(fit: ContaminationState) -> Facts:
    fixed = {name: "" if name in fit.names else " (fixed)" for name in ("rate", "inflation")}
    rate = "undetermined" if np.isnan(fit.rate) else percent(fit.rate) + fixed["rate"]
    inflation = number(fit.inflation, 3) + fixed["inflation"]
    gaussian = f"AIC {fit.aic_gaussian:,.1f}, BIC {fit.bic_gaussian:,.1f}"
    facts = {
        "Family": fit.family,
        "Formula": fit.formula,
        "Error rate": rate,
        "Inflation": f"{inflation}: an error's variance over the ordinary one",
        "Without errors": f"log-likelihood {fit.loglik_gaussian:,.2f} ({gaussian})",
    }
    return fit._fit_facts(facts)
