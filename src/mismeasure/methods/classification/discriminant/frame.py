"""From a formula and its data to rows in groups, however many columns there are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd

from mismeasure.data.arrays import Bools, Floats, Ints
from mismeasure.data.columns import Groups
from mismeasure.data.dataset import Dataset
from mismeasure.data.errors import InputError, check_limit, listing, quoted, suggestion
from mismeasure.data.findings import RowCount
from mismeasure.data.formula.design import Design
from mismeasure.data.formula.expressions import expression
from mismeasure.data.formula.parse import Formula, term_label
from mismeasure.data.names import fold
from mismeasure.data.records import Among, Axes
from mismeasure.methods.classification.discriminant.selection import Stepwise
from mismeasure.methods.classification.scatter import GroupedRows

MAX_GROUPS = 500
MOST_FRACTIONAL_GROUPS = 20


@dataclass(frozen=True, eq=False)
class PredictorColumns:
    """Plain numeric columns, fetched in one go, and a design for the formula's other terms."""

    names: Annotated[tuple[str, ...], Axes("variables")]
    # Of each in the design's matrix; -1 for a plain column.
    places: Annotated[Ints, Axes("variables"), Among("built columns", least=-1)]
    design: Design | None = None

    def take(self, columns: Ints) -> Self:
        places = self.places[columns]
        names = tuple(self.names[index] for index in columns.tolist())
        return type(self)(names, places, self.design if (places >= 0).any() else None)

    @property
    def plain(self) -> list[str]:
        return list(compress(self.names, (self.places < 0).tolist()))

    def values(self, dataset: Dataset, unseen: Literal["raise", "missing"] = "raise") -> Floats:
        """(variables, rows), with NaN where a cell is missing."""
        built = self.design.matrix(dataset, unseen) if self.design else None
        return self.assemble(_matrix(dataset, self.plain), built)

    def assemble(self, plain: Floats, built: Floats | None) -> Floats:
        if built is None:
            return plain
        values = np.empty((len(self.names), len(built)))
        values[self.places < 0] = plain
        values[self.places >= 0] = built.T[self.places[self.places >= 0]]
        return values

    def forced(self, stepwise: Stepwise | None) -> tuple[int, ...]:
        names = stepwise.force if stepwise else ()
        return tuple(dict.fromkeys(chain.from_iterable(map(self._find, names))))

    def _find(self, name: str) -> list[int]:
        """The variable of this name, or all those of the term of this name."""
        found = [index for index, own in enumerate(self.names) if fold(own) == fold(name)]
        if not found and self.design:
            terms = [t for t in self.design.formula.terms if fold(term_label(t)) == fold(name)]
            places = [place for term in terms for place in self.design.columns_of(term)]
            found = np.flatnonzero(np.isin(self.places, places)).tolist()
        if not found:
            remedy = suggestion(str(name), self.names)
            raise InputError(f"{quoted(name)} is not among the formula's variables; {remedy}")
        return [index for index in found if self.names[index] == name] or found

    def _lengths(self) -> dict[str, int]:
        return {"built columns": len(self.design.names) if self.design else 0}


@dataclass(frozen=True, eq=False)
class DiscriminantFrame:
    dataset: Dataset  # all the input rows
    used: Bools
    row_count: RowCount
    groups: Groups
    predictors: PredictorColumns
    grouped: GroupedRows

    @property
    def level_values(self) -> tuple[Any, ...]:
        """The groups in the data's own type, if a saved fit can hold that."""
        is_plain = all(type(value) in (str, int, float, bool) for value in self.groups.values)
        return self.groups.values if is_plain else self.groups.labels

    def per_row(self, option: str, values: Any) -> Any:
        """A column's name, or a value for each input row."""
        dataset, used = self.dataset, self.used
        if isinstance(values, str):
            values = (
                dataset.numbers(values) if dataset.holds_numbers(values) else dataset.raw(values)
            )
        if isinstance(values, pd.Series) and not values.index.equals(dataset.index):
            raise InputError(f"{option} must be indexed like the data.")
        values = np.asarray(values)
        if values.shape != used.shape:
            raise InputError(f"{option} must have a value for each of the {len(used):,} rows.")
        return values[used]


def read_frame(
    formula: Formula, dataset: Dataset, levels: Sequence[object] | None
) -> DiscriminantFrame:
    """Rows are dropped once, over all the candidates, so that every step sees the same rows."""
    response = _response(formula)
    if levels is not None:
        dataset.take_as_written(response, levels)
    plain = _plain_columns(formula, dataset)
    owners = [position for position in range(len(formula.terms)) if position not in plain]
    others = formula.with_terms(formula.terms[position] for position in owners)
    names = list(plain.values())
    numbers = _matrix(dataset, names)
    dataset.refuse_totals(names)
    gaps = np.flatnonzero(np.isnan(numbers.sum(axis=1))).tolist()
    reasons = {f"missing {names[index]}": np.isnan(numbers[index]) for index in gaps}
    if len(reasons) > 5:
        reasons = {f"missing any of {len(gaps):,} variables": np.isnan(numbers[gaps]).any(axis=0)}
    used, row_count = dataset.complete([response, *others.covariate_columns], reasons)
    rows = dataset.take(used)
    groups = _groups(rows, response, levels)
    predictors, built = PredictorColumns(tuple(names), np.full(len(names), -1)), None
    if others.terms:
        design, built = _design(others, rows)
        predictors = _in_formula_order(plain, owners, design)
    values = predictors.assemble(numbers if used.all() else numbers.compress(used, axis=1), built)
    with np.errstate(over="ignore", invalid="ignore"):
        grouped = GroupedRows.of(values, groups.codes, len(groups.labels))
    return DiscriminantFrame(dataset, used, row_count, groups, predictors, grouped)


def _response(formula: Formula) -> str:
    response = expression(formula.single_response())
    if formula.random or formula.offsets:
        raise InputError("A discriminant formula takes no random effects and no offset.")
    if not response.is_column and response.function != "C":
        raise InputError(f"Left of ~ goes the column of groups, not {quoted(response.text)}.")
    return response.columns[0]


def _matrix(dataset: Dataset, names: list[str]) -> Floats:
    return np.ascontiguousarray(dataset.matrix(names).T) if names else np.empty((0, len(dataset)))


def _plain_columns(formula: Formula, dataset: Dataset) -> dict[int, str]:
    """By position, the terms that are a numeric column and take part in no interaction."""
    crossed = set(chain.from_iterable(term for term in formula.terms if len(term) > 1))
    bare = {}
    for position, term in enumerate(formula.terms):
        factor = expression(term[0])
        if term[0] not in crossed and factor.is_column:
            bare[position] = factor.label
    return dict(compress(bare.items(), dataset.numeric(list(bare.values()))))


def _design(formula: Formula, dataset: Dataset) -> tuple[Design, Floats]:
    return Design.learn(replace(formula, intercept=True), dataset)


def _in_formula_order(plain: dict[int, str], owners: list[int], design: Design) -> PredictorColumns:
    """`owners` holds the position in the whole formula of each of the design's terms."""
    built = enumerate(zip(design.term_of, design.names, strict=True))
    entries = sorted(
        [(index, -1, name) for index, name in plain.items()]
        + [(owners[term], place, name) for place, (term, name) in built if term >= 0]
    )
    _, places, names = zip(*entries, strict=True)
    return PredictorColumns(names, np.array(places), design)


def _groups(dataset: Dataset, name: str, levels: Sequence[object] | None) -> Groups:
    groups = dataset.groups(name) if levels is None else dataset.ordered(name, levels)
    check_limit(f"groups in {quoted(name)}", len(groups.labels), MAX_GROUPS)
    counts = np.bincount(groups.codes, minlength=len(groups.labels))
    if not counts.all():
        empty = listing(map(quoted, compress(groups.labels, counts == 0)))
        raise InputError(f"No usable row has {empty} in {quoted(name)}; take it out of levels.")
    if len(counts) < 2:
        raise InputError(f"{quoted(name)} holds only the group {quoted(groups.labels[0])}.")
    if len(counts) == len(dataset):
        raise InputError(f"{quoted(name)} differs in every row, so it does not define groups.")
    is_many = levels is None and len(counts) > MOST_FRACTIONAL_GROUPS
    if is_many and dataset.holds_numbers(name) and (dataset.numbers(name) % 1).any():
        raise InputError(
            f"{quoted(name)} holds {len(counts):,} different numbers, like a measurement. Left of "
            "~ goes the column of groups; if these are groups, list them with levels= (--levels)."
        )
    return groups
