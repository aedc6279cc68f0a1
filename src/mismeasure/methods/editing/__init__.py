"""Selective editing: which records are wrong, and how few must be checked."""

from mismeasure.methods.editing.example import example_survey
from mismeasure.methods.editing.fitting import contamination
from mismeasure.methods.editing.model import ContaminationModel
from mismeasure.methods.editing.result import ContaminationFit
from mismeasure.methods.editing.reviewing import Review, review

__all__ = [
    "ContaminationFit",
    "ContaminationModel",
    "Review",
    "contamination",
    "example_survey",
    "review",
]
