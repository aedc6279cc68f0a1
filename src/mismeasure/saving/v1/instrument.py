"""Version 1 of the instrument fits."""

from mismeasure.saving.v1.common import Record


def bounds(fit: Record) -> None:
    """Its keys are unchanged."""


def choice(fit: Record) -> None:
    """Its keys are unchanged."""


def constant(fit: Record) -> None:
    """Its keys are unchanged."""


def average(fit: Record) -> None:
    """Its keys are unchanged."""


def second_report(fit: Record) -> None:
    """Its keys are unchanged."""


def strata(fit: Record) -> None:
    """Its keys are unchanged."""
