"""What a corrected regression has to tell its user."""

from itertools import compress

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import listing, quoted
from mismeasure.data.findings import Finding
from mismeasure.data.frame import ModelFrame
from mismeasure.inference.hypotheses import HypothesisTest
from mismeasure.inference.identifiability import (
    no_finite_maximum,
    not_identified,
    weak_identification,
)
from mismeasure.inference.variance import Solution
from mismeasure.models.latent.identification import Identification
from mismeasure.models.latent.optimum import LatentOptimum

MORE_KNOWLEDGE = "Give known rates, validation counts or checked rows."
NO_ROOT = Finding(
    "rates_contradicted",
    "The corrected equation has no solution: somewhere the errors alone would give more of one "
    "label than was seen. Check the rates, or merge small groups.",
)


def of_likelihood(fit: LatentOptimum, found: Identification, frame: ModelFrame) -> list[Finding]:
    likelihood, findings = fit.likelihood, []

    def named(mask: Bools) -> list[str]:
        return list(compress(likelihood.names, mask))

    if not found.identified:
        advice = "Check rows of every kind." if likelihood.has_checked_rows else MORE_KNOWLEDGE
        names = named(fit.unidentified)
        findings.append(not_identified(names, found.rank, found.parameters, advice))
    if not found.finite_maximum:
        findings.append(_at_infinity(fit, frame, named(fit.infinite)))
    elif found.identified:
        findings += fit.optimum.convergence.findings()
    if likelihood.unknown_rates and found.identified:
        findings += weak_identification(found.rate_error, MORE_KNOWLEDGE)
        message = (
            "Without validation, the estimated rates rest on the assumed shape of the model alone: "
            f"data with no errors but another shape would show errors too. {MORE_KNOWLEDGE}"
        )
        findings.append(Finding("rates_from_shape", message))
        of_rates = frame.designs["rates"].names[1:] if "rates" in frame.designs else ()
        if set(of_rates) & set(frame.designs["location"].names):
            message = "The rates and the model share covariates, whose two roles are hard to tell"
            findings.append(Finding("shared_covariates", f"{message} apart. Check some rows."))
    if names := named(fit.at_boundary):
        message = (
            f"The estimate of {listing(names)} is at the edge of its range, where it has no "
            "standard error. Go by the profile intervals, which let it move."
        )
        findings.append(Finding("rate_at_boundary", message))
    return findings


def _at_infinity(fit: LatentOptimum, frame: ModelFrame, names: list[str]) -> Finding:
    likelihood = fit.likelihood
    if names and all(name.startswith("logit_false_") for name in names):
        message = (
            f"In some rows a rate is estimated as 0 or 1, so {listing(map(quoted, names))} would "
            "be infinite. The other estimates are valid; simplify rates= to avoid this."
        )
        return Finding("rate_at_boundary", message)
    advice = "Some group shows only one outcome; merge it with another, or take its term out."
    if likelihood.is_outcome and not likelihood.has_checked_rows and fit.rates.any():
        advice = (
            "Somewhere the share of 1s is below the false-positive rate, or that of 0s below the "
            "false-negative rate, so the rates explain it all. Check the rates, or merge groups."
        )
    if fit.is_step:
        names = list(frame.designs["location"].names)
        advice = MORE_KNOWLEDGE if likelihood.unknown_rates else advice
    if fit.is_local:
        advice = f"The estimates are only a local maximum, and have no intervals. {advice}"
    return no_finite_maximum(names, advice)


def of_two_phase(solution: Solution, fell_back: bool, rates: Floats) -> list[Finding]:
    findings = solution.convergence.findings()
    if undetermined := [p.name for p in compress(solution.parameters, solution.undetermined)]:
        message = (
            f"The checked rows cannot determine {listing(map(quoted, undetermined))}: some group "
            "has none of them, or shows only one outcome among them. Check more rows there, merge "
            'groups, or use method="likelihood", which assumes more.'
        )
        findings.append(Finding("too_few_checked", message))
    elif fell_back:
        message = "Using the unchecked rows gave no solution, so the estimate rests on the checked"
        findings.append(Finding("checked_rows_only", f"{message} rows alone. Check more rows."))
    return findings


def of_shape(test: HypothesisTest) -> Finding:
    return Finding(
        "outcome_shape",
        f"The likelihood assumes that {test.null}, which the data deny, so the corrected "
        'score is used: it assumes no such thing. Give method="likelihood" to insist.',
    )
