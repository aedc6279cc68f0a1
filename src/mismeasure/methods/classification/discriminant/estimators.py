"""A scikit-learn classifier and feature selector, over the core of `mm.discriminant`."""

from typing import Any, Self

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.columns import label_of
from mismeasure.data.errors import InputError, check_limit
from mismeasure.methods.classification.discriminant.frame import MAX_GROUPS, PredictorColumns
from mismeasure.methods.classification.discriminant.rule import TrainedRule, fit_rule
from mismeasure.methods.classification.discriminant.selection import Stepwise, stepwise_of
from mismeasure.methods.classification.scatter import GroupedRows

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ImportError("This needs scikit-learn: pip install scikit-learn") from error


class _RuleEstimator(BaseEstimator):  # type: ignore[misc]
    select: Stepwise | str | None

    def _train(
        self, X: Any, y: Any, rule: str = "linear", priors: Any = "proportional", costs: Any = None
    ) -> TrainedRule:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class.")
        check_limit("classes", len(self.classes_), MAX_GROUPS)
        names = tuple(getattr(self, "feature_names_in_", (f"x{j}" for j in range(X.shape[1]))))
        grouped = GroupedRows.of(np.ascontiguousarray(X.T), codes, len(self.classes_))
        levels, stepwise = tuple(map(label_of, self.classes_)), stepwise_of(self.select)
        predictors = PredictorColumns(names, np.full(len(names), -1))
        return fit_rule(grouped, levels, predictors, rule, priors, costs, stepwise)[1]


class DiscriminantClassifier(ClassifierMixin, _RuleEstimator):  # type: ignore[misc]
    """Takes the settings of `mm.discriminant`. `selected_` holds the positions of its variables."""

    def __init__(
        self,
        rule: str = "linear",
        priors: Any = "proportional",
        costs: Any = None,
        select: Stepwise | str | None = None,
    ) -> None:
        self.rule = rule
        self.priors = priors
        self.costs = costs
        self.select = select

    def fit(self, X: Any, y: Any) -> Self:
        self.rule_ = self._train(X, y, self.rule, self.priors, self.costs).rule
        self.selected_, self.priors_ = self.rule_.columns, self.rule_.priors
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return self.rule_.posterior(X.T[self.selected_]).T

    def predict(self, X: Any) -> Any:
        posterior = self.predict_proba(X)
        return self.classes_[self.rule_.decide(posterior.T)]

    @property
    def coef_(self) -> Floats:
        """Of a linear rule for two classes, which calls the second where the score is above 0."""
        slopes = np.zeros((1, self.n_features_in_))
        slopes[0, self.selected_] = self._boundary()[0]
        return slopes

    @property
    def intercept_(self) -> Floats:
        return np.array([self._boundary()[1]])

    def _boundary(self) -> tuple[Floats, float]:
        if not self.rule_.has_boundary:
            raise AttributeError("Only a linear rule for two classes has coef_ and intercept_.")
        return self.rule_.boundary()


class StepwiseSelector(SelectorMixin, _RuleEstimator):  # type: ignore[misc]
    """Keeps the variables that `select` chooses. `selected_` holds them in order of entry."""

    def __init__(self, select: Stepwise | str = "both") -> None:
        self.select = select

    def fit(self, X: Any, y: Any) -> Self:
        self.selected_ = self._train(X, y).rule.columns
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
