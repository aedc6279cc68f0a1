"""A result in words and tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from mismeasure.data.findings import Finding
from mismeasure.display import html, latex, text
from mismeasure.display.blocks import Block, Notes

NEXT_STEPS = "What is left to do"


@dataclass(frozen=True, repr=False)
class Summary:
    """`answer` says in a few plain sentences what was found, before any table."""

    title: str
    answer: str
    blocks: Sequence[Block] = ()
    assumptions: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    steps: Sequence[str] = ()  # what is left for the user to do

    def parts(self) -> list[Block]:
        """Everything below the answer, in reading order."""
        findings = Notes("Findings", tuple(map(str, self.findings)))
        assumptions = Notes("Assumed", tuple(self.assumptions))
        blocks = [Notes(NEXT_STEPS, tuple(self.steps)), findings, *self.blocks, assumptions]
        return [block for block in blocks if not isinstance(block, Notes) or block.sentences]

    def __repr__(self) -> str:
        return text.render(self.title, self.answer, self.parts())

    def to_html(self) -> str:
        return html.render(self.title, self.answer, self.parts())

    def to_latex(self) -> str:
        """A fragment for a document that loads booktabs."""
        return latex.render(self.title, self.answer, self.parts())

    def _repr_html_(self) -> str:
        return self.to_html()
