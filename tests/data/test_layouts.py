"""One table, laid out as people save it: the clean table's numbers, or a message with the cause."""

import csv
import pickle
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

import mismeasure as mm
from mismeasure.data.dataset import Dataset
from mismeasure.data.io.totals import find_total

AMOUNTS = ["staff", "turnover", "costs"]
FORMULA = "turnover + costs ~ staff"
TABLE = mm.example_survey(150, seed=3)[["firm", "sector", *AMOUNTS]].dropna().sort_values("sector")
TABLE = TABLE.assign(costs=(TABLE["costs"] * 1.07).round(2)).reset_index(drop=True)
CLEAN = TABLE.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()


def priced(spell, separator=","):
    return TABLE.assign(costs=TABLE["costs"].map(spell)).to_csv(index=False, sep=separator)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "firms.csv"


READABLE = {
    "notes after a gap": CLEAN + "\nProvisional\nCompiled by the office, 2026\n",
    "a note right below": CLEAN + "Source: register,,,,\n",
    "a count": CLEAN + f"({len(TABLE)} rows affected)\n\n",
    "notes between spaces": TABLE.to_csv(sep=" ", index=False)
    + "\nAll figures in 1000 euros, rounded\n",
    "comments": "# made today\n#\n" + CLEAN,
    "a title of two lines": '"Returns,\nby firm"\n' + CLEAN,
    "empty rows within": "\n".join([HEADER, *LINES[:9], "", " ", ",,", ", ,,,", *LINES[9:]]),
    "separators after all rows": "\n".join([HEADER, *(f"{line}," for line in LINES)]),
    "separators after some": "\n".join([HEADER, *(x + "," * (n % 3) for n, x in enumerate(LINES))]),
    "row names": TABLE.to_csv(sep="\t", index_label=False),
    "quoted row names": TABLE.rename(lambda n: str(n + 1)).to_csv(
        index_label=False, quoting=csv.QUOTE_NONNUMERIC
    ),
    "aligned": TABLE.to_string(index=False),
    "spaces after commas": TABLE.assign(sector="a, b").to_csv(index=False).replace(",", ", "),
    "a cell of two lines": TABLE.assign(sector="a\nb").to_csv(index=False),
    "pounds": priced("£{:,.2f}".format),
    "crowns": priced(lambda value: f"{value:.2f} kr".replace(".", ","), ";"),
    "a code": priced("CHF\u00a0{:.2f}".format),
}


@pytest.mark.parametrize("layout", READABLE)
def test_a_layout_gives_the_clean_numbers(path, layout):
    path.write_text(READABLE[layout], "utf-8")
    dataset = Dataset.open(path, AMOUNTS)
    np.testing.assert_array_equal(dataset.matrix(AMOUNTS), TABLE[AMOUNTS])
    assert dataset.raw("firm").tolist() == TABLE["firm"].tolist()
    assert dataset.findings == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "F99999,retail,12\n", f"Line {len(TABLE) + 2} .* has 3 cells"),
        (
            "\n".join([HEADER, "", *LINES[:5], "Source: register", *LINES[5:]]),
            "Line 8 .* has 1 cell",
        ),
        (
            "\n".join([HEADER, *LINES[:50], LINES[50].replace(",", ',"', 1), *LINES[51:]]),
            "quotation",
        ),
        (
            "\n".join(
                [f"{HEADER},note", *(f"{x}," + '"' * (n == 40) for n, x in enumerate(LINES))]
            ),
            "quotation",
        ),
        (CLEAN + "x" * 140_000 + ",a,1,2,3\n", "larger than field limit"),
        (CLEAN.replace(".", ","), "rows have 7 cells|has 7 cells"),
        (
            TABLE[["staff", "turnover", "costs"]]
            .assign(note="")
            .to_csv(sep="\t", index_label=False),
            "row names",
        ),
        (priced(lambda value: f"{'$€'[value > 5000]}{value}"), "only one currency"),
    ],
    ids=[
        "cut short",
        "a note within",
        "a quote",
        "a quote in the last cell",
        "a huge cell",
        "decimal commas",
        "names",
        "currencies",
    ],
)
def test_a_doubtful_layout_names_the_cause(path, text, cause):
    path.write_text(text, "utf-8")
    with pytest.raises(mm.InputError, match=cause):
        mm.editing(FORMULA, path)


def test_a_last_record_with_only_its_name_is_no_note(path):
    path.write_text(CLEAN + "F99999,,,,\n")
    assert len(Dataset.open(path, AMOUNTS)) == len(TABLE) + 1


def test_errors_name_the_line_far_down_a_large_file(path):
    rows = ["a,b"] + ["1,2", ""] * 400_000 + ["1,é", "3,4"]
    path.write_text("\n".join(rows), "cp1252")
    with pytest.raises(mm.InputError, match="'é', not a number, in line 800002"):
        Dataset.open(path, ["b"]).numbers("b")


def test_an_archive_holds_one_table_of_any_format(tmp_path):
    TABLE.to_excel(tmp_path / "a.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.xlsx", "export/a.xlsx")
        archive.writestr("__MACOSX/._a.xlsx", "")
    assert (
        Dataset.open(tmp_path / "a.zip", ["staff"]).raw("firm").tolist() == TABLE["firm"].tolist()
    )
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(mm.InputError, match=r"one table, but holds 'export/a\.xlsx' and 'b\.csv'"):
        Dataset.open(tmp_path / "a.zip", ["staff"])


def with_row(at, values, table=TABLE):
    return pd.concat([table[:at], values.to_frame().T, table[at:]], ignore_index=True)


SUMS = TABLE[AMOUNTS].sum()
TOTALS = {
    "last": (len(TABLE), SUMS),
    "first": (0, SUMS),
    "in the alphabet's place": (70, SUMS),
    "rounded": (len(TABLE), SUMS.round(-1)),
    "without the covariate": (len(TABLE), SUMS.drop("staff")),
    "a mean": (len(TABLE), TABLE[AMOUNTS].mean().round(1)),
    "after one group": (90, TABLE[AMOUNTS][60:90].sum()),
    "before one group": (60, TABLE[AMOUNTS][60:72].sum()),
}


@pytest.mark.parametrize("place", TOTALS)
def test_a_total_is_no_record_wherever_it_stands(place):
    table = with_row(*TOTALS[place])
    fit, cause = mm.editing(FORMULA, TABLE), f"Row {TOTALS[place][0]} is a total"
    for call in (
        lambda: mm.editing(FORMULA, table),
        lambda: fit.review(data=table),
        lambda: mm.discriminant("sector ~ turnover + costs", table),
    ):
        with pytest.raises(mm.InputError, match=cause):
            call()
    assert len(fit.predict(table)) == len(table)


def test_a_total_shows_among_many_rows():
    values = np.random.default_rng(0).lognormal(5, 1, (2, 100_000)).round(2)
    values[:, 60_000] = values[:, 50_000:60_000].sum(axis=1)
    assert find_total(values).row == 60_000


def test_chance_gives_no_total():
    random, found = np.random.default_rng(0), 0
    for n in [8, 20, 60, 300] * 100:
        size = random.lognormal(3, 1.5, n)
        for columns in (
            [random.integers(1, 6, n), random.poisson(2, n)],
            [np.ceil(size)],
            [np.ceil(size), (size * random.lognormal(4, 0.1, n)).round(2)],
            [random.choice([250, 500, 1000, 2500, 5000], n)],
            [2000 + np.arange(n), random.normal(size=n).round(1)],
        ):
            found += find_total(np.array(columns, float)) is not None
    assert found <= 1


@pytest.fixture
def folder(tmp_path):
    for number, rows in enumerate(np.array_split(TABLE.index, 11)):
        TABLE.loc[rows].set_index("firm").to_parquet(tmp_path / f"chunk{number}.parquet")
    (tmp_path / "README.txt").write_text("no data")
    return tmp_path


def test_a_folder_has_one_listing_for_both_readers(folder):
    expected = mm.editing(FORMULA, TABLE).review(ids="firm").ranked(10)
    for data in (folder, mm.File(folder)):
        ranked = mm.editing(FORMULA, data).review(ids="firm").ranked(10)
        assert ranked["firm"].to_dict() == expected["firm"].to_dict()


def test_folder_names_give_numbers_unless_they_are_codes(tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "year": [2025, 2026], "code": ["01", "a/b"]})
    frame.to_parquet(tmp_path, partition_cols=["year", "code"], index=False)
    dataset = Dataset.open(tmp_path)
    assert (dataset.is_numeric("year"), dataset.groups("code").labels) == (True, ("01", "a/b"))


@pytest.mark.parametrize(
    "damage", [b"PAR1", TABLE.drop(columns="costs").to_parquet()], ids=["cut", "narrow"]
)
def test_a_bad_part_is_named(folder, damage):
    (folder / "chunk0.parquet").write_bytes(damage)
    for data in (folder, mm.File(folder)):
        with pytest.raises(mm.InputError, match=r"chunk0\.parquet"):
            mm.editing(FORMULA, data)


WRITERS = {
    "csv": pd.DataFrame.to_csv,
    "xlsx": pd.DataFrame.to_excel,
    "parquet": pd.DataFrame.to_parquet,
    "sav": pyreadstat.write_sav,
    "rds": lambda frame, path: rdata.write_rds(path, frame),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_fit_pickles_and_never_reads_a_changed_file(tmp_path, ending):
    write, path = WRITERS[ending], tmp_path / f"a.{ending}"
    table = TABLE.astype({"firm": object, "sector": object})
    write(table, path)
    fit = pickle.loads(pickle.dumps(mm.editing(FORMULA, path)))
    write(table[:30], path)
    assert len(fit.predict()) == len(TABLE)
    if ending in ("parquet", "sav"):
        with pytest.raises(mm.InputError, match="has changed"):
            fit.review(ids="firm")
    else:
        assert fit.review(ids="firm").table["firm"].tolist() == TABLE["firm"].tolist()


def test_a_fit_does_not_follow_its_frame():
    frame = TABLE.copy()
    fit = mm.editing(FORMULA, frame)
    before = fit.review(weights="staff").ranked()
    frame.loc[:, "staff"] = 1
    predicted = fit.predict()
    predicted.loc[:, "costs"] = 0.0
    pd.testing.assert_frame_equal(fit.review(weights="staff").ranked(), before)


@pytest.mark.parametrize("row", [0, -1])
def test_a_huge_value_at_either_end_is_no_total(row):
    values = np.random.default_rng(0).lognormal(size=5000)
    values[row] = 1e9
    assert find_total([values]) is None
