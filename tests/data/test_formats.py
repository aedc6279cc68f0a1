import io
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import rdata
import xlsxwriter

from mismeasure import File, InputError
from mismeasure.data.dataset import Dataset

FRAME = pd.DataFrame({"id": ["01", "1", "Né"], "Sales": [1200.5, np.nan, 87.25], "n": [3.0, 4, 12]})
ROWS = [["id", "sales"], ["01", 1200.5], [1, None], ["Né", 87.25]]
WRITERS = {
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
    "RData": lambda frame, path: rdata.write_rda(path, {"firms": frame, "n": 3}),
    "rds": lambda frame, path: rdata.write_rds(path, frame),
    "parquet": lambda frame, path: frame.set_axis([7, 3, 9]).to_parquet(path),
    "feather": lambda frame, path: frame.to_feather(path),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl.gz": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "zip": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
}


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return path


@pytest.fixture(params=WRITERS)
def written(request, tmp_path):
    path = tmp_path / f"data.{request.param}"
    WRITERS[request.param](FRAME.astype({"id": object}), path)
    return path


def test_every_format_reads_as_the_frame(written):
    dataset = Dataset.open(written, ["sales"])
    np.testing.assert_array_equal(dataset.numbers("sales"), FRAME["Sales"])
    assert dataset.groups("id").labels == ("01", "1", "Né")
    assert dataset.header.names == ["id", "Sales", "n"]
    assert dataset.findings == []


def test_a_damaged_or_absent_file_is_named(written):
    written.write_bytes(written.read_bytes()[:60])
    with pytest.raises(InputError, match=f"Cannot read .*{written.name}"):
        Dataset.open(written, ["sales"])
    written.unlink()
    with pytest.raises(InputError, match="No such file"):
        Dataset.open(written, ["sales"])


def test_a_workbook_under_another_name_is_not_read_as_text(tmp_path):
    with pytest.raises(InputError, match=r"not (plain )?text"):
        Dataset.open(workbook(tmp_path / "data.csv", data=ROWS), ["sales"])


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a;b\n1,5;x\n2;y\n")))
    dataset = Dataset.open("-", ["a"])
    assert dataset.numbers("a").tolist() == [1.5, 2]
    assert dataset.groups("b").labels == ("x", "y")


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    FRAME[:2].to_parquet(tmp_path / "0.parquet")
    FRAME[2:].to_parquet(tmp_path / "1.parquet")
    assert Dataset.open(tmp_path, ["n"]).numbers("n").tolist() == [3, 4, 12]


def test_database_types_lose_no_digits(tmp_path):
    amounts = [Decimal("1.234"), None, Decimal(12)]
    frame = pl.DataFrame({"id": [2**60, None, 2**60 + 1], "x": amounts, "nested": [[1], [2], []]})
    frame.write_parquet(tmp_path / "a.parquet")
    for dataset in map(Dataset.open, [frame, tmp_path / "a.parquet"]):
        assert dataset.groups("id").labels == (str(2**60), str(2**60 + 1))
        np.testing.assert_array_equal(dataset.numbers("x"), [1.234, np.nan, 12])
        assert dataset.findings == []
        with pytest.raises(InputError, match="holds lists"):
            dataset.groups("nested")


def test_the_sheet_and_its_header_are_found_by_the_names(tmp_path):
    rows = [["Returns, 2026"], [], *([None, *row] for row in ROWS)]
    rows[3] += [None, "a remark"]
    path = workbook(tmp_path / "a.xlsx", notes=[["About"]], empty=[], data=rows)
    dataset = Dataset.open(path, ["sales"])
    assert dataset.raw("id").tolist() == ["01", 1, "Né"]
    assert dataset.where(np.isnan(dataset.numbers("sales"))) == "line 5"
    assert dataset.findings == []


def test_a_choice_between_sheets_is_never_silent(tmp_path):
    path = workbook(tmp_path / "a.xlsx", north=ROWS, south=ROWS[:2])
    assert [finding.code for finding in Dataset.open(path, ["sales"]).findings] == [
        "several_sheets"
    ]
    for sheet in ("South", 2, "2"):
        dataset = Dataset.open(File(path, sheet=sheet), ["sales"])
        assert (len(dataset), dataset.findings) == (1, [])
    with pytest.raises(InputError, match="did you mean 'south'"):
        Dataset.open(File(path, sheet="soth"), ["sales"])


def test_text_and_errors_among_a_sheets_numbers_are_named(tmp_path):
    path = tmp_path / "a.xlsx"
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["typed", "stray", "broken"])
        sheet.write_row(1, 0, [1.5, 1, 1])
        sheet.write_row(2, 0, ["2,25", "ca 3"])
        sheet.write_formula(2, 2, "=1/0", value="#DIV/0!")
    dataset = Dataset.open(path, ["typed"])
    assert dataset.numbers("typed").tolist() == [1.5, 2.25]
    with pytest.raises(InputError, match="'ca 3', not a number, in line 3"):
        dataset.numbers("stray")
    with pytest.raises(InputError, match="'#DIV/0!', not a number, in line 3"):
        dataset.numbers("broken")


@pytest.fixture(params=["sav", "dta"])
def labelled(request, tmp_path):
    frame = pd.DataFrame({"grade": [3, 1, 4, 2, 1]})
    labels = {"grade": {4: "top", 3: "high", 1: "low", 2: "mid"}}
    path = tmp_path / f"a.{request.param}"
    WRITERS[request.param](frame, path, variable_value_labels=labels)
    return path


def test_value_labels_keep_the_order_of_their_codes(labelled):
    dataset = Dataset.open(labelled, ["grade"])
    assert dataset.ordered("grade").labels == ("low", "mid", "high", "top")
    assert dataset.groups("grade").codes.tolist() == [2, 0, 3, 1, 0]
    assert dataset.numbers("grade").tolist() == [3, 1, 4, 2, 1]


@pytest.mark.parametrize("missing", [4, "TOP"])
def test_a_labelled_value_is_declared_missing_by_code_or_by_label(labelled, missing):
    dataset = Dataset.open(File(labelled, missing=[missing]), ["grade"])
    assert dataset.ordered("grade").labels == ("low", "mid", "high")
    np.testing.assert_array_equal(dataset.numbers("grade"), [3, 1, np.nan, 2, 1])


def test_the_missing_codes_of_spss_are_missing(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"y": [2, 9, 1]}),
        tmp_path / "a.sav",
        variable_value_labels={"y": {1: "poor", 2: "good", 9: "no answer"}},
        missing_ranges={"y": [9]},
    )
    grades = Dataset.open(tmp_path / "a.sav", ["y"]).ordered("y")
    assert (grades.labels, grades.codes.tolist()) == (("poor", "good"), [1, -1, 0])


def test_an_ordered_factor_keeps_its_order(tmp_path):
    grades = pd.Categorical(["mid", "low", "high"], ["low", "mid", "high"], ordered=True)
    pd.DataFrame({"y": grades}).to_parquet(tmp_path / "grades.parquet")
    # R saved the same column, in a workspace that also holds a function and a list.
    for path in (tmp_path / "grades.parquet", Path(__file__).with_name("grades.RData")):
        assert Dataset.open(path, ["y"]).ordered("y").codes.tolist() == [1, 0, 2]
