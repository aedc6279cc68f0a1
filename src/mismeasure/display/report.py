"""The report: one HTML page that needs no other file and no network."""

import json
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from html import escape
from importlib.resources import files
from io import BytesIO

import pandas as pd
from matplotlib.figure import Figure

from mismeasure import __version__
from mismeasure.display import html
from mismeasure.display.blocks import Notes, Table
from mismeasure.display.summary import NEXT_STEPS, Summary

MAX_LISTED_ROWS = 2_000


def render(summary: Summary, plots: Mapping[str, Figure], listing: Table | None, call: str) -> str:
    style, script = (
        files(__package__).joinpath(f"report.{e}").read_text("utf-8") for e in ("css", "js")
    )
    # Even if some text were to get past the escaping, it could neither run nor fetch anything.
    policy = (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
        f"script-src 'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
    )
    tables, images = [html.render_block(block, "h2") for block in summary.blocks], _plots(plots)
    sections = [
        _notes("steps", Notes(NEXT_STEPS, tuple(summary.steps))),
        _notes("findings", Notes("Findings", tuple(map(str, summary.findings)))),
        # Estimates are best read in a table, but many records in a plot.
        *([images, *tables] if summary.steps or listing else [*tables, images]),
        _notes("assumed", Notes("Assumed", tuple(summary.assumptions))),
        _reproduction(call),
        "" if listing is None else _listing(listing),
    ]
    body = "\n".join(filter(None, sections))
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{escape(summary.title)}</title>
<style>{style}</style>
</head>
<body>
<main>
<h1>{escape(summary.title)}</h1>
<p class="answer">{escape(summary.answer)}</p>
{body}
</main>
<script>{script}</script>
</body>
</html>
"""


def _notes(name: str, notes: Notes) -> str:
    return f'<div class="{name}">{html.render_block(notes, "h2")}</div>' if notes.sentences else ""


def _plots(plots: Mapping[str, Figure]) -> str:
    images = "\n".join(_image(kind, figure) for kind, figure in plots.items())
    return images and f'<section class="plots"><h2>Plots</h2>\n{images}</section>'


def _image(kind: str, figure: Figure) -> str:
    """As PNG, whose size does not grow with the number of points."""
    image = BytesIO()
    figure.savefig(image, format="png", dpi=160)
    titles = [figure.get_suptitle(), *(axes.get_title("left") for axes in figure.axes), kind]
    title, width = next(filter(None, titles)), round(110 * figure.get_figwidth())
    return (
        f'<img alt="{escape(title)}" width="{width}" '
        f'src="data:image/png;base64,{b64encode(image.getvalue()).decode()}">'
    )


def _listing(table: Table) -> str:
    total, shown = len(table.frame), replace(table, frame=table.frame.head(MAX_LISTED_ROWS))
    cut = (
        f"These are the first {MAX_LISTED_ROWS:,} of {total:,} rows, and searching and sorting "
        "cover only them. --out writes them all."
    )
    return (
        f'<section id="listing" data-ranks="{_ranks(shown.frame)}"><h2>{escape(table.title)}</h2>\n'
        f"{html.note(cut if total > MAX_LISTED_ROWS else '')}{html.table(shown.columns())}"
        f"{html.note(table.note)}</section>"
    )


def _ranks(frame: pd.DataFrame) -> str:
    """For sorting: the order of each column of numbers, as the page shows them rounded."""
    columns = [column for _, column in frame.items()]
    if frame.index.name is not None:
        columns.insert(0, frame.index.to_series())
    ranks = (
        column.rank(method="min").fillna(0).astype(int).tolist()
        if column.dtype.kind in "fiu"
        else []
        for column in columns
    )
    return json.dumps(list(ranks), separators=(",", ":"))


def _reproduction(call: str) -> str:
    code = call and f"<pre><code>import mismeasure as mm\n{escape(call)}</code></pre>"
    return (
        f"<section><h2>To reproduce</h2>\n{code}"
        f"{html.note(f'Made with mismeasure {__version__}.')}</section>"
    )
