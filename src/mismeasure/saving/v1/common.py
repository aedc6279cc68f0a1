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
        return np.array(unpacked(data["values"])).reshape(data["shape"], order=data["order"])
    return {key: unpacked(item) for key, item in data.items() if key != "$type"}
