"""Discriminant analysis, and how often a classifier will be wrong."""

from mismeasure.methods.discriminant.any_rule import bayes_error
from mismeasure.methods.discriminant.fitting import discriminant
from mismeasure.methods.discriminant.planning import error_moments, sample_size
from mismeasure.methods.discriminant.selection import Stepwise

__all__ = ["Stepwise", "bayes_error", "discriminant", "error_moments", "sample_size"]
