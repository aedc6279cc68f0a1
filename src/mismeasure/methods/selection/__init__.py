"""Stepwise selection of the terms of any regression."""

from mismeasure.methods.selection.search import stepwise

__all__ = ["stepwise"]
