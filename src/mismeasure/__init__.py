"""Statistics for data that is measured or classified wrongly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mismeasure.data.errors import InputError as InputError
    from mismeasure.data.io.file import File as File
    from mismeasure.data.knowledge import Misclassified as Misclassified
    from mismeasure.data.survey import Survey as Survey
    from mismeasure.loading import load as load
    from mismeasure.methods.classification.discriminant.api import bayes_error as bayes_error
    from mismeasure.methods.classification.discriminant.api import discriminant as discriminant
    from mismeasure.methods.classification.discriminant.estimators import (
        DiscriminantClassifier as DiscriminantClassifier,
    )
    from mismeasure.methods.classification.discriminant.estimators import (
        StepwiseSelector as StepwiseSelector,
    )
    from mismeasure.methods.classification.discriminant.selection import Stepwise as Stepwise
    from mismeasure.methods.classification.planning.api import error_moments as error_moments
    from mismeasure.methods.classification.planning.api import sample_size as sample_size
    from mismeasure.methods.comparisons.api import comparisons as comparisons
    from mismeasure.methods.descriptive.accuracy import accuracy as accuracy
    from mismeasure.methods.descriptive.counts import count_rates as count_rates
    from mismeasure.methods.descriptive.prevalence import prevalence as prevalence
    from mismeasure.methods.editing.contamination.api import contamination as contamination
    from mismeasure.methods.editing.contamination.mixture.model import (
        ContaminationModel as ContaminationModel,
    )
    from mismeasure.methods.editing.example import example_survey as example_survey
    from mismeasure.methods.editing.kinds.api import editing as editing
    from mismeasure.methods.editing.review.api import review as review
    from mismeasure.methods.ordinal.api import ordinal as ordinal
    from mismeasure.methods.ordinal.api import stereotype as stereotype
    from mismeasure.methods.ordinal.classes import percentile_classes as percentile_classes
    from mismeasure.methods.regression.api import regress as regress
    from mismeasure.methods.stepwise import stepwise as stepwise

__version__ = "0.1.0"

# Names load on first use, so that help text and one method do not pay for the others.
_HOMES = {
    "InputError": "data.errors",
    "File": "data.io.file",
    "Misclassified": "data.knowledge",
    "Survey": "data.survey",
    "load": "loading",
    "comparisons": "methods.comparisons.api",
    "Stepwise": "methods.classification.discriminant.selection",
    "bayes_error": "methods.classification.discriminant.api",
    "discriminant": "methods.classification.discriminant.api",
    "error_moments": "methods.classification.planning.api",
    "sample_size": "methods.classification.planning.api",
    "DiscriminantClassifier": "methods.classification.discriminant.estimators",
    "StepwiseSelector": "methods.classification.discriminant.estimators",
    "ContaminationModel": "methods.editing.contamination.mixture.model",
    "editing": "methods.editing.kinds.api",
    "example_survey": "methods.editing.example",
    "contamination": "methods.editing.contamination.api",
    "review": "methods.editing.review.api",
    "accuracy": "methods.descriptive.accuracy",
    "count_rates": "methods.descriptive.counts",
    "prevalence": "methods.descriptive.prevalence",
    "regress": "methods.regression.api",
    "ordinal": "methods.ordinal.api",
    "percentile_classes": "methods.ordinal.classes",
    "stereotype": "methods.ordinal.api",
    "stepwise": "methods.stepwise",
}

# The estimators for scikit-learn need that extra, and so are imported only by name.
__all__ = sorted(_HOMES.keys() - {"DiscriminantClassifier", "StepwiseSelector"})


def __dir__() -> list[str]:
    return sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mismeasure' has no attribute {name!r}")
    return getattr(import_module(f"mismeasure.{_HOMES[name]}"), name)
