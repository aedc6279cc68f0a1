"""Summaries as LaTeX, with booktabs tables."""

from collections.abc import Iterable, Sequence

from mismeasure.data.errors import printable
from mismeasure.display.blocks import Block, Facts, Notes, Table

# pdfLaTeX knows accented letters, but stops at these.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
_MATHEMATICS = (
    {chr(ord("α") + at): f"\\{name}" for at, name in enumerate(_GREEK.split())}
    | {"ο": "o", "Δ": r"\Delta", "Λ": r"\Lambda", "Σ": r"\Sigma", "Φ": r"\Phi"}
    | {"−": "-", "′": "'", "≤": r"\leq", "≥": r"\geq", "≈": r"\approx", "∞": r"\infty"}
    | {"√": r"\surd", "≠": r"\neq"}
    | {chr(ord("₀") + digit): f"_{digit}" for digit in range(10)}
)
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
    | {symbol: rf"\ensuremath{{{{}}{code}}}" for symbol, code in _MATHEMATICS.items()}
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
