"""Fits as JSON, which docs/saved-fits.md describes. Nothing that a file names is ever run."""
