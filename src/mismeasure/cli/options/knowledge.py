"""The options that say what is known about a column's errors."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from mismeasure.cli.options.reading import split
from mismeasure.data.errors import InputError, quoted
from mismeasure.data.names import fold

if TYPE_CHECKING:
    from mismeasure.data.knowledge import Misclassified, Rate

GROUP = "What is known about the errors"
_RateText = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group=GROUP)
@dataclass(frozen=True, kw_only=True)
class Knowledge:
    positive: Annotated[
        tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)
    ] = ()
    """Which value is the event, unless the two are such as no and yes. For an outcome that is not
    the wrong column, give it again, or as COLUMN=VALUE."""
    false_positive: _RateText = None
    """How often a true 0 is labelled 1: a known rate such as 0.05, or counts such as 2/80."""
    false_negative: _RateText = None
    """How often a true 1 is labelled 0: a known rate, or counts."""
    sensitivity: _RateText = None
    """How often a true 1 is labelled 1: a known rate such as 0.9, or counts such as 59/70."""
    specificity: _RateText = None
    """How often a true 0 is labelled 0: a known rate, or counts."""
    truth: str | None = None
    """A column with the true value in checked rows, empty elsewhere."""
    probability: str | None = None
    """Each row's chance of being checked: a column, or one number."""

    def event_in(self, column: str, values: Collection[str] | None = None) -> str | None:
        """The value that is given for this column, or else the first among its `values`."""
        for text in self.positive:
            if fold(text).startswith(f"{fold(column)}="):
                return text.partition("=")[2]
        bare = (text for text in self.positive if values is None or fold(text) in map(fold, values))
        return next(bare, None)

    def about(self, column: str, **more: Any) -> "Misclassified":
        """The `Misclassified` that these options describe, with any `more` of its arguments."""
        from mismeasure.data.knowledge import Misclassified

        return Misclassified(
            column,
            positive=self.event_in(column),
            false_positive=parse_rate("--false-positive", self.false_positive),
            false_negative=parse_rate("--false-negative", self.false_negative),
            sensitivity=parse_rate("--sensitivity", self.sensitivity),
            specificity=parse_rate("--specificity", self.specificity),
            truth=self.truth,
            probability=_number_or_name(self.probability),
            **more,
        )


def numbers(option: str, text: str) -> list[float]:
    """Numbers given as '0,0.05,0.1'."""
    try:
        return [float(part) for part in split([text])]
    except ValueError:
        raise InputError(f"{option} takes numbers between commas, not {quoted(text)}.") from None


def parse_rate(option: str, text: str | None) -> "Rate | None":
    if text is None:
        return None
    count, slash, total = text.partition("/")
    try:
        if slash:
            return int(count), int(total)
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise InputError(
            f"{option} takes a rate such as 0.05 or counts such as 2/80, not {quoted(text)}."
        ) from None


def _number_or_name(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
