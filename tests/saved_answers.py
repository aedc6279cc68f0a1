"""What a loaded fit answers. Beside each file of tests/saved stands what its release answered."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

import mismeasure as mm

KEPT = Path(__file__).with_name("saved")
# The documented attributes, and the methods that need no argument.
DOCUMENTED = [
    *["to_dict", "params", "std_errors", "cov", "undetermined", "nobs", "loglik", "aic", "bic"],
    *["call", "method", "rates", "naive", "at_boundary", "identification", "tuning", "n_checked"],
    *["differential_test", "no_error_test", "link_check", "estimate", "raw", "confusion"],
    *["first_stage_f", "reduced_form_f", "comparison", "misclassification_test", "no_effect_test"],
    *["overidentification_test", "admissible", "discriminant", "distance", "prevalence", "strata"],
    *["by_bandwidth", "bandwidth", "trim", "average_effect", "bounds", "draws", "coef", "levels"],
    *["thresholds", "nodes", "odds_ratios", "variance_components", "random_effects", "matrix"],
    *["sigma", "coef_errors", "sigma_errors", "rate", "inflation", "unit_shares", "n_outliers"],
    *["selected", "steps", "wilks", "canonical", "centroids", "distances", "box_m", "fisher"],
    *["depth", "medoid", "table", "error_rate", "repeats"],
]


def answers(fit):
    """Whatever needs the rows, or does not apply, is left out."""
    questions = {name: lambda name=name: _asked(fit, name) for name in DOCUMENTED}
    questions["conf_int(0.9)"] = lambda: fit.conf_int(0.9)
    questions["predict"] = lambda: fit.predict(KEPT / "rows.csv")
    found = {}
    for name, question in questions.items():
        try:
            found[name] = _plain(question())
        except (AttributeError, mm.InputError):
            continue
    return found


def _asked(fit, name):
    value = getattr(fit, name)
    return value() if callable(value) else value


def _plain(value):
    if isinstance(value, pd.DataFrame):
        value = dict(zip(value.index, value.to_dict("records"), strict=True))
    elif isinstance(value, pd.Series):
        value = value.to_dict()
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif dataclasses.is_dataclass(value):
        value = dataclasses.asdict(value)
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)
