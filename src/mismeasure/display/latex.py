"""Summaries as LaTeX, with booktabs tables."""

from collections.abc import Iterable, Sequence

from mismeasure.display.blocks import Block, Facts, Notes, Table, printable

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
    }
)


def escape(text: str) -> str:
    return printable(text).translate(_ESCAPES)


def render(title: str, answer: str, blocks: Iterable[Block]) -> str:
    parts = [rf"\subsection*{{{escape(title)}}}", escape(answer), *map(render_block, blocks)]
    return "\n\n".join(parts) + "\n"


def render_block(block: Block) -> str:
    match block:
        case Notes():
            items = (rf"\item {escape(sentence)}" for sentence in block.sentences)
            lines = [r"\begin{itemize}", *items, r"\end{itemize}"]
        case Facts():
            lines = _tabular(r"lp{0.6\linewidth}", list(map(_row, block.lines())))
        case Table():
            columns = block.columns()
            rows = map(_row, zip(*(column.cells for column in columns), strict=True))
            head = _row([column.heading for column in columns])
            alignment = "".join("r" if column.is_numeric else "l" for column in columns)
            lines = _tabular(alignment, [head, r"\midrule", *rows])
            lines += ["", rf"\noindent{{\small {escape(block.note)}}}"] if block.note else []
    return "\n".join([rf"\subsubsection*{{{escape(block.title)}}}", *lines])


def _row(cells: Sequence[str]) -> str:
    return " & ".join(map(escape, cells)) + r" \\"


def _tabular(alignment: str, rows: list[str]) -> list[str]:
    return [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
