"""Likelihoods and estimating equations, on arrays alone."""
