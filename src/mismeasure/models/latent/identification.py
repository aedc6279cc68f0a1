"""What a likelihood fit can and cannot say: findings, the identified set, the boundary test."""

from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from scipy.special import chdtrc

from mismeasure.data.arrays import Bools
from mismeasure.data.errors import listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.knowledge import RATE_NAMES
from mismeasure.inference import identifiability
from mismeasure.inference.algebra import invert_information
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.links import link_quantile
from mismeasure.models.latent.solution import Likelihood
from mismeasure.models.latent.starts import plain_fit

MORE_KNOWLEDGE = "Give known rates, validation counts or checked rows."


@dataclass(frozen=True)
class Identification:
    """How far the data determine the model."""

    parameters: int
    rank: int
    rate_error: float  # the largest standard error of an unvalidated rate, at the uncorrected fit
    finite_maximum: bool
    supremum: float  # of the log-likelihood
    identified_set: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def identified(self) -> bool:
        return self.rank == self.parameters

    @property
    def weak(self) -> bool:
        return self.rate_error > identifiability.WEAK


def identify(fit: Likelihood) -> Identification:
    maximum, size = fit.maximum, int(fit.mixture.estimated.sum())
    return Identification(
        size,
        size - maximum.everywhere.count,
        maximum.rate_error,
        not (maximum.is_step or fit.infinite.any()),
        maximum.supremum + fit.mixture.constant(),
        _identified_set(fit) if maximum.everywhere.count else {},
    )


def diagnose(fit: Likelihood, found: Identification) -> list[Finding]:
    mixture, findings = fit.mixture, []

    def named(mask: Bools) -> list[str]:
        return list(compress(mixture.names, mask))

    if not found.identified:
        advice = "Check rows of every kind." if mixture.has_checked_rows else MORE_KNOWLEDGE
        names = named(fit.unidentified)
        findings.append(identifiability.not_identified(names, found.rank, found.parameters, advice))
    if not found.finite_maximum:
        findings.append(_no_finite_maximum(fit, named(fit.infinite)))
    elif found.identified:
        findings += fit.maximum.optimum.convergence.findings()
    if mixture.unknown_rates and found.identified:
        findings += identifiability.weak_identification(found.rate_error, MORE_KNOWLEDGE)
        message = (
            "Without validation, the estimated rates rest on the assumed shape of the model alone: "
            f"data with no errors but another shape would show errors too. {MORE_KNOWLEDGE}"
        )
        findings.append(Finding("rates_from_shape", message))
        if set(fit.sample.model.rate_design.names[1:]) & set(fit.sample.model.design.names):
            message = "The rates and the model share covariates, whose two roles are hard to tell"
            findings.append(Finding("shared_covariates", f"{message} apart. Check some rows."))
    if names := named(fit.at_boundary):
        message = (
            f"The estimate of {listing(names)} is at the edge of its range, where it has no "
            "standard error. Go by the profile intervals, which let it move."
        )
        findings.append(Finding("rate_at_boundary", message))
    return findings


def _no_finite_maximum(fit: Likelihood, names: list[str]) -> Finding:
    mixture = fit.mixture
    if names and all(name.startswith("logit_false_") for name in names):
        message = (
            f"In some rows a rate is estimated as 0 or 1, so {listing(map(quoted, names))} would "
            "be infinite. The other estimates are valid; simplify rates= to avoid this."
        )
        return Finding("rate_at_boundary", message)
    advice = "Some group shows only one outcome; merge it with another, or take its term out."
    if mixture.is_outcome and not mixture.has_checked_rows and fit.rates.any():
        advice = (
            "Somewhere the share of 1s is below the false-positive rate, or that of 0s below the "
            "false-negative rate, so the rates explain it all. Check the rates, or merge groups."
        )
    if fit.maximum.is_step:
        names = list(fit.sample.model.design.names)
        advice = MORE_KNOWLEDGE if mixture.unknown_rates else advice
    if fit.maximum.is_local:
        advice = f"The estimates are only a local maximum, and have no intervals. {advice}"
    return identifiability.no_finite_maximum(names, advice)


def _identified_set(fit: Likelihood) -> dict[str, tuple[float, float]]:
    """Known for constant rates when each group of rows has a coefficient of its own."""
    mixture, sample = fit.mixture, fit.sample
    if not mixture.is_outcome or not mixture.unknown_rates or any(mixture.varies):
        return {}
    size = sample.matrix.shape[1]
    keys = (sample.matrix * np.random.default_rng(0).normal(size=size)).sum(axis=1) + sample.offset
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) != size or any(isinstance(known, tuple) for known in mixture.knowledge):
        return {}
    shares = np.bincount(group, sample.weights * sample.label) / np.bincount(group, sample.weights)
    caps = np.array([shares.min(), 1 - shares.max()])
    caps = np.full(2, caps.min()) if sample.model.error.equal else caps
    least = np.array([known or 0.0 for known in mixture.knowledge])
    parts = zip(RATE_NAMES, caps.tolist(), mixture.knowledge, strict=True)
    found = {name: (0.0, cap) for name, cap, known in parts if known is None}
    if size == 2 and sample.model.design.formula.intercept and (least < caps).all():
        # Errors only flatten the contrast, so it is least when they are fewest.
        eta = link_quantile(mixture.link, (shares - least[0]) / (1 - least.sum()))
        slope = float(np.linalg.solve(sample.matrix[first], eta - sample.offset[first])[1])
        found[mixture.names[1]] = (slope, np.inf) if slope > 0 else (-np.inf, slope)
    return found


def no_error_test(fit: Likelihood) -> HypothesisTest:
    """The likelihood ratio. The null is on the boundary, so its law is a mixture of χ²."""
    name, null, mixture = "No misclassification", "the error rates are 0", fit.mixture
    free = mixture.unknown_rates
    if not free or any(mixture.varies) or any(mixture.knowledge):
        return HypothesisTest(name, null, note="it is for constant rates that have no validation")
    if fit.maximum.everywhere.count or fit.kind == "robust":
        return HypothesisTest(name, null, note="it needs identified rates and independent rows")
    plain = plain_fit(mixture)
    at_null = mixture(plain)
    if at_null is None:
        return HypothesisTest(name, null, np.inf, len(free), 0.0)
    statistic = 2 * (fit.maximum.supremum - at_null.value)
    if statistic < 1e-7:
        return HypothesisTest(name, null, 0.0, len(free), 1.0)
    pvalue = chdtrc(1, statistic) / 2
    if len(free) == 2:
        covariance = invert_information(mixture.expected_information(plain))[free][:, free]
        correlation = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
        weight = 0.25 + np.arcsin(np.nan_to_num(correlation, nan=1).clip(-1, 1)) / (2 * np.pi)
        pvalue += weight * chdtrc(2, statistic)
    return HypothesisTest(name, null, statistic, len(free), float(pvalue))
