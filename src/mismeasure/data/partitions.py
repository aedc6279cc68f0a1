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
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.io.extras import import_extra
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
    dd, folder = import_extra("dask.dataframe"), Path(data).expanduser()
    try:
        frame = dd.read_parquet(folder)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {quoted(folder, 200)} as Parquet files: {error}") from error
    if not len(frame.columns):
        raise InputError(f"There are no Parquet files in {quoted(folder, 200)}.")
    return frame


@dataclass(frozen=True)
class Partitions:
    frame: Any
    firsts: dict[int, int]  # for each partition that has rows, the position of its first
    size: int
    digest: Dataset  # a thin sample, with each column's extremes and every group

    @classmethod
    def open(cls, data: Data, names: Sequence[str], groups: Sequence[Sequence[str]] = ()) -> Self:
        """Each of `groups` lists columns whose every combination the digest must hold."""
        import dask

        frame = dask_frame(data)
        parts = _projected(frame, names)
        digest = partial(_digest, groups=groups, rows=1 + DIGEST_ROWS // len(parts))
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
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))


def _digest(
    part: pd.DataFrame, groups: Sequence[Sequence[str]], rows: int
) -> tuple[int, bool, pd.DataFrame]:
    keep = np.arange(len(part)) % (1 + len(part) // rows) == 0
    if len(part):
        dataset = Dataset.open(part)
        grouping = [[name] for name in dataset.header.names if not dataset.is_numeric(name)]
        for names in grouping + [list(names) for names in groups]:
            keep |= ~pd.Series(dataset.groups(*names).codes).duplicated().to_numpy()
        for name in filter(dataset.is_numeric, dataset.header.names):
            values = dataset.numbers(name)
            if not np.isnan(values).all():
                keep[[np.nanargmin(values), np.nanargmax(values)]] = True
    return len(part), _restarts(part), part[keep]
