"""What every command promises about the files that it reads and writes."""

import json
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from mismeasure.cli import COMMANDS
from tests import examples

PROGRAM = [sys.executable, "-m", "mismeasure"]
ARGUMENTS = {
    "edit": ["turnover + costs ~ staff", "--by", "region"],
    "regress": ["y ~ label + z + region", "--error", "label", "--truth", "checked"],
    "prevalence": ["label", "--truth", "checked", "--by", "region"],
    "accuracy": ["label", "checked"],
    "ordinal": ["grade ~ z + region"],
    "discriminant": ["region ~ y + z + turnover"],
    "compare": ["--central", "central", "--objects", "left,right"],
}
TABLE = examples.table(200).round(4)


def as_text(encoding="utf-8", change=str, table=TABLE, **options):
    def write(path):
        path.write_bytes(change(table.to_csv(index=False, **options)).encode(encoding))

    return write


RESAVED = {
    "semicolons.csv": as_text("cp1252", sep=";", decimal=",", lineterminator="\r\n"),
    "unicode.txt": as_text("utf-16", sep="\t"),
    "title.csv": as_text("utf-8-sig", lambda text: "A survey, 2026\n\n" + text + ",,,\n\n"),
    "capitals.csv": as_text(table=TABLE.rename(columns=str.upper), lineterminator="\r"),
    "book.xlsx": lambda path: TABLE.to_excel(path, startrow=2, startcol=1, index=False),
    "table.parquet": TABLE.to_parquet,
}


@pytest.fixture
def clean(tmp_path):
    as_text()(tmp_path / "clean.csv")
    return tmp_path / "clean.csv"


def test_every_command_that_reads_a_table_is_listed():
    assert set(COMMANDS) - set(ARGUMENTS) == {"counts", "plan", "predict"}


@pytest.mark.parametrize("command", ARGUMENTS)
def test_a_resaved_file_gives_the_clean_result(run, clean, command):
    expected = run(command, clean, *ARGUMENTS[command], "--json")
    assert json.loads(expected.out)
    for name, write in RESAVED.items():
        write(path := clean.with_name(name))
        assert run(command, path, *ARGUMENTS[command], "--json") == expected, name


@pytest.mark.parametrize("command", ARGUMENTS)
@pytest.mark.parametrize("option", ["--report", "--save"])
def test_no_output_takes_the_place_of_the_input(run, clean, command, option):
    done = run(command, clean, *ARGUMENTS[command], option, clean)
    assert (done.status, "is the input" in done.err) == (2, True)


def test_a_fit_is_saved_and_applied(run, clean):
    fit, out, report = (clean.with_name(name) for name in ("fit.json", "out.parquet", "a.html"))
    options = ["--save", fit, "--report", report, "--missing", "-99"]
    assert run("edit", clean, *ARGUMENTS["edit"], *options).status == 0
    assert "mm.File(&#x27;clean.csv&#x27;, missing=" in report.read_text("utf-8")
    assert run("predict", fit, clean, "--out", out, "--id", "school").status == 0
    assert pd.read_parquet(out)["school"].tolist() == TABLE["school"].tolist()
    fit.write_text(fit.read_text()[:500])
    assert run("predict", fit, clean).err.count("cut short") == 1


def test_redirected_input_is_read_and_not_written_over(clean):
    command = [*PROGRAM, "accuracy", "-", *ARGUMENTS["accuracy"], "--json"]
    for options, status in [([], 0), (["--save", clean], 2)]:
        with clean.open() as file:
            done = subprocess.run([*command, *options], stdin=file, capture_output=True)
        assert done.returncode == status
    assert b"is the input" in done.stderr


def test_progress_shows_only_on_a_terminal(run, clean, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    assert "Reading" not in run("accuracy", clean, *ARGUMENTS["accuracy"]).err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Reading" in run("accuracy", clean, *ARGUMENTS["accuracy"]).err


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_ctrl_c_leaves_the_old_file_and_no_part_of_the_new(tmp_path):
    source, out = tmp_path / "in.parquet", tmp_path / "out.xlsx"
    examples.table(100_000).to_parquet(source)
    out.write_text("before")
    with subprocess.Popen(
        [*PROGRAM, "edit", source, "turnover ~ staff", "--out", out],
        stderr=subprocess.PIPE,
        # A test run in the background would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and len(list(tmp_path.iterdir())) < 3:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert (sorted(tmp_path.iterdir()), out.read_text()) == ([source, out], "before")
