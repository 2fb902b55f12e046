"""`gradient`: one entry point for every method."""

import dataclasses
import importlib
from collections.abc import Callable, Collection
from typing import Any

from .._arguments import one_of
from ..models import Model
from ..solvers.outcome import Options, Outcome, Progress
from ..solvers.problem import SaddlePoint
from ..solvers.steps import Steps
from ..solving import starts_for
from ..threads import map_samples
from .result import Gradient
from .samples import Sample, make_samples

# Each method is the module of its name in this folder, with a `DEFAULT_TOL` and
# `run(sample, problem, wanted, start, options) -> Outcome`.
METHODS = ("piggyback", "exact", "dense", "unrolled", "finite-difference")
_SPARE_WORK = 3e8


def chosen_parameters(
    model: Model | SaddlePoint, name: str, chosen: Collection[str] | None
) -> list[str]:
    names = list(
        model.parameters if chosen is None else [chosen] if isinstance(chosen, str) else chosen
    )
    if not names:
        raise ValueError(f"{name} names no parameter")
    for each in names:
        one_of(f"each of {name}", each, model.parameters)
    return list(dict.fromkeys(names))


def gradient(
    model: Model | SaddlePoint,
    task: Any = None,
    target: Any = None,
    *,
    loss: Any = None,
    wrt: Collection[str] | None = None,
    method: str = "piggyback",
    tol: float | None = None,
    iterations: int | None = None,
    max_iterations: int = Options.max_iterations,
    start: Any = None,
    steps: Steps | None = None,
    accelerate: bool = True,
    backend: str = "numba",
    threads: int | None = None,
    callback: Callable[[Progress], object] | None = None,
    every: int | None = None,
) -> Gradient:
    """The gradient of a loss of the solution, in the parameters `wrt` (default: all).

    `gradient(model, task, target)` takes one sample, or a sequence of tasks and one of targets. The
    loss is the mean of ½ (u − target)² over pixels, or `loss(u, target) -> (value, gradient in u)`,
    averaged over the samples.

    `gradient(problem, loss)` takes a `SaddlePoint` and either a target for the leading entries of
    x, or `loss(x, y) -> (value, gradient in x, gradient in y)`.

    Both the saddle point and the adjoint must meet `tol`. The other arguments are those of `solve`.
    """
    one_of("method", method, METHODS)
    samples = make_samples(model, task, target, loss)
    wanted = chosen_parameters(model, "wrt", wrt)
    module = importlib.import_module(f"{__package__}.{method.replace('-', '_')}")
    tol, spare = (module.DEFAULT_TOL, _SPARE_WORK) if tol is None else (tol, 0.0)
    options = Options(
        tol, iterations, max_iterations, steps, accelerate, backend, 1, callback, every, spare
    )

    def run(job: tuple[Sample, Any], own_threads: int) -> Outcome:
        sample, problem = job[0], job[0].build({})
        begin = None if job[1] is None else problem.checked(job[1])
        own_options = dataclasses.replace(options, threads=own_threads)
        return module.run(sample, problem, wanted, begin, own_options)

    jobs = list(zip(samples, starts_for(start, len(samples)), strict=True))
    result = Gradient(map_samples(run, jobs, threads), samples, method, options)
    if iterations is None:
        result.require_converged(tol)
    return result
