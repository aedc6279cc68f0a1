"""Regression, prevalence, accuracy and counts when a two-valued label is sometimes wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mismeasure.methods.misclassification.counts import count_rates as count_rates
    from mismeasure.methods.misclassification.indices import accuracy as accuracy
    from mismeasure.methods.misclassification.regression import regress as regress
    from mismeasure.methods.misclassification.shares import prevalence as prevalence

# Names load on first use, so that the closed forms do not wait for Numba.
_HOMES = {
    "accuracy": "indices",
    "count_rates": "counts",
    "prevalence": "shares",
    "regress": "regression",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
