"""Fitting and reviewing data that is too large for memory."""
