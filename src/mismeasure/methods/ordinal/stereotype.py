"""A fitted ordered stereotype model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_limit, listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import Design
from mismeasure.data.frame import ModelFrame
from mismeasure.display.summary import Summary
from mismeasure.inference.estimates import Parameter, Role
from mismeasure.inference.variance import Solution
from mismeasure.methods.ordinal import plots
from mismeasure.methods.ordinal.findings import aliasing, separation
from mismeasure.methods.ordinal.fitting import MAX_PARAMETERS, PARAMETER_LIMIT
from mismeasure.methods.ordinal.options import OrdinalOptions
from mismeasure.methods.ordinal.state import CategoryState
from mismeasure.methods.ordinal.summary import strongest_effects
from mismeasure.models.families.multinomial import Stereotype, solve_stereotype
from mismeasure.results.anova import Candidate
from mismeasure.results.fit import estimate_table, independence, sampling_facts
from mismeasure.results.result import Plots, require_rows

WEAK_EVIDENCE = 20.0  # of twice the log-likelihood that covariates gain, beyond their number


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StereotypeFit(CategoryState):
    """The result of `mm.stereotype`. `coef` holds log odds of the highest against the lowest."""

    kind = "stereotype"

    @classmethod
    def fit(cls, frame: ModelFrame, options: OrdinalOptions) -> Self:
        if frame.formula.random or frame.formula.offsets:
            raise InputError("The stereotype model takes no random effects and no offset.")
        outcome, levels, findings = options.outcome(frame)
        design, x = Design.identified(*Design.learn(frame.formula, frame.used, PARAMETER_LIMIT))
        check_limit("parameters", 2 * len(levels) + x.shape[1], MAX_PARAMETERS)
        frame = replace(frame, designs={"location": design}, matrices={"location": x})
        solution, tied = solve_stereotype(Stereotype(levels, design), frame, outcome)
        findings += [*aliasing(design.aliased_names), *solution.convergence.findings()]
        if x.size:
            totals = np.bincount(outcome, frame.weights)
            gain = 2 * (solution.loglik - totals @ np.log(totals / totals.sum())) - x.shape[1]
            findings += _of_scores(solution, tied, levels, gain)
        elif solution.undetermined.any():
            findings.append(Finding("weak_scores", "Without covariates there are no scores."))
        return cls.of(
            frame,
            solution.including([*solution.parameters, *map(Parameter, design.aliased_names)]),
            findings,
            n_parameters=len(solution.values) if x.size else len(levels) - 1,
            levels=levels,
            options=options,
            fitter=partial(cls.fit, options=options),
        )

    @property
    def scores(self) -> "pd.Series[float]":
        """φ: where each category lies between the lowest and the highest."""
        inner = self.params[self.estimates.named(Role.SCORE)]
        return pd.Series([0.0, *inner, 1.0], list(self.levels), name="score")

    def predict(self, data: Data = None) -> pd.DataFrame:
        """Each category's probability and the likeliest category, for every row."""
        rows, unseen = self._rows_to_predict(data)
        frame = ModelFrame.of_new_rows(self.designs, rows, unseen)
        return self._predicted(self._family.mean(self.estimates.values, frame), rows)

    @property
    def _family(self) -> Stereotype:
        return Stereotype(self.levels, self.designs["location"])

    def _candidate(self, laplace: bool = False) -> Candidate:
        label = f"{require_rows(self.options).label(self.formula)}, stereotype"
        names = frozenset(self.designs["location"].kept_names)
        # Without covariates the scores mean nothing, and no ratio against that model is χ².
        return Candidate(label, self, self._likelihood_data(), ("stereotype", bool(names)), names)

    def _lengths(self) -> dict[str, int]:
        n_aliased = len(self.designs["location"].aliased_names)
        return {"parameters": len(self._family.parameters) + n_aliased}

    def _content(self) -> dict[str, Any]:
        model = {"formula": str(self.formula), "levels": self.levels, "scores": self.scores}
        return model | super()._content()

    def _summary(self) -> Summary:
        tidy, named = self.tidy(), self.estimates.named
        effects = tidy.loc[named(Role.EFFECT)]
        ends = f"{quoted(self.levels[-1])} against {quoted(self.levels[0])}"
        answer = " ".join(strongest_effects(effects, self._outcome(), as_odds=True))
        note = f"Log odds of {ends}; lower and upper bound a 95% interval."
        scores = tidy.loc[named(Role.SCORE)]
        tables = [
            estimate_table("Effects", effects, note),
            estimate_table("Scores", scores, "The lowest is 0 and the highest 1."),
            estimate_table("Intercepts", tidy.loc[named(Role.THRESHOLD)]),
        ]
        facts = {"Formula": str(self.formula), "Categories": " < ".join(self.levels)}
        return Summary(
            "Ordered stereotype regression",
            f"{answer} Odds are those of {ends}.".strip(),
            [
                *(table for table in tables if len(table.frame)),
                self._fit_facts(facts | sampling_facts(self)),
            ],
            [independence(self), "All covariates space the categories in the same way."],
        )

    def _plots(self) -> Plots:
        if self.frame is None or not self.formula.terms:
            return {}
        values = self.estimates.values
        return {"probabilities": partial(plots.probabilities, self, self._family, values)}


def _of_scores(
    solution: Solution, tied: Bools, levels: tuple[str, ...], gain: float
) -> Iterator[Finding]:
    if tied.any():
        pairs = compress(pairwise(map(quoted, levels)), tied)
        yield Finding(
            "tied_scores",
            f"The covariates cannot tell {listing(f'{a} from {b}' for a, b in pairs)}: their "
            "scores are equal, and standard errors take that as known. Consider merging them.",
        )
    if gain < WEAK_EVIDENCE and len(levels) > 2:
        yield Finding(
            "weak_scores",
            "The covariates explain so little that the scores are hardly determined, and p-values "
            "are too small. Test the effects with mm.ordinal.",
        )
    if undetermined := [p.name for p in compress(solution.parameters, solution.undetermined)]:
        yield separation(undetermined)
