"""Value labels: codes that stand for no answer, and labelled codes as categories."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Floats
from mismeasure.data.columns import label_of
from mismeasure.data.names import tidied

NON_ANSWER = re.compile(
    r"\W*(refus(ed|al)( to answer)?|declined( to (answer|state))?|do(n['’]?| no)t know|dk|n/?a|n\.a"
    r"|no (answer|response)|not (applicable|answered|ascertained|asked|stated)|inapplicable"
    r"|missing|unknown|prefer not to (say|answer))\W*",
    re.IGNORECASE,
)
_USUAL_CODE = re.compile(r"9*[6-9]|6{2,}|7{2,}|8{2,}|9{2,}[0-5]")


def is_non_answer(label: str) -> bool:
    """Also 'Refused / don't know', and '9. N/A'."""
    text = re.sub(r"^\W*\d+\W+", "", label)
    parts = re.split(r"\s+or\s+|[/,;(]", text)
    return bool(NON_ANSWER.fullmatch(text)) or all(map(NON_ANSWER.fullmatch, parts))


def standing_apart(values: Floats, suspects: Collection[float]) -> list[float]:
    """Those `suspects` at either end of the distinct, sorted `values` that a gap sets off."""
    is_suspect = np.isin(values, list(suspects))
    gaps = np.diff(values)
    for first in range(max(len(values) - 5, 2), len(values)):
        rest, gap = gaps[: first - 1], gaps[first - 1]
        is_usual = all(_USUAL_CODE.fullmatch(label_of(code)) for code in values[first:])
        if is_suspect[first:].all() and gap > (rest.max() if is_usual else 3 * rest.sum()):
            return list(values[first:])
    n_negative = int(np.count_nonzero(values < 0))
    if 0 < n_negative < len(values) - 1 and is_suspect[:n_negative].all():
        # On a scale such as −2 to 2, every value has a label and every step is the same.
        is_scale = is_suspect[n_negative] and gaps[n_negative - 1] <= gaps[n_negative:].max()
        if not (is_scale or (is_suspect.all() and values[0] == -values[-1])):
            return list(values[:n_negative])
    return []


def apart_among_labelled(stored: "pd.Series[Any]", labels: Mapping[Any, str]) -> list[Any]:
    """The labelled codes that are used, and look like no value of the column's own kind."""
    used = pd.Series(stored.dropna().unique())
    numbers = pd.to_numeric(used, errors="coerce").to_numpy(np.float64)
    codes = pd.to_numeric(pd.Series(list(labels)), errors="coerce").dropna().to_numpy(np.float64)
    values = np.union1d(numbers[~np.isnan(numbers)], codes)
    apart = standing_apart(values, codes)
    # Among amounts without labels, a labelled 999 is a code wherever it lies.
    if 2 * len(codes) < len(values):
        apart += [code for code in codes if re.fullmatch(r"-?9{2,}[6-9]|99", label_of(code))]
    return [code for code in used[np.isin(numbers, apart)] if code in labels]


def as_categories(codes: "pd.Series[Any]", labels: Mapping[Any, str]) -> "pd.Series[Any]":
    """In the order of their codes, if every value has a label."""
    positions, values = pd.factorize(codes.mask(codes.isin([""])), sort=True)
    if not all(value in labels for value in values):
        return codes
    texts = [tidied(labels[value]) for value in values]
    repeats = Counter(texts)
    categories = [
        text if text and repeats[text] == 1 else f"{text} ({label_of(code)})".strip()
        for code, text in zip(values, texts, strict=True)
    ]
    return pd.Series(
        pd.Categorical.from_codes(positions, pd.Index(categories), ordered=True), codes.index
    )
