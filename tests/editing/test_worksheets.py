"""The command line, from a survey's file through worksheets to the corrected file."""

import csv
import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import mismeasure as mm

RESPONSES = ["turnover", "costs"]
FIRMS = mm.example_survey(500).assign(
    firm=[f"{number:03d}" for number in range(500)], phone="+31 20 555", note="=1+1"
)
TRUTH = FIRMS.set_index("firm")[["true_turnover", "true_costs"]].set_axis(RESPONSES, axis=1)


@pytest.fixture
def edit(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FIRMS.to_csv("firms.csv", index=False)

    def edit(*options, file="firms.csv"):
        return run(
            "edit",
            file,
            "turnover + costs ~ staff",
            "--weights",
            "weight",
            "--id",
            "firm",
            "--json",
            *options,
        )

    return edit


def state(done):
    assert done.status == 0, done.err
    return json.loads(done.out)


def read(path):
    reader = pd.read_csv if path.endswith(".csv") else pd.read_excel
    return reader(path, dtype={"firm": str}, **({"engine": "calamine"} if "xlsx" in path else {}))


def write(sheet, path):
    if path.endswith(".csv"):
        sheet.to_csv(path, index=False)
    else:
        sheet.to_excel(path, index=False, engine="xlsxwriter")


def fill_in(path):
    sheet = read(path)
    truth = TRUTH.loc[sheet["firm"]].reset_index(drop=True)
    is_right = (truth.to_numpy() == sheet[[f"reported_{name}" for name in RESPONSES]]).all(axis=1)
    sheet = sheet.assign(**truth[~is_right], confirmed=is_right.map({True: "X", False: None}))
    write(sheet, path)
    return sheet


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
@pytest.mark.parametrize("model", ["editing", "contamination"])
def test_a_survey_from_file_to_corrected_file(edit, ending, model):
    sheets, options, seen = [], ["--model", model], []
    for extra in ([], ["--audit", "--seed", 7]):
        while True:
            path, checked = f"sheet{len(sheets)}{ending}", ["--checked", *sheets] if sheets else []
            now = state(edit(*options, *extra, *checked, "--worksheet", path))
            if now["done"]:
                break
            sheets.append(path)
            seen += fill_in(path)["firm"].tolist()
            extra = []  # from here on the worksheet says which audit it is
    assert (now["basis"], now["audit"]["seed"], now["n_checked"]) == ("audit", 7, len(seen))
    assert len(set(seen)) == len(seen)
    assert read(path).empty

    last = edit(
        *options, "--checked", path, *sheets[::-1], "--corrected", "final.csv", "--log", "log.csv"
    )
    assert state(last) == now
    before, after = (
        pd.read_csv(name, dtype=str, keep_default_na=False) for name in ("firms.csv", "final.csv")
    )
    log = read("log.csv")
    assert (before != after).sum(axis=None).sum() == len(log) > 0
    final = read("final.csv").set_index("firm")
    pd.testing.assert_frame_equal(final.loc[seen, RESPONSES], TRUTH.loc[seen])


def test_the_worksheet_holds_what_a_clerk_needs(edit):
    listed = state(edit("--worksheet", "todo.xlsx"))["selected"]
    sheet = read("todo.xlsx")
    assert list(sheet) == [
        *["firm", "staff", "reported_turnover", "expected_turnover", "reported_costs"],
        *["expected_costs", "suspect", "reason", *RESPONSES, "confirmed", "stage"],
    ]
    assert sheet["firm"].tolist() == [line["firm"] for line in listed]
    assert sheet[[*RESPONSES, "confirmed"]].isna().all(axis=None)
    cells = zipfile.ZipFile("todo.xlsx").read("xl/worksheets/sheet1.xml").decode()
    marked = re.findall(r'<c r="([CE])(?!1")\d+" s=', cells)
    assert marked == sheet["suspect"].map({"turnover": "C", "costs": "E"}).tolist()


def test_a_spreadsheet_may_drop_the_zeros_of_an_identifier(edit):
    edit("--worksheet", "todo.csv")
    sheet = fill_in("todo.csv")
    expected = state(edit("--checked", "todo.csv"))
    sheet.assign(firm=sheet["firm"].astype(int)).to_csv(
        "todo.csv", sep=";", decimal=",", index=False
    )
    assert state(edit("--checked", "todo.csv")) == expected


def test_files_keep_the_delimiter_and_decimal_mark_of_the_input(edit):
    FIRMS.to_csv("firms.csv", sep=";", decimal=",", index=False)
    Path("checks.csv").write_text("firm,turnover,costs\n007,12.5,\n")
    edit("--checked", "checks.csv", "--corrected", "final.csv", "--worksheet", "todo.csv")
    before, after = (Path(name).read_text().splitlines() for name in ("firms.csv", "final.csv"))
    assert [at for at, line in enumerate(after) if line != before[at]] == [8]
    assert after[8].split(";")[4] == "12,5"
    assert next(csv.reader(Path("todo.csv").read_text().splitlines(), delimiter=";"))[1] == "staff"


@pytest.mark.parametrize("ending", [".xlsx", ".parquet"])
def test_other_formats_get_numbers_as_numbers_and_codes_as_text(edit, ending):
    edit("--corrected", f"once{ending}")
    assert edit("--corrected", f"twice{ending}", file=f"once{ending}").status == 0
    if ending == ".xlsx":
        written = pd.read_excel("twice.xlsx", dtype=object, engine="calamine").infer_objects()
    else:
        written = pd.read_parquet("twice.parquet")
    pd.testing.assert_frame_equal(written, FIRMS, check_dtype=False)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["001,1,2,", "999,1,2,"], "No record is called '999', in line 3"),
        (["001,1,2,", "7,1,2,"], "line 3; the data has '007'"),
        (["001,1,2,", "002,1,2,", "001,1,3,"], "'001' is checked more than once.* lines 2 and 4"),
        (["001,1,2,", "004,1,2,"], "2 records are called '004', in line 3"),
        (["001,1,2,", ",1,2,"], "identifier is missing in line 3"),
        (["001,1,2,", "002,right,2,"], "'right', not a number, in line 3"),
        (["001,,,x", "002,,,call back"], "'call back' in line 3"),
    ],
)
def test_a_bad_check_is_refused_by_line_and_no_file_is_touched(edit, tmp_path, lines, cause):
    FIRMS.assign(firm=FIRMS["firm"].replace("005", "004")).to_csv("firms.csv", index=False)
    Path("checks.csv").write_text("\n".join(["firm,turnover,costs,confirmed", *lines]))
    Path("final.csv").write_text("as it was")
    outputs = ["--corrected", "final.csv", "--log", "l.csv", "--out", "o.csv", "--save", "f.json"]
    done = edit("--checked", "checks.csv", "--worksheet", "w.csv", *outputs)
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert re.search(f"In 'checks.csv'.*{cause}", done.err)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "checks.csv",
        "final.csv",
        "firms.csv",
    ]
    assert Path("final.csv").read_text() == "as it was"


def test_a_clerks_work_is_never_lost_or_misread(edit):
    edit("--worksheet", "todo.csv")
    assert edit("--worksheet", "todo.csv").status == 0
    sheet = fill_in("todo.csv")
    assert "has been filled in" in edit("--worksheet", "todo.csv").err
    assert "is the input" in edit("--checked", "todo.csv", "--corrected", "todo.csv").err
    write(sheet.assign(reported_costs=1.0), "typed_over.csv")
    assert "not what the data holds" in edit("--checked", "typed_over.csv").err


def test_an_audit_is_never_drawn_again(edit):
    edit("--worksheet", "todo.csv")
    fill_in("todo.csv")
    edit("--checked", "todo.csv", "--audit", 40, "--seed", 3, "--worksheet", "audit.csv")
    sheet = fill_in("audit.csv")
    write(TRUTH.loc[sheet["firm"]].reset_index(), "plain.csv")
    expected = state(edit("--checked", "todo.csv", "audit.csv"))
    assert (expected["done"], expected["audit"]) == (True, {"seed": 3, "size": 40})
    assert state(edit("--checked", "todo.csv", "--audited", "audit.csv")) == expected
    plain = state(
        edit("--checked", "todo.csv", "--audited", "plain.csv", "--audit", 40, "--seed", 3)
    )
    assert (plain["done"], plain["audit"]) == (True, expected["audit"])
    assert "seed 3" in edit("--checked", "todo.csv", "audit.csv", "--seed", 4).err
    assert "was drawn after" in edit("--checked", "audit.csv").err
    assert "is not the one" in edit("--checked", "todo.csv", "audit.csv", "--domains", "sector").err


def test_the_model_follows_the_options(edit, run):
    assert "shares" in state(edit("--unit-errors", 1000))
    for options in (["--model", "contamination"], ["--rate", 0.05], ["--rule", "expected"]):
        assert "inflation" in state(edit(*options))
    assert "Only --model contamination" in edit("--model", "editing", "--rate", 0.1).err
    first = state(edit("--save", "fit.json"))
    totals = ",".join(f"{line['response']}={line['total']}" for line in first["remaining"])
    options = ["--fit", "fit.json", "--weights", "weight", "--id", "firm", "--json"]
    assert state(run("edit", "firms.csv", *options))["selected"] == first["selected"]
    batch = state(
        run("edit", "firms.csv", *options, "--totals", totals, "--cutoff", first["cutoff"])
    )
    assert batch["selected"] == first["selected"]
    assert "Give a formula" in run("edit", "firms.csv").err


def test_the_report_opens_with_the_answer_and_ends_with_the_list(edit):
    edit("--report", "report.html")
    headings = re.findall("<h2>(.*?)</h2>", Path("report.html").read_text("utf-8"))
    assert [*headings[:2], headings[-1]] == ["What is left to do", "Plots", "Review list"]
