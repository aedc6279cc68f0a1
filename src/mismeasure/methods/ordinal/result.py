"""A fitted cumulative link model, and all that can be asked of it."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice
from mismeasure.data.formula.parse import Formula
from mismeasure.data.frame import ModelFrame
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.summary import Summary
from mismeasure.inference.estimates import Role
from mismeasure.methods.ordinal import findings, plots, summary
from mismeasure.methods.ordinal.checks import goodness, terms
from mismeasure.methods.ordinal.checks.sensitivity import RATES, under_assumed_rates
from mismeasure.methods.ordinal.fitting import FittedRows, fit_cumulative
from mismeasure.methods.ordinal.intervals import needs_profile
from mismeasure.methods.ordinal.options import OrdinalOptions
from mismeasure.methods.ordinal.state import CategoryState, OrdinalState
from mismeasure.methods.ordinal.stereotype import StereotypeFit
from mismeasure.models.families.cumulative import CumulativeDesigns
from mismeasure.results import anova
from mismeasure.results.effects import marginal_effects
from mismeasure.results.result import Plots, recorded, require_rows
from mismeasure.results.sensitivity import Sensitivity

EFFECTS = ("mode", "zero", "marginal")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OrdinalFit(OrdinalState):
    """The result of `mm.ordinal`."""

    kind = "ordinal"

    fitted: FittedRows | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def fit(cls, frame: ModelFrame, options: OrdinalOptions) -> Self:
        fitted, of_outcome = fit_cumulative(frame, options)
        findings.refuse_outliers(fitted)
        model, optimum = fitted.model, fitted.optimum
        return cls.of(
            fitted.frame,
            fitted.solution(),
            [*of_outcome, *findings.of_cumulative(fitted)],
            n_parameters=len(optimum.values) - (optimum.flat if optimum.is_structural else 0),
            profiled=tuple(compress(model.names, needs_profile(model, optimum))),
            levels=model.levels,
            link=model.link,
            trend_scores=model.trend_scores,
            random=model.random,
            error_model=model.error_model,
            nodes=optimum.nodes,
            options=options,
            fitted=fitted,
            fitter=partial(cls.fit, options=options),
        )

    @recorded
    def with_profile_intervals(self) -> Self:
        """The same fit, with profile intervals throughout its tables, summary and report."""
        require_rows(self.solution)
        return replace(self, profiled=tuple(compress(self.names, ~self.estimates.undetermined)))

    def predict(
        self, data: Data = None, effects: str = "mode", recorded: bool = False
    ) -> pd.DataFrame:
        """Each category's probability and the likeliest category, for every row.

        Args:
            data: New rows; by default those that were passed to the fit.
            effects: "mode" sets random effects to their cluster's mode, and averages over them for
                a cluster that the fit has not seen; "zero" sets them to 0; "marginal" averages over
                all. The column `effects` says what each row received.
            recorded: For a misclassified outcome, predict the recorded category, not the true one.
        """
        check_choice("effects", effects, EFFECTS)
        rows, unseen = self._rows_to_predict(data)
        model, values, notes = self.model, self._values, dict[str, Any]()
        frame = ModelFrame.of_new_rows(self.designs, rows, unseen)
        designs = CumulativeDesigns.of(frame, self.trend_scores)
        codes = model.unknown_clusters(len(rows))
        for at, term in enumerate(self.random):
            if effects == "mode" and all(name in rows.header for name in term.groups):
                codes[at] = rows.codes_among(term.groups, term.labels)
        if self.random:
            n_known = np.sum([own >= 0 for own in codes], axis=0)
            received = np.select([n_known == 0, n_known < len(codes)], [0, 1], 2)
            names = ["zero" if effects == "zero" else "marginal", "partial", "mode"]
            notes["effects"] = pd.Categorical.from_codes(received, pd.Index(names))
        if model.columns("nominal") or model.columns("trend"):
            notes["crossed"] = (np.diff(designs.predictors(values)[0]) < -1e-3).any(axis=1)
        probabilities = model.probabilities(values, designs, None if effects == "zero" else codes)
        if recorded:
            probabilities = probabilities @ model.matrix(values)
        return self._predicted(probabilities, rows).assign(**notes)

    def marginal_effects(self, effects: str = "marginal", level: float = 0.95) -> pd.DataFrame:
        """The mean change in each category's probability: per unit, or from the reference level."""
        check_choice("effects", effects, ("marginal", "zero"))

        def average(rows: ModelFrame, shares: Floats) -> Floats:
            own = self.model.average(self._values, rows, shares, effects == "marginal")
            return np.column_stack([own[:, 0], own[:, 1:] @ np.eye(len(self.names))[self._fitted]])

        frame = require_rows(self.frame)
        return marginal_effects(frame, self.estimates, average, self.levels, level)

    @recorded
    def goodness_of_fit(
        self, groups: int = 10, within: str | None = None
    ) -> goodness.GoodnessOfFit:
        """Test whether groups by predicted mean score, formed within clusters, add to the model."""
        return goodness.goodness_of_fit(require_rows(self.fitted), groups, within)

    @recorded
    def proportional_odds_test(self) -> terms.TermCheck:
        """Test that every effect is the same at all thresholds: overall, by term, and Brant's."""
        return terms.proportional_odds(require_rows(self.fitted))

    @recorded
    def scale_test(self) -> terms.TermCheck:
        """Test that no covariate changes the spread of the latent variable."""
        return terms.constant_scale(require_rows(self.fitted))

    @recorded
    def alternatives(self) -> anova.Comparison:
        """Compare proportional odds with trend odds, nominal effects and the stereotype model."""
        frame, options = require_rows(self.frame), require_rows(self.options)
        every = Formula(terms=self.formula.terms)
        if len(self.levels) < 3 or not every.terms:
            raise InputError("The models differ only with three categories and a covariate.")
        if options.nominal.terms or options.trend.terms:
            raise InputError("Start from a fit without nominal or trend effects.")
        fits: dict[str, CategoryState] = {
            "proportional odds": self,
            "trend odds": self.fit(frame, replace(options, trend=every)),
        }
        if len(self.levels) > 3:
            fits["nominal effects"] = self.fit(frame, replace(options, nominal=every))
        if not any([self.formula.random, self.formula.offsets, options.error, options.scale.terms]):
            fits["stereotype"] = StereotypeFit.fit(frame, options)
        return anova.compare(list(fits.values()), list(fits))

    @recorded
    def sensitivity(
        self,
        term: str | None = None,
        *,
        down: ArrayLike = RATES,
        up: ArrayLike = RATES,
        threshold: float = 0.0,
        level: float = 0.95,
    ) -> Sensitivity:
        """One parameter, by default the first effect, under assumed rates of one-step errors."""
        grid = {"down": down, "up": up}
        return under_assumed_rates(require_rows(self.fitted), term, grid, threshold, level)

    def _candidate(self, laplace: bool = False) -> anova.Candidate:
        options, error_model = require_rows(self.options), self.error_model
        if laplace and self.nodes > 1:
            return self.fit(require_rows(self.frame), replace(options, nodes=1))._candidate()
        # A nominal effect holds a trend, and both hold one effect for all thresholds.
        implied = {name for n in self.model.columns("nominal") for name in (n, f"trend({n})")}
        if error_model.is_free:
            implied |= {"down", "up", "down_and_up"}
        return anova.Candidate(
            label=options.label(self.formula),
            fit=self,
            data=self._likelihood_data(error_model.counts.sum()),
            family=(self.link, frozenset(self.formula.offsets), error_model.known.tobytes()),
            parameters=frozenset([*self.model.names, *implied]),
            bounded=frozenset(self.estimates.named(Role.DEVIATION, Role.RATE)),
            is_laplace=bool(self.random) and self.nodes == 1,
        )

    def _content(self) -> dict[str, Any]:
        content = {"formula": str(self.formula), "link": self.link, "levels": self.levels}
        more: dict[str, Any] = {}
        if self.link == "logit":
            more["odds_ratios"] = self.odds_ratios()
        if self.random:
            more |= {"quadrature": self.nodes, "variance_components": self.variance_components()}
        if not self.error_model.is_exact:
            more["matrix"] = self.matrix
        return content | super()._content() | more

    def _summary(self) -> Summary:
        return summary.describe(self)

    def _plots(self) -> Plots:
        drawn: Plots = {}
        if self.fitted and self._inputs():
            drawn["probabilities"] = partial(plots.probabilities, self, self.model, self._values)
        if self.random:
            drawn["clusters"] = partial(plots.clusters, self.model)
        if self.fitted and self._inputs():
            drawn["fit"] = partial(goodness.plot_fit, self.fitted)
        return drawn
