"""Category probabilities: at a cluster's mode, at zero, or averaged over the random effects."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import check_choice
from mismeasure.inference.compiled import in_place
from mismeasure.inference.links import link_at, link_code
from mismeasure.methods.ordinal.options import Request
from mismeasure.models.families.cumulative import Columns
from mismeasure.models.mixed.coordinates import effect_covariance, term_spans
from mismeasure.models.mixed.model import Model, RandomPart, Unseen
from mismeasure.results.result import require_rows

EFFECTS = ("mode", "zero", "marginal")
REACH = 7.0  # standard deviations of the random effect that an average covers
MAX_HALF_NODES = 1_000


def predict(
    model: Model, values: Floats, dataset: Dataset, effects: str, unseen: Unseen
) -> tuple[Floats, dict[str, Any]]:
    """The probabilities, and for each row whatever must be said of how they were found."""
    check_choice("effects", effects, EFFECTS)
    columns, notes = model.columns(dataset, unseen), dict[str, Any]()
    unknown = np.full(len(dataset), -1)
    codes = [_clusters(term, dataset) if effects == "mode" else unknown for term in model.random]
    if model.random:
        seen = np.sum([own >= 0 for own in codes], axis=0)
        received = (seen > 0).astype(int) + (seen == len(codes))
        names = ["zero" if effects == "zero" else "marginal", "partial", "mode"]
        notes["effects"] = pd.Categorical.from_codes(received, pd.Index(names))
    if model.nominal.kept or model.trend.kept:
        notes["crossed"] = (np.diff(columns.predictors(values)[0]) < -1e-3).any(axis=1)
    return probabilities(model, values, columns, None if effects == "zero" else codes), notes


def probabilities(
    model: Model, values: Floats, columns: Columns, codes: Sequence[Ints] | None
) -> Floats:
    """(rows, K). `codes` gives each row's cluster in each term, −1 to average; None is zero."""
    below, above, *_ = curves(model, values, columns, codes)
    edge = np.zeros((len(below), 1))
    from_below = np.diff(below, prepend=edge, append=edge + 1)
    from_above = -np.diff(above, prepend=edge + 1, append=edge)
    return np.where(np.hstack([edge, below]) > 0.5, from_above, from_below).clip(0)


def curves(
    model: Model, values: Floats, columns: Columns, codes: Sequence[Ints] | None
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """F, 1 − F, f and f′ at each row's cuts, averaged; the cuts' arguments; and their variance."""
    cuts, eta, precision = columns.predictors(values)
    variance = np.zeros(len(eta))
    covariance = effect_covariance(values[model.is_spread], model.widths)
    for term, own, (effects, _) in zip(
        model.random, codes or (), term_spans(model.widths), strict=False
    ):
        z = columns.random[effects]
        eta = eta + (own >= 0) * np.einsum("ji,ij->i", z, term.modes[own])
        variance += (own < 0) * (z * (covariance[effects, effects] @ z)).sum(axis=0)
    # Cuts that cross are held together, so that no probability is negative.
    a = (np.maximum.accumulate(cuts, axis=1) - eta[:, None]) * precision[:, None]
    variance = variance.clip(0) * precision**2
    means = np.zeros((4, *a.shape))
    _average(link_code(model.link), np.ascontiguousarray(a), np.sqrt(variance), means)
    means[:, np.isnan(a[:, -1] + variance)] = np.nan
    return means[0], means[1], means[2], means[3], a, variance


def rows_to_predict(
    data: Data, names: list[str], request: Request | None
) -> tuple[Dataset, Unseen]:
    """New rows, or the fit's own: among those, one that was left out may hold any category."""
    if data is None:
        return require_rows(request).dataset, "missing"
    return Dataset.open(data, names), "raise"


def prediction_frame(
    chances: Floats, levels: Sequence[str], index: "pd.Index[Any]"
) -> pd.DataFrame:
    """One column for each category, and the likeliest one."""
    frame = pd.DataFrame(chances, index, [f"p_{level}" for level in levels])
    likeliest = np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))
    frame["predicted"] = pd.Categorical.from_codes(likeliest, pd.Index(levels), ordered=True)
    return frame


def _clusters(term: RandomPart, dataset: Dataset) -> Ints:
    if all(name in dataset.header for name in term.groups):
        return dataset.groups(*term.groups).recode(term.labels)
    return np.full(len(dataset), -1)


@in_place
def _average(link: int, a: Floats, spread: Floats, out: Floats) -> None:
    """Means over a + spread · Z by the trapezoid rule, whose error is below 1e-6 at this step."""
    for i in range(len(a)):
        step = max(0.4 / spread[i], REACH / MAX_HALF_NODES) if spread[i] > 0.6 else 0.7
        half = int(REACH / step) if spread[i] > 0 else 0
        for node in range(-half, half + 1):
            z = node * step
            weight = step * math.exp(-z * z / 2) / math.sqrt(2 * math.pi) if half else 1.0
            for k in range(a.shape[1]):
                values = link_at(link, a[i, k] + spread[i] * z)
                for part in range(4):
                    out[part, i, k] += weight * values[part]
