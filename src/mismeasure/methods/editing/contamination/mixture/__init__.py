"""The two-normal mixture: its likelihood, its search and its predictions."""
