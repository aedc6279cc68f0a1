"""Opening a saved fit."""

from importlib import import_module
from typing import Any

from mismeasure.data.errors import InputError, quoted
from mismeasure.data.output import AnyPath
from mismeasure.inference.saving import read_fit

# Every class that a file may ask for, with its module under `methods`.
KINDS = {
    "OrdinalFit": "ordinal.result",
    "StereotypeFit": "ordinal.stereotypes",
    "Accuracy": "misclassification.indices",
    "BoundsFit": "misclassification.instrument.bounded",
    "ChoiceFit": "misclassification.instrument.choice",
    "Comparisons": "comparisons.result",
    "ConstantFit": "misclassification.instrument.constant",
    "ContaminationFit": "editing.result",
    "CountRates": "misclassification.counts",
    "DesignRegression": "misclassification.by_design",
    "Discriminant": "discriminant.result",
    "KernelFit": "misclassification.instrument.kernel",
    "LikelihoodRegression": "misclassification.by_likelihood",
    "Prevalence": "misclassification.shares",
    "ScoreRegression": "misclassification.by_equation",
    "SecondReportFit": "misclassification.instrument.bounded",
    "StrataFit": "misclassification.instrument.strata",
}


def load(path: AnyPath) -> Any:
    """A fit that `save` wrote. It predicts as the original did, but holds none of its data."""
    fit = read_fit(path, _class_of)
    try:
        str(fit.summary())
    except Exception as error:
        raise InputError(
            f"{quoted(path, 200)} is not a whole saved fit: its parts do not agree."
        ) from error
    return fit


def _class_of(kind: str) -> Any:
    if kind not in KINDS:
        return None
    return getattr(import_module(f"mismeasure.methods.{KINDS[kind]}"), kind)
