"""A misclassified binary regressor with no checked rows, after Mahajan (2006)."""

from mismeasure.methods.misclassification.instrument.fit import InstrumentFit
from mismeasure.methods.misclassification.instrument.regress import regress_with_instrument

__all__ = ["InstrumentFit", "regress_with_instrument"]
