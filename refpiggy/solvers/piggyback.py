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
from .residuals import Residuals, Watch
from .sensitivity import linearize, parameter_gradients
from .statistics import norm
from .steps import choose_steps, initial_scales

_NAN = float("nan")
_PLAIN_BLOCK = 50
_FINEST = 1e-11
_IMAGE_DRIFT, _GRADIENT_DRIFT = 0.03, 0.1  # what counts of their change, beside the violation
_OVERHEAD_ENTRIES = 8000  # the calls of a step cost as much as this many entries

# From the statistics and the number of a step to the residuals of the saddle point and the adjoint.
Measure = Callable[[Array, int], tuple[float, float]]


def status_of(
    residual: float, adjoint_residual: float, tol: float, saddle_tol: float | None = None
) -> Status:
    if residual == np.inf or adjoint_residual == np.inf:
        return Status.NON_FINITE
    if residual > (saddle_tol or tol):
        return Status.SADDLE_POINT_UNSETTLED
    return Status.ADJOINT_UNSETTLED if adjoint_residual > tol else Status.CONVERGED


def saddle_tol_for_gradient(tol: float) -> float:
    """Gradients jump where an entry crosses a kink of its prox, so they need the saddle point
    about a thousand times more accurately than they are wanted themselves."""
    return max(tol / 1000, min(tol, _FINEST))


def _is_accelerated(options: Options) -> bool:
    return options.accelerate and options.iterations is None and options.steps is None


def _drive(
    engine: Engine,
    measure: Measure,
    state: Callable[[], State],
    scales: Array | None,
    options: Options,
    saddle_tol: float,
    history: list[Record],
) -> Outcome:
    problem, accelerator = engine.problem, None
    if _is_accelerated(options):
        accelerator = Accelerator(engine, initial_scales(problem) if scales is None else scales)
    else:
        engine.set_steps((options.steps or choose_steps(problem, scales)).by_block(problem))
    earlier = history[-1].iteration if history else 0
    done, limit = 0, options.iterations or options.max_iterations
    spare_steps = options.spare_work / (sum(problem.K.shape) + _OVERHEAD_ENTRIES)
    while True:
        usual = accelerator.block_length if accelerator else _PLAIN_BLOCK
        if options.iterations:
            usual = 1 if options.callback else limit
        count = min(options.every or usual, limit - done)
        statistics = engine.advance(count)
        done += count
        history.append(Record(earlier + done, *measure(statistics, done)))
        if options.callback:
            options.callback(Progress(*history[-1], state))
        _, residual, adjoint_residual = history[-1]
        # An adjoint that runs alone cannot mend the saddle point.
        moving = 0.0 if earlier else residual
        settled = status_of(moving, adjoint_residual, options.tol, saddle_tol) is Status.CONVERGED
        is_enough = done >= spare_steps or np.fmax(moving, adjoint_residual) < _FINEST
        is_finished = settled and is_enough and not options.iterations
        if is_finished or done == limit or not np.isfinite(statistics).all():
            break
        if accelerator:
            accelerator.after_block(statistics[:, 0], done)
    if accelerator:
        scales, accelerator = accelerator.scales, None
        engine.set_steps(engine.steps)
        engine.advance(1)  # relaxed iterates overshoot constraints; a plain step ends inside them
    status = status_of(residual, adjoint_residual, options.tol, saddle_tol)
    reached = dataclasses.replace(state(), scales=scales)
    return Outcome(reached, status, *history[-1], history, engine.steps)


def _run(
    problem: SaddlePoint, loss: Loss | None, start: State | None, options: Options, tol: float
) -> Outcome:
    """The saddle point to `tol` and, as published, the adjoint of a loss in the same steps."""
    engine, residuals = Engine(problem, loss, options.threads, options.backend), Residuals(problem)
    engine.load(start or problem.cold_start())

    def image() -> tuple[Array, float]:
        pixels = engine.leading(problem.g.sizes[0])
        return pixels, norm(pixels - pixels.mean()) or norm(pixels)

    # A strongly convex data term ties the image to the residual by itself.
    is_loose = problem.g.sizes[0] and not problem.g.functions[0].modulus and not options.iterations
    watch = Watch(image, _IMAGE_DRIFT, tol) if is_loose else None

    def measure(statistics: Array, done: int) -> tuple[float, float]:
        residual = residuals.saddle_point(statistics[:, 0], engine.steps)
        residual = watch.residual(residual, done) if watch else residual
        if loss is None or residual == np.inf:
            return residual, _NAN
        return residual, residuals.adjoint(
            statistics[:, 1], engine.steps, *engine.evaluate(loss)[1:]
        )

    scales = start.scales if start else None
    return _drive(engine, measure, lambda: State(*engine.vectors()), scales, options, tol, [])


def solve(problem: SaddlePoint, start: State | None, options: Options) -> Outcome:
    """The saddle point alone."""
    return _run(problem, None, start, options, options.tol)


def _adjoint_after(
    saddle: Outcome,
    problem: SaddlePoint,
    loss: Loss,
    wanted: Collection[str],
    start: State | None,
    options: Options,
) -> Outcome:
    """The adjoint at a settled saddle point, where its iteration is linear."""
    assert saddle.steps is not None
    at = linearize(problem, saddle.state, saddle.steps, loss)
    engine, residuals = Engine(problem, at, options.threads, options.backend), Residuals(problem)
    if start:
        engine.load(start)

    def state() -> State:
        return State(saddle.state.x, saddle.state.y, *engine.vectors())

    def gradient() -> tuple[Array, float]:
        grads = parameter_gradients(problem, state(), engine.steps, loss, wanted)[1]
        flat = np.concatenate([part.ravel() for part in grads.values()])
        return flat, norm(flat)

    watch = Watch(gradient, _GRADIENT_DRIFT, options.tol)

    def measure(statistics: Array, done: int) -> tuple[float, float]:
        violation = residuals.adjoint(statistics[:, 0], engine.steps, at.loss_by_x, at.loss_by_y)
        return saddle.residual, watch.residual(violation, done)

    tol = saddle_tol_for_gradient(options.tol)
    return _drive(engine, measure, state, saddle.state.scales, options, tol, saddle.history)


def piggyback(
    problem: SaddlePoint, loss: Loss, wanted: Collection[str], start: State | None, options: Options
) -> Outcome:
    """Accelerated runs let the adjoint wait: no step is spent on Jacobians that still change."""
    waits = _is_accelerated(options)
    tol = saddle_tol_for_gradient(options.tol)
    outcome = _run(problem, None if waits else loss, start, options, tol)
    if waits and outcome.status is not Status.NON_FINITE:
        outcome = _adjoint_after(outcome, problem, loss, wanted, start, options)
    assert outcome.steps is not None
    if outcome.status is Status.NON_FINITE:
        grads = {name: np.full_like(problem.parameters[name], np.nan) for name in wanted}
        return dataclasses.replace(outcome, grads=grads)
    value, grads = parameter_gradients(problem, outcome.state, outcome.steps, loss, wanted)
    return dataclasses.replace(outcome, loss=value, grads=grads)
