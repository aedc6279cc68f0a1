"""The optimiser: Newton's method within bounds, with BFGS where second derivatives are dear."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from mismeasure.data.arrays import Bools, Floats
from mismeasure.data.errors import counted
from mismeasure.data.findings import Finding

ARMIJO = 1e-4
MAX_HALVINGS = 40


class Structured(Protocol):
    """An information matrix too large or too sparse to hold whole."""

    def step(self, gradient: Floats, free: Bools) -> Floats:
        """An uphill Newton step that is 0 outside `free`."""


@dataclass(frozen=True)
class Point:
    """A log-likelihood with its gradient, and minus its Hessian if that is at hand."""

    value: float
    gradient: Floats
    information: Floats | Structured | None = None
    extra: Any = None  # whatever the caller wants back from the evaluation at the optimum


# None marks parameters outside the model, such as disordered thresholds.
Objective: TypeAlias = Callable[[Floats], Point | None]


@dataclass(frozen=True)
class Convergence:
    """How a search ended.

    `distance` is the length of one more Newton step, in standard errors. `path` holds the
    log-likelihood at the start and after each step.
    """

    status: str  # converged | iteration_limit | stalled, or a method's own diagnosis
    iterations: int = 0
    evaluations: int = 0
    distance: float = 0.0
    path: tuple[float, ...] = ()

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    def __str__(self) -> str:
        return f"{self.status.replace('_', ' ')} after {counted(self.iterations, 'step')}"

    def findings(self) -> list[Finding]:
        advice = {
            "iteration_limit": "reached its limit of steps; raise the limit or simplify the model",
            "stalled": "could not improve further; simplify the model or rescale its columns",
        }
        if self.status not in advice:
            return []
        message = f"The estimates may not be the best ones. The search {advice[self.status]}."
        return [Finding("not_converged", message)]


@dataclass(frozen=True)
class Optimum:
    theta: Floats
    point: Point
    free: Bools  # false where a parameter rests on a bound
    convergence: Convergence
    information: Floats | Structured  # exact if the objective gives it, else as BFGS left it


def newton_step(information: Floats, gradient: Floats) -> Floats:
    """information⁻¹ gradient, with negative or vanishing curvature turned into a safe ascent."""
    scale = np.sqrt(np.abs(information.diagonal()))
    scale[scale == 0] = 1
    curvatures, axes = np.linalg.eigh(information / scale / scale[:, None])
    along_axes = (gradient / scale) @ axes / np.maximum(np.abs(curvatures), 1e-10)
    return np.asarray(axes @ along_axes / scale)


def maximise(
    objective: Objective,
    start: Floats,
    *,
    lower: Floats | None = None,
    upper: Floats | None = None,
    information: Floats | None = None,
    tolerance: float = 1e-10,
    max_iterations: int = 200,
    max_step: Callable[[Floats], Floats | float] | None = None,
    watch: Callable[[Floats, Point], str | None] | None = None,
    retract: Callable[[Floats, Floats], Floats] | None = None,
) -> Optimum:
    """Climb until gradient′ · information⁻¹ · gradient < `tolerance`.

    A parameter whose bounds are equal is fixed. `information` starts BFGS for an objective that
    gives none. `max_step(theta)` caps each coordinate's move. `watch` sees every accepted point
    and can end the search by returning a status. If derivatives are taken in coordinates local
    to theta, `retract(theta, theta + step)` gives the parameters that a step leads to.
    """
    lower = np.full(len(start), -np.inf) if lower is None else lower
    upper = np.full(len(start), np.inf) if upper is None else upper
    theta = np.clip(start, lower, upper)
    point = objective(theta)
    if point is None or not _is_finite(point):
        raise FloatingPointError("The likelihood is not finite at the starting values.")
    curvature = information if point.information is None else point.information
    curvature = np.eye(len(theta)) if curvature is None else curvature
    path, evaluations = [point.value], 1
    while True:
        curvature = curvature if point.information is None else point.information
        step, free = _bounded_step(curvature, point.gradient, theta <= lower, theta >= upper)
        gain = float(point.gradient @ step)
        status = watch(theta, point) if watch else None
        # A gain below the value's last digit is not worth another pass over millions of rows.
        if status is None and gain < max(tolerance, 1e-15 * abs(point.value)):
            status = "converged"
        if status is None and len(path) > max_iterations:
            status = "iteration_limit"
        if status:
            break
        if max_step is not None:
            step = step / max(1.0, float(np.max(np.abs(step) / max_step(theta))))
        # Near the top, rounding in a long sum can exceed the gain that is left.
        noise = 1e-13 * (1 + abs(point.value))
        for candidate in _trials(theta, step, lower, upper):
            reached = retract(theta, candidate) if retract else candidate
            trial = objective(reached)
            evaluations += 1
            wanted = point.value + ARMIJO * point.gradient @ (candidate - theta) - noise
            if trial is not None and _is_finite(trial) and trial.value >= wanted:
                break
        else:
            status = "converged" if gain < max(1e-6, 100 * noise) else "stalled"
            break
        if trial.information is None and isinstance(curvature, np.ndarray):
            curvature = _bfgs(curvature, candidate - theta, point.gradient - trial.gradient)
        theta, point = reached, trial
        path.append(point.value)
    record = Convergence(status, len(path) - 1, evaluations, max(gain, 0) ** 0.5, tuple(path))
    return Optimum(theta, point, free, record, curvature)


def _is_finite(point: Point) -> bool:
    return bool(np.isfinite(point.value) and np.isfinite(point.gradient).all())


def _bounded_step(
    information: Floats | Structured, gradient: Floats, at_lower: Bools, at_upper: Bools
) -> tuple[Floats, Bools]:
    """Freeze each parameter on a bound whose gradient or step points outwards."""
    free = ~(at_lower & (gradient <= 0)) & ~(at_upper & (gradient >= 0))
    while True:
        if isinstance(information, np.ndarray):
            step = np.zeros(len(gradient))
            step[free] = newton_step(information[free][:, free], gradient[free])
        else:
            step = information.step(gradient, free)
        outwards = (at_lower & (step < 0)) | (at_upper & (step > 0))
        if not outwards.any():
            return step, free
        free &= ~outwards


def _trials(theta: Floats, step: Floats, lower: Floats, upper: Floats) -> Iterator[Floats]:
    """The step, shortened to land exactly on the first bound in its way, and then its halves."""
    bound = np.where(step > 0, upper, lower)
    with np.errstate(over="ignore"):
        reach = np.divide(bound - theta, step, out=np.full(len(step), np.inf), where=step != 0)
    length = min(1.0, reach.min())
    yield np.clip(np.where(reach <= length, bound, theta + length * step), lower, upper)
    for halvings in range(1, MAX_HALVINGS):
        yield theta + length * 0.5**halvings * step


def _bfgs(information: Floats, move: Floats, fall: Floats) -> Floats:
    """The update with Powell's damping, which keeps the matrix positive definite."""
    expected = information @ move
    along, observed = move @ expected, move @ fall
    if along <= 0:
        return information
    if observed < 0.2 * along:
        share = 0.8 * along / (along - observed)
        fall, observed = share * fall + (1 - share) * expected, 0.2 * along
    return np.asarray(
        information + np.outer(fall, fall) / observed - np.outer(expected, expected) / along
    )
