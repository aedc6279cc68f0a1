"""What a fit of ordered categories keeps, and what follows from that without the rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Annotated

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError
from mismeasure.data.formula.parse import Term
from mismeasure.data.records import NOT_SAVED, Among, Axes
from mismeasure.inference.estimates import Role
from mismeasure.inference.intervals import Interval, Untested
from mismeasure.inference.links import LINKS
from mismeasure.methods.ordinal import components
from mismeasure.methods.ordinal.intervals import usual_limits
from mismeasure.methods.ordinal.options import OrdinalOptions
from mismeasure.models.error_model import ErrorModel
from mismeasure.models.families.cumulative import random_designs
from mismeasure.models.mixed.model import CumulativeModel, RandomEffects
from mismeasure.results import anova
from mismeasure.results.grid import covariates_of
from mismeasure.results.regression import RegressionFit
from mismeasure.results.result import recorded, require_rows


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CategoryState(RegressionFit):
    """What the cumulative and the stereotype model share."""

    levels: tuple[str, ...]
    link: Annotated[str, Among(LINKS)] = "logit"
    options: OrdinalOptions | None = field(default=None, metadata=NOT_SAVED)

    @property
    def coef(self) -> "pd.Series[float]":
        return self.params[self.estimates.named(Role.EFFECT)]

    def odds_ratios(self, level: float = 0.95, method: str = "auto") -> pd.DataFrame:
        """The factor by which one more unit multiplies the odds of a higher category.

        A nominal covariate has one for each threshold; a trend's is per step of its scores. In the
        stereotype model they are the odds of the highest category against the lowest.
        """
        if self.link != "logit":
            raise InputError(f"Odds ratios need the logit link, not {self.link}.")
        names = self.estimates.named(Role.EFFECT, Role.NOMINAL, Role.TREND)
        limits = self.conf_int(level, method, names or None).loc[names]
        table = pd.concat([self.params[names].rename("odds_ratio"), limits], axis=1)
        nominal = self.estimates.named(Role.NOMINAL)
        table.loc[nominal] = -table.loc[nominal, ["odds_ratio", "upper", "lower"]].to_numpy()
        with np.errstate(over="ignore"):
            return table.apply(np.exp).rename_axis("term")

    @recorded
    def compare(self, *others: "CategoryState") -> anova.Comparison:
        """AIC and BIC of fits to the same rows, with likelihood-ratio tests of nested ones."""
        return anova.compare([self, *others])

    def _likelihood_data(self, n_validated: float = 0.0) -> Hashable:
        """Besides the rows, what two fits must share for their likelihoods to be compared."""
        frame, options = require_rows(self.frame), require_rows(self.options)
        totals = np.bincount(options.outcome(frame)[0], frame.weights)
        return totals.tobytes(), options.error and options.error.truth, n_validated

    def _predicted(self, probabilities: Floats, rows: Dataset) -> pd.DataFrame:
        """One column for each category, and the likeliest one."""
        table = pd.DataFrame(probabilities, rows.index, [f"p_{level}" for level in self.levels])
        likeliest = np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))
        levels = pd.Index(self.levels)
        table["predicted"] = pd.Categorical.from_codes(likeliest, levels, ordered=True)
        return table

    def _inputs(self) -> list[str]:
        return covariates_of(self.designs)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OrdinalState(CategoryState):
    trend_scores: Annotated[Floats, Axes("cuts")]
    random: tuple[RandomEffects, ...]
    error_model: ErrorModel
    nodes: int

    @cached_property
    def model(self) -> CumulativeModel:
        return CumulativeModel(
            self.link, self.levels, self.designs, self.trend_scores, self.random, self.error_model
        )

    @property
    def thresholds(self) -> "pd.Series[float]":
        return self.params[self.estimates.named(Role.THRESHOLD)]

    @property
    def matrix(self) -> pd.DataFrame:
        """P(recorded | true), as given or estimated."""
        probabilities = self.model.matrix(self.estimates.determined[0][self._fitted])
        table = pd.DataFrame(probabilities, list(self.levels), list(self.levels))
        return table.rename_axis(index="true", columns="recorded")

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """For each grouping: clusters, latent variance and its share, icc and its limits."""
        self._need_random_effects()
        names = self.estimates.named(Role.DEVIATION, Role.CORRELATION)
        limits = self.conf_int(level, terms=names).to_numpy(np.float64).T
        return components.variance_components(self.model, self.estimates, limits, level)

    @property
    def icc(self) -> "pd.Series[float]":
        """The latent correlation of two rows in one cluster, for each grouping."""
        return self.variance_components()["icc"]

    def random_effects(self) -> pd.DataFrame:
        """Conditional modes, with errors that take the parameters as known."""
        self._need_random_effects()
        return components.conditional_modes(self.model)

    @property
    def required_terms(self) -> tuple[Term, ...]:
        """Terms that also have a nominal, trend or random effect."""
        held = self.designs.keys() - {"location", "scale"}
        terms = {term for name in held for term in self.designs[name].formula.terms}
        return tuple(term for term in self.formula.terms if term in terms)

    @cached_property
    def _fitted(self) -> list[int]:
        """The positions of the model's parameters, which are all but the aliased ones."""
        positions = {name: at for at, name in enumerate(self.names)}
        return [positions[name] for name in self.model.names]

    @property
    def _values(self) -> Floats:
        """Where the search stopped, which is enough to predict from even if undetermined."""
        return self.estimates.values[self._fitted]

    @property
    def _interval_methods(self) -> tuple[str, ...]:
        return "auto", "wald", "profile"

    def _intervals(self, method: str | None) -> Mapping[str, Interval]:
        table = cache(partial(usual_limits, self.model, self.estimates))
        own = np.flatnonzero(self.estimates.has_role(Role.DEVIATION, Role.RATE))
        usual = {self.names[at]: Untested(table, at) for at in own.tolist()}
        return {**usual, **super()._intervals(method)}

    def _need_random_effects(self) -> None:
        if not self.random:
            raise InputError("This model has no random effects; add one, as in '+ (1 | school)'.")

    def _lengths(self) -> dict[str, int]:
        formula = self.formula
        if formula.random != self.designs["location"].formula.random:
            raise ValueError("The formula is not that of the designs.")
        effects = [tuple(self.model.columns(name)) for name in random_designs(formula)]
        if effects != [term.effects for term in self.random] or not self._fitted:
            raise ValueError("The designs are not those of the parameters.")
        return {"classes": len(self.levels), "cuts": len(self.levels) - 1}
