"""What all kinds of version 1 share."""

from typing import Any, TypeAlias

import numpy as np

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
