"""`solve`: the image that a model restores, or the saddle point of a problem."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arguments import Array, one_of
from .models.base import Model, assemble
from .solvers import piggyback
from .solvers.outcome import NotConverged, Options, Outcome, Progress, Record, Status
from .solvers.problem import SaddlePoint, State
from .solvers.steps import Steps
from .tasks import Task
from .threads import thread_count

DEFAULT_TOL = 1e-4
_SPARE_WORK = 1.5e7
SOLVERS = ("primal-dual", "exact")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The status of one or more solves. Figures are those of the worst one."""

    outcomes: Sequence[Outcome]

    @property
    def status(self) -> Status:
        failed = (each.status for each in self.outcomes if each.status is not Status.CONVERGED)
        return next(failed, Status.CONVERGED)

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def iterations(self) -> int:
        return max(each.iterations for each in self.outcomes)

    @property
    def residual(self) -> float:
        return max(each.residual for each in self.outcomes)

    @property
    def history(self) -> list[Record]:
        return max(self.outcomes, key=lambda each: each.iterations).history

    def _only(self, what: str) -> Outcome:
        if len(self.outcomes) > 1:
            raise ValueError(
                f"{what} needs one problem, but there are {len(self.outcomes)} outcomes"
            )
        return self.outcomes[0]

    @property
    def state(self) -> State:
        return self._only("state").state

    @property
    def steps(self) -> Steps | None:
        return self._only("steps").steps

    @property
    def x(self) -> Array:
        return self.state.x

    @property
    def y(self) -> Array:
        return self.state.y

    def _figures(self) -> str:
        return f"residual {self.residual:.1e}"

    def summary(self) -> str:
        return f"{self.status.value} after {self.iterations:,} iterations ({self._figures()})"

    def require_converged(self, tol: float) -> None:
        if not self.converged:
            raise NotConverged(f"{self.summary()}; tol is {tol:g}. {self._advice()}", self)

    def _advice(self) -> str:
        if self.status is Status.NON_FINITE:
            return "Check the steps, the prox maps and the size of the data."
        return "Raise max_iterations or tol, or add smoothing."

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary()}>"


class ResultWithImages(Result, ABC):
    @abstractmethod
    def _problems(self) -> Iterator[tuple[SaddlePoint, int]]:
        """The problem of each outcome, and how many leading entries of x are its image."""

    @functools.cached_property
    def unique(self) -> bool:
        """Whether no other image solves the problem as well.

        Found on first use, by two more solves unless the data term is strongly convex.
        """
        from .solvers.uniqueness import is_unique

        pairs = zip(self._problems(), self.outcomes, strict=True)
        return all(is_unique(p, each.state, size, thread_count(None)) for (p, size), each in pairs)


@dataclass(frozen=True, eq=False, repr=False)
class Solution(ResultWithImages):
    """`image` is the restored image; it is x for a plain `SaddlePoint`."""

    image: Array
    model: Model | SaddlePoint
    task: Task | None

    def _problems(self) -> Iterator[tuple[SaddlePoint, int]]:
        return _problems_to_solve(self.model, self.task)


def _problems_to_solve(
    model: Model | SaddlePoint, task: Task | None
) -> Iterator[tuple[SaddlePoint, int]]:
    """Channels are solved one by one, which needs the least memory."""
    if isinstance(model, SaddlePoint):
        yield model, model.K.shape[1]
        return
    assert task is not None
    regularizer = model.regularizer(task.grid)
    for channel in range(task.channels):
        yield (
            assemble(regularizer, [task.data_term(channel)], task.grid),
            task.grid[0] * task.grid[1],
        )


def require_task(name: str, task: Any) -> Task:
    if not isinstance(task, Task):
        raise TypeError(
            f"{name} must be a task such as Denoising(image), got {type(task).__name__}"
        )
    return task


def require_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"model must be a model such as TV.condat(), got {type(model).__name__}")
    return model


def starts_for(start: Any, count: int) -> list[Any]:
    """One start for each of `count` problems, from a result, a state or a list of them."""
    if isinstance(start, Result):
        start = [outcome.state for outcome in start.outcomes]
    starts = (
        [None] * count if start is None else list(start) if isinstance(start, Sequence) else [start]
    )
    if len(starts) != count:
        raise ValueError(f"start holds {len(starts)} states, but there are {count} problems")
    return starts


def solve(
    model: Model | SaddlePoint,
    task: Task | None = None,
    *,
    method: str = "primal-dual",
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
) -> Solution:
    """Solve `(model, task)`, or a `SaddlePoint` alone.

    Stops when the scale-free residual is below `tol`, and raises `NotConverged` if `max_iterations`
    do not get there. `iterations=k` runs exactly k steps of the published iteration instead, and
    reports `converged` truthfully. With `accelerate=False` or given `steps`, that iteration runs
    until `tol` is met.

    `method="exact"` is a second-order solve for small grids; its residual ends near tol².

    `start` is an earlier result or `State`. `callback(progress)` is called, and the history grows,
    after each `every` steps. `backend="scipy"` uses plain SciPy products.
    """
    one_of("method", method, SOLVERS)
    count = thread_count(threads)
    tol, spare = (DEFAULT_TOL, _SPARE_WORK) if tol is None else (tol, 0.0)
    options = Options(
        tol, iterations, max_iterations, steps, accelerate, backend, count, callback, every, spare
    )

    solver = piggyback.solve
    if method == "exact":
        from .solvers.exact import solve as solver

    if not isinstance(model, SaddlePoint):
        model, task = require_model(model), require_task("task", task)
    elif task is not None:
        raise TypeError("a SaddlePoint is solved without a task")
    starts = starts_for(start, task.channels if task else 1)
    outcomes, pixels = [], []
    for (problem, size), begin in zip(_problems_to_solve(model, task), starts, strict=True):
        outcomes.append(solver(problem, None if begin is None else problem.checked(begin), options))
        pixels.append(outcomes[-1].state.x[:size])
    image = np.concatenate(pixels)
    solution = Solution(outcomes, task.to_image(image) if task else image, model, task)
    if iterations is None:
        solution.require_converged(tol)
    return solution
