"""The accuracy asked of a review: thresholds and totals, by domain and response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arguments import real_number, whole_number
from mismeasure.data.arrays import Floats
from mismeasure.data.columns import label_of
from mismeasure.data.errors import InputError, check_choice, counted, listing, quoted, suggestion
from mismeasure.data.findings import Finding
from mismeasure.data.names import fold
from mismeasure.inference.intervals import critical_value
from mismeasure.methods.editing.review.domains import EVERYONE, DomainLabel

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
    ids: Sequence[str]
    tables: Sequence[Sequence[str]] | None  # the columns of each table of overlapping domains
    cutoff: float | None = None

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, RULES)
        if self.budget is not None:
            whole_number("budget", self.budget, 0)
        if self.cutoff is None:
            return
        if not real_number("cutoff", self.cutoff) > 0:
            raise InputError(f"cutoff is a score above 0, not {self.cutoff}.")
        if self.totals is None:
            raise InputError(
                "A cutoff needs the totals that its scores were shares of; give totals= (--totals)."
            )
        if self.budget is not None:
            raise InputError("Give a budget or a cutoff, not both.")


@dataclass(frozen=True)
class ReviewTargets:
    """Arrays are (domains, responses)."""

    options: ReviewOptions
    responses: Sequence[str]
    domains: Sequence[DomainLabel]
    thresholds: Floats
    totals: Floats
    widening: Floats  # of each variance, for the uncertainty of the model's parameters
    findings: tuple[Finding, ...]

    @classmethod
    def of(
        cls,
        options: ReviewOptions,
        responses: Sequence[str],
        domains: Sequence[DomainLabel],
        added: Floats,
    ) -> Self:
        """`added`, (domains, 2, p), holds the weighted sums of the values and of their sizes."""
        sums, sizes = added.swapaxes(0, 1)
        thresholds = by_domain(options.threshold, "threshold", responses, domains)
        if not ((thresholds > 0) & (thresholds < 1)).all():
            raise InputError("A threshold is a share of the total between 0 and 1; 0.01 is 1%.")
        is_given = options.totals is not None
        totals = by_domain(options.totals, "totals", responses, domains) if is_given else sums

        def named(mask: Any) -> str:
            return listing(total_name(responses[j], domains[at]) for at, j in np.argwhere(mask))

        # A domain that has none of something has no error in it either.
        is_empty = (sizes == 0) & bool(domains[0])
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
        return cls(options, responses, domains, thresholds, totals, np.ones(sums.shape), findings)

    @property
    def is_cautious(self) -> bool:
        return self.options.rule == "cautious"

    @property
    def inverse_totals(self) -> Floats:
        return np.divide(1, self.totals, out=np.zeros(self.totals.shape), where=self.totals != 0)

    @property
    def urgency(self) -> Floats:
        """What an error of one unit counts for: more where the threshold is tighter."""
        return np.asarray(abs(self.inverse_totals) * self.thresholds.max() / self.thresholds)

    @property
    def allowed(self) -> Floats:
        """The error that may stay, in the responses' own units."""
        return np.where(self.totals == 0, np.inf, self.thresholds * abs(self.totals))

    @property
    def caution(self) -> Floats:
        """Times a variance, the square of its margin."""
        return self.widening * (critical_value(LEVEL) ** 2 if self.is_cautious else 0.0)


def total_name(response: str, domain: DomainLabel) -> str:
    is_overall = not domain or domain[0] == EVERYONE
    return quoted(response) + ("" if is_overall else f" in {quoted(' '.join(domain))}")


def by_domain(
    value: Any, option: str, responses: Sequence[str], domains: Sequence[DomainLabel]
) -> Floats:
    """(domains, responses), from a number, a list, or mappings by table, domain and response."""
    tree = _resolved(value, option, responses, len(domains[0]))
    lines = []
    for label in domains:
        branch = tree
        for level, key in zip(["table", "domain"][-len(label) :], label, strict=False):
            if isinstance(branch, dict) and key not in branch:
                raise InputError(
                    f"{option} names neither the responses nor the {level} {quoted(key)}."
                )
            branch = branch[key] if isinstance(branch, dict) else branch
        lines.append(branch)
    return np.array(lines)


def _resolved(value: Any, option: str, responses: Sequence[str], depth: int) -> Any:
    """A value for each response; or, down to `depth` levels, a dict of such."""
    if isinstance(value, pd.DataFrame):
        value = value.stack()
    if isinstance(value, pd.Series):
        if value.index.nlevels > 1:
            value = {key: part.droplevel(0) for key, part in value.groupby(level=0)}
        else:
            value = value.to_dict()
    if not (depth and isinstance(value, Mapping)) or set(map(fold, value)) <= set(
        map(fold, responses)
    ):
        return _by_response(value, option, responses)
    return {
        label_of(key): _resolved(item, option, responses, depth - 1) for key, item in value.items()
    }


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
