"""Selective editing: which records are wrong, and how few must be checked."""
