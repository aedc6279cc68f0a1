"""Opening a saved fit."""

from importlib import import_module
from typing import Any

from mismeasure.data.errors import InputError, quoted
from mismeasure.data.output import AnyPath
from mismeasure.saving.document import read_fit

# Every kind that a file may ask for, with its class under `methods`.
KINDS = {
    "contamination": "editing.result.ContaminationFit",
    "accuracy": "misclassification.indices.Accuracy",
    "counts": "misclassification.counts.CountRates",
    "instrument.bounds": "misclassification.instrument.bounded.BoundsFit",
    "instrument.choice": "misclassification.instrument.choice.ChoiceFit",
    "instrument.constant": "misclassification.instrument.constant.ConstantFit",
    "instrument.kernel": "misclassification.instrument.kernel.KernelFit",
    "instrument.second_report": "misclassification.instrument.bounded.SecondReportFit",
    "instrument.strata": "misclassification.instrument.strata.StrataFit",
    "ordinal": "ordinal.result.OrdinalFit",
    "prevalence": "misclassification.shares.Prevalence",
    "regression.design": "misclassification.by_design.DesignRegression",
    "regression.likelihood": "misclassification.by_likelihood.LikelihoodRegression",
    "regression.score": "misclassification.by_equation.ScoreRegression",
    "stereotype": "ordinal.stereotypes.StereotypeFit",
    "discriminant": "discriminant.result.Discriminant",
    "comparisons": "comparisons.result.Comparisons",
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
    module, _, name = KINDS[kind].rpartition(".")
    return getattr(import_module(f"mismeasure.methods.{module}"), name)
