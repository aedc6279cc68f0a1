"""Simulations with a known truth. Each module lists `STUDIES`; `make calibrate` prints tables."""
