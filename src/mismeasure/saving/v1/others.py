"""Version 1 of the others fits."""

from mismeasure.saving.v1.common import Record


def accuracy(fit: Record) -> None:
    """Its keys are unchanged."""


def counts(fit: Record) -> None:
    """Its keys are unchanged."""


def prevalence(fit: Record) -> None:
    """Its keys are unchanged."""
