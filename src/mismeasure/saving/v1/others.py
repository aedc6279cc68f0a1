"""Version 1 of prevalence, accuracy and rates of events."""

import numpy as np

from mismeasure.saving.v1.common import Record, gather_estimates, parameter, rate


def prevalence(fit: Record) -> None:
    del fit["cells"]["row_count"]
    gather_estimates(fit, [parameter(name, "quantity", bounds=[0.0, 1.0]) for name in fit["names"]])


def accuracy(fit: Record) -> None:
    rows = fit["cells"].pop("row_count")
    fit["is_complete"] = fit["cells"]["n_checked"] == rows["total"] - sum(rows["left_out"].values())
    bounds = {name: [0.0, np.inf] for name in ("lr_positive", "lr_negative", "odds_ratio")}
    bounds["youden"] = [-1.0, 1.0]
    gather_estimates(
        fit,
        [parameter(name, "quantity", bounds=bounds.get(name, [0.0, 1.0])) for name in fit["names"]],
    )


def counts(fit: Record) -> None:
    rates = [parameter(name, "quantity", bounds=[0.0, np.inf]) for name in fit["names"][:2]]
    gather_estimates(fit, [*rates, *map(rate, fit["names"][2:])])
