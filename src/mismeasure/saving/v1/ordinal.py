"""Version 1 of the ordinal fits."""

from mismeasure.saving.v1.common import Record


def cumulative(fit: Record) -> None:
    """Its keys are unchanged."""


def stereotype(fit: Record) -> None:
    """Its keys are unchanged."""
