"""Version 1 of the classification fits."""

from mismeasure.saving.v1.common import Record, gather_estimates, parameter


def comparisons(fit: Record) -> None:
    gather_estimates(fit, [parameter(name, "rate") for name in fit["names"]])
    fit["votes"] = fit.pop("ballot")


def discriminant(fit: Record) -> None:
    """Its keys are unchanged."""
