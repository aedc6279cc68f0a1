"""The models of an outcome, given covariates that are right."""
