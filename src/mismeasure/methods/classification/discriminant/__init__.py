"""Linear and quadratic discriminant analysis, with stepwise selection."""
