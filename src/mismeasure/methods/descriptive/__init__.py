"""Prevalence, accuracy and rates of events, in closed form. Nothing here loads Numba."""
