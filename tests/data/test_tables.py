import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mismeasure import InputError
from mismeasure.data.io.output import whole_file
from mismeasure.data.io.workbook import MAX_EXCEL_ROWS
from mismeasure.data.io.writing import as_csv, write_table

READERS = {
    "csv": pd.read_csv,
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "xlsx": lambda path: pd.read_excel(path, engine="calamine"),
    "parquet": pd.read_parquet,
}


@pytest.mark.parametrize("kind", READERS)
def test_a_table_reads_back(tmp_path, kind):
    frame = pd.DataFrame(
        {
            "name, full": ['a "b"', "Né;\tx", None, "two\nlines"],
            "value": [0.125, np.nan, -2e-300, np.inf],
            "count": [1, -2, 3, 10**14],
            "flag": [True, False, True, True],
            "rank": pd.array([1, None, 3, 4], "Int64"),
            "class": pd.Categorical(["b", "a", None, "b"]),
            "mixed": np.array(["x", 7, None, "y"], object),
        }
    )
    write_table(frame, tmp_path / f"out.{kind}")
    written = READERS[kind](tmp_path / f"out.{kind}")
    types = {"value": float, "rank": float, "class": "string", "mixed": "string"}
    pd.testing.assert_frame_equal(written.astype(types), frame.astype(types))


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_every_float_is_written_exactly(values):
    lines = b"".join(as_csv(pd.DataFrame({"x": values}))).split()
    assert list(map(float, lines[1:])) == values


def test_a_long_table_is_written_in_blocks_without_a_seam():
    frame = pd.DataFrame({"n": np.arange(150_000), "x": 0.5, "text": "a"})
    assert b"".join(as_csv(frame)).decode() == frame.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize(("text", "start"), [("plain", b"x\n"), ("Né", b"\xef\xbb\xbfx")])
def test_only_a_file_that_needs_it_has_a_byte_order_mark(tmp_path, text, start):
    write_table(pd.DataFrame({"x": [text]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(start)


def test_text_cannot_become_a_formula_in_csv(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", " @x", "-5", "-5+A1"], "value": [-1.5, 2, 3, 4]})
    write_table(frame, tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert written["'=name"].tolist() == ["'=1+1", "' @x", "-5", "'-5+A1"]
    assert written["value"].tolist() == [-1.5, 2, 3, 4]


def test_text_and_long_identifiers_stay_as_they_are_in_excel(tmp_path):
    cells = ["=1+1", "{=A1}", "mailto:x", "007", "<r><t>x</t></r>", 12345678901234567]
    write_table(pd.DataFrame({"=name": cells}), tmp_path / "out.xlsx")
    written = pd.read_excel(tmp_path / "out.xlsx", engine="calamine", dtype=str)
    assert written["=name"].str.strip().tolist() == list(map(str, cells))


def test_excel_is_never_cut_short(tmp_path):
    with pytest.raises(InputError, match="rows for an Excel sheet"):
        write_table(pd.DataFrame({"x": np.zeros(MAX_EXCEL_ROWS + 1)}), tmp_path / "out.xlsx")
    with pytest.raises(InputError, match="characters for an Excel cell"):
        write_table(pd.DataFrame({"x": ["a" * 40_000]}), tmp_path / "out.xlsx")
    assert list(tmp_path.iterdir()) == []


def test_an_input_is_known_through_a_link_and_as_a_folder(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "in.csv").touch()
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    for target, source in [("link.csv", "in.csv"), ("parts/out.parquet", "parts")]:
        with pytest.raises(InputError, match="the input"):
            write_table(pd.DataFrame({"x": [1]}), tmp_path / target, [tmp_path / source])


def test_a_file_is_written_whole_or_not_at_all_and_never_over_the_input(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("before")

    def interrupted():
        with whole_file(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    with pytest.raises(InputError, match="is the input"):
        write_table(pd.DataFrame({"x": [1]}), path, [tmp_path / "." / "out.csv"])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["before"]
