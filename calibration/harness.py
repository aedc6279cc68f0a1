"""Running a simulation many times and judging what comes out."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mismeasure import InputError
from mismeasure.inference.resampling import replicate


@dataclass(frozen=True)
class Interval:
    """A 95% interval from one run. NaN limits mean that the fit said it could not answer."""

    truth: float
    estimate: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Event:
    """Something meant to happen in 5% of runs, such as rejecting a true null; None if no answer.

    With `at_most`, less often is fine.
    """

    happened: bool | None
    at_most: bool = False


@dataclass(frozen=True)
class Estimate:
    """An estimate with no interval, whose bias should be within `tolerance`."""

    truth: float
    estimate: float
    tolerance: float = 0.02


@dataclass(frozen=True)
class Average:
    """A figure whose mean is reported, with no verdict."""

    value: float
    unit: str = ""


@dataclass(frozen=True)
class Study:
    """`run(random)` simulates one sample and returns {quantity: one of the classes above}."""

    design: str
    run: Callable
    awkward: bool = False
    runs: int = 1000


def report(studies, runs=None):
    print("| Design | Quantity | Bias | Coverage or rate | No answer | Runs | Verdict |")
    print("|---|---|--:|--:|--:|--:|---|")
    for study in studies:
        count = runs or study.runs
        outcomes = defaultdict(list)
        for result in replicate(
            lambda random, s=study: _attempt(s, random), count, 0, study.design
        ):
            for quantity, outcome in result.items():
                outcomes[quantity].append(outcome)
        for quantity, results in outcomes.items():
            bias, rate, answered, verdict = JUDGES[type(results[0])](results, study.awkward)
            design = study.design + " (awkward)" * study.awkward
            unanswered = f"{1 - answered / count:.1%}"
            cells = [design, quantity, bias, rate, unanswered, f"{count:,}", verdict]
            print("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |", flush=True)


def _attempt(study, random):
    try:
        return study.run(random)
    except InputError:
        return {}


def _judge_intervals(results, awkward):
    answered = [r for r in results if not np.isnan([r.lower, r.upper]).any()]
    covered = [r.lower <= r.truth <= r.upper for r in answered]
    return _bias(answered)[1], *_rate(covered, *((0.92, 1) if awkward else (0.93, 0.97)))


def _judge_events(results, awkward):
    happened = [bool(r.happened) for r in results if r.happened is not None]
    band = (0, 0.08) if awkward else (0 if results[0].at_most else 0.03, 0.07)
    return "", *_rate(happened, *band)


def _judge_estimates(results, awkward):
    answered = [r for r in results if np.isfinite(r.estimate)]
    bias, text = _bias(answered)
    return text, "", len(answered), _verdict(bias, -results[0].tolerance, results[0].tolerance)


def _judge_averages(results, awkward):
    return "", f"{np.mean([r.value for r in results]):,.1f}{results[0].unit}", len(results), ""


JUDGES = {
    Average: _judge_averages,
    Interval: _judge_intervals,
    Event: _judge_events,
    Estimate: _judge_estimates,
}


def _bias(results):
    errors = np.array([r.estimate - r.truth for r in results if np.isfinite(r.estimate)])
    if len(errors) < 2:
        return np.nan, ""
    return errors.mean(), f"{errors.mean():+.2g} ± {errors.std(ddof=1) / len(errors) ** 0.5:.1g}"


def _rate(hits, low, high):
    if not hits:
        return "", 0, "declines"
    rate = np.mean(hits)
    error = (rate * (1 - rate) / len(hits)) ** 0.5
    return f"{rate:.1%} ± {100 * error:.1f}", len(hits), _verdict(rate, low, high)


def _verdict(value, low, high):
    return "holds" if low <= value <= high else "**low**" if value < low else "**high**"
