"""Opening a saved fit."""

from importlib import import_module
from typing import Any

from mismeasure.data.errors import InputError, quoted
from mismeasure.data.io.output import AnyPath
from mismeasure.saving.document import read_fit

# Every kind that a file may ask for, with its class under `methods`.
KINDS = {
    "editing": "editing.kinds.result.EditingFit",
    "contamination": "editing.contamination.result.ContaminationFit",
    "accuracy": "descriptive.accuracy.Accuracy",
    "counts": "descriptive.counts.CountRates",
    "instrument.bounds": "regression.instrument.fits.bounded.BoundsFit",
    "instrument.choice": "regression.instrument.fits.choice.ChoiceFit",
    "instrument.constant": "regression.instrument.fits.constant.ConstantFit",
    "instrument.kernel": "regression.instrument.fits.kernel.KernelFit",
    "instrument.second_report": "regression.instrument.fits.bounded.SecondReportFit",
    "instrument.strata": "regression.instrument.fits.strata.StrataFit",
    "ordinal": "ordinal.result.OrdinalFit",
    "prevalence": "descriptive.prevalence.Prevalence",
    "regression.design": "regression.estimators.TwoPhaseRegression",
    "regression.likelihood": "regression.estimators.LikelihoodRegression",
    "regression.score": "regression.estimators.ScoreRegression",
    "stereotype": "ordinal.stereotype.StereotypeFit",
    "discriminant": "classification.discriminant.result.Discriminant",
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
