"""Version 1 of the format, turned into version 2. It imports no method and fits nothing.

Version 1 wrote each record under the name of its class. Those names are not unique, so only the
outermost is read, and the others are known by their place.
"""

from collections.abc import Callable
from typing import Any

from mismeasure.data.errors import quoted
from mismeasure.saving.v1 import instrument, ordinal, others, regression
from mismeasure.saving.v1.common import Record, unpacked
from mismeasure.saving.values import Damaged, encode

# For each class: the kind that it became, and what changes its record in place.
_KINDS: dict[str, tuple[str, Callable[[Record], object]]] = {
    "Accuracy": ("accuracy", others.accuracy),
    "BoundsFit": ("instrument.bounds", instrument.bounds),
    "ChoiceFit": ("instrument.choice", instrument.choice),
    "Comparisons": ("comparisons", others.comparisons),
    "ConstantFit": ("instrument.constant", instrument.constant),
    "ContaminationFit": ("contamination", others.contamination),
    "CountRates": ("counts", others.counts),
    "DesignRegression": ("regression.design", regression.score),
    "Discriminant": ("discriminant", others.discriminant),
    "KernelFit": ("instrument.kernel", instrument.shared),
    "LikelihoodRegression": ("regression.likelihood", regression.likelihood),
    "OrdinalFit": ("ordinal", ordinal.cumulative),
    "Prevalence": ("prevalence", others.prevalence),
    "ScoreRegression": ("regression.score", regression.score),
    "SecondReportFit": ("instrument.second_report", instrument.bounds),
    "StereotypeFit": ("stereotype", ordinal.stereotype),
    "StrataFit": ("instrument.strata", instrument.shared),
}


def migrated(content: Any) -> Any:
    """The `fit` of a version-1 file as that of version 2. Shared keys may stand under "state"."""
    if content["$type"] not in _KINDS:
        raise Damaged(f"{quoted(content['$type'])} is no kind of fit in version 1")
    kind, change = _KINDS[content["$type"]]
    try:
        fit = unpacked(content)
        fit["rows"] = fit.pop("row_count")
        change(fit)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Damaged("its parts do not agree") from error
    return {"kind": kind, "state": encode(fit)}
