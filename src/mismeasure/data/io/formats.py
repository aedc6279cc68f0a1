"""Files that are not text: Excel, SPSS, Stata, SAS, R and Parquet."""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.data.columns import label_of
from mismeasure.data.errors import InputError, listing, quoted, suggestion
from mismeasure.data.io.extras import import_extra
from mismeasure.data.io.file import File
from mismeasure.data.io.grid import HEADER_SEARCH_ROWS, Row, Sheet, most_names
from mismeasure.data.io.source import PandasSource, Source
from mismeasure.data.names import Header, fold


@dataclass(frozen=True)
class Reader:
    read: Callable[[File, Collection[str], bool], Source]
    has_sheets: bool = False

    def open(self, file: File, wanted: Collection[str], everything: bool) -> Source:
        with _naming_the_file(file):
            return self.read(file, wanted, everything)


@contextmanager
def _naming_the_file(file: File) -> Iterator[None]:
    """Each library has errors of its own for a damaged file, and raises built-in ones too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = quoted(str(error).partition("\n")[0] or type(error).__name__, 200)
        raise InputError(
            f"Cannot read {quoted(file.path, 200)}: it is damaged, locked, or not the kind of "
            f"file that its name says ({reason})."
        ) from error


class Columnar(Source):
    """A file from which single columns can be read, so that the others cost nothing.

    `labels` holds value labels by column, then by code.
    """

    def __init__(
        self,
        file: File,
        names: Sequence[str],
        read: Callable[[list[str]], pd.DataFrame],
        labels: Mapping[str, Mapping[Any, str]],
    ) -> None:
        self.header = Header(names)
        self._file, self._names, self._read, self._labels = file, names, read, labels
        self._stored: dict[int, pd.Series[Any]] = {}
        self._labelled: dict[int, pd.Series[Any]] = {}

    def load(self, wanted: Collection[str], everything: bool) -> "Columnar":
        positions = sorted(set(map(self.header.position, wanted)))
        self._load(range(len(self._names)) if everything or not wanted else positions)
        return self

    def codes(self, position: int) -> "pd.Series[Any]":
        if position not in self._stored:
            self._load([position])
        stored = self._stored[position]
        labels = self._labels.get(self._names[position]) or {}
        absent = [code for code, text in labels.items() if text.strip() in self.missing]
        return stored.mask(stored.isin(absent)) if absent else stored

    def column(self, position: int) -> "pd.Series[Any]":
        if position not in self._labelled:
            name, codes = self._names[position], self.codes(position)
            labels = self._labels.get(name)
            self._labelled[position] = self._label(name, codes, labels) if labels else codes
        return self._labelled[position]

    def table(self) -> pd.DataFrame:
        self._load(range(len(self._names)))
        return super().table()

    def _load(self, positions: Sequence[int]) -> None:
        with _naming_the_file(self._file):
            frame = self._read([self._names[at] for at in positions])
        self.index = pd.RangeIndex(len(frame))
        self._stored |= {at: frame[self._names[at]] for at in positions}

    def _label(
        self, name: str, codes: "pd.Series[Any]", labels: Mapping[Any, str]
    ) -> "pd.Series[Any]":
        """Categories in the order of their codes, if every value has a label."""
        absent = codes.isin([*self.missing, *self.missing_numbers, ""])
        positions, values = pd.factorize(codes.mask(absent), sort=True)
        used = {value: labels[value].strip() for value in values if value in labels}
        if len(used) < len(values):
            if used and codes.dtype.kind in "fiu":
                examples = (f"{label_of(code)} for {quoted(text)}" for code, text in used.items())
                self.note(
                    "partly_labelled",
                    f"{quoted(name)} has labels for only some values ({listing(examples)}), so its "
                    "codes were used. If one means missing, give it with --missing (missing= in "
                    "mm.File); if the values are categories, write C() around the name.",
                )
            return codes
        repeats = Counter(used.values())
        categories = [
            text if text and repeats[text] == 1 else f"{text} ({label_of(code)})".strip()
            for code, text in used.items()
        ]
        return pd.Series(pd.Categorical.from_codes(positions, pd.Index(categories), ordered=True))


def _open_parquet(file: File, wanted: Collection[str], everything: bool) -> Source:
    parquet, path = import_extra("pyarrow.parquet"), file.location

    def read(names: list[str]) -> pd.DataFrame:
        table = parquet.read_table(path, columns=names)
        # With a gap, whole numbers would become floats, and a long identifier lose digits.
        whole = {import_extra("pyarrow").int64(): pd.Int64Dtype()}
        frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, types_mapper=whole.get)
        return frame

    names = parquet.ParquetDataset(path).schema.names
    if not names:
        raise InputError(f"{quoted(file.path, 200)} is a folder, and holds no Parquet files.")
    # pandas stores an unnamed index as a column, which `.` in a formula must not take up.
    names = [name for name in names if not name.startswith("__index_level_")]
    return Columnar(file, names, read, {}).load(wanted, everything)


def _open_readstat(function: str, file: File, wanted: Collection[str], everything: bool) -> Source:
    library, path = import_extra("pyreadstat"), file.location
    encoding = {"encoding": file.encoding} if file.encoding else {}
    read = partial(getattr(library, function), str(path), **encoding)
    _, about = read(metadataonly=True)
    labels = about.variable_value_labels
    # SAS keeps its value labels in a catalog beside the data.
    catalogs = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    if function == "read_sas7bdat" and (catalog := next((c for c in catalogs if c.exists()), None)):
        formats = library.read_sas7bcat(str(catalog), **encoding)[1].value_labels
        labels = {name: formats.get(form) for name, form in about.variable_to_label.items()}
    source = Columnar(file, about.column_names, lambda names: read(usecols=names)[0], labels)
    return source.load(wanted, everything)


def _open_workbook(file: File, wanted: Collection[str], everything: bool) -> Source:
    library = import_extra("python_calamine")
    book = library.CalamineWorkbook.from_path(file.location)

    def rows(name: str, count: int | None = None) -> list[Row]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        table = sheet.to_python(skip_empty_area=False, nrows=count, preserve_errors=True)
        return [list(map(as_shown, row)) for row in table]

    def as_shown(cell: Any) -> Any:
        if type(cell) is float:  # Excel has no integers, but the code 7 is not written 7.0
            return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
        return cell.value if type(cell) is library.CellError else cell

    with book:
        sheets = [s for s in book.sheets_metadata if s.typ == library.SheetTypeEnum.WorkSheet]
        sheets.sort(key=lambda sheet: sheet.visible != library.SheetVisibleEnum.Visible)
        names = [sheet.name for sheet in sheets]
        name, *rivals = _choose(names, file.sheet, lambda n: rows(n, HEADER_SEARCH_ROWS), wanted)
        grid = Sheet(rows(name).__iter__, wanted, everything)
    return _noting_rivals(grid, name, rivals)


def _open_r(file: File, wanted: Collection[str], everything: bool) -> Source:
    library = import_extra("rdata")
    parsed = library.parser.parse_file(file.location, extension=file.location.suffix.lower())
    convert = library.conversion.SimpleConverter(default_encoding=file.encoding or "utf-8").convert
    objects = _linked(parsed.object, convert) or {file.location.stem: parsed.object}
    # A workspace may also hold functions and models, which the library cannot convert.
    frames = {}
    for name, item in objects.items():
        if item.info.type.name == "VEC" and item.attributes:
            classes = _linked(item.attributes, convert).get("class")
            if classes and "data.frame" in convert(classes):
                frames[name] = convert(item)
    if not frames:
        raise InputError(f"{quoted(file.path, 200)} holds no data frame.")
    name, *rivals = _choose(list(frames), file.sheet, lambda n: [list(frames[n].columns)], wanted)
    frame = frames[name]
    if frame.index.dtype.kind != "i":
        frame = frame.set_axis(np.array(list(map(str, frame.index)), object))
    return _noting_rivals(PandasSource(frame), name, rivals)


def _linked(link: Any, convert: Callable[[Any], Any]) -> dict[str, Any]:
    """The named members of one of R's linked lists."""
    members = {}
    while link.info.type.name == "LIST":
        name = str(convert(link.tag))
        members[name], link = link.value
    return members


def _choose(
    names: list[str],
    chosen: str | int | None,
    first_rows: Callable[[str], Sequence[Row]],
    wanted: Collection[str],
) -> list[str]:
    """The sheet asked for, by name or by number from 1; or those with most of the wanted names."""
    if chosen is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {fold(name): name for name in names}
        if fold(chosen) not in known:
            raise InputError(
                f"There is no sheet {quoted(chosen)}; {suggestion(str(chosen), names)}"
            )
        return [known[fold(chosen)]]
    if len(names) == 1:
        return names
    found = {name: most_names(first_rows(name), wanted)[0] for name in names}
    return [name for name in names if found[name] == max(found.values())]


def _noting_rivals(source: Source, name: str, rivals: list[str]) -> Source:
    if rivals:
        source.note(
            "several_sheets",
            f"{quoted(name)} was read, but {listing(map(quoted, rivals))} would fit too. Choose "
            "with --sheet (sheet= in mm.File).",
        )
    return source


READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], Reader(_open_workbook, True)),
    **dict.fromkeys([".sav", ".zsav"], Reader(partial(_open_readstat, "read_sav"))),
    ".dta": Reader(partial(_open_readstat, "read_dta")),
    ".sas7bdat": Reader(partial(_open_readstat, "read_sas7bdat")),
    ".xpt": Reader(partial(_open_readstat, "read_xport")),
    **dict.fromkeys([".rdata", ".rda", ".rds"], Reader(_open_r, True)),
    **dict.fromkeys([".parquet", ".pq"], Reader(_open_parquet)),
}
