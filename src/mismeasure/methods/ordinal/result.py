"""A fitted cumulative link model, and all that can be asked of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.dataset import Data
from mismeasure.data.errors import InputError, check_choice, check_fraction
from mismeasure.data.formula.parse import Formula, Term
from mismeasure.data.records import NOT_SAVED
from mismeasure.display.summary import Summary
from mismeasure.inference.identifiability import without
from mismeasure.methods.ordinal import components, plots, summary
from mismeasure.methods.ordinal.checks import goodness
from mismeasure.methods.ordinal.checks import terms as checks
from mismeasure.methods.ordinal.checks.sensitivity import RATES, sensitivity
from mismeasure.methods.ordinal.findings import aliased, diagnose, refuse_outliers
from mismeasure.methods.ordinal.fitting import Solution, solve
from mismeasure.methods.ordinal.intervals import (
    approximate_limits,
    degrees_of_freedom,
    needs_profile,
)
from mismeasure.methods.ordinal.options import Request
from mismeasure.methods.ordinal.stereotype import StereotypeFit
from mismeasure.models.mixed.model import Model, Role
from mismeasure.models.mixed.prediction import predict, prediction_frame, rows_to_predict
from mismeasure.models.mixed.profiles import profile
from mismeasure.results import anova as comparison
from mismeasure.results.effects import marginal_effects
from mismeasure.results.grid import Covariates
from mismeasure.results.legacy import PresentedFit
from mismeasure.results.result import recorded, require_rows
from mismeasure.results.sensitivity import Sensitivity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("auto", "wald", "profile")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OrdinalFit(PresentedFit):
    """The result of `mm.ordinal`.

    `values` and the arrays beside it follow `model.names`. They lack aliased columns, and hold
    where the search stopped for a parameter that is undetermined, which is enough to predict from.
    """

    kind = "ordinal"

    model: Model
    values: Floats
    value_covariance: Floats
    degrees: Floats
    profiled: Bools  # whether the default interval is a profile interval
    nodes: int
    cluster: str | None
    saved_limits: Floats | None = None  # the default 95% limits, once the rows are gone
    solution: Solution | None = field(default=None, metadata=NOT_SAVED)

    @classmethod
    def of(cls, request: Request) -> Self:
        solution = solve(request)
        refuse_outliers(solution)
        model, fitted, cuts = solution.model, solution.estimate, len(solution.model.levels) - 1
        location = [*model.location.names, *aliased(solution)]
        location.sort(key=model.location.design.names.index)
        names = [*model.names[:cuts], *location, *model.names[cuts + len(model.location.kept) :]]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"Two parameters would be called {twice!r}; rename the column.")
        at = pd.Index(model.names).get_indexer(pd.Index(names))
        hidden = (at < 0) | fitted.undetermined[at]
        estimates, covariance = without(hidden, fitted.values[at], fitted.covariance[at][:, at])
        return cls(
            names=tuple(names),
            estimates=estimates,
            covariance=covariance,
            nobs=request.nobs,
            row_count=request.row_count,
            loglik=fitted.loglik,
            n_parameters=len(fitted.values) - fitted.flat * fitted.is_structural,
            convergence=fitted.convergence,
            undetermined=tuple(np.compress(hidden, names).tolist()),
            findings=diagnose(solution),
            model=model,
            values=fitted.values,
            value_covariance=fitted.covariance,
            degrees=degrees_of_freedom(model, solution.sample),
            profiled=needs_profile(model, fitted) & (request.cluster is None),
            nodes=fitted.nodes,
            cluster=request.cluster,
            solution=solution,
        )

    @property
    def request(self) -> Request | None:
        return self.solution.request if self.solution else None

    @property
    def levels(self) -> tuple[str, ...]:
        return self.model.levels

    @property
    def coef(self) -> "pd.Series[float]":
        return self.params[self.named(Role.LOCATION)]

    @property
    def thresholds(self) -> "pd.Series[float]":
        return self.params[self.named(Role.THRESHOLD)]

    @property
    def matrix(self) -> pd.DataFrame:
        """P(recorded | true), as given or estimated."""
        chances = self.model.matrix(np.array(self.params[self.model.names], np.float64))
        table = pd.DataFrame(chances, list(self.levels), list(self.levels))
        return table.rename_axis(index="true", columns="recorded")

    def named(self, *roles: Role) -> list[str]:
        """The names of the parameters in these roles."""
        role_of = dict(zip(self.model.names, self.model.roles, strict=True))
        return [name for name in self.names if role_of.get(name, Role.LOCATION) in roles]

    def conf_int(self, level: float = 0.95, method: str = "auto") -> pd.DataFrame:
        """By "wald" or "profile". "auto" profiles only where standard errors would mislead."""
        check_choice("method", method, METHODS)
        check_fraction("level", level)
        if (level, method) not in self._limits:
            self._limits[level, method] = self._compute_limits(level, method)
        table = pd.DataFrame(self._limits[level, method].T, self.model.names, ["lower", "upper"])
        return table.drop(list(self.undetermined), errors="ignore").reindex(list(self.names))

    @recorded
    def with_profile_intervals(self) -> Self:
        """The same fit, with profile intervals throughout its tables, summary and report."""
        return replace(self, profiled=self._can_be_profiled())

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        table = super().tidy(level)
        degrees = pd.Series(self.degrees, self.model.names).reindex(table.index)
        return table.assign(pvalue=2 * stdtr(degrees, -table["statistic"].abs()))

    def odds_ratios(self, level: float = 0.95, method: str = "auto") -> pd.DataFrame:
        """The factor by which one more unit multiplies the odds of a higher category.

        A nominal covariate has one for each threshold; a trend's is per step of its scores.
        """
        if self.model.link != "logit":
            raise InputError(f"Odds ratios need the logit link, not {self.model.link}.")
        table = pd.concat([self.params.rename("odds_ratio"), self.conf_int(level, method)], axis=1)
        nominal = self.named(Role.NOMINAL)
        table.loc[nominal] = -table.loc[nominal, ["odds_ratio", "upper", "lower"]].to_numpy()
        with np.errstate(over="ignore"):
            table = table.loc[self.named(Role.LOCATION, Role.NOMINAL, Role.TREND)].apply(np.exp)
        return table.rename_axis("term")

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """For each grouping: clusters, latent variance and its share, icc and its limits."""
        self._need_random_effects()
        limits = self.conf_int(level).loc[self.model.names].to_numpy(np.float64).T
        uncertainty = self.value_covariance, limits
        return components.variance_components(self.model, self.values, *uncertainty, level)

    @property
    def icc(self) -> "pd.Series[float]":
        """The latent correlation of two rows in one cluster, for each grouping."""
        return self.variance_components()["icc"]

    def random_effects(self) -> pd.DataFrame:
        """Conditional modes, with errors that take the parameters as known."""
        self._need_random_effects()
        return components.conditional_modes(self.model)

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
        dataset, unseen = rows_to_predict(data, self._inputs(), self.request)
        chances, notes = predict(self.model, self.values, dataset, effects, unseen)
        if recorded:
            chances = chances @ self.model.matrix(self.values)
        return prediction_frame(chances, self.levels, dataset.index).assign(**notes)

    def marginal_effects(self, effects: str = "marginal", level: float = 0.95) -> pd.DataFrame:
        """The mean change in each category's probability: per unit, or from the reference level."""
        check_choice("effects", effects, ("marginal", "zero"))
        return marginal_effects(require_rows(self.solution), self.degrees, effects, level)

    @recorded
    def goodness_of_fit(
        self, groups: int = 10, within: str | None = None
    ) -> goodness.GoodnessOfFit:
        """Test whether groups by predicted mean score, formed within clusters, add to the model."""
        return goodness.goodness_of_fit(require_rows(self.solution), groups, within)

    @recorded
    def proportional_odds_test(self) -> checks.TermCheck:
        """Test that every effect is the same at all thresholds: overall, by term, and Brant's."""
        return checks.proportional_odds(require_rows(self.solution))

    @recorded
    def scale_test(self) -> checks.TermCheck:
        """Test that no covariate changes the spread of the latent variable."""
        return checks.constant_scale(require_rows(self.solution))

    @recorded
    def compare(self, *others: "OrdinalFit | StereotypeFit") -> comparison.Comparison:
        """AIC and BIC of fits to the same rows, with likelihood-ratio tests of nested ones."""
        return comparison.compare([self, *others])

    @recorded
    def alternatives(self) -> comparison.Comparison:
        """Compare proportional odds with trend odds, nominal effects and the stereotype model."""
        request, every = require_rows(self.request), Formula(terms=self.formula.terms)
        if len(self.levels) < 3 or not every.terms:
            raise InputError("The models differ only with three categories and a covariate.")
        if request.nominal.terms or request.trend.terms:
            raise InputError("Start from a fit without nominal or trend effects.")
        fits: dict[str, OrdinalFit | StereotypeFit] = {
            "proportional odds": self,
            "trend odds": self.of(replace(request, trend=every)),
        }
        if len(self.levels) > 3:
            fits["nominal effects"] = self.of(replace(request, nominal=every))
        if not any([self.formula.random, self.formula.offsets, request.error, request.scale.terms]):
            fits["stereotype"] = StereotypeFit.of(request)
        return comparison.compare(list(fits.values()), list(fits))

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
        solution = require_rows(self.solution)
        return sensitivity(solution, self.degrees, term, {"down": down, "up": up}, threshold, level)

    @property
    def formula(self) -> Formula:
        return self.model.formula

    @property
    def required_terms(self) -> tuple[Term, ...]:
        """Terms that also have a nominal, trend or random effect."""
        held = [p for p in self.model.parts[1:] if p is not self.model.scale]
        terms = {term for part in held for term in part.design.formula.terms}
        return tuple(term for term in self.formula.terms if term in terms)

    @property
    def has_likelihood(self) -> bool:
        return self.cluster is None

    def parameters_of(self, term: Term) -> list[str]:
        return self.model.location.names_of(term)

    def degrees_of(self, names: Sequence[str]) -> float:
        """The fewest degrees of freedom of these parameters: finite if only clusters inform one."""
        return float(min(self.degrees[self.model.names.index(name)] for name in names))

    def refit(self, terms: str | Sequence[str | Term]) -> Self:
        """The same rows and options with other fixed terms, as "a + b" or a list."""
        return self.of(require_rows(self.request).with_terms(terms))

    def _contestant(self, laplace: bool = False) -> comparison.Contestant:
        request, model = require_rows(self.request), self.model
        if laplace and self.nodes > 1:
            return self.of(replace(request, nodes=1))._contestant()
        # A nominal effect holds a trend, and both hold one effect for all thresholds.
        implied = {name for n in model.nominal.names for name in (n, f"trend({n})")}
        recording = model.recording
        if recording.is_free:
            implied |= {"down", "up", "down_and_up"}
        return comparison.Contestant(
            label=request.label,
            fit=self,
            request=request,
            family=(model.link, frozenset(self.formula.offsets), recording.known.tobytes()),
            parameters=frozenset([*model.names, *implied]),
            bounded=frozenset(self.named(Role.DEVIATION, Role.RATE)),
            is_laplace=bool(model.random) and self.nodes == 1,
            validation=recording.counts.sum(),
        )

    def _need_random_effects(self) -> None:
        if not self.model.random:
            raise InputError("This model has no random effects; add one, as in '+ (1 | school)'.")

    def _can_be_profiled(self) -> Bools:
        if not self.has_likelihood:
            raise InputError("Profile intervals would ignore the clusters; use Wald intervals.")
        return ~require_rows(self.solution).estimate.undetermined

    @cached_property
    def _limits(self) -> dict[tuple[float, str], Floats]:
        return {} if self.saved_limits is None else {(0.95, "auto"): self.saved_limits}

    def _compute_limits(self, level: float, method: str) -> Floats:
        errors = np.sqrt(self.value_covariance.diagonal())
        limits = approximate_limits(self.model, self.values, errors, self.degrees, level)
        wanted = self.profiled & (method == "auto")
        if method == "profile":
            wanted = self._can_be_profiled()
        if not wanted.any():
            return limits
        solution = require_rows(self.solution)
        profiled = profile(solution.sample, solution.estimate, self.model.roles, wanted, level)
        return np.where(wanted, profiled, limits)

    def _tested_against_zero(self) -> list[bool]:
        tested = self.named(Role.LOCATION, Role.NOMINAL, Role.TREND, Role.SCALE)
        return [name in tested for name in self.names]

    def _for_saving(self) -> Self:
        self.conf_int()
        return replace(self, saved_limits=self._limits[0.95, "auto"])

    def _is_consistent(self) -> bool:
        size = len(self.model.names)
        shapes = {self.values.shape, self.degrees.shape, self.profiled.shape}
        is_square = self.value_covariance.shape == (size, size)
        return super()._is_consistent() and shapes == {(size,)} and is_square

    def _inputs(self) -> list[str]:
        return self.model.covariates

    def _outcome(self) -> str:
        return self.model.response

    def _content(self) -> dict[str, Any]:
        content = {"formula": str(self.formula), "link": self.model.link, "levels": self.levels}
        more: dict[str, Any] = {}
        if self.model.link == "logit":
            more["odds_ratios"] = self.odds_ratios()
        if self.model.random:
            more |= {"quadrature": self.nodes, "variance_components": self.variance_components()}
        if not self.model.recording.is_exact:
            more["matrix"] = self.matrix
        return content | super()._content() | more

    def _summary(self) -> Summary:
        return summary.describe(self)

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        drawn: dict[str, Callable[..., Figure]] = {}
        if self.solution and self.model.covariates:
            predicted = partial(self.predict, effects="marginal")
            covariates = partial(Covariates.of, self.solution.request, self.model.parts)
            drawn["probabilities"] = partial(
                plots.probabilities, predicted, covariates, self._outcome()
            )
        if self.model.random:
            drawn["clusters"] = partial(plots.clusters, self.model)
        if (solution := self.solution) and self.model.covariates:
            drawn["fit"] = lambda groups=10, within=None: plots.observed_and_expected(
                *goodness.grouped_counts(solution, groups, within)
            )
        return drawn
