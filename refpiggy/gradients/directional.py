"""Derivatives of the loss along a direction in the parameters, from solves alone."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sparse

from .._arguments import Array, Parameters, finite_array
from ..models import Model
from ..operators import Matrix
from ..solvers.outcome import NotConverged, Options, Outcome, Status
from ..solvers.piggyback import status_of
from ..solvers.problem import SaddlePoint, State
from ..solvers.statistics import norm
from ..solvers.uniqueness import is_unique
from ..solving import Result, starts_for
from ..threads import map_samples
from .methods import chosen_parameters
from .samples import Sample, make_samples
from .slopes import Slopes, find_slopes
from .tight import TightSolver

DEFAULT_TOL = 1e-7

_ROUNDING = 4 * float(np.finfo(np.float64).eps)
_LONGEST_STEP = 0.01
# Slow modes leave a solve further from the solution than its residual says.
_ERROR_PER_RESIDUAL = 4


class Landscape:
    """One sample's loss around its parameters. `worst` is the least converged solve so far."""

    def __init__(
        self, sample: Sample, problem: SaddlePoint, start: State | None, options: Options
    ) -> None:
        self._sample, self._parameters = sample, problem.parameters
        self._options, self._solver = options, TightSolver(options)
        self._centre = self.worst = centre = self._solver(problem, start)
        self._solver.aim = min(max(self._solver.aim, 2 * centre.residual), options.tol)
        # With `iterations`, every solve takes the same k steps, so only rounding is noise.
        self._start = start if options.iterations else centre.state
        steps = centre.steps if options.iterations else options.steps
        self._solver.options = dataclasses.replace(options, steps=steps, callback=None, every=None)

        # Where several images solve the problem, differences would only follow the solver's choice.
        size, is_solved = sample.loss.leading, centre.status is Status.CONVERGED
        self.is_ambiguous = False
        if size and is_solved and not options.iterations:
            with contextlib.suppress(NotConverged):
                self.is_ambiguous = not is_unique(problem, centre.state, size, options.threads)

        x, y = centre.state.x, centre.state.y
        self._loss, by_x, by_y = sample.loss.dense_gradients(x, y)
        seen = x[: sample.loss.leading]
        # How far the loss can move when the solution changes by its own size.
        self._reach = norm(by_x) * (norm(seen - seen.mean()) or norm(seen)) + norm(by_y) * norm(y)
        self._rounding = _ROUNDING * (abs(self._loss) + norm(by_x * x) + norm(by_y * y))

    @property
    def outcome(self) -> Outcome:
        """The solve at the centre. The worst residual of all solves stands in for an adjoint's."""
        centre, worst = self._centre, self.worst.residual
        status = status_of(centre.residual, worst, self._options.tol)
        status = Status.ADJOINT_UNSETTLED if self.is_ambiguous else status
        return dataclasses.replace(centre, status=status, adjoint_residual=worst, loss=self._loss)

    def _noise(self, residual: float) -> float:
        if self._options.iterations:
            return self._rounding
        return self._rounding + _ERROR_PER_RESIDUAL * self._reach * residual

    def _step(self, direction: Mapping[str, Array]) -> float:
        """Central differences lose noise / step and step², which a cube root balances."""
        aim = self._solver.aim
        noise = self._noise(aim) / self._reach if self._reach else aim
        speeds = [
            np.abs(part).max(initial=0.0) / _magnitude(self._parameters[name])
            for name, part in direction.items()
        ]
        return float(min(np.cbrt(noise), _LONGEST_STEP) / max(speeds))

    def slopes(self, direction: Mapping[str, Array]) -> Slopes:
        if self._centre.status is Status.NON_FINITE:
            return Slopes(np.nan, np.nan, np.nan, np.inf)
        step = self._step(direction)

        def build(offset: float) -> SaddlePoint:
            values = self._parameters
            return self._sample.build({k: values[k] + offset * d for k, d in direction.items()})

        built, refusal = {}, None
        for offset in (-step, step):
            try:
                built[offset] = build(offset)
            except ValueError as error:  # outside the domain, such as a negative weight
                refusal = error
        if not built:
            raise ValueError(f"direction leaves the parameters' domain both ways: {refusal}")

        def rise(offset: float) -> tuple[float, float]:
            problem = built.get(offset) or build(offset)
            moved = self._solver(problem, self._start)
            self.worst = max(self.worst, moved, key=lambda each: each.residual)
            value = self._sample.loss(moved.state.x, moved.state.y)[0]
            residual = max(moved.residual, self._solver.aim) + self._centre.residual
            return value - self._loss, self._noise(residual)

        return find_slopes(rise, step, (-step in built, step in built))


def _magnitude(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0.0)) or 1.0


def _checked_direction(model: Model | SaddlePoint, direction: Any) -> Parameters:
    if not isinstance(direction, Mapping):
        raise TypeError(
            f"direction must map parameter names to arrays, got {type(direction).__name__}"
        )
    K, checked = model.K if isinstance(model, SaddlePoint) else None, {}
    for name in chosen_parameters(model, "direction", direction):
        label, part, shape = f"direction[{name!r}]", direction[name], model.parameters[name].shape
        if isinstance(K, Matrix) and name == K.name and np.shape(part) == K.shape:
            given, entries = sparse.csr_array(part), K.matrix.tocoo()
            part = given[entries.row, entries.col]
            if np.count_nonzero(part) != given.count_nonzero():
                raise ValueError(f"{label} has entries outside the sparsity pattern of K")
        checked[name] = finite_array(label, part)
        if checked[name].shape != shape:
            raise ValueError(f"{label} has shape {checked[name].shape}, but {name} has {shape}")
    if not any(part.any() for part in checked.values()):
        raise ValueError("direction is zero")
    return checked


def directional_derivative(
    model: Model | SaddlePoint,
    task: Any = None,
    target: Any = None,
    direction: Mapping[str, Any] | None = None,
    *,
    loss: Any = None,
    tol: float = DEFAULT_TOL,
    max_iterations: int = Options.max_iterations,
    start: Any = None,
    backend: str = "numba",
    threads: int | None = None,
) -> Slopes:
    """The slopes at t = 0 of the loss at parameters + t · direction, by finite differences.

    `direction` maps some parameter names to arrays of their shapes; it is not normalised. The other
    arguments are those of `gradient`, so a `SaddlePoint` takes `(problem, loss, direction=...)`.
    It costs five to thirteen solves a sample. It raises `NotConverged` if one of them misses `tol`,
    or if the image is not unique.
    """
    samples = make_samples(model, task, target, loss)
    checked = _checked_direction(model, direction)
    options = Options(tol, max_iterations=max_iterations, backend=backend)

    def run(job: tuple[Sample, Any], own_threads: int) -> Slopes:
        sample, problem = job[0], job[0].build({})
        begin = None if job[1] is None else problem.checked(job[1])
        own_options = dataclasses.replace(options, threads=own_threads)
        landscape = Landscape(sample, problem, begin, own_options)
        Result([landscape.worst]).require_converged(tol)
        if landscape.is_ambiguous:
            message = "The image is not unique, so the loss has no slopes here."
            raise NotConverged(message, Result([landscape.outcome]))
        slopes = landscape.slopes(checked)
        Result([landscape.worst]).require_converged(tol)
        return slopes

    jobs = list(zip(samples, starts_for(start, len(samples)), strict=True))
    return Slopes(*map(float, np.mean(map_samples(run, jobs, threads), axis=0)))
