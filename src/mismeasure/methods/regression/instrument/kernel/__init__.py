"""Local means of the cells, over continuous covariates."""
