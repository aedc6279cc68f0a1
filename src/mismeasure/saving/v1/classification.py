"""Version 1 of the classification fits."""

from mismeasure.saving.v1.common import Record


def comparisons(fit: Record) -> None:
    """Its keys are unchanged."""


def discriminant(fit: Record) -> None:
    """Its keys are unchanged."""
