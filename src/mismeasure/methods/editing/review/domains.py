"""The totals that a review must get right: its weights, and its tables of domains."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.data.arguments import as_names
from mismeasure.data.arrays import Floats, Ints
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.names import natural_order
from mismeasure.methods.editing.core.chunks import add_by_group

NO_DOMAIN, EVERYONE = "(missing)", "(all)"
# Nothing for the one total of all rows, a domain of `by`, or a table of `domains` and its domain.
DomainLabel: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class Domains:
    """Each table divides all the rows. Its domains are numbered on from those of the one before."""

    labels: tuple[DomainLabel, ...]
    codes: Ints  # (tables, rows)

    @classmethod
    def of(cls, dataset: Dataset, by: Any, tables: Sequence[Sequence[str]] | None) -> Self:
        everyone = np.zeros(len(dataset), np.intp)
        if tables is None and by is None:
            return cls(((),), everyone[None])
        if tables is None:
            codes, names = _domains_of(by, dataset)
            return cls(tuple((name,) for name in names), codes[None])
        named: dict[str, Any] = {":".join(table): table for table in tables}
        if by is not None:
            named[":".join(_names_in(by, dataset) or ["by"])] = by
        labels, lines = [(EVERYONE, EVERYONE)], [everyone]
        for table, columns in named.items():
            codes, names = _domains_of(columns, dataset)
            lines.append(codes + len(labels))
            labels += [(table, name) for name in names]
        return cls(tuple(labels), np.array(lines))

    def renumbered(self, labels: Sequence[DomainLabel]) -> Self:
        """As in all the data, of which these rows are a part."""
        position = {label: at for at, label in enumerate(labels)}
        return type(self)(
            tuple(labels), np.array([position[own] for own in self.labels])[self.codes]
        )

    def sums(self, terms: Floats, rows: Ints | slice) -> Floats:
        """Of `terms`, (..., rows), in each domain: (domains, ...)."""
        sums = np.zeros((len(self.labels), *terms.shape[:-1]))
        self.add(terms, rows, sums)
        return sums

    def add(
        self,
        terms: Floats,
        rows: Ints | slice,
        sums: Floats,
        sizes: Floats | None = None,
        band: Ints | int = 0,
    ) -> None:
        """Add `terms` to `sums`, which is (domains, ...) or (bands, domains, ...)."""
        width = prod(terms.shape[:-1])
        lines = np.ascontiguousarray(terms).reshape(width, -1)
        totals = [part.reshape(-1, width) for part in (sums, sums[:0] if sizes is None else sizes)]
        for codes in self.codes:
            add_by_group(lines, codes[rows] + band * len(self.labels), *totals)


def all_labels(parts: Iterable[Sequence[DomainLabel]]) -> list[DomainLabel]:
    """The domains of all partitions, table by table, with 2 before 10."""
    labels = list(dict.fromkeys(chain(*parts)))
    tables = list(dict.fromkeys(label[:-1] for label in labels))

    def place(label: DomainLabel) -> tuple[Any, ...]:
        return tables.index(label[:-1]), NO_DOMAIN in label, natural_order("".join(label[-1:]))

    return sorted(labels, key=place)


def label_index(labels: Sequence[DomainLabel], responses: Sequence[str]) -> "pd.Index[Any]":
    if not labels[0]:
        return pd.Index(responses, name="response")
    names = ["table", "domain", "response"][-1 - len(labels[0]) :]
    return pd.MultiIndex.from_tuples([(*own, y) for own in labels for y in responses], names=names)


def as_tables(domains: Any) -> list[list[str]] | None:
    if domains is None:
        return None
    return [as_names("domains", table) for table in as_names("domains", domains) if table]


def weights_of(weights: Any, dataset: Dataset) -> Floats:
    if weights is not None and not isinstance(weights, str):
        dataset, weights = _beside(dataset, weights, "weights"), "weights"
    return np.require(dataset.weights(weights), requirements=["C", "W"])


def _names_in(by: Any, dataset: Dataset) -> Sequence[str]:
    """None of them, if `by` holds a value for each row."""
    names = [by] if isinstance(by, str) else by
    is_list = isinstance(names, list | tuple)
    return names if is_list and (len(names) < len(dataset) or names[0] in dataset.header) else ()


def _domains_of(by: Any, dataset: Dataset) -> tuple[Ints, tuple[str, ...]]:
    """From column names, or one value for each row. Rows without a domain form their own."""
    if not (names := _names_in(by, dataset)):
        dataset, names = _beside(dataset, by, "by"), ["by"]
    groups = dataset.groups(*names)
    if groups.codes.min() >= 0:
        return np.require(groups.codes, requirements=["C", "W"]), groups.labels
    return np.where(groups.codes < 0, len(groups.labels), groups.codes), (*groups.labels, NO_DOMAIN)


def _beside(dataset: Dataset, values: Any, name: str) -> Dataset:
    """Values given apart from the data: matched by index if they have one, else by position."""
    return Dataset.open(pd.DataFrame({name: aligned(values, dataset.index, name)}))


def aligned(values: Any, index: "pd.Index[Any]", name: str) -> Any:
    if not isinstance(values, pd.Series | pd.DataFrame):
        values = np.asarray(values)
        if values.ndim not in (1, 2) or len(values) != len(index):
            raise InputError(f"{name} needs one value for each of the {len(index):,} rows.")
        return pd.Series(values, index) if values.ndim == 1 else pd.DataFrame(values, index)
    if values.index.equals(index):
        return values
    if not values.index.is_unique or not index.isin(values.index).all():
        raise InputError(f"The index of {quoted(name)} does not match that of the data.")
    return values.loc[index]
