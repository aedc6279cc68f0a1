"""Version 1 of the editing fits."""

from mismeasure.saving.v1.common import Record


def contamination(fit: Record) -> None:
    """Its keys are unchanged."""
