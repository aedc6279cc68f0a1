"""`mismeasure plan`."""

from typing import Annotated, Literal

from cyclopts import Parameter

import mismeasure as mm
from mismeasure.cli.options.output import Output
from mismeasure.data.errors import InputError


def plan(
    *,
    p: Annotated[int, Parameter(name=["--variables", "--p"])],
    rms: float | None = None,
    n: Annotated[int | None, Parameter(name=["--rows", "--n"])] = None,
    distance: float | None = None,
    prior_weight: float = 1,
    nu: float | None = None,
    class_probability: float = 0.5,
    unconditional: Annotated[bool, Parameter(show_default=False)] = False,
    method: Literal["exact", "raudys", "asymptotic", "monte_carlo"] = "exact",
    output: Output = Output(),
) -> None:
    """Find how many rows it takes to know a classifier's error rate.

    Args:
        p: The number of variables in the rule.
        rms: How far the estimate may lie from the true error, such as 0.05. Gives the sample size.
        n: The rows in two equal groups together, in place of --rms. Gives the accuracy.
        distance: The Mahalanobis distance between the groups. Needed with --rows; else the
            worst case.
        prior_weight: The worth of the prior on each mean, as a multiple of the group's rows;
            0 for none.
        nu: The worth of that prior in rows, in place of --prior-weight.
        class_probability: The first group's share of the population.
        unconditional: Average over the prior too, and not only over samples.
        method: How the moments are computed.
    """
    output.check()
    if rms is not None and n is None:
        size = mm.sample_size(
            p,
            rms,
            prior_weight,
            not unconditional,
            method,
            distance=distance,
            class_probability=class_probability,
            nu=nu,
        )
        output.emit(size)
    elif rms is None and n is not None and distance is not None:
        means = [distance / 2, -distance / 2]
        worth = prior_weight * n / 2 if nu is None else nu
        truth = None if unconditional else means
        output.emit(mm.error_moments(p, n / 2, worth, means, truth, class_probability, method))
    else:
        raise InputError("Give either --rms, or --rows and --distance.")
