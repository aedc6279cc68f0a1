"""Regression when a two-valued label is sometimes wrong."""
