import numpy as np
import pandas as pd
import pytest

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
    [(0, "0"), (-0.012346, "-0.01235"), (1234567.8, "1,234,568"), (2e-9, "2e-09")],
)
def test_numbers(value, text):
    assert number(value) == text
