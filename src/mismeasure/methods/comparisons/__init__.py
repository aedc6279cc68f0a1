"""Learning from statements that one of three objects is the most central."""

from mismeasure.methods.comparisons.fit import comparisons
from mismeasure.methods.comparisons.result import Comparisons

__all__ = ["Comparisons", "comparisons"]
