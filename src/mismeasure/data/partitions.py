"""Data too large for memory: a Dask frame, or a folder of Parquet files.

Nothing is kept on the workers. Every pass reads its partitions again, so a worker that is lost
costs only the task it was on.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from mismeasure.data.dataset import Data, Dataset
from mismeasure.data.errors import InputError
from mismeasure.data.io.parquet import ParquetPart, column_names, parquet_parts, read_parts
from mismeasure.data.io.source import TEXT
from mismeasure.data.names import Header

Outcome = TypeVar("Outcome")

DIGEST_ROWS = 20_000


def is_partitioned(data: Data) -> bool:
    if isinstance(data, str | PathLike):
        return Path(data).expanduser().is_dir()
    return type(data).__module__.partition(".")[0] == "dask"


def dask_frame(data: Data) -> Any:
    if not isinstance(data, str | PathLike):
        return data
    try:
        import dask.dataframe as dd
    except ImportError as error:
        raise InputError(
            'A folder is edited by partition, which needs Dask: pip install "dask[dataframe,'
            'distributed]". To read it whole, pass mm.File(folder).'
        ) from error
    parts = parquet_parts(Path(data).expanduser().absolute())
    empty = pd.DataFrame(columns=column_names(parts), dtype=float)
    read = partial(_read_part, list(empty.columns))
    return dd.from_map(read, parts, meta=empty, enforce_metadata=False)


def _read_part(
    names: Sequence[str], part: ParquetPart, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    return read_parts([part], names if columns is None else columns)


@dataclass(frozen=True)
class Partitions:
    frame: Any
    firsts: dict[int, int]  # for each partition that has rows, the position of its first
    size: int
    digest: Dataset  # a thin sample, with each column's extremes and every group

    @classmethod
    def open(
        cls,
        data: Data,
        names: Sequence[str],
        groups: Sequence[Sequence[str]] = (),
        amounts: Sequence[str] = (),
    ) -> Self:
        """Each of `groups` lists columns whose every combination the digest must hold.

        A row that is a total of the `amounts` in its partition is refused.
        """
        import dask

        frame = dask_frame(data)
        parts = _projected(frame, names)
        digest = partial(
            _digest, groups=groups, amounts=amounts, rows=1 + DIGEST_ROWS // len(parts)
        )
        results = dask.compute(*map(dask.delayed(digest), parts))
        sizes, restarts, digests = zip(*results, strict=True)
        if not sum(sizes):
            raise InputError("The data has no rows.")
        firsts = {at: sum(sizes[:at]) for at, size in enumerate(sizes) if size}
        rows = pd.concat(
            [_shifted(digests[at], first * restarts[at]) for at, first in firsts.items()]
        )
        return cls(frame, firsts, sum(sizes), Dataset.open(rows, names))

    def tasks(
        self, job: Callable[..., Any], names: Sequence[str], *each: Iterable[Any]
    ) -> list[Any]:
        """`job(dataset, *own)` for every partition, with its own item from each of `each`."""
        import dask

        parts = _projected(self.frame, names)
        return [
            dask.delayed(partial(_run, job, first, own))(parts[at])
            for (at, first), *own in zip(self.firsts.items(), *each, strict=True)
        ]

    def map(
        self, job: Callable[..., Outcome], names: Sequence[str], *each: Iterable[Any]
    ) -> list[Outcome]:
        import dask

        return list(dask.compute(*self.tasks(job, names, *each)))

    def lazy_frame(
        self, job: Callable[..., pd.DataFrame], names: Sequence[str], *each: Iterable[Any]
    ) -> Any:
        """A Dask frame of the job's results. Their categories become text, as they may differ."""
        import dask.dataframe as dd

        return dd.from_delayed(self.tasks(partial(_as_text, job), names, *each), verify_meta=False)


def _projected(frame: Any, names: Sequence[str]) -> list[Any]:
    header = Header(list(frame.columns))
    positions = sorted({header.position(name) for name in names})
    return list(frame[[frame.columns[at] for at in positions]].to_delayed())


def _shifted(rows: pd.DataFrame, shift: int) -> pd.DataFrame:
    return rows.set_axis(rows.index + shift) if shift else rows


def _run(job: Callable[..., Outcome], first: int, own: list[Any], part: pd.DataFrame) -> Outcome:
    return job(Dataset.open(_shifted(part, first * _restarts(part))), *own)


def _restarts(part: pd.DataFrame) -> bool:
    """Files without an index of their own each count from 0; their rows are numbered through."""
    return isinstance(part.index, pd.RangeIndex) and (part.index.start, part.index.step) == (0, 1)


def _as_text(job: Callable[..., pd.DataFrame], *arguments: Any) -> pd.DataFrame:
    frame = job(*arguments)
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), TEXT))


def _digest(
    part: pd.DataFrame, groups: Sequence[Sequence[str]], amounts: Sequence[str], rows: int
) -> tuple[int, bool, pd.DataFrame]:
    keep = np.arange(len(part)) % (1 + len(part) // rows) == 0
    if len(part):
        dataset = Dataset.open(part)
        dataset.refuse_totals(amounts)
        grouping = [[name] for name in dataset.header.names if not dataset.holds_numbers(name)]
        for names in grouping + [list(names) for names in groups]:
            keep |= ~pd.Series(dataset.as_found(*names).codes).duplicated().to_numpy()
        for name in filter(dataset.holds_numbers, dataset.header.names):
            values = dataset.numbers(name)
            if not np.isnan(values).all():
                keep[[np.nanargmin(values), np.nanargmax(values)]] = True
    return len(part), _restarts(part), part[keep]
