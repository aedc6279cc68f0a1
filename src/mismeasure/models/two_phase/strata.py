"""Groups of rows that had the same probability of being checked, found from the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import xlogy

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import Groups
from mismeasure.data.errors import InputError
from mismeasure.data.findings import Finding
from mismeasure.data.formula.design import INTERCEPT
from mismeasure.models.labelled import LabelledFrame

# Twice the log-likelihood ratio that makes a cut; chance reaches it about once in 500 times.
CUT_EVIDENCE = 17.0
# A numeric outcome is also halved, this many times, while each half keeps this many checked rows.
HALVINGS, CHECKED_PER_HALF = 5, 15
COVARIATE_EVIDENCE = 4.0  # standard errors
FEW_CHECKED = 5


@dataclass(frozen=True)
class Strata:
    rows: LabelledFrame
    codes: Ints
    names: tuple[str, ...]
    by: tuple[str, ...]  # the columns that tell them apart

    @classmethod
    def single(cls, rows: LabelledFrame) -> "Strata":
        return cls(rows, np.zeros(len(rows.truth), np.intp), ("",), ())

    @classmethod
    def of(cls, rows: LabelledFrame, columns: Sequence[str], groups: Groups) -> "Strata":
        names = tuple(f"{':'.join(columns)} = {label}" for label in groups.labels)
        return cls(rows, groups.codes, names, tuple(columns))

    @cached_property
    def checked_codes(self) -> Ints:
        return self.codes[self.rows.checked_rows]

    @cached_property
    def sizes(self) -> Floats:
        return np.asarray(np.bincount(self.codes, self.rows.frame.weights, len(self.names)))

    @cached_property
    def counts(self) -> Floats:
        """Of checked rows."""
        return self._totals(1.0)

    def means(self, values: Floats) -> Floats:
        """Of values that the checked rows have."""
        return np.asarray(self._totals(values) / self.counts.clip(1e-300))

    def shares_checked(self) -> Floats:
        """A stratum of which nothing is known is refused."""
        sizes, counts = self.sizes, self.counts
        for at in np.flatnonzero((counts == 0) & (sizes > 0)):
            raise InputError(
                f"No row with {self.names[at]} is checked (0 of {sizes[at]:,.0f}), so "
                "nothing shows their true values. Check some; or give probability= if they had a "
                'chance of being checked; or use method="likelihood", which assumes more.'
            )
        return np.asarray(counts / np.where(sizes > 0, sizes, 1))

    def findings(self) -> list[Finding]:
        sizes, counts = self.sizes, self.counts
        thin = list(compress(self.names, (counts < FEW_CHECKED) & (sizes > 2 * counts)))
        message = (
            f"Fewer than {FEW_CHECKED} rows are checked where {'; and where '.join(thin[:3])}, so "
            "the intervals may be too narrow. Check more rows there."
        )
        return [Finding("thin_stratum", message)] if any(thin) else []

    def crossed(self, name: str, values: Floats, labels: tuple[str, str]) -> "Strata":
        names = (_joined(old, f"{name} = {label}") for old in self.names for label in labels)
        return self._divided(name, 2 * self.codes + (values == 1), tuple(names))

    def cut(self, name: str, values: Floats, halvings: int = 0) -> "Strata":
        """Each stratum divided where the share of checked rows changes with `values`."""
        checked, weights = ~np.isnan(self.rows.truth), self.rows.frame.weights
        codes, names = np.zeros_like(self.codes), list[str]()
        for code, old in enumerate(self.names):
            members = np.flatnonzero(self.codes == code)
            levels, at = np.unique(values[members], return_inverse=True)
            sizes, counts = (
                np.r_[0, np.bincount(at, part[members]).cumsum()]
                for part in (weights, weights * checked)
            )
            cuts = list(_cuts(sizes, counts, 0, len(levels), halvings))
            codes[members] = len(names) + np.searchsorted(cuts, at, side="right")
            spans = zip([0, *cuts], [*cuts, len(levels)], strict=True)
            names += [_joined(old, _span(name, levels, *s)) for s in spans] if cuts else [old]
        return self._divided(name, codes, tuple(names)) if len(names) > len(self.names) else self

    def _divided(self, column: str, codes: Ints, names: tuple[str, ...]) -> "Strata":
        return replace(self, codes=codes, names=names, by=(*self.by, column))

    def _totals(self, values: Floats | float) -> Floats:
        weighted = self.rows.frame.weights[self.rows.checked_rows] * values
        return np.asarray(np.bincount(self.checked_codes, weighted, len(self.names)))


def find_strata(rows: LabelledFrame) -> Strata:
    """By label and outcome, and by any covariate on which checking evidently depended."""
    coarse = Strata.single(rows).crossed(rows.error.column, rows.label.values, rows.label.labels)
    outcome = rows.frame.formula.single_response()
    is_numeric = not rows.is_outcome and not np.isin(rows.outcome, (0, 1)).all()
    if not rows.is_outcome and not is_numeric:
        coarse = coarse.crossed(outcome, rows.outcome, rows.outcome_labels or ("0", "1"))

    def finished(strata: Strata) -> Strata:
        return strata.cut(outcome, rows.outcome, HALVINGS) if is_numeric else strata

    usual = finished(coarse)
    (design, covariates), suspects = rows.covariates, list(_suspects(rows, usual))
    # Covariates cut before a numeric outcome does, while the strata are large enough to show where.
    for at in suspects:
        coarse = coarse.cut(design.names[at], covariates[:, at])
    return finished(coarse) if suspects else usual


def _suspects(rows: LabelledFrame, strata: Strata) -> Iterator[int]:
    """The covariates that predict checking within the strata, by a score test."""
    seen, sampling, (design, covariates) = rows.checked_rows, rows.frame.sampling, rows.covariates
    weights = sampling.weights
    shares, means = strata.shares_checked(), weights @ covariates / weights.sum()
    surprise = (-shares)[strata.codes] * weights
    surprise[seen] += weights[seen]
    variances = surprise[seen] @ (covariates.take(seen, axis=0) - means) ** 2
    evidence = (surprise @ covariates - surprise.sum() * means) ** 2 / COVARIATE_EVIDENCE**2
    for at in np.flatnonzero(
        (evidence > variances) & np.not_equal(design.names, INTERCEPT)
    ).tolist():
        if not sampling.is_independent:  # whole clusters may have been chosen
            sums = sampling.unit_totals(surprise / weights * (covariates[:, at] - means[at]))
            if evidence[at] < sampling.unit_counts @ sums**2:
                continue
        yield at


def _cuts(sizes: Floats, counts: Floats, start: int, end: int, halvings: int) -> Iterator[int]:
    """Binary segmentation of the levels from `start` to `end`; the totals are cumulative."""
    size, count = sizes[start : end + 1] - sizes[start], counts[start : end + 1] - counts[start]
    # The best cut is always next to a checked level.
    places = 1 + np.flatnonzero(count[2:] > count[:-2])
    if not len(places):
        return
    size_below, below = size[places], count[places]
    fits = _binomial(below, size_below) + _binomial(count[-1] - below, size[-1] - size_below)
    evidence = 2 * (fits - _binomial(count[-1], size[-1]))
    # Setting apart rows of which none is checked ends in a refusal, so it takes twice the evidence.
    evidence[((below == 0) | (below == count[-1])) & (evidence < 2 * CUT_EVIDENCE)] = 0
    best = evidence.argmax()
    if evidence[best] < CUT_EVIDENCE:
        smaller = np.minimum(below, count[-1] - below)
        best, halvings = smaller.argmax(), halvings - 1
        if halvings < 0 or smaller[best] < CHECKED_PER_HALF:
            return
    cut = start + int(places[best])
    yield from _cuts(sizes, counts, start, cut, halvings)
    yield cut
    yield from _cuts(sizes, counts, cut, end, halvings)


def _binomial(count: Floats, size: Floats) -> Floats:
    rest = np.maximum(size - count, 0)
    return np.asarray(xlogy(count, count / size) + xlogy(rest, rest / size))


def _span(name: str, levels: Floats, start: int, end: int) -> str:
    if end == start + 1:
        return f"{name} = {levels[start]:.4g}"
    return f"{name} from {levels[start]:.4g} to {levels[end - 1]:.4g}"


def _joined(old: str, new: str) -> str:
    return f"{old}, {new}" if old else new
