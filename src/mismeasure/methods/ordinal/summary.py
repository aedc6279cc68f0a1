"""A cumulative link model in words and tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mismeasure.data.errors import listing
from mismeasure.display.blocks import Block, Table, number, percent
from mismeasure.display.summary import Summary
from mismeasure.inference.estimates import Role
from mismeasure.methods.ordinal.state import OrdinalState
from mismeasure.results.fit import estimate_table, independence, sampling_facts

MOST_IN_WORDS = 3
LARGEST_MATRIX = 12


def describe(fit: OrdinalState) -> Summary:
    title = "Multilevel ordinal regression" if fit.model.random else "Ordinal regression"
    if not fit.model.error_model.is_exact:
        title += ", corrected for misclassification"
    return Summary(title, " ".join(_answer(fit)), list(_blocks(fit)), list(_assumptions(fit)))


def strongest_effects(effects: pd.DataFrame, outcome: str, as_odds: bool) -> Iterator[str]:
    """The clearest effects in a tidy table, in sentences."""
    clear = effects[effects["lower"] * effects["upper"] > 0]
    if len(tested := effects.dropna(subset="lower")) and not len(clear):
        yield f"There is no clear effect on {outcome} of {listing(tested.index)}."
    ranked = clear.sort_values("statistic", key=abs, ascending=False).head(MOST_IN_WORDS)
    for name, row in ranked[["estimate", "lower", "upper"]].iterrows():
        size, lower, upper = (number(np.exp(min(x, 700)) if as_odds else x, 3) for x in row)
        yield (
            f"{name} goes with {'higher' if row['estimate'] > 0 else 'lower'} {outcome}: "
            f"{'odds ratio' if as_odds else 'effect'} {size} (95% interval {lower} to {upper})."
        )


def _answer(fit: OrdinalState) -> Iterator[str]:
    model = fit.model
    # An effect that changes across thresholds is not one number.
    effects = fit.estimates.named(Role.EFFECT)
    steady = [name for name in effects if name not in model.columns("trend")]
    is_logit = model.link == "logit" and not model.columns("scale")
    yield from strongest_effects(fit.tidy().loc[steady], fit._outcome(), is_logit)
    if any(len(term) > 1 for term in fit.formula.terms):
        yield "Where covariates interact, each one's effect is that with the others at 0."
    if varying := [*model.columns("nominal"), *model.columns("trend")]:
        yield f"The effect of {listing(varying)} may differ from threshold to threshold."
    if model.random and model.link != "cauchit":
        shares = fit.variance_components()["share"]
        parts = listing(f"{percent(share)} is due to {name}" for name, share in shares.items())
        yield f"Of the variation that the covariates leave, {parts}."
    if not model.error_model.is_exact and np.isfinite(right := np.diag(fit.matrix)).all():
        chances = " to ".join(dict.fromkeys(map(percent, [right.min(), right.max()])))
        yield f"This allows for true categories being recorded rightly {chances} of the time."


def _blocks(fit: OrdinalState) -> Iterator[Block]:
    model, tidy = fit.model, fit.tidy()
    if names := fit.estimates.named(Role.EFFECT, Role.TREND):
        note = "A positive effect means higher categories. lower and upper bound a 95% interval."
        if model.random and np.isfinite(tidy.loc[names, "df"]).any():
            note += " Where only the clusters inform an effect, Student's t is used, on df."
        yield estimate_table("Effects", tidy.loc[names], note)
    if names := fit.estimates.named(Role.NOMINAL):
        note = "These add to the thresholds, so a positive one means lower categories."
        yield estimate_table("Nominal effects", tidy.loc[names], note)
    if model.link == "logit" and len(ratios := fit.odds_ratios()):
        scope = ", within a cluster" if model.random else ""
        scope += ", at a scale of 1" if model.columns("scale") else ""
        yield Table("Odds ratios", ratios, f"For a higher category{scope}.")
    if names := fit.estimates.named(Role.SCALE):
        note = "A positive effect means more spread."
        yield estimate_table("Scale effects", tidy.loc[names], note)
    yield estimate_table("Thresholds", tidy.loc[fit.estimates.named(Role.THRESHOLD)])
    if model.random:
        names = fit.estimates.named(Role.DEVIATION, Role.CORRELATION)
        yield estimate_table("Random effects", tidy.loc[names])
        note = "icc is the latent correlation of two rows in one cluster, with its 95% interval."
        yield Table("Variance components", fit.variance_components(), note)
    if names := fit.estimates.named(Role.RATE):
        yield estimate_table("Error rates", tidy.loc[names])
    if not model.error_model.is_exact and len(model.levels) <= LARGEST_MATRIX:
        matrix = fit.matrix.add_prefix("recorded ")
        formats = dict.fromkeys(matrix.columns, "{:.3f}".format)
        yield Table("Chance of each recorded category", matrix, formats=formats)
    yield fit._fit_facts(_facts(fit))


def _facts(fit: OrdinalState) -> dict[str, str]:
    model = fit.model
    facts = {"Formula": str(fit.formula)}
    sides = (name for name in ("nominal", "trend", "scale") if model.columns(name))
    facts |= {name.capitalize(): fit.designs[name].formula.right_side for name in sides}
    facts |= {"Categories": " < ".join(model.levels), "Link": model.link}
    if model.random:
        is_plain = any(finding.code == "plain_quadrature" for finding in fit.findings)
        quadrature = f"{'plain' if is_plain else 'adaptive'} quadrature, {fit.nodes} nodes"
        facts["Likelihood"] = "Laplace approximation" if fit.nodes == 1 else quadrature
    if fit.profiled:
        is_all = len(fit.profiled) == len(model.names)
        facts["Profile intervals"] = f"for {'all parameters' if is_all else listing(fit.profiled)}"
    return facts | sampling_facts(fit)


def _assumptions(fit: OrdinalState) -> Iterator[str]:
    model = fit.model
    if model.columns("location") and len(model.levels) > 2:
        others = "other " if model.columns("nominal") or model.columns("trend") else ""
        yield f"Each {others}effect is the same at every threshold: see proportional_odds_test()."
    if model.random:
        yield "Random effects are normal and unrelated to the covariates."
    else:
        yield independence(fit)
    if not model.error_model.is_exact:
        yield "Given the true category, errors are independent of all else, and of each other."
