"""The options that say how the rows were sampled."""

from dataclasses import dataclass
from typing import Any

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.knowledge import numbers
from mismeasure.cli.options.reading import split
from mismeasure.data.errors import InputError, check_choice, quoted

SURVEY_PARTS = ("weights", "strata", "cluster", "population", "within", "replicates", "scale")


@Parameter(name="*", group="How the rows were sampled")
@dataclass(frozen=True, kw_only=True)
class Sampled:
    counts: str | None = None
    """A column that counts how often each row occurs."""
    repeats: str | None = None
    """The grouping whose whole clusters those counts repeat, or 'rows'."""
    weights: str | None = None
    """A column of sampling weights. Whole-number ones go in --survey."""
    cluster: str | None = None
    """A column of groups within which rows may be correlated."""
    survey: str | None = None
    """A survey's columns, as weights=w,strata=s,cluster=psu; also population=N and within=adult;
    or weights=w,replicates=r1,r2,r3,scale=0.25."""

    def arguments(self) -> dict[str, Any]:
        """As keywords of the library's functions."""
        return vars(self) | {"survey": self.survey and mm.Survey(**_survey_parts(self.survey))}

    def columns(self) -> list[str]:
        from mismeasure.data.survey import SamplingOptions

        return SamplingOptions(**self.arguments()).columns


def _survey_parts(text: str) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    name = ""
    for piece in split([text]):
        if "=" not in piece and name == "replicates":
            parts[name].append(piece)
            continue
        name, _, value = map(str.strip, piece.partition("="))
        if not value or name in parts:
            raise InputError(
                f"--survey takes each part once, as weights=w,strata=s, not {quoted(piece)}."
            )
        check_choice("A part of --survey", name, SURVEY_PARTS)
        parts[name] = [value] if name == "replicates" else value
    if "scale" in parts:
        (parts["scale"],) = numbers("The scale of --survey", parts["scale"])
    return parts
