import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mismeasure import File, InputError
from mismeasure.data.dataset import Dataset

CLEAN = "id,sales,staff\n01,1200.5,3\n1,,4\nNé,87.25,12\n"
SALES = [1200.5, np.nan, 87.25]


@pytest.fixture
def opened(tmp_path):
    def opened(content, names=("sales", "staff"), encoding="utf-8", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode(encoding))
        return Dataset.open(File(path, **options), names)

    return opened


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        CLEAN.replace("sales,staff", " SALES ,Staff"),
        CLEAN.replace(",,", ",NA,").replace("\n1", "\n\n,,\n1"),
        CLEAN.replace("\n", ",\n"),
        "Returns for 2026, first quarter\n\n" + CLEAN,
        "Returns;;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_a_resaved_file_reads_as_the_clean_one(opened, content, encoding):
    dataset = opened(content, encoding=encoding)
    np.testing.assert_array_equal(dataset.numbers("sales"), SALES)
    assert dataset.groups("id").labels == ("01", "1", "Né")
    assert dataset.index.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("sales,staff\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        (CLEAN.replace("sales", "sale"), "did you mean 'sale'"),
        (CLEAN.replace("id", "sales"), "Columns 1 and 2"),
        (CLEAN.replace("87.25", "ca 90"), "'ca 90', not a number, in line 4"),
        (CLEAN.replace("87.25", "inf"), "infinite in line 4"),
        (CLEAN + CLEAN, "header comes again in line 5"),
        (CLEAN + "5,6\n", "Line 5 .* has 2 cells"),
        (CLEAN + "5,6,7,8\n", "Line 5 .* has 4 cells"),
        (CLEAN.replace("Né", '"Né'), "quotation"),
        ("sales;staff\n1.234;3\n12.500;4\n", "--decimal"),
        ("sales,staff\n1.234,3\n950,4\n", "--decimal"),
        ("sales;staff\n1.25;3\n1,5;4\n", "decimal mark is '.' elsewhere"),
    ],
)
def test_a_doubtful_file_names_the_cause(opened, content, cause):
    with pytest.raises(InputError, match=cause):
        opened(content).numbers("sales")


@pytest.mark.parametrize("title", ["", "Net sales by region, 2026\n\n"])
@pytest.mark.parametrize("cells", ["1.5\n1200\n", "1,5\n1 200\n"])
def test_a_single_column_is_not_split(opened, title, cells):
    dataset = opened(f"{title}Net sales\n{cells}", ["net sales"])
    assert dataset.numbers("net sales").tolist() == [1.5, 1200]


def test_a_decimal_mark_taken_from_another_column_is_pointed_out(opened):
    dataset = opened("sales;staff\n1.234;3,5\n950;4\n")
    assert dataset.numbers("sales").tolist() == [1234, 950]
    assert "as in 'staff'" in dataset.findings[0].message


def test_a_missing_code_is_found_however_it_is_spelt(opened):
    dataset = opened("sales;staff\n-99,0;1\nNA ;2\n-99;3\n5;4\n", missing=[-99])
    assert dataset.missing("sales").tolist() == [True, True, True, False]
    np.testing.assert_array_equal(dataset.numbers("sales"), [np.nan, np.nan, np.nan, 5])


def test_symbols_are_not_mistaken_for_another_encoding(opened):
    dataset = opened("x\n" + "€ 5\nNorth\n€ 5\n" * 10, ["x"])
    assert dataset.groups("x").labels == ("North", "€ 5")


def test_options_settle_what_a_file_cannot(opened):
    dataset = opened("sales;staff\n1.234;-99\n12.500;4\n", decimal=",", missing=[-99])
    assert dataset.numbers("sales").tolist() == [1234, 12500]
    assert dataset.missing("staff").tolist() == [True, False]


def test_three_decimals_in_a_comma_separated_file_are_read_with_a_finding(opened):
    dataset = opened("sales,staff\n1.234,3\n12.500,4\n")
    assert dataset.numbers("sales").tolist() == [1.234, 12.5]
    assert [finding.code for finding in dataset.findings] == ["decimal_mark"]


def test_a_dict_of_single_values_is_one_row():
    assert Dataset.open({"age": 30, "sex": "f"}).numbers("age").tolist() == [30]


def test_na_is_a_country_only_among_countries():
    dataset = Dataset.open({"country": ["ZA", "NA", "BW"], "size": ["big", "NA", "None"]})
    assert dataset.groups("country").labels == ("BW", "NA", "ZA")
    assert dataset.groups("size").codes.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("values", "event"),
    [([0, 1, 1], "1"), (["No", "yes", "YES"], "yes"), ([False, True, True], "true")],
)
def test_two_valued_columns(values, event):
    column = Dataset.open({"y": list(values)}).binary("y")
    assert (column.values.tolist(), column.event) == ([0, 1, 1], event)


@given(st.lists(st.sampled_from([0, 1, 2, 7, 2.5, -1, 5000, np.nan]), min_size=1, max_size=5))
def test_numbers_as_groups_are_coded_in_their_order(values):
    groups = Dataset.open({"g": values}).groups("g")
    codes, uniques = pd.factorize(pd.Series(values), sort=True)
    assert (groups.codes.tolist(), list(groups.values)) == (codes.tolist(), uniques.tolist())


def test_differences_that_nobody_can_see_make_no_new_group():
    dataset = Dataset.open({"Re\u0301gion": ["Süd Ost", "Su\u0308d Ost", " Süd\u00a0Ost"]})
    assert dataset.groups("région").labels == ("Süd Ost",)


def test_values_in_place_of_a_name_and_text_in_place_of_levels_are_refused():
    frame = pd.DataFrame({"y": ["a", "b"]})
    with pytest.raises(InputError, match="named by text, not by Series"):
        Dataset.open(frame, [frame["y"]])
    with pytest.raises(InputError, match="must be a list"):
        Dataset.open(frame).ordered("y", "a,b")


def test_a_third_value_is_named():
    with pytest.raises(InputError, match="rarest is in row 4"):
        Dataset.open({"y": [0, 1, 0, 1, 9]}).binary("y")


def test_text_is_never_ordered_by_the_alphabet():
    grades = ["low", "high", "mid"]
    with pytest.raises(InputError, match="levels="):
        Dataset.open({"y": grades}).ordered("y")
    levels = ["low", "mid", "high"]
    assert Dataset.open({"y": grades}).ordered("y", levels).codes.tolist() == [0, 2, 1]
    enum = pl.DataFrame({"y": pl.Series(grades, dtype=pl.Enum(levels))})
    assert Dataset.open(enum).ordered("y").codes.tolist() == [0, 2, 1]


def test_polars_reads_as_pandas():
    columns = {"x": [1, None, 3], "g": ["b", None, "a"], "flag": [True, None, False]}
    for frame in (pl.DataFrame(columns), pd.DataFrame(columns)):
        dataset = Dataset.open(frame)
        np.testing.assert_array_equal(dataset.numbers("x"), [1, np.nan, 3])
        np.testing.assert_array_equal(dataset.binary("flag").values, [1, np.nan, 0])
        assert dataset.groups("g").codes.tolist() == [1, -1, 0]


def test_rows_left_out_are_counted_and_keep_their_names():
    frame = pd.DataFrame({"x": [1, None, -3, 4], "g": ["a", None, "b", None]}, index=list("pqrs"))
    dataset = Dataset.open(frame)
    keep, count = dataset.complete(["x", "g"])
    assert str(count) == "2 of 4 (left out: 1 missing x, 1 missing g)"
    with pytest.raises(InputError, match="negative in row 'r'"):
        dataset.take(keep).weights("x")
