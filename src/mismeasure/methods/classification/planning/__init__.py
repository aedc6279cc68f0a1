"""How good the estimate of an error rate will be, before any data."""
