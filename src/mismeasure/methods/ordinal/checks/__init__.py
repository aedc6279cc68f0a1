"""Checks of a fitted cumulative model."""
