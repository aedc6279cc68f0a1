"""Choosing the records to check, from any predictions of their true values."""
