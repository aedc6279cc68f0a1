"""Cumulative models, with or without random effects to integrate out."""
