"""One file for each estimator, with its result."""
