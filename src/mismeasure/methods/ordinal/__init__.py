"""Regression for ordered categories, in clusters or not, recorded rightly or not."""
