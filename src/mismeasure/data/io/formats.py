"""Excel, SPSS, Stata, SAS and JSON files."""

import json
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from mismeasure.data.errors import InputError, quoted
from mismeasure.data.io.file import File
from mismeasure.data.io.grid import HEADER_SEARCH_ROWS, Row, choose_sheet, noting_rivals, sheet_grid
from mismeasure.data.io.output import AnyPath
from mismeasure.data.io.source import PandasSource, Source
from mismeasure.data.names import Header


@contextmanager
def naming_the_file(path: AnyPath) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and raises built-in ones too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = quoted(str(error).partition("\n")[0] or type(error).__name__, 200)
        raise InputError(
            f"Cannot read {quoted(path, 200)}: it is damaged, locked, or not the kind of file that "
            f"its name says ({reason})."
        ) from error


@dataclass(frozen=True)
class Unchanged:
    """A file that is read again later, for a further column."""

    path: Path
    stamp: tuple[int, int]

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(path, (status.st_size, status.st_mtime_ns))

    @contextmanager
    def reading(self) -> Iterator[Path]:
        if not self.path.is_file() or self != self.of(self.path):
            raise InputError(f"{quoted(self.path, 200)} has changed since it was read; fit again.")
        with naming_the_file(self.path):
            yield self.path


class Columnar(Source):
    """A file from which single columns can be read, so that the others cost nothing."""

    def __init__(
        self,
        names: Sequence[str],
        read: Callable[[list[str]], pd.DataFrame],
        wanted: Collection[str],
        labels: Mapping[str, Mapping[Any, str] | None] | None = None,
    ) -> None:
        """Without `wanted`, all are read at once."""
        self.header = Header(names)
        self._names, self._read, self._labels = names, read, labels or {}
        self._stored: dict[int, pd.Series[Any]] = {}
        self._load(set(map(self.header.position, wanted)) or range(len(names)))

    def stored(self, position: int) -> "pd.Series[Any]":
        self._load([position])
        return self._stored[position]

    def labels(self, position: int) -> Mapping[Any, str]:
        return self._labels.get(self._names[position]) or {}

    def table(self) -> pd.DataFrame:
        self._load(range(len(self._names)))
        return super().table()

    def _load(self, positions: Iterable[int]) -> None:
        if lacking := sorted(at for at in positions if at not in self._stored):
            frame = self._read([self._names[at] for at in lacking])
            self.index = frame.index
            self._stored |= {at: frame[self._names[at]] for at in lacking}


def open_readstat(
    function: str, path: Path, file: File, wanted: Collection[str], everything: bool
) -> Source:
    import pyreadstat

    encoding: dict[str, Any] = {"encoding": file.encoding} if file.encoding else {}
    read = partial(getattr(pyreadstat, function), **encoding)
    _, about = read(str(path), metadataonly=True)
    labels = about.variable_value_labels
    # SAS keeps its value labels in a catalog beside the data.
    catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    if function == "read_sas7bdat" and (catalog := next((c for c in catalogs if c.exists()), None)):
        formats = pyreadstat.read_sas7bcat(str(catalog), **encoding)[1].value_labels
        labels = {name: formats.get(form) for name, form in about.variable_to_label.items()}
    columns = partial(_readstat_columns, read, Unchanged.of(path))
    return Columnar(about.column_names, columns, () if everything else wanted, labels)


def _readstat_columns(read: Callable[..., Any], file: Unchanged, names: list[str]) -> Any:
    with file.reading() as path:
        return read(str(path), usecols=names)[0]


def open_workbook(path: Path, file: File, wanted: Collection[str], everything: bool) -> Source:
    import python_calamine as calamine

    def rows(name: str, count: int | None = None) -> list[Row]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        table = sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
        return [list(map(as_shown, row)) for row in table]

    def as_shown(cell: Any) -> Any:
        if type(cell) is float:  # Excel has no integers, but the code 7 is not written 7.0
            return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
        return cell.value if type(cell) is calamine.CellError else cell

    with calamine.CalamineWorkbook.from_path(path) as book:
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        sheets.sort(key=lambda sheet: sheet.visible != calamine.SheetVisibleEnum.Visible)
        names = [sheet.name for sheet in sheets]
        name, *rivals = choose_sheet(
            names, file.sheet, lambda n: rows(n, HEADER_SEARCH_ROWS), wanted
        )
        return noting_rivals(sheet_grid(rows(name), wanted), name, rivals)


def open_json(
    has_lines: bool, path: Path, file: File, wanted: Collection[str], everything: bool
) -> Source:
    content = path.read_bytes()
    if has_lines:
        records = list(map(json.loads, filter(bytes.strip, content.splitlines())))
    else:
        records = json.loads(content)
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise InputError(
            f'{quoted(file.path, 200)} must hold records, as in [{{"x": 1}}, {{"x": 2}}], or one '
            "to a line under the ending .jsonl."
        )
    # As objects, whole numbers with a gap among them keep all their digits.
    return PandasSource(pd.DataFrame(records, dtype=object).infer_objects())
