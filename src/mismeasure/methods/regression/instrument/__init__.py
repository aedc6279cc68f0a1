"""A misclassified binary regressor with no checked rows, after Mahajan (2006)."""
