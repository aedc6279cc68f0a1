"""Reading statements, and the known classes of objects, from a user's tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Ints
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError, check_limit, counted, listing, quoted
from mismeasure.data.findings import Finding, RowCount
from mismeasure.methods.comparisons.counting import MAX_OBJECTS, Codes, PairCounts, TripleCounts

MAX_STATEMENTS = 50_000_000
MAX_CLASSES = 100


@dataclass(frozen=True)
class Statements:
    codes: Codes  # (3, statements): positions among the objects, the central one first
    triples: TripleCounts
    objects: Groups
    central: str  # the column that named the central object
    row_count: RowCount
    findings: tuple[Finding, ...]

    @classmethod
    def read(
        cls, data: Data, central: str | None, objects: Sequence[str] | None, weights: str | None
    ) -> Self:
        objects = [objects] if isinstance(objects, str) else list(objects or ())
        dataset = Dataset.open(_as_table(data), [central, *objects, weights])
        names = _choose_columns(dataset, central, objects, weights)
        columns = [_names_in(dataset, name) for name in names]
        if central is None and not objects:
            _refuse_lost_header(dataset, names, columns)
        counts = _counts(dataset, weights)
        everyone, findings = _union(columns)
        codes = np.array([column.recode(everyone.labels) for column in columns], np.int32)
        absent = {f"missing {name}": row < 0 for name, row in zip(names, codes, strict=True)}
        keep, row_count = dataset.complete([], absent | {"weight 0": counts == 0})
        if not keep.all():
            codes, everyone = _without_unused(codes.compress(keep, axis=1), everyone)
        codes = _central_first(codes, dataset.take(keep), names[0])
        if weights is not None:
            codes = codes.repeat(counts[keep], axis=1)
        triples = TripleCounts.count(codes, len(everyone.labels))
        return cls(codes, triples, everyone, names[0], row_count, (*dataset.findings, *findings))

    @cached_property
    def pairs(self) -> PairCounts:
        return PairCounts.count(self.codes, self.triples.size)


def _as_table(data: Data) -> Data:
    """An array or a list of triples, as a frame."""
    if not isinstance(data, np.ndarray | list | tuple):
        return data
    if not (data.shape[1:] == (3,) if isinstance(data, np.ndarray) else all(map(_is_triple, data))):
        raise InputError("Give three objects for each statement, the central one first.")
    return pd.DataFrame(data, columns=["central", "second", "third"], copy=False)


def _is_triple(row: object) -> bool:
    return isinstance(row, np.ndarray | list | tuple) and len(row) == 3


def _choose_columns(
    dataset: Dataset, central: str | None, objects: Sequence[str], weights: str | None
) -> list[str]:
    """The column that names the central object, then the two others or the three shown."""
    header = dataset.header
    named = [name for name in header.names if name]
    offered = [header.names[header.position(name)] for name in objects] or named
    if weights is not None:
        offered = [name for name in offered if header.position(name) != header.position(weights)]
    if central is None and "central" in header:
        central = "central"
    if objects and central is None:
        raise InputError("With objects, also name the column of the answer: central= (--central).")
    # Among four columns the first is as likely a respondent as an answer, so it is never guessed.
    first = header.names[header.position(central)] if central else next(iter(offered), "")
    others = list(dict.fromkeys(name for name in offered if name != first))
    if len(others) == 2 or (len(others) == 3 and central):
        return [first, *others]
    raise InputError(
        f"No statement can be made of the columns {listing(map(quoted, offered), most=8)}; name "
        "the one that holds the central object with central= (--central), and those of the other "
        "two or of all three with objects= (--objects)."
    )


def _names_in(dataset: Dataset, name: str) -> Groups:
    column = dataset.as_found(name)
    values = (int(v) if isinstance(v, float) and v.is_integer() else v for v in column.values)
    return replace(column, values=tuple(values))


def _refuse_lost_header(dataset: Dataset, names: Sequence[str], columns: Sequence[Groups]) -> None:
    found = [name for name in names if any(name in column.labels for column in columns)]
    if found and dataset.source.lines is not None:
        raise InputError(
            f"The file seems to have no header: its first line holds {quoted(found[0])}, which is "
            "also a value below. Start the file with column names that are not values."
        )


def _counts(dataset: Dataset, weights: str | None) -> Ints:
    counts = dataset.weights(weights)
    dataset.refuse(
        counts != counts.round(),
        f"The weight {quoted(weights)} is not a whole number",
        "it counts how often a statement was made",
    )
    check_limit("statements", int(counts.clip(max=2**53).sum()), MAX_STATEMENTS)
    return counts.astype(np.intp)


def _union(columns: Sequence[Groups]) -> tuple[Groups, list[Finding]]:
    """The objects of all the columns, read as one column so that they are matched and sorted."""
    values: dict[str, Any] = {}
    for column in columns:
        values.update(zip(column.labels, column.values, strict=True))
    check_limit("objects", len(values), MAX_OBJECTS)
    # The empty cell keeps the table from having no rows.
    names = Dataset.open({"object": pd.Series([*values.values(), None], dtype=object)})
    return names.groups("object", are_names=True), names.findings


def _without_unused(codes: Codes, objects: Groups) -> tuple[Codes, Groups]:
    is_used = np.bincount(codes.ravel()) > 0
    used = [objects.labels[index] for index in np.flatnonzero(is_used)]
    return (is_used.cumsum(dtype=np.int32) - 1)[codes], objects.arranged(used)


def _central_first(codes: Codes, dataset: Dataset, central: str) -> Codes:
    """Check the triples. Of four rows, the first is the answer and the rest are those shown."""
    a, b, c = codes[-3:]
    dataset.refuse(
        (a == b) | (a == c) | (b == c), "A triple repeats an object", "all three must differ"
    )
    if len(codes) == 3:
        return codes
    answer = codes[0]
    dataset.refuse(
        (answer != a) & (answer != b) & (answer != c),
        f"{quoted(central)} is none of the three objects",
        "it must hold the central object's own label. If a column holds no objects, name those "
        "that do with objects= (--objects)",
    )
    return np.array([answer, np.where(answer == a, b, a), np.where(answer == c, b, c)])


@dataclass(frozen=True)
class KnownClasses:
    given: Ints  # for each object its position among `classes`, or -1
    classes: Groups
    findings: tuple[Finding, ...]

    @classmethod
    def read(cls, labels: Data, objects: Sequence[str]) -> Self:
        dataset, names = _open_labels(labels)
        who, classes = _names_in(dataset, names[0]), dataset.groups(names[1])
        _refuse_lost_header(dataset, names, [classes])
        positions = who.recode(objects)
        is_used = (positions >= 0) & (classes.codes >= 0)
        used = dataset.take(is_used)
        classes = used.groups(names[1])
        if len(classes.labels) < 2:
            raise InputError(
                "labels must give at least two classes to objects in the statements, such as "
                f"{listing(map(quoted, objects[:3]))}, but gives {len(classes.labels)}."
            )
        check_limit("classes", len(classes.labels), MAX_CLASSES)
        given = np.full(len(objects), -1)
        given[positions[is_used]] = classes.codes
        used.refuse(given[positions[is_used]] != classes.codes, "An object has a second class")
        strays = (positions < 0) & (who.codes >= 0)
        return cls(given, classes, (*dataset.findings, *_stray_findings(dataset, strays)))


def _open_labels(labels: Data) -> tuple[Dataset, list[str]]:
    if isinstance(labels, pd.Series | Mapping):
        index = pd.Index(list(labels.keys()), tupleize_cols=False)
        classes = labels.array if isinstance(labels, pd.Series) else list(labels.values())
        labels = pd.DataFrame({"object": index, "class": classes}, index)
    elif isinstance(labels, np.ndarray | list | tuple):
        raise InputError("labels must name their objects: give a dict, a Series or a table.")
    dataset = Dataset.open(labels)
    names = [name for name in dataset.header.names if name]
    if "object" in dataset.header and "class" in dataset.header:
        return dataset, ["object", "class"]
    if len(names) != 2:
        raise InputError(
            f"The table of labels has {counted(len(names), 'column')}; it needs two, the object "
            "and then its class, or columns called 'object' and 'class'."
        )
    return dataset, names


def _stray_findings(dataset: Dataset, strays: Bools) -> Iterator[Finding]:
    if strays.any():
        yield Finding(
            "labels_unused",
            f"The labels name {counted(strays.sum(), 'object')} that no statement holds. If that "
            "is unexpected, check the spelling.",
            f"{dataset.rows(strays)} of the labels",
        )
