"""How records are told apart: by the user's identifiers, or else by the labels of the index."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.columns import label_of, scrambled
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import quoted

ROW = "row"
_BETWEEN = "\x1f"  # joins the parts of an identifier


@dataclass(frozen=True)
class RecordNames:
    dataset: Dataset
    ids: Sequence[str]

    def __post_init__(self) -> None:
        for name in self.ids:
            self.dataset.raw(name)  # now, while its file is as it was

    @cached_property
    def columns(self) -> dict[str, "pd.Series[Any]"]:
        index = self.dataset.index
        named = {name: self.dataset.raw(name) for name in self.ids}
        return named or {ROW: pd.Series(index.to_flat_index(), index)}

    @cached_property
    def keys(self) -> "pd.Index[Any]":
        return keys_of(self.columns.values())

    def shown(self, row: int) -> str:
        return shown_key(self.keys[row])

    def sort_keys(self, rows: Ints) -> list[NDArray[Any]]:
        """For `np.lexsort`. Whole numbers come in the same order as text and as numbers."""
        keys: list[NDArray[Any]] = []
        for column in reversed(self.columns.values()):
            own = column.iloc[rows]
            if own.dtype.kind in "fiu":
                keys.append(own.to_numpy(np.float64, na_value=np.inf))
            else:
                text = keys_of([own])
                keys += [pd.factorize(text, sort=True)[0], text.str.len().to_numpy()]
        return keys

    def uniforms(self, rows: Ints, seed: int) -> Floats:
        """In (0, 1), from each record's name and the seed alone."""
        hashes = pd.util.hash_array(self.keys[rows].to_numpy(), categorize=False)
        mixed = scrambled(hashes ^ scrambled(np.array([seed % 2**64], np.uint64)))
        return np.asarray(((mixed >> np.uint64(12)) + 0.5) / 2**52)


def keys_of(columns: Iterable["pd.Series[Any]"]) -> "pd.Index[Any]":
    """One text for each row, in which 7 and 7.0 agree but 007 does not. A gap is empty."""
    parts = (map(label_of, column.to_numpy(object, na_value="").tolist()) for column in columns)
    return pd.Index(list(map(_BETWEEN.join, zip(*parts, strict=True))), dtype=object)


def shown_key(key: str) -> str:
    return quoted(key.replace(_BETWEEN, ", "))


def is_blank(key: str) -> bool:
    return not key.strip(_BETWEEN)


def as_a_spreadsheet_keeps(key: str) -> str:
    """Without what a spreadsheet drops from a CSV file, such as the zeros of 007."""
    parts = (part.removeprefix("'") for part in key.split(_BETWEEN))
    is_number = re.compile(r"[-+]?\d{1,15}([.,]\d+)?").fullmatch
    return _BETWEEN.join(label_of(float(p.replace(",", "."))) if is_number(p) else p for p in parts)
