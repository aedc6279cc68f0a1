"""Summaries as HTML fragments, for a notebook or a report."""

from collections.abc import Iterable, Sequence
from html import escape

from mismeasure.display.blocks import Block, Column, Facts, Notes, Table


def render(title: str, answer: str, blocks: Iterable[Block]) -> str:
    body = "\n".join(map(render_block, blocks))
    # The two classes stop MathJax in a notebook from reading users' dollar signs as mathematics.
    return (
        '<div class="mismeasure tex2jax_ignore mathjax_ignore">\n'
        f"<h3>{escape(title)}</h3>\n<p>{escape(answer)}</p>\n{body}\n</div>"
    )


def render_block(block: Block, heading: str = "h4") -> str:
    match block:
        case Notes():
            body = f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in block.sentences)}</ul>"
        case Facts():
            rows = (
                f"<tr>{_cell('th', label, False)}{_cell('td', value, False)}</tr>"
                for label, value in block.lines()
            )
            body = f'<table class="facts">{"".join(rows)}</table>'
        case Table():
            body = table(block.columns()) + note(block.note)
    return f"<section><{heading}>{escape(block.title)}</{heading}>\n{body}</section>"


def note(text: str) -> str:
    return text and f'<p class="note">{escape(text)}</p>'


def table(columns: Sequence[Column]) -> str:
    head = "".join(_cell("th", column.heading, column.is_numeric) for column in columns)
    cells = ([_cell("td", cell, column.is_numeric) for cell in column.cells] for column in columns)
    body = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True))
    return (
        '<div class="scroll" style="overflow-x:auto">'
        f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table></div>"
    )


def _cell(tag: str, text: str, is_numeric: bool) -> str:
    return f'<{tag} style="text-align:{"right" if is_numeric else "left"}">{escape(text)}</{tag}>'
