"""What all kinds of version 1 share."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from mismeasure.data.arrays import Floats
from mismeasure.inference.intervals import two_sided
from mismeasure.saving.values import decode

Record: TypeAlias = dict[str, Any]


def unpacked(data: Any) -> Any:
    """JSON with its arrays as arrays, and without the names of classes."""
    if isinstance(data, list):
        return list(map(unpacked, data))
    if not isinstance(data, dict):
        return data
    if "$float" in data:
        return decode(data, float)
    if data.keys() == {"shape", "order", "values"} and isinstance(data["order"], str):
        order: Any = data["order"]
        return np.array(unpacked(data["values"])).reshape(data["shape"], order=order)
    return {key: unpacked(item) for key, item in data.items() if key != "$type"}


def parameter(name: str, role: str, **more: Any) -> Record:
    return {"name": name, "role": role, **more}


def gather_estimates(fit: Record, parameters: list[Record], **more: Any) -> None:
    """Move the keys that every fit had into one record. `more` adds to it, or overrules."""
    names, undetermined = fit.pop("names"), fit.pop("undetermined")
    fit["estimates"] = {
        "parameters": parameters,
        "values": fit["estimates"],
        "undetermined": np.array([name in undetermined for name in names], bool),
        "covariance": fit.pop("covariance"),
        "df": np.full(len(names), np.inf),
        **more,
    }


def effects_of(design: Record, kept: Iterable[int] | None = None) -> list[Record]:
    """One for each column. A column that is not `kept` is aliased, and belongs to no term."""
    terms = [*design["formula"]["terms"], None]
    kept = range(len(design["names"])) if kept is None else kept
    return [
        parameter(name, "effect", term=terms[term] if at in kept else None)
        for at, (name, term) in enumerate(zip(design["names"], design["term_of"], strict=True))
    ]


def rate(name: str) -> Record:
    return parameter(name, "rate", bounds=[0.0, 1.0])


def keep_profiles(fit: Record, limits: Mapping[str, Floats]) -> None:
    """Beside a profile stood Wald's p-value. It stays unless it contradicts the interval."""
    estimates, fit["profiled"], fit["intervals"] = fit["estimates"], list(limits), {}
    for at, own in enumerate(estimates["parameters"]):
        if own["name"] in limits:
            (lower, upper), df = limits[own["name"]], estimates["df"][at]
            with np.errstate(all="ignore"):
                statistic = estimates["values"][at] / np.sqrt(estimates["covariance"][at, at])
            pvalue = two_sided(statistic, df).item()
            if (pvalue < 0.05) != (lower > 0 or upper < 0):
                statistic = pvalue = np.nan
            tested = {"statistic": statistic, "df": df, "pvalue": pvalue}
            fit["intervals"][own["name"]] = {"lower": lower, "upper": upper, **tested}
