"""Regression, prevalence, accuracy and counts when a two-valued label is sometimes wrong."""
