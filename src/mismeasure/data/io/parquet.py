"""Parquet and Feather. A folder has one listing, whether it is read whole or by partition."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from mismeasure.data.errors import InputError, quoted
from mismeasure.data.io.file import File
from mismeasure.data.io.formats import Columnar, Unchanged, naming_the_file
from mismeasure.data.io.source import PandasSource, Source
from mismeasure.data.names import natural_order

PARQUET_ENDINGS = (".parquet", ".pq", ".parq")
PARTITION_ROWS = 2_000_000


@dataclass(frozen=True)
class ParquetPart:
    """Some row groups of a file."""

    file: Unchanged
    row_groups: Sequence[int]
    names: Sequence[str]
    keys: Mapping[str, Any]  # the columns that the names of its folders give, as in school=3/

    def read(self, names: Sequence[str]) -> Any:
        import pyarrow.parquet

        with self.file.reading() as path, pyarrow.parquet.ParquetFile(path) as file:
            if lacking := [name for name in names if name not in [*self.names, *self.keys]]:
                raise InputError(f"{quoted(path, 200)} has no column {quoted(lacking[0])}.")
            table = file.read_row_groups(
                self.row_groups, [name for name in names if name in self.names]
            )
        columns = [
            table[n] if n in self.names else pa.repeat(self.keys[n], len(table)) for n in names
        ]
        return pa.table(columns, list(names))


def parquet_parts(path: Path) -> list[ParquetPart]:
    """Of a file, or of a folder's Parquet files in natural order, with 9 before 10."""
    import pyarrow.parquet

    found = [
        own.relative_to(path)
        for own in path.rglob("*")
        if own.suffix.lower() in PARQUET_ENDINGS and own.is_file()
    ]
    found = [
        own for own in found if not any(name[0] in "._" and "=" not in name for name in own.parts)
    ]
    if path.is_dir() and not found:
        raise InputError(f"{quoted(path, 200)} is a folder, and holds no Parquet files.")
    found.sort(key=lambda own: list(map(natural_order, own.parts)))
    parts = []
    for own, keys in zip(found or [Path()], _folder_keys(found) or [{}], strict=True):
        file = Unchanged.of(path / own)
        with file.reading():
            about = pyarrow.parquet.read_metadata(file.path)
        groups, step = (
            range(about.num_row_groups),
            PARTITION_ROWS * about.num_row_groups // max(about.num_rows, 1) or 1,
        )
        names = about.schema.to_arrow_schema().names
        parts += [
            ParquetPart(file, groups[at : at + step], names, keys) for at in groups[::step] or [0]
        ]
    return parts


def _folder_keys(files: Sequence[Path]) -> list[dict[str, Any]]:
    """A key is a number if all its values are, and none has a leading zero."""
    folders = ([name.partition("=") for name in own.parent.parts] for own in files)
    pairs = [{key: unquote(value) for key, sign, value in own if sign} for own in folders]
    keys: list[dict[str, Any]] = [{} for _ in files]
    for name in dict.fromkeys(chain(*pairs)):
        cells = [
            own.get(name, "").replace("__HIVE_DEFAULT_PARTITION__", "") or None for own in pairs
        ]
        values = pa.array(cells, pa.string())
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", cell) for cell in filter(None, cells)):
            values = values.cast(
                pa.float64() if "." in "".join(filter(None, cells)) else pa.int64()
            )
        for own, value in zip(keys, values, strict=True):
            own[name] = value
    return keys


def column_names(parts: Sequence[ParquetPart]) -> list[str]:
    return _without_index(dict.fromkeys(chain(*([*part.names, *part.keys] for part in parts))))


def _without_index(names: Iterable[str]) -> list[str]:
    """pandas stores an unnamed index as a column, which `.` in a formula must not take up."""
    return [name for name in names if not name.startswith("__index_level_")]


def read_parts(parts: Sequence[ParquetPart], columns: Sequence[str]) -> pd.DataFrame:
    """Rows count from 0, and a stored index is a column like any other."""
    tables = [part.read(columns) for part in parts]
    with naming_the_file(parts[0].file.path.parent):
        return _as_frame(pa.concat_tables(tables, promote_options="permissive"))


def _as_frame(table: Any) -> pd.DataFrame:
    # With a gap, whole numbers would become floats, and a long identifier lose digits.
    has_gaps = any(column.type == pa.int64() and column.null_count for column in table.columns)
    whole = {pa.int64(): pd.Int64Dtype()} if has_gaps else {}
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, types_mapper=whole.get)
    return frame


def open_parquet(path: Path, file: File, wanted: Collection[str], everything: bool) -> Source:
    parts = parquet_parts(path)
    return Columnar(column_names(parts), partial(read_parts, parts), () if everything else wanted)


def open_feather(path: Path, file: File, wanted: Collection[str], everything: bool) -> Source:
    import pyarrow.feather

    table = pyarrow.feather.read_table(path, memory_map=False)
    return PandasSource(_as_frame(table.select(_without_index(table.column_names))))
