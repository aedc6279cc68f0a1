"""Classifiers, how often they will be wrong, and how many rows it takes to know."""
