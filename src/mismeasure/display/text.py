"""Summaries as plain text, for a terminal."""

from collections.abc import Iterable
from math import inf
from shutil import get_terminal_size
from textwrap import fill

from rich.cells import cell_len

from mismeasure.data.errors import printable
from mismeasure.display.blocks import Block, Column, Facts, Notes, Table

WIDEST = 100


def render(title: str, answer: str, blocks: Iterable[Block]) -> str:
    heading = f"{printable(title)}\n{'=' * min(cell_len(title), _line_width())}"
    return "\n\n".join(filter(None, [heading, wrap(answer), *map(render_block, blocks)]))


def render_block(block: Block) -> str:
    match block:
        case Notes():
            lines = [wrap(sentence, "  - ") for sentence in block.sentences]
        case Facts():
            width = max((cell_len(label) for label, _ in block.lines()), default=0)
            lines = [wrap(value, f"  {_pad(label, width)}  ") for label, value in block.lines()]
        case Table():
            panels = _panels(list(map(_aligned, block.columns())))
            lines = ["\n\n".join(map(_joined, panels))]
            lines += [wrap(block.note, "  ")] if block.note else []
    return "\n".join([printable(block.title), *lines])


def wrap(paragraph: str, lead: str = "") -> str:
    return fill(
        printable(paragraph),
        max(_line_width(), len(lead) + 20),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _line_width() -> int:
    return min(get_terminal_size((WIDEST, 0)).columns, WIDEST)


def _panels(columns: list[list[str]]) -> list[list[list[str]]]:
    """A table too wide for the terminal goes on below, with its first column again."""
    room = get_terminal_size((0, 0)).columns or inf
    panels = [columns[:2]]
    for column in columns[2:]:
        if sum(cell_len(cells[0]) + 2 for cells in [*panels[-1], column]) > room:
            panels.append(columns[:1])
        panels[-1].append(column)
    return panels


def _joined(columns: list[list[str]]) -> str:
    return "\n".join(f"  {'  '.join(row)}".rstrip() for row in zip(*columns, strict=True))


def _aligned(column: Column) -> list[str]:
    cells = [column.heading, *column.cells]
    width = max(map(cell_len, cells))
    return [_pad(cell, width, column.is_numeric) for cell in cells]


def _pad(cell: str, width: int, on_the_left: bool = False) -> str:
    space = " " * (width - cell_len(cell))
    return space + cell if on_the_left else cell + space
