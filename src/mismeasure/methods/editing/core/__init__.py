"""The mixture of right and wrong records: its likelihood, its solution and its predictions."""
