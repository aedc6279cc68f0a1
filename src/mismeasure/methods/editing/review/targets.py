"""The accuracy asked of a review: thresholds and totals, by domain and response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arguments import whole_number
from mismeasure.data.arrays import Floats
from mismeasure.data.columns import label_of
from mismeasure.data.errors import InputError, check_choice, counted, listing, quoted, suggestion
from mismeasure.data.findings import Finding
from mismeasure.data.names import fold
from mismeasure.inference.intervals import critical_value

RULES = ("cautious", "expected")
LEVEL = 0.95
CANCELLING = 0.1  # a total below this share of its terms' sizes is mostly cancellation


@dataclass(frozen=True)
class ReviewOptions:
    """What the user asked of a review."""

    threshold: Any
    weights: Any
    totals: Any
    by: Any
    rule: str
    budget: int | None
    ids: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)
        if self.budget is not None:
            whole_number("budget", self.budget, 0)


@dataclass(frozen=True)
class ReviewTargets:
    responses: Sequence[str]
    domains: Sequence[str]  # empty without domains; the arrays then have one row
    thresholds: Floats  # (domains, responses)
    totals: Floats
    is_cautious: bool
    budget: int | None
    findings: tuple[Finding, ...]

    @classmethod
    def of(
        cls, options: ReviewOptions, responses: Sequence[str], domains: Sequence[str], added: Floats
    ) -> Self:
        """`added` holds the sums of the weighted predictions, and of their absolute values."""
        sums, sizes = added
        thresholds = by_domain(options.threshold, "threshold", responses, domains)
        if not ((thresholds > 0) & (thresholds < 1)).all():
            raise InputError("A threshold is a share of the total between 0 and 1; 0.01 is 1%.")
        is_given = options.totals is not None
        totals = by_domain(options.totals, "totals", responses, domains) if is_given else sums

        def named(mask: Any) -> str:
            return listing(
                quoted(responses[j]) + (f" in {quoted(domains[index])}" if domains else "")
                for index, j in np.argwhere(mask)
            )

        # A domain that has none of something has no error in it either.
        is_empty = (sizes == 0) & bool(domains)
        is_zero = (np.abs(totals) <= 1e-12 * sizes) & ~is_empty
        if is_zero.any():
            raise InputError(
                f"The total of {named(is_zero)} is 0, so an error cannot be a share of it; give a "
                "scale to measure against with totals=."
            )
        findings: tuple[Finding, ...] = ()
        is_cancelling = np.abs(totals) < CANCELLING * sizes
        if not is_given and is_cancelling.any():
            message = (
                f"Positive and negative values of {named(is_cancelling)} nearly cancel, so small "
                "errors are a large share of the total. Give a scale with totals=."
            )
            findings = (Finding("total_near_zero", message),)
        is_cautious = options.rule == "cautious"
        return cls(responses, domains, thresholds, totals, is_cautious, options.budget, findings)

    @property
    def z(self) -> float:
        return critical_value(LEVEL) if self.is_cautious else 0.0

    @property
    def inverse_totals(self) -> Floats:
        return np.divide(1, self.totals, out=np.zeros_like(self.totals), where=self.totals != 0)

    @property
    def urgency(self) -> Floats:
        """The cautious rule counts an error for more where the threshold is tighter."""
        if not self.is_cautious:
            return np.ones_like(self.totals)
        return np.asarray(self.thresholds.max() / self.thresholds)


def by_domain(value: Any, option: str, responses: Sequence[str], domains: Sequence[str]) -> Floats:
    """(domains, responses), from a number, a list, a mapping by response or one by domain."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("index")
    elif isinstance(value, pd.Series):
        value = value.to_dict()
    names = set(map(fold, responses))
    by_response = not isinstance(value, Mapping) or set(map(fold, value)) <= names
    if by_response or not domains:
        return np.tile(_by_response(value, option, responses), (len(domains) or 1, 1))
    given = {label_of(key): item for key, item in value.items()}
    if lacking := [quoted(domain) for domain in domains if domain not in given]:
        raise InputError(f"{option} names neither the responses nor the domain {listing(lacking)}.")
    return np.array([_by_response(given[domain], option, responses) for domain in domains])


def _by_response(value: Any, option: str, responses: Sequence[str]) -> Floats:
    if isinstance(value, Mapping):
        given = {fold(key): item for key, item in value.items()}
        for key in given.keys() - set(map(fold, responses)):
            raise InputError(f"{option} names {quoted(key)}; {suggestion(key, responses)}")
        if lacking := [quoted(name) for name in responses if fold(name) not in given]:
            raise InputError(f"{option} has no value for {listing(lacking)}.")
        value = [given[fold(name)] for name in responses]
    try:
        values = np.array(value, np.float64).ravel()
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise InputError(f"{option} must hold finite numbers, not {quoted(value)}.")
    if len(values) != len(responses) and (len(values) != 1 or option == "totals"):
        raise InputError(
            f"{option} has {counted(len(values), 'value')}, but the responses are "
            f"{listing(map(quoted, responses))}."
        )
    return np.broadcast_to(values, len(responses))
