"""Regression for ordered categories, in clusters or not, recorded rightly or not."""

from mismeasure.methods.ordinal.classes import percentile_classes
from mismeasure.methods.ordinal.fit import ordinal, stereotype

__all__ = ["ordinal", "percentile_classes", "stereotype"]
