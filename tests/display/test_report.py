"""The report, as a browser shows it."""

import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from mismeasure.data.findings import Finding
from mismeasure.display.blocks import Facts, Table
from mismeasure.display.figures import new_figure
from mismeasure.display.report import MAX_LISTED_ROWS
from mismeasure.display.summary import Summary
from mismeasure.results.result import Result

MARKUP = "</td></script><img src=x onerror=\"document.title='ran'\"> $\\frac$"
ROWS = pd.DataFrame(
    {
        "name": ["firm 10", "firm 9", MARKUP, "Åse"],
        "value": [1200.0, -5.0, np.nan, 30.5],
        **{f"a_wide_column_{at}": 1 for at in range(8)},
    },
    pd.Index([7, 3, 1000, 5], name="row"),
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Listed(Result):
    rows: pd.DataFrame

    def _summary(self):
        blocks = [Facts("Model", {MARKUP: "x" * 200}), Table("Estimates", self.rows.head(3))]
        return Summary(MARKUP, "The answer.", blocks, [MARKUP])

    def _plots(self):
        def line():
            figure = new_figure()
            figure.add_subplot(title=MARKUP).plot([1, 2])
            return figure

        return {"line": line}

    def _listing(self):
        return Table("Review list", self.rows)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    Listed(rows=ROWS, findings=(Finding("odd", MARKUP),), call=f"mm.f({MARKUP!r})").report(path)
    return path


@pytest.fixture
def page(browser, report):
    with browser.new_page(offline=True) as page:
        events = []
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.on("request", lambda request: events.append(request.url))
        page.goto(report.as_uri())
        yield page
        assert events == [report.as_uri()], "the page logs no error and asks for no other file"


def listed(page):
    return page.locator("#listing tbody tr:visible td:first-child").all_inner_texts()


def test_the_answer_comes_first_and_the_long_list_last(page):
    assert page.locator("h1 + p").inner_text() == "The answer."
    headings = ["Findings", "Plots", "Model", "Estimates", "Assumed", "To reproduce", "Review list"]
    assert page.locator("h2").all_inner_texts() == headings
    assert "mm.f(" in page.locator("pre").inner_text()
    assert page.locator("img").evaluate("image => image.naturalWidth") > 0


def test_users_text_stays_text(page):
    assert page.title() == page.locator("h1").inner_text() == MARKUP
    assert page.locator("img").get_attribute("alt") == MARKUP


def test_the_list_sorts_by_value_with_missing_values_last(page):
    assert listed(page) == ["7", "3", "1000", "5"]
    for column, order in [
        ("value", ["3", "5", "7", "1000"]),
        ("value", ["7", "5", "3", "1000"]),
        ("name", ["1000", "5", "3", "7"]),
        ("row", ["3", "5", "7", "1000"]),
    ]:
        page.get_by_role("button", name=column).press("Enter")
        assert listed(page) == order


def test_the_list_can_be_searched(page):
    for words, found in [("FIRM", ["7", "3"]), ("firm 1200", ["7"]), ("nothing", [])]:
        page.get_by_role("searchbox").fill(words)
        assert listed(page) == found
        assert page.get_by_role("status").inner_text().startswith(f"{len(found)} of 4")


def test_only_tables_scroll_sideways_on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_print_cuts_off_no_column(page):
    page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 680
    assert not page.get_by_role("searchbox").is_visible()


def test_a_million_rows_make_a_small_page_that_says_what_it_left_out(tmp_path):
    Listed(rows=pd.DataFrame({"x": np.arange(1e6)})).report(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert f"first {MAX_LISTED_ROWS:,} of 1,000,000 rows" in page
    assert len(page) < 300_000
