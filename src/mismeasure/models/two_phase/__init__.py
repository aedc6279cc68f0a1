"""Estimation from a cheap label in every row and the truth in a few."""
