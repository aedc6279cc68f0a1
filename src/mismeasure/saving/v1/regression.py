"""Version 1 of the regression fits."""

from mismeasure.saving.v1.common import Record


def two_phase(fit: Record) -> None:
    """Its keys are unchanged."""


def likelihood(fit: Record) -> None:
    """Its keys are unchanged."""


def score(fit: Record) -> None:
    """Its keys are unchanged."""
