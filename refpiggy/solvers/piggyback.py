"""Driving the iteration: when to look at the residuals, and when to stop."""

import dataclasses
from collections.abc import Callable, Collection

import numpy as np

from .._arguments import Array
from .acceleration import Accelerator
from .engine import Engine
from .losses import Loss
from .outcome import Options, Outcome, Progress, Record, Status
from .problem import SaddlePoint, State
from .residuals import Residuals
from .sensitivity import linearize, parameter_gradients
from .steps import choose_steps, initial_scales

_NAN = float("nan")
_PLAIN_BLOCK = 50

# From the statistics of a step to the residuals of the saddle point and the adjoint.
Measure = Callable[[Array], tuple[float, float]]


def status_of(residual: float, adjoint_residual: float, tol: float) -> Status:
    if residual == np.inf or adjoint_residual == np.inf:
        return Status.NON_FINITE
    if residual > tol:
        return Status.SADDLE_POINT_UNSETTLED
    return Status.ADJOINT_UNSETTLED if adjoint_residual > tol else Status.CONVERGED


def _is_accelerated(options: Options) -> bool:
    return options.accelerate and options.iterations is None and options.steps is None


def _drive(
    engine: Engine,
    start: State | None,
    measure: Measure,
    state: Callable[[], State],
    options: Options,
    history: list[Record],
) -> Outcome:
    problem = engine.problem
    engine.load(start or problem.cold_start())
    scales = start.scales if start else None
    accelerator = None
    if _is_accelerated(options):
        accelerator = Accelerator(engine, initial_scales(problem) if scales is None else scales)
    else:
        engine.set_steps((options.steps or choose_steps(problem, scales)).by_block(problem))
    earlier = history[-1].iteration if history else 0
    done, limit = 0, options.iterations or max(options.max_iterations - earlier, 1)
    while True:
        usual = accelerator.block_length(done) if accelerator else _PLAIN_BLOCK
        if options.iterations:
            usual = 1 if options.callback else limit
        count = min(options.every or usual, limit - done)
        statistics = engine.advance(count)
        done += count
        history.append(Record(earlier + done, *measure(statistics)))
        if options.callback:
            options.callback(Progress(*history[-1], state))
        status = status_of(*history[-1][1:], options.tol)
        finished = status is Status.CONVERGED and not options.iterations
        if finished or done == limit or not np.isfinite(statistics).all():
            break
        if accelerator:
            accelerator.after_block(statistics[:, 0], done)
    scales, accelerator = accelerator.scales if accelerator else scales, None
    reached = dataclasses.replace(state(), scales=scales)
    return Outcome(reached, status, *history[-1], history, engine.steps)


def solve(problem: SaddlePoint, start: State | None, options: Options) -> Outcome:
    """The saddle point alone."""
    engine, residuals = Engine(problem, None, options.threads, options.backend), Residuals(problem)

    def measure(statistics: Array) -> tuple[float, float]:
        return residuals.saddle_point(statistics[:, 0], engine.steps), _NAN

    return _drive(engine, start, measure, lambda: State(*engine.vectors()), options, [])


def _ride_along(problem: SaddlePoint, loss: Loss, start: State | None, options: Options) -> Outcome:
    """The published algorithm: every step moves the saddle point and the adjoint."""
    engine, residuals = Engine(problem, loss, options.threads, options.backend), Residuals(problem)

    def measure(statistics: Array) -> tuple[float, float]:
        residual = residuals.saddle_point(statistics[:, 0], engine.steps)
        if residual == np.inf:
            return residual, residual
        drives = engine.evaluate(loss)[1:]
        return residual, residuals.adjoint(statistics[:, 1], engine.steps, *drives)

    return _drive(engine, start, measure, lambda: State(*engine.vectors()), options, [])


def _one_after_the_other(
    problem: SaddlePoint, loss: Loss, start: State | None, options: Options
) -> Outcome:
    """The adjoint waits for the saddle point. Its iteration is then linear, and no step is spent
    on Jacobians that are still changing."""
    saddle = solve(problem, start, options)
    assert saddle.steps is not None
    if saddle.status is Status.NON_FINITE:
        return saddle
    at = linearize(problem, saddle.state, saddle.steps, loss)
    engine, residuals = Engine(problem, at, options.threads, options.backend), Residuals(problem)

    def measure(statistics: Array) -> tuple[float, float]:
        drives = at.loss_by_x, at.loss_by_y
        return saddle.residual, residuals.adjoint(statistics[:, 0], engine.steps, *drives)

    def state() -> State:
        return State(saddle.state.x, saddle.state.y, *engine.vectors())

    warm = dataclasses.replace(saddle.state, X=start.X, Y=start.Y) if start else saddle.state
    return _drive(engine, warm, measure, state, options, saddle.history)


def piggyback(
    problem: SaddlePoint, loss: Loss, wanted: Collection[str], start: State | None, options: Options
) -> Outcome:
    run = _one_after_the_other if _is_accelerated(options) else _ride_along
    outcome = run(problem, loss, start, options)
    assert outcome.steps is not None
    if outcome.status is Status.NON_FINITE:
        grads = {name: np.full_like(problem.parameters[name], np.nan) for name in wanted}
        return dataclasses.replace(outcome, grads=grads)
    value, grads = parameter_gradients(problem, outcome.state, outcome.steps, loss, wanted)
    return dataclasses.replace(outcome, loss=value, grads=grads)
