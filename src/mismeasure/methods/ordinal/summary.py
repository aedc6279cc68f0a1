"""A cumulative link model in words and tables."""

from collections.abc import Iterator
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mismeasure.data.errors import listing
from mismeasure.display.blocks import Block, Table, number, percent
from mismeasure.display.summary import Summary
from mismeasure.models.mixed.model import Role

if TYPE_CHECKING:
    from mismeasure.methods.ordinal.result import OrdinalFit

MOST_IN_WORDS = 3
LARGEST_MATRIX = 12


def describe(fit: "OrdinalFit") -> Summary:
    title = "Multilevel ordinal regression" if fit.model.random else "Ordinal regression"
    if not fit.model.recording.is_exact:
        title += ", corrected for misclassification"
    return Summary(title, " ".join(_answer(fit)), list(_blocks(fit)), list(_assumptions(fit)))


def strongest_effects(effects: pd.DataFrame, outcome: str, as_odds: bool) -> Iterator[str]:
    """The clearest effects in a tidy table, in sentences."""
    clear = effects[effects["lower"] * effects["upper"] > 0]
    if len(tested := effects.dropna(subset="lower")) and not len(clear):
        yield f"There is no clear effect on {outcome} of {listing(tested.index)}."
    ranked = clear.sort_values("statistic", key=abs, ascending=False)[
        ["estimate", "lower", "upper"]
    ]
    for name, row in ranked.head(MOST_IN_WORDS).iterrows():
        size, lower, upper = (number(np.exp(min(x, 700)) if as_odds else x, 3) for x in row)
        yield (
            f"{name} goes with {'higher' if row['estimate'] > 0 else 'lower'} {outcome}: "
            f"{'odds ratio' if as_odds else 'effect'} {size} (95% interval {lower} to {upper})."
        )


def _answer(fit: "OrdinalFit") -> Iterator[str]:
    model = fit.model
    # An effect that changes across thresholds is not one number.
    steady = [name for name in fit.named(Role.LOCATION) if name not in model.trend.names]
    is_logit = model.link == "logit" and not model.scale.kept
    yield from strongest_effects(fit.tidy().loc[steady], model.response, is_logit)
    if any(len(term) > 1 for term in model.formula.terms):
        yield "Where covariates interact, each one's effect is that with the others at 0."
    if varying := [*model.nominal.names, *model.trend.names]:
        yield f"The effect of {listing(varying)} may differ from threshold to threshold."
    if model.random and model.link != "cauchit":
        shares = fit.variance_components()["share"]
        parts = listing(f"{percent(share)} is due to {name}" for name, share in shares.items())
        yield f"Of the variation that the covariates leave, {parts}."
    if not model.recording.is_exact and np.isfinite(right := np.diag(fit.matrix)).all():
        chances = " to ".join(dict.fromkeys(map(percent, [right.min(), right.max()])))
        yield f"This allows for true categories being recorded rightly {chances} of the time."


def _blocks(fit: "OrdinalFit") -> Iterator[Block]:
    model, tidy = fit.model, fit.tidy()
    untested = tidy.drop(columns=["statistic", "pvalue"])
    if names := fit.named(Role.LOCATION, Role.TREND):
        note = "A positive effect means higher categories. lower and upper bound a 95% interval."
        effects, degrees = tidy.loc[names], pd.Series(fit.degrees, model.names).reindex(names)
        if np.isfinite(degrees).any():
            effects.insert(3, "df", degrees.replace(np.inf, np.nan))
            note += " Where only the clusters inform an effect, Student's t is used, on df."
        yield Table("Effects", effects, note, {"df": "{:,.0f}".format})
    if names := fit.named(Role.NOMINAL):
        note = "These add to the thresholds, so a positive one means lower categories."
        yield Table("Nominal effects", tidy.loc[names], note)
    if model.link == "logit" and len(ratios := fit.odds_ratios()):
        scope = ", within a cluster" * bool(model.random) + ", at a scale of 1" * bool(
            model.scale.kept
        )
        yield Table("Odds ratios", ratios, f"For a higher category{scope}.")
    if names := fit.named(Role.SCALE):
        yield Table("Scale effects", tidy.loc[names], "A positive effect means more spread.")
    yield Table("Thresholds", untested.loc[fit.named(Role.THRESHOLD)])
    if model.random:
        yield Table("Random effects", untested.loc[fit.named(Role.DEVIATION, Role.CORRELATION)])
        note = "icc is the latent correlation of two rows in one cluster, with its 95% interval."
        yield Table("Variance components", fit.variance_components(), note)
    if names := fit.named(Role.RATE):
        yield Table("Error rates", untested.loc[names])
    if not model.recording.is_exact and len(model.levels) <= LARGEST_MATRIX:
        matrix = fit.matrix.add_prefix("recorded ")
        yield Table(
            "Chance of each recorded category",
            matrix,
            "",
            dict.fromkeys(matrix.columns, "{:.3f}".format),
        )
    yield fit._fit_facts(_facts(fit))


def _facts(fit: "OrdinalFit") -> dict[str, str]:
    model = fit.model
    sides = {"Nominal": model.nominal, "Trend": model.trend, "Scale": model.scale}
    facts = {"Formula": str(model.formula)}
    facts |= {name: part.design.formula.right_side for name, part in sides.items() if part.kept}
    facts |= {"Categories": " < ".join(model.levels), "Link": model.link}
    if model.random:
        is_plain = any(finding.code == "plain_quadrature" for finding in fit.findings)
        quadrature = f"{'plain' if is_plain else 'adaptive'} quadrature, {fit.nodes} nodes"
        facts["Likelihood"] = "Laplace approximation" if fit.nodes == 1 else quadrature
    if fit.profiled.any():
        profiled = listing(compress(model.names, fit.profiled))
        facts["Profile intervals"] = (
            "for all parameters" if fit.profiled.all() else f"for {profiled}"
        )
    if fit.cluster:
        facts["Standard errors"] = f"robust to {fit.degrees[0] + 1:,.0f} clusters of {fit.cluster}"
    if fit.nobs != fit.row_count.used:
        facts["Total weight"] = f"{fit.nobs:,.10g}"
    return facts


def _assumptions(fit: "OrdinalFit") -> Iterator[str]:
    model = fit.model
    if model.location.kept and len(model.levels) > 2:
        others = "other " * bool(model.nominal.kept or model.trend.kept)
        yield f"Each {others}effect is the same at every threshold: see proportional_odds_test()."
    if model.random:
        yield "Random effects are normal and unrelated to the covariates."
    else:
        yield "Clusters are independent." if fit.cluster else "Rows are independent."
    if not model.recording.is_exact:
        yield "Given the true category, errors are independent of all else, and of each other."
