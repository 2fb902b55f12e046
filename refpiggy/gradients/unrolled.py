"""`method="unrolled"`: reverse mode through k steps of the primal-dual iteration.

This is the derivative of those k steps, with the start and the step sizes held fixed. It tends to
the gradient at the solution only as k grows.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from .._arguments import Array
from ..functions import Separable
from ..memory import require_memory
from ..operators.base import add_gradients
from ..solvers.losses import Loss
from ..solvers.outcome import Options, Outcome, Status
from ..solvers.piggyback import piggyback, saddle_tol_for_gradient, solve, status_of
from ..solvers.problem import SaddlePoint, State
from ..solvers.statistics import norm
from ..solvers.steps import choose_steps
from ..threads import raise_if_cancelled
from .samples import Sample

DEFAULT_TOL = 1e-4

_CHECKPOINTS_PER_LEVEL = 16
_TAPE_BYTES = 16_000_000
_VECTORS_PER_TAPED_STEP = 5
# Steps do not expand, so what earlier ones add to a cotangent this small is lost in rounding.
_FADED = 1e-22
# Up to here, a SciPy product costs less than laying a vector out for the compiled one.
_SMALL_MATRIX_AREA, _SMALL_MATRIX_ENTRIES = 4_000_000, 100_000

Product = Callable[[Array], Array]


def _products(problem: SaddlePoint, backend: str) -> list[Product]:
    """v ↦ Kv and v ↦ Kᵀv."""
    if math.prod(problem.K.shape) <= _SMALL_MATRIX_AREA:
        matrix = problem.K.tocsr()
        if matrix.nnz <= _SMALL_MATRIX_ENTRIES:
            return [matrix.dot, matrix.T.tocsr().dot]
    return [functools.partial(_one_product, each.apply) for each in problem.programs(backend)]


def _one_product(apply: Product, vector: Array) -> Array:
    return apply(vector[None])[0]


class _Prox:
    """The prox of g or f* at fixed steps, and its reverse, which sums the parameters' gradients."""

    def __init__(self, functions: Separable, steps: Array, wanted: Sequence[str]) -> None:
        self._blocks = list(zip(functions.functions, functions.slices, steps.tolist(), strict=True))
        self._named = [block for block in self._blocks if block[0].parameters.keys() & wanted]
        self.grads = add_gradients([])

    def __call__(self, v: Array) -> Array:
        return np.concatenate([f.prox(v[part], step) for f, part, step in self._blocks])

    def reverse(self, v: Array, cotangent: Array) -> Array:
        parts = [f.prox_pullback(v[part], step, cotangent[part]) for f, part, step in self._named]
        self.grads = add_gradients([self.grads, *parts])
        return np.concatenate(  # the Jacobian of a prox is its own transpose
            [f.prox_jacobian(v[part], step, cotangent[part]) for f, part, step in self._blocks]
        )


class _Reversal:
    """Carries the cotangents (a, b) of (x, y) back through the steps.

    The cotangents of the products with Kᵀ and K add up to the adjoint state (X, Y).
    """

    def __init__(self, problem: SaddlePoint, wanted: Sequence[str], options: Options) -> None:
        assert options.steps is not None
        assert options.iterations is not None
        self._problem, self._options, steps = problem, options, options.steps
        vector_bytes = 8 * sum(problem.K.shape)
        self._tape_length = max(4, _TAPE_BYTES // (_VECTORS_PER_TAPED_STEP * vector_bytes))
        levels = math.ceil(math.log(options.iterations / 4, _CHECKPOINTS_PER_LEVEL))
        kept = _CHECKPOINTS_PER_LEVEL * levels + _VECTORS_PER_TAPED_STEP * self._tape_length
        require_memory(kept * vector_bytes, f"Unrolling {options.iterations:,} steps")
        self._K, self._KT = _products(problem, options.backend)
        self._g = _Prox(problem.g, steps.tau, wanted)
        self._f_star = _Prox(problem.f_star, steps.sigma, wanted)
        (self._tau, self._sigma), self._omega = steps.by_entry(problem), steps.omega
        self._wants_K = bool(problem.K.parameters.keys() & wanted)
        self._grads = {name: np.zeros(problem.parameters[name].shape) for name in wanted}
        self.X, self.Y = np.zeros_like(self._tau), np.zeros_like(self._sigma)

    def _size(self, a: Array, b: Array) -> float:
        return math.hypot(norm(a * np.sqrt(self._tau)), norm(b * np.sqrt(self._sigma)))

    def gradients(self, start: State, count: int, a: Array, b: Array) -> dict[str, Array]:
        self._faded = _FADED * self._size(a, b)
        self._through_checkpoints(start, count, a, b)
        total = add_gradients([self._grads, self._g.grads, self._f_star.grads])
        return {name: np.asarray(value) for name, value in total.items()}

    def _through_checkpoints(
        self, start: State, count: int, a: Array, b: Array
    ) -> tuple[Array, Array]:
        """Memory grows like log(count): each stretch between checkpoints is split up again."""
        if self._size(a, b) <= self._faded:
            return a, b
        if count <= self._tape_length:
            return self._through_tape(start, count, a, b)
        span = max(math.ceil(count / _CHECKPOINTS_PER_LEVEL), self._tape_length)
        firsts, checkpoints = range(0, count, span), [start]
        keeping = dataclasses.replace(
            self._options,
            iterations=firsts[-1],
            every=span,
            callback=lambda progress: checkpoints.append(progress.state()),
        )
        solve(self._problem, start, keeping)
        for first in reversed(firsts):
            a, b = self._through_checkpoints(checkpoints.pop(), min(span, count - first), a, b)
        return a, b

    def _through_tape(self, start: State, count: int, a: Array, b: Array) -> tuple[Array, Array]:
        raise_if_cancelled()
        K, KT, tau, sigma, omega = self._K, self._KT, self._tau, self._sigma, self._omega
        x, y, tape = start.x, start.y, []
        for _ in range(count):
            x_tilde = x - tau * KT(y)
            x_before, x = x, self._g(x_tilde)
            x_bar = x + omega * (x - x_before)
            y_tilde = y + sigma * K(x_bar)
            tape.append((y, x_tilde, x_bar, y_tilde))
            y = self._f_star(y_tilde)

        left, right = [], []
        while tape:
            y, x_tilde, x_bar, y_tilde = tape.pop()
            b = self._f_star.reverse(y_tilde, b)
            Y = sigma * b
            a_bar = KT(Y)
            a = self._g.reverse(x_tilde, a + (1 + omega) * a_bar)
            X = -tau * a
            a, b = a - omega * a_bar, b + K(X)
            self.X += X
            self.Y += Y
            left += [Y, y]
            right += [x_bar, X]
        if self._wants_K:
            by_K = self._problem.K.pullback(np.array(left), np.array(right))
            self._grads = add_gradients([self._grads, by_K])
        return a, b


def _unroll(
    problem: SaddlePoint, loss: Loss, wanted: Sequence[str], start: State, options: Options
) -> Outcome:
    reversal, forward = _Reversal(problem, wanted, options), solve(problem, start, options)
    if forward.status is Status.NON_FINITE:
        grads = {name: np.full_like(problem.parameters[name], np.nan) for name in wanted}
        return dataclasses.replace(forward, grads=grads)
    value, by_x, by_y = loss.dense_gradients(forward.state.x, forward.state.y)
    total = reversal.gradients(start, forward.iterations, by_x, by_y)
    state = dataclasses.replace(forward.state, X=reversal.X, Y=reversal.Y)
    # One piggyback step measures how well (X, Y) solves the adjoint system at the last iterate.
    one_step = dataclasses.replace(options, iterations=1, callback=None)
    residual = piggyback(problem, loss, (), state, one_step).adjoint_residual
    return dataclasses.replace(
        forward,
        state=state,
        status=status_of(
            forward.residual, residual, options.tol, saddle_tol_for_gradient(options.tol)
        ),
        adjoint_residual=residual,
        loss=value,
        grads={name: total[name] for name in wanted},
    )


def run(
    sample: Sample,
    problem: SaddlePoint,
    wanted: Sequence[str],
    start: State | None,
    options: Options,
) -> Outcome:
    start = State(start.x, start.y, scales=start.scales) if start else problem.cold_start()
    quiet = dataclasses.replace(options, callback=None, every=None, spare_work=0.0)
    scales = start.scales
    if not (options.iterations or options.steps):
        tuning = dataclasses.replace(quiet, tol=saddle_tol_for_gradient(options.tol))
        scales = solve(problem, start, tuning).state.scales  # tuned steps make k much smaller
    steps = (options.steps or choose_steps(problem, scales)).by_block(problem)
    options = dataclasses.replace(options, steps=steps)
    if options.iterations:
        return _unroll(problem, sample.loss, wanted, start, options)
    # The iterates must settle before the cotangents can fade; piggyback does both at once, cheaply.
    quiet = dataclasses.replace(quiet, steps=steps)
    count = 2 * piggyback(problem, sample.loss, (), start, quiet).iterations
    while True:
        fixed = dataclasses.replace(options, iterations=min(count, options.max_iterations))
        outcome = _unroll(problem, sample.loss, wanted, start, fixed)
        settled = outcome.status in (Status.CONVERGED, Status.NON_FINITE)
        if settled or count >= options.max_iterations:
            return outcome
        count *= 2
