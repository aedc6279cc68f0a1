"""The statistical machinery that every method shares."""
