"""Timings beside peers. Each module has a `run(bench)`; `make bench` prints Markdown tables."""
