"""Estimates of a classifier's error rate. None depends on how the classifier is made."""
