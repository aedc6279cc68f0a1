import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter

from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Facts, Table, number
from mismeasure.display.summary import Summary

ODD = "<b>$x_1$ & \\input{a} \x1b[31m"


@pytest.fixture
def summary():
    frame = pd.DataFrame(
        {ODD: [1.23456, np.nan], "pvalue": [1e-9, 0.5]}, pd.Index([ODD, "b"], name="term")
    )
    return Summary(
        ODD, ODD, [Table(ODD, frame, ODD), Facts(ODD, {ODD: ODD})], [ODD], [Finding("c", ODD)]
    )


def test_users_text_stays_text(summary):
    assert "\x1b" not in str(summary)
    assert "<b>" not in summary.to_html()
    assert "&lt;b&gt;" in summary.to_html()
    assert "\\input" not in summary.to_latex()
    assert r"\$x\_1\$ \&" in summary.to_latex()


def test_a_table_shows_its_numbers_aligned(summary):
    first, second = (
        line for line in str(summary).splitlines() if "0.001" in line or "0.500" in line
    )
    assert first.split()[-2:] == ["1.235", "<0.001"]
    assert second.split() == ["b", "–", "0.500"]
    assert len(first) == len(second)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (-0.012346, "-0.01235"),
        (1234567.8, "1,234,568"),
        (2e-9, "2e-09"),
        (0.99999, "1.000"),
    ],
)
def test_numbers(value, text):
    assert number(value) == text


def test_a_wide_table_goes_on_below_in_a_narrow_terminal(monkeypatch):
    columns = {f"column_{at}": [1000 + at] for at in range(9)}
    table = Table("Wide", pd.DataFrame(columns, pd.Index(["x"], name="term")))
    monkeypatch.setenv("COLUMNS", "40")
    lines = str(Summary("Title", "word " * 30, [table])).splitlines()
    assert max(map(len, lines)) <= 40
    rows = [line.split() for line in lines if line.startswith("  x")]
    assert [cell for row in rows for cell in row[1:]] == [f"1,00{at}" for at in range(9)]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(summary, tmp_path):
    symbols = Summary("λ Σ χ² β₁₂ ≥ − × ’ Né ~ ^ % # [x] *", "|")
    body = summary.to_latex() + symbols.to_latex()
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}",
        "utf-8",
    )
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout[-1000:]


def test_a_notebook_shows_html_with_mathematics_off(summary):
    shown, _ = DisplayFormatter().format(summary)
    assert set(shown) == {"text/plain", "text/html"}
    assert "mathjax_ignore" in shown["text/html"]
