"""The rows to edit, whether they are one table in memory or many partitions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Ints
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula, read_formula
from mismeasure.data.partitions import Partitions, dask_frame, is_partitioned
from mismeasure.methods.editing.core.transform import EditingTransform

TableOrParts: TypeAlias = Dataset | Partitions
Outcome = TypeVar("Outcome")
Record = TypeVar("Record")


def open_for_fit(text: str, data: Data, by: Sequence[str]) -> tuple[Formula, TableOrParts]:
    if not is_partitioned(data):
        formula, dataset = read_formula(text, data, *by)
        dataset.refuse_totals(formula.amounts)
        return formula, dataset
    frame = dask_frame(data)
    formula, _ = read_formula(text, pd.DataFrame(0, [0], frame.columns), *by)
    factors = [expression(factor) for term in formula.terms for factor in term]
    groups: list[Sequence[str]] = [factor.columns for factor in factors if factor.function == "C"]
    groups += [by] if by else []
    return formula, Partitions.open(frame, [*formula.columns, *by], groups, list(formula.amounts))


def open_rows(data: Data, columns: Sequence[str], amounts: Sequence[str] = ()) -> TableOrParts:
    """A row that is a total of the `amounts` is refused."""
    if is_partitioned(data):
        return Partitions.open(data, columns, amounts=amounts)
    dataset = Dataset.open(data, columns)
    dataset.refuse_totals(amounts)
    return dataset


def in_memory(rows: TableOrParts) -> Dataset:
    """All the rows, or the digest that stands for partitions."""
    return rows.digest if isinstance(rows, Partitions) else rows


def for_each_part(
    rows: TableOrParts, job: Callable[[Dataset], Outcome], columns: Sequence[str]
) -> list[Outcome]:
    return rows.map(job, columns) if isinstance(rows, Partitions) else [job(rows)]


def check_partitionable(transform: EditingTransform) -> None:
    for function in transform.design.state:
        raise InputError(f"{function} needs all rows at once; compute that column beforehand.")


def concatenated(parts: Sequence[Record], axis: int = 0) -> Record:
    """Records of arrays, one from each partition, joined field by field."""
    by_field = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*(np.concatenate(arrays, axis) for arrays in by_field))


def split_like(values: Any, parts: Sequence[Ints]) -> list[Any]:
    return np.split(values, np.cumsum([len(part) for part in parts])[:-1])
