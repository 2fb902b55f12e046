"""Second-order solves and direct adjoint solves.

Interior points or first-order steps come close, and semismooth Newton steps finish. Interior points
and Newton steps factorise the same kind of matrix as the adjoint. The aim is a residual of tol².
"""

import dataclasses
from collections.abc import Collection

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from .._arguments import Array
from ..functions import Quadratic
from ..memory import TooLarge
from ..threads import raise_if_cancelled, serial_blas
from . import piggyback
from .losses import Loss
from .newton.banded import ADVICE, MOST_OPERATIONS, least_operations
from .newton.barriers import barrier_for
from .newton.interior import interior_points
from .newton.system import Point, System
from .outcome import Options, Outcome, Progress, Record
from .problem import SaddlePoint, State
from .residuals import Residuals
from .sensitivity import parameter_gradients
from .statistics import dot, norm
from .steps import balanced_steps, initial_scales, linear_rate_steps

_NEWTON_STEPS = 8
_NEWTON_DAMPING = 1e-6
_ADJOINT_DAMPING = 1e-9
_NEWTON_GAP = 1e-9  # with a strongly concave dual, Newton's method converges from here
_KRYLOV_STEPS, _KRYLOV_RESTARTS = 40, 20
_CHEAP_OPERATIONS, _AFFORDABLE_OPERATIONS = 3e7, 2.5e9
_LEAST_RATE, _APPROACH_STEPS = 1e-4, 12_000
_APPROACH_TOLS, _APPROACH_PATIENCE = (5e-6, 5e-7, 5e-8), 150.0


def is_affordable(problem: SaddlePoint) -> bool:
    """Whether a solve is likely to take seconds, so that it can serve as a second opinion."""
    operations = least_operations(problem) or 4.0 * min(problem.K.shape) ** 2
    has_wide_rows = any(each.runs is None for each in problem.programs("numba")[0].passes)
    if has_wide_rows:
        operations = float(min(problem.K.shape)) ** 2 * max(problem.K.shape)
    return operations <= _AFFORDABLE_OPERATIONS


class Newton:
    """One problem's solver. `tilt` is a linear term added to the leading entries of g."""

    def __init__(
        self,
        problem: SaddlePoint,
        options: Options,
        scales: Array | None = None,
        tilt: Array | None = None,
    ) -> None:
        if options.iterations is not None:
            raise ValueError('iterations does not apply to method="exact"; set tol instead')
        if (operations := least_operations(problem)) > MOST_OPERATIONS:
            raise TooLarge(
                f"The exact method needs over {operations:.0e} operations a step for "
                f"{sum(problem.K.shape):,} unknowns; the limit is {MOST_OPERATIONS:.0e}. {ADVICE}"
            )
        self.problem, self.options = problem, options
        self.steps = balanced_steps(problem, initial_scales(problem) if scales is None else scales)
        self._residuals = Residuals(problem)
        cold = problem.cold_start()
        self.cold = np.concatenate([cold.x, cold.y])
        self.system = System(problem, self.steps, self.cold, tilt)
        self.history: list[Record] = []
        self.best = self.system.at(self.cold / self.system.units)
        self.residual = self._residual(self.best)

    def _statistics(self, values: Array, violations: Array) -> Array:
        """What `line_statistics` would give for a first-order step."""
        values, changes = self.system.units * values, self.system.units * violations
        blocks = [(changes[part], values[part]) for part in self.system.slices]
        return np.array([[dot(c, c), dot(v, v), v.sum()] for c, v in blocks]).T

    def _residual(self, point: Point) -> float:
        statistics = self._statistics(point.prox, point.residual)
        return self._residuals.saddle_point(statistics, self.steps)

    def _unscaled(self, vector: Array) -> list[Array]:
        return np.split(self.system.units * vector, [self.system.split])

    def state(self) -> State:
        return State(*self._unscaled(self.best.prox))

    @property
    def _is_done(self) -> bool:
        return self.residual <= self.options.tol**2

    def _visit(self, z: Array) -> Point:
        raise_if_cancelled()
        point = self.system.at(z)
        residual = self._residual(point)
        if residual < self.residual:
            self.best, self.residual = point, residual
        self.history.append(Record(len(self.history) + 1, residual, float("nan")))
        if self.options.callback:
            self.options.callback(Progress(*self.history[-1], self.state))
        return point

    def _polish(self, point: Point, steps: int = _NEWTON_STEPS, patience: float = 1e6) -> None:
        """Full Newton steps. The residual may rise while the active set settles, but not far."""
        limit, damping = patience * point.error, _NEWTON_DAMPING
        for _ in range(steps):
            if self._is_done or not point.error < limit:
                return
            self.system.factorize(point.jacobians, damping)
            earlier, point = point, self._visit(point.z - self.system.solve(point.residual))
            if point.error < earlier.error:
                damping = max(damping / 10, _ADJOINT_DAMPING)

    def _polish_from(self, state: State, patience: float = 1e6) -> None:
        z = np.concatenate([state.x, state.y]) / self.system.units
        self._polish(self._visit(z - self.system.skew(z)), patience=patience)

    def solve(self, start: State | None) -> Outcome:
        system, is_smooth = self.system, self.problem.f_star.modulus > 0
        if start is not None and is_smooth:
            self._polish_from(start)
        linear = system.band.operations > _CHEAP_OPERATIONS and linear_rate_steps(self.problem)
        if linear and 1 / linear.omega > 1 + _LEAST_RATE:
            self._approach_by_first_order_steps(start)
        if not self._is_done:
            for x, s, gap, *_ in interior_points(system, self.cold / system.units):
                if gap < max(self.options.tol**2, _NEWTON_GAP) ** 0.5:
                    point = self._visit(x + s)
                    if is_smooth and gap < _NEWTON_GAP:
                        self._polish(point, 5)
                        is_smooth = False
                if self._is_done:
                    break
            self._polish(self.best)
        if any(
            not isinstance(f, Quadratic) and barrier_for(f, self.cold[part], 1.0, 1.0) is None
            for f, part in zip(system.functions, system.slices, strict=True)
        ):
            self._finish_by_first_order_steps(start)
        status = piggyback.status_of(self.residual, 0.0, self.options.tol)
        record = len(self.history), self.residual, float("nan")
        return Outcome(self.state(), status, *record, self.history, self.steps)

    def _approach_by_first_order_steps(self, start: State | None) -> None:
        """At a fair linear rate, they bring Newton within reach sooner than interior points."""
        left = _APPROACH_STEPS
        for tol in _APPROACH_TOLS:
            if self._is_done or left <= 0:
                return
            outcome = piggyback.solve(self.problem, start, Options(tol, max_iterations=left))
            start, left = outcome.state, left - outcome.iterations
            if outcome.residual <= tol:
                self._polish_from(start, patience=_APPROACH_PATIENCE)

    def _finish_by_first_order_steps(self, start: State | None) -> None:
        """Users' functions have no barrier, so primal-dual steps must bring Newton within reach."""
        for tol in (1e-4, 1e-7, 1e-10, 1e-13):
            if self._is_done or (
                self.residual <= self.options.tol and tol < self.options.tol / 1e3
            ):
                return
            options = Options(tol, max_iterations=self.options.max_iterations)
            outcome = piggyback.solve(self.problem, start, options)
            start = outcome.state
            self._polish_from(start)
            if outcome.residual > tol:
                return

    def adjoint(self, loss: Loss) -> tuple[State, float]:
        """The adjoint state at the best point, and its residual.

        The damped factors precondition GMRES on the true system, which may be singular.
        """
        system, jacobians, state = self.system, self.best.jacobians, self.state()
        _, by_x, by_y = loss.dense_gradients(state.x, state.y)
        right_side = system.units * np.concatenate([-by_x, by_y])
        system.factorize(jacobians, _ADJOINT_DAMPING)
        shape = len(right_side), len(right_side)
        operator = LinearOperator(
            shape, lambda v: system.derivative(jacobians, system.solve(v)), dtype=np.float64
        )
        V, missing = np.zeros_like(right_side), right_side
        aim = max(self.options.tol**2, 1e-14) * norm(right_side)
        for attempt in range(_KRYLOV_RESTARTS):
            if not norm(missing) > aim:
                break
            raise_if_cancelled()
            pushed, _ = gmres(
                operator, missing, rtol=1e-6, atol=aim, restart=_KRYLOV_STEPS, maxiter=1
            )
            trial = V + system.solve(pushed)
            left = right_side - system.derivative(jacobians, trial)
            if attempt and not norm(left) < 0.5 * norm(missing):
                break
            V, missing = trial, left
        adjoint = system.times(jacobians, V)
        statistics = self._statistics(adjoint, missing)
        residual = self._residuals.adjoint(statistics, self.steps, by_x, by_y, rounding=False)
        return State(state.x, state.y, *self._unscaled(adjoint)), residual


def solve(problem: SaddlePoint, start: State | None, options: Options) -> Outcome:
    """The saddle point alone. Where it is not unique, a cold start gives a central one."""
    with serial_blas, np.errstate(all="ignore"):
        return Newton(problem, options).solve(start)


def exact(
    problem: SaddlePoint,
    loss: Loss,
    wanted: Collection[str],
    start: State | None,
    options: Options,
    scales: Array | None = None,
) -> Outcome:
    with serial_blas, np.errstate(all="ignore"):
        newton = Newton(problem, options, scales)
        outcome = newton.solve(start)
        state, adjoint_residual = newton.adjoint(loss)
    value, grads = parameter_gradients(problem, state, newton.steps, loss, wanted)
    status = piggyback.status_of(outcome.residual, adjoint_residual, options.tol)
    return dataclasses.replace(
        outcome,
        state=state,
        status=status,
        adjoint_residual=adjoint_residual,
        loss=value,
        grads=grads,
    )
