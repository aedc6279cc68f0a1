"""Formulas: parsed to terms, interpreted, and turned into design matrices."""
